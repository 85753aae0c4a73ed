"""Moves time from one event to the next, and plays each job's controller."""

import heapq
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from app.model.duration import read_duration
from app.model.queue import Queue
from app.planner.scheduler import Settings, Start
from app.simulate.replay.cluster import Cluster, ReplayError
from app.simulate.replay.history import History, Run

CHECKPOINT, RESTART = 1800, 60

_EPOCH = 1_800_000_000  # the planner's clock at second 0; in a record, a time of 0 means none
_LONGEST_IDLE = 86_400  # with jobs waiting, none running and none to come
_MOST_FRUITLESS = 10_000  # evictions in a row, with no checkpoint reached and no job ended


class Options(NamedTuple):
    """None leaves each queue's own setting, or the product's default."""

    yield_after: str | None = None  # Go's durations, as in a Queue
    min_runtime: str | None = None
    reserve_after: float | None = None
    evictions: bool = True
    shortest_first: bool | None = None
    reclaim_from_volcano: bool = False
    forecast: bool = False

    def applied_to(self, queue: Queue) -> Queue:
        if self.yield_after is not None:
            queue = replace(queue, yield_after=read_duration(self.yield_after))
        if self.min_runtime is not None:
            queue = replace(queue, min_runtime=read_duration(self.min_runtime))
        if self.shortest_first is not None:
            queue = replace(queue, shortest_first=self.shortest_first)
        return queue


@dataclass
class Result:
    delays: list[float]  # by job
    runs: list[Run] = field(default_factory=list)
    forecasts: dict[Run, Start] | None = None  # for the first run that each job had to wait for
    lost: float = 0  # GPU seconds since the victims' last checkpoints
    restarts: float = 0  # GPU seconds that were added to their work
    evictions: int = 0  # of jobs, not pods
    cpu_seconds: float = 0


@dataclass(slots=True)
class _Attempt:
    job: int
    number: int
    work: float  # seconds still to run
    gpus: dict[str, int]  # by pod
    nodes: dict[str, str] = field(default_factory=dict)  # of those that are bound
    start: float = inf
    forecast: Start | None = None


def replay(history: History, options: Options, report: Callable[[int], None] = lambda _: None) -> Result:
    """`report` is told how many jobs have ended."""
    began = time.process_time()
    result = _Timeline(history, options).play(report)
    result.runs.sort(key=lambda run: (run.start, run.job))
    result.cpu_seconds = time.process_time() - began
    return result


class _Timeline:
    def __init__(self, history: History, options: Options) -> None:
        self._jobs, self._coming = history.jobs, deque(history.arrivals)
        site = history.site
        self._queues = {team: options.applied_to(queue) for team, queue in site.queues.items()}
        settings = Settings(
            rest_from=10**9,  # time stands still while it plans
            reserve_after=Settings.reserve_after if options.reserve_after is None else options.reserve_after,
            evictions=options.evictions,
            reclaim_from_volcano=options.reclaim_from_volcano,
        )
        self._cluster = Cluster(site._replace(queues=self._queues), settings, self)
        self._attempts: dict[int, _Attempt] = {}  # of the jobs that wait or run
        self._by_pod: dict[str, _Attempt] = {}
        self._ends: list[tuple[float, int, int]] = []  # a heap, with the job and its attempt
        self._submitted: list[_Attempt] = []  # in this instant
        self._have_waited: set[int] = set()
        self._result = Result([0.0] * len(history.jobs), forecasts={} if options.forecast else None)
        self._now, self._ended, self._fruitless = 0.0, 0, 0

    def play(self, report: Callable[[int], None]) -> Result:
        deadline, busy_at = inf, 0.0
        while self._coming or self._attempts:
            event = min(self._next_end(), self._next_arrival())
            if event == inf and deadline > busy_at + _LONGEST_IDLE:
                why = self._cluster.refusal(next(iter(self._attempts[min(self._attempts)].gpus)))
                raise ReplayError(f"on an idle cluster, {self._unfinished()} would wait for ever ({why})")
            self._now = min(event, deadline)
            busy_at = self._now if event < inf else busy_at
            while self._next_end() <= self._now:
                self._finish(self._attempts[heapq.heappop(self._ends)[1]])
                report(self._ended)
            while self._next_arrival() <= self._now:
                job = self._coming.popleft()
                self._submit(job, 0, self._jobs[job].duration)
            try:
                deadline = self._cluster.settle(self._now + _EPOCH) - _EPOCH
            except ReplayError as error:
                raise ReplayError(f"at second {self._now:.0f}, {error}") from None
            self._forecast_the_new()
        return self._result

    def pod_bound(self, uid: str, node: str) -> None:
        attempt = self._by_pod[uid]
        attempt.nodes[uid] = node
        if len(attempt.nodes) == len(attempt.gpus):
            attempt.start = self._now
            heapq.heappush(self._ends, (self._now + attempt.work, attempt.job, attempt.number))

    def pods_evicted(self, uids: list[str]) -> None:
        """A job that loses one pod loses all."""
        for job in dict.fromkeys(self._by_pod[uid].job for uid in uids):
            attempt, gpus = self._attempts[job], self._jobs[job].gpus
            if attempt.start == inf:
                raise ReplayError(f"job {job} is evicted before all its pods have started")
            ran = round(self._now - attempt.start, 5)  # the planner's clock is coarser than ours
            kept = ran - ran % CHECKPOINT
            self._result.lost += (ran - kept) * gpus
            self._result.restarts += RESTART * gpus
            self._result.evictions += 1
            self._fruitless = 0 if kept else self._fruitless + 1
            if self._fruitless > _MOST_FRUITLESS:
                raise ReplayError(f"evictions do not end: {self._unfinished()} reach no checkpoint")
            self._stop(attempt)
            self._submit(job, attempt.number + 1, attempt.work - kept + RESTART)

    def _forecast_the_new(self) -> None:
        for attempt in self._submitted if self._result.forecasts is not None else ():
            waiting = next((uid for uid in attempt.gpus if uid not in attempt.nodes), None)
            if waiting and attempt.job not in self._have_waited:
                self._have_waited.add(attempt.job)
                if start := self._cluster.forecast(waiting):
                    attempt.forecast = Start(start.expected - _EPOCH, start.latest - _EPOCH)
        self._submitted.clear()

    def _next_arrival(self) -> float:
        return self._jobs[self._coming[0]].submit if self._coming else inf

    def _next_end(self) -> float:
        while self._ends:
            end, job, number = self._ends[0]
            if job in self._attempts and self._attempts[job].number == number:
                return end
            heapq.heappop(self._ends)  # it was evicted
        return inf

    def _submit(self, job: int, number: int, work: float) -> None:
        queue = self._queues[self._jobs[job].team].name
        pods = self._cluster.pods.created(job, number, self._jobs[job], queue, self._now + _EPOCH)
        attempt = self._attempts[job] = _Attempt(job, number, work, {task.uid: size for task, size in pods})
        self._submitted.append(attempt)
        for task, _ in pods:
            self._by_pod[task.uid] = attempt
            self._cluster.create(task)

    def _finish(self, attempt: _Attempt) -> None:
        job = self._jobs[attempt.job]
        self._result.delays[attempt.job] = attempt.start - job.submit + (attempt.work - job.duration)
        self._ended, self._fruitless = self._ended + 1, 0
        self._stop(attempt)

    def _stop(self, attempt: _Attempt) -> None:
        nodes = tuple((attempt.nodes[uid], gpus) for uid, gpus in attempt.gpus.items())
        self._result.runs.append(run := Run(attempt.job, attempt.start, self._now, nodes))
        if attempt.forecast and self._result.forecasts is not None:
            self._result.forecasts[run] = attempt.forecast
        self._cluster.delete(attempt.gpus)
        del self._attempts[attempt.job]
        for uid in attempt.gpus:
            del self._by_pod[uid]

    def _unfinished(self) -> str:
        first, others = min(self._attempts), len(self._attempts) - 1
        job = self._jobs[first]
        return f"job {job.name or first} of {job.team!r}" + (f" and {others} more" if others else "")
