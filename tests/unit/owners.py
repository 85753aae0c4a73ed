"""Builders for the owners that have no stand-in, and for pods with the labels that their operators write."""

from app.lab.operator_objects import an_owner, template_of
from tests.unit.racks import sized_pod

GPU_POD, CPU_POD = sized_pod("any", 8), sized_pod("any", 0)
KUEUE = "kueue.x-k8s.io"


def made(owner, name, labels, notes=None, pod=GPU_POD):
    """A pod that `owner` controls."""
    template, about = template_of(pod), owner["metadata"]
    controller = {key: owner[key] for key in ("apiVersion", "kind")} | {
        "name": about["name"],
        "uid": about["uid"],
        "controller": True,
    }
    metadata = {
        "name": name,
        "namespace": "default",
        "labels": template["metadata"]["labels"] | labels,
        "annotations": template["metadata"]["annotations"] | (notes or {}),
        "ownerReferences": [controller],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def a_batch_job(parallelism, completions=None, mode="Indexed", status=None, name="j", pod=GPU_POD, **spec):
    spec |= {"parallelism": parallelism, "completions": completions, "completionMode": mode}
    return an_owner("batch/v1/Job", name, template=template_of(pod), **spec) | {"status": status or {}}


def job_pod(job, index, **notes):
    name = job["metadata"]["name"]
    labels = {"batch.kubernetes.io/job-name": name}
    if job["spec"]["completionMode"] == "Indexed":
        labels["batch.kubernetes.io/job-completion-index"] = str(index)
    return made(job, f"{name}-{index}", labels, notes)


def a_ray_cluster(autoscaled=False, **group):
    workers = {"groupName": "gpu", "template": template_of(GPU_POD), **group}
    return an_owner(
        "ray.io/v1/RayCluster",
        "r",
        enableInTreeAutoscaling=autoscaled,
        headGroupSpec={"template": template_of(CPU_POD)},
        workerGroupSpecs=[workers],
    )


def ray_pods(cluster, replicas, hosts=1):
    own = {"ray.io/cluster": "r", "ray.io/is-ray-node": "yes"}
    pods = [
        made(cluster, "head-0", own | {"ray.io/node-type": "head", "ray.io/group": "headgroup"}, pod=CPU_POD)
    ]
    for at in range(replicas * hosts):
        labels = own | {"ray.io/node-type": "worker", "ray.io/group": "gpu"}
        if hosts > 1:
            labels["ray.io/worker-group-replica-name"] = f"gpu-{at // hosts}"
        pods.append(made(cluster, f"worker-{at}", labels))
    return pods


def a_training_job(kind="PyTorchJob", key="pytorch", version="v1", roles=None, **spec):
    sizes = roles or {"Master": 1, "Worker": 3}
    spec[f"{key}ReplicaSpecs"] = {
        role: {"replicas": size, "template": template_of(GPU_POD)} for role, size in sizes.items()
    }
    return an_owner(f"kubeflow.org/{version}/{kind}", "t", **spec)


def training_pod(job, role, index=0):
    labels = {"job-name": "t", "operator-name": f"{job['kind'].lower()}-controller", "replica-type": role}
    if job["apiVersion"].endswith("v2beta1"):
        labels = {"job-name": "t", "operator-name": "mpi-operator", "job-role": role}
        job = a_batch_job(1, name="t-launcher") if role == "launcher" else job
    labels["replica-index"] = str(index)
    return made(
        job, f"{role}-{index}", {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    )


def in_kueue_group(pod, total, *, as_label=True, **notes):
    metadata = pod["metadata"]
    metadata["labels" if as_label else "annotations"][f"{KUEUE}/pod-group-name"] = "g"
    metadata["annotations"] |= {f"{KUEUE}/pod-group-total-count": str(total), **notes}
    return pod


def packed(level):
    return {"topologyConstraint": {"packConstraint": {"required": level}}}


def a_clique(name, pods, least, **more):
    references = [{"namespace": "default", "name": f"{name}-{at}"} for at in range(pods)]
    return {"name": name, "minReplicas": least, "podReferences": references, **more}


def a_pod_gang(*cliques, name="pg", **spec):
    return an_owner("scheduler.grove.io/v1alpha1/PodGang", name, podgroups=list(cliques), **spec)


def grove_pods(gang):
    return [
        made(
            an_owner("grove.io/v1alpha1/PodClique", clique["name"]),
            reference["name"],
            {"grove.io/podgang": gang["metadata"]["name"], "grove.io/podclique": clique["name"]},
        )
        for clique in gang["spec"]["podgroups"]
        for reference in clique["podReferences"]
    ]
