"""What keeps teams apart: who is confined, and whether the admission policy is there."""

from collections.abc import AsyncIterator
from dataclasses import replace

from app.cli.doctor.admission import our_webhooks
from app.cli.doctor.survey import Survey, key_of
from app.cli.in_cluster import LABEL
from app.kube.errors import Rejected
from app.ledger.kinds import KINDS, Kind
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.ledger.snapshot import put_object
from app.model.shared import Json
from app.planner.scheduler import Scheduler, Settings
from app.report.findings import Finding, finding
from app.report.tenants import not_its_queue, tenant_problems

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_BINDINGS = "validatingadmissionpolicybindings"


async def confinement(survey: Survey) -> AsyncIterator[Finding]:
    """Worked out here, so that it can be seen before an upgrade, while an older Berth runs."""
    usual = Settings()
    scheduler = Scheduler(
        replace(usual, scheduler_names=(await survey.role()).names or usual.scheduler_names)
    )
    reader = Reader()
    for watched in (each for each in KINDS if each.name in ("Namespace", "Queue", "PodGroup")):
        for obj in await _objects_of(survey, watched):
            put_object(obj, scheduler.ledger, reader)
    for pod in await survey.pods():
        put_object(pod | {"kind": "Pod"}, scheduler.ledger, reader)
    for message, fix in filter(None, tenant_problems(scheduler)):
        yield finding("tenants", "warning", message, fix)
    async for kind, owner, template in _templates(survey):
        pod = {"metadata": (template.get("metadata") or {}) | {"namespace": owner["metadata"]["namespace"]}}
        task = reader.task(pod | {"spec": template["spec"]})
        if problem := _in_a_template(scheduler, task, f"{kind} {key_of(owner)}"):
            yield finding("tenants", "warning", *problem)


async def _objects_of(survey: Survey, kind: Kind) -> list[Json]:
    """In the newest of its versions that is served."""
    for version, path in zip(kind.versions, kind.paths, strict=True):
        try:
            return [obj | {"apiVersion": version, "kind": kind.name} for obj in await survey.items(path)]
        except Rejected as error:
            if error.status != 404:
                raise
    return []


async def _templates(survey: Survey) -> AsyncIterator[tuple[str, Json, Json]]:
    """Of the workloads that will make pods later, each with its kind and its object."""
    for kind in ("Deployment", "StatefulSet"):
        for owner in await survey.items(f"/apis/apps/v1/{kind.lower()}s"):
            yield kind, owner, owner["spec"]["template"]
    for owner in await survey.items("/apis/batch/v1/cronjobs"):
        yield "CronJob", owner, owner["spec"]["jobTemplate"]["spec"]["template"]
    for owner in await survey.items("/apis/batch/v1/jobs"):
        if owner["spec"].get("suspend"):
            yield "Job", owner, owner["spec"]["template"]


def _in_a_template(scheduler: Scheduler, task: Task, owner: str) -> tuple[str, str] | None:
    catalog, namespace, named = scheduler.ledger.catalog, task.pod.namespace, task.pod.member.queue
    is_managed = catalog.is_managed(namespace)
    if is_managed and task.node and task.shape.asks_for_devices:
        message = f"{owner} sets nodeName on pods with devices, which the admission policy refuses"
        return message, "Use a nodeSelector on kubernetes.io/hostname."
    is_berths = scheduler.ledger.jobs.is_ours(task) or (
        is_managed and task.pod.scheduler == "default-scheduler"
    )
    if is_berths and named in catalog.queues and not catalog.may_use(catalog.tree, namespace, named):
        return not_its_queue(scheduler, namespace, named, [owner])
    return None


async def policy(survey: Survey) -> AsyncIterator[Finding]:
    if not await our_webhooks(survey):
        return
    loss = "tenants can pass Berth by, and what they write on running pods counts after its next restart"
    served = (await survey.client.get(_ADMISSION))["resources"]
    if all(resource["name"] != _BINDINGS for resource in served):
        message = f"this cluster serves no ValidatingAdmissionPolicy, so {loss}"
        yield finding("tenants", "note", message, "Upgrade to Kubernetes 1.30 or later, and then the chart.")
    elif not await survey.items(f"{_ADMISSION}/{_BINDINGS}", labelSelector=LABEL):
        message = f"Berth's admission policy is not installed, so {loss}"
        yield finding("tenants", "note", message, "Upgrade the chart, with admission.policy=true.")
