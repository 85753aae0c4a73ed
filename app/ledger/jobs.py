"""Pods sorted into jobs, and waiting jobs into queues."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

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

_serials = count()
_NO_ROLES: Counter[str] = Counter()


def job_key(task: Task) -> JobKey:
    member = task.pod.member
    owner = member.owner or task.uid
    return member.group or Batch(task.pod.namespace, owner, member.queue, task.pod.priority, not member.owner)


class _Summary(NamedTuple):
    priority: int
    minimum: int | None
    since: float


class Job:
    """A group is kept with all its pods. Any other job exists only while some pod of it is pending."""

    def __init__(self, key: JobKey, catalog: Catalog) -> None:
        self.key, self._catalog = key, catalog
        self.is_group = isinstance(key, GroupKey)
        self.serial = next(_serials)  # breaks ties: creation times are in whole seconds
        self.group: Group | None = None
        self.was_ours = False
        self.status = GroupStatus()  # as the API server has it
        self.queue = DEFAULT_QUEUE
        self.pending: dict[str, Task] = {}
        self.placed: dict[str, Task] = {}
        self.finished: dict[str, Task] = {}
        self.others: dict[str, Task] = {}  # gated, terminating, or another scheduler's
        self.holds: dict[str, Hold] = {}

    @property
    def name(self) -> str:
        if isinstance(self.key, GroupKey):
            return str(self.key)
        return min((task.pod.key for task in self.pending.values()), default="")

    @property
    def priority(self) -> int:
        named = self.group and self._catalog.priority_classes.get(self.group.priority_class)
        return named.value if named else self._summary.priority

    @property
    def minimum(self) -> int | None:
        """None for a group that nothing defines."""
        return self.group.min_member if self.group else self._summary.minimum

    @property
    def waiting_since(self) -> float:
        return self._summary.since

    @cached_property
    def in_order(self) -> list[Task]:
        """The pending pods, by task priority and age."""
        return sorted(self.pending.values(), key=_task_order)

    @cached_property
    def shapes(self) -> Counter[Shape]:
        return Counter(task.shape for task in self.pending.values())

    @cached_property
    def missing(self) -> int:
        return self.lacks()[0]

    def counted(self) -> Iterable[Task]:
        """The members that count toward the minimum."""
        succeeded = [task for task in self.finished.values() if task.pod.phase == "Succeeded"]
        if succeeded and self.pending and not (self.group or self.placed):
            # No PodGroup tells this run from the last one with the same label, but their controllers do.
            owners = {task.pod.member.owner for task in self.pending.values()} - {""}
            succeeded = [task for task in succeeded if task.pod.member.owner in owners]
        return chain(self.placed.values(), succeeded)

    def lacks(self, beside: Iterable[Task] = ()) -> tuple[int, Counter[str]]:
        """How many more members it needs to start, in all and by role."""
        wanted = self.group.min_by_role if self.group else ()
        if not wanted:
            minimum = (self.minimum or 0) if self.is_group else 0
            have = sum(1 for _ in chain(self.counted(), beside)) if minimum > 1 else minimum
            return max(minimum - have, 0), _NO_ROLES
        roles = Counter(task.pod.member.role for task in chain(self.counted(), beside))
        by_role = Counter(dict(wanted)) - roles
        return max((self.minimum or 0) - roles.total(), by_role.total()), by_role

    @cached_property
    def is_forming(self) -> bool:
        """A gang below its minimum: its pods go together or not at all."""
        if not self.is_group or (self.minimum or 0) <= 1:
            return False
        return not self.could_reach_minimum(0) or self.missing > 0

    def could_reach_minimum(self, further: int) -> bool:
        """By numbers alone, which is quick. `lacks` has the last word."""
        return further + len(self.placed) + len(self.finished) >= (self.minimum or 0)

    def changed(self) -> None:
        for name in _CACHED:
            self.__dict__.pop(name, None)

    @cached_property
    def _summary(self) -> _Summary:
        pods = [t.pod for tasks in (self.pending, self.placed, self.others) for t in tasks.values()]
        declared = chain(pods, (task.pod for task in self.finished.values()))
        minimum = max(filter(None, (pod.member.min_member for pod in declared)), default=None)
        since = min(
            (t.pod.created for t in self.pending.values()), default=self.group.created if self.group else 0
        )
        return _Summary(
            max((pod.priority for pod in pods), default=0), minimum if self.is_group else 1, since
        )


_CACHED = [name for name, member in vars(Job).items() if isinstance(member, cached_property)]


def _task_order(task: Task) -> tuple[int, float, str]:
    pod = task.pod
    return (
        -(pod.priority if pod.member.task_priority is None else pod.member.task_priority),
        pod.created,
        pod.name,
    )


@dataclass
class Line:
    """What waits in one queue."""

    jobs: dict[JobKey, Job] = field(default_factory=dict)
    shapes: Counter[Shape] = field(default_factory=Counter)


class Jobs:
    def __init__(self, catalog: Catalog, schedulers: Container[str]) -> None:
        self._catalog, self._schedulers = catalog, schedulers
        self.by_key: dict[JobKey, Job] = {}
        self.groups: dict[str, dict[JobKey, Job]] = {}  # by queue
        self.lines: dict[str, Line] = {}
        self._teams: set[JobKey] = set()  # waiting jobs that can have several pods
        self.dirty: dict[JobKey, Job] = {}  # changed since the planner last looked
        self.revisions: Counter[str] = Counter()  # by queue
        self.requeued: set[str] = set()  # nodes with claims whose queue has changed

    @property
    def waiting_teams(self) -> int:
        return len(self._teams)

    def is_ours(self, task: Task) -> bool:
        return task.pod.scheduler in self._schedulers

    def of(self, task: Task) -> Job:
        """Also for a pod that does not exist, or whose job is not kept."""
        key = job_key(task)
        if job := self.by_key.get(key):
            return job
        job = Job(key, self._catalog)
        job.pending[task.uid], job.queue = task, task.pod.member.queue or DEFAULT_QUEUE
        return job

    def queue_of(self, task: Task) -> str:
        member = task.pod.member
        job = member.group and self.by_key.get(member.group)
        return job.queue if job else member.queue or DEFAULT_QUEUE

    def set_group(self, key: GroupKey, group: Group | None) -> None:
        job = self._job(key)
        job.group = group
        self._refile(job)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        before = self.by_key.get(job_key(old)) if old and (old.pod.member.group or not old.node) else None
        if old and before:
            self._remove(before, old)
        after = None
        if new and (new.pod.member.group or self._waits(new)):
            after = self._job(job_key(new))
            self._add(after, new)
            self._refile(after)
        if before and before is not after:
            self._refile(before)

    def hold_changed(self, task: Task, hold: Hold | None) -> None:
        if job := self.by_key.get(job_key(task)):
            if hold:
                job.holds[task.uid] = hold
            else:
                job.holds.pop(task.uid, None)

    def touch(self, task: Task) -> None:
        if job := self.by_key.get(job_key(task)):
            self.dirty[job.key] = job

    def _waits(self, task: Task) -> bool:
        return task.pending and self.is_ours(task) and not (task.pod.waiting and task.pod.waiting.gated)

    def _job(self, key: JobKey) -> Job:
        if key not in self.by_key:
            job = self.by_key[key] = Job(key, self._catalog)
            job.queue = self._queue_for(job)
        return self.by_key[key]

    def _add(self, job: Job, task: Task) -> None:
        job.was_ours = self.is_ours(task)
        if self._waits(task):
            job.pending[task.uid] = task
            self.lines.setdefault(job.queue, Line()).shapes[task.shape] += 1
        elif not self.is_ours(task):
            job.others[task.uid] = task
        elif task.pod.finished:
            job.finished[task.uid] = task
        else:
            (job.placed if task.node and not task.pod.terminating else job.others)[task.uid] = task

    def _remove(self, job: Job, task: Task) -> None:
        if job.pending.pop(task.uid, None):
            self._uncount(job.queue, task.shape)
        for tasks in (job.placed, job.finished, job.others):
            tasks.pop(task.uid, None)

    def _uncount(self, queue: str, shape: Shape) -> None:
        shapes = self.lines[queue].shapes
        shapes[shape] -= 1
        if not shapes[shape]:
            del shapes[shape]

    def _refile(self, job: Job) -> None:
        job.changed()
        old, job.queue = job.queue, self._queue_for(job)
        if old != job.queue:
            self.requeued.update(task.node for task in chain(job.placed.values(), job.others.values()))
            self.requeued.update(hold.task.node for hold in job.holds.values())
            for task in job.pending.values():
                self._uncount(old, task.shape)
                self.lines.setdefault(job.queue, Line()).shapes[task.shape] += 1
        self._unfile(job, old)
        self.revisions[job.queue] += 1
        if not (job.group or job.pending or job.placed or job.finished or job.others):
            del self.by_key[job.key]
            self.dirty.pop(job.key, None)
            return
        self.dirty[job.key] = job
        if job.pending:
            self.lines[job.queue].jobs[job.key] = job
            if not (isinstance(job.key, Batch) and job.key.alone):
                self._teams.add(job.key)
        if job.is_group:
            self.groups.setdefault(job.queue, {})[job.key] = job

    def _unfile(self, job: Job, queue: str) -> None:
        self.revisions[queue] += 1
        self._teams.discard(job.key)
        if line := self.lines.get(queue):
            line.jobs.pop(job.key, None)
            if not line.shapes:
                del self.lines[queue]
        if queue in self.groups:
            self.groups[queue].pop(job.key, None)

    def _queue_for(self, job: Job) -> str:
        if isinstance(job.key, Batch):
            return job.key.queue or DEFAULT_QUEUE
        if job.group and job.group.queue:
            return job.group.queue
        # Members that disagree still form one gang, in one queue, whatever order they came in.
        members = chain(job.pending.values(), job.placed.values(), job.others.values())
        return min(filter(None, {task.pod.member.queue for task in members}), default=DEFAULT_QUEUE)
