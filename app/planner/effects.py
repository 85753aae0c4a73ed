"""What the planner asks its caller to do, and what it is told of the result."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from app.ledger.records import Task
from app.planner.search.workload import WorkloadKey


class Cause(StrEnum):
    PREEMPTION = "preemption"
    RECLAIM = "reclaim"
    BACKFILL = "backfill"
    YIELD = "yield"
    OVERDUE = "overdue"
    DEFRAGMENT = "defragment"
    SHORT_GANG = "short_gang"


class Victim(NamedTuple):
    task: Task
    cause: Cause
    why: str


class Wake(NamedTuple):
    """One patch on a pod."""

    task: Task
    retry: bool  # kube-scheduler is to try it again
    nominate: str | None = None  # a node; empty clears our nomination


class Ungate(NamedTuple):
    """Its queue's limits admit the pod, so our scheduling gate comes off."""

    task: Task


class Evict(NamedTuple):
    """All of the victims go, or none."""

    preemptors: list[Task]  # on the nodes that they are to have
    victims: list[Victim]
    plan: WorkloadKey | None = None

    @property
    def pods(self) -> list[Task]:
        """The preemptors that exist."""
        return [task for task in self.preemptors if not task.pod.is_expected]


class Outcome(NamedTuple):
    error: str = ""  # empty for a success
    denied: bool = False  # the API server will not take this Binding, or this nomination
    evicted: Collection[str] = ()
    refused: Collection[str] = ()  # victims that the API server would not evict
