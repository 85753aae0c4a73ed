"""The pass that comes before filter's answer: it reviews plans, and gives out free room."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from heapq import nsmallest

from app.planner.actions.allocate import Allocate
from app.planner.actions.defragment import hand_over
from app.planner.actions.follow import follow_freed_room
from app.planner.actions.keep_domain import hand_out_domains
from app.planner.actions.preempt import preempt
from app.planner.actions.reserve import Reserve
from app.planner.actions.runner import Runner
from app.planner.actions.set_aside import contained
from app.planner.actions.warm_up import WarmUp
from app.planner.context import Context
from app.planner.effects import Evict
from app.planner.free_room import free_room
from app.planner.plans.review import Reviewer
from app.planner.policy.order import standing
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.workload import workload_key

_MANY_NODES = 64  # whose pods may have changed their queue
_MOST_RESUMED = 16  # only the first in line had reservations, and the verbs wait meanwhile


class QuickPass:
    def __init__(
        self, context: Context, allocate: Allocate, reserve: Reserve, warm_up: WarmUp, orders: list[Evict]
    ) -> None:
        self._context, self._ledger = context, context.ledger
        self._allocate, self._warm_up, self._orders = allocate, warm_up, orders
        self._reviewer, self._runner = Reviewer(context), Runner(context)
        self._reserve, self._freed_at = reserve, 0
        self.has_lost_plans = True  # as after a restart

    @property
    def is_due(self) -> bool:
        return self._runner.is_running or self._allocate.is_due or self._reviewer.is_due

    def run(self) -> Iterator[None]:
        """To the end of the pass that is under way, or else of a new one."""
        if not self._runner.is_running and self.is_due:
            self._runner.start(contained(self._context, self._pass()))
        return self._runner.run()

    def catch_up(self) -> Iterator[None]:
        """For a search of the slow pass that is about to commit."""
        yield from self._runner.run()
        if self._freed_at != self._ledger.freed.position:  # on any node: its quota is free too
            yield from self.run()

    def _pass(self) -> Search[None]:
        context, ledger = self._context, self._ledger
        freed, self._freed_at = ledger.freed.since(self._freed_at), ledger.freed.position
        if self._warm_up.is_due or len(ledger.jobs.requeued) > _MANY_NODES:
            yield from self._warm_up.run()
        context.placeholders.follow(context.now)
        hand_over(context)
        yield from hand_out_domains(context)
        if self.has_lost_plans:
            self.has_lost_plans = False
            # A plan that comes back as it was is in nobody's way, and must not lose the room it evicted for.
            yield from self._resume_preemptors(_is_as_nominated)
            yield from self._resume_starting_gangs()
            yield from self._resume_preemptors()
            yield from self._resume_reservations()
        yield from self._reviewer.run()
        yield from follow_freed_room(context, list(ledger.nodes if freed is None else freed))
        if self._allocate.is_due:
            yield from self._allocate.run()

    def _resume_starting_gangs(self) -> Search[None]:
        """Their leaders were bound for room that a restart has let go, and that other pods may want."""
        context = self._context
        groups = (job for jobs in self._ledger.jobs.groups.values() for job in jobs.values())
        for job in sorted((job for job in groups if job.is_starting), key=partial(standing, context)):
            with context.faults.blaming(job):
                workload = context.gang_of(job)
                if job.is_starting and workload.root.is_complete and not context.plans.get(job.key):
                    yield from self._reserve.run(workload, tuple)
                    if plan := context.plans.get(job.key):
                        context.plans.resume(plan)

    def _resume_preemptors(self, accepts: Callable[[Draft], bool] = bool) -> Search[None]:
        """A restart leaves only the preemptors' nominations, and victims' replacements want that room."""
        context, jobs, found = self._context, self._ledger.jobs, {}
        for task in self._ledger.pending.values():
            if task.pod.waiting and task.pod.waiting.meant_for and not context.feedback.is_blocked(task):
                job = jobs.of(task)
                found[workload_key(job, task)] = job, task
        for job, task in sorted(found.values(), key=lambda pair: standing(context, pair[0])):
            if task.uid in job.pending and not context.plans.of(job, task.uid):
                with context.faults.blaming(job):
                    workload = context.workload_of(job, task)
                    if workload.root.pods and workload.root.is_complete:
                        yield from preempt(context, workload, self._orders, accepts=accepts)

    def _resume_reservations(self) -> Search[None]:
        """Or the room that has been collected for days would go to whichever pod fits it first."""
        context, reserve, large = self._context, self._reserve, []
        for job in [job for line in self._ledger.jobs.lines.values() for job in line.jobs.values()]:
            with context.faults.blaming(job):
                if job.pending and context.feedback.is_unschedulable(job.first):
                    workload = context.workload_of(job, job.first)
                    is_due = workload.root.is_complete and reserve.due_at(workload) <= context.now
                    if is_due and reserve.can_starve(workload) and not context.admission.forbidden(job):
                        large.append((standing(context, job), workload))
            yield
        for _, workload in nsmallest(_MOST_RESUMED, large, key=lambda pair: pair[0]):
            with context.faults.blaming(workload.job):
                is_planless = workload.job.pending and not context.plans.get(workload.key)
                if is_planless and isinstance((yield from free_room(context, workload)), Failure):
                    yield from reserve.run(workload, tuple)


def _is_as_nominated(draft: Draft) -> bool:
    """Whether it needs no further victim, and only the room that its pods are still nominated for."""
    waiting = (task.pod.waiting for task in draft.placed.values())
    nominated = Counter(each.nominated for each in waiting if each and each.nominated_by_us)
    return not draft.to_evict() and nominated == Counter(task.node for task in draft.placed.values())
