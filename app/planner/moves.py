"""Whether a workload could start by moving other pods, and which."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from app.ledger.job import job_key
from app.ledger.records import Task
from app.placement.constraints import unjudged
from app.planner.eviction import starting_point
from app.planner.policy.disruption import Disruption
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search
from app.planner.search.rule import Rule
from app.planner.search.victims import make_room
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import is_device
from app.quota.limits import over_quota
from app.quota.usage import GRANTED
from app.quota.used import NO_DEMAND

_TRIES = 8  # each leaves out a pod that had nowhere to go


class Move(NamedTuple):
    task: Task
    place: Task  # as it would be on its new node
    is_movable: bool


def has_movable_pods(view: View) -> bool:
    return bool(view.ledger.census.movable or view.ledger.catalog.tree.anywhere.movable)


def find_moves(view: View, workload: Workload, rule: "Moving") -> Search[tuple[Draft, list[Move]] | None]:
    if not _is_enough_idle(view, workload):
        return None
    start, job = starting_point(view, workload), workload.job
    if view.not_admitted(start, job) or over_quota(start, view.queue(job), view.least_demand(workload)):
        return None
    for _ in range(_TRIES):
        draft = yield from make_room(view, start, workload, rule)
        if not isinstance(draft, Draft) or not (victims := draft.to_evict()):
            break
        moves = new_places(view, draft, rule)
        if len(moves) == len(victims):
            return draft, moves
        rule.staying.update({task.uid for task in victims} - {move.task.uid for move in moves})
    return None


def _is_enough_idle(view: View, workload: Workload) -> bool:
    sums = [view.usage.in_pool(pool) for pool in view.pools_for(workload)]
    return all(
        amount <= sum(each.capacity.get(name, 0) - each.cluster.used.of(name, GRANTED) for each in sums)
        for name, amount in view.least_demand(workload).amounts.items()
        if name in view.usage.capacity
    )


def new_places(view: View, draft: Draft, rule: "Moving") -> list[Move]:
    """For as many of its victims as have one: in their own pool, and in room that is free already."""
    after, moves, usage = draft.fork(), [], view.usage
    doubted = view.ledger.doubted_nodes
    demands = {rule.queue: draft.demand}  # each replacement must be within its queue's limits
    vacated = {task.node for task in draft.removed.values() if task.uid not in view.ledger.holds}
    for task in sorted(
        draft.to_evict(), key=lambda t: [-n for r, n in sorted(usage.charge(t).items()) if is_device(r)]
    ):
        again, pool = Task(task.pod, task.asked or task.shape), usage.pool_of(task.node)
        names = chain(after.changed_nodes_for(again.shape), view.placer.ranked(again))
        in_pool = (name for name in names if name not in vacated and usage.pool_of(name) == pool)
        # kube-scheduler cannot vouch for a node before the replacement exists.
        usable = (n for n in in_pool if not (n in doubted and again.shape.rules.doubt_about(doubted[n])))
        placed, job = (
            next(filter(None, (after.fit(again, name) for name in usable)), None),
            view.ledger.jobs.of(again),
        )
        if placed and view.ledger.jobs.is_ours(task):
            demand = demands[job.queue] = demands.get(job.queue, NO_DEMAND).with_pod(placed, usage)
            if view.admission.forbidden(job) or over_quota(draft, view.queue(job), demand):
                continue
        if placed:
            after.place(placed)
            moves.append(Move(task, placed, rule.is_movable(task)))
    return moves if after.keeps_rules() else []


class Moving(Rule):
    """Each costs the same, so that the fewest go. With `any_pod`, also those that are not movable may."""

    def __init__(self, view: View, workload: Workload, *, any_pod: bool) -> None:
        super().__init__(view)
        self._job, self._any_pod = workload.job, any_pod
        self.disruption = Disruption(view, lambda _: False)
        self.queue = workload.job.queue
        self.staying: set[str] = set()

    def nodes(self) -> Iterator[str]:
        """Those with the fewest pods that have cards first."""
        states = self._ledger.nodes.values()
        counts = {
            state.name: sum(task.asked is not None for task in state.claims.values()) for state in states
        }
        return iter(sorted(filter(counts.__getitem__, counts), key=lambda name: (counts[name], name)))

    def is_movable(self, task: Task) -> bool:
        member, jobs = task.pod.member, self._ledger.jobs
        movable = (
            self._ledger.catalog.tree.inherited(jobs.queue_of(task)).movable
            if member.movable is None
            else member.movable
        )
        return movable and bool(member.owner) and jobs.is_ours(task) and not self.disruption.protection(task)

    def may_take(self, task: Task) -> bool:
        if (
            task.asked is None
            or task.pod.has_resource_claims
            or task.uid in self.staying
            or task.pod.terminating
            or job_key(task) == self._job.key
        ):
            return False
        # A gang's member would stop the others. With a volume, we could not be sure of its new place.
        again = Task(task.pod, task.asked)
        if (
            self.disruption.gang_of(task)
            or unjudged(again, self._ledger)
            or not (self._any_pod or self.is_movable(task))
        ):
            return False
        passing = (
            self._view.placer.verdicts.of(task.asked).passing
            if self._view.placer.fits_now(task.asked)
            else ()
        )
        return len(passing) > (task.node in passing)

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        return list(victims) if self._any_pod else self.disruption.in_full(draft, victims)
