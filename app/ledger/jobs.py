"""Pods sorted into jobs, and waiting jobs into queues."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import chain
from weakref import WeakValueDictionary

from cachetools import LRUCache

from app.ledger.catalog import Catalog
from app.ledger.changes import ChangeLog
from app.ledger.counts import tally
from app.ledger.holds import Hold
from app.ledger.job import Batch, Job, JobKey, job_key
from app.ledger.records import Shape, Task
from app.model.group import Group
from app.model.membership import GroupKey

_MOST_REMEMBERED = 256


@dataclass
class Line:
    """What waits in one queue."""

    jobs: dict[JobKey, Job] = field(default_factory=dict)
    shapes: Counter[Shape] = field(default_factory=Counter)
    barred: dict[JobKey, Job] = field(default_factory=dict)  # those of its jobs that `is_barred`


class Jobs:
    def __init__(self, catalog: Catalog, schedulers: Container[str]) -> None:
        self._catalog, self._schedulers = catalog, schedulers
        self.by_key: dict[JobKey, Job] = {}
        self._imagined: WeakValueDictionary[JobKey, Job] = WeakValueDictionary()
        self.groups: dict[str, dict[JobKey, Job]] = {}  # by queue
        self.lines: dict[str, Line] = {}
        self._teams: set[JobKey] = set()  # waiting jobs that can have several pods
        self.dirty: dict[JobKey, Job] = {}  # changed since the planner last looked
        self._between_pods: LRUCache[JobKey, Job] = LRUCache(_MOST_REMEMBERED)  # their run may go on
        self.refiled: dict[JobKey, None] = {}  # the same, for its backlog
        self.changes = ChangeLog[JobKey]()
        self.revision = 0
        self.revisions: Counter[str] = Counter()  # the latest of each queue that has a line or a group
        self._in_namespace: dict[str, int] = {}  # how many jobs and pods
        self.requeued: set[str] = set()  # nodes with claims whose queue or priority has changed
        self.set_aside: set[JobKey] = set()  # planning them has failed, so their pods stand in no line
        self._named: dict[tuple[str, str], int] = {}  # running pods, by namespace and the queue they name
        self._tree = catalog.tree  # as last followed

    @property
    def waiting_teams(self) -> int:
        return len(self._teams)

    def is_ours(self, task: Task) -> bool:
        return task.pod.scheduler in self._schedulers

    def is_judged_as_ours(self, task: Task) -> bool:
        """Also a manifest that names no scheduler."""
        return self.is_ours(task) or not task.pod.scheduler

    def of(self, task: Task) -> Job:
        """Also for a pod that does not exist, or whose job is not kept."""
        key = job_key(task)
        if job := self.by_key.get(key) or self._imagined.get(key):
            return job
        job = Job(key, self._catalog)
        job.add(job.pending, task)
        job.queue = job.charged_queue
        return job

    def imagine(self, key: JobKey) -> Job:
        """For pods that were only posted. `of` finds it while the caller keeps it, and no line has it."""
        job = self._imagined[key] = Job(key, self._catalog)
        return job

    def named_by(self, task: Task) -> str:
        """The queue that the pod asks for, whether or not it may use it."""
        member = task.pod.member
        job = member.group and not member.bound_as and self._group(member.group)
        return job.named_queue if job else _own_queue(task) or self._catalog.default_queue(task.pod.namespace)

    def queue_of(self, task: Task) -> str:
        member = task.pod.member
        job = member.group and not member.bound_as and self._group(member.group)
        return job.queue if job else self._catalog.charged_queue(task.pod.namespace, _own_queue(task))

    def payer_of(self, task: Task) -> str | None:
        """The queue that is charged for a claim, if any is."""
        if self.is_ours(task):
            return self.queue_of(task)
        return self._catalog.default_queue(task.pod.namespace) if self.is_outsider(task) else None

    def limit_of(self, task: Task) -> float:
        """Its time limit in seconds, or 0. A bound pod keeps the one that it was bound with."""
        limit, tree = task.pod.member.time_limit, self._catalog.tree
        if limit or task.pod.waiting is None or not tree.anywhere.time_limit:
            return limit
        return tree.inherited(self.queue_of(task)).time_limit

    def never_ends(self, task: Task) -> bool:
        """Unless it is evicted. Nothing is known of another scheduler's pods."""
        return task.pod.is_service or not self.is_ours(task)

    def is_outsider(self, task: Task) -> bool:
        """Whether it is in a managed namespace, and has passed Berth by."""
        if not self._catalog.is_managed(task.pod.namespace):
            return False
        if task.is_pod:
            return not (self.is_ours(task) or self.is_filler(task))
        # A stand-in pays for a ResourceClaim that no pod uses, and that nobody is about to free.
        return task.shape.dra is not None and any(want.pays for want in task.shape.dra.wants)

    def priority_of(self, task: Task) -> int:
        """A member of a group has the group's priority, if that is higher than its own."""
        if record := task.pod.member.bound_as:
            return max(task.pod.priority, record.priority)
        job = task.pod.member.group and self.by_key.get(task.pod.member.group)
        return max(task.pod.priority, job.priority) if job else task.pod.priority

    def is_filler(self, task: Task) -> bool:
        """Another scheduler's pod of negative priority only uses room that nobody else wants."""
        return task.pod.priority < 0 and task.is_pod and not self.is_ours(task)

    def requeue(self, namespace: str, nodes: Iterable[str]) -> None:
        """After the namespace has named another queue."""
        if namespace not in self._in_namespace:
            return
        self.requeued.update(nodes)
        for job in [job for key, job in self.by_key.items() if key.namespace == namespace]:
            self._refile(job)

    def follow_queues(self, nodes: Iterable[str]) -> None:
        """A changed Queue may admit or bar a namespace. Queues come by the thousand, so this is put off."""
        catalog, before = self._catalog, self._tree
        if before is catalog.tree:
            return
        self._tree = catalog.tree
        for job in list(self.by_key.values()):
            was_barred = job.queue in self.lines and job.key in self.lines[job.queue].barred
            if job.queue != job.charged_queue or was_barred != (bool(job.pending) and job.is_barred):
                self._refile(job)
        if any(catalog.may_use(before, *pair) != catalog.may_use(self._tree, *pair) for pair in self._named):
            self.requeued.update(nodes)

    def put_aside(self, key: JobKey, aside: bool) -> None:
        """Takes the job's waiting pods out of their line, or puts them back."""
        if aside:
            self.set_aside.add(key)
        else:
            self.set_aside.discard(key)
        if job := self.by_key.get(key):
            for task in list(filter(self._waits, chain(job.pending.values(), job.others.values()))):
                self._remove(job, task)
                self._add(job, task)
            self._refile(job)

    def reprioritize(self, priority_class: str) -> None:
        """After that class has come, gone or changed."""
        for job in [j for j in self.by_key.values() if j.group and j.group.priority_class == priority_class]:
            self._refile(job)

    def rerank(self, task: Task) -> None:
        """After something that only the past shows has changed the standing of the pod's job."""
        if job := self.by_key.get(job_key(task)):
            self._refile(job)

    def rerank_all(self) -> None:
        self.revision += 1
        self.refiled |= {key: None for line in self.lines.values() for key in line.jobs}

    def set_group(self, key: GroupKey, group: Group | None) -> None:
        job = self._job(key)
        job.set_group(group)
        self._refile(job)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        for task, change in ((old, -1), (new, 1)):
            if task:
                tally(self._in_namespace, task.pod.namespace, change)
            if task and task.node and not task.pod.finished and (named := _own_queue(task)):
                tally(self._named, (task.pod.namespace, named), change)
        before = self.by_key.get(job_key(old)) if old and (old.pod.member.group or not old.node) else None
        if old and before:
            self._remove(before, old)
            if new is None and old.pod.finished:
                before.note_deleted(old)
        after = None
        if new and (new.pod.member.group or self._waits(new)):
            after = self._job(job_key(new))
            if after.remembers_members and after is not before and not new.node:
                after.note_created(new)
            self._add(after, new)
            self._refile(after)
        if before and before is not after:
            self._refile(before)

    def hold_changed(self, task: Task, hold: Hold | None) -> None:
        if job := self.by_key.get(job_key(task)):
            self.refiled[job.key] = None
            job.revision += 1
            if hold and task.uid in job.pending:
                job.holds[task.uid] = hold
            else:
                job.holds.pop(task.uid, None)

    def touch(self, task: Task) -> None:
        if job := self.by_key.get(job_key(task)):
            self.dirty[job.key] = job
            self.revision += 1

    def _group(self, key: GroupKey) -> Job | None:
        return self.by_key.get(key) or self._imagined.get(key)

    def _waits(self, task: Task) -> bool:
        return task.pending and self.is_ours(task) and not (task.pod.waiting and task.pod.waiting.gated)

    def _job(self, key: JobKey) -> Job:
        if key not in self.by_key:
            job = self.by_key[key] = self._between_pods.pop(key, Job(key, self._catalog))
            tally(self._in_namespace, key.namespace, 1)
            job.queue = job.charged_queue
        return self.by_key[key]

    def _add(self, job: Job, task: Task) -> None:
        job.was_ours = self.is_ours(task)
        if self._waits(task) and job.key not in self.set_aside:
            job.add(job.pending, task)
            self.lines.setdefault(job.queue, Line()).shapes[task.shape] += 1
        elif not self.is_ours(task):
            job.add(job.others, task)
        elif task.pod.finished:
            job.add(job.finished, task)
        else:
            job.add(job.placed if task.node and not task.pod.terminating else job.others, task)

    def _remove(self, job: Job, task: Task) -> None:
        if task.uid in job.pending:
            self._uncount(job.queue, task.shape)
        job.remove(task.uid)

    def _uncount(self, queue: str, shape: Shape) -> None:
        tally(self.lines[queue].shapes, shape, -1)

    def _refile(self, job: Job) -> None:
        self.revision += 1
        self.refiled[job.key] = None
        self.changes.note(job.key)
        old, job.queue = job.queue, job.charged_queue
        priority, job.filed_priority = job.filed_priority, job.priority
        if old != job.queue or priority != job.filed_priority:
            self.requeued.update(task.node for task in chain(job.placed.values(), job.others.values()))
            self.requeued.update(hold.task.node for hold in job.holds.values())
        if old != job.queue:
            for task in job.pending.values():
                self._uncount(old, task.shape)
                self.lines.setdefault(job.queue, Line()).shapes[task.shape] += 1
        self._unfile(job, old)
        if not (job.group or job.pending or job.placed or job.finished or job.others):
            del self.by_key[job.key]
            tally(self._in_namespace, job.key.namespace, -1)
            if job.remembers_members:
                self._between_pods[job.key] = job
            self.dirty.pop(job.key, None)
            return
        self.dirty[job.key] = job
        if job.pending:
            self.lines[job.queue].jobs[job.key] = job
            if job.is_barred:
                self.lines[job.queue].barred[job.key] = job
            if not (isinstance(job.key, Batch) and job.key.alone):
                self._teams.add(job.key)
        if job.is_group:
            self.groups.setdefault(job.queue, {})[job.key] = job
        self._note_revision(job.queue)

    def _unfile(self, job: Job, queue: str) -> None:
        self._teams.discard(job.key)
        if line := self.lines.get(queue):
            line.jobs.pop(job.key, None)
            line.barred.pop(job.key, None)
            if not line.shapes:
                del self.lines[queue]
        if queue in self.groups:
            self.groups[queue].pop(job.key, None)
            if not self.groups[queue]:
                del self.groups[queue]
        self._note_revision(queue)

    def _note_revision(self, queue: str) -> None:
        if queue in self.lines or queue in self.groups:
            self.revisions[queue] = self.revision
        else:
            self.revisions.pop(queue, None)


def _own_queue(task: Task) -> str:
    member = task.pod.member
    return member.bound_as.queue if member.bound_as else member.queue
