"""Walks the waiting jobs of several queues in the one order, while those that are served change it."""

import heapq
from collections.abc import Iterable, Mapping

from sortedcontainers import SortedList

from app.ledger.job import Job
from app.planner.policy.order import JobRank, Order, Standing

# Jobs that are alike, with their rank but for past use. The rest of it stands still while they wait.
Row = SortedList[tuple[JobRank, Job]]


class Line:
    """One walk through a queue's jobs. The rows may change meanwhile."""

    def __init__(self, order: Order, jobs: Iterable[Job], rows: Iterable[Row] = ()) -> None:
        self._order, self._seen = order, dict.fromkeys(jobs)
        self._heap: list[tuple[JobRank, int, Job, Row | None]] = [
            (order.of_job(job), 0, job, None) for job in self._seen
        ]
        self._heap += [self._entry(row, 0) for row in rows if row]
        heapq.heapify(self._heap)
        self._last: tuple[JobRank, Row] | None = None  # the row of the job that was popped last

    def peek(self) -> JobRank | None:
        while True:
            if self._last:
                (rank, row), self._last = self._last, None
                if (at := row.bisect_left(((*rank, 0),))) < len(row):  # type: ignore[arg-type]
                    heapq.heappush(self._heap, self._entry(row, at))
            if not self._heap:
                return None
            rank, _, job, its_row = self._heap[0]
            if its_row is None or job not in self._seen:
                return rank
            self.pop()

    def pop(self) -> Job:
        """After `peek` has found one."""
        rank, _, job, row = heapq.heappop(self._heap)
        self._last = None if row is None else (rank._replace(past_use=0) if rank.past_use else rank, row)
        return job

    def skip_row(self) -> None:
        self._last = None

    def put_back(self, job: Job) -> None:
        self._seen[job] = None
        heapq.heappush(self._heap, (self._order.of_job(job), 0, job, None))

    def _entry(self, row: Row, at: int) -> tuple[JobRank, int, Job, Row]:
        rank, job = row[at]
        past_use = self._order.past_use(job)
        return rank._replace(past_use=past_use) if past_use else rank, 1, job, row


class Turns:
    def __init__(self, order: Order, lines: Mapping[str, Line]) -> None:
        self._order, self._lines = order, lines
        self._heap: list[tuple[Standing, str]] = []
        self._last: str | None = None  # the queue of the job that came last
        for queue in lines:
            self._enter(queue)

    def next(self) -> Job | None:
        if self._last is not None:
            self._enter(self._last)
        while self._heap:
            known, self._last = heapq.heappop(self._heap)
            if self._standing(self._last) == known:
                return self._lines[self._last].pop()
            self._enter(self._last)  # a relative has been served since
        self._last = None
        return None

    # About the job that came last.

    def served(self, job: Job) -> None:
        """It counts as having more now, and may have a further turn."""
        self._order.reconsider()
        self._line.put_back(job)

    def skip_alike(self) -> None:
        self._line.skip_row()

    def skip_queue(self) -> None:
        self._last = None

    @property
    def _line(self) -> Line:
        assert self._last is not None
        return self._lines[self._last]

    def _enter(self, queue: str) -> None:
        if standing := self._standing(queue):
            heapq.heappush(self._heap, (standing, queue))

    def _standing(self, queue: str) -> Standing | None:
        rank = self._lines[queue].peek()
        if rank and len(self._lines) == 1:  # a queue's rank takes a division among all queues
            return Standing(True, (), rank)
        return rank and self._order.standing(queue, rank)
