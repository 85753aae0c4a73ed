"""JobSet, which Kubeflow's TrainJob also makes."""

from app.model.kin import Kin, Seat
from app.model.shared import Json
from app.model.topology import COMPLETION_INDEX, JOBSET_EXCLUSIVE
from app.workloads import jobs
from app.workloads.exclusive import unique_key, with_own_domain
from app.workloads.fields import field, listed, mapping, marked, named, number, under
from app.workloads.outline import Outline, Place, Role, Wait, into_gangs

_DOMAIN = "jobset.sigs.k8s.io"
NAME = f"{_DOMAIN}/jobset-name"
# With this strategy the nodes were labelled for each Job beforehand, and no pod waits for a leader.
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


def describe(obj: Json) -> Outline:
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
    return Outline(into_gangs(roles, waits))


def _role(obj: Json, name: str, given: Json, succeeded: int) -> Role:
    role, replicas = (
        jobs.role_of(name, field(given, "template", "spec"), "Indexed"),
        number(given, "replicas"),
    )
    notes: Json = {}
    for source in (obj, field(given, "template")):
        if JOBSET_EXCLUSIVE in (own := mapping(source, "metadata", "annotations")):
            notes |= {key: own[key] for key in (JOBSET_EXCLUSIVE, _BY_NODE_SELECTOR) if key in own}
    template = marked(role.template or {}, notes=notes)
    return role._replace(
        template=template,
        replicas=range(replicas),
        least=max(replicas - succeeded, 0) * role.size,
        is_leader_first=_has_leaders(mapping(template, "metadata", "annotations")),
    )


def _has_leaders(notes: Json) -> bool:
    return JOBSET_EXCLUSIVE in notes and _BY_NODE_SELECTOR not in notes and COMPLETION_INDEX in notes


def kin(resource: str, metadata: Json) -> Kin | None:
    labels, notes = metadata["labels"], metadata.get("annotations") or {}
    uid, attempt, role, replica = (
        labels.get(f"{_DOMAIN}/{key}", "")
        for key in ("jobset-uid", "restart-attempt", "replicatedjob-name", "job-index")
    )
    seat = Seat(role, replica, _has_leaders(notes) and notes[COMPLETION_INDEX] == "0")
    return Kin(resource, labels[NAME], f"{uid}/{attempt}", seat, uid=uid) if role else None


def pod(place: Place) -> Json:
    owner, role = place.kin.owner, place.role
    job = f"{owner}-{role.name}-{place.replica}"
    own = {
        "jobset-name": owner,
        "jobset-uid": place.kin.uid,
        "restart-attempt": place.kin.run.rpartition("/")[2],
        "replicatedjob-name": role.name,
        "job-index": str(place.replica),
        "job-key": unique_key(place.namespace, job),
    }
    made = marked(jobs.pod_of_job(place, job), under(_DOMAIN, own))
    if role.is_leader_first and place.ordinal == 0:
        level = made["metadata"]["annotations"][JOBSET_EXCLUSIVE]
        return with_own_domain(made, level, f"{_DOMAIN}/job-key", namespaceSelector={})
    return made
