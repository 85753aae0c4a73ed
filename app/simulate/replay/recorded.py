"""Makes jobs of the runs that a scheduler has recorded, and says what it could not take as it was."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from app.report.words import count
from app.simulate.replay.history import Job


class RecordedRun(NamedTuple):
    where: str
    key: str  # the same for the runs of one job
    job: Job  # as if this run were all of it; its `gpus` are yet to be set
    devices: float
    start: float | None  # None if the file does not say
    is_running: bool


class Listed(NamedTuple):
    """What a file of jobs comes to."""

    jobs: list[tuple[str, Job]]  # each with the place where it stands
    notes: list[str]


def join_runs(runs: Iterable[RecordedRun], left_out: Counter[str]) -> Listed:
    """`left_out` counts the rows that gave no run, by the reason. More are added to it."""
    by_job: dict[str, dict[float, RecordedRun]] = {}
    for run in runs:
        if not run.devices:
            left_out["with no GPU"] += 1
            continue
        known, at = by_job.setdefault(run.key, {}), run.job.submit if run.start is None else run.start
        if at in known:  # two exports overlap, and the later one has seen more of the run
            left_out["for repeating a run"] += 1
            run = max(run, known[at], key=lambda each: each.job.duration)
        known[at] = run
    joined = [[known[at] for at in sorted(known)] for known in by_job.values()]
    listed = Listed([(runs[0].where, _job_of(runs)) for runs in joined], [])
    listed.notes.extend(f"{count(rows, 'row')} left out {why}" for why, rows in left_out.items())
    if resumed := [runs for runs in joined if len(runs) > 1]:
        listed.notes.append(
            f"{count(sum(map(len, resumed)), 'run')} joined into {count(len(resumed), 'job')}, "
            "each as long as its runs together"
        )
    if running := sum(runs[-1].is_running for runs in joined):
        listed.notes.append(f"{count(running, 'job')} still running, replayed for the time so far")
    sized = [(job, _longest(runs).devices) for (_, job), runs in zip(listed.jobs, joined, strict=True)]
    if shares := sum(job.gpus != devices for job, devices in sized):
        added = sum((job.gpus - devices) * job.duration for job, devices in sized)
        work = sum(devices * job.duration for job, devices in sized) or 1
        listed.notes.append(
            f"{count(shares, 'job')} with shares of a card, replayed with whole cards, "
            f"which adds {100 * added / work:.1f}% to all GPU time"
        )
    return listed


def _job_of(runs: Sequence[RecordedRun]) -> Job:
    model, last = _longest(runs), runs[-1]
    submit, duration = min(run.job.submit for run in runs), sum(run.job.duration for run in runs)
    real_delay = None if last.start is None else max(last.start + last.job.duration - submit - duration, 0)
    gpus = int(model.devices)
    if gpus != model.devices:
        pods = model.job.pods or 1
        gpus = pods * ceil(model.devices / pods)
    return model.job._replace(
        submit=submit, duration=duration, gpus=gpus, name=runs[0].job.name, real_delay=real_delay
    )


def _longest(runs: Sequence[RecordedRun]) -> RecordedRun:
    """Runs may differ in size or pool. This one stands for the job."""
    return max(runs, key=lambda run: run.job.duration)
