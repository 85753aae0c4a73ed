"""JobSet, which Kubeflow's TrainJob also makes."""

from contextlib import suppress

from app.model.documents import BadDocument
from app.model.kin import Kin, Seat
from app.model.replica_topology import (
    COMPLETION_INDEX,
    JOBSET_BY_NODE_SELECTOR,
    JOBSET_EXCLUSIVE,
    KUEUE_WORKLOAD,
    has_job_leaders,
    innermost_slice,
    slice_layers,
)
from app.model.selector import Requirement, Selector
from app.model.shared import Json
from app.model.topology import Level, SubgroupPolicy, Togetherness
from app.workloads import jobs
from app.workloads.exclusive import unique_key, with_own_domain
from app.workloads.fields import field, listed, mapping, marked, named, number, under
from app.workloads.outline import MOST_PODS, Outline, OwnerKind, Place, Role, Wait, into_gangs, with_wish

_DOMAIN = "jobset.sigs.k8s.io"
_NAME, _ROLE, _REPLICA = (f"{_DOMAIN}/{key}" for key in ("jobset-name", "replicatedjob-name", "job-index"))
_MOST_SLICES = 256  # that span several Jobs. Each pod is compared with each


def _describe(obj: Json) -> Outline:
    spec, roles, waits = mapping(obj, "spec"), list[Role](), dict[str, list[Wait]]()
    is_in_order = field(spec, "startupPolicy", "startupPolicyOrder") == "InOrder"
    statuses = {field(each, "name"): each for each in listed(obj, "status", "replicatedJobsStatus")}
    for name, each in named(spec, "replicatedJobs"):
        waits[name] = [
            Wait(str(field(other, "name")), field(other, "status") == "Complete")
            for other in listed(each, "dependsOn")
        ]
        if is_in_order and roles:
            waits[name].append(Wait(roles[-1].name))
        roles.append(_role(obj, name, each, number(statuses.get(name), "succeeded", 0)))
    outline = Outline(_without_steps(into_gangs(roles, waits)))
    try:
        return outline._replace(
            subgroups=tuple(each for role in outline.roles for each in _wide_slices(role))
        )
    except BadDocument as error:
        return outline._replace(refusal=str(error))


def _role(obj: Json, name: str, given: Json, succeeded: int) -> Role:
    role, replicas = (
        jobs.role_of(name, field(given, "template", "spec"), "Indexed"),
        number(given, "replicas"),
    )
    notes: Json = {}
    for source in (obj, field(given, "template")):
        if JOBSET_EXCLUSIVE in (own := mapping(source, "metadata", "annotations")):
            notes |= {key: own[key] for key in (JOBSET_EXCLUSIVE, JOBSET_BY_NODE_SELECTOR) if key in own}
    template = marked(role.template or {}, notes=notes)
    return with_wish(role, mapping(given, "template", "metadata"))._replace(
        template=template,
        replicas=range(replicas),
        least=max(replicas - succeeded, 0) * role.size,
        ended=succeeded * role.size,
        is_leader_first=has_job_leaders(mapping(template, "metadata", "annotations")),
    )


def _without_steps(roles: tuple[Role, ...]) -> tuple[Role, ...]:
    """Single pods that only prepare for a later role, such as downloads, have no need of each other."""
    awaited = frozenset[str]().union(*(role.after for role in roles))
    gangs = {role.gang for role in roles if role.pods > 1 or role.name not in awaited}
    return tuple(role if role.gang in gangs else role._replace(gang=None, stage=0) for role in roles)


def _wide_slices(role: Role) -> list[SubgroupPolicy]:
    """A pod knows its slice within its own Job. Only the JobSet shows which Jobs share a larger one."""
    notes, layers = mapping(role.template, "metadata", "annotations"), []
    with suppress(ValueError, TypeError):  # then each pod has that flaw
        layers = [layer for layer in slice_layers(notes) if role.size % layer.size]
    if not layers or len(role.replicas) < 2 or KUEUE_WORKLOAD in notes:
        return []
    jobs_each, left_over = divmod(layers[0].size, role.size)
    if left_over or len(layers) > 1 or len(role.replicas) > min(jobs_each * _MOST_SLICES, MOST_PODS):
        raise BadDocument(
            f"Berth cannot cut the Jobs of {role.name}, of {role.size} pods each, into slices of "
            f"{layers[-1].size}; a slice must divide a Job, "
            f"or be one of at most {_MOST_SLICES} runs of whole Jobs"
        )
    level = (Togetherness(Level(layers[0].topology), required=True),)
    policies = []
    for at, first in enumerate(role.replicas[::jobs_each]):
        indexes = tuple(map(str, role.replicas[first : first + jobs_each]))
        selector = Selector((Requirement(_ROLE, "In", (role.name,)), Requirement(_REPLICA, "In", indexes)))
        policies.append(SubgroupPolicy(f"{role.name}/slice-{at}", selector, (), 1, 0, level))
    return policies


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    labels, notes = metadata["labels"], metadata.get("annotations") or {}
    if not (role := labels.get(_ROLE)):
        return None
    uid, attempt = (labels.get(f"{_DOMAIN}/{key}", "") for key in ("jobset-uid", "restart-attempt"))
    is_leader = has_job_leaders(notes) and notes[COMPLETION_INDEX] == "0"
    seat = Seat(role, labels.get(_REPLICA, ""), is_leader, innermost_slice(notes, labels))
    return Kin(kind.resource, labels[_NAME], f"{uid}/{attempt}", seat, uid=uid)


def _pod(place: Place) -> Json:
    owner, role = place.kin.owner, place.role
    job = f"{owner}-{role.name}-{place.replica}"
    own = {
        "jobset-name": owner,
        "jobset-uid": place.kin.uid,
        "restart-attempt": place.kin.run.rpartition("/")[2],
        "replicatedjob-name": role.name,
        "replicatedjob-replicas": str(len(role.replicas)),
        "job-index": str(place.replica),
        "job-key": unique_key(place.namespace, job),
    }
    made = marked(jobs.pod_of_job(place, job), under(_DOMAIN, own))
    if role.is_leader_first and place.ordinal == 0:
        level = made["metadata"]["annotations"][JOBSET_EXCLUSIVE]
        return with_own_domain(made, level, f"{_DOMAIN}/job-key", namespaceSelector={})
    return made


JOB_SET = OwnerKind("jobset.x-k8s.io/v1alpha2", "JobSet", _NAME, _kin, _describe, _pod)
