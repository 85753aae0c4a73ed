"""In a queue with yieldAfter, a job that has run long makes way for one that has run much less."""

from app.ledger.records import Task
from app.model.duration import spell_duration
from app.planner.context import Context
from app.planner.policy.disruption import Disruption
from app.planner.search.workload import Workload

_MORE_RUN = 4  # times as long as the one that waits
_ROUNDING = 1e-3  # or a moment that has just come could seem to lie ahead


class Yielding:
    def __init__(self, context: Context, workload: Workload, disruption: Disruption) -> None:
        self._context, self._workload, self._disruption = context, workload, disruption
        self._tree = context.ledger.catalog.tree
        self.is_on = bool(self._tree.inherited(workload.job.queue).yield_after)

    def is_due(self, task: Task, queue: str) -> bool:
        """By run times alone, for a pod of that queue."""
        if not self.is_on or task.pod.waiting:
            return False
        after, now = self._tree.inherited(queue).yield_after, self._context.now
        lacking = _MORE_RUN * self._run_time(self._workload.root.pods[0]) + after - self._run_time(task)
        return self._disruption.has_passed(
            max(self._disruption.started(task) + after, now + lacking - _ROUNDING)
        )

    def why(self, task: Task) -> str:
        ran, waiter = (spell_duration(self._run_time(t)) for t in (task, self._workload.root.pods[0]))
        name = self._workload.name
        return f"its job has run for {ran}, past its queue's yieldAfter, and {name} for only {waiter}"

    def _run_time(self, task: Task) -> float:
        return self._context.run_times.of(task, self._context.now)
