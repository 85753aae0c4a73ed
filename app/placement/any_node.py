"""Whether a shape fits on any node at all, which a long line of waiting pods asks after every change."""

from collections.abc import Callable

from cachetools import LRUCache

from app.ledger.changes import ChangeLog
from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Shape
from app.ledger.room import Room
from app.placement.fit import barred, misfit

_MOST_SHAPES = 20_000
_SPARE_SHAPES = 256  # beyond those that waiting pods may have


class AnyNode:
    """A shape that fitted is tried on the same node first, and one that did not only where the log points."""

    def __init__(
        self,
        ledger: Ledger,
        log: ChangeLog[str],
        room_of: Callable[[NodeState], Room],
        includes: Callable[[NodeState], bool] = bool,
    ) -> None:
        self._includes = includes
        self._ledger, self._log, self._room_of = ledger, log, room_of
        self._last: LRUCache[Shape, tuple[int, str]] = LRUCache(_MOST_SHAPES)  # when, and where it fitted
        self._grouped: LRUCache[tuple[int | None, int], list[list[NodeState]]] = LRUCache(2)

    def fits(self, shape: Shape) -> bool:
        position, node = self._last.get(shape, (None, ""))
        if position != self._log.position:
            if not (node and self._fits_on(shape, self._ledger.nodes.get(node))):
                node = self._find(shape, None if node else position)
            self._last[shape] = (self._log.position, node)
            while len(self._last) > _SPARE_SHAPES + 2 * len(self._ledger.pending):
                self._last.popitem()
        return bool(node)

    def _fits_on(self, shape: Shape, state: NodeState | None) -> bool:
        return (
            state is not None
            and not (barred(shape, state) or misfit(shape, self._room_of(state)))
            and self._includes(state)
        )

    def _find(self, shape: Shape, since: int | None) -> str:
        for alike in self._alike_nodes(since):
            if shape.names_cards or not misfit(shape, self._room_of(alike[0])):
                for state in reversed(alike):  # packing fills the first, and the last stays a good guess
                    if self._fits_on(shape, state):
                        return state.name
        return ""

    def _alike_nodes(self, since: int | None) -> list[list[NodeState]]:
        """Those that have changed, grouped once for all the shapes that are about to ask."""
        key = (since, self._log.position)
        if key not in self._grouped:
            states, changed = self._ledger.nodes, self._log.since(since)
            groups: dict[object, list[NodeState]] = {}
            for name in states if changed is None else changed:
                if (state := states.get(name)) and state.offer and self._includes(state):
                    groups.setdefault(self._room_of(state).signature, []).append(state)
            self._grouped[key] = list(groups.values())
        return self._grouped[key]
