"""Queues, namespaces, priority classes and disruption budgets, as the API server has them."""

from collections.abc import Container
from functools import lru_cache

from app.ledger.budgets import Budgets
from app.ledger.queue_tree import QueueTree
from app.model.disruption import Budget, PriorityClass
from app.model.membership import VOLCANO
from app.model.pod import Pod
from app.model.queue import DEFAULT_QUEUE, OURS, Queue

MANAGED = "kube-berth.io/managed"  # on a namespace that has been handed over to Berth


class Catalog:
    def __init__(self) -> None:
        self.revision = 0  # counts the changes to any of them, and to PodGroups
        self.queues: dict[str, Queue] = {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE)}
        self.namespace_queues: dict[str, str] = {}  # for pods that name none, and to confine the others
        self._tree: QueueTree | None = None
        self.priority_classes: dict[str, PriorityClass] = {}
        self.namespaces: dict[str, dict[str, str]] = {}  # their labels; none, if we may not read them
        self.namespaces_revision = 0
        self.has_volcano_groups = False  # whether that CRD exists
        self._budgets: dict[str, Budgets] = {}  # by namespace
        self._queues_by_api: dict[str, dict[str, Queue]] = {VOLCANO: {}, OURS: {}}
        self._covering = lru_cache(maxsize=4096)(self._select)

    def set_queue(self, api: str, name: str, queue: Queue | None) -> None:
        if queue:
            self._queues_by_api[api][name] = queue
        else:
            self._queues_by_api[api].pop(name, None)
        known = (self._queues_by_api[OURS].get(name), self._queues_by_api[VOLCANO].get(name))
        counting = next(filter(None, known), Queue(DEFAULT_QUEUE) if name == DEFAULT_QUEUE else None)
        if counting != self.queues.get(name):
            self.queues, self._tree = self.queues.copy(), None  # a tree keeps those that it was made of
            if counting:
                self.queues[name] = counting
            else:
                del self.queues[name]

    @property
    def tree(self) -> QueueTree:
        if self._tree is None:
            self._tree = QueueTree(self.queues)
        return self._tree

    def default_queue(self, namespace: str) -> str:
        return self.namespace_queues.get(namespace, DEFAULT_QUEUE)

    def charged_queue(self, namespace: str, named: str) -> str:
        """A pod that names a queue which it may not use counts in its namespace's."""
        home = self.default_queue(namespace)
        return named if named not in ("", home) and self.may_use(self.tree, namespace, named) else home

    def may_use(self, tree: QueueTree, namespace: str, queue: str) -> bool:
        """Under that tree, which may be an earlier one."""
        home = self.namespace_queues.get(namespace, queue)
        return tree.is_within_reach(queue, namespace, home) and not tree.excluding(queue, namespace)

    def is_managed(self, namespace: str) -> bool:
        return self.namespaces.get(namespace, {}).get(MANAGED) == "true"

    def set_budget(self, namespace: str, name: str, budget: Budget | None) -> None:
        self._covering.cache_clear()
        self._budgets.setdefault(namespace, Budgets()).put(name, budget)
        if not self._budgets[namespace]:
            del self._budgets[namespace]

    @property
    def has_budgets(self) -> bool:
        return bool(self._budgets)

    def budget_keys(self, namespace: str) -> Container[str]:
        """The label keys that its budgets read."""
        return self._budgets[namespace].keys_read if namespace in self._budgets else ()

    def budgets_of(self, pod: Pod) -> tuple[Budget, ...]:
        return self._covering(pod.namespace, pod.labels) if pod.namespace in self._budgets else ()

    def _select(self, namespace: str, labels: tuple[tuple[str, str], ...]) -> tuple[Budget, ...]:
        return self._budgets[namespace].covering(dict(labels))
