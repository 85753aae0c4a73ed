"""Seats the members that a gang needs, all in one step or not at all."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from app.ledger.holds import Hold, HoldKind
from app.ledger.jobs import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.model.quantity import CPU
from app.model.strategy import Strategy
from app.placement.placer import Placer
from app.policy.batch.attempts import Attempts
from app.policy.batch.seating import Seating
from app.policy.settings import PolicySettings

Finder = Callable[[Task, Iterable[str]], Task | None]  # given the nodes to try first


_FEW_NODES = 16  # for so few, NumPy takes longer to start than Python to finish


class Trial(NamedTuple):
    seated: list[Task]  # each has a hold, which the caller must keep or drop
    stopped_at: Task | None = None
    complete: bool = False


class Gangs:
    def __init__(
        self, ledger: Ledger, placer: Placer, seating: Seating, attempts: Attempts, settings: PolicySettings
    ) -> None:
        self._ledger, self._placer, self._seating = ledger, placer, seating
        self._attempts, self._settings = attempts, settings
        self._counted: dict[Shape, float] = {}
        self._counted_at = -1

    def free_members(self, job: Job) -> list[Task]:
        return [t for t in job.in_order if t.uid not in job.holds and not self._attempts.is_blocked(t)]

    def first_choice(self, job: Job) -> list[Task]:
        missing, by_role = job.lacks(hold.task for hold in job.holds.values())
        return list(_first_choice(self.free_members(job), missing, by_role).values())

    def could_complete(self, job: Job) -> bool:
        """Whether enough pods exist, room aside."""
        if not job.could_reach_minimum(len(job.pending)):
            return False
        return not job.lacks(t for t in job.pending.values() if not self._attempts.is_blocked(t))[0]

    def may_fit(self, job: Job) -> bool:
        """A quick test that is never wrong when it says no."""
        places = sum(min(count, self._places(shape)) for shape, count in job.shapes.items())
        return places >= (
            job.lacks(hold.task for hold in job.holds.values())[0] if job.holds else job.missing
        )

    def _places(self, shape: Shape) -> float:
        """In a full cluster, one gang after another asks about the same few gaps."""
        if self._counted_at != self._ledger.changes.position:
            self._counted_at, self._counted = self._ledger.changes.position, {}
        if shape not in self._counted:
            passing = self._placer.verdicts.of(shape).passing if self._seating.has_room(shape) else ()
            if len(passing) > _FEW_NODES:
                self._counted[shape] = float(self._placer.scores.places(shape).sum())
            else:
                self._counted[shape] = sum(
                    _by_totals(shape, self._ledger.nodes[name].room) for name in passing
                )
        return self._counted[shape]

    def seat(self, job: Job, finder: Finder | None = None) -> Trial:
        """In free room, unless a `finder` knows of other places."""
        members = self.free_members(job)
        trial = self._seat_in_order(job, members, _largest_first, finder or self._seating.find)
        if trial.complete or finder or len({task.shape for task in members}) == 1:
            return trial
        # A large member may have taken the only node that a choosier one could use.
        self.drop(trial.seated)
        choices = {t.shape: len(self._placer.verdicts.of(t.shape).passing) or inf for t in members}
        return self._seat_in_order(
            job, members, lambda shape: (choices[shape], *_largest_first(shape)), self._seating.find
        )

    def drop(self, seated: Collection[Task]) -> None:
        for task in seated:
            self._ledger.release(task.uid, opens=False)

    def _seat_in_order(
        self, job: Job, members: Sequence[Task], order: Callable[[Shape], tuple[float, ...]], finder: Finder
    ) -> Trial:
        missing, by_role = job.lacks(hold.task for hold in job.holds.values())
        chosen = _first_choice(members, missing, by_role)
        spare = [task for task in members if task.uid not in chosen]
        to_come = Counter(task.shape for task in chosen.values())
        nodes = dict.fromkeys(
            task.node for task in (*job.placed.values(), *(h.task for h in job.holds.values()))
        )
        seated: list[Task] = []
        stopped_at, hopeless = None, set()
        for task in (*sorted(chosen.values(), key=lambda task: order(task.shape)), *spare):
            role = task.pod.member.role
            if not missing or task.shape in hopeless or (not by_role[role] and missing <= by_role.total()):
                continue
            nearby = self._nearby(task, nodes, to_come[task.shape])
            if placed := finder(task, nearby):
                self._ledger.hold(Hold(placed, HoldKind.GANG, inf))
                seated.append(placed)
                nodes[placed.node] = None
                missing, by_role = missing - 1, by_role - Counter([role])
                to_come[task.shape] -= 1
            else:
                stopped_at = stopped_at or task
                if not self._attempts.avoided(task):
                    hopeless.add(task.shape)
        return Trial(seated, stopped_at, complete=not missing)

    def _nearby(self, task: Task, nodes: Collection[str], to_come: int) -> Iterator[str]:
        """Few nodes first, then few racks: the gang's own nodes, then the one that takes most of the rest."""
        shape, states = task.shape, self._ledger.nodes
        if (shape.node_policy or self._settings.node_policy) is Strategy.SPREAD:
            return
        yield from (name for name in reversed([*nodes]) if name in states and states[name].offer)
        worth_steering = to_come > 1 or (nodes and self._settings.topology_label)
        if not (worth_steering and self._seating.has_room(shape)):
            return
        scores = self._placer.scores
        places, names = scores.places(shape), scores.fleet.names
        if shape.rules.selector.requirements or shape.rules.affinity or self._settings.topology_label:
            passing = self._placer.verdicts.of(shape).passing
            places = places * np.fromiter(map(passing.__contains__, names), bool, len(names))
        usable = np.flatnonzero(places)
        far = self._distances([names[at] for at in usable], places[usable].tolist(), nodes, to_come)
        takes = np.minimum(places[usable], max(to_come, 1))
        yield from (
            names[usable[at]] for at in np.lexsort((scores.costs(shape)[usable], np.array(far), -takes))
        )

    def _distances(
        self, names: Sequence[str], places: Sequence[float], nodes: Collection[str], to_come: int
    ) -> Sequence[float]:
        """Lowest for the gang's own racks; without one yet, for racks that can take all of it."""
        label, states = self._settings.topology_label, self._ledger.nodes
        if not label:
            return [0] * len(names)
        racks = [states[name].empty.offer.node.labels.get(label) for name in names]
        own = {
            offer.node.labels.get(label) for name in nodes if name in states and (offer := states[name].offer)
        }
        room: dict[str | None, float] = defaultdict(float)
        for rack, count in zip(racks, places, strict=True):
            room[rack] += count
        return [1 if rack is None else -inf if rack in own else -min(room[rack], to_come) for rack in racks]


def _by_totals(shape: Shape, room: Room) -> float:
    checked = ((name, amount) for name, amount in shape.request.items() if name not in room.offer.unchecked)
    return min((room.idle[name] // amount for name, amount in checked), default=inf)


def _first_choice(members: Sequence[Task], missing: int, by_role: Counter[str]) -> dict[str, Task]:
    """The roles' minimums, and then the rest by task priority."""
    chosen, by_role = {}, by_role.copy()
    for task in members:
        if by_role[task.pod.member.role] > 0:
            by_role[task.pod.member.role] -= 1
            chosen[task.uid] = task
    for task in members:
        if len(chosen) < missing:
            chosen.setdefault(task.uid, task)
    return chosen


def _largest_first(shape: Shape) -> tuple[float, ...]:
    needs = [need for ask in shape.wish.asks[:1] for need in ask.needs]
    memory = sum(need.memory + 1e6 * (need.percent or 0) for need in needs)
    return (-sum(need.cards for need in needs), -memory, -shape.request.get(CPU, 0))
