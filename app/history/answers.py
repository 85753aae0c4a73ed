"""What can be asked of the history, and what it answers."""

from typing import NamedTuple

from typing_extensions import TypedDict

from app.history.endings import Outcome
from app.history.periods import Period, gaps_in
from app.history.runs import Run
from app.model.scalars import write_time

_MOST_GAPS = 200  # the latest
_AS_GOOD_AS_NOW = 15  # seconds; a replica that has no news tells the store less often that it watches


class RunQuery(NamedTuple):
    period: Period  # runs that were going at any time in it
    namespace: str = ""
    queues: tuple[str, ...] = ()
    limit: int = 1000
    oldest_first: bool = False
    after: tuple[int, str] | None = None  # the start and the id of the last run of the page before


class Gap(TypedDict):
    start: str
    end: str


class Knowledge(TypedDict):
    since: str  # what was asked for, or else from when Berth knows
    until: str
    gaps: list[Gap]  # in which nobody watched, or whose news the store lacks
    store: str  # memory, sqlite or postgresql
    problem: str | None  # why the store is behind


class RunAnswer(TypedDict):
    id: str
    job: str
    namespace: str
    name: str
    owner: str
    queue: str
    pool: str
    nodes: list[str]
    priority: int
    pods: int
    gpus: float
    cpu: float
    limit: int | None
    submit: str
    start: str
    end: str | None
    endIsExact: bool  # else nobody saw it end, and `end` is the last time that it was known to run
    wait: int
    duration: int
    outcome: str
    reason: str
    why: str


class HistoryAnswer(Knowledge):
    runs: list[RunAnswer]
    omits: str | None  # which runs are not listed, if any
    next: str | None  # for `after`, if there are more


class UsageRow(TypedDict, total=False):
    queue: str
    namespace: str
    pool: str
    resource: str
    deviceHours: float


class UsageAnswer(Knowledge):
    rows: list[UsageRow]


class Known(NamedTuple):
    """The part of a period of which the store can speak."""

    period: Period
    gaps: list[Period]
    watched_until: int  # runs that have no end were still going then


def known_of(asked: Period, watches: list[Period], now: int) -> Known:
    first, last = (watches[0].start, watches[-1].end) if watches else (now, now)
    until = min(asked.end, last if now - last <= _AS_GOOD_AS_NOW else now)
    since = max(asked.start, first)
    period = Period(since, max(since, until))
    return Known(period, gaps_in(period, watches), last)


def knowledge(known: Known, store: str, problem: str) -> Knowledge:
    return {
        "since": write_time(known.period.start),
        "until": write_time(known.period.end),
        "gaps": [
            {"start": write_time(start), "end": write_time(end)} for start, end in known.gaps[-_MOST_GAPS:]
        ],
        "store": store,
        "problem": problem or None,
    }


def run_answer(run: Run, watched_until: int) -> RunAnswer:
    has_ended = run.end is not None
    return {
        "id": run.id,
        "job": run.job,
        "namespace": run.namespace,
        "name": run.name,
        "owner": run.owner,
        "queue": run.queue,
        "pool": run.pool,
        "nodes": run.nodes.split(),
        "priority": run.priority,
        "pods": run.pods,
        "gpus": run.gpus,
        "cpu": run.cpu,
        "limit": run.limit or None,
        "submit": write_time(run.submit),
        "start": write_time(run.start),
        "end": None if run.end is None else write_time(run.end),
        "endIsExact": run.is_exact,
        "wait": run.start - run.submit,
        "duration": max((watched_until if run.end is None else run.end) - run.start, 0),
        "outcome": run.outcome if has_ended else Outcome.RUNNING,
        "reason": run.reason if has_ended else "",
        "why": run.why if has_ended else "",
    }
