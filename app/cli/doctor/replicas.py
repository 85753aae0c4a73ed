"""Whether Berth's own pods exist and are ready."""

from collections.abc import AsyncIterator

from app.cli.doctor.survey import Survey, condition, key_of
from app.model.shared import Json
from app.report.findings import Finding, finding
from app.report.words import shortened


def trouble(pod: Json) -> str:
    """Empty for a pod that is ready."""
    status = pod["status"]
    if status.get("phase") == "Running" and condition(pod, "Ready").get("status", "True") == "True":
        return ""
    if not pod["spec"].get("nodeName"):
        refusal = condition(pod, "PodScheduled").get("message") or "no scheduler has placed it"
        return f"is Pending: {shortened(refusal)}"
    causes = [
        f"{container['name']}: {container.get('state', {}).get('waiting', {}).get('reason', 'not ready')}"
        for container in status.get("containerStatuses") or ()
        if not container.get("ready")
    ]
    state = "is Pending" if status.get("phase") == "Pending" else "is not Ready"
    return f"{state} ({', '.join(causes)})" if causes else state


async def _level(survey: Survey) -> str:
    """The loss of a standby stops nothing."""
    acts = survey.status and survey.status["acting"]
    return "warning" if acts or not all(map(trouble, await survey.replicas())) else "error"


async def pods(survey: Survey) -> AsyncIterator[Finding]:
    level = await _level(survey)
    for pod in await survey.replicas():
        if reason := trouble(pod):
            describe = f"`kubectl -n {pod['metadata']['namespace']} describe pod {pod['metadata']['name']}`"
            fix = f"Read {describe}, and its containers' logs."
            if not pod["spec"].get("nodeName"):
                fix = f"Give it a node with room, or change its nodeSelector and tolerations. See {describe}."
            yield finding("install", level, f"Berth's pod {key_of(pod)} {reason}", fix)


async def workloads(survey: Survey) -> AsyncIterator[Finding]:
    level = await _level(survey)
    for kind, workload in await survey.workloads():
        namespace, name = workload["metadata"]["namespace"], workload["metadata"]["name"]
        subject, kubectl = f"the {kind} {namespace}/{name}", f"kubectl -n {namespace}"
        if (failure := condition(workload, "ReplicaFailure")).get("status") == "True":
            cause = failure.get("message") or ""
            fix = f"Remove what refuses them. See `{kubectl} describe replicaset`."
            if "insufficient quota to match these scopes" in cause:
                fix = f"Give {namespace} a ResourceQuota for the pod's priority class, or use another class."
            yield finding("install", level, f"{subject} cannot create pods: {shortened(cause)}", fix)
        elif any(pod["metadata"]["namespace"] == namespace for pod in await survey.replicas()):
            continue
        elif workload["spec"].get("replicas") == 0:
            fix = f"{kubectl} scale deployment {name} --replicas=2"
            yield finding("install", level, f"{subject} is scaled to 0", fix)
        else:
            fix = f"Read `{kubectl} describe {kind} {name}`, and check its nodeSelector and tolerations."
            yield finding("install", level, f"{subject} has no pods", fix)
