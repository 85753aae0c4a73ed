"""What groups that have started have yet to take of their minResources, as Spark's driver for its executors.

It follows from the groups and their bound pods alone, so a restart loses none of it.
"""

from math import inf
from typing import NamedTuple

from app.ledger.holds import HoldKind, QuotaHold
from app.ledger.job import Job, JobKey
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.quota.admission import Admission, is_running
from app.quota.charges import Amounts, add
from app.quota.usage import Usage


class RemainderKey(NamedTuple):
    """In place of a plan's, among the ledger's quota holds."""

    group: GroupKey


class Remainder(NamedTuple):
    key: RemainderKey
    job: Job
    hold: QuotaHold
    until: float  # infinite until its first member is bound


class Remainders:
    def __init__(self, ledger: Ledger, usage: Usage, admission: Admission) -> None:
        self._ledger, self._usage, self._admission = ledger, usage, admission
        self._kept: dict[JobKey, Remainder] = {}
        self._candidates: dict[JobKey, Job] = {}  # that wait, or have started and not taken everything
        self._followed: set[JobKey] = set()
        self._borrowers: dict[str, dict[str, Task]] = {}  # by their mark
        self._position: int | None = None
        self._stamp: object = None
        self._cluster: object = None
        self._judged: dict[Job, tuple[object, Remainder | None]] = {}
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old and old.node and (mark := old.pod.member.backfill):
            del self._borrowers[mark][old.uid]
            if not self._borrowers[mark]:
                del self._borrowers[mark]
        if new and new.node and (mark := new.pod.member.backfill):
            self._borrowers.setdefault(mark, {})[new.uid] = new

    def marked(self, mark: str) -> list[Task]:
        """The bound pods that say that they have borrowed from the job with that mark."""
        return list(self._borrowers.get(mark, {}).values())

    def all(self) -> list[Remainder]:
        """In the order in which their groups started."""
        self.catch_up()
        return list(self._kept.values())

    def of(self, job: Job) -> Remainder | None:
        self.catch_up()
        return self._kept.get(job.key)

    def by_queue(self, resource: str) -> Amounts:
        """With the minResources that reservations collect for groups that have yet to start."""
        self.catch_up()
        kept: Amounts = {}
        for hold in self._ledger.quota_holds.values():
            if hold.keeps_room:
                add(kept, {hold.queue: hold.amounts.get(resource, 0)})
        return kept

    @property
    def stamp(self) -> object:
        return self._admission.stamp

    @property
    def next_deadline(self) -> float:
        return min((remainder.until for remainder in self._kept.values()), default=inf)

    def follow(self, now: float) -> None:
        """Lets time pass. Where a remainder has ended, others may start."""
        self._admission.now = now
        if not (self._ledger.jobs.groups or self._candidates or self._kept or self._followed):
            return
        if now >= self.next_deadline:
            self._admission.expiries += 1
        self.catch_up()
        if not self._followed.issubset(self._kept):
            self._ledger.openings += 1
        self._followed = set(self._kept)

    def catch_up(self) -> None:
        """Brings the ledger's quota holds up to date."""
        ledger, holds = self._ledger, self._ledger.quota_holds
        if not (ledger.jobs.groups or self._candidates or self._kept):
            return
        if self._stamp == (stamp := self._admission.stamp):
            return
        self._stamp = stamp
        self._find_candidates()
        if not (self._candidates or self._kept):
            return
        self._usage.catch_up()
        cluster = (ledger.catalog.revision, self._admission.expiries, *self._usage.capacity.items())
        if cluster != self._cluster:
            self._cluster, self._judged = cluster, {}
        begun = [job for job in self._candidates.values() if job.placed or job.holds]
        self._judged = {job: self._judge(job) for job in begun}
        found = [remainder for _, remainder in self._judged.values() if remainder]
        found.sort(key=lambda remainder: (remainder.until, remainder.key))
        if found != list(self._kept.values()):
            for remainder in self._kept.values():
                del holds[remainder.key]
            self._kept = {remainder.job.key: remainder for remainder in found}
            holds.update((remainder.key, remainder.hold) for remainder in found)

    def _judge(self, job: Job) -> tuple[object, Remainder | None]:
        """With what it depends on, so that other jobs' changes cost little."""
        state = (job.revision, job.queue, *self._usage.by_job.get(job.key, {}).items())
        if job in self._judged and self._judged[job][0] == state:
            return self._judged[job]
        if job.placed and not job.holds and not self._admission.yet_to_take(job):
            del self._candidates[job.key]
        return state, self._remainder_of(job)

    def _find_candidates(self) -> None:
        jobs = self._ledger.jobs
        changed, self._position = jobs.changes.since(self._position), jobs.changes.position
        for key in [*self._candidates, *jobs.by_key] if changed is None else changed:
            job = jobs.by_key.get(key)
            if job:
                self._judged.pop(job, None)
            if job and job.group and job.group.min_resources and (job.pending or job.placed):
                self._candidates[key] = job
            else:
                self._candidates.pop(key, None)

    def _remainder_of(self, job: Job) -> Remainder | None:
        admission, usage = self._admission, self._usage
        if not is_running(job) or not (left := admission.yet_to_take(job)):
            return None
        if admission.closed_to(job) or admission.beyond_reach(job, {}):
            return None  # the rest of it is not going to start
        # What is held on nodes for its members, also for those that have yet to be made, is kept already.
        for hold in job.holds.values():
            if hold.kind is HoldKind.RESERVATION or not job.placed:
                add(left, usage.counted(hold.task), -1)
        amounts = {name: amount for name, amount in left.items() if amount > 0}
        assert isinstance(job.key, GroupKey)
        kept = QuotaHold(job.queue, amounts, job.key, keeps_room=True)
        return Remainder(RemainderKey(job.key), job, kept, admission.deadline(job)) if amounts else None
