"""What a pod says about its job: its group, its queue, and how it takes part in preemption."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from app.model.kin import Kin
from app.model.scalars import go_bool, go_int
from app.model.shared import Json, shared
from app.model.time_limit import BOUND_LIMIT, read_deadline, read_time_limit, write_bound_limit
from app.model.topology import PodTopology, read_pod_topology

VOLCANO, COSCHEDULING = "scheduling.volcano.sh", "scheduling.x-k8s.io"
NATIVE = "scheduling.k8s.io"  # Kubernetes' own PodGroup, from 1.36 on
WORKLOADS = f"workloads.{NATIVE}"  # the same in 1.35, where it is an entry of a Workload

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
MIN_MEMBER = "kube-berth.io/min-member"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
MOVABLE = "kube-berth.io/movable"
BACKFILL = "kube-berth.io/backfill"
BOUND_AS = "kube-berth.io/bound-as"

_CRITICAL = ("system-cluster-critical", "system-node-critical")
_KUEUE_LABELS = frozenset(
    f"kueue.x-k8s.io/{key}" for key in ("podset", "cluster-queue-name", "local-queue-name", "managed")
)


class GroupKey(NamedTuple):
    api: str
    namespace: str
    name: str
    run: str = ""  # tells apart gangs of one name, such as a JobSet before and after its restart

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class BoundAs(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a pod's group was when the pod was bound.

    Its owner can edit the PodGroup, or add members that say otherwise, so the pod itself keeps this record.
    """

    queue: str
    priority: int
    min_member: int
    min_resources: tuple[tuple[str, int], ...] = ()
    short_evictions: int = 0  # how often in a row its gang had been evicted for being short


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
    native_group: GroupKey | None = None  # the one that its spec names, which is usually its `group` too
    by_kueue: bool = False  # Kueue has admitted it, if its labels are to be believed
    time_limit: float = 0  # in seconds. A waiting pod that states none may get its queue's
    deadline: int = 0  # activeDeadlineSeconds, which the kubelet enforces

    @property
    def is_protected(self) -> bool:
        return self.preemptable is False or self.critical

    @property
    def maker(self) -> str:
        """The same for the pods of one run of one owner, though they may have several controllers."""
        return f"{self.kin.kind}/{self.kin.owner}/{self.kin.run}" if self.kin else self.owner

    def as_when_bound(self, then: "Membership") -> "Membership":
        """A running pod may still lose its controller, or offer to be moved. The rest is fixed."""
        return shared(then._replace(owner=self.owner, movable=self.movable))

    def marks(self) -> dict[str, str]:
        """The annotations that its Binding carries, for a Berth that starts later."""
        marks = {BACKFILL: self.backfill} if self.backfill else {}
        if self.bound_as:
            marks[BOUND_AS] = msgspec.json.encode(self.bound_as).decode()
        if self.time_limit:
            marks[BOUND_LIMIT] = write_bound_limit(self.time_limit)
        return marks


def read_membership(metadata: Json, spec: Json, kin: Kin | None = None) -> Membership:
    notes, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
    namespace = metadata.get("namespace") or "default"
    # The Job controller may put every Job's pods in a group, so one that the user has named goes first.
    group = native_group = _read_native_group(namespace, spec)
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
            spec.get("preemptionPolicy") in (None, "", "PreemptLowerPriority"),
            namespace == "kube-system" or spec.get("priorityClassName") in _CRITICAL,
            notes.get(BACKFILL) or "",
            read_pod_topology(notes, labels, spec, role),
            bool(go_bool(notes[MOVABLE])) if MOVABLE in notes else None,
            _read_bound_as(notes) if (group or kin) and spec.get("nodeName") else None,
            kin,
            native_group,
            not _KUEUE_LABELS.isdisjoint(labels),
            read_time_limit(notes, labels, spec),
            read_deadline(spec),
        )
    )


def workload_group_key(namespace: str, workload: str, entry: str, replica_key: str = "") -> GroupKey:
    """Of the three names, only the Workload's can have a dot in it."""
    return GroupKey(WORKLOADS, namespace, ".".join(filter(None, (workload, entry, replica_key))), replica_key)


def _read_native_group(namespace: str, spec: Json) -> GroupKey | None:
    if named := spec.get("schedulingGroup"):
        return GroupKey(NATIVE, namespace, str(named.get("podGroupName") or ""))
    if named := spec.get("workloadRef"):
        names = (str(named.get(field) or "") for field in ("name", "podGroup", "podGroupReplicaKey"))
        return workload_group_key(namespace, *names)
    return None


def _read_bound_as(notes: Json) -> BoundAs | None:
    """A member with no sound record goes by what its group says now."""
    with suppress(KeyError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(notes[BOUND_AS], type=BoundAs)
    return None


def membership_flaw(member: Membership, annotations: Json) -> str:
    """A mistyped gang must not start pod by pod."""
    if MIN_MEMBER not in annotations:
        return ""
    if member.group in (None, member.native_group):
        return f"the annotation {MIN_MEMBER} needs the label {GROUP_LABEL}"
    return (
        "" if (member.min_member or 0) > 0 else f"the annotation {MIN_MEMBER} must be a whole number above 0"
    )
