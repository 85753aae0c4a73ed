"""The levels that an operator's or Kueue's annotations require of a job's replicas, or of parts of them."""

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import msgspec

from app.model.kin import GANG
from app.model.scalars import go_int
from app.model.shared import Json

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
JOB_NAME = "batch.kubernetes.io/job-name"
REPLICA_TYPE, REPLICA_INDEX = "training.kubeflow.org/replica-type", "training.kubeflow.org/replica-index"

JOBSET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
# With this strategy the nodes were labelled for each Job beforehand, and no pod waits for a leader.
JOBSET_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
LWS_SUBGROUP_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"
LWS_SUBGROUP = "leaderworkerset.sigs.k8s.io/subgroup-index"

SLICE_LEVEL = "kueue.x-k8s.io/podset-slice-required-topology"
SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
SLICE_LAYERS = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"

SLICE_KEYS = frozenset({SLICE_LEVEL, SLICE_SIZE, SLICE_LAYERS})
REPLICA_KEYS = SLICE_KEYS | {JOBSET_EXCLUSIVE, LWS_EXCLUSIVE, LWS_SUBGROUP_EXCLUSIVE}

_INDEXES = (COMPLETION_INDEX, REPLICA_INDEX, "kueue.x-k8s.io/pod-group-pod-index")
_INDEX_OFFSET = "kueue.x-k8s.io/pod-index-offset"
_JOBS_IN_ROLE = "jobset.sigs.k8s.io/replicatedjob-replicas"
_MOST_LAYERS = 3  # as in Kueue


class Depth(IntEnum):
    """The kinds of set that a pod can be in, the widest first."""

    GANG = 0
    GROUP = 1  # of a LeaderWorkerSet
    TEMPLATE = 2
    POLICY = 3
    INNER_POLICY = 4
    JOB = 5  # of a JobSet
    SLICE = 6  # or a LeaderWorkerSet's subgroup. Each further layer of slices is one deeper
    SUBGROUP = SLICE + _MOST_LAYERS
    AFFINE = SUBGROUP + 1  # pods that have affinity to each other


class Part(NamedTuple):
    """A set of pods that must share a domain."""

    depth: int
    name: str
    label: str  # the level
    size: int = 0  # of a slice


class Layer(msgspec.Struct, frozen=True):
    """Each run of `size` pods must share a domain."""

    topology: str
    size: int


def has_job_leaders(notes: Json) -> bool:
    """Whether JobSet makes a Job's other pods only once its first is bound, and pins them to its domain."""
    return JOBSET_EXCLUSIVE in notes and JOBSET_BY_NODE_SELECTOR not in notes and COMPLETION_INDEX in notes


def exclusive_parts(notes: Json, labels: Json) -> list[Part]:
    """Only the leader is told to keep away from other jobs, but it must leave room for its followers."""
    parts = []
    if has_job_leaders(notes) and "jobset.sigs.k8s.io/jobset-name" in labels:
        parts.append(Part(Depth.JOB, _job_of(labels), notes[JOBSET_EXCLUSIVE]))
    elif owner := labels.get("leaderworkerset.sigs.k8s.io/name"):
        group = f"{owner}-{labels.get('leaderworkerset.sigs.k8s.io/group-index')}"
        parts.append(Part(Depth.GROUP, group, notes.get(LWS_EXCLUSIVE, "")))
        if LWS_SUBGROUP in labels:
            name = f"{group}/subgroup-{labels[LWS_SUBGROUP]}"
            parts.append(Part(Depth.SLICE, name, notes.get(LWS_SUBGROUP_EXCLUSIVE, "")))
    return [part for part in parts if part.label]


def slice_layers(notes: Json) -> list[Layer]:
    """The widest first. Raises ValueError for annotations that Kueue would not take either."""
    if SLICE_LAYERS in notes:
        if SLICE_LEVEL in notes or SLICE_SIZE in notes:
            raise ValueError(f"the annotation {SLICE_LAYERS} rules out {SLICE_LEVEL} and {SLICE_SIZE}")
        return _read_layers(notes[SLICE_LAYERS])
    if SLICE_LEVEL not in notes:
        if SLICE_SIZE in notes:
            raise ValueError(f"the annotation {SLICE_SIZE} needs the annotation {SLICE_LEVEL}")
        return []
    if (size := go_int(notes.get(SLICE_SIZE)) or 0) < 1:
        raise ValueError(f"the annotation {SLICE_LEVEL} needs {SLICE_SIZE}, a whole number above 0")
    return [Layer(notes[SLICE_LEVEL], size)]


def _read_layers(text: str) -> list[Layer]:
    try:
        layers = msgspec.json.decode(text, type=list[Layer])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the annotation {SLICE_LAYERS} cannot be read: {error}") from error
    sizes = [layer.size for layer in layers]
    if not 0 < len(sizes) <= _MOST_LAYERS or min(sizes) < 1 or any(a % b for a, b in pairwise(sizes)):
        raise ValueError(
            f"the annotation {SLICE_LAYERS} must have 1 to {_MOST_LAYERS} layers, "
            "each of a size that divides the one before"
        )
    return layers


def read_slices(notes: Json, labels: Json) -> list[Part]:
    """Raises ValueError if the pod asks for slices, and cannot be given its own."""
    if not (layers := slice_layers(notes)):
        return []
    given = (go_int(labels.get(key) or notes.get(key)) for key in _INDEXES)
    if (index := next((each for each in given if each is not None), None)) is None:
        key = SLICE_LEVEL if SLICE_LEVEL in notes else SLICE_LAYERS
        raise ValueError(
            f"the annotation {key} needs numbered pods, "
            "such as those of an Indexed Job, a JobSet or a Kubeflow job's workers"
        )
    if notes.get(GANG) == "false" and labels.get(_JOBS_IN_ROLE, "1") != "1":
        raise ValueError(f'slices may span a role\'s Jobs, which Berth cannot see with {GANG}: "false"')
    index, job = index - (go_int(notes.get(_INDEX_OFFSET)) or 0), _job_of(labels)
    return [
        Part(Depth.SLICE + at, f"{job}/slice-{index // layer.size}".lstrip("/"), layer.topology, layer.size)
        for at, layer in enumerate(layers)
    ]


def slices_of(notes: Json, labels: Json) -> list[Part]:
    """Empty for a pod whose annotations have a flaw."""
    try:
        return read_slices(notes, labels)
    except ValueError:
        return []


def innermost_slice(notes: Json, labels: Json) -> str:
    """Its name within the pod's Job or role."""
    slices = slices_of(notes, labels)
    return slices[-1].name.rpartition("/")[2] if slices else ""


def _job_of(labels: Json) -> str:
    return str(labels.get(JOB_NAME) or labels.get("job-name") or labels.get(REPLICA_TYPE) or "")
