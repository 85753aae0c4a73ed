"""The fair order: which waiting job is served next."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from app.ledger.jobs import Job, JobKey
from app.ledger.ledger import Ledger
from app.ledger.usage import Usage
from app.policy.batch.shares import Dues, Shares, fullness

Rank = tuple[float, ...]


class Order:
    def __init__(self, ledger: Ledger, usage: Usage, shares: Shares) -> None:
        self._ledger, self._usage, self._shares = ledger, usage, shares

    def of_queue(self, name: str, dues: Dues) -> Rank:
        """Priority, then how much of its share it has."""
        self._usage.catch_up()
        used = self._usage.accounts[name].lasting()
        return (-self._ledger.catalog.queues[name].priority, fullness(used, dues.by_queue[name]))

    def of_job(self, job: Job) -> Rank:
        """Priority, then gangs that are partly running, then dominant share, then age."""
        used = self._usage.by_job.get(job.key)
        share = fullness(used, self._usage.capacity) if used else 0
        return (-job.priority, not (job.placed and job.is_forming), share, job.waiting_since)

    def walk(
        self,
        waiting: Mapping[str, Iterable[Job]],
        serve: Callable[[Job], bool],
        worth_trying: Callable[[str], bool],
    ) -> None:
        """Serves one job at a time and ranks it again, until `serve` has said no to each."""
        dues = self._shares.dues() if len(waiting) > 1 else None
        turns = {name: self._turns(jobs, serve) for name, jobs in waiting.items()}
        queues = [(self.of_queue(name, dues) if dues else (), name) for name in waiting]
        heapq.heapify(queues)
        while queues:
            _, name = heapq.heappop(queues)
            if worth_trying(name) and next(turns[name], False):
                heapq.heappush(queues, (self.of_queue(name, dues) if dues else (), name))

    def jobs(self, queue: str, among: Container[JobKey] | None = None) -> list[Job]:
        self._usage.catch_up()
        line = self._ledger.jobs.lines.get(queue)
        chosen = (job for key, job in (line.jobs if line else {}).items() if among is None or key in among)
        return sorted(chosen, key=lambda job: (self.of_job(job), job.serial))

    def _turns(self, jobs: Iterable[Job], serve: Callable[[Job], bool]) -> Iterator[bool]:
        jobs = list(jobs)
        if len(jobs) == 1:
            while serve(jobs[0]):
                yield True
            return
        self._usage.catch_up()
        line = [(self.of_job(job), job.serial, job) for job in jobs]
        heapq.heapify(line)
        while line:
            _, serial, job = heapq.heappop(line)
            if serve(job):
                self._usage.catch_up()
                heapq.heappush(line, (self.of_job(job), serial, job))
                yield True
