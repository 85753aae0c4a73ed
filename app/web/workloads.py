"""Where each kind of workload keeps its pods, and how many it makes of each."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from app.model.documents import BadDocument
from app.model.membership import QUEUE_NAME
from app.model.shared import Json

MOST_PODS = 10_000  # in one body

_PARTITION = "volcano.sh/partition-id"
_PATHS = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"), ("template",))
_NO_TEMPLATE = {
    "trainjob": "it only names a runtime, which holds its pods; post the JobSet that it would make",
    "sparkapplication": "Spark itself makes its pods from sizes, not from a template; post one of those pods",
    **dict.fromkeys(("workload", "appwrapper"), "it only wraps another job; post that one"),
}


class Role(NamedTuple):
    """Like pods."""

    name: str
    template: Json
    number: int
    controller: str = ""  # tells apart the Jobs of a JobSet, and the groups of a LeaderWorkerSet
    labels: Mapping[str, str] = {}  # that its controller adds, and that rules between pods may name
    index_label: str = ""


class Outline(NamedTuple):
    roles: list[Role]
    group: Json | None = None  # the spec of the Volcano PodGroup that its controller would make
    remark: str = ""
    is_ordered: bool = False  # each pod is made only once the one before it is ready


def field(obj: object, *path: str) -> Any:
    """Keys match in any case, as they do for a pod."""
    for name in path:
        items = obj.items() if isinstance(obj, dict) else ()
        obj = next((value for key, value in items if str(key).lower() == name.lower()), None)
    return obj


def kind_of(obj: Json) -> str:
    return str(field(obj, "kind") or "Pod")


def pod_in(obj: Json) -> Json | None:
    """The object itself, or the one pod that a Deployment, Job, CronJob or the like stands for."""
    for path in _PATHS:
        if isinstance(template := field(obj, *path), dict):
            return pod_from(template, obj)
    return obj if kind_of(obj).lower() == "pod" else None


def pod_from(template: Json, owner: Json) -> Json:
    inherited = {key: field(owner, "metadata", key) for key in ("name", "namespace")}
    own = field(template, "metadata")
    return {"metadata": inherited | (own if isinstance(own, dict) else {}), "spec": field(template, "spec")}


def outline_of(obj: Json) -> Outline | None:
    """None for a kind that makes no pods. Raises BadDocument for one whose pods cannot be told."""
    kind, spec = kind_of(obj).lower(), field(obj, "spec")
    if kind in _NO_TEMPLATE:
        raise BadDocument(_NO_TEMPLATE[kind])
    of_job = field(spec, "jobTemplate", "spec") or spec
    if kind in ("job", "cronjob") and field(of_job, "tasks") is not None:
        return _volcano_job(obj, of_job)
    if kind in _READERS:
        return _READERS[kind](obj, spec)
    if (
        key := next((str(k) for k in spec if str(k).endswith("ReplicaSpecs")), "")
        if isinstance(spec, dict)
        else ""
    ):
        return _kubeflow(obj, spec, key)
    return _replicas(obj, spec) if pod_in(obj) else None


def _replicas(obj: Json, spec: Json) -> Outline:
    template, is_stateful = pod_in(obj) or _template(spec, "template"), kind_of(obj).lower() == "statefulset"
    if field(spec, "volumeClaimTemplates") and isinstance(field(template, "spec"), dict):
        own = {"name": "own", "persistentVolumeClaim": {"claimName": "own"}}
        template["spec"] = template["spec"] | {"volumes": [own]}
    notes, group = field(obj, "metadata", "annotations"), None
    if minimum := field(notes, "scheduling.volcano.sh/group-min-member"):
        group = {"minMember": _whole(minimum, "group-min-member"), "queue": field(notes, QUEUE_NAME)}
    role = Role("", template, _number(spec, "replicas"))
    if is_stateful:
        is_ordered = field(spec, "podManagementPolicy") != "Parallel"
        return Outline(
            [role._replace(index_label="apps.kubernetes.io/pod-index")], group, is_ordered=is_ordered
        )
    return Outline([role._replace(labels={"pod-template-hash": "new"} if role.number > 1 else {})], group)


def _daemon_set(obj: Json, spec: Json) -> Outline:
    return Outline(
        [Role("", _template(spec, "template"), 1)], remark="This is for one of its pods, on any node."
    )


def _job(obj: Json, spec: Json) -> Outline:
    return Outline([_of_job(_name_of(obj), field(spec, "jobTemplate", "spec") or spec)])


def _of_job(job: str, spec: Json) -> Role:
    at_once, is_indexed = _number(spec, "parallelism"), field(spec, "completionMode") == "Indexed"
    return Role(
        "",
        _template(spec, "template"),
        min(at_once, _number(spec, "completions", at_once)),
        labels={"job-name": job, "batch.kubernetes.io/job-name": job},
        index_label="batch.kubernetes.io/job-completion-index" * is_indexed,
    )


def _job_set(obj: Json, spec: Json) -> Outline:
    def role(name: str, each: Json, at: int) -> Role:
        of_job = _of_job(f"{_name_of(obj)}-{name}-{at}", field(each, "template", "spec"))
        own = {"jobset-name": _name_of(obj), "replicatedjob-name": name, "job-index": str(at)}
        labels = {**of_job.labels, **_under("jobset.sigs.k8s.io", own)}
        return of_job._replace(name=name, controller=f"{name}-{at}", labels=labels)

    jobs = _named(spec, "replicatedJobs")
    roles = (role(name, each, at) for name, each in jobs for at in _each_of(each, "replicas"))
    return Outline(list(islice(roles, MOST_PODS + 1)), remark=_on_exclusive_topology(obj))


def _volcano_job(obj: Json, spec: Json) -> Outline:
    shared = {key: value for key in ("schedulerName", "priorityClassName") if (value := field(spec, key))}
    roles, least, policies = list[Role](), dict[str, int](), list[Json]()
    for name, task in _named(spec, "tasks"):
        template, labels = (
            _with_spec(_template(task, "template"), shared),
            {"job-name": _name_of(obj), "task-spec": name},
        )
        role = Role(
            name,
            template,
            _number(task, "replicas", 0),
            "",
            _under("volcano.sh", labels),
            "volcano.sh/task-index",
        )
        least[name] = _number(task, "minAvailable", role.number)
        if (policy := field(task, "partitionPolicy")) and len(roles) <= MOST_PODS:
            roles += _partitions(role, policy)
            policies.append(_subgroup_policy(name, policy))
        else:
            roles.append(role)
    minimum = _number(spec, "minAvailable", 0) or sum(least.values())
    group = {key: field(spec, key) for key in ("queue", "priorityClassName", "networkTopology")}
    by_task = least if sum(least.values()) <= minimum else {}
    return Outline(
        roles, group | {"minMember": minimum, "minTaskMember": by_task, "subGroupPolicy": policies}
    )


def _partitions(role: Role, policy: Json) -> Iterator[Role]:
    for at in _each_of(policy, "totalPartitions"):
        labels = {**role.labels, _PARTITION: str(at)}
        yield role._replace(
            number=_number(policy, "partitionSize"), controller=f"{role.name}-{at}", labels=labels
        )


def _subgroup_policy(task: str, policy: Json) -> Json:
    return {
        "name": task,
        "labelSelector": {"matchLabels": {"volcano.sh/task-spec": task}},
        "matchLabelKeys": [_PARTITION],
        "subGroupSize": _number(policy, "partitionSize"),
        "minSubGroups": _number(policy, "minPartitions", 0),
        "networkTopology": field(policy, "networkTopology"),
    }


def _kubeflow(obj: Json, spec: Json, key: str) -> Outline:
    if not isinstance(by_role := spec[key], dict):
        raise BadDocument(f"{key} must name its roles")
    roles, domain = [], "training.kubeflow.org"
    for name, each in ((str(name).lower(), each) for name, each in by_role.items()):
        labels = _under(domain, {"job-name": _name_of(obj), "replica-type": name})
        roles.append(
            Role(
                name,
                _template(each, "template"),
                _number(each, "replicas"),
                "",
                labels,
                f"{domain}/replica-index",
            )
        )
    if (policy := field(field(spec, "runPolicy") or spec, "schedulingPolicy")) is None:
        return Outline(roles)
    group = {
        "minMember": _number(policy, "minAvailable", sum(role.number for role in roles)),
        "minResources": field(policy, "minResources"),
        "queue": field(policy, "queue") or field(obj, "metadata", "annotations", QUEUE_NAME),
        "priorityClassName": field(policy, "priorityClass"),
    }
    return Outline(roles, group)


def _leader_worker_set(obj: Json, spec: Json) -> Outline:
    templates = field(spec, "leaderWorkerTemplate")
    worker = _template(templates, "workerTemplate")
    leader = _template(templates, "leaderTemplate") if field(templates, "leaderTemplate") else worker
    sizes = (("leader", leader, 1), ("worker", worker, max(_number(templates, "size") - 1, 0)))
    roles = []
    for at in map(str, _each_of(spec, "replicas") or [0]):
        labels = _under(
            "leaderworkerset.sigs.k8s.io", {"name": _name_of(obj), "group-index": at, "group-key": at}
        )
        roles += [Role(*each, at, labels) for each in sizes]
    return Outline(roles, remark=_on_exclusive_topology(obj))


def _ray(obj: Json, spec: Json) -> Outline:
    def role(name: str, group: Json, number: int) -> Role:
        labels = _under("ray.io", {"cluster": _name_of(obj), "group": name})
        return Role(name, _template(group, "template"), number, labels=labels)

    if field(spec, "clusterSelector"):
        raise BadDocument("it runs on a RayCluster that exists already")
    spec = field(spec, "rayClusterSpec") or field(spec, "rayClusterConfig") or spec
    roles = [role("head", field(spec, "headGroupSpec"), 1)]
    for name, each in (
        _named(spec, "workerGroupSpecs", "groupName") if field(spec, "workerGroupSpecs") else ()
    ):
        replicas = max(_number(each, "replicas", 0), _number(each, "minReplicas", 0))
        replicas = 0 if field(each, "suspend") else min(replicas, _number(each, "maxReplicas", replicas))
        roles.append(role(name, each, replicas * _number(each, "numOfHosts")))
    labels = field(obj, "metadata", "labels")
    queue, priority = field(labels, "volcano.sh/queue-name"), field(labels, "ray.io/priority-class-name")
    is_gang = (
        queue or field(labels, "ray.io/gang-scheduling-enabled") or field(labels, "ray.io/scheduler-name")
    )
    group = {"minMember": sum(role.number for role in roles), "queue": queue, "priorityClassName": priority}
    return Outline(roles, group if is_gang else None)


_READERS: dict[str, Callable[[Json, Json], Outline]] = {
    **dict.fromkeys(("deployment", "statefulset", "replicaset"), _replicas),
    **dict.fromkeys(("job", "cronjob"), _job),
    **dict.fromkeys(("raycluster", "rayjob", "rayservice"), _ray),
    "daemonset": _daemon_set,
    "jobset": _job_set,
    "leaderworkerset": _leader_worker_set,
}


def _name_of(obj: Json) -> str:
    return str(field(obj, "metadata", "name") or "unnamed")[:253]


def _under(domain: str, labels: Mapping[str, str]) -> dict[str, str]:
    return {f"{domain}/{key}": value for key, value in labels.items()}


def _on_exclusive_topology(obj: Json) -> str:
    notes = field(obj, "metadata", "annotations")
    has_one = isinstance(notes, dict) and any(str(key).endswith("exclusive-topology") for key in notes)
    return "The affinity that its webhook adds for exclusive-topology is not judged." * has_one


def _template(parent: object, key: str) -> Json:
    if not isinstance(template := field(parent, key), dict):
        raise BadDocument(f"it has no {key}")
    return template


def _with_spec(template: Json, defaults: Json) -> Json:
    own = field(template, "spec")
    return {"metadata": field(template, "metadata"), "spec": defaults | own if isinstance(own, dict) else own}


def _named(parent: object, key: str, name_key: str = "name") -> Iterator[tuple[str, Json]]:
    if not isinstance(items := field(parent, key), list):
        raise BadDocument(f"{key} must be a list")
    return ((str(field(each, name_key) or at), each) for at, each in enumerate(items))


def _each_of(parent: object, key: str) -> range:
    if (number := _number(parent, key)) > MOST_PODS:
        raise BadDocument(f"{key} is above {MOST_PODS:,}, which is too many pods to judge")
    return range(number)


def _number(parent: object, key: str, default: int = 1) -> int:
    return default if (given := field(parent, key)) is None else _whole(given, key)


def _whole(given: object, key: str) -> int:
    if not (str(given).isascii() and str(given).isdecimal() and len(str(given)) <= 10):
        raise BadDocument(f"{key} must be a whole number, not {str(given)[:40]!r}")
    return int(str(given))
