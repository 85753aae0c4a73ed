"""Sets of nodes for one pod, where some have a field or a taint's effect that Berth does not know."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from app.model.node import Node
from app.model.rules import Rules


@dataclass(frozen=True, slots=True)
class BeyondDoubt:
    """Where pods may be evicted: the nodes that have nothing unknown for it, or that are vouched for."""

    doubted: Mapping[str, Node] = field(compare=False)
    rules: Rules
    vouched: Container[str]

    def __contains__(self, name: object) -> bool:
        node = self.doubted.get(str(name))
        return node is None or name in self.vouched or not self.rules.doubt_about(node)


@dataclass(frozen=True, slots=True)
class Tainted:
    """Where no room is held. An unknown effect counts as NoSchedule until it has been seen to be `soft`."""

    doubted: Mapping[str, Node] = field(compare=False)
    rules: Rules
    soft: frozenset[str]

    def __contains__(self, name: object) -> bool:
        node = self.doubted.get(str(name))
        return node is not None and any(t.effect not in self.soft for t in self.rules.unknown_taints(node))


def effects_passed(doubted: Mapping[str, Node], rules: Rules, passed: Iterable[str]) -> set[str]:
    """Those that the pod does not tolerate, on nodes that kube-scheduler has passed all the same."""
    if rules.unknown:
        return set()  # it may tolerate them in some new way
    nodes = (doubted[name] for name in passed if name in doubted)
    return {taint.effect for node in nodes for taint in rules.unknown_taints(node)}
