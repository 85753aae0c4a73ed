"""How many devices each namespace has had in each queue: a mean in which the past fades by a half-life."""

from dataclasses import dataclass
from math import log

from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.past import PastUse
from app.quota.usage import Usage

_WEEK = 7 * 86_400  # for a queue with no usageHalfLife, so that its past is known once it gets one
_TIDY_EVERY = 600


@dataclass(slots=True)
class _Account:
    at: float
    mean: float = 0  # at that time
    devices: float = 0  # in use since
    pods: int = 0

    def mean_at(self, now: float, half_life: float) -> float:
        kept: float = 2 ** (-max(now - self.at, 0) / half_life)
        return self.mean * kept + self.devices * (1 - kept)


class PastUsage:
    def __init__(self, ledger: Ledger, usage: Usage) -> None:
        self._ledger, self._usage = ledger, usage
        self._accounts: dict[str, dict[str, _Account]] = {}  # by queue and namespace
        self._running: dict[str, tuple[_Account, str, float]] = {}  # by pod, with its queue and devices
        self._changed: dict[str, None] = {}
        self._now = self._tidied_at = 0.0
        self._seen: object = None
        ledger.indexes.append(self)

    def of_namespace(self, queue: str, namespace: str) -> float:
        account = self._accounts.get(queue, {}).get(namespace)
        return account.mean_at(self._now, self._half_life(queue)) if account else 0

    def of_branch(self, branch: str) -> float:
        queues = self._ledger.catalog.tree.members(branch)
        return sum(self.of_namespace(q, namespace) for q in queues for namespace in self._accounts.get(q, ()))

    def changed_at(self, queue: str) -> float:
        """When one of its pods last got or gave up devices."""
        return max((account.at for account in self._accounts.get(queue, {}).values()), default=0)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        task = new or old
        if task and task.shape.asks_for_devices and _runs(old) != _runs(new):
            self._changed[task.uid] = None

    def follow(self, now: float) -> None:
        """The means move on only with the cluster, so that time alone changes no order."""
        ledger = self._ledger
        if now >= self._tidied_at + _TIDY_EVERY:
            self._tidied_at = now
            self._forget_the_gone()
        if self._seen == (seen := (ledger.changes.position, ledger.jobs.revision)) and not self._changed:
            return
        self._now, self._seen, changed, self._changed = now, seen, self._changed, {}
        for uid in changed:
            if was := self._running.pop(uid, None):
                self._count(*was, -1)
            if (task := ledger.tasks.get(uid)) and _runs(task) and (queue := ledger.jobs.payer_of(task)):
                account = self._account(queue, task.pod.namespace)
                self._running[uid] = (account, queue, self._usage.devices(task))
                self._count(*self._running[uid], 1)

    def recall(self, use: PastUse) -> None:
        account, half_life = self._account(use.queue, use.namespace), self._half_life(use.queue)
        kept = 2 ** (-max(account.at - use.at, 0) / half_life)
        account.mean += use.device_seconds * log(2) / half_life * kept

    def _account(self, queue: str, namespace: str) -> _Account:
        return self._accounts.setdefault(queue, {}).setdefault(namespace, _Account(self._now))

    def _count(self, account: _Account, queue: str, devices: float, change: int) -> None:
        account.mean, account.at = account.mean_at(self._now, self._half_life(queue)), self._now
        account.pods += change
        account.devices = account.devices + change * devices if account.pods else 0

    def _half_life(self, queue: str) -> float:
        return self._ledger.catalog.tree.inherited(queue).usage_half_life or _WEEK

    def _forget_the_gone(self) -> None:
        queues, namespaces = self._ledger.catalog.queues, self._ledger.catalog.namespaces
        for queue, accounts in list(self._accounts.items()):
            for namespace in [name for name, account in accounts.items() if not account.pods]:
                if queue not in queues or (namespaces and namespace not in namespaces):
                    del accounts[namespace]
            if not accounts:
                del self._accounts[queue]


def _runs(task: Task | None) -> bool:
    """A pod keeps its devices while it terminates."""
    return task is not None and bool(task.node) and task.pod.waiting is None
