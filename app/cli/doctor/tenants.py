"""What keeps teams apart: who is confined, and whether the admission policy is there."""

from collections.abc import AsyncIterator
from dataclasses import replace

from app.cli.doctor.admission import our_webhooks
from app.cli.doctor.survey import Survey
from app.cli.in_cluster import LABEL
from app.kube.errors import Rejected
from app.ledger.kinds import KINDS
from app.ledger.reader import Reader
from app.ledger.snapshot import put_object
from app.planner.scheduler import Scheduler, Settings
from app.report.findings import Finding, finding
from app.report.tenants import tenant_problems

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_BINDINGS = "validatingadmissionpolicybindings"


async def confinement(survey: Survey) -> AsyncIterator[Finding]:
    """Worked out here, so that it can be seen before an upgrade, while an older Berth runs."""
    usual = Settings()
    scheduler = Scheduler(
        replace(usual, scheduler_names=(await survey.role()).names or usual.scheduler_names)
    )
    reader = Reader()
    for kind in (kind for kind in KINDS if kind.name in ("Namespace", "Queue", "PodGroup")):
        try:
            objects = await survey.items(kind.path)
        except Rejected as error:
            if error.status != 404:
                raise
            continue
        for obj in objects:
            put_object(obj | {"apiVersion": kind.version, "kind": kind.name}, scheduler.ledger, reader)
    for pod in await survey.pods():
        put_object(pod | {"kind": "Pod"}, scheduler.ledger, reader)
    for problem in filter(None, tenant_problems(scheduler)):
        yield finding("tenants", "warning", *problem)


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
