"""Evicts the rest of a gang that stays below its minimum, if the operator has asked for that."""

from math import inf

from app.ledger.job import Job, JobKey
from app.ledger.records import Task
from app.planner.context import Context
from app.planner.effects import Cause, Evict, Victim
from app.planner.plans.retries import Retry
from app.planner.policy.disruption import Disruption


class EndShortGangs:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._due: dict[JobKey, float] = {}

    def next_deadline(self) -> float:
        return min(self._due.values(), default=inf)

    def run(self) -> list[Evict]:
        context, ledger, retries = self._context, self._context.ledger, self._context.retries
        if (after := context.settings.evict_short_gangs_after) is None or not context.settings.evictions:
            return []
        short = []
        for job in (job for jobs in ledger.jobs.groups.values() for job in jobs.values()):
            if job.placed and not job.is_forming:
                retries.cancel(job.key, Retry.SHORT)
            elif job.is_short and not job.has_room and not retries.current((Retry.SHORT,), job.key):
                short.append(job)
        self._due = {job.key: self._due.get(job.key, context.now + after) for job in short}
        orders = []
        for job in short:
            if context.now >= self._due[job.key]:
                self._due[job.key] = context.now + after
                why = f"gang {job.name} has been below its minimum of {job.minimum} for {after:g} s"
                rest = []
                with context.faults.blaming(job):
                    rest = self._evictable(job)
                for task in rest:
                    ledger.mark_evicting(task.uid, True)
                if rest:
                    retries.back_off(Retry.SHORT, job.key, context.now)
                    orders.append(Evict([], [Victim(task, Cause.SHORT_GANG, why) for task in rest]))
        return orders

    def _evictable(self, job: Job) -> list[Task]:
        """No member goes unless the budgets allow all."""
        context, ledger = self._context, self._context.ledger
        disruption = Disruption(context)
        members = [task for task in job.placed.values() if task.uid not in ledger.leaving]
        if disruption.exceeded_budget(context.draft(), members):
            return []
        return [task for task in members if not disruption.protection(task)]
