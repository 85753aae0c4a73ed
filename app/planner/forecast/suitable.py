"""Which kinds of pods each node would take if it were empty. Nodes that look alike are judged once."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from app.ledger.node_state import NodeState
from app.ledger.records import Offer, Shape
from app.model.queue import NODE_GROUP, NodeGroups
from app.placement.fit import barred, misfit
from app.planner.forecast.batches import in_batches
from app.planner.search.pauses import Search

_NAME = "metadata.name"
_MOST_VERDICTS = 200_000


class Kind(NamedTuple):
    shape: Shape
    groups: NodeGroups | None  # of its queue


class Site(NamedTuple):
    """A node as it was when the forecast began."""

    state: NodeState
    offer: Offer


class Suitable(NamedTuple):
    kinds: list[frozenset[int]]  # by node
    examples: dict[int, Offer]  # a node for each kind
    unjudged: set[int]  # there were too many


def suitable(kinds: Sequence[Kind], sites: Sequence[Site]) -> Search[Suitable]:
    """Kinds that name the same labels divide the nodes in the same way."""
    by_labels: dict[tuple[frozenset[str], bool], list[int]] = {}
    for number, (shape, _) in enumerate(kinds):
        by_labels.setdefault((_labels_named(shape), shape.names_cards), []).append(number)
        yield
    found, verdicts = Suitable([frozenset()] * len(sites), {}, set()), 0
    for (labels, one_by_one), numbers in sorted(by_labels.items(), key=lambda item: -len(item[1])):
        if (verdicts := verdicts + 2 * len(sites)) > _MOST_VERDICTS:
            found.unjudged.update(numbers)
            continue
        alike: dict[Hashable, list[int]] = {}
        for batch in in_batches(enumerate(sites)):
            for at, site in batch:
                if site.state.offer:
                    alike.setdefault(at if one_by_one else _look(site, labels), []).append(at)
            yield
        most = max(_MOST_VERDICTS - verdicts, 0) // max(len(alike), 1)
        numbers, verdicts = numbers[:most], verdicts + len(alike) * len(numbers[:most])
        found.unjudged.update(by_labels[labels, one_by_one][most:])
        unions: dict[tuple[frozenset[int], frozenset[int]], frozenset[int]] = {}
        for nodes in alike.values():
            suited = yield from _suited(kinds, numbers, sites[nodes[0]])
            found.examples.update(dict.fromkeys(suited.difference(found.examples), sites[nodes[0]].offer))
            for at in nodes:
                if (pair := (found.kinds[at], suited)) not in unions:
                    unions[pair] = pair[0] | suited
                found.kinds[at] = unions[pair]
    return found


def _suited(kinds: Sequence[Kind], numbers: Sequence[int], site: Site) -> Search[frozenset[int]]:
    suited = []
    for number in numbers:
        shape, groups = kinds[number]
        is_allowed = groups is None or groups.allows(site.offer.node)
        if is_allowed and not (barred(shape, site.state) or misfit(shape, site.state.empty)):
            suited.append(number)
        yield
    return frozenset(suited)


def _labels_named(shape: Shape) -> frozenset[str]:
    terms = [*(shape.rules.affinity or ()), *(t for each in shape.volumes.topologies for t in each.terms)]
    selectors = [shape.rules.selector, *(part for term in terms for part in term)]
    return frozenset([NODE_GROUP, *(each.key for selector in selectors for each in selector.requirements)])


def _look(site: Site, labels: frozenset[str]) -> Hashable:
    """All that `barred` and `misfit` read of a node, for pods that name only these labels."""
    state, offer, node = site.state, site.offer, site.offer.node
    named = tuple(node.name if key == _NAME else node.labels.get(key) for key in labels)
    troubles = (offer.problem, offer.withheld, offer.unnamed_loss, bool(state.unserved or state.rests_after))
    return state.empty.signature, named, node.taints, node.cordoned, node.features, offer.managed, troubles
