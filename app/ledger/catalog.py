"""Queues, priority classes and disruption budgets, as the API server has them."""

from app.model.disruption import Budget, PriorityClass
from app.model.membership import VOLCANO
from app.model.pod import Pod
from app.model.queue import DEFAULT_QUEUE, OURS, Queue


class Catalog:
    def __init__(self) -> None:
        self.queues: dict[str, Queue] = {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE)}
        self.guaranteed: list[Queue] = []
        self.priority_classes: dict[str, PriorityClass] = {}
        self._budgets: dict[str, dict[str, Budget]] = {}
        self._queues_by_api: dict[str, dict[str, Queue]] = {VOLCANO: {}, OURS: {}}

    def set_queue(self, api: str, name: str, queue: Queue | None) -> None:
        if queue:
            self._queues_by_api[api][name] = queue
        else:
            self._queues_by_api[api].pop(name, None)
        self.queues = (
            {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE)} | self._queues_by_api[VOLCANO] | self._queues_by_api[OURS]
        )
        self.guaranteed = [queue for queue in self.queues.values() if queue.guarantee]

    def set_budget(self, namespace: str, name: str, budget: Budget | None) -> None:
        if budget:
            self._budgets.setdefault(namespace, {})[name] = budget
        else:
            self._budgets.get(namespace, {}).pop(name, None)

    def budgets_of(self, pod: Pod) -> list[Budget]:
        budgets = self._budgets.get(pod.namespace)
        return [budget for budget in budgets.values() if budget.covers(pod)] if budgets else []
