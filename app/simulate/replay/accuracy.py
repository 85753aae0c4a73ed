"""How a replay's forecasts turned out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from app.planner.scheduler import Start
from app.simulate.replay.history import Job, Run

LONG_WAIT = 600  # seconds; forecasts are judged on the jobs that wait longer for their first start


@dataclass(frozen=True)
class Accuracy:
    """A job with no forecast counts as a miss. None stands for no jobs."""

    jobs: int
    without_forecast: int
    within_factor_of_two_percent: float | None
    latest_held_percent: float | None
    latest_over_wait: float | None  # the median


def accuracy(jobs: Sequence[Job], runs: Sequence[Run], forecasts: Mapping[Run, Start]) -> Accuracy:
    """`runs` are in the order of their starts."""
    firsts = {run.job: run for run in reversed(runs)}
    long = [run for run in firsts.values() if run.start - jobs[run.job].submit > LONG_WAIT]
    expected, latest = [], []  # over the real wait
    for run in long:
        if forecast := forecasts.get(run):
            submit = jobs[run.job].submit
            expected.append((forecast.expected - submit) / (run.start - submit))
            latest.append((forecast.latest - submit) / (run.start - submit))

    def percent(hits: int) -> float | None:
        return round(100 * hits / len(long), 1) if long else None

    return Accuracy(
        jobs=len(long),
        without_forecast=len(long) - len(expected),
        within_factor_of_two_percent=percent(sum(0.5 <= ratio <= 2 for ratio in expected)),
        latest_held_percent=percent(sum(ratio >= 1 for ratio in latest)),
        latest_over_wait=round(median(latest), 2) if latest else None,
    )
