"""How much room each node has for a workload's pods, as a guide to where a search should look."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from app.ledger.pod_sets import SetKey, asked_by, is_bound_by, sets_of
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.model.topology import Togetherness
from app.placement.fit import barred
from app.placement.neighbours import APART, CLOSED_NODE
from app.placement.node_rules import NodeRules, node_rules
from app.placement.packing.fleet import Array
from app.placement.tallies import bound_members
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload

Nodes = Mapping[str, object] | None  # None is the whole cluster

_LASTING = (*APART, *CLOSED_NODE)  # no further pod would mend these


class Survey:
    """Good for one search. Its numbers can be too high, but never too low."""

    def __init__(self, draft: Draft, workload: Workload) -> None:
        self._start, self._ledger, self._placer, self._job = draft, draft.ledger, draft.placer, workload.job
        self._first = workload.root.pods[0]
        self._reluctance: dict[tuple[NodeRules, int], Array | None] = {}
        self._scores: dict[Shape, tuple[Array, Array]] = {}
        self._scored_at = -1
        self._in_room: dict[tuple[Shape, object], float] = {}
        self._own: dict[SetKey, dict[str, None]] | None = None

    def own_nodes(self, key: SetKey) -> dict[str, None]:
        """Where that set's pods were when the search began."""
        if self._own is None:
            draft, job, member, self._own = self._start, self._job, self._first.pod.member, {}
            held = (hold.task for uid, hold in job.holds.items() if uid not in draft.removed)
            asked = {key: _anchoring(wishes) for key, wishes in asked_by(self._first.pod).items()}
            bound = bound_members(self._ledger, member.group or member.owner or self._first.uid)
            for task in (*bound, *held, *draft.placed.values()):
                for each in sets_of(task.pod, job.group):
                    if is_bound_by(each, task.pod, asked.get(each, ())):
                        self._own.setdefault(each, {})[task.node] = None
        return self._own.get(key, {})

    def scores(self, shape: Shape, within: Nodes) -> tuple[list[str], Array, Array]:
        """The nodes that have room for it in the ledger, for how many, and at what cost."""
        scores = self._placer.scores
        if self._scored_at != self._ledger.changes.position:
            self._scored_at, self._scores = self._ledger.changes.position, {}
        if shape not in self._scores:
            self._scores[shape] = scores.places(shape), scores.costs(shape).copy()
        (places, costs), fleet = self._scores[shape], scores.fleet
        if within is None:
            usable = np.flatnonzero(places)
        else:
            usable = np.sort(
                np.array([fleet.places[name] for name in within if name in fleet.places], np.intp)
            )
            usable = usable[places[usable] > 0]
        return [fleet.names[at] for at in usable.tolist()], places[usable], costs[usable]

    def reluctance(self, task: Task, names: Iterable[str]) -> Array | None:
        """To put the pod on each of these nodes. None if it likes all of the cluster's equally.

        A soft taint outweighs its queue's node groups, and those outweigh its preferred node affinity.
        """
        fleet = self._placer.scores.fleet
        fleet.catch_up()
        key = (node_rules(task.shape), fleet.layout)
        if key not in self._reluctance:
            self._reluctance[key] = self._placer.reluctance_with_taints(task)
        by_place = self._reluctance[key]
        if by_place is None:
            return None
        return np.array([by_place[fleet.places[name]] if name in fleet.places else 0 for name in names])

    def free(self, draft: Draft, task: Task, within: Nodes) -> dict[str, float]:
        """For how many such pods each node has room."""
        shape = task.shape
        (names, places, _), passing = self.scores(shape, within), self._placer.verdicts.of(shape).passing
        room = {n: count for n, count in zip(names, places.tolist(), strict=True) if n in passing}
        for name in draft.changed_nodes:
            if (within is None or name in within) and (state := self._ledger.nodes.get(name)) and state.offer:
                count = self.places_in(shape, draft.room(name))
                room[name] = 0 if count and barred(shape, state) else count
        near = draft.neighbours(task)
        if near and any(limit.constraint.refusal.reason in _LASTING for limit in near.limits):
            room = {name: count for name, count in room.items() if not near.refusal(name, _LASTING)}
        return room

    def emptied(self, task: Task, names: Iterable[str]) -> float:
        """The same for these nodes together, if nothing ran there."""
        shape, states = task.shape, filter(None, map(self._ledger.nodes.get, names))
        return sum(self.places_in(shape, state.empty) for state in states if not barred(shape, state))

    def places_in(self, shape: Shape, room: Room) -> float:
        key = (shape, room if shape.names_cards else room.signature)
        if key not in self._in_room:
            self._in_room[key] = self._placer.places_in(shape, room)
        return self._in_room[key]


def _anchoring(wishes: Sequence[Togetherness]) -> list[Togetherness]:
    """What a fellow must ask for to anchor the pod. A shared preference must not narrow a required level."""
    return [wish for wish in wishes if wish.required] or [
        Togetherness(wish.level, required) for wish in wishes for required in (True, False)
    ]
