"""Volcano's Job, for a posted file. In the cluster, its controller declares the gang with a PodGroup."""

from app.model.shared import Json
from app.workloads.fields import field, marked, named, number, template_at, under
from app.workloads.outline import Outline, Place, Role

_PARTITION = "volcano.sh/partition-id"


def describe(spec: Json) -> tuple[Outline, Json]:
    """With the spec of that PodGroup."""
    defaults = {key: value for key in ("schedulerName", "priorityClassName") if (value := field(spec, key))}
    roles, least, policies = list[Role](), dict[str, int](), list[Json]()
    for name, task in named(spec, "tasks"):
        role = Role(name, _with_defaults(template_at(task), defaults), number(task, "replicas", 0))
        least[name] = number(task, "minAvailable", role.size)
        if policy := field(task, "partitionPolicy"):
            template = marked(role.template or {}, {_PARTITION: "0"})
            role = Role(
                name, template, number(policy, "partitionSize"), range(number(policy, "totalPartitions"))
            )
            policies.append(_subgroup_policy(name, policy))
        roles.append(role)
    minimum = number(spec, "minAvailable", 0) or sum(least.values())
    group = {key: field(spec, key) for key in ("queue", "priorityClassName", "networkTopology")}
    by_task = least if sum(least.values()) <= minimum else {}
    group |= {"minMember": minimum, "minTaskMember": by_task, "subGroupPolicy": policies}
    return Outline(tuple(roles)), group


def pod(place: Place) -> Json:
    role, template = place.role, place.role.template or {}
    index = place.replica * role.size + place.ordinal
    labels = under(
        "volcano.sh", {"job-name": place.kin.owner, "task-spec": role.name, "task-index": str(index)}
    )
    if field(template, "metadata", "labels", _PARTITION):
        labels[_PARTITION] = str(place.replica)
    return marked(template, labels)


def _with_defaults(template: Json, defaults: Json) -> Json:
    own = field(template, "spec")
    return {"metadata": field(template, "metadata"), "spec": defaults | own if isinstance(own, dict) else own}


def _subgroup_policy(task: str, policy: Json) -> Json:
    return {
        "name": task,
        "labelSelector": {"matchLabels": {"volcano.sh/task-spec": task}},
        "matchLabelKeys": [_PARTITION],
        "subGroupSize": number(policy, "partitionSize"),
        "minSubGroups": number(policy, "minPartitions", 0),
        "networkTopology": field(policy, "networkTopology"),
    }
