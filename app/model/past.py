"""What has run, as far as decisions and forecasts need it. Times are in seconds since 1970."""

from typing import NamedTuple


class PastRun(NamedTuple):
    """Of one pod."""

    job: str  # the same for a gang's pods, and for the pods that replace them
    namespace: str
    queue: str
    start: float
    end: float
    limit: float = 0  # in seconds; 0 for none
    completed: bool = True  # else it was evicted or preempted
    was_overdue: bool = False  # Berth evicted it for that


class PastUse(NamedTuple):
    """Device time around one moment, such as an hour's."""

    queue: str
    namespace: str
    at: float
    device_seconds: float
