"""A Job's first pod ties the rest to its domain for good, so it waits for one that could hold them all."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from app.ledger.ledger import Ledger
from app.ledger.levels import Division, division_of
from app.ledger.records import Shape
from app.ledger.room import Room
from app.model.pod import Pod
from app.model.queue import NodeGroups
from app.model.topology import Level
from app.placement.dra import most_pods
from app.placement.fit import could_ever_fit


@dataclass(frozen=True)
class InLargeDomains:
    """It counts no pod. Its one domain is all of the level's that could hold so many pods if they were empty.

    If none could, all stay open: the cluster may grow, or the pods may do their work in turns.
    """

    level: Level
    shape: Shape
    pods: int
    groups: NodeGroups | None  # that its queue may use

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        return False

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return ()

    def division(self, ledger: Ledger) -> Division:
        whole = ledger.levels.of(self.level)
        large = (nodes for nodes in whole.domains.values() if self._could_hold_all(nodes, ledger))
        names = [name for nodes in large for name in nodes]
        return division_of(whole.name, dict.fromkeys(names or whole.domain_of, ""))

    def _could_hold_all(self, nodes: Iterable[str], ledger: Ledger) -> bool:
        places = 0.0
        for state in filter(None, map(ledger.nodes.get, nodes)):
            is_open = self.groups is None or self.groups.allows(state.empty.offer.node)
            if is_open and could_ever_fit(self.shape, state):
                places += _most_places(self.shape, state.empty)
            if places >= self.pods:
                return True
        return False


def _most_places(shape: Shape, room: Room) -> float:
    """By totals, so it can be too high, but never too low."""
    checked = ((name, n) for name, n in shape.request.items() if n and name not in room.offer.unchecked)
    by_totals = min((room.idle.get(name, 0) // amount for name, amount in checked), default=inf)
    return min(by_totals, most_pods(shape.dra, room)) if shape.dra else by_totals
