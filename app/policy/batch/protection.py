"""Who may be made to give way to one job."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from math import inf

from app.ledger.charges import MILLI, Amounts, add
from app.ledger.holds import HoldKind
from app.ledger.jobs import Job, job_key
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.ledger.usage import Usage
from app.model.quantity import PODS
from app.policy.batch.backfill import Backfill, may_evict
from app.policy.batch.shares import Dues
from app.policy.settings import PolicySettings


def lenders(usage: Usage, dues: Dues) -> set[str]:
    """The queues that have more than their share of something that others want."""

    def is_over(queue: str) -> bool:
        used, due = usage.accounts[queue].lasting(), dues.by_queue[queue]
        return any(used.get(resource, 0) > due[resource] for resource in dues.contended)

    return set(filter(is_over, dues.by_queue))


class Protection:
    """`taken` grows as victims are chosen, and every later choice is judged together with it."""

    def __init__(
        self,
        ledger: Ledger,
        usage: Usage,
        backfill: Backfill,
        settings: PolicySettings,
        job: Job,
        spared: Container[str],
    ) -> None:
        self._ledger, self._usage, self._backfill, self._settings = ledger, usage, backfill, settings
        self.job, self._spared = job, spared
        self.evicts = may_evict(job, ledger, settings)
        self.taken: dict[str, Task] = {}
        self.debtors: set[str] = set()  # the queues from which this job may reclaim
        self.lent_nodes: list[str] = []  # where pods borrow this job's reserved room
        self._dues: Dues | None = None
        self._wanted: Mapping[str, int] = {}

    def may_find_prey(self, over: set[str]) -> bool:
        """A quick test, for the common case of a long line in which nobody outranks anybody."""
        job, ledger = self.job, self._ledger
        lower = self.evicts and min(self._usage.accounts[job.queue].tiers, default=inf) < job.priority
        if lower or (over and job.queue not in over) or len(over) > 1:
            return True
        return any(hold.task.pod.priority < job.priority for hold in ledger.holds.values())

    def allow_reclaim(self, wanted: Mapping[str, int], dues: Dues, over: set[str]) -> None:
        """Only up to the queue's own share, so that nobody can take it back."""
        used, due = self._usage.accounts[self.job.queue].lasting(), dues.by_queue[self.job.queue]
        if all(used.get(name, 0) + wanted[name] <= due[name] for name in dues.contended.intersection(wanted)):
            self.debtors, self._dues, self._wanted = over - {self.job.queue}, dues, wanted

    def rank(self, task: Task) -> float:
        return -inf if task.uid in self._ledger.holds else self._priority(task)

    def may_take(self, task: Task) -> bool:
        ledger = self._ledger
        if not ledger.jobs.is_ours(task) or job_key(task) == self.job.key:
            return False
        queue, priority = ledger.jobs.queue_of(task), self._priority(task)
        outranked = queue == self.job.queue and priority < self.job.priority
        owed = queue in self.debtors and priority <= self.job.priority
        if hold := ledger.holds.get(task.uid):
            return hold.kind is not HoldKind.TENTATIVE and (outranked or owed)
        if not self.evicts or self.is_protected(task):
            return False
        return (
            outranked or (owed and self.is_reclaimable(queue)) or self._backfill.borrows_from(task, self.job)
        )

    def is_protected(self, task: Task) -> bool:
        member = task.pod.member
        return (
            member.preemptable is False
            or member.critical
            or task.uid in self._spared
            or self._ledger.is_binding(task)
        )

    def is_reclaimable(self, name: str) -> bool:
        return self._ledger.catalog.queues[name].is_reclaimable(self._settings.reclaim_from_volcano)

    def in_full(self, victims: Sequence[Task]) -> list[Task] | None:
        chosen = {task.uid: task for task in victims if task.uid not in self.taken}
        for task in victims:
            along = [other for other in self._goes_along(task, chosen) if other.uid not in chosen]
            if not all(map(self.may_take, along)):
                return None
            chosen |= {other.uid: other for other in along}
        everyone = [*self.taken.values(), *chosen.values()]
        return (
            list(chosen.values()) if self.within_budgets(everyone) and self._keeps_shares(everyone) else None
        )

    def within_budgets(self, victims: Sequence[Task]) -> bool:
        ledger = self._ledger
        covered = [ledger.catalog.budgets_of(task.pod) for task in victims if task.uid not in ledger.holds]
        if not any(covered):
            return True
        if any(len(budgets) > 1 for budgets in covered):
            return False  # the Eviction API refuses such a pod
        disrupted = Counter(budgets[0] for budgets in covered if budgets)
        under_way = Counter(
            b for uid in ledger.evicting for b in ledger.catalog.budgets_of(ledger.tasks[uid].pod)
        )
        return all(count + under_way[budget] <= budget.allowed for budget, count in disrupted.items())

    def _priority(self, task: Task) -> int:
        job = task.pod.member.group and self._ledger.jobs.by_key.get(task.pod.member.group)
        return max(task.pod.priority, job.priority) if job else task.pod.priority

    def _goes_along(self, task: Task, chosen: Container[str]) -> list[Task]:
        """A gang gives up its elastic members, or everything."""
        job = task.pod.member.group and self._ledger.jobs.by_key.get(task.pod.member.group)
        if not job or (job.minimum or 1) <= 1:
            return []
        if hold := job.holds.get(task.uid):
            together = job.is_forming and hold.kind is not HoldKind.RESERVATION
            return [other.task for uid, other in job.holds.items() if together and uid not in self.taken]
        counted = [t for t in job.counted() if t.uid not in self.taken and t.uid not in self._ledger.evicting]
        staying = Counter(t.pod.member.role for t in counted if t.uid not in chosen)
        by_role = Counter(dict(job.group.min_by_role if job.group else ()))
        survives = staying.total() >= (job.minimum or 1) and staying >= by_role
        return [] if survives else [t for t in counted if t.uid in job.placed]

    def _keeps_shares(self, victims: Sequence[Task]) -> bool:
        if self._dues is None:
            return True
        losses: dict[str, Amounts] = {}
        for task in victims:
            queue = self._ledger.jobs.queue_of(task)
            if queue != self.job.queue and not self._backfill.borrows_from(task, self.job):
                add(losses.setdefault(queue, {}), self._usage.charge(task))
        self._usage.catch_up()
        return all(self._can_spare(queue, loss, self._dues) for queue, loss in losses.items())

    def _can_spare(self, queue: str, loss: Amounts, dues: Dues) -> bool:
        left = add(self._usage.accounts[queue].lasting(), loss, -1)
        guarantee, due = self._ledger.catalog.queues[queue].guarantee, dues.by_queue[queue]
        if any(left.get(name, 0) < guarantee.get(name, 0) * MILLI for name in loss):
            return False
        # Contended devices decide, or a queue that is short of CPU could keep every GPU.
        contended = dues.contended.intersection(loss) - {PODS}
        deciding = {name for name in contended if "/" in name} or contended
        return any(left.get(name, 0) >= due[name] for name in deciding if name in self._wanted)
