"""Why a pod ended, as far as the pod itself says."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from app.ledger.ended import CLOCK_SKEW
from app.model.scalars import read_time
from app.model.shared import Json


class Outcome(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"
    EVICTED = "evicted"
    PREEMPTED = "preempted"  # by kube-scheduler itself
    UNKNOWN = "unknown"


DISRUPTED = (Outcome.EVICTED, Outcome.PREEMPTED)


class Evidence(IntEnum):
    """Replicas hear of one ending in several ways, and in any order. The best evidence stands."""

    NONE = 0
    GONE = 1
    DELETION = 2
    CONDITION = 3
    WITNESS = 4  # this replica evicted the pod, or was asked about its preemption
    EXIT = 5  # it had ended by itself before anybody told it to


class Ending(NamedTuple):
    outcome: str
    reason: str  # one word: Kubernetes' own, or the cause of Berth's eviction
    why: str
    evidence: int


NO_ENDING = Ending(Outcome.RUNNING, "", "", Evidence.NONE)
VANISHED = Ending(Outcome.UNKNOWN, "", "it went while Berth was not watching", Evidence.GONE)

_EVICTORS = {
    "EvictionByEvictionAPI": "it was evicted through the Eviction API, as by a drain",
    "DeletionByTaintManager": "it was evicted for a NoExecute taint on its node",
    "DeletionByPodGC": "it was removed because its node had gone",
    "TerminationByKubelet": "its kubelet evicted it",
}


class Stop(NamedTuple):
    ending: Ending
    told_at: float | None  # when it was told to end
    exited_at: float | None  # when its last container did


def has_finished(pod: Json) -> bool:
    status = pod.get("status")
    return isinstance(status, dict) and status.get("phase") in ("Succeeded", "Failed")


def is_ending(pod: Json) -> bool:
    """Whether it is terminating, or has finished."""
    return bool(pod["metadata"].get("deletionTimestamp")) or has_finished(pod)


def read_stop(pod: Json) -> Stop:
    """Of a pod that is ending, or has been deleted."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    deadline = read_time(metadata.get("deletionTimestamp"))
    told_at = deadline and deadline - (metadata.get("deletionGracePeriodSeconds") or 0)
    exits = _exits(status) if has_finished(pod) else []
    exited_at = max((read_time(each.get("finishedAt")) or 0 for _, each in exits), default=0) or None
    # A pod that is told to end finishes too, as Succeeded or Failed, which then says nothing of its work.
    by_itself = has_finished(pod) and (not told_at or (exited_at or told_at) < told_at - CLOCK_SKEW)
    if by_itself and status["phase"] == "Succeeded":
        ending = Ending(Outcome.SUCCEEDED, "", "it succeeded", Evidence.EXIT)
    elif disruption := _disruption(status):
        ending = disruption
    elif by_itself:
        ending = _failure(status, exits)
    else:
        ending = Ending(Outcome.DELETED, "", "it was deleted", Evidence.DELETION)
    return Stop(ending, told_at, exited_at)


def _exits(status: Json) -> list[tuple[str, Json]]:
    """By container."""
    containers = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    states = ((each.get("name") or "", each.get("state") or {}) for each in containers)
    return [(name, state["terminated"]) for name, state in states if state.get("terminated")]


def _disruption(status: Json) -> Ending | None:
    for condition in status.get("conditions") or ():
        if condition.get("type") == "DisruptionTarget" and condition.get("status") == "True":
            reason, message = condition.get("reason") or "", condition.get("message") or ""
            if reason == "PreemptionByScheduler":
                why = "kube-scheduler preempted it for a pod of higher priority"
                return Ending(Outcome.PREEMPTED, reason, why, Evidence.CONDITION)
            why = _EVICTORS.get(reason, f"it was evicted ({reason})")
            says_more = reason == "TerminationByKubelet" or reason not in _EVICTORS
            return Ending(Outcome.EVICTED, reason, _with(why, message * says_more), Evidence.CONDITION)
    if status.get("reason") == "Evicted":
        why = _with(_EVICTORS["TerminationByKubelet"], status.get("message"))
        return Ending(Outcome.EVICTED, "Evicted", why, Evidence.CONDITION)
    return None


def _failure(status: Json, exits: list[tuple[str, Json]]) -> Ending:
    failed = [(name, each) for name, each in exits if each.get("exitCode")]
    if reason := status.get("reason"):
        detail = status.get("message")
    elif failed:
        name, first = min(failed, key=lambda found: found[1].get("finishedAt") or "")
        reason, detail = first.get("reason") or "Error", f"container {name} exited with {first['exitCode']}"
    else:
        return Ending(Outcome.FAILED, "", _with("it failed", status.get("message")), Evidence.EXIT)
    return Ending(Outcome.FAILED, reason, _with(f"it failed with {reason}", detail), Evidence.EXIT)


def _with(words: str, detail: str | None) -> str:
    return f"{words}: {detail.strip().removesuffix('.')}" if detail else words
