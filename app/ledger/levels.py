"""How each level divides the nodes into domains: by a node label, or by a tier of HyperNodes."""

from collections.abc import Mapping, Sequence, Set
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from app.ledger.node_state import NodeState
from app.model.hyper_node import HyperNode
from app.model.node import Node
from app.model.topology import Level

EACH_NODE = Level(tier=-1)

_MOST_KEPT = 256  # levels; any pod can name a new one


class Division(NamedTuple):
    name: str  # what one of its domains is called, such as "rack"
    domain_of: Mapping[str, str]  # by node; one that is not listed is in no domain
    domains: Mapping[str, Mapping[str, None]]  # their nodes
    problem: str = ""  # why it has no domain

    @property
    def width(self) -> float:
        return len(self.domain_of) / max(len(self.domains), 1)


def division_of(name: str, domain_of: dict[str, str], if_empty: str = "") -> Division:
    domains: dict[str, dict[str, None]] = {}
    for node, domain in domain_of.items():
        domains.setdefault(domain, {})[node] = None
    return Division(name, domain_of, domains, "" if domains else if_empty)


class Levels:
    def __init__(self, states: Mapping[str, NodeState], labels: Sequence[str]) -> None:
        """`labels` are the operator's levels, widest first."""
        self._states, self._labels = states, labels
        self.hyper_nodes: dict[str, HyperNode] = {}
        self.revision = 0
        self._divisions: dict[tuple[Level, ...], Division] = {}
        self._resolved: tuple[dict[str, dict[str, None]], list[str]] | None = None
        self._label_keys: set[str] | None = None

    def forget(self) -> None:
        """After a node has come or gone, or its labels or a HyperNode have changed."""
        self.revision += 1
        self._divisions, self._resolved, self._label_keys = {}, None, None

    @property
    def label_keys(self) -> Set[str]:
        """Those that some node has."""
        if self._label_keys is None:
            self._label_keys = set[str]().union(*(node.labels for node in self._nodes().values()))
        return self._label_keys

    @property
    def ladder(self) -> list[Level]:
        """The cluster's own levels, narrowest first."""
        tiers = sorted({hyper.tier for hyper in self.hyper_nodes.values() if not hyper.problem})
        return [*(Level(tier=tier) for tier in tiers), *map(Level, reversed(self._labels))]

    @property
    def problems(self) -> list[str]:
        return self._resolve()[1]

    def of(self, *levels: Level) -> Division:
        """With several levels, nodes share a domain if they do at each."""
        if levels not in self._divisions:
            if len(self._divisions) > _MOST_KEPT:
                self._divisions = {}
            self._divisions[levels] = self._divide(levels[0]) if len(levels) == 1 else self._cross(levels)
        return self._divisions[levels]

    def _nodes(self) -> dict[str, Node]:
        return {name: offer.node for name in sorted(self._states) if (offer := self._states[name].offer)}

    def _cross(self, levels: Sequence[Level]) -> Division:
        narrowest, *others = sorted(map(self.of, levels), key=lambda division: division.width)
        cells = {
            node: (domain, *(other.domain_of[node] for other in others))
            for node, domain in narrowest.domain_of.items()
            if all(node in other.domain_of for other in others)
        }
        nests = len(set(cells.values())) == len({cell[0] for cell in cells.values()})
        names = {node: cell[0] if nests else " in ".join(cell) for node, cell in cells.items()}
        return division_of(
            narrowest.name, names, f"no node is in a domain of {' and '.join(map(str, levels))}"
        )

    def _divide(self, level: Level) -> Division:
        if level == EACH_NODE:
            return division_of("node", {name: name for name in self._nodes()})
        if key := level.label:
            values = {name: node.labels[key] for name, node in self._nodes().items() if key in node.labels}
            return division_of(key.rpartition("/")[2], values, f"no node has the label {key}")
        if self.hyper_nodes:
            return self._by_tier(level)
        if level.tier_name:
            keys = [key for key in self._labels if level.tier_name in (key, key.rpartition("/")[2])]
        else:
            keys = list(reversed(self._labels))[: level.tier]
        if keys:
            return self.of(Level(keys[-1]))
        return division_of(
            str(level), {}, f"there are no HyperNodes, and no --topology-label stands for {level}"
        )

    def _by_tier(self, level: Level) -> Division:
        """Each node belongs to the highest HyperNode above it that the level allows."""
        (nodes_of, problems), hyper_nodes = self._resolve(), self.hyper_nodes.values()
        named = [hyper.tier for hyper in hyper_nodes if hyper.tier_name == level.tier_name]
        tier = max(named, default=-1) if level.tier_name else level.tier
        allowed = [hyper for hyper in hyper_nodes if hyper.name in nodes_of and hyper.tier <= tier]
        allowed.sort(key=lambda hyper: (-hyper.tier, hyper.name))
        domain_of: dict[str, str] = {}
        for hyper in allowed:
            for node in nodes_of[hyper.name]:
                domain_of.setdefault(node, hyper.name)
        lacking = (
            f"no HyperNode of tier {tier} or lower has nodes"
            if tier >= 0
            else f"no HyperNode has the tierName {level}"
        )
        name = (allowed and allowed[0].tier_name) or "HyperNode"
        return division_of(name, domain_of, "; ".join([lacking, *problems[:3]]))

    def _resolve(self) -> tuple[dict[str, dict[str, None]], list[str]]:
        """The nodes under each sound HyperNode, and what is wrong with the others."""
        if self._resolved is None:
            known = dict(sorted(self.hyper_nodes.items()))
            problems = [f"HyperNode {h.name} is invalid: {h.problem}" for h in known.values() if h.problem]
            sound = {name: dict[str, str]() for name, hyper in known.items() if not hyper.problem}
            below = {
                name: [
                    child
                    for member in known[name].members
                    if not member.is_node
                    for child in member.among(sound)
                ]
                for name in sound
            }
            sorter = TopologicalSorter(below)
            try:
                sorter.prepare()
            except CycleError as error:  # the sorter still hands out all that the cycle does not block
                problems.append(f"HyperNodes form a cycle: {' > '.join(reversed(error.args[1]))}")
            labels = {name: node.labels for name, node in self._nodes().items()} if known else {}
            nodes_of: dict[str, dict[str, None]] = {}
            while ready := sorter.get_ready():
                for name in ready:
                    own = (node for m in known[name].members if m.is_node for node in m.among(labels))
                    nodes_of[name] = dict.fromkeys(
                        [*own, *(n for child in below[name] for n in nodes_of[child])]
                    )
                sorter.done(*ready)
            self._resolved = (nodes_of, problems)
        return self._resolved
