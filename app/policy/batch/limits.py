"""The amounts that a queue may not pass, however much room the nodes have."""

from collections.abc import Iterable, Mapping, Sequence

from app.ledger.charges import MILLI, Amounts, add, spell
from app.ledger.holds import HoldKind
from app.ledger.jobs import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.ledger.usage import Usage
from app.model.queue import Queue
from app.placement.refusal import Reason, Refusal
from app.policy.batch.shares import Shares


class Limits:
    def __init__(self, ledger: Ledger, usage: Usage, shares: Shares) -> None:
        self._ledger, self._usage, self._shares = ledger, usage, shares
        self._set_aside: dict[str, tuple[Job, str, Amounts]] = {}  # by queue

    def set_aside(self, job: Job, task: Task, charge: Amounts) -> None:
        """Collects quota for a job that its queue's limits hold up. Holding nodes would idle them for all."""
        if not self._aside_from(task, job.queue):
            self._set_aside[job.queue] = (job, task.uid, charge)

    def _aside_from(self, task: Task, queue: str) -> Amounts:
        if queue not in self._set_aside:
            return {}
        job, uid, charge = self._set_aside[queue]
        if (
            uid not in job.pending
            or job.queue != queue
            or any(h.kind is not HoldKind.GANG for h in job.holds.values())
        ):
            del self._set_aside[queue]
            return {}
        own = task.uid == uid or (job.is_forming and task.uid in job.pending)
        return {} if own or self._ledger.jobs.of(task).priority > job.priority else charge

    def forget_set_aside(self, job: Job) -> None:
        if self._set_aside.get(job.queue, (None,))[0] is job:
            del self._set_aside[job.queue]
            self._ledger.openings += 1

    def apply_to(self, queue: Queue, task: Task) -> bool:
        catalog = self._ledger.catalog
        firm = task.pod.member.preemptable is False and len(catalog.queues) > 1
        return bool(queue.capability or catalog.guaranteed or firm)

    def refusal(
        self, queue: Queue, task: Task, charge: Mapping[str, int], *, holds: bool = True
    ) -> Refusal | None:
        """Whether the queue may take on `charge` for this pod. At bind, other pods' `holds` do not count."""
        self._usage.catch_up()
        hold, claim = self._ledger.holds.get(task.uid), self._ledger.tasks.get(task.uid)
        own = hold.task if hold else claim if claim and claim.node else None
        more = add(dict(charge), self._usage.charge(own), -1) if own else charge
        unheld = {} if holds else self._usage.accounts[queue.name].held
        if hold and not holds:
            unheld = add(dict(unheld), self._usage.charge(hold.task), -1)
        beside = add(add(dict(more), unheld, -1), self._aside_from(task, queue.name) if holds else {})
        excess = self._excess(queue, charge, beside, {}, holds)
        return excess or self._too_firm(queue, task, {name: more.get(name, 0) for name in charge})

    def overdraft(
        self, queue: Queue, tasks: Sequence[Task], gone: Iterable[Task] = (), *, patient: bool
    ) -> Refusal | None:
        """For pods whose holds are already counted. A `patient` caller can wait for leaving pods."""
        if not any(self.apply_to(queue, task) for task in tasks):
            return None
        self._usage.catch_up()
        charge: Amounts = {}
        for task in tasks:
            add(charge, self._usage.charge(task))
        freed = {name: dict(account.leaving) for name, account in self._usage.accounts.items() if patient}
        for task in gone:
            add(freed.setdefault(self._ledger.jobs.queue_of(task), {}), self._usage.charge(task))
        firmest = max(tasks, key=lambda task: task.pod.member.preemptable is False)
        return self._excess(queue, charge, {}, freed, True) or self._too_firm(
            queue, firmest, dict.fromkeys(charge, 0)
        )

    def frees_quota_soon(self, queue: str) -> bool:
        self._usage.catch_up()
        return bool(self._ledger.catalog.queues[queue].capability and self._usage.accounts[queue].leaving)

    def _excess(
        self,
        queue: Queue,
        charge: Mapping[str, int],
        more: Mapping[str, int],
        freed: Mapping[str, Amounts],
        holds: bool,
    ) -> Refusal | None:
        def used(name: str, resource: str) -> int:
            account, ours = self._usage.accounts[name], name == queue.name
            total = account.claimed.get(resource, 0) + (account.held.get(resource, 0) if holds or ours else 0)
            return total - freed.get(name, {}).get(resource, 0) + (more.get(resource, 0) if ours else 0)

        for resource, amount in charge.items():
            limit = queue.capability.get(resource)
            if limit is not None and used(queue.name, resource) > limit * MILLI:
                numbers = (
                    f"{spell(resource, limit * MILLI)} {resource}, and this needs {spell(resource, amount)}"
                )
                return Refusal(Reason.OVER_CAPABILITY, f"queue {queue.name} may use {numbers}", resource)
            others = (
                q for q in self._ledger.catalog.guaranteed if q is not queue and resource in q.guarantee
            )
            kept = sum(max(q.guarantee[resource] * MILLI - used(q.name, resource), 0) for q in others)
            if kept and used(queue.name, resource) > queue.guarantee.get(resource, 0) * MILLI:
                everyone = sum(used(name, resource) for name in {*self._usage.accounts, queue.name})
                if everyone + kept > self._usage.capacity.get(resource, 0):
                    return Refusal(Reason.GUARANTEED, resource, resource)
        return None

    def _too_firm(self, queue: Queue, task: Task, more: Mapping[str, int]) -> Refusal | None:
        """What cannot be taken back must not be borrowed."""
        if task.pod.member.preemptable is not False or len(self._ledger.catalog.queues) == 1:
            return None
        firm = self._usage.accounts[queue.name].firm
        dues = self._shares.due_if_all_busy(queue, more)
        over = [name for name, due in dues.items() if firm.get(name, 0) + more[name] > due]
        return Refusal(Reason.TOO_FIRM, max(over, key=lambda name: "/" in name)) if over else None
