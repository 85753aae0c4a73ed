"""When enough is idle but scattered, moves the fewest pods that let a waiting workload start."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from app.ledger.job import job_key
from app.ledger.records import Task
from app.placement.constraints import unjudged
from app.planner.actions.free_room import not_admitted, within_limits
from app.planner.actions.preempt import commit, may_cost_pods, starting_point, to_evict
from app.planner.context import Context
from app.planner.effects import Evict
from app.planner.plans.store import Phase
from app.planner.policy.disruption import Disruption
from app.planner.policy.precedence import least_demand, may_evict
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search, finish
from app.planner.search.place import place
from app.planner.search.rules import Cause, Rule, Victim
from app.planner.search.victims import make_room
from app.planner.search.workload import Workload, single
from app.quota.charges import is_device
from app.quota.limits import over_quota
from app.quota.usage import GRANTED
from app.quota.used import NO_DEMAND

_TRIES = 8  # each leaves out a pod that had nowhere to go


class Move(NamedTuple):
    task: Task
    place: Task  # as it would be on its new node
    is_movable: bool


def has_movable_pods(context: Context) -> bool:
    return bool(context.ledger.census.movable or context.ledger.catalog.tree.anywhere.movable)


def defragment(context: Context, workload: Workload, evictions: list[Evict]) -> Search[bool]:
    """Whether the workload now has an evicting plan."""
    paused = any(task.uid in context.backoffs.may_not_evict for task in workload.root.pods)
    if (
        paused
        or not may_evict(context, workload.job)
        or not (found := (yield from find_moves(context, workload, notes_time=True)))
    ):
        return False
    yield from context.before_commit()
    (draft, moves), rule = found, _Moving(context, workload, any_pod=False)
    if not (
        may_cost_pods(context, draft, workload)
        and draft.refresh()
        and within_limits(context, draft, workload)
    ):
        return False
    # The search was paused, so the victims and their places are judged again.
    victims = to_evict(draft)
    is_permitted = all(map(rule.may_take, victims)) and rule.in_full(context.draft(), victims) == victims
    moves = _new_places(context, draft, rule) if is_permitted else []
    if len(moves) != len(victims) or not moves or not (plan := commit(context, draft, workload)):
        return False
    for move in moves:
        context.placeholders.keep_for_move(move.task, move.place, context.now)
    why = f"so that {workload.name} finds room in one piece"
    moved = [Victim(m.task, Cause.DEFRAGMENT, f"it is being moved to {m.place.node}, {why}") for m in moves]
    evictions.append(Evict(list(plan.placements.values()), moved, plan.key))
    return True


def find_moves(
    context: Context, workload: Workload, *, any_pod: bool = False, notes_time: bool = False
) -> Search[tuple[Draft, list[Move]] | None]:
    """With `any_pod`, also of those that are not movable."""
    start, demand = starting_point(context, workload), least_demand(context, workload)
    if not (any_pod or has_movable_pods(context)) or not _is_enough_idle(context, workload):
        return None
    if not_admitted(context, start, workload.job) or over_quota(start, context.queue(workload.job), demand):
        return None
    rule = _Moving(context, workload, any_pod=any_pod)
    for _ in range(_TRIES):
        draft = yield from make_room(context, start, workload, rule)
        if not isinstance(draft, Draft) or not (victims := to_evict(draft)):
            break
        moves = _new_places(context, draft, rule)
        if len(moves) == len(victims):
            return draft, moves
        rule.staying.update({task.uid for task in victims} - {move.task.uid for move in moves})
    if notes_time and rule.disruption.changes_at < float("inf"):
        context.shields.start(("move", workload.key), rule.disruption.changes_at)
    return None


def hand_over(context: Context) -> None:
    """Gives each moved pod's replacement the room that was kept for it."""
    for moved, hold in context.placeholders.moves():
        job = context.ledger.jobs.by_key.get(job_key(moved))
        for task in (
            [t for t in job.in_order if t.shape == hold.task.shape and not job.gathers(t)] if job else ()
        ):
            assert job
            if (plan := context.plans.get(task.uid)) and not plan.phase.collects:
                continue
            workload, draft = single(job, task), context.draft(hold.plan, task.uid)
            placed = finish(place(context, draft, workload, among={hold.task.node}))
            if isinstance(placed, Draft) and within_limits(context, placed, workload):
                context.placeholders.release(hold.task.uid)
                context.plans.commit(placed, workload, Phase.READY, context.now)
            break


def _is_enough_idle(context: Context, workload: Workload) -> bool:
    books = [context.usage.books(pool) for pool in context.pools_for(workload)]
    return all(
        amount <= sum(each.capacity.get(name, 0) - each.cluster.used.of(name, GRANTED) for each in books)
        for name, amount in least_demand(context, workload).amounts.items()
        if name in context.usage.capacity
    )


def _new_places(context: Context, draft: Draft, rule: "_Moving") -> list[Move]:
    """For as many of its victims as have one: in their own pool, and in room that is free already."""
    after, moves, usage = draft.fork(), [], context.usage
    demands = {rule.queue: draft.demand}  # each replacement must be within its queue's limits
    vacated = {task.node for task in draft.removed.values() if task.uid not in context.ledger.holds}
    for task in sorted(
        to_evict(draft), key=lambda t: [-n for r, n in sorted(usage.charge(t).items()) if is_device(r)]
    ):
        again, pool = Task(task.pod, task.asked or task.shape), usage.pool_of(task.node)
        names = chain(after.changed_nodes_for(again.shape), context.placer.ranked(again))
        usable = (name for name in names if name not in vacated and usage.pool_of(name) == pool)
        placed, job = (
            next(filter(None, (after.fit(again, name) for name in usable)), None),
            context.ledger.jobs.of(again),
        )
        if placed and context.ledger.jobs.is_ours(task):
            demand = demands[job.queue] = demands.get(job.queue, NO_DEMAND).with_pod(placed, usage)
            if context.admission.forbidden(job) or over_quota(draft, context.queue(job), demand):
                continue
        if placed:
            after.place(placed)
            moves.append(Move(task, placed, rule.is_movable(task)))
    return moves if after.keeps_rules() else []


class _Moving(Rule):
    """Each costs the same, so that the fewest go."""

    def __init__(self, context: Context, workload: Workload, *, any_pod: bool) -> None:
        self._context, self._ledger, self._job, self._any_pod = context, context.ledger, workload.job, any_pod
        self.disruption = Disruption(context, lambda _: False)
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
        return (
            movable and bool(member.owner) and jobs.is_ours(task) and not self.disruption.is_protected(task)
        )

    def may_take(self, task: Task) -> bool:
        if (
            task.asked is None
            or task.pod.resource_claims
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
            self._context.placer.verdicts.of(task.asked).passing
            if self._context.placer.fits_now(task.asked)
            else ()
        )
        return len(passing) > (task.node in passing)

    def rank(self, task: Task) -> float:
        return 0

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        return list(victims) if self._any_pod else self.disruption.in_full(draft, victims)
