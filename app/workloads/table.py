"""The kinds of owner from which a gang is inferred. The planner and `explain -f` both go by this table."""

from app.model.kin import GANG, Kin
from app.model.membership import GROUP_LABEL, read_membership
from app.model.shared import Json, shared
from app.workloads.grove import POD_GANG
from app.workloads.job_sets import JOB_SET
from app.workloads.jobs import JOB
from app.workloads.kubeflow import MPI_JOB, training_job
from app.workloads.kueue import POD_GROUP
from app.workloads.leader_worker_sets import LEADER_WORKER_SET
from app.workloads.ray import RAY_CLUSTER

__all__ = ["BY_RESOURCE", "JOB", "KINDS", "OWNER_KINDS", "gang_flaw", "read_kin"]

# A pod belongs to the first kind that knows it. A JobSet's pods, for one, also belong to a Job.
KINDS = (
    JOB_SET,
    LEADER_WORKER_SET,
    RAY_CLUSTER,
    training_job("PyTorchJob"),
    training_job("TFJob"),
    training_job("XGBoostJob"),
    training_job("PaddleJob"),
    training_job("JAXJob"),
    MPI_JOB,
    POD_GANG,
    POD_GROUP,
    JOB,
)
OWNER_KINDS = tuple(kind for kind in KINDS if kind.describe)  # those that are watched
BY_RESOURCE = {kind.resource: kind for kind in KINDS}

# Most pods have none of these. A Job's own label is not among them, since most Jobs are no gang.
_LABELS = frozenset({kind.label for kind in KINDS if kind is not JOB} | {GROUP_LABEL})
_NOTES = frozenset({GANG, POD_GROUP.label})


def read_kin(metadata: Json, spec: Json) -> Kin | None:
    labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
    if _LABELS.isdisjoint(labels) and _NOTES.isdisjoint(notes):
        return None
    if notes.get(GANG) == "false" and not read_membership(metadata, spec).group:
        return None
    for kind in KINDS:
        if (kind in (JOB, POD_GROUP) or kind.label in labels) and (kin := kind.kin(kind, metadata)):
            return shared(kin._replace(must_be_gang=notes.get(GANG) == "true"))
    return None


def gang_flaw(metadata: Json, kin: Kin | None, *, is_declared: bool) -> str:
    """A pod that asks for a gang must not start alone."""
    notes = metadata.get("annotations") or {}
    if GANG not in notes and GANG in (metadata.get("labels") or ()):
        return f"{GANG} must be an annotation, and not a label"
    wish = notes.get(GANG, "false")
    if wish not in ("true", "false"):
        return f'the annotation {GANG} must be "true" or "false"'
    if wish == "true" and not (kin or is_declared):
        return (
            f"the annotation {GANG} needs an owner that says how many pods start together, such as a Job; "
            "for other pods, declare the gang and its size"
        )
    return ""
