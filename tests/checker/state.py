"""The cluster at one moment, as the checker reads it from API objects."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf
from typing import NamedTuple

from app.lab.batch_objects import GROUP_LABEL, GROUP_NAME, MIN_MEMBER, PREEMPTABLE, QUEUE_NAME
from app.lab.dra_objects import resource_claim_names
from app.lab.objects import VGPU_IDS, VGPU_MEMORY, VGPU_NUMBER, VGPU_REGISTER, scheduling_message
from tests.checker import mig
from tests.checker.dra_objects import read_device_class, read_resource_claim, read_slice
from tests.checker.queue_objects import REQUIRED, read_queue
from tests.checker.tree import Queue, Tree
from tests.checker.volumes import read_volume, read_volume_claim

GATE = "kube-berth.io/queue"
ADMITTED = "kube-berth.io/admitted"
BACKFILL = "kube-berth.io/backfill"
NOMINATED = "kube-berth.io/nominated"
UNREACHABLE = "node.kubernetes.io/unreachable"
CORDONED = "node.kubernetes.io/unschedulable"
JOB_LABEL = "job-name"
ROLE = "volcano.sh/task-spec"
LEVEL = "kube-berth.io/required-topology"
SUBGROUP = "kube-berth.io/subgroup"
SUBGROUP_LEVEL = "kube-berth.io/subgroup-topology"
TEMPLATE_LEVEL = "kueue.x-k8s.io/podset-required-topology"
MOVABLE = "kube-berth.io/movable"
POOL = "nvidia.com/gpu.product"
NODE_GROUP = "volcano.sh/nodegroup-name"

SERVICE_KINDS = ("ReplicaSet", "StatefulSet")

STUCK_AFTER = 10
GROUP_COMES_WITHIN = 10


class Node(NamedTuple):
    name: str
    allocatable: dict
    cards: dict  # shared cards: UUID -> (slots, memory)
    labels: dict
    taints: frozenset
    cordoned: bool
    mig_cards: tuple = ()

    @property
    def pool(self):
        return self.labels.get(POOL, "default")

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
    named_queue: str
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
    refusal: str
    created_at: float
    namespace: str
    labels: dict
    owner: str
    affinity: list  # these three as the API has them
    anti_affinity: list
    spread: list
    ports: list  # of a number, a protocol and an address
    level: str  # these three are node labels
    subgroup_level: str
    template_level: str
    movable: bool | None
    started_at: float | None
    resource_claims: tuple
    queue: str = ""  # `follow_queues` fills in these four
    joined_late: bool = False  # it got its group after its bind, and so need not go with it
    bound_in: str = ""  # the queue, for a member of a group
    is_shut_out: bool = False  # of the queue that it names
    devices: tuple = ()  # and `follow_devices` this one
    model: str = ""
    not_model: str = ""
    gates: tuple = ()
    admitted_at: float | None = None
    grace: int = 0  # the seconds that it asks for, or has got once it is leaving
    volume_claims: tuple = ()
    is_service: bool = False  # it never ends by itself
    is_filler: bool = False  # another scheduler's, of negative priority, and in no queue
    is_outsider: bool = False  # any other pod of another scheduler. Its namespace is managed

    @property
    def waits(self):
        """For a node, where kube-scheduler sees it."""
        return not self.node and not self.gates

    @property
    def is_at_gate(self):
        return GATE in self.gates

    def let_through(self, now):
        return self._replace(gates=tuple(gate for gate in self.gates if gate != GATE), admitted_at=int(now))

    @property
    def takes_room(self):
        return bool(self.node) and not self.succeeded

    @property
    def runs(self):
        return self.takes_room and self.deleted_at is None


class Tier(NamedTuple):
    """The highest that a hard networkTopology allows."""

    number: int
    name: str

    def __str__(self):
        return self.name or f"tier {self.number}"


@dataclass(frozen=True, eq=False)
class Policy:
    """An entry of subGroupPolicy."""

    name: str
    selector: dict | None
    keys: list
    size: int
    least: int
    tier: Tier | None


class Group(NamedTuple):
    minimum: int
    roles: dict
    min_resources: dict
    tier: Tier | None = None
    policies: tuple = ()
    queue: str = ""


class HyperNode(NamedTuple):
    name: str
    tier: int
    tier_name: str
    members: list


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
    affinity, ports = spec.get("affinity", {}), spec["containers"][0].get("ports", ())
    starts = (c["lastTransitionTime"] for c in status.get("conditions", ()) if c["status"] == "True")
    # The pods of a template have the same selectors, until Kueue has given each one its domain.
    is_placed = notes.get(TEMPLATE_LEVEL) in spec.get("nodeSelector", {})
    return Pod(
        name=metadata["name"],
        job=labels[JOB_LABEL],
        request=request,
        card_memory=card_memory,
        selector=spec.get("nodeSelector", {}),
        tolerations=frozenset(toleration["key"] for toleration in spec.get("tolerations", ())),
        named_queue=notes.get(QUEUE_NAME, ""),
        priority=spec.get("priority", 0),
        preempts=spec.get("preemptionPolicy") != "Never",
        preemptable={"true": True, "false": False}.get(notes.get(PREEMPTABLE)),
        group=notes.get(GROUP_NAME) or labels.get(GROUP_LABEL, ""),
        min_member=int(notes.get(MIN_MEMBER, 1)),
        role=notes.get(ROLE, ""),
        node=spec.get("nodeName", ""),
        cards=tuple(grant.split(",")[0] for grant in notes.get(VGPU_IDS, "").split(":")[:-1]),
        backfills=BACKFILL in notes,
        succeeded=status.get("phase") == "Succeeded",
        deleted_at=deleted and datetime.fromisoformat(deleted).timestamp(),
        nominated=nominated,
        nominated_by_berth=notes.get(NOMINATED) == nominated,
        refusal=scheduling_message(obj) or "",
        created_at=datetime.fromisoformat(metadata["creationTimestamp"]).timestamp(),
        namespace=metadata["namespace"],
        labels=dict(labels),
        owner=next((owner["uid"] for owner in metadata.get("ownerReferences", ())), ""),
        affinity=affinity.get("podAffinity", {}).get(REQUIRED, []),
        anti_affinity=affinity.get("podAntiAffinity", {}).get(REQUIRED, []),
        spread=spec.get("topologySpreadConstraints", []),
        ports=[(port["hostPort"], port["protocol"], port.get("hostIP", "0.0.0.0")) for port in ports],
        level=notes.get(LEVEL, ""),
        subgroup_level=notes.get(SUBGROUP_LEVEL, ""),
        template_level="" if is_placed else notes.get(TEMPLATE_LEVEL, ""),
        movable={"true": True, "false": False}.get(notes.get(MOVABLE)),
        started_at=next((datetime.fromisoformat(start).timestamp() for start in starts), None),
        resource_claims=tuple(resource_claim_names(obj)),
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
        admitted_at=datetime.fromisoformat(notes[ADMITTED]).timestamp() if ADMITTED in notes else None,
        grace=metadata.get("deletionGracePeriodSeconds", spec["terminationGracePeriodSeconds"]),
        volume_claims=tuple(each["persistentVolumeClaim"]["claimName"] for each in spec.get("volumes", ())),
        is_service=any(owner["kind"] in SERVICE_KINDS for owner in metadata.get("ownerReferences", ())),
        is_filler=spec["schedulerName"] != "berth" and spec["priority"] < 0,
        is_outsider=spec["schedulerName"] != "berth" and spec["priority"] >= 0,
    )


def read_group(obj):
    spec = obj["spec"]
    return Group(
        spec["minMember"],
        spec.get("minTaskMember", {}),
        _amounts(spec.get("minResources", {})),
        _tier(spec),
        tuple(map(_policy, spec.get("subGroupPolicy", ()))),
        spec.get("queue", ""),
    )


def _policy(spec):
    keys, size, least = (
        spec.get("matchLabelKeys", []),
        spec.get("subGroupSize", 1),
        spec.get("minSubGroups", 0),
    )
    return Policy(spec["name"], spec.get("labelSelector"), keys, size, least, _tier(spec))


def _tier(spec):
    network = spec.get("networkTopology")
    if network is None or network.get("mode") == "soft":
        return None
    return Tier(network.get("highestTierAllowed", 1), network.get("highestTierName", ""))


def read_hyper_node(obj):
    spec = obj["spec"]
    return HyperNode(obj["metadata"]["name"], spec["tier"], spec["tierName"], spec["members"])


def read_namespace(obj):
    return dict(obj["metadata"]["labels"])


def read_budget(obj):
    return obj["status"]["disruptionsAllowed"]


def _amounts(quantities):
    """Memory is in Gi. No node runs out of pods."""
    return {name: int(str(n).removesuffix("Gi")) for name, n in quantities.items() if name != "pods"}


# By kind: the field of State that keeps it, and its reader.
KINDS = {
    "Node": ("nodes", lambda obj: mig.read_node(read_node(obj), obj)),
    "Pod": ("pods", lambda obj: mig.read_pod(read_pod(obj), obj)),
    "PodGroup": ("groups", read_group),
    "Queue": ("queues", read_queue),
    "PodDisruptionBudget": ("budgets", read_budget),
    "HyperNode": ("hyper_nodes", read_hyper_node),
    "Namespace": ("namespaces", read_namespace),
    "ResourceSlice": ("slices", read_slice),
    "DeviceClass": ("device_classes", read_device_class),
    "ResourceClaim": ("resource_claims", read_resource_claim),
    "StorageClass": ("storage_classes", lambda obj: obj["volumeBindingMode"]),
    "PersistentVolume": ("volumes", read_volume),
    "PersistentVolumeClaim": ("volume_claims", read_volume_claim),
}


@dataclass
class State:
    now: float
    nodes: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    groups: dict = field(default_factory=dict)
    queues: dict = field(default_factory=lambda: {"default": Queue()})
    budgets: dict = field(default_factory=dict)  # job -> disruptions allowed
    denied: frozenset = frozenset()  # jobs whose Bindings an admission policy denies
    hyper_nodes: dict = field(default_factory=dict)
    namespaces: dict = field(default_factory=dict)  # name -> labels
    slices: dict = field(default_factory=dict)
    device_classes: dict = field(default_factory=dict)
    resource_claims: dict = field(default_factory=dict)
    storage_classes: dict = field(default_factory=dict)
    volumes: dict = field(default_factory=dict)
    volume_claims: dict = field(default_factory=dict)
    evicted_for: frozenset = frozenset()  # pairs of a victim's job and its evictor's, since a Queue changed
    departed: tuple = ()  # members that succeeded and were deleted, in a run that goes on
    topology_labels: tuple = ()
    adopts: bool = False  # whether Volcano's controller may yet give a pod its group
    tree: Tree = field(default_factory=lambda: Tree({"default": Queue()}))
    namespace_queues: dict = field(default_factory=dict)
    reclaims_from_volcano: bool = False
    spans: tuple = ()  # when each pod ran
    remembers_from: float = inf  # since when Berth has been keeping run times

    def copy(self):
        return replace(self, **{kept: dict(getattr(self, kept)) for kept, _ in KINDS.values()})

    def with_pods(self, pods):
        return replace(self, pods=self.pods | {pod.name: pod for pod in pods})

    def without_our_gate(self):
        return self.with_pods(pod.let_through(self.now) for pod in self.pods.values() if pod.is_at_gate)

    def without(self, names):
        return replace(self, pods={name: pod for name, pod in self.pods.items() if name not in names})

    def without_fillers(self):
        return self.without({name for name, pod in self.pods.items() if pod.is_filler})

    def once_jobs_end(self):
        """Services stay, and so do pods that are stuck."""
        ending = (pod for pod in self.pods.values() if pod.runs and not pod.is_service)
        return self.with_pods(pod._replace(succeeded=True) for pod in ending)

    def note_eviction(self, victims, preemptor):
        self.evicted_for |= {(self.pods[name].job, self.pods[preemptor].job) for name in victims}

    def group_of(self, pod):
        """A pod without a group is like a group of one."""
        return self.groups.get(pod.group) or Group(pod.min_member, {}, {})

    def is_in_gang(self, pod):
        group = self.group_of(pod)
        return group.minimum > 1 or bool(group.policies)

    def pool_of(self, pod):
        return self.nodes[pod.node].pool if pod.node in self.nodes else None

    def members(self, group):
        return [pod for pod in (*self.pods.values(), *self.departed) if pod.group == group] if group else []

    def present(self):
        """The pods that kube-scheduler sees on nodes."""
        return [pod for pod in self.pods.values() if pod.takes_room and pod.node in self.nodes]

    def awaits_group(self, pod):
        return self.adopts and not pod.group and self.now < pod.created_at + GROUP_COMES_WITHIN

    def is_stuck(self, pod):
        return pod.deleted_at is not None and self.now >= pod.deleted_at + STUCK_AFTER

    def is_charged(self, pod):
        """One that is stuck on a node that cannot be reached is written off."""
        if pod.is_filler:
            return False
        node = self.nodes.get(pod.node)
        return pod.takes_room and not (self.is_stuck(pod) and (node is None or UNREACHABLE in node.taints))

    def is_leaving(self, pod):
        return pod.deleted_at is not None and not self.is_stuck(pod)
