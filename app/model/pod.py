from dataclasses import dataclass
from sys import intern

from app.model.membership import Membership, read_membership
from app.model.pod_rules import NO_POD_RULES, PodRules
from app.model.scalars import go_int, read_time
from app.model.shared import Json, shared

NOMINATED = "kube-berth.io/nominated"


@dataclass(frozen=True, slots=True)
class Waiting:
    """What matters only until a pod is bound."""

    version: int = 0  # resourceVersion
    gated: bool = False
    refusal: str | None = None  # the message of PodScheduled=False
    nominated: str = ""
    nominated_by_us: bool = False


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    namespace: str
    name: str
    scheduler: str
    phase: str
    terminating: bool
    deleted_at: float  # when a terminating pod's grace period ends
    priority: int
    created: float
    started: float  # when it was bound, or else created
    waiting: Waiting | None
    member: Membership
    labels: tuple[tuple[str, str], ...]
    rules: PodRules = NO_POD_RULES

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def version(self) -> int:
        """0 once the pod is bound: keeping it would make every status update a change."""
        return self.waiting.version if self.waiting else 0

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def read_pod(obj: Json, rules: PodRules = NO_POD_RULES) -> Pod:
    metadata, spec, status = obj.get("metadata") or {}, obj.get("spec") or {}, obj.get("status") or {}
    created = read_time(metadata.get("creationTimestamp")) or 0.0
    return Pod(
        uid=metadata.get("uid") or "",
        namespace=intern(metadata.get("namespace") or "default"),
        name=metadata.get("name") or "unnamed",
        scheduler=intern(spec.get("schedulerName") or ""),
        phase=intern(status.get("phase") or "Pending"),
        terminating=bool(metadata.get("deletionTimestamp")),
        deleted_at=read_time(metadata.get("deletionTimestamp")) or 0.0,
        priority=shared(spec.get("priority") or 0),
        created=created,
        started=_bound_at(status) or created,
        waiting=None if spec.get("nodeName") else _read_waiting(metadata, spec, status),
        member=read_membership(metadata, spec),
        labels=_read_labels(labels) if (labels := metadata.get("labels")) else (),
        rules=rules,
    )


def _read_labels(labels: Json) -> tuple[tuple[str, str], ...]:
    return shared(tuple([shared((intern(key), value)) for key, value in labels.items()]))


def _bound_at(status: Json) -> float | None:
    for condition in reversed(status.get("conditions") or ()):  # kubelets list it last
        if condition.get("type") == "PodScheduled" and condition.get("status") == "True":
            return read_time(condition.get("lastTransitionTime"))
    return None


def _read_waiting(metadata: Json, spec: Json, status: Json) -> Waiting:
    refusals = (
        condition.get("message") or ""
        for condition in status.get("conditions") or ()
        if condition.get("type") == "PodScheduled"
        and condition.get("status") == "False"
        # Neither is a verdict: the first outlasts its gate, and after the second the scheduler tries again.
        and condition.get("reason") not in ("SchedulingGated", "SchedulerError")
    )
    nominated = status.get("nominatedNodeName") or ""
    return Waiting(
        version=go_int(metadata.get("resourceVersion")) or 0,
        gated=bool(spec.get("schedulingGates")),
        refusal=shared(next(refusals, None)),
        nominated=nominated,
        nominated_by_us=bool(nominated) and (metadata.get("annotations") or {}).get(NOMINATED) == nominated,
    )
