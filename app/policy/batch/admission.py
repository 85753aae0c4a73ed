"""Whether a job may start pods at all: its group and queue exist, and the queue lets it in."""

from math import inf
from typing import NamedTuple

from app.ledger.charges import MILLI, Amounts, add, in_milli
from app.ledger.holds import HoldKind
from app.ledger.jobs import Job
from app.ledger.ledger import Ledger
from app.ledger.usage import Usage
from app.model.queue import Queue
from app.placement.refusal import Reason, Refusal
from app.policy.settings import PolicySettings


class Promised(NamedTuple):
    """To groups that were admitted earlier, and whose pods are yet to come."""

    amounts: Amounts
    groups: int


class _Commitments(NamedTuple):
    stamp: tuple[int, int]
    running: int
    promised: dict[int, Amounts]  # by priority: minResources that running groups have yet to take


def is_running(job: Job) -> bool:
    return bool(job.placed) or any(hold.kind is not HoldKind.RESERVATION for hold in job.holds.values())


class Admission:
    def __init__(self, ledger: Ledger, usage: Usage, settings: PolicySettings) -> None:
        self._ledger, self._usage, self._settings = ledger, usage, settings
        self._commitments: dict[str, _Commitments] = {}

    def refusal(self, job: Job, now: float, promised: Promised | None = None) -> Refusal | None:
        if job.minimum is None:
            return Refusal(Reason.NO_GROUP, job.name)
        if job.group and job.group.problem:
            return Refusal(Reason.BAD_GROUP, job.group.problem)
        queue = self._ledger.catalog.queues.get(job.queue)
        if queue is None:
            return Refusal(Reason.NO_QUEUE, job.queue)
        if queue.problem:
            return Refusal(Reason.BAD_QUEUE, queue.problem)
        if queue.namespaces is not None and job.key.namespace not in queue.namespaces:
            return Refusal(Reason.QUEUE_FORBIDDEN, queue.name)
        if queue.closed:
            return Refusal(Reason.QUEUE_CLOSED, queue.name)
        if not job.is_group or is_running(job):
            return None
        amounts, groups = promised or ({}, 0)
        if queue.most_groups is not None and self.running_groups(queue.name) + groups >= queue.most_groups:
            return Refusal(Reason.GROUP_CAP, queue.name)
        return self._lacks_minimum(job, queue, now, amounts)

    def running_groups(self, queue: str) -> int:
        return self._committed(queue).running

    def is_over_group_cap(self, job: Job) -> bool:
        """For bind, when the cap was lowered under a group that had only holds."""
        queue = self._ledger.catalog.queues[job.queue]
        if queue.most_groups is None or not job.is_group or job.placed:
            return False
        groups = self._ledger.jobs.groups.get(job.queue, {}).values()
        return sum(bool(group.placed) for group in groups) >= queue.most_groups

    def _lacks_minimum(self, job: Job, queue: Queue, now: float, promised: Amounts) -> Refusal | None:
        if not (job.group and job.group.min_resources):
            return None
        self._usage.catch_up()
        taken: Amounts = {}
        # A job that has waited too long needs pods before room can be collected for it.
        if now - job.group.created < self._settings.reserve_after:
            tiers = {
                priority: tier.amounts for priority, tier in self._usage.accounts[queue.name].tiers.items()
            }
            for priority, amounts in (*tiers.items(), *self._committed(queue.name).promised.items()):
                if priority >= job.priority:  # the others can be preempted
                    add(taken, amounts)
            add(taken, promised)
        for name, amount in self.minimum_of(job).items():
            ceiling = min(queue.capability.get(name, inf) * MILLI, self._usage.capacity.get(name, 0))
            if amount + taken.get(name, 0) > ceiling:
                return Refusal(Reason.MIN_RESOURCES, name)
        return None

    def minimum_of(self, job: Job) -> Amounts:
        """Leaves out what minResources states in other units than queues count in."""
        wanted = in_milli(job.group.min_resources) if job.group else {}
        return {name: n for name, n in wanted.items() if n and not self._usage.unsummable[name]}

    def _committed(self, queue: str) -> _Commitments:
        ledger = self._ledger
        stamp = (ledger.changes.position, ledger.jobs.revisions[queue])
        if queue not in self._commitments or self._commitments[queue].stamp != stamp:
            self._usage.catch_up()
            running = [job for job in ledger.jobs.groups.get(queue, {}).values() if is_running(job)]
            promised: dict[int, Amounts] = {}
            for job in running:
                if job.group and job.group.min_resources and not job.finished:
                    left = add(
                        self.minimum_of(job), self._usage.by_job.get(job.key, {}) if job.placed else {}, -1
                    )
                    add(promised.setdefault(job.priority, {}), {name: n for name, n in left.items() if n > 0})
            self._commitments[queue] = _Commitments(stamp, len(running), promised)
        return self._commitments[queue]
