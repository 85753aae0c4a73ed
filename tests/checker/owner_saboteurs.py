"""Berth, each time with one fault about owners put in on purpose."""

from tests.checker.driver import Driver
from tests.checker.owner_manifests import GANG
from tests.checker.saboteurs import Misreads


def saying(word):
    """Of every pod, whether it is in a gang."""

    class RewritesTheAnnotation(Misreads):
        def distort(self, obj):
            if obj["kind"] == "Pod":
                obj["metadata"]["annotations"][GANG] = word

    return RewritesTheAnnotation


def waiting_for_late_members(seconds):
    class HasAnotherDeadline(Driver):
        def __init__(self, **settings):
            super().__init__(**settings, late_members_timeout=seconds)

    return HasAnotherDeadline


def without(field, kind):
    """Of the spec."""

    class DropsAField(Misreads):
        def distort(self, obj):
            if obj["kind"] == kind:
                obj["spec"].pop(field, None)

    return DropsAField


def unlabelled(key):
    class DropsALabel(Misreads):
        def distort(self, obj):
            obj["metadata"].get("labels", {}).pop(key, None)

    return DropsALabel


class TakesWorkersForLeaders(Misreads):
    def distort(self, obj):
        if obj["kind"] == "LeaderWorkerSet":
            group = obj["spec"]["leaderWorkerTemplate"]
            group["workerTemplate"] = group["leaderTemplate"]


class SeesOneJob(Misreads):
    def distort(self, obj):
        for owner in obj["metadata"].get("ownerReferences", ()):
            owner |= {"name": "one", "uid": "one"}
