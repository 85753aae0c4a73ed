"""The jobs of Kubeflow's training-operator, and the MPIJob of its mpi-operator."""

from app.model.documents import BadDocument
from app.model.kin import Kin, Seat
from app.model.replica_topology import REPLICA_INDEX, REPLICA_TYPE, innermost_slice
from app.model.shared import Json
from app.workloads.fields import controller_of, field, mapping, marked, number, template_at
from app.workloads.outline import Outline, OwnerKind, Place, Role, Wait, into_gangs

_NAME, _OPERATOR, _JOB_ROLE = (
    f"training.kubeflow.org/{key}" for key in ("job-name", "operator-name", "job-role")
)
_LEADERS = ("master", "chief", "launcher")  # an elastic job cannot do without these either
_MOST_ROLES = 50


def training_job(name: str) -> OwnerKind:
    return OwnerKind("kubeflow.org/v1", name, _NAME, _kin, _describe, _pod)


def replica_specs_key(spec: Json) -> str:
    """Such as `pytorchReplicaSpecs`."""
    return next((str(key) for key in spec if str(key).endswith("ReplicaSpecs")), "")


def _describe(obj: Json) -> Outline:
    spec = mapping(obj, "spec")
    by_role = spec.get(key := replica_specs_key(spec))
    if not isinstance(by_role, dict) or len(by_role) > _MOST_ROLES:
        raise BadDocument(f"{key or 'its spec'} must name its roles")
    minimum, roles, ended = _elastic_minimum(spec), [], 0
    for given, each in by_role.items():
        name = str(given).lower()
        size = number(each, "replicas", 0 if (key, name) == ("mpiReplicaSpecs", "worker") else 1)
        is_elastic = minimum is not None and name not in _LEADERS
        is_dynamic = name == "worker" and field(spec, "enableDynamicWorker") is True
        least = 0 if is_elastic else 1 if is_dynamic else size
        succeeded = number(field(obj, "status", "replicaStatuses", name), "succeeded", 0)
        roles.append(Role(name, template_at(each), size, least=max(least - succeeded, 0), ended=succeeded))
        ended += succeeded
    waits = {}
    if field(spec, "launcherCreationPolicy") == "WaitForWorkersReady":
        roles.sort(key=lambda role: role.name == "launcher")
        waits["launcher"] = [Wait("worker")]
    return Outline(into_gangs(roles, waits), minimum=max((minimum or 0) - ended, 0))


def _elastic_minimum(spec: Json) -> int | None:
    """Of all roles together. The operator takes a lone `maxReplicas` for the minimum too."""
    for policy, key in (
        (field(field(spec, "runPolicy") or spec, "schedulingPolicy"), "minAvailable"),
        (field(spec, "elasticPolicy"), "minReplicas"),
        (field(spec, "elasticPolicy"), "maxReplicas"),
    ):
        if field(policy, key) is not None:
            return number(policy, key)
    return None


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    labels = metadata["labels"]
    # The mpi-operator's launcher belongs to a Job, so only its label tells.
    is_launched = kind.name == "MPIJob" and labels.get(_OPERATOR) == "mpi-operator"
    role = labels.get(REPLICA_TYPE) or labels.get(_JOB_ROLE)
    if not role or not (is_launched or controller_of(metadata).get("kind") == kind.name):
        return None
    seat = Seat(role.lower(), part=innermost_slice(metadata.get("annotations") or {}, labels))
    return Kin(kind.resource, labels[_NAME], seat=seat, uid=kind.uid_in(metadata))


def _pod(place: Place) -> Json:
    labels = {_NAME: place.kin.owner, REPLICA_TYPE: place.role.name, REPLICA_INDEX: str(place.ordinal)}
    return marked(place.role.template or {}, labels)


def _mpi_pod(place: Place) -> Json:
    """With the labels of both versions."""
    role = place.role.name
    labels = {_NAME: place.kin.owner, _OPERATOR: "mpi-operator", _JOB_ROLE: role, REPLICA_TYPE: role}
    if role != "launcher":
        labels[REPLICA_INDEX] = str(place.ordinal)
    return marked(place.role.template or {}, labels)


# Both operators define this kind, so a cluster serves only one of the two versions.
MPI_JOB = OwnerKind(
    "kubeflow.org/v2beta1", "MPIJob", _NAME, _kin, _describe, _mpi_pod, older=("kubeflow.org/v1",)
)
