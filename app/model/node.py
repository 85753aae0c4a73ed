from dataclasses import dataclass
from typing import NamedTuple

from app.model.quantity import Resources, read_resources
from app.model.shared import Frozen, Json, shared


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


@dataclass(frozen=True, slots=True)
class Node:
    """Without heartbeats, so that a routine update compares equal."""

    uid: str
    name: str
    labels: Frozen[str]
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Resources
    unreachable: bool = False

    @property
    def takes_pods(self) -> bool:
        not_ready = any(taint.key == "node.kubernetes.io/not-ready" for taint in self.taints)
        return not (self.cordoned or self.unreachable or not_ready)


def read_node(obj: Json) -> Node:
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    taints = [Taint(t["key"], t.get("value", ""), t.get("effect", "")) for t in spec.get("taints") or ()]
    silent = any(
        (c.get("type"), c.get("status")) == ("Ready", "Unknown") for c in status.get("conditions") or ()
    )
    return Node(
        uid=metadata.get("uid", ""),
        name=metadata["name"],
        labels=Frozen({shared(key): shared(value) for key, value in (metadata.get("labels") or {}).items()}),
        taints=shared(tuple(taints)),
        cordoned=bool(spec.get("unschedulable")),
        allocatable=read_resources(status.get("allocatable") or status.get("capacity")),
        unreachable=silent or any(taint.key == "node.kubernetes.io/unreachable" for taint in taints),
    )
