"""A pod's rules for nodes, indexed so that judging a node costs as much for a thousand of them as for one."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from math import inf
from operator import or_

from app.ledger.records import Shape
from app.model.node import Node, Taint
from app.model.rules import AffinityTerm, Rules
from app.model.scalars import canonical_int, go_int
from app.model.selector import Requirement, Selector

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_FOR_A_CONDITION = "node.kubernetes.io/"  # such as not-ready; Kubernetes takes these taints away again
_HARD = ("NoSchedule", "NoExecute")
_SIGNS = {"Gt": 1, "Lt": -1}  # a < b is -a > -b


class _Key:
    """The requirements on one label, each known by its bit."""

    def __init__(self, requirements: Sequence[tuple[int, Requirement]]) -> None:
        self.met_if_absent = sum(1 << bit for bit, each in requirements if each.met_by({}))
        self._by_presence = 0  # those that any value turns from met to unmet, or the other way
        self._by_value: defaultdict[str, list[int]] = defaultdict(list)
        bounds: dict[int, list[tuple[int, int]]] = {1: [], -1: []}
        for bit, (_, operator, values) in requirements:
            if operator in ("In", "NotIn"):
                for value in set(values):
                    self._by_value[value].append(bit)
            elif operator in ("Exists", "DoesNotExist"):
                self._by_presence |= 1 << bit
            elif (sign := _SIGNS.get(operator)) and (bound := go_int("".join(values[:1]))) is not None:
                bounds[sign].append((sign * bound, 1 << bit))
        self._bounds = [
            (sign, [bound for bound, _ in ordered], [0, *accumulate((bit for _, bit in ordered), or_)])
            for sign, pairs in bounds.items()
            if (ordered := sorted(pairs))
        ]

    def turned_by(self, value: str) -> int:
        """Those that this value meets if no value does not, and the other way round."""
        turned = self._by_presence
        for bit in self._by_value.get(value, ()):
            turned |= 1 << bit
        if self._bounds and (number := go_int(value)) is not None:
            for sign, bounds, exceeded in self._bounds:
                turned |= exceeded[bisect_left(bounds, sign * number)]
        return turned


class _Terms:
    """Judges all terms at once, from the few labels that the node has.

    In one integer, each term has a bit for each of its requirements, and above those a bit for itself. Adding
    1 to a term's lowest bit carries into its own only if all the bits between are set.
    """

    def __init__(self, terms: Sequence[AffinityTerm]) -> None:
        labels, fields = (defaultdict[str, list[tuple[int, Requirement]]](list) for _ in range(2))
        self.bits: list[int] = []  # each term's own
        self._lowest = bit = 0
        for term in terms:
            if term.labels.requirements or term.fields.requirements:  # an empty term matches no node
                self._lowest |= 1 << bit
            for by_key, selector in ((labels, term.labels), (fields, term.fields)):
                for requirement in selector.requirements:
                    by_key[requirement.key].append((bit, requirement))
                    bit += 1
            self.bits.append(1 << bit)
            bit += 1
        self._labels = {key: _Key(found) for key, found in labels.items()}
        self._fields = {key: _Key(found) for key, found in fields.items()}
        self._all = sum(self.bits)
        self._met_by_none = sum(key.met_if_absent for key in (*self._labels.values(), *self._fields.values()))

    def matching(self, node: Node) -> int:
        met = self._met_by_none ^ _turned(self._labels, node.labels)
        if self._fields:
            met ^= _turned(self._fields, {"metadata.name": node.name})
        return (met + self._lowest) & self._all


def _turned(keys: Mapping[str, _Key], labels: Mapping[str, str]) -> int:
    turned = 0
    for name in keys.keys() & labels.keys():
        turned |= keys[name].turned_by(labels[name])
    return turned


class NodeRules:
    """Its answers are those of `Rules`, which reports read to say which rule it was."""

    def __init__(self, rules: Rules) -> None:
        selector = AffinityTerm(rules.selector, Selector())
        self._selector = _Terms([selector]) if rules.selector.requirements else None
        self._affinity = None if rules.affinity is None else _Terms(rules.affinity)
        self._preferred = _Terms([term for _, term in rules.preferred])
        self._by_weight = defaultdict[int, int](int)
        for (weight, _), bit in zip(rules.preferred, self._preferred.bits, strict=True):
            self._by_weight[weight] |= bit
        self._weight = sum(weight for weight, _ in rules.preferred)
        self._tolerated: set[tuple[str, str, str | None]] = set()
        self._widest: dict[tuple[str, str, int], int] = {}  # bounds, by key, effect and sign
        for key, operator, value, effect in rules.tolerations:
            if operator in ("Equal", "Exists"):
                self._tolerated.add((key, effect, value if operator == "Equal" else None))
            elif (sign := _SIGNS.get(operator)) and (bound := canonical_int(value)) is not None:
                earlier = self._widest.get((key, effect, sign), sign * bound)
                self._widest[key, effect, sign] = min(earlier, sign * bound)

    def selector_allows(self, node: Node) -> bool:
        return self._selector is None or bool(self._selector.matching(node))

    def affinity_allows(self, node: Node) -> bool:
        return self._affinity is None or bool(self._affinity.matching(node))

    def unmet_preference(self, node: Node) -> float:
        """The part of the preferred terms' weight that the node does not earn, from 0 to 1."""
        matching = self._preferred.matching(node)
        unmet = sum(weight * (bits & ~matching).bit_count() for weight, bits in self._by_weight.items())
        return unmet / self._weight if unmet else 0

    def barred_by_cordon(self, node: Node) -> bool:
        return node.cordoned and not self._tolerates(_CORDON)

    def barred_by_taint(self, node: Node) -> bool:
        return any(taint.effect in _HARD and not self._tolerates(taint) for taint in node.taints)

    def barred_by_lasting_taint(self, node: Node) -> bool:
        lasting = (taint for taint in node.taints if not taint.key.startswith(_FOR_A_CONDITION))
        return any(taint.effect in _HARD and not self._tolerates(taint) for taint in lasting)

    def discouraged_by(self, node: Node) -> bool:
        return any(taint.effect == "PreferNoSchedule" and not self._tolerates(taint) for taint in node.taints)

    def _tolerates(self, taint: Taint) -> bool:
        for key in (taint.key, ""):
            for effect in (taint.effect, ""):
                if (key, effect, None) in self._tolerated or (key, effect, taint.value) in self._tolerated:
                    return True
                if self._widest and self._is_within_bounds(key, effect, taint.value):
                    return True
        return False

    def _is_within_bounds(self, key: str, effect: str, value: str) -> bool:
        number = canonical_int(value)
        return number is not None and any(
            sign * number > self._widest.get((key, effect, sign), inf) for sign in _SIGNS.values()
        )


@lru_cache(maxsize=256)
def indexed(rules: Rules) -> NodeRules:
    return NodeRules(rules)


@lru_cache(maxsize=1024)
def node_rules(shape: Shape) -> NodeRules:
    """A shape keeps its hash, while that of its rules takes as long as they are."""
    return indexed(shape.rules)
