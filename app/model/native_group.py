"""Kubernetes' own PodGroup: an entry of a Workload in 1.35, and an object of its own from 1.36 on."""

from collections.abc import Mapping
from dataclasses import replace

from app.model.decoding import UNREADABLE, problem_in
from app.model.group import Group, SharedClaim, group_key
from app.model.known_fields import Known, unknown_paths, words
from app.model.known_pod import PREEMPTION_POLICY
from app.model.membership import NATIVE, QUEUE_NAME, WORKLOADS, GroupKey, workload_group_key
from app.model.scalars import read_time
from app.model.shared import Json
from app.model.topology import Level, Togetherness, whole_number

POD_GROUP_VERSIONS = (f"{NATIVE}/v1beta1", f"{NATIVE}/v1alpha3", f"{NATIVE}/v1alpha2")  # the newest first
WORKLOAD_VERSION = f"{NATIVE}/v1alpha1"  # in later ones, a Workload only holds templates for controllers

_POLICY: Known = {"basic": {}, "gang": words("minCount")}
_SPEC: Known = words("podGroupTemplateRef priority priorityClassName workloadRef") | {
    "disruptionMode": {"single": {}, "all": {}},
    "parentCompositePodGroupName": None,
    "preemptionPolicy": PREEMPTION_POLICY,
    "resourceClaims": words("name resourceClaimName resourceClaimTemplateName"),
    "schedulingConstraints": None,  # which `read_pod_group` refuses if it does not know all of them
    "schedulingPolicy": _POLICY,
}
_ENTRY: Known = {"name": None, "policy": _POLICY}


def native_groups(obj: Json) -> list[Group]:
    """Those that any object declares. `group_for` finds a pod's among them."""
    if obj.get("kind") == "PodGroup" and str(obj.get("apiVersion")).startswith(f"{NATIVE}/"):
        return [read_pod_group(obj)]
    return (
        read_workload(obj)
        if (obj.get("apiVersion"), obj.get("kind")) == (WORKLOAD_VERSION, "Workload")
        else []
    )


def group_for(key: GroupKey, declared: Mapping[GroupKey, Group]) -> Group | None:
    """An entry of a Workload stands for a gang under each replica key."""
    entry = entry_of(key)
    group = declared.get(entry)
    return replace(group, key=key) if group and entry != key else group


def entry_of(key: GroupKey) -> GroupKey:
    """The same key without its replica key."""
    if key.api != WORKLOADS or not key.run:
        return key
    return key._replace(name=key.name.removesuffix(f".{key.run}"), run="")


def workload_of(key: GroupKey) -> tuple[str, str]:
    """The Workload's namespace/name, and the name of its entry."""
    workload, _, entry = str(entry_of(key)).rpartition(".")
    return workload, entry


def read_pod_group(obj: Json) -> Group:
    bare = _bare_group(group_key(NATIVE, obj), obj)
    try:
        spec = obj.get("spec") or {}
        if parent := spec.get("parentCompositePodGroupName"):
            # Started by itself, it would break the promise that its parent makes for the whole tree.
            raise ValueError(
                f"it belongs to the CompositePodGroup {parent}, and Berth does not schedule those"
            )
        constraints, priority_class = spec.get("schedulingConstraints") or {}, spec.get("priorityClassName")
        if unknown := [name for name, value in constraints.items() if value and name != "topology"]:
            raise ValueError(f"Berth does not know spec.schedulingConstraints.{unknown[0]}")
        return replace(
            bare,
            min_member=_minimum(spec.get("schedulingPolicy"), "spec.schedulingPolicy"),
            priority_class=str(priority_class or ""),
            priority=_priority(spec),
            preempts=spec.get("preemptionPolicy") != "Never",
            goes_whole=_goes_whole(spec.get("disruptionMode")),
            topology=tuple(map(_level, constraints.get("topology") or ())),
            shared_claims=tuple(map(_shared_claim, spec.get("resourceClaims") or ())),
            unknown=unknown_paths(spec, _SPEC, "spec"),
        )
    except UNREADABLE as error:
        return replace(bare, problem=bare.problem or str(error))


def read_workload(obj: Json) -> list[Group]:
    _, namespace, name, _ = group_key(WORKLOADS, obj)
    groups = []
    for entry in (obj.get("spec") or {}).get("podGroups") or ():
        group = _bare_group(workload_group_key(namespace, name, entry["name"]), obj)
        try:
            unknown = unknown_paths(entry, _ENTRY, "spec.podGroups[]")
            group = replace(group, min_member=_minimum(entry.get("policy"), "policy"), unknown=unknown)
        except UNREADABLE as error:
            group = replace(group, problem=str(error))
        groups.append(group)
    return groups


def _bare_group(key: GroupKey, obj: Json) -> Group:
    metadata = obj["metadata"]
    return Group(
        key,
        metadata.get("uid", ""),
        read_time(metadata.get("creationTimestamp")) or 0,
        queue=str((metadata.get("annotations") or {}).get(QUEUE_NAME) or ""),
        problem=problem_in(obj),
    )


def _minimum(policy: Json | None, field: str) -> int:
    chosen = [name for name, value in (policy or {}).items() if value is not None]
    if chosen == ["basic"]:
        return 1
    if policy is None or chosen != ["gang"]:
        raise ValueError(f"{field} must have either basic or gang")
    if not (minimum := whole_number(policy["gang"], "minCount")):
        raise ValueError(f"{field}.gang.minCount must be above 0")
    return minimum


def _priority(spec: Json) -> int | None:
    """Admission writes 0 into a group that names no class. Such a group has the priority of its pods."""
    priority = spec.get("priority")
    if priority is not None and not isinstance(priority, int):
        raise ValueError(f"priority must be an integer, not {str(priority)[:40]!r}")
    return priority if priority or spec.get("priorityClassName") else None


def _goes_whole(mode: object) -> bool:
    """It is a word in 1.36, and an object with one field from 1.37 on."""
    chosen = [name for name, value in mode.items() if value is not None] if isinstance(mode, dict) else [mode]
    if chosen not in ([], [None], ["Pod"], ["single"], ["PodGroup"], ["all"]):
        raise ValueError(f"Berth does not know the disruptionMode {str(mode)[:40]!r}")
    return chosen in (["PodGroup"], ["all"])


def _level(constraint: Json) -> Togetherness:
    if set(constraint) != {"key"} or not isinstance(constraint["key"], str) or not constraint["key"]:
        raise ValueError("an entry of spec.schedulingConstraints.topology must have a key, and nothing else")
    return Togetherness(Level(constraint["key"]), required=True)


def _shared_claim(entry: Json) -> SharedClaim:
    fields = ("name", "resourceClaimName", "resourceClaimTemplateName")
    return SharedClaim._make(str(entry.get(field) or "") for field in fields)
