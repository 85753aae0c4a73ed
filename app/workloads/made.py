"""The pods that a posted workload would come to. Those of the table's kinds are made by the table."""

from collections.abc import Callable
from typing import NamedTuple

from app.model.documents import BadDocument
from app.model.kin import GANG
from app.model.membership import QUEUE_NAME
from app.model.shared import Json
from app.workloads import volcano_jobs
from app.workloads.documents import check_kind, pod_in, why_unknown
from app.workloads.fields import field, kind_of, mapping, marked, number, template_at, whole
from app.workloads.grove import POD_GANG
from app.workloads.jobs import JOB
from app.workloads.kubeflow import replica_specs_key, training_job
from app.workloads.outline import Outline, OwnerKind, Place, Role, with_wish
from app.workloads.ray import RAY_CLUSTER
from app.workloads.table import OWNER_KINDS

_IN_TABLE = {kind.name.lower(): kind for kind in OWNER_KINDS if kind is not POD_GANG}  # it has no templates
_SCALED = ("deployment", "statefulset", "replicaset", "replicationcontroller")


class Made(NamedTuple):
    outline: Outline
    pod: Callable[[Place], Json]
    kind: OwnerKind | None = None  # by which the planner would know its pods
    group: Json | None = None  # the spec of the Volcano PodGroup that its controller would make
    native_group: Json | None = None  # the same for Kubernetes' own PodGroup
    remark: str = ""
    is_ordered: bool = False  # each pod is made only once the one before it is ready


def made_by(obj: Json) -> Made:
    """As a new one, whatever its status says. Raises BadDocument if its pods cannot be told."""
    kind, spec = kind_of(obj).lower(), mapping(obj, "spec")
    if kind == "cronjob":
        return _cron_job(obj, mapping(spec, "jobTemplate"))
    if kind == "job" and field(spec, "tasks") is not None:
        outline, group = volcano_jobs.describe(spec)
        return Made(outline, volcano_jobs.pod, group=group)
    if kind == "job":
        return _job(obj, spec)
    if kind in ("raycluster", "rayjob", "rayservice"):
        return _ray(obj, spec)
    if kind in _IN_TABLE:
        return (_kubeflow if replica_specs_key(spec) else _by_table)(_IN_TABLE[kind], obj, spec)
    if kind == "daemonset":
        outline = Outline((Role("", template_at(spec), 1),))
        return Made(outline, _as_written, remark="This is for one of its pods, on any node.")
    if kind in _SCALED:
        return _replicas(obj, pod_in(obj) or template_at(spec))
    return _by_its_fields(obj, spec)


def _by_its_fields(obj: Json, spec: Json) -> Made:
    """Many other operators use the fields of a Deployment, or those of Kubeflow's jobs."""
    check_kind(obj)
    if replica_specs_key(spec):
        made = _kubeflow(training_job(kind_of(obj)), obj, spec)
        return made._replace(remark="Berth does not know this kind, and infers no gang from it.")
    if (template := pod_in(obj)) and field(template, "spec", "containers"):
        remark = "Berth does not know this kind, and takes it for `replicas` pods of its template."
        return _replicas(obj, template)._replace(remark=remark)
    raise BadDocument(why_unknown(obj))


def _by_table(kind: OwnerKind, obj: Json, spec: Json) -> Made:
    return Made(kind.outline({"metadata": field(obj, "metadata"), "spec": spec}), kind.pod, kind)


def _cron_job(obj: Json, job: Json) -> Made:
    made = made_by(job | {"kind": "Job", "spec": mapping(job, "spec") or mapping(obj, "spec")})
    if any(with_wish(role, mapping(obj, "metadata")) != role for role in made.outline.roles):
        return made._replace(
            remark=f"On the CronJob itself, {GANG} has no effect: put it on the pod template."
        )
    return made


def _job(obj: Json, spec: Json) -> Made:
    """Its `scheduling` is for a PodGroup that the Job controller makes."""
    made = _by_table(JOB, obj, spec)
    if not (scheduling := mapping(spec, "scheduling")):
        return made
    gang = field(scheduling, "schedulingPolicy", "gang")
    policy = (
        {"basic": {}}
        if gang is None
        else {"gang": {"minCount": number(gang, "minCount", made.outline.at_once)}}
    )
    return made._replace(native_group=scheduling | {"schedulingPolicy": policy})


def _replicas(obj: Json, template: Json) -> Made:
    spec, notes, group = field(obj, "spec"), field(obj, "metadata", "annotations"), None
    if field(spec, "volumeClaimTemplates") and isinstance(field(template, "spec"), dict):
        own = {"name": "own", "persistentVolumeClaim": {"claimName": "own"}}
        template = template | {"spec": field(template, "spec") | {"volumes": [own]}}
    if minimum := field(notes, "scheduling.volcano.sh/group-min-member"):
        group = {"minMember": whole(minimum, "group-min-member"), "queue": field(notes, QUEUE_NAME)}
    outline = Outline((Role("", template, number(spec, "replicas")),))
    if kind_of(obj).lower() != "statefulset":
        return Made(outline, _of_replica_set, group=group)
    is_ordered = field(spec, "podManagementPolicy") != "Parallel"
    return Made(outline, _of_stateful_set, group=group, is_ordered=is_ordered)


def _as_written(place: Place) -> Json:
    return marked(place.role.template or {})


def _of_replica_set(place: Place) -> Json:
    return marked(place.role.template or {}, {"pod-template-hash": "new"} if place.role.size > 1 else {})


def _of_stateful_set(place: Place) -> Json:
    return marked(place.role.template or {}, {"apps.kubernetes.io/pod-index": str(place.ordinal)})


def _kubeflow(kind: OwnerKind, obj: Json, spec: Json) -> Made:
    """Its `schedulingPolicy` is for a PodGroup that the operator makes."""
    made = _by_table(kind, obj, spec)
    if (policy := field(field(spec, "runPolicy") or spec, "schedulingPolicy")) is None:
        return made
    group = {
        "minMember": number(policy, "minAvailable", sum(role.pods for role in made.outline.roles)),
        "minResources": field(policy, "minResources"),
        "queue": field(policy, "queue") or field(obj, "metadata", "annotations", QUEUE_NAME),
        "priorityClassName": field(policy, "priorityClass"),
    }
    return made._replace(group=group)


def _ray(obj: Json, spec: Json) -> Made:
    """Its labels for a batch scheduler are for a PodGroup that KubeRay makes."""
    if field(spec, "clusterSelector"):
        raise BadDocument("it runs on a RayCluster that exists already")
    made = _by_table(
        RAY_CLUSTER, obj, field(spec, "rayClusterSpec") or field(spec, "rayClusterConfig") or spec
    )
    labels = mapping(obj, "metadata", "labels")
    queue, priority = labels.get("volcano.sh/queue-name"), labels.get("ray.io/priority-class-name")
    if not (queue or labels.get("ray.io/gang-scheduling-enabled") or labels.get("ray.io/scheduler-name")):
        return made
    return made._replace(
        group={"minMember": made.outline.at_once, "queue": queue, "priorityClassName": priority}
    )
