"""Holds a gang's binds open until the planner lets them all through, or turns them away."""

import asyncio
import contextlib

from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal
from app.planner.scheduler import Scheduler
from app.service.clock import now

_LONGEST_WAIT = 80  # within the scheduler's httpTimeout. A gang with a longer timeout keeps its holds.


class Barrier:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._waiting: dict[str, asyncio.Event] = {}
        self._closed = False

    async def claim(self, task: Task, node: str) -> Task | Refusal:
        """Returns at once for a pod that needs no others."""
        scheduler = self._scheduler
        if (outcome := scheduler.bind(task, node, now())) is not None:
            if task.pod.member.group and isinstance(outcome, Task) and self._waiting:
                self.release_decided()
            return outcome
        self._waiting[task.uid] = decided = asyncio.Event()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(decided.wait(), 0 if self._closed else _LONGEST_WAIT)
        finally:
            del self._waiting[task.uid]
            scheduler.leave_barrier(task.uid)
        if scheduler.ledger.is_binding(task):
            return scheduler.ledger.tasks[task.uid]
        return Refusal(Reason.GANG_SCATTERED, str(task.pod.member.group))

    def release_decided(self) -> None:
        for uid in self._scheduler.decided_at_barrier():
            self._waiting[uid].set()

    def close(self) -> None:
        self._closed = True
        for decided in self._waiting.values():
            decided.set()
