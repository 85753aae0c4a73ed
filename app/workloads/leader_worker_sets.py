"""LeaderWorkerSet. Each of its groups is a gang, and never the whole set."""

from app.model.kin import Kin, Seat
from app.model.replica_topology import LWS_EXCLUSIVE, LWS_SUBGROUP, LWS_SUBGROUP_EXCLUSIVE
from app.model.scalars import go_int
from app.model.shared import Json
from app.workloads.exclusive import unique_key, with_own_domain
from app.workloads.fields import field, mapping, marked, number, template_at
from app.workloads.outline import Outline, OwnerKind, Place, Role, Wait, into_gangs

_NAME, _GROUP, _GROUP_KEY, _INDEX, _REVISION, _SIZE = (
    f"leaderworkerset.sigs.k8s.io/{key}"
    for key in ("name", "group-index", "group-key", "worker-index", "template-revision-hash", "size")
)
_SUBGROUP_KEY, _SUBGROUP_SIZE, _SUBGROUP_TYPE = (
    f"leaderworkerset.sigs.k8s.io/subgroup-{key}" for key in ("key", "size", "policy-type")
)
# If the workers are in fact made at once, little is lost by having expected them.
_UNKNOWN = Outline((Role("leader", None, 1), Role("worker", None, 0, stage=1, first_index=1)))


def _describe(obj: Json) -> Outline:
    spec, own = mapping(obj, "spec"), mapping(obj, "metadata", "annotations")
    templates, groups = field(spec, "leaderWorkerTemplate"), range(number(spec, "replicas"))
    worker = template_at(templates, "workerTemplate")
    leader = template_at(templates, "leaderTemplate") if field(templates, "leaderTemplate") else worker
    notes = {LWS_EXCLUSIVE: own[LWS_EXCLUSIVE]} if LWS_EXCLUSIVE in own else {}
    if policy := mapping(templates, "subGroupPolicy"):
        notes[_SUBGROUP_SIZE] = str(max(number(policy, "subGroupSize"), 1))
        notes[_SUBGROUP_TYPE] = str(field(policy, "subGroupPolicyType") or "LeaderWorker")
        if own.get(LWS_SUBGROUP_EXCLUSIVE):
            notes[LWS_SUBGROUP_EXCLUSIVE] = own[LWS_SUBGROUP_EXCLUSIVE]
    workers = max(number(templates, "size") - 1, 0)
    roles = (
        Role("leader", marked(leader, notes=notes), 1, groups),
        Role(
            "worker",
            marked(worker, notes=notes),
            workers,
            groups,
            first_index=1,
            has_leaders_spec=leader is worker,
        ),
    )
    is_leader_first = field(spec, "startupPolicy") == "LeaderReady" or LWS_EXCLUSIVE in notes
    return Outline(into_gangs(roles, {"worker": [Wait("leader")]} if is_leader_first else {}))


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    labels, notes = metadata["labels"], metadata.get("annotations") or {}
    size, group = go_int(notes.get(_SIZE)) or 0, go_int(labels.get(_GROUP))
    if size < 1 or group is None:
        return None
    is_leader = labels.get(_INDEX) == "0"
    part = labels.get(LWS_SUBGROUP, "none") if notes.get(LWS_SUBGROUP_EXCLUSIVE) else ""
    seat = Seat("leader" if is_leader else "worker", str(group), is_leader, part)
    return Kin(kind.resource, labels[_NAME], labels.get(_REVISION, ""), seat, size)


def _stated(kin: Kin, outline: Outline | None) -> Outline | None:
    """During a rolling update, the owner's size is only that of the new groups."""
    if outline is None and kin.seat.part:
        return None  # workers in their leader's likeness would all be kept in the domain of its subgroup
    outline, at = outline or _UNKNOWN, int(kin.seat.replica)
    leader, worker = (role._replace(replicas=range(at, at + 1)) for role in outline.roles)
    return outline._replace(roles=(leader, worker._replace(size=kin.size - 1)))


def _pod(place: Place) -> Json:
    kin, template = place.kin, place.role.template or {}
    leader, notes = f"{kin.owner}-{place.replica}", mapping(template, "metadata", "annotations")
    labels = {
        _NAME: kin.owner,
        _GROUP: str(place.replica),
        _GROUP_KEY: unique_key(place.namespace, leader),
        _INDEX: str(place.ordinal),
        _REVISION: kin.run,
    }
    if (subgroup := _subgroup_of(place, notes)) is not None:
        labels |= {LWS_SUBGROUP: str(subgroup), _SUBGROUP_KEY: unique_key(leader, str(subgroup))}
    pod = marked(template, labels, {_SIZE: str(kin.size)})
    if place.ordinal == 0 and notes.get(LWS_EXCLUSIVE):
        pod = with_own_domain(pod, notes[LWS_EXCLUSIVE], _GROUP_KEY)
    if subgroup is not None and notes.get(LWS_SUBGROUP_EXCLUSIVE):
        pod = with_own_domain(pod, notes[LWS_SUBGROUP_EXCLUSIVE], _SUBGROUP_KEY)
    return pod


def _subgroup_of(place: Place, notes: Json) -> int | None:
    if not (size := go_int(notes.get(_SUBGROUP_SIZE))):
        return None
    if place.ordinal == 0:
        return None if notes.get(_SUBGROUP_TYPE) == "LeaderExcluded" else 0
    leader_is_extra = (place.kin.size - 1) % size == 0 and place.kin.size % size != 0
    return (place.ordinal - leader_is_extra) // size


LEADER_WORKER_SET = OwnerKind(
    "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", _NAME, _kin, _describe, _pod, _stated
)
