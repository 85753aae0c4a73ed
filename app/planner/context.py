"""What every part of the planner reads, built once."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.queue import Queue
from app.placement.placer import Placer
from app.planner.extender.feedback import Feedback
from app.planner.plans.backoffs import Backoffs, Setback
from app.planner.plans.late_groups import LateGroups
from app.planner.plans.placeholders import Placeholders
from app.planner.plans.store import Ending, Phase, Plan, Plans
from app.planner.plans.timers import Timers
from app.planner.policy.run_times import RunTimes
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload, gang, single
from app.planner.settings import Settings
from app.quota.admission import Admission
from app.quota.demand import Waiting
from app.quota.limits import Overruns, overruns_of
from app.quota.pools import Pools
from app.quota.shares import Shares
from app.quota.usage import Usage
from app.quota.used import Demand, Used


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.now = 0.0  # of the latest decision; a search that was paused goes on with a later one
        self.ledger = ledger = Ledger(settings.scheduler_names, settings.topology_labels)
        self.placer = Placer(ledger, settings.node_policy, settings.card_policy)
        self.usage = Usage(ledger, settings.pool_label)
        self.admission = Admission(ledger, self.usage)
        self.pools = Pools(ledger, self.usage, self.placer)
        self.waiting = Waiting(ledger, self.usage, self.admission, self.pools)
        self.shares = Shares(ledger, self.usage, self.waiting)
        self.run_times = RunTimes(ledger)
        self.feedback = Feedback(ledger)
        self.backoffs = Backoffs(ledger, settings)
        self.late_groups = LateGroups(ledger, settings)
        self.placeholders = Placeholders(ledger)
        self.plans = Plans(ledger, self.usage, settings)
        self._remembered: tuple[object, dict[Hashable, Any]] = (None, {})
        self.shields: Timers[object] = Timers()  # by workload: until time alone gives it a further victim
        # At the end of each of these, room may open.
        self.waits = (self.late_groups.until, self.placeholders.until, self.shields)
        self.before_commit: Callable[[], Iterable[None]] = tuple  # of a search in the slow pass

    @property
    def stamp(self) -> object:
        """Differs whenever anything has changed that a search could depend on."""
        ledger = self.ledger
        return (
            ledger.changes.position,
            ledger.openings,
            ledger.jobs.revision,
            ledger.catalog.revision,
            self.plans.revision,
        )

    def remembered(self) -> dict[Hashable, Any]:
        """For answers that hold until anything changes. Each key begins with the question's name."""
        if self._remembered[0] != (stamp := self.stamp):
            self._remembered = stamp, {}
        return self._remembered[1]

    def draft(self, *lifted: object) -> Draft:
        """Without the holds of these plans."""
        draft = Draft(self.ledger, self.usage, self.placer)
        for key in lifted:
            draft.lift(key)
        return draft

    def queue(self, job: Job) -> Queue:
        """A paused search may outlive the queue. It then meets no limits, and is not committed."""
        return self.ledger.catalog.queues.get(job.queue) or Queue(job.queue)

    def gang_of(self, job: Job) -> Workload:
        members = [task for task in job.in_order if not self.feedback.is_blocked(task)]
        return gang(job, members)

    def workload_of(self, job: Job, task: Task) -> Workload:
        return self.gang_of(job) if job.gathers(task) else single(job, task)

    def pools_for(self, workload: Workload) -> list[str]:
        """Those that any of its pods could use."""
        shapes = dict.fromkeys(task.shape for task in workload.root.pods)
        return sorted({pool for shape in shapes for pool in self.pools.for_shape(shape, workload.job.queue)})

    def overruns(self, used: Used, job: Job, task: Task, beside: Demand, draft: Draft) -> Overruns | None:
        def placed_on(node: str) -> Task | None:
            if (state := self.ledger.nodes.get(node)) is None or state.offer is None:
                return None
            return draft.fit_room(task, node) or self.placer.place(task, state.empty)

        return overruns_of(
            used,
            self.queue(job),
            task,
            beside,
            lambda: self.pools.for_shape(task.shape, job.queue),
            placed_on,
        )

    def backoff_of(self, workload: Workload) -> Setback | None:
        return self.backoffs.current(workload.key, workload.job.key)

    def end(self, plan: Plan, ending: Ending) -> None:
        """Ends a plan that has not led to a start."""
        if ending.backs_off:
            self.backoffs.back_off(
                plan.workload.job.key, ending.reason, self.now, may_start=plan.phase is Phase.EVICTING
            )
            for uid in plan.holds:
                self.feedback.lapsed(uid)
        self.withdraw_proposal(plan)
        self.plans.end(plan.key)

    def withdraw_proposal(self, plan: Plan) -> None:
        """Victims that kube-scheduler has not evicted by now are staying."""
        staying = [uid for uid in plan.proposed if uid in self.ledger.evicting]
        for uid in staying:
            self.ledger.mark_evicting(uid, False)
        for uid in plan.holds if staying else ():
            self.backoffs.may_not_evict.cancel(uid)
        plan.proposed = ()
