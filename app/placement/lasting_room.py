"""How much room there would be once every pod with devices had ended that ever will."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from cachetools import LRUCache

from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.placement.fit import barred

_MOST_ANSWERS = 1024


class LastingRoom:
    def __init__(self, ledger: Ledger, places_in: Callable[[Shape, Room], float]) -> None:
        self._ledger, self._places_in = ledger, places_in
        self._services: dict[str, dict[str, Task]] = {}  # their pods with devices, by node and UID
        self._answers: LRUCache[tuple[Shape, int], bool] = LRUCache(_MOST_ANSWERS)
        self._offers_at = -1
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        old = old if old and old.node and _stays(old) else None
        new = new if new and new.node and _stays(new) else None
        if old and new and old.takes_the_same_as(new):
            return
        if old:
            del self._services[old.node][old.uid]
            if not self._services[old.node]:
                del self._services[old.node]
        if new:
            self._services.setdefault(new.node, {})[new.uid] = new
        if old or new:
            self._answers.clear()

    def could_take(self, shape: Shape, pods: int) -> bool:
        """It may be too hopeful, but never wrongly says no."""
        if self._offers_at != self._ledger.offers.position:
            self._offers_at = self._ledger.offers.position
            self._answers.clear()
        if (shape, pods) not in self._answers:
            self._answers[shape, pods] = any(places >= pods for places in accumulate(self._by_node(shape)))
        return self._answers[shape, pods]

    def _by_node(self, shape: Shape) -> Iterator[float]:
        known: dict[object, float] = {}
        for state in self._ledger.managed():
            if not barred(shape, state):
                services = self._services.get(state.name)
                room = state.empty.plus(services.values()) if services else state.empty
                if (key := room if shape.names_cards else room.signature) not in known:
                    known[key] = self._places_in(shape, room)
                yield known[key]


def _stays(task: Task) -> bool:
    pod = task.pod
    return pod.is_service and not pod.terminating and task.shape.asks_for_devices
