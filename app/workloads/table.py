"""The kinds of owner from which a gang is inferred. The planner and `explain -f` both go by this table."""

from app.model.kin import GANG, Kin
from app.model.membership import read_membership
from app.model.shared import Json, shared
from app.workloads import job_sets, jobs, leader_worker_sets
from app.workloads.outline import OwnerKind

JOB = OwnerKind("batch/v1", "Job", "jobs", jobs.JOB_NAME, jobs.describe, jobs.kin, jobs.pod)

# A pod belongs to the first kind that knows it. A JobSet's pods, for one, also belong to a Job.
OWNER_KINDS: tuple[OwnerKind, ...] = (
    OwnerKind(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        "jobsets",
        job_sets.NAME,
        job_sets.describe,
        job_sets.kin,
        job_sets.pod,
    ),
    OwnerKind(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "leaderworkersets",
        leader_worker_sets.NAME,
        leader_worker_sets.describe,
        leader_worker_sets.kin,
        leader_worker_sets.pod,
        leader_worker_sets.stated,
    ),
    JOB,
)
BY_RESOURCE = {kind.resource: kind for kind in OWNER_KINDS}

_SIGNS = frozenset(
    {kind.label for kind in OWNER_KINDS if kind is not JOB} | {"scheduling.x-k8s.io/pod-group"}
)


def read_kin(metadata: Json, spec: Json) -> Kin | None:
    labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
    if _SIGNS.isdisjoint(labels) and GANG not in notes:
        return None
    if notes.get(GANG) == "false" and not read_membership(metadata, spec).group:
        return None
    for resource, kind in BY_RESOURCE.items():
        if (kind is JOB or kind.label in labels) and (kin := kind.kin(resource, metadata)):
            return shared(kin._replace(must_be_gang=notes.get(GANG) == "true"))
    return None


def gang_flaw(notes: Json, kin: Kin | None, *, is_declared: bool) -> str:
    """A pod that asks for a gang must not start alone."""
    wish = notes.get(GANG, "false")
    if wish not in ("true", "false"):
        return f'the annotation {GANG} must be "true" or "false"'
    if wish == "true" and not (kin or is_declared):
        return (
            f"the annotation {GANG} needs an owner that says how many pods start together, such as a Job; "
            "for other pods, declare the gang and its size"
        )
    return ""
