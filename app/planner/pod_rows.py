"""A job's waiting pods in rows of like ones, so that trying ten thousand of them costs as much as one."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from app.ledger.job import Job, JobKey, TaskOrder, job_key, task_order
from app.ledger.ledger import Ledger
from app.ledger.pod_sets import sets_of
from app.ledger.records import Task
from app.model.topology import SubgroupPolicy

Row = Sequence[TaskOrder]


class Rows:
    """Of one job. A row is in the job's order."""

    def __init__(self, policies: tuple[SubgroupPolicy, ...]) -> None:
        self.policies = policies
        self.told_apart_by: dict[str, bool] = {}  # for each label key of its pods
        self.tasks: dict[str, Task] = {}
        self.changed: dict[str, None] = {}
        self._by_kind: dict[Hashable, list[TaskOrder]] = {}
        self._kinds: dict[str, Hashable] = {}

    def __iter__(self) -> Iterator[Row]:
        return iter(self._by_kind.values())

    def pods_of(self, row: Row) -> Iterator[Task]:
        return (self.tasks[place.uid] for place in row)

    def add(self, task: Task, kind: Hashable) -> None:
        insort(self._by_kind.setdefault(kind, []), task_order(task))
        self.tasks[task.uid], self._kinds[task.uid] = task, kind

    def discard(self, uid: str) -> None:
        if task := self.tasks.pop(uid, None):
            row = self._by_kind[kind := self._kinds.pop(uid)]
            del row[bisect_left(row, task_order(task))]
            if not row:
                del self._by_kind[kind]


class PodRows:
    """Pods are alike if they differ only in name, age, and labels that no rule or budget reads."""

    def __init__(self, ledger: Ledger, state_of: Callable[[Task], Hashable]) -> None:
        """`state_of` is what else must be the same."""
        self._ledger, self._state_of = ledger, state_of
        self._by_job: dict[JobKey, Rows] = {}
        ledger.indexes.append(self)
        ledger.job_indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if not self._by_job:
            return
        if new and new.pending and (rows := self._by_job.get(job_key(new))):
            rows.changed[new.uid] = None
        if old and (rows := self._by_job.get(key := job_key(old))):
            if not (new and new.pending and job_key(new) == key):
                rows.changed.pop(old.uid, None)
                rows.discard(old.uid)
            if not rows.tasks:
                del self._by_job[key]

    def of(self, job: Job, *pods: Mapping[str, Task]) -> Rows:
        """`pods` are the job's, as the ledger has them now."""
        if sum(map(len, pods)) <= 1:  # as for most jobs, so nothing is kept or worked out
            alone = Rows(job.policies)
            for task in (task for each in pods for task in each.values()):
                alone.add(task, None)
            return alone
        rows = self._by_job.get(job.key)
        if rows and rows.policies == job.policies and not self._ignores_a_label(job, rows):
            self._file(rows, job, rows.changed, pods)
            rows.changed = {}
            if len(rows.tasks) == sum(map(len, pods)):  # else the job has been set aside, or put back
                return rows
        rows = self._by_job[job.key] = Rows(job.policies)
        self._file(rows, job, [uid for each in pods for uid in each], pods)
        return rows

    def _ignores_a_label(self, job: Job, rows: Rows) -> bool:
        return any(self._is_read(job, key) for key, counts in rows.told_apart_by.items() if not counts)

    def _is_read(self, job: Job, key: str) -> bool:
        census, budgets = self._ledger.census, self._ledger.catalog.budget_keys(job.key.namespace)
        return key in census.repelling.keys or key in census.awaiting.keys or key in budgets

    def _file(self, rows: Rows, job: Job, uids: Iterable[str], pods: Sequence[Mapping[str, Task]]) -> None:
        counts = rows.told_apart_by
        for uid in uids:
            rows.discard(uid)
            for task in (each[uid] for each in pods if uid in each):
                pod = task.pod
                counts |= {key: self._is_read(job, key) for key, _ in pod.labels if key not in counts}
                labels = tuple(label for label in pod.labels if counts[label[0]])
                asks = (task.shape, pod.member, pod.priority, pod.rules, labels, *sets_of(pod, job.group))
                rows.add(task, (asks, self._state_of(task)))


class PodLine:
    """One walk through a job's pods, in its order. The rows may change meanwhile."""

    def __init__(self, tasks: Mapping[str, Task], rows: Iterable[Row], apart: Iterable[str] = ()) -> None:
        """Those `apart` get a turn whatever their row does, and do not speak for it."""
        self._tasks, self._apart = tasks, set(apart)
        all_rows = (*rows, *([task_order(tasks[uid])] for uid in self._apart))
        self._heap = [(row[0], number, row) for number, row in enumerate(all_rows) if row]
        heapq.heapify(self._heap)
        self._last: tuple[TaskOrder, int, Row] | None = None

    def __iter__(self) -> Iterator[Task]:
        seen = None
        while self._heap:
            place, number, row = self._last = heapq.heappop(self._heap)
            if place != seen and place.uid in self._tasks:
                yield self._tasks[place.uid]
            seen = place
            if following := self._following():
                heapq.heappush(self._heap, (following, number, row))

    # About the pod that came last.

    def skip_alike(self) -> None:
        if self._last and self._last[0].uid not in self._apart:
            self._last = None

    def next_alike(self) -> Task | None:
        return self._tasks.get(following.uid) if (following := self._following()) else None

    def _following(self) -> TaskOrder | None:
        if self._last is None:
            return None
        place, _, row = self._last
        return row[at] if (at := bisect_right(row, place)) < len(row) else None
