from dataclasses import dataclass
from sys import intern

from app.model.membership import Membership, read_membership
from app.model.scalars import go_int, read_time
from app.model.shared import Json, shared


@dataclass(frozen=True, slots=True)
class Waiting:
    """What matters only until a pod is bound."""

    version: int = 0  # resourceVersion
    gated: bool = False
    refusal: str | None = None  # the message of PodScheduled=False
    nominated: str = ""


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    namespace: str
    name: str
    scheduler: str
    phase: str
    terminating: bool
    priority: int
    created: float
    waiting: Waiting | None
    member: Membership
    labels: tuple[tuple[str, str], ...]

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


def read_pod(obj: Json) -> Pod:
    metadata, spec, status = obj.get("metadata") or {}, obj.get("spec") or {}, obj.get("status") or {}
    return Pod(
        uid=metadata.get("uid") or "",
        namespace=intern(metadata.get("namespace") or "default"),
        name=metadata.get("name") or "unnamed",
        scheduler=intern(spec.get("schedulerName") or ""),
        phase=intern(status.get("phase") or "Pending"),
        terminating=bool(metadata.get("deletionTimestamp")),
        priority=shared(spec.get("priority") or 0),
        created=read_time(metadata.get("creationTimestamp")) or 0.0,
        waiting=None if spec.get("nodeName") else _read_waiting(metadata, spec, status),
        member=read_membership(metadata, spec),
        labels=shared(tuple(map(shared, labels.items()))) if (labels := metadata.get("labels")) else (),
    )


def _read_waiting(metadata: Json, spec: Json, status: Json) -> Waiting:
    refusals = (
        condition.get("message") or ""
        for condition in status.get("conditions") or ()
        if condition.get("type") == "PodScheduled"
        and condition.get("status") == "False"
        # Neither is a verdict: the first outlasts its gate, and after the second the scheduler tries again.
        and condition.get("reason") not in ("SchedulingGated", "SchedulerError")
    )
    return Waiting(
        version=go_int(metadata.get("resourceVersion")) or 0,
        gated=bool(spec.get("schedulingGates")),
        refusal=shared(next(refusals, None)),
        nominated=status.get("nominatedNodeName") or "",
    )
