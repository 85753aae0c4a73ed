"""KubeRay's RayCluster, which a RayJob and a RayService also make."""

from app.model.kin import Kin, Seat
from app.model.selector import Requirement, Selector
from app.model.shared import Json
from app.model.topology import SubgroupPolicy
from app.workloads.fields import field, mapping, marked, named, number, template_at
from app.workloads.outline import Outline, OwnerKind, Place, Role, into_gangs

_CLUSTER, _GROUP, _TYPE = "ray.io/cluster", "ray.io/group", "ray.io/node-type"
_REPLICA = "ray.io/worker-group-replica-name"
_HEAD = "headgroup"


def _describe(obj: Json) -> Outline:
    spec = mapping(obj, "spec")
    is_autoscaled = field(spec, "enableInTreeAutoscaling") is True
    roles = [Role(_HEAD, template_at(field(spec, "headGroupSpec")), 1)]
    if field(spec, "workerGroupSpecs"):
        roles += [_workers(*each, is_autoscaled) for each in named(spec, "workerGroupSpecs", "groupName")]
    return Outline(into_gangs(roles), subgroups=tuple(_hosts_of(role) for role in roles if role.size > 1))


def _workers(name: str, group: Json, is_autoscaled: bool) -> Role:
    least, hosts = number(group, "minReplicas", 0), number(group, "numOfHosts")
    replicas = max(number(group, "replicas", 0), least)
    replicas = 0 if field(group, "suspend") else min(replicas, number(group, "maxReplicas", replicas))
    return Role(name, template_at(group), hosts, range(replicas), least * hosts if is_autoscaled else None)


def _hosts_of(role: Role) -> SubgroupPolicy:
    """The hosts of one replica start together, also beyond the cluster's minimum."""
    selector = Selector((Requirement(_GROUP, "In", (role.name,)), Requirement(_REPLICA, "Exists")))
    return SubgroupPolicy(role.name, selector, (_REPLICA,), role.size, 0, ())


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    labels = metadata["labels"]
    role = {"head": _HEAD, "worker": labels.get(_GROUP)}.get(labels.get(_TYPE))
    return Kin(kind.resource, labels[_CLUSTER], seat=Seat(role), uid=kind.uid_in(metadata)) if role else None


def _pod(place: Place) -> Json:
    role = place.role
    labels = {_CLUSTER: place.kin.owner, _GROUP: role.name, _TYPE: "head" if role.name == _HEAD else "worker"}
    if role.size > 1:
        labels[_REPLICA] = f"{role.name}-{place.replica}"
    return marked(role.template or {}, labels)


RAY_CLUSTER = OwnerKind("ray.io/v1", "RayCluster", _CLUSTER, _kin, _describe, _pod)
