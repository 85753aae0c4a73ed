"""Runs the checks, and says which of them could not be run."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from app.cli.doctor import (
    acting,
    admission,
    certificates,
    installation,
    replicas,
    rivals,
    tenants,
    versions,
    waiting,
)
from app.cli.doctor.scheduler_config import check_scheduler_config, installed_config
from app.cli.doctor.survey import NotChecked, Survey
from app.cli.in_process import InProcess
from app.cli.sources import AtUrl, Session, Source, Unanswered, ask
from app.devices.registry import Devices
from app.kube.errors import KubeError, Rejected
from app.kube.releases import minor_of
from app.model.documents import read_documents
from app.model.shared import Json
from app.report.findings import Finding, finding

_LEVELS = ("error", "warning", "note")


@dataclass
class _Report:
    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)

    async def run(self, check: str, subject: str, findings: AsyncIterator[Finding]) -> None:
        """One check that cannot read what it needs does not stop the others."""
        try:
            async for found in findings:
                if found not in self.findings:  # Berth may have said so itself
                    self.findings.append(found)
        except NotChecked as error:
            self.skip(check, subject, *error.args)
        except KubeError as error:
            if isinstance(error, Rejected) and error.status == 403:
                self.skip(check, subject, str(error), "Run this as a cluster administrator.")
            else:
                self.skip(check, subject, str(error), "Check the API server, and try again.", "error")
        else:
            self.checked.append(subject)

    def skip(self, check: str, subject: str, reason: str, fix: str, level: str = "note") -> None:
        self.findings.append(finding(check, level, f"not checked: {subject}, because {reason}", fix))


async def examine(
    session: Session, devices: Devices, config: bytes | None
) -> tuple[list[Finding], list[str]]:
    """The findings, errors first, and what could be checked."""
    report, source, status = _Report(), session.source, None
    if isinstance(source, AtUrl) and source.url.lower().startswith("https:"):
        await report.run("certificate", "the certificate at --url", certificates.presented(source))
    try:
        status = await _ask_berth(source, report)
    except Rejected as error:
        if error.status != 403:
            raise
        subject = "nodes, queues and gangs"
        report.skip("rbac", subject, str(error), "Run this as a cluster administrator.", "warning")
    except Unanswered as error:
        if not (session.client or any(found["level"] == "error" for found in report.findings)):
            raise
        report.findings.append(finding("acting", "error", str(error), "Check the address, and Berth's log."))
    survey = Survey(session.client, status) if session.client else None
    if survey:
        for check, subject, findings in (
            ("acting", "that a Berth acts", acting.in_cluster(survey, source)),
            ("install", "Berth's pods", replicas.pods(survey)),
            ("install", "Berth's workloads", replicas.workloads(survey)),
            ("version", "kube-scheduler's version", versions.skew(survey)),
            ("crds", "CRDs", installation.crds(survey)),
            ("version", "the versions of the kinds", installation.kinds(survey)),
            ("rbac", "RBAC", installation.roles(survey)),
            ("scheduler", "other schedulers", rivals.schedulers(survey)),
            ("scheduler", "other webhooks", rivals.webhooks(survey, devices)),
            ("waiting", "waiting pods", waiting.unserved(survey)),
            ("gates", "gates", waiting.gated(survey)),
            ("admission", "managed namespaces", admission.namespaces(survey)),
            ("tenants", "confined namespaces", tenants.confinement(survey)),
            ("tenants", "the admission policy", tenants.policy(survey)),
            ("certificate", "the webhook's caBundle", certificates.bundles(survey)),
            ("certificate", "the webhook's Secret", certificates.secrets(survey)),
        ):
            await report.run(check, subject, findings)
    else:
        if status:
            await report.run("acting", "that a Berth acts", acting.by_its_word(status))
        subject = "RBAC, CRDs, Berth's pods, other schedulers and webhooks"
        fix = "Pass --kubeconfig FILE. With --url or BERTH_URL, KUBECONFIG alone does not count."
        if isinstance(source, InProcess):
            fix = "Run it on the cluster, without --snapshot."
        report.skip("rbac", subject, "the cluster was not asked", fix)
    await report.run("scheduler", "the scheduler's configuration", _configuration(survey, devices, config))
    return sorted(report.findings, key=lambda found: _LEVELS.index(found["level"])), report.checked


async def _ask_berth(source: Source, report: _Report) -> Json | None:
    """Adds its findings, and returns its status if it is a Berth that runs."""
    report.findings += await ask(source, "/api/findings")
    report.checked += ["plugin annotations", "hand-overs", "deficits", "queues", "gangs"]
    return None if isinstance(source, InProcess) else dict(await ask(source, "/api/status"))


async def _configuration(
    survey: Survey | None, devices: Devices, given: bytes | None
) -> AsyncIterator[Finding]:
    config = given or (await installed_config(survey) if survey else None)
    if not config:
        raise NotChecked("it was not found", "Pass --scheduler-config FILE.")
    # A file that is given may be for another scheduler than the one that is installed.
    scheduler = versions.scheduler_in((await survey.templates())[0]) if survey and not given else None
    minor = minor_of(scheduler.version) if scheduler else None
    for found in check_scheduler_config(read_documents(config), devices, minor):
        yield found
