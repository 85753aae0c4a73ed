"""A ResourceClaim, and the devices that it was given."""

from typing import NamedTuple

from app.dra import known
from app.dra.preparation import Unmet, read_unmet
from app.dra.slices import (
    NO_HANDLING,
    DeviceId,
    Handling,
    Reach,
    read_amount,
    read_handling,
    read_node_selector,
)
from app.dra.specs import Spec, read_spec
from app.model.known_fields import first_unknown
from app.model.membership import NATIVE
from app.model.scalars import go_int, read_time
from app.model.shared import Json, shared

DRA = "resource.k8s.io"
FINALIZER = "resource.kubernetes.io/delete-protection"
FOR_LIMITS = "resource.kubernetes.io/extended-resource-claim"  # an annotation
MOST_USERS = 256
MOST_RESULTS = 32


class Result(NamedTuple):
    request: str
    device: DeviceId
    device_class: str
    is_admin: bool = False  # it may look at the device, and does not use it up
    consumed: tuple[tuple[str, int], ...] | None = None  # of a shared device, in thousandths
    handling: Handling = NO_HANDLING


class Given(NamedTuple):
    """A ResourceClaim's allocation, whether it is written or only planned."""

    key: str  # the ResourceClaim's namespace/name
    results: tuple[Result, ...]
    reach: Reach

    @property
    def used(self) -> list[Result]:
        return [result for result in self.results if not result.is_admin]


class Consumer(NamedTuple):
    uid: str
    name: str
    resource: str = "pods"
    group: str = ""

    @property
    def is_pod(self) -> bool:
        return (self.group, self.resource) == ("", "pods")


class ResourceClaim(NamedTuple):
    namespace: str
    name: str
    uid: str
    version: int
    spec: Spec
    given: Given | None = None
    reserved_for: tuple[Consumer, ...] = ()
    finalizers: tuple[str, ...] = ()
    owner: str = ""  # the UID of the pod that it was made for
    is_deleted: bool = False
    pod_group: str = ""  # the name of the PodGroup that it was made for
    unmet: tuple[Unmet, ...] = ()  # the binding conditions of its devices
    allocated_at: float | None = None
    unknown_field: str = ""  # in its allocation
    is_for_limits: bool = False  # a scheduler has made it for its owner's limits

    @property
    def has_failed(self) -> bool:
        return any(each.has_failed for each in self.unmet)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_kept_for_a_group(self) -> bool:
        """Then it keeps its devices until that PodGroup is deleted, with or without pods."""
        return any((each.group, each.resource) == (NATIVE, "podgroups") for each in self.reserved_for)


def read_resource_claim(obj: Json) -> ResourceClaim:
    metadata, status, spec = obj["metadata"], obj.get("status") or {}, read_spec(obj.get("spec"))
    namespace, name, allocation = (
        metadata.get("namespace") or "default",
        metadata["name"],
        status.get("allocation"),
    )
    owners = metadata.get("ownerReferences") or ()
    return ResourceClaim(
        shared(namespace),
        name,
        metadata.get("uid") or "",
        go_int(metadata.get("resourceVersion")) or 0,
        spec,
        None if allocation is None else _read_given(f"{namespace}/{name}", allocation, spec),
        tuple(
            Consumer(each["uid"], each["name"], shared(each["resource"]), each.get("apiGroup") or "")
            for each in status.get("reservedFor") or ()
        ),
        shared(tuple(metadata.get("finalizers") or ())),
        next((owner["uid"] for owner in owners if owner.get("kind") == "Pod"), ""),
        bool(metadata.get("deletionTimestamp")),
        next((owner["name"] for owner in owners if _is_a_pod_group(owner)), ""),
        read_unmet(_results_in(allocation or {}), status.get("devices") or ()),
        read_time((allocation or {}).get("allocationTimestamp")),
        first_unknown(allocation, known.ALLOCATION),
        (metadata.get("annotations") or {}).get(FOR_LIMITS) == "true",
    )


def _is_a_pod_group(owner: Json) -> bool:
    return owner.get("kind") == "PodGroup" and str(owner.get("apiVersion")).startswith(f"{NATIVE}/")


def _results_in(allocation: Json) -> list[Json]:
    return (allocation.get("devices") or {}).get("results") or []


def _read_given(key: str, allocation: Json, spec: Spec) -> Given:
    results = (_read_result(each, spec) for each in _results_in(allocation))
    return Given(key, tuple(results), read_node_selector(allocation.get("nodeSelector")))


def _read_result(result: Json, spec: Spec) -> Result:
    option, consumed = spec.option(result["request"]), result.get("consumedCapacity") or {}
    return Result(
        shared(result["request"]),
        DeviceId(*(shared(result[part]) for part in ("driver", "pool", "device"))),
        option.device_class if option else "",
        bool(result.get("adminAccess")),
        tuple(sorted((name, read_amount(n)) for name, n in consumed.items()))
        if result.get("shareID")
        else None,
        read_handling(result),
    )
