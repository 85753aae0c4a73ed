"""Guesses at why a gang's other pods do not appear. Berth reads neither StatefulSets nor ResourceQuotas."""

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.model.kin import Kin
from app.model.pod import Controller, Pod
from app.workloads.gangs import needs_owner
from app.workloads.table import BY_RESOURCE


def ordered_start_hint(job: Job) -> str:
    """A clause to append, if a StatefulSet's newest pod is its only unbound one, as under OrderedReady."""
    for controller, pods in sorted(_short_of_pods(job).items()):
        unbound = [pod for pod in pods if pod.waiting]
        is_plain = controller.kind == "StatefulSet" and not pods[0].member.kin  # an operator's is Parallel
        if is_plain and unbound == [max(pods, key=_ordinal)]:
            return (
                f"; StatefulSet {controller.name} has made no pod after {unbound[0].name}, probably because "
                "its podManagementPolicy is OrderedReady, which waits for that pod to run: "
                "a gang needs Parallel"
            )
    return ""


def refused_pods_hint(ledger: Ledger, job: Job) -> str:
    """A sentence, for a gang whose pods some controller makes."""
    if not (controllers := _short_of_pods(job)):
        return ""
    kind, name, _ = min(controllers)
    if later := _role_after_completion(ledger, job):
        return (
            f"Its role {later} is made only once these pods are complete, so a minimum that counts both "
            "cannot be met. Lower it, or declare no gang and let Berth infer one for each stage."
        )
    for kin in _kins_of(job):
        # A plain Job makes all its pods at once, so it does not matter here.
        if not BY_RESOURCE[kin.kind].is_opt_in and (owner := _unknown_owner(ledger, job.key.namespace, kin)):
            return f"Berth cannot see {owner}, which may make the others only once these pods have started."
    if any(task.pod.member.kin and task.pod.member.kin.seat.is_leader for task in job.placed.values()):
        return (
            "Its leader is bound, and the others may be made only once that is Ready. If it is, look for "
            f"FailedCreate among the events in namespace {job.key.namespace}."
        )
    return (
        f"Berth cannot see why the others are missing. If they stay away, a ResourceQuota in namespace "
        f"{job.key.namespace} may be refusing them, or {kind} {name} may ask for too few: "
        "look for FailedCreate among its events."
    )


def unknown_owner_hint(ledger: Ledger, pod: Pod) -> str:
    """A sentence, for a pod that might be in a gang."""
    kin = pod.member.kin
    if kin and not pod.member.group and (owner := _unknown_owner(ledger, pod.namespace, kin)):
        return f"Berth cannot see {owner}, and infers no gang without it."
    return ""


def _unknown_owner(ledger: Ledger, namespace: str, kin: Kin) -> str:
    """Such as "JobSet train". Empty if it is known, or not needed."""
    if not needs_owner(kin) or ledger.owners.of(namespace, kin)[0]:
        return ""
    return f"{BY_RESOURCE[kin.kind].name} {kin.owner}"


def _kins_of(job: Job) -> list[Kin]:
    return sorted({task.pod.member.kin for task in job.pending.values() if task.pod.member.kin})


def _role_after_completion(ledger: Ledger, job: Job) -> str:
    for kin in _kins_of(job):
        outline, _ = ledger.owners.of(job.key.namespace, kin)
        if outline and (later := [role.name for role in outline.roles if kin.seat.role in role.after]):
            return later[0]
    return ""


def _short_of_pods(job: Job) -> dict[Controller, list[Pod]]:
    """The pods by controller, if there are too few even with the gated ones."""
    tasks = (*job.pending.values(), *job.placed.values(), *job.others.values())
    pods = [task.pod for task in tasks if not (task.pod.terminating or task.pod.finished)]
    by_controller: dict[Controller, list[Pod]] = {}
    if job.counted.total() + sum(pod.uid not in job.placed for pod in pods) < (job.minimum or 0):
        for pod in pods:
            if pod.controller:
                by_controller.setdefault(pod.controller, []).append(pod)
    return by_controller


def _ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1
