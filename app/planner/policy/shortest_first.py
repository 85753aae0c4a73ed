"""In a queue with shortestFirst, a job stands in line as if it had come later by the work that it asks for.

So short jobs pass it, but only those that come within that time, and no job starves.
"""

from app.ledger.job import Job
from app.planner.policy.harm import devices
from app.planner.view import View

_LONGEST = 72 * 3600
_PER_DEVICE_SECOND = 4


def handicap(view: View, job: Job) -> float:
    """In seconds. It grows with limit times devices, ever more slowly, and is longest for no limit."""
    pods = list(job.pending.values()) if job.is_gang else [job.first]
    limits = list(map(view.ledger.time_limits.trusted, pods))
    if not all(limits):
        return _LONGEST
    work = _PER_DEVICE_SECOND * max(limits) * devices(view, pods) * len(job.pending) / len(pods)
    return _LONGEST * work / (_LONGEST + work)
