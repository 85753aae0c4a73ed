"""What a pod says about its limits on extended resources, which DRA may serve through a ResourceClaim."""

from typing import NamedTuple

from app.model.request import declared, is_sidecar
from app.model.shared import Json, shared

CLAIM_STATUS = "extendedResourceClaimStatus"  # in the pod's status; the kubelet finds the devices by it


class ContainerLimit(NamedTuple):
    container: str
    container_index: int  # init containers come first
    ends_first: bool  # it is an init container, and no sidecar
    resource: str
    resource_index: int  # among all the names that the container requests, sorted
    number: int


class LimitClaim(NamedTuple):
    """The ResourceClaim that was made for some of a pod's limits."""

    key: str  # namespace/name
    resources: tuple[str, ...] = ()  # known once the pod is bound


def read_container_limits(spec: Json) -> tuple[ContainerLimit, ...]:
    init, found = spec.get("initContainers") or (), []
    for at, container in enumerate((*init, *(spec.get("containers") or ()))):
        asked, ends_first = declared(container), at < len(init) and not is_sidecar(container)
        for place, name in enumerate(sorted(asked)):
            if "/" in name and asked[name] > 0:
                number = -(-asked[name] // 1000)
                found.append(ContainerLimit(container.get("name") or "", at, ends_first, name, place, number))
    return shared(tuple(found))


def read_limit_claim(namespace: str, status: Json) -> LimitClaim:
    resources = sorted({mapping["resourceName"] for mapping in status.get("requestMappings") or ()})
    return LimitClaim(f"{namespace}/{status['resourceClaimName']}", shared(tuple(resources)))
