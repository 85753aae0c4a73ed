from dataclasses import dataclass
from typing import NamedTuple

from app.model.known_fields import Known, unknown_paths, words
from app.model.maintenance import MAINTENANCE, Window, read_window
from app.model.quantity import NOTHING, Resources, read_resources
from app.model.shared import Frozen, Json, shared

_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule", "")
_SPEC: Known = words(
    "configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID unschedulable"
) | {"taints": words("key value effect timeAdded")}


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @property
    def is_known(self) -> bool:
        return self.effect in _EFFECTS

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
    unhealthy: Resources = NOTHING  # the devices that capacity counts, and allocatable does not
    says_not_ready: bool = False  # its Ready condition, which the taint follows a little later
    features: frozenset[str] = frozenset()  # those that its kubelet declares
    unknown: str = ""  # a field of its spec that Berth does not know
    maintenance: Window | None = None
    maintenance_problem: str = ""  # why its annotation cannot be read

    @property
    def takes_pods(self) -> bool:
        return not (self.cordoned or self.unreachable or self._tainted_not_ready)

    @property
    def ready(self) -> bool:
        return not (self.says_not_ready or self.unreachable or self._tainted_not_ready)

    @property
    def _tainted_not_ready(self) -> bool:
        return any(taint.key == "node.kubernetes.io/not-ready" for taint in self.taints)


def read_node(obj: Json) -> Node:
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    taints = [Taint(t["key"], t.get("value", ""), t.get("effect", "")) for t in spec.get("taints") or ()]
    ready = [c.get("status") for c in status.get("conditions") or () if c.get("type") == "Ready"]
    window, problem = _read_maintenance(metadata.get("annotations") or {})
    return Node(
        uid=metadata.get("uid", ""),
        name=metadata["name"],
        labels=Frozen({shared(key): shared(value) for key, value in (metadata.get("labels") or {}).items()}),
        taints=shared(tuple(taints)),
        cordoned=bool(spec.get("unschedulable")),
        allocatable=read_resources(status.get("allocatable") or status.get("capacity")),
        unreachable="Unknown" in ready
        or any(taint.key == "node.kubernetes.io/unreachable" for taint in taints),
        unhealthy=_unhealthy(status),
        says_not_ready="False" in ready,
        features=shared(frozenset(status.get("declaredFeatures") or ())),
        unknown=min(unknown_paths(spec, _SPEC, "spec"), default=""),
        maintenance=window,
        maintenance_problem=problem,
    )


def _read_maintenance(notes: Json) -> tuple[Window | None, str]:
    try:
        return read_window(str(notes[MAINTENANCE])) if notes.get(MAINTENANCE) else None, ""
    except ValueError as error:
        return None, f"the annotation {MAINTENANCE} is invalid: {error}"


def _unhealthy(status: Json) -> Resources:
    capacity, allocatable = status.get("capacity") or {}, status.get("allocatable") or {}
    differing = {name: n for name, n in capacity.items() if "/" in name and allocatable.get(name, n) != n}
    if not differing:
        return NOTHING
    healthy = read_resources(allocatable)
    missing = {name: total - healthy.get(name, 0) for name, total in read_resources(differing).items()}
    return Frozen({name: amount for name, amount in missing.items() if amount > 0})
