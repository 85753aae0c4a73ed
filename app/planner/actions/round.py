"""The slow pass: a round of preemption and reservation, for the workloads that found no free room."""

from collections.abc import Container, Hashable, Iterable, Iterator
from itertools import islice
from math import inf

from app.ledger.job import Job, JobKey
from app.placement.constraints import kind_of_pod, unjudged
from app.planner.actions.allocate import Allocate
from app.planner.actions.backlog import Backlog, Line
from app.planner.actions.defragment import defragment, has_movable_pods
from app.planner.actions.free_room import free_room
from app.planner.actions.preempt import preempt
from app.planner.actions.reserve import Reserve
from app.planner.actions.short_gangs import EndShortGangs
from app.planner.context import Context
from app.planner.effects import Evict
from app.planner.plans.dead_ends import DeadEnds
from app.planner.plans.store import Ending, Phase, Plan
from app.planner.policy.order import rank_of_queue
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.workload import Workload, single

# Work is counted in pauses rather than timed, so that the same history gives the same decisions.
_SLICE = 400  # of a round, in one step
_JOBS_AT_ONCE = 8
_REST_PER_PAUSE, _LONGEST_REST = 0.002, 2


class Round:
    def __init__(self, context: Context, backlog: Backlog, allocate: Allocate, reserve: Reserve) -> None:
        self._backlog = backlog
        self._context, self._ledger = context, context.ledger
        self._allocate, self._reserve, self._short_gangs = allocate, reserve, EndShortGangs(context)
        self.evictions: list[Evict] = []
        # Why each waiting group could not start in free room, and how often any of that has changed.
        self.failures: dict[JobKey, Failure | None] = {}
        self.diagnoses = 0
        self._diagnosed: dict[Hashable, Failure | None] = {}  # the same, by likeness
        self._dead_ends = DeadEnds()
        self._running: Iterator[None] | None = None
        self._work = 0
        # The next round starts when the cluster has changed or the alarm rings, but not before the rest ends.
        self._seen: object = None
        self._alarm, self._rests_until = inf, -inf

    def next_deadline(self) -> float:
        if self._running:
            return -inf
        if self._seen != (self._context.stamp, self._context.plans.stalls):
            return self._rests_until
        alarms = (self._alarm, self._short_gangs.next_deadline(), self._dead_ends.put_off.next)
        return max(min(alarms), self._rests_until)

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def abandon(self) -> list[Evict]:
        """Returns the orders that were not handed out."""
        orders, self.evictions = self.evictions, []
        self._running = self._seen = None
        return orders

    def run(self) -> Iterator[None]:
        """One slice of the round, if one is due."""
        now = self._context.now
        if self._running is None and self.next_deadline() <= now:
            self._seen, self._alarm, self._work = (self._context.stamp, self._context.plans.stalls), inf, 0
            self._running = self._round()
        running, self._running, before = self._running, None, self._work
        for _ in islice(running or (), _SLICE):
            self._work += 1
            yield
        if self._work - before == _SLICE:
            self._running = running
        elif running and self._work > self._context.settings.rest_from:
            self._rests_until = now + min(self._work * _REST_PER_PAUSE, _LONGEST_REST)

    def _forget_failures(self) -> None:
        if self._dead_ends.follow(self._context.stamp, self._context.now):
            self._diagnosed.clear()
            # Who may pass a reservation can change although no room has opened.
            self._allocate.replan_all |= (
                bool(self._ledger.quota_holds) and self._allocate.complete_at != self._context.stamp
            )

    def _round(self) -> Search[None]:
        context = self._context
        self.evictions += self._short_gangs.run()
        self.failures = {key: f for key, f in self.failures.items() if key in self._ledger.jobs.by_key}
        self._forget_failures()
        stalled = [(plan, plan.stalled) for plan in context.plans.waiting.values() if plan.stalled]
        # Room that such a plan may be about to let go must not cost another workload's victims their pods.
        first = [plan.workload.job for plan, _ in stalled if plan.phase is Phase.EVICTING]
        for count, (job, line) in enumerate(self._waiting_jobs(dict.fromkeys(first)), 1):
            unhelped: set[Hashable] = set()
            for workload in self._stranded(job, unhelped):
                if (yield from self._help(workload, alike := self._likeness(workload))):
                    self._forget_failures()
                elif not workload.is_gang and self._is_like_others(workload):
                    unhelped.add(kind_of_pod(workload.root.pods[0], self._ledger))
                    if line and self._is_past_help(alike):
                        line.skip_alike()
            if count % _JOBS_AT_ONCE == 0:
                yield
        for plan, ending in stalled:
            self._end_unless_renewed(plan, ending)

    def _waiting_jobs(self, first: Iterable[Job]) -> Iterator[tuple[Job, Line | None]]:
        context, jobs, refused = self._context, self._ledger.jobs, self._context.feedback.refused
        yield from ((job, None) for job in first)
        names = [name for name in jobs.lines if refused or jobs.groups.get(name)]
        ranks = {name: rank_of_queue(context, name) if len(names) > 1 else () for name in names}
        for name in sorted(names, key=lambda name: (ranks[name], name)):
            line = self._backlog.line(name)
            while job := line.pop():
                if job.is_group or job.key in refused:
                    yield job, line

    def _is_past_help(self, alike: Hashable) -> bool:
        """For all pods of that likeness, unless their labels matter."""
        tried = self._dead_ends.skips(("preempt", alike)) and self._dead_ends.skips(("reserve", alike))
        return tried and not self._ledger.census.binds_others

    def _end_unless_renewed(self, plan: Plan, ending: Ending) -> None:
        if plan.stalled is ending and self._context.plans.get(plan.key) is plan:
            self._context.end(plan, ending)
            self._forget_failures()

    def _stranded(self, job: Job, unhelped: Container[Hashable]) -> Iterator[Workload]:
        """Those of its workloads that have no plan, or one that may be bettered."""
        context = self._context
        if self._ledger.jobs.by_key.get(job.key) is not job or context.admission.forbidden(job):
            return
        if job.is_broken and not self._ledger.evicting.keys().isdisjoint(job.placed):
            return  # it is about to lack more members, so victims chosen now would go in vain
        if job.is_gathering and self._needs_help(job.key) and (gang := context.gang_of(job)).root.is_complete:
            yield gang
        for task in () if job.is_forming else job.in_order:
            if job.gathers(task) or context.late_groups.waits(task):
                continue
            is_refused = context.feedback.is_parked(task) or (job.is_group and not job.placed)
            waits = context.plans.get(task.uid) or (
                is_refused and not (unhelped and kind_of_pod(task, self._ledger) in unhelped)
            )
            if waits and task.uid in job.pending and self._needs_help(task.uid):
                yield single(job, task)

    def _needs_help(self, key: object) -> bool:
        plan = self._context.plans.get(key)
        return plan is None or plan.phase.collects or (plan.phase is Phase.EVICTING and bool(plan.stalled))

    def _help(self, workload: Workload, alike: Hashable) -> Search[bool]:
        """Whether anything was planned for it."""
        context, job, plan = self._context, workload.job, self._context.plans.get(workload.key)
        if workload.is_gang or (job.is_group and not job.placed and workload.key == job.in_order[0].uid):
            yield from self._diagnose(workload, alike)
        stalled = plan.stalled if plan else None
        parked = plan or any(map(context.feedback.is_parked, workload.root.pods))
        helped = False
        if parked and not context.backoff_of(workload):
            if plan and stalled:
                context.withdraw_proposal(plan)
                self._dead_ends.discard(("defragment", alike))
                self._dead_ends.discard(("reserve" if plan.phase.collects else "preempt", alike))
            helped = yield from self._try(("preempt", alike), preempt(context, workload, self.evictions))
            if not helped and has_movable_pods(context):
                helped = yield from self._try(
                    ("defragment", alike), defragment(context, workload, self.evictions)
                )
            if not helped and self._may_reserve(workload, plan, ("reserve", alike)):
                helped = yield from self._try(
                    ("reserve", alike), self._reserve.run(workload), is_urgent=bool(plan)
                )
        if plan and stalled:
            self._end_unless_renewed(plan, stalled)
        return helped

    def _diagnose(self, workload: Workload, alike: Hashable) -> Search[None]:
        """For its status. Giving out free room passes over most groups without a search."""
        key, job, before = ("diagnose", alike), workload.job, self._work
        if alike not in self._diagnosed and job.key in self.failures and self._dead_ends.skips(key):
            return
        if alike not in self._diagnosed:
            outcome = yield from free_room(self._context, workload)
            self._diagnosed[alike] = outcome if isinstance(outcome, Failure) else None
            self._dead_ends.add(key, self._work - before, self._context.now, is_urgent=False)
        self.diagnoses += self.failures.get(job.key) != self._diagnosed[alike]
        self.failures[job.key] = self._diagnosed[alike]

    def _may_reserve(self, workload: Workload, plan: Plan | None, key: Hashable) -> bool:
        if plan:
            return plan.phase is Phase.QUOTA or (plan.phase is Phase.RESERVED and bool(plan.stalled))
        if (due := self._reserve.due_at(workload)) > self._context.now:
            self._alarm = min(self._alarm, due)
            return False
        if any(other.workload.job is workload.job for other in self._context.plans.collecting()):
            return False  # one at a time for each job
        if not self._dead_ends.skips(key) and not self._reserve.can_starve(workload):
            self._dead_ends.add(key, 0, self._context.now)
        return not self._dead_ends.skips(key)

    def _try(self, key: Hashable, action: Search[bool], *, is_urgent: bool = True) -> Search[bool]:
        if self._dead_ends.skips(key):
            return False
        before = self._work
        if (yield from action):
            self._dead_ends.discard(key)
            return True
        self._dead_ends.add(key, self._work - before, self._context.now, is_urgent=is_urgent)
        return False

    def _is_like_others(self, workload: Workload) -> bool:
        """Whether its job's queue and priority and its kinds of pods alone decide what a search finds."""
        context = self._context
        return not context.plans.get(workload.key) and all(
            context.feedback.is_parked(task)
            and not (unjudged(task, self._ledger) or task.uid in context.backoffs.may_not_evict)
            and not (task.pod.waiting and task.pod.waiting.nominated)
            for task in workload.root.pods
        )

    def _likeness(self, workload: Workload) -> Hashable:
        """The same for workloads that a search would fail alike."""
        job, group = workload.job, workload.job.group
        if not self._is_like_others(workload) or (job.is_group and (job.placed or job.policies)):
            return workload.key
        pods = tuple(
            (kind_of_pod(t, self._ledger), t.pod.member.role, t.pod.member.preemptable, t.pod.member.preempts)
            for t in workload.root.pods
        )
        asks = group and (group.min_resources, group.min_by_role, group.priority_class)
        # A set keeps its hash, and this is looked up many times.
        return frozenset([(job.queue, job.priority, job.is_group, workload.root.minimum, pods, asks)])
