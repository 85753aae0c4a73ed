"""The cluster at one moment, as the checker reads it from API objects."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from app.lab.batch_objects import GROUP_LABEL, GROUP_NAME, MIN_MEMBER, PREEMPTABLE, QUEUE_NAME
from app.lab.objects import VGPU_IDS, VGPU_MEMORY, VGPU_NUMBER, VGPU_REGISTER

BACKFILL = "kube-berth.io/backfill"
NOMINATED = "kube-berth.io/nominated"
UNREACHABLE = "node.kubernetes.io/unreachable"
JOB_LABEL = "job-name"

STUCK_AFTER = 10


class Node(NamedTuple):
    name: str
    allocatable: dict
    cards: dict  # shared cards: UUID -> (slots, memory)
    labels: dict
    taints: frozenset
    cordoned: bool

    @property
    def takes_pods(self):
        return not self.cordoned and UNREACHABLE not in self.taints


class Pod(NamedTuple):
    """A job's pods agree on queue and priority with each other, and with their PodGroup."""

    name: str
    job: str
    request: dict
    card_memory: int  # on each of its shared cards
    selector: dict
    tolerations: frozenset
    queue: str
    priority: int
    preempts: bool
    preemptable: bool | None
    group: str
    min_member: int
    role: str
    node: str
    cards: tuple
    backfills: bool
    succeeded: bool
    deleted_at: float | None
    nominated: str
    nominated_by_berth: bool

    @property
    def waits(self):
        return not self.node

    @property
    def takes_room(self):
        return bool(self.node) and not self.succeeded

    @property
    def runs(self):
        return self.takes_room and self.deleted_at is None


class Group(NamedTuple):
    minimum: int
    roles: dict
    min_resources: dict


class Queue(NamedTuple):
    weight: int
    priority: int
    capability: dict
    guarantee: dict
    most_groups: int | None
    reclaimable: bool
    closed: bool


def read_node(obj):
    metadata, spec = obj["metadata"], obj["spec"]
    records = [record.split(",") for record in metadata["annotations"].get(VGPU_REGISTER, "").split(":")[:-1]]
    return Node(
        metadata["name"],
        _amounts(obj["status"]["allocatable"]),
        {uuid: (int(slots), int(memory)) for uuid, slots, memory, *_ in records},
        dict(metadata["labels"]),
        frozenset(taint["key"] for taint in spec.get("taints", ())),
        spec.get("unschedulable", False),
    )


def read_pod(obj):
    metadata, spec, status = obj["metadata"], obj["spec"], obj["status"]
    notes, labels = metadata["annotations"], metadata["labels"]
    request = _amounts(spec["containers"][0]["resources"]["limits"])
    if card_memory := request.get(VGPU_MEMORY, 0):
        request[VGPU_MEMORY] *= request[VGPU_NUMBER]
    deleted, nominated = metadata.get("deletionTimestamp"), status.get("nominatedNodeName", "")
    return Pod(
        name=metadata["name"],
        job=labels[JOB_LABEL],
        request=request,
        card_memory=card_memory,
        selector=spec.get("nodeSelector", {}),
        tolerations=frozenset(toleration["key"] for toleration in spec.get("tolerations", ())),
        queue=notes.get(QUEUE_NAME, "default"),
        priority=spec.get("priority", 0),
        preempts=spec.get("preemptionPolicy") != "Never",
        preemptable={"true": True, "false": False}.get(notes.get(PREEMPTABLE)),
        group=notes.get(GROUP_NAME) or labels.get(GROUP_LABEL, ""),
        min_member=int(notes.get(MIN_MEMBER, 1)),
        role=notes.get("volcano.sh/task-spec", ""),
        node=spec.get("nodeName", ""),
        cards=tuple(grant.split(",")[0] for grant in notes.get(VGPU_IDS, "").split(":")[:-1]),
        backfills=BACKFILL in notes,
        succeeded=status.get("phase") == "Succeeded",
        deleted_at=deleted and datetime.fromisoformat(deleted).timestamp(),
        nominated=nominated,
        nominated_by_berth=notes.get(NOMINATED) == nominated,
    )


def read_group(obj):
    spec = obj["spec"]
    return Group(spec["minMember"], spec.get("minTaskMember", {}), _amounts(spec.get("minResources", {})))


def read_queue(obj):
    spec = obj["spec"]
    return Queue(
        spec.get("weight", 1),
        spec.get("priority", 0),
        _amounts(spec.get("capability", {})),
        _amounts(spec.get("guarantee", {})),
        spec.get("podGroupNumber"),
        spec.get("reclaimable", True),
        spec.get("closed", False),
    )


def read_budget(obj):
    return obj["status"]["disruptionsAllowed"]


def _amounts(quantities):
    """No generated pod asks for memory, and no node runs out of pods."""
    return {name: int(amount) for name, amount in quantities.items() if name not in ("memory", "pods")}


# By kind: the field of State that keeps it, and its reader.
KINDS = {
    "Node": ("nodes", read_node),
    "Pod": ("pods", read_pod),
    "PodGroup": ("groups", read_group),
    "Queue": ("queues", read_queue),
    "PodDisruptionBudget": ("budgets", read_budget),
}


@dataclass
class State:
    now: float
    nodes: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    groups: dict = field(default_factory=dict)
    queues: dict = field(default_factory=lambda: {"default": read_queue({"spec": {}})})
    budgets: dict = field(default_factory=dict)  # job -> disruptions allowed
    denied: frozenset = frozenset()  # jobs whose Bindings an admission policy denies

    def copy(self):
        return replace(self, **{kept: dict(getattr(self, kept)) for kept, _ in KINDS.values()})

    def with_pods(self, pods):
        return replace(self, pods=self.pods | {pod.name: pod for pod in pods})

    def without(self, names):
        return replace(self, pods={name: pod for name, pod in self.pods.items() if name not in names})

    def group_of(self, pod):
        """A pod without a group is like a group of one."""
        return self.groups.get(pod.group) or Group(pod.min_member, {}, {})

    def members(self, group):
        return [pod for pod in self.pods.values() if group and pod.group == group]

    def is_stuck(self, pod):
        return pod.deleted_at is not None and self.now >= pod.deleted_at + STUCK_AFTER

    def is_leaving(self, pod):
        return pod.deleted_at is not None and not self.is_stuck(pod)
