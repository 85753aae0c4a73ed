"""Gives free room to the workloads that wait for it, in the fair order.

It runs before filter answers, so it looks only at what has changed: every job after room has opened,
and otherwise only the jobs that changed themselves.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from app.ledger.job import Job, JobKey
from app.ledger.records import Shape, Task
from app.placement.constraints import kind_of_pod
from app.planner.actions.backlog import Backlog, Line
from app.planner.actions.free_room import free_room, within_limits
from app.planner.context import Context
from app.planner.plans.store import Phase
from app.planner.policy.order import QueueRank, rank_of_queue
from app.planner.policy.precedence import giving_way, least_demand, may_lend
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search
from app.planner.search.place import SMALL
from app.planner.search.workload import Workload, single
from app.quota.limits import over_quota
from app.quota.used import Granted

_TRIES = 3  # the cluster may change during a long search


class Allocate:
    def __init__(self, context: Context, backlog: Backlog) -> None:
        self._context, self._ledger, self._backlog = context, context.ledger, backlog
        self.complete_at: object = None  # the cluster when every job was last looked at
        self._opened_at = self._first_at = -1
        self.contended = self.replan_all = False

    @property
    def is_due(self) -> bool:
        return self.replan_all or self._opened_at != self._ledger.openings or bool(self._ledger.jobs.dirty)

    def run(self) -> Search[None]:
        context, jobs = self._context, self._ledger.jobs
        room_opened, self._opened_at = self._opened_at != self._ledger.openings, self._ledger.openings
        dirty, jobs.dirty = jobs.dirty, {}
        # Pods that the scheduler has not tried yet go in its order, unless fairness is at stake.
        rivals = len(jobs.lines) > 1 or jobs.waiting_teams > 1
        was_contended, self.contended = self.contended, rivals and context.waiting.is_short()
        replan_all = self.replan_all or room_opened or (self.contended and not was_contended)
        self.replan_all = False
        changed: dict[str, list[Job]] = {}
        for job in filter(self._wants_room, dirty.values()):
            changed.setdefault(job.queue, []).append(job)
        everybody = replan_all and bool(jobs.waiting_teams or self.contended or context.feedback.refused)
        self.complete_at = context.stamp if replan_all else self.complete_at
        turns, hopeful = _Turns(context, self.contended), []
        for name in list(jobs.lines if everybody else changed):
            if (yield from turns.worth_trying(name)):
                hopeful.append(name)
        self._first_at = self._opened_at
        if len(jobs.lines) > 1:  # else the line's own order does it
            yield from self._serve_first(turns, hopeful)
        turns.before_commit = self._serve_first_again
        yield from self._walk(
            turns, hopeful, self._backlog.line if everybody else lambda name: Line(context, changed[name])
        )
        yield from self._serve_first_again()

    def _serve_first(self, turns: "_Turns", names: Sequence[str]) -> Search[None]:
        first = self._before_other_queues(names)
        yield from self._walk(turns, list(first), lambda name: Line(self._context, first[name]))

    def _serve_first_again(self) -> Search[None]:
        """Room that has opened during a pause must not go to whoever's turn it happens to be."""
        if self._first_at != self._ledger.openings:
            self._first_at = self._ledger.openings
            yield from self._serve_first(_Turns(self._context, self.contended), list(self._ledger.jobs.lines))

    def _before_other_queues(self, names: Sequence[str]) -> dict[str, list[Job]]:
        """A gang that has lost a member, since its other members idle. And what outranks it in its queue."""
        first = {}
        for name in names:
            jobs = self._ledger.jobs.lines[name].jobs.values() if name in self._ledger.jobs.lines else ()
            if broken := [
                job for job in self._backlog.groups(name) if job.is_broken and self._wants_room(job)
            ]:
                lowest = min(job.priority for job in broken)
                first[name] = [*broken, *(job for job in jobs if job.priority > lowest)]
        return first

    def _walk(self, turns: "_Turns", names: Sequence[str], line_of: Callable[[str], Line]) -> Search[None]:
        """Serves one job at a time and ranks it and its queue again, until none can start."""
        context = self._context
        shares = context.shares.fair_shares() if len(names) > 1 else None  # a hold does not change them

        def rank(queue: str) -> QueueRank:
            return rank_of_queue(context, queue, shares) if shares else ()

        lines: dict[str, Line] = {}
        queues = sorted((rank(name), name) for name in names)
        while queues:
            known, name = heapq.heappop(queues)
            if not (yield from turns.worth_trying(name)):
                continue
            if len(known) > 1 and (current := rank(name)) > known:  # a relative has been served since
                heapq.heappush(queues, (current, name))
                continue
            line = lines[name] = lines.get(name) or line_of(name)
            while job := line.pop():
                if self._wants_room(job) and turns.may_fit(job) and (yield from turns.serve(job)):
                    line.put_back(job)
                    heapq.heappush(queues, (rank(name), name))
                    break
                if turns.fails_like_others(job):
                    line.skip_alike()

    def _wants_room(self, job: Job) -> bool:
        if job.is_forming:
            plan = self._context.plans.get(job.key)
            return job.could_reach_minimum(len(job.pending)) and not (plan and plan.phase is Phase.READY)
        return bool(job.pending) and (
            self.contended or job.is_gathering or job.key in self._context.feedback.refused
        )


class _Turns:
    """One walk through the waiting jobs. It only ever takes room, so what failed once is not tried again."""

    def __init__(self, context: Context, contended: bool) -> None:
        self._context, self._contended = context, contended
        self._workloads: dict[JobKey, Iterator[Workload]] = {}
        self._failed: set[Hashable] = set()
        self._roomless: set[Shape] = set()
        self.before_commit: Callable[[], Iterable[None]] = tuple

    def worth_trying(self, queue: str) -> Search[bool]:
        line = self._context.ledger.jobs.lines.get(queue)
        for shape in [shape for shape in line.shapes if shape not in self._roomless] if line else ():
            if self._may_have_room(shape):
                return True
            yield
        return False

    def may_fit(self, job: Job) -> bool:
        """Rules out most gangs in a full cluster, before any search."""
        return not job.is_forming or bool(self._context.plans.waiting) or self._places(job) >= job.missing

    def serve(self, job: Job) -> Search[bool]:
        """Starts the job's next workload that can start."""
        if job.key not in self._workloads:
            self._workloads[job.key] = self._waiting(job)
        for workload in self._workloads[job.key]:
            alike = self._kind_of(workload)
            if alike not in self._failed:
                if (yield from self._start(workload)):
                    return True
                self._failed.add(alike)
                yield
        return False

    def fails_like_others(self, job: Job) -> bool:
        """Whether lone pods like this job's need not be tried either."""
        if job.is_group or len(job.pending) != 1:
            return False
        (task,), context = job.pending.values(), self._context
        if not self._may_have_room(task.shape):
            return True
        # Their labels may differ, and with them their budgets and neighbours.
        if context.ledger.census.binds_others or (
            context.ledger.catalog.has_budgets and context.ledger.quota_holds
        ):
            return False
        return (
            (kind := self._kind_of(single(job, task))) in self._failed
            and kind != task.uid
            and not self._lends(job)
        )

    def _lends(self, job: Job) -> bool:
        return any(plan.workload.job is job for plan in self._context.plans.waiting.values())

    def _waiting(self, job: Job) -> Iterator[Workload]:
        context = self._context
        if context.admission.forbidden(job) or context.backoffs.keeps_from_free_room(job.key):
            return
        plan = context.plans.get(job.key)
        gathers = job.is_gathering and not (plan and plan.phase is Phase.READY)
        if (
            gathers
            and any(map(self._may_have_room, job.shapes))
            and (gang := context.gang_of(job)).root.is_complete
        ):
            yield gang
        for task in () if job.is_forming else job.in_order:
            if task.shape not in self._roomless and not job.gathers(task) and self._may_have_turn(task):
                yield single(job, task)

    def _places(self, job: Job) -> float:
        """For its pods in free room, at most."""
        return sum(min(count, self._context.placer.places(shape)) for shape, count in job.shapes.items())

    def _may_have_turn(self, task: Task) -> bool:
        context = self._context
        if context.backoffs.keeps_from_free_room(task.uid) or context.late_groups.waits(task):
            return False
        if plan := context.plans.get(task.uid):
            return plan.phase is not Phase.READY
        return context.feedback.is_parked(task) or (self._contended and not context.feedback.is_blocked(task))

    def _may_have_room(self, shape: Shape) -> bool:
        placer = self._context.placer
        if shape not in self._roomless:
            if placer.fits_now(shape) or (self._context.plans.waiting and placer.fits_beside_claims(shape)):
                return True
            self._roomless.add(shape)
        return False

    def _kind_of(self, workload: Workload) -> Hashable:
        """The same for workloads that would fail alike."""
        context, job, task = self._context, workload.job, workload.root.pods[0]
        if workload.is_gang or context.plans.get(workload.key) or context.feedback.avoided(task):
            return workload.key
        member = task.pod.member
        lendable = (member.preemptable, member.critical, context.ledger.catalog.budgets_of(task.pod))
        lender = self._lends(job)
        kind = kind_of_pod(task, context.ledger)
        return (job.key if job.is_group or lender else job.queue, job.priority, kind, lendable)

    def _start(self, workload: Workload) -> Search[bool]:
        context = self._context
        for _ in range(_TRIES if self._is_worth_a_search(workload) else 0):
            draft = yield from free_room(context, workload)
            if not isinstance(draft, Draft):
                return False
            yield from self.before_commit()
            plan = context.plans.get(workload.key)
            backs_off = context.backoffs.keeps_from_free_room(workload.key, workload.job.key)
            if backs_off or (plan and plan.phase is Phase.READY):
                return False  # a verb came first
            if draft.refresh() and within_limits(context, draft, workload):
                if plan:
                    context.withdraw_proposal(plan)
                return bool(context.plans.commit(draft, workload, Phase.READY, context.now))
        return False

    def _is_worth_a_search(self, workload: Workload) -> bool:
        context, job = self._context, workload.job
        own = context.plans.get(workload.key)
        if not workload.is_gang:
            shape = workload.root.pods[0].shape
            return self._may_have_room(shape) and bool(
                own or context.placer.fits_now(shape) or self._may_pass(workload)
            )
        if len(workload.root.pods) <= SMALL or (own and own.waits_nearby):
            return True
        # A search for a large gang is too dear to repeat whenever a pod ends.
        if len(job.shapes) == 1 or len(job.pending) == job.missing:
            demand = own.demand if own else least_demand(context, workload)
            if over_quota(Granted(context.usage), context.queue(job), demand):
                return False
        collected = sum(hold.task.node not in own.waits for hold in own.holds.values()) if own else 0
        if collected + self._places(job) >= job.missing:
            return True
        return not own and self._may_pass(workload)

    def _may_pass(self, workload: Workload) -> bool:
        """Whether some reservation would give way to it, or lend it room."""
        context = self._context
        reserved = (plan for plan in context.plans.collecting() if plan.holds)
        return any(may_lend(context, plan.workload.job, workload) for plan in reserved) or bool(
            giving_way(context, workload)
        )
