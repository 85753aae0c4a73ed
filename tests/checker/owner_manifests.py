"""The objects of owners, and what their controllers and webhooks put on pods.

`run` is one life of one owner's pods: see `owner_cluster.Run`.
"""

from hashlib import sha1

from tests.checker import dra_manifests, manifests
from tests.checker.dice import given
from tests.checker.owner_seats import JOB, JOB_SET, LWS, PYTORCH, kind_of, seats_of
from tests.checker.queue_objects import REQUIRED
from tests.checker.rule_manifests import label_of

GANG = "kube-berth.io/gang"
OF_LWS, OF_JOB_SET, OF_KUBEFLOW = "leaderworkerset.sigs.k8s.io", "jobset.sigs.k8s.io", "training.kubeflow.org"

_VERSIONS = {
    LWS: "leaderworkerset.x-k8s.io/v1",
    JOB_SET: "jobset.x-k8s.io/v1alpha2",
    PYTORCH: "kubeflow.org/v1",
    JOB: "batch/v1",
    "StatefulSet": "apps/v1",
}
_FILLED_IN = ("priority", "preemptionPolicy", "schedulerName")  # by admission, so no template has them


def owners(run, groups):
    """The owner, and the Jobs that a JobSet has made so far. A LeaderWorkerSet has so many `groups`."""
    kind = kind_of(run.job)
    if kind == JOB:
        return [_job(run, run.seats[0])]
    if kind == JOB_SET:
        made = (seat for seat in run.seats if seat.index == 0 and seat.role in run.opened)
        return [_job_set(run), *(_job(run, seat) for seat in made)]
    return [_leader_worker_set(run, groups) if kind == LWS else _pytorch_job(run)]


def priority_class(job):
    name = f"priority-{job.get('priority', 0)}{'-meek' * bool(job.get('never_preempts'))}"
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": job.get("priority", 0),
        "preemptionPolicy": "Never" if job.get("never_preempts") else "PreemptLowerPriority",
    }


def pod(name, run, seat, domain=None):
    """Its UID is `name`. A led pod is pinned to the `domain` of its leader."""
    built = _from_template(name, run.job, seat)
    dress = {LWS: _of_lws, JOB_SET: _of_job_set, PYTORCH: _of_pytorch, JOB: _of_job}[kind_of(run.job)]
    dress(built, run, seat)
    if domain:
        built["spec"]["nodeSelector"][exclusive_level(run.job)] = domain
    built["metadata"]["uid"] = name
    return built


def exclusive_level(job):
    return label_of(job["owner"].get("exclusive", ""))


def slices_of(job, seat):
    """The level and the size of Kueue's slices. They go by the index, and divide each Job evenly."""
    if "slices_in" not in job["owner"] or "exclusive" in job["owner"] or not _is_indexed(job):
        return None
    pods = sum((other.role, other.replica) == (seat.role, seat.replica) for other in seats_of(job))
    return label_of(job["owner"]["slices_in"]), pods if pods % 2 else 2


def _from_template(name, job, seat):
    built = manifests.pod(name, job, seat.member)
    built["metadata"]["annotations"] |= given(**{GANG: job["owner"].get("says")})
    if slices := slices_of(job, seat):
        notes = _prefixed(
            "kueue.x-k8s.io", podset_slice_required_topology=slices[0], podset_slice_size=slices[1]
        )
        built["metadata"]["annotations"] |= notes
    built["spec"]["priorityClassName"] = priority_class(job)["metadata"]["name"]
    return built


def _template(job, seat):
    built = _from_template("", job, seat)
    spec = {key: value for key, value in built["spec"].items() if key not in _FILLED_IN}
    spec |= given(resourceClaims=dra_manifests.entries(job, seat.member) or None)
    return {"metadata": {key: built["metadata"][key] for key in ("labels", "annotations")}, "spec": spec}


def _object(run, kind, spec, status=None, **metadata):
    metadata = {
        "name": run.owner,
        "uid": run.uid,
        "namespace": run.job.get("namespace", "default"),
    } | metadata
    return {
        "apiVersion": _VERSIONS[kind],
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
        "status": status or {},
    }


def _owned_by(kind, name, uid):
    return [{"apiVersion": _VERSIONS[kind], "kind": kind, "name": name, "uid": uid, "controller": True}]


def _prefixed(prefix, **fields):
    return {f"{prefix}/{key.replace('_', '-')}": str(value) for key, value in fields.items()}


def _key_of(run, name):
    return sha1(f"{run.job.get('namespace', 'default')}/{name}".encode(), usedforsecurity=False).hexdigest()


def _keep_to_itself(built, level, key, rivals=(), **scope):
    """What the webhooks give a leader under exclusive topology."""
    own = {"key": key, "operator": "In", "values": [built["metadata"]["labels"][key]]}
    others = [{"key": key, "operator": "Exists"}, own | {"operator": "NotIn"}, *rivals]
    for field, expressions in (("podAffinity", [own]), ("podAntiAffinity", others)):
        terms = built["spec"].setdefault("affinity", {}).setdefault(field, {}).setdefault(REQUIRED, [])
        terms.append({"topologyKey": level, "labelSelector": {"matchExpressions": expressions}, **scope})


# LeaderWorkerSet.


def _leader_worker_set(run, groups):
    job, owner = run.job, run.job["owner"]
    leader, worker = _template(job, run.seats[0]), _template(job, run.seats[-1])
    group = given(
        size=len(run.seats),
        leaderTemplate=None if leader == worker else leader,
        workerTemplate=worker,
        restartPolicy="RecreateGroupOnPodRestart" if owner.get("restarts") else "None",
    )
    policy = "LeaderReady" if owner.get("order") else "LeaderCreated"
    spec = {"replicas": groups, "startupPolicy": policy, "leaderWorkerTemplate": group}
    return _object(run, LWS, spec, annotations=_lws_level(job))


def _lws_level(job):
    return _prefixed(OF_LWS, exclusive_topology=exclusive_level(job)) if exclusive_level(job) else {}


def _of_lws(built, run, seat):
    metadata, leader = built["metadata"], f"{run.owner}-{run.number}"
    metadata["labels"] |= _prefixed(
        OF_LWS,
        name=run.owner,
        group_index=run.number,
        group_key=_key_of(run, leader),
        worker_index=seat.index,
        template_revision_hash="5f9dd67d57",
    )
    metadata["annotations"] |= _prefixed(OF_LWS, size=len(run.seats)) | _lws_level(run.job)
    if seat.index:
        metadata["name"] = f"{leader}-{seat.index}"
        metadata["annotations"] |= _prefixed(OF_LWS, leader_name=leader)
        metadata["ownerReferences"] = _owned_by(
            "StatefulSet", leader, f"{run.uid}-{run.number}-{run.attempt}"
        )
        return
    metadata["name"] = leader
    metadata["ownerReferences"] = _owned_by("StatefulSet", run.owner, f"{run.uid}-leaders")
    if level := exclusive_level(run.job):
        _keep_to_itself(built, level, f"{OF_LWS}/group-key")


# JobSet and Job.


def _job_set(run):
    job, order, roles = run.job, run.job["owner"].get("order"), []
    for seat in (seat for seat in run.seats if (seat.replica, seat.index) == (0, 0)):
        role = {"name": seat.role, "groupName": "default", "replicas": _replicas(run, seat)}
        if seat.after and order != "InOrder":
            role["dependsOn"] = [{"name": seat.after, "status": order}]
        roles.append(role | {"template": {"spec": _job_spec(run, seat)}})
    spec = {
        "replicatedJobs": roles,
        "startupPolicy": {"startupPolicyOrder": "InOrder" if order == "InOrder" else "AnyOrder"},
        "failurePolicy": {"maxRestarts": 1000, "restartStrategy": "Recreate"},
    }
    status = {"restarts": run.attempt, "replicatedJobsStatus": [_role_status(run, r["name"]) for r in roles]}
    return _object(run, JOB_SET, spec, status, annotations=_job_set_level(job))


def _role_status(run, role):
    jobs = [seat for seat in run.seats if (seat.role, seat.index) == (role, 0)]
    return {"name": role, "succeeded": sum(_done(run, seat) == len(_in_job(run, seat)) for seat in jobs)}


def _job_set_level(job):
    level = exclusive_level(job)
    return _prefixed(f"alpha.{OF_JOB_SET}", exclusive_topology=level) if level else {}


def _replicas(run, seat):
    return sum((other.role, other.index) == (seat.role, 0) for other in run.seats)


def _in_job(run, seat):
    return [
        at for at, other in enumerate(run.seats) if (other.role, other.replica) == (seat.role, seat.replica)
    ]


def _done(run, seat):
    return len(run.succeeded.intersection(_in_job(run, seat)))


def _is_indexed(job):
    return kind_of(job) == JOB_SET or job["owner"].get("indexed", False)


def _job_spec(run, seat):
    size, owner = len(_in_job(run, seat)), run.job["owner"]
    return {
        "parallelism": size,
        "completions": size,
        "completionMode": "Indexed" if _is_indexed(run.job) else "NonIndexed",
        "backoffLimit": 0 if owner.get("restarts") else 1000,
        "podReplacementPolicy": "TerminatingOrFailed" if run.replaces_at_once else "Failed",
        "suspend": False,
        "template": _template(run.job, seat),
    }


def _job_name(run, seat):
    if kind_of(run.job) == JOB:
        return run.owner, run.uid
    return f"{run.owner}-{seat.role}-{seat.replica}", f"{run.uid}-{seat.role}-{seat.replica}-{run.attempt}"


def _job(run, seat):
    name, uid = _job_name(run, seat)
    built = _object(run, JOB, _job_spec(run, seat), {"succeeded": _done(run, seat)}, name=name, uid=uid)
    if kind_of(run.job) == JOB_SET:
        marks = _job_set_marks(run, seat)
        built["metadata"] |= {"labels": marks, "annotations": marks | _job_set_level(run.job)}
        built["metadata"]["ownerReferences"] = _owned_by(JOB_SET, run.owner, run.uid)
    return built


def _job_set_marks(run, seat):
    jobs = [(other.role, other.replica) for other in run.seats if other.index == 0]
    position = jobs.index((seat.role, seat.replica))
    return _prefixed(
        OF_JOB_SET,
        jobset_name=run.owner,
        jobset_uid=run.uid,
        restart_attempt=run.attempt,
        replicatedjob_name=seat.role,
        replicatedjob_replicas=_replicas(run, seat),
        job_index=seat.replica,
        job_key=_key_of(run, _job_name(run, seat)[0]),
        global_replicas=len(jobs),
        job_global_index=position,
        group_name="default",
        group_replicas=len(jobs),
        job_group_index=position,
    )


def _of_job(built, run, seat):
    metadata, (name, uid) = built["metadata"], _job_name(run, seat)
    index = _prefixed("batch.kubernetes.io", job_completion_index=seat.index) if _is_indexed(run.job) else {}
    metadata["labels"] |= _prefixed("batch.kubernetes.io", job_name=name, controller_uid=uid) | index
    metadata["annotations"] |= index
    metadata["ownerReferences"] = _owned_by(JOB, name, uid)


def _of_job_set(built, run, seat):
    _of_job(built, run, seat)
    metadata, marks = built["metadata"], _job_set_marks(run, seat)
    key, priority = f"{OF_JOB_SET}/priority", str(run.job.get("priority", 0))
    metadata["labels"] |= marks | {key: priority}
    metadata["annotations"] |= marks | _job_set_level(run.job)
    if (level := exclusive_level(run.job)) and seat.index == 0:
        of_equal_priority = {"key": key, "operator": "In", "values": [priority]}
        _keep_to_itself(built, level, f"{OF_JOB_SET}/job-key", [of_equal_priority], namespaceSelector={})


# PyTorchJob.


def _pytorch_job(run):
    specs = {
        seat.role.title(): {"replicas": len(_in_job(run, seat)), "template": _template(run.job, seat)}
        for seat in run.seats
        if seat.index == 0
    }
    spec, minimum = {"pytorchReplicaSpecs": specs, "runPolicy": {}}, run.minimum(run.seats[0])
    if run.job["owner"].get("by_policy") and "minimum" in run.job["owner"]:
        spec["runPolicy"]["schedulingPolicy"] = {"minAvailable": minimum}
    elif "minimum" in run.job["owner"]:
        spec["elasticPolicy"] = {"minReplicas": minimum, "maxReplicas": len(run.seats)}
    return _object(run, PYTORCH, spec)


def _of_pytorch(built, run, seat):
    metadata = built["metadata"]
    metadata["name"] = f"{run.owner}-{seat.role}-{seat.index}"
    metadata["ownerReferences"] = _owned_by(PYTORCH, run.owner, run.uid)
    metadata["labels"] |= _prefixed(
        OF_KUBEFLOW,
        job_name=run.owner,
        operator_name="pytorchjob-controller",
        replica_type=seat.role,
        replica_index=seat.index,
    )
    if seat == run.seats[0]:
        metadata["labels"] |= _prefixed(OF_KUBEFLOW, job_role="master")
