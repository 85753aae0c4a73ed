"""One job: a group, or the pods of one controller."""

from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, TypeVar

from app.ledger.catalog import Catalog
from app.ledger.holds import Hold
from app.ledger.records import Shape, Task
from app.model.group import Group, GroupStatus
from app.model.membership import GroupKey
from app.model.queue import DEFAULT_QUEUE


class Batch(NamedTuple):
    """Pods that have no group are a job by their controller, or each by itself."""

    namespace: str
    owner: str
    queue: str
    priority: int
    alone: bool


JobKey = GroupKey | Batch
T = TypeVar("T")

_serials = count()
_NO_STATUS = GroupStatus()


def job_key(task: Task) -> JobKey:
    member = task.pod.member
    owner = member.owner or task.uid
    return member.group or Batch(task.pod.namespace, owner, member.queue, task.pod.priority, not member.owner)


class Job:
    """A group is kept with all its pods. Any other job exists only while some pod of it is pending.

    What is asked of it after every change is tallied as pods come and go, for gangs of thousands.
    """

    def __init__(self, key: JobKey, catalog: Catalog) -> None:
        self.key, self._catalog = key, catalog
        self.is_group = isinstance(key, GroupKey)
        self.serial = next(_serials)  # breaks ties: creation times are in whole seconds
        self.group: Group | None = None
        self.was_ours = False
        self.status = _NO_STATUS  # as the API server has it
        self.queue = DEFAULT_QUEUE
        self.pending: dict[str, Task] = {}
        self.placed: dict[str, Task] = {}
        self.finished: dict[str, Task] = {}
        self.others: dict[str, Task] = {}  # gated, terminating, or another scheduler's
        self.holds: dict[str, Hold] = {}
        self.shapes: dict[Shape, int] = {}  # of the pending pods
        self._created: dict[float, int] = {}  # of the same
        self._priorities: dict[int, int] = {}  # of the unfinished ones
        self._queues: dict[str, int] = {}  # that the same name
        self._minimums: dict[int, int] = {}  # that any of them declares
        self._roles: dict[str, int] = {}  # of those that are placed or have succeeded
        self._in_order: list[Task] | None = None

    def add(self, tasks: dict[str, Task], task: Task) -> None:
        """`tasks` is one of the job's four collections."""
        tasks[task.uid] = task
        self._tally(tasks, task, 1)

    def remove(self, uid: str) -> None:
        for tasks in (self.pending, self.placed, self.finished, self.others):
            if task := tasks.pop(uid, None):
                self._tally(tasks, task, -1)

    @property
    def name(self) -> str:
        if isinstance(self.key, GroupKey):
            return str(self.key)
        return min((task.pod.key for task in self.pending.values()), default="")

    @property
    def priority(self) -> int:
        if isinstance(self.key, Batch):
            return self.key.priority
        named = self.group and self._catalog.priority_classes.get(self.group.priority_class)
        return named.value if named else max(self._priorities, default=0)

    @property
    def minimum(self) -> int | None:
        """None for a group that nothing defines."""
        if self.group:
            return self.group.min_member
        return max(self._minimums, default=None) if self.is_group else 1

    @property
    def named_queue(self) -> str:
        if isinstance(self.key, Batch):
            return self.key.queue or DEFAULT_QUEUE
        # Members that disagree still form one gang, in one queue, whatever order they came in.
        return (self.group and self.group.queue) or min(self._queues, default=DEFAULT_QUEUE)

    @property
    def waiting_since(self) -> float:
        return min(self._created, default=self.group.created if self.group else 0)

    @property
    def in_order(self) -> list[Task]:
        """The pending pods, by task priority and age."""
        if self._in_order is None:
            self._in_order = sorted(self.pending.values(), key=_task_order)
        return self._in_order

    @property
    def counted(self) -> Counter[str]:
        """The members that count toward the minimum, by role."""
        if self.finished and self.pending and not (self.group or self.placed):
            # No PodGroup tells this run from the last one with the same label, but their controllers do.
            owners = {task.pod.member.owner for task in self.pending.values()} - {""}
            succeeded = (task.pod for task in self.finished.values() if task.pod.phase == "Succeeded")
            return Counter(pod.member.role for pod in succeeded if pod.member.owner in owners)
        return Counter(self._roles)

    def lacks(self, beside: Iterable[Task] = ()) -> tuple[int, Counter[str]]:
        """How many more members it needs to start, in all and by role."""
        if (self.minimum or 0) <= 1:
            return 0, Counter()
        roles = self.counted
        roles.update(task.pod.member.role for task in beside)
        return self.lacks_with(roles)

    def lacks_with(self, roles: Counter[str]) -> tuple[int, Counter[str]]:
        """The same, if these were all its members."""
        by_role = Counter(dict(self.group.min_by_role if self.group else ())) - roles
        return max((self.minimum or 0) - roles.total(), by_role.total()), by_role

    @property
    def missing(self) -> int:
        if self.finished or (self.group and self.group.min_by_role):
            return self.lacks()[0]
        return max(minimum - len(self.placed), 0) if (minimum := self.minimum or 0) > 1 else 0

    @property
    def is_forming(self) -> bool:
        """A gang below its minimum: its pods go together or not at all."""
        if not self.is_group or (self.minimum or 0) <= 1:
            return False
        return not self.could_reach_minimum(0) or self.missing > 0

    def could_reach_minimum(self, further: int) -> bool:
        """By numbers alone, which is quick. `lacks` has the last word."""
        return further + len(self.placed) + len(self.finished) >= (self.minimum or 0)

    def _tally(self, tasks: dict[str, Task], task: Task, change: int) -> None:
        pod, member = task.pod, task.pod.member
        if tasks is self.pending:
            self._in_order = None
            tally(self.shapes, task.shape, change)
            tally(self._created, pod.created, change)
        if not self.is_group:
            return
        if member.min_member:
            tally(self._minimums, member.min_member, change)
        if tasks is self.placed or (tasks is self.finished and pod.phase == "Succeeded"):
            tally(self._roles, member.role, change)
        if tasks is not self.finished:
            tally(self._priorities, pod.priority, change)
            if member.queue:
                tally(self._queues, member.queue, change)


def tally(counts: dict[T, int], key: T, change: int) -> None:
    if left := counts.get(key, 0) + change:
        counts[key] = left
    else:
        del counts[key]


def _task_order(task: Task) -> tuple[int, float, str]:
    pod = task.pod
    return (
        -(pod.priority if pod.member.task_priority is None else pod.member.task_priority),
        pod.created,
        pod.name,
    )
