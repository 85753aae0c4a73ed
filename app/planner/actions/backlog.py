"""Each queue's waiting jobs in the fair order, kept so that thousands of like jobs cost as much as one."""

import heapq
from collections.abc import Hashable, Iterable

from sortedcontainers import SortedList

from app.ledger.job import Job, JobKey
from app.model.pod_rules import NO_POD_RULES
from app.planner.context import Context
from app.planner.policy.order import Rank, rank_of_job

Row = SortedList[tuple[Rank, Job]]  # jobs that are alike, and whose rank stands still while they wait


class Line:
    """One walk through a queue's jobs. The backlog may change meanwhile."""

    def __init__(self, context: Context, jobs: Iterable[Job], rows: Iterable[Row] = ()) -> None:
        self._context = context
        context.usage.catch_up()
        self._seen = dict.fromkeys(jobs)
        self._heap: list[tuple[Rank, int, Job, Row | None]] = [
            (rank_of_job(context, job), 0, job, None) for job in self._seen
        ]
        self._heap += [(row[0][0], 1, row[0][1], row) for row in rows if row]
        heapq.heapify(self._heap)
        self._last: tuple[Rank, Row] | None = None

    def pop(self) -> Job | None:
        while True:
            if self._last:
                (rank, row), self._last = self._last, None
                if (at := row.bisect_left(((*rank, 0),))) < len(row):  # type: ignore[arg-type]
                    heapq.heappush(self._heap, (row[at][0], 1, row[at][1], row))
            if not self._heap:
                return None
            rank, _, job, its_row = heapq.heappop(self._heap)
            self._last = None if its_row is None else (rank, its_row)
            if its_row is None or job not in self._seen:
                return job

    def skip_alike(self) -> None:
        """Those that are like the last one would fare no better."""
        self._last = None

    def put_back(self, job: Job) -> None:
        self._context.usage.catch_up()
        self._seen[job] = None
        heapq.heappush(self._heap, (rank_of_job(self._context, job), 0, job, None))


class Backlog:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger
        self._rows: dict[str, dict[Hashable, Row]] = {}
        self._others: dict[str, dict[JobKey, Job]] = {}
        self._filed: dict[JobKey, tuple[str, Hashable, tuple[Rank, Job] | None]] = {}
        self._tree: object = None

    def line(self, queue: str) -> Line:
        self.catch_up()
        planned = (plan.workload.job for plan in self._context.plans.waiting.values())
        others = [*self._others.get(queue, {}).values(), *(job for job in planned if job.queue == queue)]
        return Line(self._context, others, self._rows.get(queue, {}).values())

    def groups(self, queue: str) -> list[Job]:
        self.catch_up()
        return [job for job in self._others.get(queue, {}).values() if job.is_group]

    def catch_up(self) -> None:
        jobs = self._ledger.jobs
        changed, jobs.refiled = jobs.refiled, {}
        if self._tree is not self._ledger.catalog.tree:  # the order depends on yieldAfter
            self._tree = self._ledger.catalog.tree
            changed |= dict.fromkeys(self._filed)
        self._context.usage.catch_up()
        for key in changed:
            self._remove(key)
            if (job := jobs.by_key.get(key)) and job.pending:
                self._add(job)

    def _add(self, job: Job) -> None:
        if (likeness := self._likeness(job)) is None:
            self._others.setdefault(job.queue, {})[job.key] = job
            self._filed[job.key] = (job.queue, None, None)
        else:
            entry = (rank_of_job(self._context, job), job)
            self._rows.setdefault(job.queue, {}).setdefault(likeness, SortedList()).add(entry)
            self._filed[job.key] = (job.queue, likeness, entry)

    def _remove(self, key: JobKey) -> None:
        if key not in self._filed:
            return
        queue, likeness, entry = self._filed.pop(key)
        if entry is None:
            del self._others[queue][key]
            return
        self._rows[queue][likeness].remove(entry)
        if not self._rows[queue][likeness]:
            del self._rows[queue][likeness]

    def _likeness(self, job: Job) -> Hashable:
        """Only for a lone pod that has nothing of its own to it. Others are ranked and tried one by one."""
        if job.is_group or len(job.pending) > 1 or job.holds or job.key in self._context.usage.by_job:
            return None
        (task,) = job.pending.values()
        pod, member = task.pod, task.pod.member
        if (
            pod.rules is not NO_POD_RULES
            or member.topology
            or task.shape.unjudged
            or (pod.waiting and pod.waiting.nominated)
        ):
            return None
        return job.priority, task.shape, member.preemptable, member.preempts, member.critical
