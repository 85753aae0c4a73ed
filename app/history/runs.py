"""A run: the stays of a gang's pods that ran together, or of one other pod."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from app.history.endings import DISRUPTED, Outcome
from app.history.stays import Stay

_MOST_NODES = 32
_COMES_BACK_WITHIN = 3600  # a Job's controller may take minutes to make the next pod
_LEEWAY = 2  # seconds between things that Berth does at once, such as binding or evicting a gang


class Run(NamedTuple):
    id: str  # the UID of its first pod
    job: str  # the id of the first run of a job that was evicted and came back, and otherwise its own
    lineage: str
    gang_key: str
    namespace: str
    name: str
    owner: str
    queue: str
    pool: str
    nodes: str  # the first few, with blanks between them
    priority: int
    pods: int  # the most at any one time, as for `gpus` and `cpu`
    gpus: float
    cpu: float
    limit: int
    submit: int
    start: int
    stopped: int | None
    end: int | None
    is_exact: bool
    outcome: str  # set once all its pods have stopped, which may be before `end`
    reason: str
    why: str
    is_resumed: bool = False  # a later run goes on with its job


def ran_together(one: Stay, other: Stay) -> bool:
    """Members that start while the last ones are shutting down are a new run."""
    first, second = sorted((one, other), key=lambda stay: (stay.start, stay.stopped or inf))
    if first.stopped is None or second.start < first.stopped:
        return True
    if not _is_bound_with(second, first):
        return False
    # The first has stopped at once. A pod that was made in that same second may be its replacement.
    if first.told_at is not None and second.submit >= first.told_at:
        return second.told_at is not None and second.told_at <= first.told_at + _LEEWAY
    return True


def _is_bound_with(stay: Stay, first: Stay) -> bool:
    """A gang's Bindings do not all fall into the same second."""
    return stay.submit <= first.start and stay.start <= first.start + _LEEWAY


def run_of(stays: Sequence[Stay], before: Run | None = None) -> Run:
    """`before` is what the store has of it, which may know of members that it no longer keeps."""
    first = min(stays, key=lambda stay: (stay.start, stay.uid))
    main = max(stays, key=lambda stay: stay.gpus)  # a launcher may run in another pool
    stopped, end = _last([stay.stopped for stay in stays]), _last([stay.end for stay in stays])
    decisive = None if stopped is None else _decisive(stays)
    why = decisive.why if decisive else ""
    if decisive and any(stay.why != why for stay in stays):
        why = f"{decisive.name}: {why}"
    spans = [(first.start if _is_bound_with(stay, first) else stay.start, stay.stopped) for stay in stays]
    charged = [
        span if stay.charged_since == stay.start else (stay.charged_since, stay.stopped)
        for stay, span in zip(stays, spans, strict=True)
    ]
    return Run(
        id=first.run,
        job=before.job if before else first.run,
        lineage=first.lineage,
        gang_key=first.gang_key,
        namespace=first.namespace,
        name=first.gang or first.name,
        owner=main.owner,
        queue=first.queue,
        pool=main.pool,
        nodes=" ".join(sorted({stay.node for stay in stays})[:_MOST_NODES]),
        priority=max(stay.priority for stay in stays),
        pods=max(int(_peak(spans, [1] * len(stays))), before.pods if before else 0),
        gpus=max(_peak(charged, [stay.gpus for stay in stays]), before.gpus if before else 0),
        cpu=max(_peak(spans, [stay.cpu for stay in stays]), before.cpu if before else 0),
        limit=max(stay.limit for stay in stays) if all(stay.limit for stay in stays) else 0,
        submit=min(each.submit for each in (*stays, before or first)),
        start=min(first.start, (before or first).start),
        stopped=stopped,
        end=end,
        is_exact=all(stay.is_exact for stay in stays),
        outcome=decisive.outcome if decisive else Outcome.RUNNING,
        reason=decisive.reason if decisive else "",
        why=why,
        is_resumed=before.is_resumed if before else False,
    )


def resumes(run: Run, earlier: Run) -> bool:
    """Whether it takes the place of an evicted run of the same lineage."""
    if (
        earlier.outcome not in DISRUPTED
        or earlier.is_resumed
        or earlier.stopped is None
        or run.id == earlier.id
    ):
        return False
    # A plain Job's pod that was waiting already is more work, and not the same work again.
    if not run.gang_key and run.submit <= earlier.submit:
        return False
    came = run.start if run.gang_key else run.submit
    is_later = earlier.start <= run.start and came >= earlier.stopped - _LEEWAY
    return is_later and run.submit <= (earlier.end or inf) + _COMES_BACK_WITHIN


def _last(times: list[int | None]) -> int | None:
    return None if None in times else max(time or 0 for time in times)


def _peak(spans: Sequence[tuple[int, int | None]], amounts: Sequence[float]) -> float:
    """Within one second, a pod that stops goes before one that starts, unless it has itself just started."""
    changes = []
    for (start, stopped), amount in zip(spans, amounts, strict=True):
        changes.append((start, 1, amount))
        if stopped is not None:
            changes.append((max(stopped, start), 2 if stopped <= start else 0, -amount))
    total = peak = 0.0
    for *_, change in sorted(changes):
        total += change
        peak = max(peak, total)
    return round(peak, 6)


def _decisive(stays: Sequence[Stay]) -> Stay:
    """The member whose ending is the run's: the first that went wrong, and that the gang did not outlive."""
    newest = max(stays, key=lambda stay: (stay.submit, stay.start))
    in_order = sorted(stays, key=lambda stay: (stay.stopped or 0, -stay.evidence, stay.name))
    unreplaced = [s for s in in_order if s.start >= newest.start or (s.stopped or 0) > newest.submit]
    succeeded = [stay for stay in unreplaced if stay.outcome == Outcome.SUCCEEDED]
    for stay in unreplaced:
        is_outlived = bool(succeeded) and (succeeded[-1].stopped or 0) > (stay.stopped or 0)
        if stay.outcome == Outcome.FAILED or (stay.outcome in DISRUPTED and not is_outlived):
            return stay
    unknown = [stay for stay in unreplaced if stay.outcome == Outcome.UNKNOWN]
    return (unknown or succeeded or unreplaced)[-1]  # a launcher succeeds, and its workers are then deleted
