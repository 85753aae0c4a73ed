"""The order in which a workload's next pod tries the nodes of a domain."""

from collections.abc import Iterator

import numpy as np

from app.ledger.levels import Division
from app.ledger.pod_sets import WHOLE_GANG
from app.ledger.records import Shape, Task
from app.placement.packing.fleet import Array
from app.planner.search.draft import Draft
from app.planner.search.survey import Nodes, Survey


class Candidates:
    """The nodes that may have room, best first. Good for one draft."""

    def __init__(
        self, draft: Draft, survey: Survey, within: Nodes, racks: Division | None, *, is_gang: bool
    ) -> None:
        """It keeps to few `racks`, whatever that level is called."""
        self._draft, self._survey, self.within, self._racks = draft, survey, within, racks
        self._is_alone = not is_gang and racks is None
        self._scores: dict[Shape, tuple[list[str], Array, Array, Array, Array]] = {}
        self._orders: dict[tuple[Shape, float], list[str]] = {}  # the best last

    def __call__(self, task: Task, to_come: int) -> Iterator[str]:
        """Few nodes first: those that the draft has used or freed, then one that takes many."""
        draft = self._draft
        if draft.placer.spreads(task.shape):
            yield from self._unchanged(task, 1)
            changed = draft.changed_nodes_for(task.shape, self.within)
            yield from sorted(changed, key=lambda name: len(draft.placed_on(name)))
        else:
            yield from draft.changed_nodes_for(task.shape, self.within)
            yield from self._unchanged(task, to_come)

    def _unchanged(self, task: Task, to_come: int) -> Iterator[str]:
        draft, shape = self._draft, task.shape
        if not draft.placer.fits_now(shape):
            return
        if self._is_alone:
            yield from (
                name for name in draft.placer.ranked(task, self.within) if not draft.has_changed(name)
            )
            return
        order = self._order(task, to_come)
        while order and (draft.has_changed(order[-1]) or not draft.fits(shape, order[-1])):
            order.pop()
        yield from (name for name in reversed(order) if not draft.has_changed(name))

    def _order(self, task: Task, to_come: int) -> list[str]:
        shape = task.shape
        if shape not in self._scores:
            self._scores[shape] = self._score(task)
        names, places, far, costs, reluctance = self._scores[shape]
        key = (shape, min(max(to_come, 1), places.max(initial=1)))
        if key not in self._orders:
            best_first = np.lexsort((costs, far, -np.minimum(places, key[1]), far > -np.inf, reluctance))
            self._orders[key] = [names[at] for at in best_first[::-1].tolist()]
        return self._orders[key]

    def _score(self, task: Task) -> tuple[list[str], Array, Array, Array, Array]:
        """Names, places, distances, costs and reluctance. Nearest are its own nodes and racks."""
        names, places, costs = self._survey.scores(task.shape, self.within)
        far, reluctance = np.zeros(len(names)), self._survey.reluctance(task, names)
        if reluctance is None:
            reluctance = np.zeros(len(names))
        if crowded := self._draft.placer.crowded_node(task):
            far[[name == crowded for name in names]] = np.inf
        if crowded or self._draft.placer.spreads(task.shape):
            return names, places, far, costs, reluctance
        own = self._survey.own_nodes(WHOLE_GANG)
        if self._racks:
            racks = list(map(self._racks.domain_of.get, names))
            room = {self._racks.domain_of.get(name): 1e9 for name in own}
            for rack, count in zip(racks, places.tolist(), strict=True):
                room[rack] = room.get(rack, 0) + count
            far = np.array([0 if rack is None else -room[rack] for rack in racks], float)
        if own:
            far[[name in own for name in names]] = -np.inf
        return names, places, far, costs, reluctance
