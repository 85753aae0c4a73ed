"""All that Berth asks of the API server. A test keeps the chart's roles equal to this."""

from typing import NamedTuple

from app.dra.resource_claims import DRA
from app.ledger.kinds import KINDS
from app.model.membership import NATIVE


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str
    namespace: str = ""

    def __str__(self) -> str:
        resource, _, part = self.resource.partition("/")
        name = ".".join(filter(None, (resource, self.group))) + (f"/{part}" if part else "")
        return f"{self.verb} {name}" + (f" in {self.namespace}" if self.namespace else "")


_OTHER_KINDS = [(kind.group, kind.plural) for kind in KINDS]
_WATCHED = [("", "nodes"), ("", "pods"), *_OTHER_KINDS, ("", "configmaps", "kube-system")]

READING = [Permission(verb, *kind) for kind in _WATCHED for verb in ("list", "watch")]
LOST_WITHOUT = {
    **{(kind.group, kind.plural): kind.without for kind in KINDS if kind.without},
    (NATIVE, "podgroups/status"): "a PodGroup's condition says only what kube-scheduler writes there",
    ("", "resourcequotas"): "pods may be evicted for a gang whose ResourceClaims a ResourceQuota then denies",
}
ACTING = [
    *(Permission(verb, "", resource) for resource in ("nodes", "pods") for verb in ("get", "patch")),
    *(Permission("create", "", resource) for resource in ("pods/binding", "pods/eviction", "events")),
    Permission("patch", "scheduling.volcano.sh", "podgroups"),
    Permission("patch", "scheduling.x-k8s.io", "podgroups/status"),
    Permission("patch", NATIVE, "podgroups/status"),
    Permission("patch", "kube-berth.io", "queues/status"),
    *(Permission("patch", DRA, f"resourceclaims{part}") for part in ("", "/status", "/binding")),
]
GEOMETRIES = [Permission(verb, "", "configmaps") for verb in ("list", "watch")]  # of one name, for MIG
NOMINATING = [Permission("patch", "", "pods/status")]  # Berth works without
# For a limit that DRA serves, Berth makes the ResourceClaim and names it in the pod's status.
SERVING_LIMITS = [
    *(Permission(verb, DRA, "resourceclaims") for verb in ("create", "delete")),
    Permission("list", "", "resourcequotas"),
    *NOMINATING,
]
