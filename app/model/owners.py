"""Which pods belong to a Job, a Deployment or the like, as far as the pods themselves show."""

import re

from app.model.pod import Controller, Pod

_SHORT = {
    "deploy": "deployment",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "vcjob": "job",
    "vj": "job",
    "pg": "podgroup",
    "gang": "podgroup",
    "lws": "leaderworkerset",
}
_JOBSET, _KUBEFLOW = "jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name"
# These make their pods through objects of another kind, and label them.
OWNERS_BY_LABEL = {
    "jobset": _JOBSET,
    "trainjob": _JOBSET,
    "mpijob": _KUBEFLOW,
    "leaderworkerset": "leaderworkerset.sigs.k8s.io/name",
    "podgang": "grove.io/podgang",
}
# These only give those objects a name of a known form.
OWNERS_BY_NAME = {
    "deployment": ("ReplicaSet", "-[a-z0-9]+"),
    "cronjob": ("Job", r"-\d+"),
    "rayjob": ("RayCluster", "(-raycluster)?-[a-z0-9]{5}"),
    "rayservice": ("RayCluster", "(-raycluster)?-[a-z0-9]{5}"),
}


def kind_named(text: str) -> str:
    """From any spelling that kubectl takes, such as `jobs.batch` or `sts`."""
    kind = text.lower().partition(".")[0]
    return _SHORT.get(kind) or kind.removesuffix("s")


def belongs_to(pod: Pod, kind: str, name: str) -> bool:
    """`kind` is as `kind_named` gives it. Any other kind must be the pod's own controller."""
    if kind == "podgroup":
        return pod.member.group is not None and pod.member.group.name == name
    if kind in OWNERS_BY_LABEL and (OWNERS_BY_LABEL[kind], name) in pod.labels:
        return True
    return pod.controller is not None and is_or_makes(pod.controller, kind, name)


def is_or_makes(made: Controller, kind: str, name: str) -> bool:
    """Whether the object of that kind and name is `made`, or has made it, as a Deployment a ReplicaSet."""
    if kind in OWNERS_BY_NAME:
        between, suffix = OWNERS_BY_NAME[kind]
        return made.kind == between and bool(re.fullmatch(re.escape(name) + suffix, made.name))
    return made.name == name and kind_named(made.kind) == kind
