"""The affinity by which the webhooks of JobSet and LeaderWorkerSet give some pods a domain to themselves."""

from hashlib import sha1

from app.model.shared import Json
from app.workloads.fields import listed, mapping

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def unique_key(*parts: str) -> str:
    return sha1("/".join(parts).encode(errors="replace"), usedforsecurity=False).hexdigest()


def with_own_domain(pod: Json, level: str, label: str, **term: Json) -> Json:
    """Beside the pods that have its value of `label`, and apart from those that have another."""
    if not (spec := mapping(pod, "spec")):
        return pod
    own = {"key": label, "operator": "In", "values": [mapping(pod, "metadata", "labels").get(label, "")]}
    others = [{"key": label, "operator": "Exists"}, own | {"operator": "NotIn"}]
    affinity = dict(mapping(spec, "affinity"))
    for kind, expressions in (("podAffinity", [own]), ("podAntiAffinity", others)):
        added = {"labelSelector": {"matchExpressions": expressions}, "topologyKey": level, **term}
        affinity[kind] = mapping(affinity, kind) | {_REQUIRED: [*listed(affinity, kind, _REQUIRED), added]}
    return pod | {"spec": spec | {"affinity": affinity}}
