"""What is replayed, and what comes of it. Times are in seconds."""

from typing import NamedTuple

NODE_SIZE = 8


class Job(NamedTuple):
    submit: float
    duration: float
    gpus: int
    team: str
    limit: float = 0  # 0 for none


class History(NamedTuple):
    jobs: list[Job]  # a job's number is its place here
    teams: dict[str, int]  # the GPUs of each

    @property
    def gpus(self) -> int:
        return sum(self.teams.values())

    @property
    def arrivals(self) -> list[int]:
        """The jobs' numbers, by the time of submission."""
        return sorted(range(len(self.jobs)), key=lambda number: self.jobs[number].submit)


class Run(NamedTuple):
    """From a job's start to its end or eviction."""

    job: int
    start: float
    end: float
    nodes: tuple[tuple[str, int], ...]  # with the GPUs of each pod


def in_eights(gpus: int) -> list[int]:
    """The sizes of a job's pods, or of a cluster's nodes."""
    whole, rest = divmod(gpus, NODE_SIZE)
    return [NODE_SIZE] * whole + [rest] * bool(rest)
