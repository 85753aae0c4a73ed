"""The one record for every kind of PodGroup, and the readers of Volcano's and scheduler-plugins'."""

from dataclasses import dataclass
from typing import NamedTuple

from app.model.decoding import problem_in
from app.model.known_fields import LABEL_SELECTOR, Known, unknown_paths, words
from app.model.membership import QUEUE_NAME, VOLCANO, GroupKey
from app.model.quantity import NOTHING, Resources, read_resources
from app.model.scalars import read_time
from app.model.shared import Json
from app.model.topology import (
    SubgroupPolicy,
    Togetherness,
    read_network_topology,
    read_subgroup_policy,
    whole_number,
)

_NETWORK_TOPOLOGY = words("mode highestTierAllowed highestTierName")
_SPEC: Known = words(
    "minMember minTaskMember minResources priorityClassName queue scheduleTimeoutSeconds"
) | {
    "networkTopology": _NETWORK_TOPOLOGY,
    "subGroupPolicy": words("name subGroupSize minSubGroups matchLabelKeys")
    | {"labelSelector": LABEL_SELECTOR, "networkTopology": _NETWORK_TOPOLOGY},
}


class Condition(NamedTuple):
    type: str
    reason: str
    message: str


class GroupStatus(NamedTuple):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    condition: Condition | None = None


class SharedClaim(NamedTuple):
    """The members that repeat this entry in their own `resourceClaims` share one ResourceClaim."""

    name: str
    resource_claim: str
    template: str


@dataclass(frozen=True, slots=True)
class Group:
    key: GroupKey
    uid: str
    created: float = 0
    min_member: int = 1
    min_by_role: tuple[tuple[str, int], ...] = ()
    min_resources: Resources = NOTHING
    queue: str = ""
    priority_class: str = ""
    timeout: float | None = None
    unhonoured: tuple[str, ...] = ()
    topology: tuple[Togetherness, ...] = ()
    subgroups: tuple[SubgroupPolicy, ...] = ()
    problem: str = ""
    ended_by_role: tuple[tuple[str, int], ...] = ()  # members that an inferred minimum already leaves out
    unknown: tuple[str, ...] = ()  # what Berth does not know in its spec; nobody is evicted for such a group
    # Only Kubernetes' own PodGroup has these.
    priority: int | None = None  # what its class was worth when it was made
    preempts: bool = True
    goes_whole: bool = False  # no member is evicted without all the others
    shared_claims: tuple[SharedClaim, ...] = ()


def group_key(api: str, obj: Json) -> GroupKey:
    return GroupKey(api, obj["metadata"].get("namespace") or "default", obj["metadata"]["name"])


def read_group(api: str, obj: Json) -> Group:
    key, metadata = group_key(api, obj), obj["metadata"]
    try:
        spec = obj.get("spec") or {}
        minimum = max(whole_number(spec, "minMember"), 1)
        roles = spec.get("minTaskMember") or {}
        by_role = tuple(sorted((role, whole_number(roles, role)) for role in roles))
        unhonoured = []
        if sum(count for _, count in by_role) > minimum:  # as in Volcano
            by_role, unhonoured = (), ["spec.minTaskMember, whose sum is above minMember"]
        annotated = (metadata.get("annotations") or {}).get(QUEUE_NAME)
        return Group(
            key,
            metadata.get("uid", ""),
            read_time(metadata.get("creationTimestamp")) or 0,
            minimum,
            by_role,
            _requests(spec.get("minResources") or {}),
            str(spec.get("queue") or annotated or ("default" if api == VOLCANO else "")),
            str(spec.get("priorityClassName") or ""),
            whole_number(spec, "scheduleTimeoutSeconds") or None,
            tuple(unhonoured),
            read_network_topology(spec.get("networkTopology")),
            tuple(map(read_subgroup_policy, spec.get("subGroupPolicy") or ())),
            problem_in(obj),
            unknown=unknown_paths(spec, _SPEC, "spec"),
        )
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        return Group(key, metadata.get("uid", ""), problem=str(error))


def read_group_status(obj: Json) -> GroupStatus:
    try:
        status = obj.get("status") or {}
        newest = max(status.get("conditions") or [{}], key=lambda c: c.get("lastTransitionTime") or "")
        condition = Condition(*(newest.get(field) or "" for field in Condition._fields)) if newest else None
        counts = (whole_number(status, name) for name in ("running", "succeeded", "failed"))
        running, succeeded, failed = counts
        return GroupStatus(status.get("phase") or "", running, succeeded, failed, condition)
    except (ValueError, TypeError, AttributeError):
        return GroupStatus()


def _requests(quantities: Json) -> Resources:
    """Volcano's job controller also writes the spellings of a ResourceQuota."""
    kept = {name: value for name, value in quantities.items() if not name.startswith(("limits.", "count/"))}
    return read_resources({name.removeprefix("requests."): value for name, value in kept.items()})
