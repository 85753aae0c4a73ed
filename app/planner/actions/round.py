"""The slow pass: a round of preemption and reservation, for the workloads that found no free room."""

from collections.abc import Hashable, Iterator
from math import inf

from app.ledger.job import Job, JobKey
from app.ledger.records import Task
from app.planner.actions.allocate import Allocate
from app.planner.actions.backlog import Backlog
from app.planner.actions.defragment import defragment
from app.planner.actions.preempt import CatchUp, preempt
from app.planner.actions.reserve import Reserve
from app.planner.actions.roles_apart import set_roles_apart
from app.planner.actions.runner import SLICE, Runner
from app.planner.actions.short_gangs import EndShortGangs
from app.planner.actions.turns import Turns
from app.planner.context import Context
from app.planner.effects import Evict
from app.planner.free_room import free_room
from app.planner.moves import has_movable_pods
from app.planner.plans.plan import Ending, Phase, Plan
from app.planner.plans.retries import NO_NEW_PLAN, Retry
from app.planner.policy.filling import put_off
from app.planner.policy.order import current_order
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.signature import signature, speaks_for_its_row, traits
from app.planner.search.workload import Workload, single

_JOBS_AT_ONCE = _PODS_AT_ONCE = 8
_LONGEST_REST = 2


class Round:
    def __init__(
        self,
        context: Context,
        backlog: Backlog,
        allocate: Allocate,
        reserve: Reserve,
        catch_up: CatchUp,
        orders: list[Evict],
    ) -> None:
        self._context, self._ledger, self._plans = context, context.ledger, context.plans
        self._backlog, self._allocate, self._catch_up, self._orders = backlog, allocate, catch_up, orders
        self._reserve, self._short_gangs = reserve, EndShortGangs(context)
        self._runner = Runner(context, _LONGEST_REST)
        # Why each waiting group could not start in free room, and how often any of that has changed.
        self.failures: dict[JobKey, Failure | None] = {}
        self.diagnoses = 0
        # What has failed in the cluster as it still is, by action and signature.
        self._failed: dict[Hashable, Failure | None] = {}
        self._failed_at: object = None
        self._seen: object = None
        self._alarm = inf  # when a waiting workload may first reserve

    @property
    def is_running(self) -> bool:
        return self._runner.is_running

    def next_deadline(self) -> float:
        if self.is_running:
            return -inf
        due = min(self._alarm, self._short_gangs.next_deadline()) if self._seen == self._stamp else -inf
        return max(due, self._runner.rests_until)

    def abandon(self) -> None:
        self._runner.abandon()
        self._seen = None

    def run(self) -> Iterator[None]:
        """One slice of the round, if one is due."""
        if not self.is_running and self.next_deadline() <= self._context.now:
            self._seen, self._alarm = self._stamp, inf
            self._runner.start(self._round())
        return self._runner.run(SLICE)

    @property
    def _stamp(self) -> object:
        return self._context.stamp, self._plans.stalls, self._context.retries.rested

    def _round(self) -> Search[None]:
        context, jobs = self._context, self._ledger.jobs
        self._orders += self._short_gangs.run()
        self.failures = {key: failure for key, failure in self.failures.items() if key in jobs.by_key}
        self._forget_failures()
        stalled = [(plan, plan.stalled) for plan in self._plans.waiting.values() if plan.stalled]
        # Room that such a plan may be about to let go must not cost another workload's victims their pods.
        for first in dict.fromkeys(plan.workload.job for plan, _ in stalled if plan.phase is Phase.EVICTING):
            yield from self._help_job(first)
        order, refused = current_order(context), context.feedback.refused
        queues = [name for name in jobs.lines if refused or jobs.groups.get(name)]
        turns, count = Turns(order, {name: self._backlog.line(order, name) for name in queues}), 0
        while job := turns.next():
            if (job.is_group or job.key in refused) and (yield from self._help_job(job)):
                turns.skip_alike()
            count += 1
            if count % _JOBS_AT_ONCE == 0:
                yield
        for plan, ending in stalled:
            self._end_unless_renewed(plan, ending)

    def _help_job(self, job: Job) -> Search[bool]:
        """Returns whether nothing can be done for later jobs like it either."""
        is_past_help, unhelped = False, set[Hashable]()
        with self._context.faults.blaming(job):
            for workload in self._workloads(job, unhelped):
                alike = signature(self._context, workload)
                self._runner.count(len(workload.root.pods) // _PODS_AT_ONCE)
                if (yield from self._help(workload, alike)):
                    self._forget_failures()
                elif alike != workload.key and not workload.is_gang:
                    unhelped.add(self._among_its_job(workload.root.pods[0]))
                    was_tried = all(self._skips((action, alike)) for action in ("preempt", "reserve"))
                    is_past_help = was_tried and speaks_for_its_row(self._context, workload)
        return is_past_help

    def _workloads(self, job: Job, unhelped: set[Hashable]) -> Iterator[Workload]:
        """Those of the job's workloads that have no plan, or one that may be bettered."""
        context = self._context
        if self._ledger.jobs.by_key.get(job.key) is not job or context.admission.forbidden(job):
            return
        if job.is_short and not self._ledger.evicting.keys().isdisjoint(job.placed):
            return  # it is about to lack more members, so victims chosen now would go in vain
        has_pods = job.is_gathering and job.could_reach_minimum(len(job.pending))
        may_be_whole = has_pods and not context.late_groups.holds_up(job)
        if may_be_whole and self._needs_help(job.key) and (gang := context.gang_of(job)).root.is_complete:
            yield gang
        if job.is_forming:
            return
        for task in (pods := context.pods_of(job)):
            if job.gathers(task):
                pods.skip_alike()
            elif not put_off(context, task):
                is_refused = context.feedback.is_unschedulable(task) or (job.is_group and not job.placed)
                is_new = is_refused and not (unhelped and self._among_its_job(task) in unhelped)
                if (is_new or self._plans.get(task.uid)) and self._needs_help(task.uid):
                    yield single(job, task)
                is_past_help = unhelped and self._among_its_job(task) in unhelped
                if not is_refused or (is_past_help and not context.feedback.is_unjudged(task)):
                    pods.skip_alike()

    def _among_its_job(self, task: Task) -> Hashable:
        """A cheap part of the signature, which is enough to tell apart the thousands of pods of one job."""
        feedback = self._context.feedback
        is_plain = not (self._ledger.census.binds_others or task.pod.member.topology)
        return (
            traits(task),
            task.pod.rules,
            is_plain or task.pod.labels,
            feedback.usable(task) is None or task.uid,
            feedback.is_unschedulable(task),
        )

    def _needs_help(self, key: object) -> bool:
        plan = self._plans.get(key)
        if plan is None or plan.phase is Phase.READY:
            return plan is None
        has_its_room = plan.phase is Phase.RESERVED and plan.workload.job.awaits_members
        return bool(plan.stalled) or (plan.phase.collects and not has_its_room)

    def _help(self, workload: Workload, alike: Hashable) -> Search[bool]:
        """Whether anything was planned for it."""
        context, job, plan = self._context, workload.job, self._plans.get(workload.key)
        if workload.is_gang or (job.is_group and not job.placed and workload.key == job.first.uid):
            yield from self._diagnose(workload, alike)
        if plan is None:
            set_roles_apart(context, job)
            is_unschedulable = any(map(context.feedback.is_unschedulable, workload.root.pods))
            if not is_unschedulable or context.retries.current(NO_NEW_PLAN, workload.key, job.key):
                return False
        stalled = plan.stalled if plan else None
        if plan and stalled:
            self._plans.withdraw_proposal(plan)
            for action in ("defragment", "reserve" if plan.phase.collects else "preempt"):
                self._failed.pop((action, alike), None)
                context.retries.cancel((action, alike), Retry.SEARCH)
        helped = yield from self._try(
            ("preempt", alike), preempt(context, workload, self._orders, self._catch_up)
        )
        if not (helped or job.awaits_members) and has_movable_pods(context):
            moves = defragment(context, workload, self._orders, self._catch_up)
            helped = yield from self._try(("defragment", alike), moves)
        if not helped and self._may_reserve(workload, plan, ("reserve", alike)):
            helped = yield from self._try(("reserve", alike), self._reserve.run(workload, self._catch_up))
        if plan and stalled:
            self._end_unless_renewed(plan, stalled)
        return helped

    def _may_reserve(self, workload: Workload, plan: Plan | None, search: Hashable) -> bool:
        if plan:
            return plan.phase is Phase.QUOTA or (plan.phase is Phase.RESERVED and bool(plan.stalled))
        if (due := self._reserve.due_at(workload)) > self._context.now:
            self._alarm = min(self._alarm, due)
            return False
        if any(other.workload.job is workload.job for other in self._plans.collecting()):
            return False  # one at a time for each job
        if not self._skips(search) and not self._reserve.can_starve(workload):
            self._failed[search] = None
        return not self._skips(search)

    def _diagnose(self, workload: Workload, alike: Hashable) -> Search[None]:
        """For its status. Giving out free room passes over most groups without a search."""
        search, key, before = ("diagnose", alike), workload.job.key, self._runner.work
        if search not in self._failed:
            if key in self.failures and self._skips(search):
                return
            outcome = yield from free_room(self._context, workload)
            self._failed[search] = outcome if isinstance(outcome, Failure) else None
            self._context.retries.rest(search, self._runner.work - before, self._context.now)
        if self.failures.get(key) != self._failed[search]:
            self.diagnoses += 1
        self.failures[key] = self._failed[search]

    def _try(self, search: Hashable, action: Search[bool]) -> Search[bool]:
        if self._skips(search):
            return False
        self._runner.count(1)  # most fail before their first pause
        before = self._runner.work
        if (yield from action):
            return True
        self._failed[search] = None
        self._context.retries.rest(search, self._runner.work - before, self._context.now)
        return False

    def _skips(self, search: Hashable) -> bool:
        return search in self._failed or bool(self._context.retries.current((Retry.SEARCH,), search))

    def _forget_failures(self) -> None:
        if self._failed_at != self._context.stamp:
            self._failed_at, self._failed = self._context.stamp, {}
            self._allocate.reconsider()

    def _end_unless_renewed(self, plan: Plan, ending: Ending) -> None:
        if plan.stalled is ending and self._plans.is_live(plan):
            self._plans.end(plan, ending)
            self._forget_failures()
