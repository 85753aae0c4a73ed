"""The API objects that a history's events stand for."""

from app.lab import batch_objects as batch
from app.lab.objects import GPU, VGPU_MEMORY, VGPU_NUMBER, a_pod, vgpu_node, whole_node
from tests.checker.state import JOB_LABEL

_DEDICATED = {"key": "dedicated", "effect": "NoSchedule"}


def node(name, gpus=2, cards=0, cpu=8, zone="x", tainted=False):
    common = {"cpu": cpu, "labels": {"zone": zone}, "taints": [_DEDICATED] if tainted else []}
    return (
        vgpu_node(name, cards=cards, slots=3, **common) if cards else whole_node(name, cards=gpus, **common)
    )


def pod(name, job, member):
    asks = {GPU: member.get("gpus"), "cpu": member.get("cpu")}
    if "share" in member:
        asks |= {VGPU_NUMBER: member.get("cards", 1), VGPU_MEMORY: member["share"]}
    built = a_pod(
        name,
        {resource: amount for resource, amount in asks.items() if amount} or {GPU: 1},
        labels={JOB_LABEL: job["name"]},
        annotations={batch.QUEUE_NAME: job.get("queue", "default")},
        priority=job.get("priority", 0),
        preemptionPolicy="Never" if job.get("never_preempts") else "PreemptLowerPriority",
        nodeSelector={"zone": member["zone"]} if "zone" in member else {},
        tolerations=[_DEDICATED | {"operator": "Exists"}] if member.get("tolerates") else [],
    )
    built["status"] = {"phase": "Pending"}
    built["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": job["name"], "controller": True}]
    if "preemptable" in job:
        built["metadata"]["annotations"][batch.PREEMPTABLE] = str(job["preemptable"]).lower()
    if job.get("gang") == "volcano":
        batch.in_volcano_group(built, job["name"], member.get("role", ""))
    elif "gang" in job:
        batch.in_gang(built, job["name"], _minimum(job) if job["gang"] == "label" else 0)
    return built


def pod_group(job):
    spec = {"minMember": _minimum(job), "minResources": job.get("min_resources", {})}
    if job["gang"] == "coscheduling":
        return batch.an_object(batch.POD_GROUP, job["name"], **spec)
    roles = job.get("roles", {})
    if _minimum(job) > 1 and sum(roles.values()) <= _minimum(job):
        spec["minTaskMember"] = roles
    return batch.an_object(batch.VOLCANO_GROUP, job["name"], queue=job.get("queue", "default"), **spec)


def budget(job, allowed):
    selector = {"matchLabels": {JOB_LABEL: job["name"]}}
    built = batch.an_object(batch.BUDGET, job["name"], selector=selector, minAvailable=job["min_available"])
    return built | {"status": {"disruptionsAllowed": allowed}}


def _minimum(job):
    return job.get("minimum", len(job["pods"]))
