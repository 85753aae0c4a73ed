"""Workloads for the real controllers, each made from one pod whose name it takes."""

from app.lab.batch_objects import an_object

JOB, DEPLOYMENT, STATEFUL_SET = "batch/v1/Job", "apps/v1/Deployment", "apps/v1/StatefulSet"
WORKLOAD_KINDS = (JOB, DEPLOYMENT, STATEFUL_SET, "apps/v1/ReplicaSet", "apps/v1/ControllerRevision")


def an_indexed_job(pod, size):
    template = _template(pod)
    template["spec"]["restartPolicy"] = "Never"
    sizes = {"completions": size, "parallelism": size}
    return an_object(JOB, pod["metadata"]["name"], completionMode="Indexed", template=template, **sizes)


def a_deployment(pod, size):
    return _replicated(DEPLOYMENT, pod, size)


def a_stateful_set(pod, size):
    # One by one, the second member would wait for the first to run.
    return _replicated(STATEFUL_SET, pod, size, podManagementPolicy="Parallel", serviceName="none")


def _replicated(kind, pod, size, **spec):
    name, template = pod["metadata"]["name"], _template(pod)
    template["metadata"]["labels"]["workload"] = name
    selector = {"matchLabels": {"workload": name}}
    return an_object(kind, name, replicas=size, selector=selector, template=template, **spec)


def _template(pod):
    metadata = {field: dict(pod["metadata"][field]) for field in ("labels", "annotations")}
    return {"metadata": metadata, "spec": dict(pod["spec"])}
