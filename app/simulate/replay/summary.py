"""A replay's figures beside those of the two models. As a dict, this is what `--json` prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from app.simulate.replay.first_fit import first_fit
from app.simulate.replay.history import History
from app.simulate.replay.timeline import Result

LARGE = 8  # GPUs


@dataclass(frozen=True)
class Delays:
    """Means, in minutes. None for no jobs, and alone if some job is larger than its team's cluster."""

    jobs: int
    berth: float | None
    alone: float | None
    first_fit: float | None


@dataclass(frozen=True)
class Team(Delays):
    queue: str
    gpus: int
    worse_off: bool


@dataclass(frozen=True)
class Summary:
    teams: list[Team]
    all_jobs: Delays
    large_jobs: Delays
    teams_worse_off: int
    lost_percent: float
    restart_percent: float
    evictions: int
    cpu_seconds: float


def summarize(history: History, result: Result) -> Summary:
    jobs = history.jobs
    by_team: dict[str, list[int]] = {team: [] for team in history.teams}
    for number, job in enumerate(jobs):
        by_team[job.team].append(number)
    alone: dict[int, float] = {}
    for team, numbers in by_team.items():
        if all(jobs[n].gpus <= history.teams[team] for n in numbers):
            alone.update(
                zip(numbers, first_fit([jobs[n] for n in numbers], history.teams[team]), strict=True)
            )
    policies = (dict(enumerate(result.delays)), alone, dict(enumerate(first_fit(jobs, history.gpus))))

    def means(numbers: Sequence[int]) -> list[float | None]:
        return [
            fmean(delays[n] for n in numbers) / 60 if numbers and all(n in delays for n in numbers) else None
            for delays in policies
        ]

    def delays(numbers: Sequence[int]) -> Delays:
        return Delays(len(numbers), *(mean and round(mean, 3) for mean in means(numbers)))

    teams = [
        Team(
            **vars(delays(numbers)),
            queue=team,
            gpus=history.teams[team],
            worse_off=is_worse_off(*means(numbers)[:2]),
        )
        for team, numbers in by_team.items()
    ]
    work = sum(job.gpus * job.duration for job in jobs) or 1
    return Summary(
        teams,
        all_jobs=delays(range(len(jobs))),
        large_jobs=delays([n for n, job in enumerate(jobs) if job.gpus >= LARGE]),
        teams_worse_off=sum(team.worse_off for team in teams),
        lost_percent=round(100 * result.lost / work, 4),
        restart_percent=round(100 * result.restarts / work, 4),
        evictions=result.evictions,
        cpu_seconds=round(result.cpu_seconds, 1),
    )


def is_worse_off(shared: float | None, alone: float | None) -> bool:
    """By more than a tenth, and more than five minutes."""
    return shared is not None and alone is not None and shared > max(alone * 1.1, alone + 5)
