"""Holds a gang's binds open until enough have arrived, and then lets them all through."""

from app.ledger.holds import Hold
from app.ledger.jobs import Job
from app.ledger.records import Task
from app.policy.engine import Engine
from app.service.authority import Authority
from app.service.clock import now
from app.service.writer import BindError

_LONGEST_WAIT = 80  # within the scheduler's httpTimeout. A gang with a longer timeout keeps its holds.


class Barrier:
    def __init__(self, engine: Engine, authority: Authority) -> None:
        self._engine, self._ledger, self._cache = engine, engine.ledger, authority.cache
        self._authority = authority
        self.closed = False

    async def cross(self, task: Task, node: str) -> None:
        """Returns at once for a pod that needs no others, and otherwise with its claim made."""
        if (job := self._engine.gang_of(task)) is None:
            return
        if refusal := self._engine.arrive(task, node, now()):
            raise BindError(refusal.text)
        hold = self._ledger.holds[task.uid]
        try:
            await self._cache.signals.until(task.uid, lambda: self._is_decided(job, hold), _LONGEST_WAIT)
        finally:
            hold.arrived = False
        if not self._ledger.unconfirmed(task.uid) and (job.is_forming or task.uid not in job.pending):
            raise BindError(f"gang {job.name} did not assemble")

    def _is_decided(self, job: Job, hold: Hold) -> bool:
        if self.closed or self._authority.refusal() or job.holds.get(hold.task.uid) is not hold:
            return True
        arrived = sum(other.arrived for other in job.holds.values())
        if job.could_reach_minimum(arrived) and job.is_forming:
            self._engine.open_barrier(job, now())
        return not job.is_forming or job.holds.get(hold.task.uid) is not hold
