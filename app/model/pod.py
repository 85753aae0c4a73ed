from dataclasses import dataclass
from math import inf
from sys import intern
from typing import NamedTuple

from app.model.kin import Kin
from app.model.limits import CLAIM_STATUS, ContainerLimit, LimitClaim, read_container_limits, read_limit_claim
from app.model.membership import Membership, read_membership
from app.model.pod_rules import NO_POD_RULES, PodRules
from app.model.scalars import go_int, read_time
from app.model.shared import Json, shared

NOMINATED = "kube-berth.io/nominated"
GATE = "kube-berth.io/queue"
ADMITTED = "kube-berth.io/admitted"  # written as the gate is lifted, so that a restart knows
USUAL_GRACE = 30  # Kubernetes' default
_FINISHED = ("Succeeded", "Failed")
_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")


@dataclass(frozen=True, slots=True)
class Waiting:
    """What matters only until a pod is bound."""

    version: int = 0  # resourceVersion
    gates: tuple[str, ...] = ()
    refusal: str | None = None  # the message of PodScheduled=False
    nominated: str = ""
    meant_for: str = ""  # the node that we last nominated it for, also if kube-scheduler has cleared that
    admitted: float | None = None  # when Berth lifted its gate
    limits: tuple[ContainerLimit, ...] = ()  # on extended resources, to make a ResourceClaim from
    named_claim: str = ""  # the name of such a ResourceClaim, which a bind has put in the pod's status

    @property
    def gated(self) -> bool:
        return bool(self.gates)

    @property
    def nominated_by_us(self) -> bool:
        return bool(self.nominated) and self.nominated == self.meant_for


class Controller(NamedTuple):
    kind: str
    name: str
    api_version: str = ""


class End(NamedTuple):
    at: float  # when its last container ended, or 0
    allocate_failed: bool  # the kubelet could not get its devices


class ClaimRef(NamedTuple):
    """One of a pod's ResourceClaims."""

    key: str  # namespace/name
    template: str = ""
    is_named: bool = True  # else it has yet to be made from the template, and the key is a stand-in


class VolumeRef(NamedTuple):
    """One of a pod's PersistentVolumeClaims."""

    key: str  # namespace/name
    is_ephemeral: bool = False  # it is made for this pod, from a template in the pod


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    namespace: str
    name: str
    scheduler: str
    phase: str
    terminating: bool
    deleted_at: float  # when a terminating pod's grace period ends
    priority: int
    created: float
    started: float  # when it was bound, or else created
    waiting: Waiting | None
    member: Membership
    labels: tuple[tuple[str, str], ...]
    rules: PodRules = NO_POD_RULES
    resource_claims: tuple[ClaimRef, ...] | None = None
    end: End | None = None
    controller: Controller | None = None
    grace: int = USUAL_GRACE  # the seconds that it gets to shut down, or has got
    is_ready: bool = False
    volume_claims: tuple[VolumeRef, ...] = ()
    is_expected: bool = False  # it does not exist yet: its controller makes it once others have started
    limit_claim: LimitClaim | None = None  # for a pod that is being bound, the ledger finds it

    @property
    def resource_claim_keys(self) -> list[str]:
        own = [ref.key for ref in self.resource_claims or ()]
        return [*own, self.limit_claim.key] if self.limit_claim else own

    @property
    def has_resource_claims(self) -> bool:
        return bool(self.resource_claims or self.limit_claim)

    def claims_of_a_copy(self, copy: str) -> tuple[ClaimRef, ...] | None:
        """Another pod of the same spec gets ResourceClaims of its own from the same templates."""
        return self.resource_claims and tuple(
            ref._replace(key=f"{ref.key}/{copy}", is_named=False) if ref.template else ref
            for ref in self.resource_claims
        )

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def version(self) -> int:
        """0 once the pod is bound: keeping it would make every status update a change."""
        return self.waiting.version if self.waiting else 0

    @property
    def finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def is_service(self) -> bool:
        """Whether its controller keeps it running for good."""
        return self.controller is not None and self.controller.kind in _SERVICES


def read_pod(obj: Json, rules: PodRules = NO_POD_RULES, kin: Kin | None = None) -> Pod:
    metadata, spec, status = obj.get("metadata") or {}, obj.get("spec") or {}, obj.get("status") or {}
    created = read_time(metadata.get("creationTimestamp")) or 0.0
    namespace, for_limits = intern(metadata.get("namespace") or "default"), status.get(CLAIM_STATUS)
    return Pod(
        uid=metadata.get("uid") or "",
        namespace=namespace,
        name=metadata.get("name") or "unnamed",
        scheduler=intern(spec.get("schedulerName") or ""),
        phase=intern(status.get("phase") or "Pending"),
        terminating=bool(metadata.get("deletionTimestamp")),
        deleted_at=read_time(metadata.get("deletionTimestamp")) or 0.0,
        priority=shared(int(spec.get("priority") or 0)),
        created=created,
        started=_bound_at(status) or created,
        waiting=None if spec.get("nodeName") else _read_waiting(metadata, spec, status),
        member=read_membership(metadata, spec, kin),
        labels=_read_labels(labels) if (labels := metadata.get("labels")) else (),
        rules=rules,
        controller=_read_controller(owners) if (owners := metadata.get("ownerReferences")) else None,
        resource_claims=_read_refs(metadata, spec, status) if spec.get("resourceClaims") else None,
        end=_read_end(status) if status.get("phase") in _FINISHED else None,
        grace=_read_grace(metadata, spec),
        is_ready=_is_ready(status),
        volume_claims=_read_volume_refs(metadata, spec["volumes"]) if spec.get("volumes") else (),
        limit_claim=read_limit_claim(namespace, for_limits) if for_limits and spec.get("nodeName") else None,
    )


def _read_grace(metadata: Json, spec: Json) -> int:
    given = (metadata.get("deletionGracePeriodSeconds"), spec.get("terminationGracePeriodSeconds"))
    return next((shared(seconds) for seconds in given if isinstance(seconds, int)), USUAL_GRACE)


def _is_ready(status: Json) -> bool:
    conditions = status.get("conditions") or ()
    return any(each.get("type") == "Ready" and each.get("status") == "True" for each in conditions)


def _read_end(status: Json) -> End:
    states = (each.get("state") or {} for each in status.get("containerStatuses") or ())
    times = (read_time((state.get("terminated") or {}).get("finishedAt")) or 0.0 for state in states)
    return End(max(times, default=0.0), status.get("reason") == "UnexpectedAdmissionError")


def _read_controller(owners: list[Json]) -> Controller | None:
    fields = ("kind", "name", "apiVersion")
    found = (Controller._make(o.get(field) or "" for field in fields) for o in owners if o.get("controller"))
    return shared(next(found, None))


def _read_refs(metadata: Json, spec: Json, status: Json) -> tuple[ClaimRef, ...] | None:
    namespace, refs = metadata.get("namespace") or "default", dict[str, ClaimRef]()
    made = {
        each.get("name"): each.get("resourceClaimName") for each in status.get("resourceClaimStatuses") or ()
    }
    for entry in spec["resourceClaims"]:
        source, own_name = entry.get("source") or entry, entry.get("name")  # nested before 1.31
        template = source.get("resourceClaimTemplateName") or ""
        if name := source.get("resourceClaimName") or made.get(own_name):
            refs[name] = ClaimRef(f"{namespace}/{name}", intern(template))
        elif own_name not in made:  # an entry without a name says that none is needed
            key = f"{namespace}/{metadata.get('name')}/{own_name}"
            refs[key] = ClaimRef(key, intern(template), is_named=False)
    return tuple(refs.values()) or None


def _read_volume_refs(metadata: Json, volumes: list[Json]) -> tuple[VolumeRef, ...]:
    namespace, refs = metadata.get("namespace") or "default", []
    for volume in volumes:
        if (claim := volume.get("persistentVolumeClaim")) is not None:
            refs.append(VolumeRef(f"{namespace}/{claim.get('claimName') or ''}"))
        elif volume.get("ephemeral") is not None:
            key = f"{namespace}/{metadata.get('name')}-{volume.get('name')}"
            refs.append(VolumeRef(key, is_ephemeral=True))
    return tuple(dict.fromkeys(refs))


def _read_labels(labels: Json) -> tuple[tuple[str, str], ...]:
    return shared(tuple([shared((intern(key), value)) for key, value in labels.items()]))


def _bound_at(status: Json) -> float | None:
    for condition in reversed(status.get("conditions") or ()):  # kubelets list it last
        if condition.get("type") == "PodScheduled" and condition.get("status") == "True":
            return read_time(condition.get("lastTransitionTime"))
    return None


def _read_waiting(metadata: Json, spec: Json, status: Json) -> Waiting:
    refusals = (
        condition.get("message") or ""
        for condition in status.get("conditions") or ()
        if condition.get("type") == "PodScheduled"
        and condition.get("status") == "False"
        # Neither is a verdict: the first outlasts its gate, and after the second the scheduler tries again.
        and condition.get("reason") not in ("SchedulingGated", "SchedulerError")
    )
    nominated, notes = status.get("nominatedNodeName") or "", metadata.get("annotations") or {}
    return Waiting(
        version=go_int(metadata.get("resourceVersion")) or 0,
        gates=shared(tuple(gate["name"] for gate in spec.get("schedulingGates") or ())),
        refusal=shared(next(refusals, None)),
        nominated=nominated,
        meant_for=notes.get(NOMINATED) or "",
        admitted=read_time(notes[ADMITTED]) or inf if ADMITTED in notes else None,
        limits=read_container_limits(spec),
        named_claim=(status.get(CLAIM_STATUS) or {}).get("resourceClaimName") or "",
    )
