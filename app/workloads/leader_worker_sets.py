"""LeaderWorkerSet. Each of its groups is a gang, and never the whole set."""

from app.model.kin import Kin, Seat
from app.model.scalars import go_int
from app.model.shared import Json
from app.model.topology import LWS_EXCLUSIVE
from app.workloads.exclusive import unique_key, with_own_domain
from app.workloads.fields import field, mapping, marked, number, template_at, under
from app.workloads.outline import Outline, Place, Role, Wait, into_gangs

_DOMAIN = "leaderworkerset.sigs.k8s.io"
NAME = f"{_DOMAIN}/name"
_SIZE = f"{_DOMAIN}/size"
# If the workers are in fact made at once, little is lost by having expected them.
_UNKNOWN = Outline((Role("leader", None, 1), Role("worker", None, 0, stage=1, first_index=1)))


def describe(obj: Json) -> Outline:
    spec, own = mapping(obj, "spec"), mapping(obj, "metadata", "annotations")
    templates, groups = field(spec, "leaderWorkerTemplate"), range(number(spec, "replicas"))
    worker = template_at(templates, "workerTemplate")
    leader = template_at(templates, "leaderTemplate") if field(templates, "leaderTemplate") else worker
    notes = {key: own[key] for key in (LWS_EXCLUSIVE,) if key in own}
    workers = max(number(templates, "size") - 1, 0)
    roles = (
        Role("leader", marked(leader, notes=notes), 1, groups),
        Role("worker", marked(worker, notes=notes), workers, groups, first_index=1),
    )
    is_leader_first = field(spec, "startupPolicy") == "LeaderReady" or LWS_EXCLUSIVE in notes
    return Outline(into_gangs(roles, {"worker": [Wait("leader")]} if is_leader_first else {}))


def kin(resource: str, metadata: Json) -> Kin | None:
    labels, size = metadata["labels"], go_int((metadata.get("annotations") or {}).get(_SIZE)) or 0
    group, index = go_int(labels.get(f"{_DOMAIN}/group-index")), labels.get(f"{_DOMAIN}/worker-index")
    if size < 1 or group is None:
        return None
    seat = Seat("leader" if index == "0" else "worker", str(group), index == "0")
    return Kin(resource, labels[NAME], labels.get(f"{_DOMAIN}/template-revision-hash", ""), seat, size)


def stated(kin: Kin, outline: Outline | None) -> Outline:
    """During a rolling update, the owner's size is only that of the new groups."""
    outline, at = outline or _UNKNOWN, int(kin.seat.replica)
    leader, worker = (role._replace(replicas=range(at, at + 1)) for role in outline.roles)
    return outline._replace(roles=(leader, worker._replace(size=kin.size - 1)))


def pod(place: Place) -> Json:
    kin = place.kin
    own = {
        "name": kin.owner,
        "group-index": str(place.replica),
        "group-key": unique_key(place.namespace, f"{kin.owner}-{place.replica}"),
        "worker-index": str(place.ordinal),
        "template-revision-hash": kin.run,
    }
    made = marked(place.role.template or {}, under(_DOMAIN, own), {_SIZE: str(kin.size)})
    if place.ordinal == 0 and (level := mapping(made, "metadata", "annotations").get(LWS_EXCLUSIVE)):
        return with_own_domain(made, level, f"{_DOMAIN}/group-key")
    return made
