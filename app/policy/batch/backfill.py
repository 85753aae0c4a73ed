"""Reserved room may be lent to pods that can be evicted the moment that it is needed."""

from collections.abc import Iterator
from dataclasses import replace

from app.ledger.holds import HoldKind
from app.ledger.jobs import Job, JobKey
from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Task
from app.ledger.room import Room
from app.model.membership import GroupKey
from app.policy.settings import PolicySettings


class Backfill:
    def __init__(self, ledger: Ledger, settings: PolicySettings) -> None:
        self._ledger, self._settings = ledger, settings
        self.reserved: dict[JobKey, Job] = {}

    def could_lend_to(self, task: Task) -> bool:
        """Whether we could evict it again."""
        member, ledger = task.pod.member, self._ledger
        ours = ledger.jobs.is_ours(task) or not task.pod.scheduler
        return ours and not (
            member.preemptable is False or member.critical or ledger.catalog.budgets_of(task.pod)
        )

    def allows(self, task: Task, lender: Job) -> bool:
        job = self._ledger.jobs.of(task)
        priority, willing = max(task.pod.priority, job.priority), task.pod.member.preemptable is True
        if job is lender or priority > lender.priority or (priority == lender.priority and not willing):
            return False
        return self.could_lend_to(task) and may_evict(lender, self._ledger, self._settings)

    def rooms(self, task: Task | None) -> Iterator[tuple[NodeState, Room, Job]]:
        """Each node with room to lend to this pod, or to any, that room, and a job that lends it."""
        lenders = [job for job in self.reserved.values() if task is None or self.allows(task, job)]
        lent: dict[str, tuple[set[str], Job]] = {}
        for job in lenders:
            for uid, hold in job.holds.items():
                if hold.kind is HoldKind.RESERVATION:
                    lent.setdefault(hold.task.node, ({task.uid if task else ""}, job))[0].add(uid)
        for name, (uids, job) in lent.items():
            state = self._ledger.nodes[name]
            yield state, state.room_without(uids), job

    def borrows_from(self, claim: Task, lender: Job) -> bool:
        """The mark alone is no licence: a cloned pod carries it too."""
        return claim.pod.member.backfill == mark_of(lender) and self.allows(claim, lender)


def may_evict(job: Job, ledger: Ledger, settings: PolicySettings) -> bool:
    named = job.group and ledger.catalog.priority_classes.get(job.group.priority_class)
    polite = (named and not named.preempts) or (job.pending and not job.in_order[0].pod.member.preempts)
    return settings.evictions and not polite


def mark_of(job: Job) -> str:
    return str(job.key) if isinstance(job.key, GroupKey) else f"{job.key.namespace}/{job.key.owner}"


def marked(claim: Task, lender: Job) -> Task:
    return replace(claim, pod=replace(claim.pod, member=claim.pod.member._replace(backfill=mark_of(lender))))
