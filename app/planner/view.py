"""What the planner knows. Policy, search and explain get only this, and so cannot write a plan."""

from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.queue import Queue
from app.placement.placer import Placer
from app.placement.refusal import Refusal
from app.planner.expected.members import ExpectedMembers
from app.planner.extender.feedback import Feedback
from app.planner.faults import Faults
from app.planner.late_groups import LateGroups
from app.planner.new_jobs import NewJobs
from app.planner.past import Past
from app.planner.plans.plan import PlanIndex
from app.planner.plans.retries import Retries
from app.planner.pod_rows import PodLine, PodRows
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload, gang, single
from app.planner.settings import Settings
from app.planner.short_evictions import ShortEvictions
from app.quota.admission import Admission
from app.quota.demand import Waiting
from app.quota.limits import Overruns, over_quota, overruns_of
from app.quota.pools import Pools
from app.quota.remainders import Remainders
from app.quota.shares import Shares
from app.quota.usage import Usage
from app.quota.used import Demand, Used, demand_of


class DomainChoice(Protocol):
    """Where a Job that must run whole may begin. Searches both answer and ask that, so they meet here."""

    changes_at: float  # when time alone could open a domain that was refused

    @property
    def workload(self) -> Workload:
        """All of the Job's pods, as if they started together."""

    def refusal(self, node: str) -> Refusal | None: ...


class View:
    plans: PlanIndex
    first_domain: Callable[[Task], DomainChoice | None]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.now = 0.0  # of the latest decision; a search that was paused goes on with a later one
        self.ledger = ledger = Ledger(settings.scheduler_names, settings.topology_labels)
        ledger.time_limits.can_evict = settings.evictions
        self.placer = Placer(ledger, settings.node_policy, settings.card_policy)
        self.usage = Usage(ledger, settings.pool_labels)
        self.admission = Admission(ledger, self.usage, settings.late_members_timeout)
        self.remainders = Remainders(ledger, self.usage, self.admission)
        self.pools = Pools(ledger, self.usage, self.placer)
        self.waiting = Waiting(ledger, self.usage, self.admission, self.pools)
        self.shares = Shares(ledger, self.usage, self.waiting, self.remainders)
        self.short_evictions = ShortEvictions()
        self.fit_verdicts: WeakKeyDictionary[Job, tuple[object, bool]] = WeakKeyDictionary()  # for reports
        self.past = Past(ledger, self.usage)
        self.feedback = Feedback(ledger)
        self.faults = Faults(ledger.jobs.set_aside)
        self.retries = Retries(ledger, settings)
        self.late_groups = LateGroups(ledger, settings)
        self.expected = ExpectedMembers(ledger, self.faults, settings)
        self.new_jobs = NewJobs(ledger)
        self._pod_rows = PodRows(ledger, _condition)
        self._remembered_at: object = None
        self._remembered: dict[Hashable, Any] = {}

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
            self.retries.revision,
        )

    def remembered(self) -> dict[Hashable, Any]:
        """For answers that hold until anything changes. Each key begins with the question's name."""
        if self._remembered_at != (stamp := self.stamp):
            self._remembered_at, self._remembered = stamp, {}
        return self._remembered

    def draft(self, *lifted: object) -> Draft:
        """A draft without the holds of these plans."""
        self.remainders.catch_up()
        draft = Draft(self.ledger, self.usage, self.placer)
        for key in lifted:
            draft.lift(key)
        return draft

    def queue(self, job: Job) -> Queue:
        """A paused search may outlive the queue. It then meets no limits, and is not committed."""
        return self.ledger.catalog.tree.queue(job.queue)

    def pods_of(self, job: Job) -> PodLine:
        """Its pending pods. One with a plan, or a call that its condition does not show, is like no other."""
        pending = job.pending
        if len(pending) <= 1 or self.ledger.jobs.by_key.get(job.key) is not job:  # or it was only posted
            return PodLine(pending, (), pending)
        apart = (
            pending.keys() & uids.keys() for uids in (self.plans.waiting, self.feedback.beyond_condition)
        )
        return PodLine(pending, self._pod_rows.of(job, pending), chain(*apart))

    def gang_of(self, job: Job) -> Workload:
        return gang(job, [task for task in job.in_order if not self.feedback.is_blocked(task)])

    def workload_of(self, job: Job, task: Task) -> Workload:
        return self.gang_of(job) if job.gathers(task) else single(job, task)

    def pools_for(self, workload: Workload) -> list[str]:
        """The pools that any of its pods could use."""
        shapes = dict.fromkeys(task.shape for task in workload.root.pods)
        return sorted({pool for shape in shapes for pool in self.pools.for_shape(shape, workload.job.queue)})

    def least_demand(self, workload: Workload) -> Demand:
        self.usage.catch_up()
        return demand_of(workload.root.needed, self.usage)

    def not_admitted(self, draft: Draft, job: Job) -> Refusal | None:
        return self.admission.forbidden(job) or self.admission.must_wait(job, draft.quota_holds())

    def would_strand(self, task: Task, node: str) -> Refusal | None:
        """Whether the pod would tie its Job to a domain where the rest could not follow."""
        return choice.refusal(node) if (choice := self.first_domain(task)) else None

    def meets_limits(self, job: Job) -> bool:
        """Whether anything but room could hold it up."""
        return self.admission.has_limits(job) or bool(self.ledger.catalog.tree.guaranteed)

    def within_limits(self, draft: Draft, job: Job) -> bool:
        """Whether the job's queue lets it start the pods that the draft has placed."""
        self.remainders.catch_up()
        return not (self.not_admitted(draft, job) or over_quota(draft, self.queue(job), draft.demand))

    def overruns(self, used: Used, job: Job, task: Task, beside: Demand, draft: Draft) -> Overruns | None:
        """The limits that one more pod of the job would meet."""

        def placed_on(node: str) -> Task | None:
            state = self.ledger.nodes.get(node)
            if state is None or state.offer is None:
                return None
            return draft.fit_room(task, node) or self.placer.place(task, state.empty)

        def pools() -> list[str]:
            return self.pools.for_shape(task.shape, job.queue)

        return overruns_of(used, self.queue(job), task, beside, pools, placed_on)


def _condition(task: Task) -> Hashable:
    waiting = task.pod.waiting
    return waiting and (waiting.refusal, waiting.nominated, waiting.meant_for)
