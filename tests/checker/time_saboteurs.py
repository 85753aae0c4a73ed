"""Berth, each time with one fault about time put in on purpose."""

from tests.checker.driver import Driver
from tests.checker.saboteurs import Misreads
from tests.checker.state import JOB_LABEL
from tests.checker.time_limits import BOUND_LIMIT, MAINTENANCE, TIME_LIMIT


def misreading(job, *, metadata=None, spec=None, annotations=None):
    """These fields of that job's pods."""

    class MisreadsAJob(Misreads):
        def distort(self, obj):
            if obj["kind"] == "Pod" and obj["metadata"]["labels"][JOB_LABEL] == job:
                obj["metadata"] |= metadata or {}
                obj["metadata"]["annotations"] |= annotations or {}
                obj["spec"] |= spec or {}

    return MisreadsAJob


def taking_limit(job, seconds):
    return misreading(job, annotations={TIME_LIMIT: f"{seconds}s", BOUND_LIMIT: str(seconds)})


class IgnoresWindows(Misreads):
    def distort(self, obj):
        obj["metadata"].get("annotations", {}).pop(MAINTENANCE, None)


class KeepsWindowsForEver(Misreads):
    def distort(self, obj):
        if window := obj["metadata"].get("annotations", {}).get(MAINTENANCE):
            obj["metadata"]["annotations"][MAINTENANCE] = f"{window.partition('/')[0]}/2100-01-01T00:00:00Z"


class ForgetsWhoWasEnded(Driver):
    def __init__(self, **settings):
        super().__init__(**settings)
        self._ledger.time_limits.note_stop = lambda *_, **__: None


class TrustsEveryLimit(Driver):
    def __init__(self, **settings):
        super().__init__(**settings)
        self._ledger.time_limits.enforced = self._ledger.jobs.limit_of


class ReservesNothing(Driver):
    """As far as it says."""

    def holds(self):
        holds = super().holds()
        return holds._replace(plans=tuple(plan for plan in holds.plans if plan.phase != "reserved"))
