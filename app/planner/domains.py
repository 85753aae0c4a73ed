"""The sets of nodes that a pod set tries, and the order of the nodes within one."""

from collections.abc import Container, Iterator

import numpy as np

from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.placement.packing.fleet import Array
from app.planner.draft import Draft
from app.planner.workload import Workload

Domain = Container[str] | None  # None is the whole cluster

_MOST_DOMAINS = 3


def domains(draft: Draft, workload: Workload, task: Task, missing: int) -> Iterator[Domain]:
    """The preferred domains that may have room for `missing` pods like this one, and then the cluster."""
    if (label := workload.root.preferred) and not draft.placer.spreads(task.shape):
        places, own = draft.placer.scores.places(task.shape), _own_nodes(draft.ledger, workload)
        by_value: dict[str, dict[str, float]] = {}
        for name, count in zip(draft.placer.scores.fleet.names, places.tolist(), strict=True):
            if (count or name in own) and (value := _label(draft.ledger, name, label)) is not None:
                by_value.setdefault(value, {})[name] = count if draft.fits(task.shape, name) else 0

        def rank(nodes: dict[str, float]) -> tuple[bool, int, float]:
            needed = np.searchsorted(np.cumsum(sorted(nodes.values(), reverse=True)), missing)
            return (own.keys().isdisjoint(nodes), int(needed), sum(nodes.values()))

        roomy = [nodes for nodes in by_value.values() if sum(nodes.values()) >= missing]
        yield from sorted(roomy, key=rank)[:_MOST_DOMAINS]
    yield None


class Candidates:
    """The nodes that may have room for a workload's next pod, best first. Good for one draft."""

    def __init__(self, draft: Draft, workload: Workload) -> None:
        self._draft, self._workload = draft, workload
        self._scores: dict[Shape, tuple[list[str], Array, Array, Array]] = {}
        self._orders: dict[tuple[Shape, float], list[str]] = {}  # the best last

    def __call__(self, task: Task, to_come: int) -> Iterator[str]:
        """Few nodes first: those that the draft has used or freed, then one that takes many."""
        draft = self._draft
        if draft.placer.spreads(task.shape):
            yield from self._unchanged(task, 1)
            yield from sorted(
                draft.changed_nodes_for(task.shape), key=lambda name: len(draft.placed_on(name))
            )
        else:
            yield from draft.changed_nodes_for(task.shape)
            yield from self._unchanged(task, to_come)

    def _unchanged(self, task: Task, to_come: int) -> Iterator[str]:
        draft, shape = self._draft, task.shape
        if not draft.placer.fits_now(shape):
            return
        if not self._workload.is_gang:
            yield from (name for name in draft.placer.ranked(task) if not draft.has_changed(name))
            return
        order = self._order(shape, to_come)
        while order and (draft.has_changed(order[-1]) or not draft.fits(shape, order[-1])):
            order.pop()
        yield from (name for name in reversed(order) if not draft.has_changed(name))

    def _order(self, shape: Shape, to_come: int) -> list[str]:
        if shape not in self._scores:
            self._scores[shape] = self._score(shape)
        names, places, far, costs = self._scores[shape]
        key = (shape, min(max(to_come, 1), places.max(initial=1)))
        if key not in self._orders:
            best_first = np.lexsort((costs, far, -np.minimum(places, key[1]), far > -np.inf))
            self._orders[key] = [names[at] for at in best_first[::-1].tolist()]
        return self._orders[key]

    def _score(self, shape: Shape) -> tuple[list[str], Array, Array, Array]:
        """Names, places, distances and costs. Its own nodes are nearest, then its racks, then large ones."""
        ledger, placer, label = self._draft.ledger, self._draft.placer, self._workload.root.preferred
        places = placer.scores.places(shape)
        usable = np.flatnonzero(places)
        names, places = [placer.scores.fleet.names[at] for at in usable.tolist()], places[usable]
        own = {} if placer.spreads(shape) else _own_nodes(ledger, self._workload)
        far = np.zeros(len(names))
        if label and not placer.spreads(shape):
            racks = [_label(ledger, name, label) for name in names]
            room = {_label(ledger, name, label): 1e9 for name in own}
            for rack, count in zip(racks, places.tolist(), strict=True):
                room[rack] = room.get(rack, 0) + count
            far = np.array([0 if rack is None else -room[rack] for rack in racks], float)
        if own:
            far[[name in own for name in names]] = -np.inf
        return names, places, far, placer.scores.costs(shape)[usable]


def _own_nodes(ledger: Ledger, workload: Workload) -> dict[str, None]:
    held = (hold.task for hold in ledger.holds_by_plan.get(workload.key, {}).values())
    return dict.fromkeys(task.node for task in (*workload.job.placed.values(), *held))


def _label(ledger: Ledger, node: str, key: str) -> str | None:
    state = ledger.nodes.get(node)
    return state.offer.node.labels.get(key) if state and state.offer else None
