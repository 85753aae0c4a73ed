"""What a pod says about its job: its group, its queue, and how it takes part in preemption."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from app.model.kin import Kin
from app.model.scalars import go_bool, go_int
from app.model.shared import Json, shared
from app.model.topology import PodTopology, read_pod_topology

VOLCANO, COSCHEDULING = "scheduling.volcano.sh", "scheduling.x-k8s.io"

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
MIN_MEMBER = "kube-berth.io/min-member"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
MOVABLE = "kube-berth.io/movable"
BACKFILL = "kube-berth.io/backfill"
BOUND_AS = "kube-berth.io/bound-as"

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class GroupKey(NamedTuple):
    api: str
    namespace: str
    name: str
    run: str = ""  # tells apart gangs of one name, such as a JobSet before and after its restart

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class BoundAs(msgspec.Struct, frozen=True, rename="camel"):
    """What a pod's group was when the pod was bound.

    Its owner can edit the PodGroup, or add members that say otherwise, so the pod itself keeps this record.
    """

    queue: str
    priority: int
    min_member: int


class Membership(NamedTuple):
    group: GroupKey | None = None
    min_member: int | None = None  # for a gang that has no PodGroup
    role: str = ""
    task_priority: int | None = None
    queue: str = ""
    owner: str = ""  # the UID of the pod's controller
    preemptable: bool | None = None
    preempts: bool = True
    critical: bool = False
    backfill: str = ""  # the job whose reserved room the pod borrows
    topology: PodTopology | None = None
    movable: bool | None = None  # None leaves it to its queue
    bound_as: BoundAs | None = None
    kin: Kin | None = None  # from which the ledger infers its gang, or the members that have yet to be made

    @property
    def is_protected(self) -> bool:
        return self.preemptable is False or self.critical

    def as_when_bound(self, then: "Membership") -> "Membership":
        """A running pod may still lose its controller, or offer to be moved. The rest is fixed."""
        return shared(then._replace(owner=self.owner, movable=self.movable))

    def marks(self) -> dict[str, str]:
        """The annotations that its Binding carries, for a Berth that starts later."""
        marks = {BACKFILL: self.backfill} if self.backfill else {}
        if self.bound_as:
            marks[BOUND_AS] = msgspec.json.encode(self.bound_as).decode()
        return marks


def read_membership(metadata: Json, spec: Json, kin: Kin | None = None) -> Membership:
    notes, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
    namespace = metadata.get("namespace") or "default"
    group = None
    if name := notes.get("scheduling.k8s.io/group-name"):
        group = GroupKey(VOLCANO, namespace, name)
    elif name := labels.get(GROUP_LABEL):
        group = GroupKey(COSCHEDULING, namespace, name)
    preemptable = notes.get("volcano.sh/preemptable", labels.get("volcano.sh/preemptable"))
    role = notes.get("volcano.sh/task-spec") or labels.get("volcano.sh/task-spec") or ""
    owners = metadata.get("ownerReferences")
    return shared(
        Membership(
            group,
            go_int(notes.get(MIN_MEMBER)),
            role,
            go_int(notes.get("volcano.sh/task-priority")),
            notes.get(QUEUE_NAME) or "",
            next((owner.get("uid", "") for owner in owners if owner.get("controller")), "") if owners else "",
            None if preemptable is None else bool(go_bool(preemptable)),
            spec.get("preemptionPolicy") != "Never",
            namespace == "kube-system" or spec.get("priorityClassName") in _CRITICAL,
            notes.get(BACKFILL) or "",
            read_pod_topology(notes, labels, spec, role),
            bool(go_bool(notes[MOVABLE])) if MOVABLE in notes else None,
            _read_bound_as(notes) if (group or kin) and spec.get("nodeName") else None,
            kin,
        )
    )


def _read_bound_as(notes: Json) -> BoundAs | None:
    """A member with no sound record goes by what its group says now."""
    with suppress(KeyError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(notes[BOUND_AS], type=BoundAs)
    return None


def membership_flaw(member: Membership, annotations: Json) -> str:
    """A mistyped gang must not start pod by pod."""
    if MIN_MEMBER not in annotations:
        return ""
    if member.group is None:
        return f"the annotation {MIN_MEMBER} needs the label {GROUP_LABEL}"
    return (
        "" if (member.min_member or 0) > 0 else f"the annotation {MIN_MEMBER} must be a whole number above 0"
    )
