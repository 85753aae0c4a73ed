"""What counts against limits at the gate: bound pods, and those that wait beyond it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from app.devices.model_labels import model_labels
from app.ledger.holds import QuotaHold
from app.ledger.job import Job, JobKey
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.model.queue import Queue
from app.placement.refusal import Reason, Refusal
from app.planner.search.draft import Draft
from app.planner.search.gone import Gone
from app.planner.search.victims import if_nothing_else_ran
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import UNIT, Amounts, add
from app.quota.limits import over_quota
from app.quota.usage import CLAIMED
from app.quota.used import NO_DEMAND, Demand, Used


@dataclass
class _Groups:
    """Pod groups, summed by queue."""

    number: Counter[str] = field(default_factory=Counter)
    promised: dict[str, Amounts] = field(default_factory=dict)  # the minResources that they have yet to take


class GateAccount:
    """A `quota.used.Used`, for one walk. The cluster's size limits nothing here, since it may grow."""

    def __init__(self, view: View) -> None:
        self._view, self._tree, self.usage = view, view.ledger.catalog.tree, view.usage
        self.waiting: dict[str, Demand] = {}  # by queue
        self.overdue: dict[str, Demand] = {}  # the part of that for which no node has come in a long time
        self.passed: Mapping[str, Demand] = {}  # the part that the workload in question goes before
        self.by_job: dict[JobKey, Demand] = {}
        self.held: list[QuotaHold] = []  # for workloads that have waited long
        self.evicted: Draft | None = None  # the pods that the workload in question could evict
        self._groups = _Groups()  # that have started or are through
        self._coming = _Groups()  # the same, but for those whose pods are all overdue

    def committed(self, queue: str | None, resource: str, pool: str | None) -> int:
        gone = self.evicted.gone(Gone.COMMITTED, (queue, pool), resource) if self.evicted else 0
        waiting, passed = (
            each.get(queue or "", NO_DEMAND).within(pool).amounts.get(resource, 0)
            for each in (self.waiting, self.passed)
        )
        return self.usage.account(queue, pool).used.of(resource, CLAIMED) + waiting - passed - gone

    occupied = occupied_later = committed

    def non_preemptible(self, queue: str, resource: str, pool: str | None) -> int:
        return 0

    def quota_holds(self) -> Sequence[QuotaHold]:
        return self.held

    def returned(self, lender: GroupKey | None, resource: str) -> int:
        return 0

    def collected(self, resource: str) -> int:
        return 0

    def has_limits(self, queue: str) -> bool:
        """Whether it or any relative has some, so that its pods are worth counting."""
        top = self._tree.lineage(queue)[-1:]
        relatives = (self._tree.queue(name) for each in top for name in self._tree.members(each.name))
        return any(each.capability or each.pools or each.most_groups is not None for each in relatives)

    def demand_of(self, job: Job, tasks: Sequence[Task], beside: Demand = NO_DEMAND) -> Demand:
        """Each pod in the first pool whose limits have room for it."""
        demand, queue = beside, self._view.queue(job)
        for task in filter(_may_need_a_node, tasks):
            charge = self.usage.least_charge(task.shape)
            choices = [demand.plus(task, charge, pool, self.usage) for pool in self._pools_for(task, queue)]
            within = (each for each in choices if not over_quota(self, queue, each, may_grow=True))
            demand = next(within, choices[0]) if len(choices) > 1 else choices[0]
        return demand

    def refusal(self, job: Job, demand: Demand) -> Refusal | None:
        refusal = over_quota(self, self._view.queue(job), demand, may_grow=True)
        return refusal or (self._group_refusal(job, self) if job.is_group and not job.placed else None)

    def could_ever_pass(self, workload: Workload, demand: Demand) -> bool:
        job, emptied = workload.job, if_nothing_else_ran(self._view, workload)
        if (
            job.is_group and not workload.is_gang
        ):  # an elastic member is of no use once its fellows have ended
            own = Demand(self.usage.by_job.get(job.key, {})).beside(emptied.staying.get(job.queue, NO_DEMAND))
            emptied = emptied._replace(staying={**emptied.staying, job.queue: own})
        return not (
            over_quota(emptied, self._view.queue(job), demand, may_grow=True) or self._lacks(job, emptied)
        )

    def count(self, job: Job, demand: Demand) -> None:
        self.waiting[job.queue] = self.waiting.get(job.queue, NO_DEMAND).beside(demand)
        self.by_job[job.key] = self.by_job.get(job.key, NO_DEMAND).beside(demand)

    def count_group(self, job: Job, *, is_overdue: bool = False) -> None:
        """Once, after its pods."""
        left = add(self._view.admission.yet_to_take(job), self.by_job.get(job.key, NO_DEMAND).amounts, -1)
        for groups in (self._groups,) if is_overdue else (self._groups, self._coming):
            groups.number[job.queue] += 1
            add(groups.promised.setdefault(job.queue, {}), {name: n for name, n in left.items() if n > 0})

    @property
    def _groups_ahead(self) -> _Groups:
        """A workload that passes overdue pods passes their groups too."""
        return self._coming if self.passed else self._groups

    def _group_refusal(self, job: Job, used: Used) -> Refusal | None:
        for queue in self._tree.lineage(job.queue):
            members = self._tree.members(queue.name) if queue.most_groups is not None else ()
            if members and sum(self._groups_ahead.number[name] for name in members) >= (
                queue.most_groups or 0
            ):
                return Refusal(Reason.GROUP_CAP, queue.name, queue=queue.name)
        return self._lacks(job, used)

    def _lacks(self, job: Job, used: Used) -> Refusal | None:
        """Of its minResources."""
        if job.placed:
            return None
        for resource, amount in self._view.admission.minimum_of(job).items():
            for queue in self._tree.lineage(job.queue):
                members = self._tree.members(queue.name)
                taken = sum(used.committed(name, resource, None) for name in members)
                promised = self._groups_ahead.promised if used is self else {}
                taken += sum(promised.get(name, {}).get(resource, 0) for name in members)
                if taken + amount > queue.capability.get(resource, inf) * UNIT:
                    return Refusal(Reason.MIN_RESOURCES, resource, resource, queue.name)
        return None

    def _pools_for(self, task: Task, queue: Queue) -> Sequence[str | None]:
        """A pool that has no node yet is known only by the pod's selector."""
        if not self._tree.limited_pools:
            return [None]
        rules, keys = task.shape.rules, self.usage.pool_labels or model_labels(task.shape.request)
        selectors = (rules.selector, *(term.labels for term in rules.affinity or ()))
        required = (
            r for each in selectors for r in each.requirements if r.key in keys and r.operator == "In"
        )
        named = [value for requirement in required for value in requirement.values]
        return list(dict.fromkeys([*self._view.pools.for_shape(task.shape, queue.name), *named])) or [None]


def _may_need_a_node(task: Task) -> bool:
    """An autoscaler may buy one also for ResourceClaims that Berth cannot judge, or cannot yet."""
    demand = task.shape.dra
    return not task.shape.flaw or bool(demand and (demand.is_early or demand.expected))
