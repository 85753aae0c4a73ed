"""In a queue with shortestFirst, a job stands in line as if it had come later by the work that it asks for.

So short jobs pass it, but only those that come within that time, and no job starves.
"""

from math import sqrt

from app.ledger.job import Job
from app.planner.policy.harm import devices
from app.planner.view import View

_HOUR = 3600
_LONGEST = 7 * 24 * _HOUR
_FOR_A_DEVICE_HOUR = 6 * _HOUR


def handicap(view: View, job: Job) -> float:
    """In seconds. It grows with limit times devices, ever more slowly, and is longest for no limit."""
    pods = list(job.pending.values()) if job.is_gang else [job.first]
    limits = list(map(view.ledger.time_limits.trusted, pods))
    if not all(limits):
        return _LONGEST
    device_hours = max(limits) / _HOUR * devices(view, pods) * len(job.pending) / len(pods)
    # Jobs ask for anything from minutes to years of device time, and the root keeps all of them apart.
    unbounded = _FOR_A_DEVICE_HOUR * sqrt(device_hours)
    return _LONGEST * unbounded / (_LONGEST + unbounded)
