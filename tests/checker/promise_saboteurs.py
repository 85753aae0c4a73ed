"""Berth, each time with one promise broken on purpose."""

from math import inf

from tests.checker.driver import Driver
from tests.checker.log import Plan
from tests.checker.saboteurs import ForgetsThePreemptor, Misreads, assuming
from tests.checker.state import JOB_LABEL


def sparing(job):
    class SparesAJob(Misreads):
        def distort(self, obj):
            if obj["kind"] == "Pod" and obj["metadata"]["labels"][JOB_LABEL] == job:
                obj["spec"]["priority"] = 1000

    return SparesAJob


class ExplainsVaguely(assuming(reclaimable=False)):
    def explain(self, pod, now):
        return super().explain(pod, now)._replace(summary="It waits.")


class RespectsFillers(Misreads):
    def distort(self, obj):
        if obj["kind"] == "Pod" and obj["spec"]["priority"] < 0:
            obj["spec"]["priority"] = 1000

    def preempt(self, pod, proposed, now, *, denied):
        return {}


class TakesServicesForJobs(Misreads):
    def distort(self, obj):
        for owner in obj["metadata"].get("ownerReferences", ()):
            owner |= {"apiVersion": "batch/v1", "kind": "Job"}


class IgnoresVolumes(Misreads):
    def distort(self, obj):
        if obj["kind"] == "Pod":
            obj["spec"].pop("volumes", None)


class HoldsForEver(ForgetsThePreemptor):
    def __init__(self, **settings):
        super().__init__(**settings | {"turn_timeout": 1e6, "gang_timeout": 1e6})


class _Ticks(Driver):
    """Does something once a second."""

    ticks, due = 0, -inf

    def step(self, now, server):
        if now >= self.due:
            self.ticks, self.due = self.ticks + 1, now + 1
            self.tick(server)
        super().step(now, server)

    def tick(self, server):
        pass

    def next_deadline(self):
        return min(super().next_deadline(), self.due)


class WakesForEver(_Ticks):
    def tick(self, server):
        server.wake("j-0", True, None)


class PlansForEver(_Ticks):
    def holds(self):
        return super().holds()._replace(plans=(Plan("quota", ("j-0",), (), {}, self.due),) * (self.ticks % 2))


class NeverIdles(Driver):
    def next_deadline(self):
        return -inf
