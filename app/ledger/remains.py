"""What is stored in place of an object whose reader has failed. Doubt is charged, and lifts no limit.

An earlier version is not kept, since a restart would not have it. Kinds that are not here count as absent.
"""

from contextlib import suppress

from app.model.decoding import MARK
from app.model.limits import CLAIM_STATUS
from app.model.request import pod_request
from app.model.shared import Json

_IDENTITY = ("namespace", "name", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")


def nothing(obj: Json, why: str) -> None:
    return None


def invalid(obj: Json, why: str) -> Json:
    """A node, a Queue, a PodGroup or a HyperNode that exists, and that nobody can use."""
    return {"metadata": _only(obj["metadata"], *_IDENTITY), MARK: why}


def of_budget(obj: Json, why: str) -> Json:
    """It may be meant for any pod of its namespace, and may allow no eviction."""
    return invalid(obj, why) | {"spec": {"selector": {}}}


def of_resource_claim(obj: Json, why: str) -> Json:
    """It keeps its devices, each of them whole."""
    status, kept = obj.get("status") or {}, {}
    if allocation := status.get("allocation"):
        results = (allocation.get("devices") or {}).get("results") or ()
        devices = {"results": [_only(each, "request", "driver", "pool", "device") for each in results]}
        kept = _only(status, "reservedFor") | {"allocation": {"devices": devices}}
    return {"metadata": _only(obj["metadata"], *_IDENTITY, "finalizers"), "status": kept, MARK: why}


def of_pod(obj: Json, why: str) -> Json:
    """It keeps all that it asks for. Its cards are unknown, so it counts on each."""
    spec = obj.get("spec") or {}
    kept = _only(spec, "nodeName", "schedulerName", "priority", "resourceClaims")
    with suppress(ValueError):  # only a file that was edited can hold a quantity that is none
        pod_request(spec, {})
        kept |= _only(spec, "overhead", "resources", "initContainers", "containers")
    status = _only(obj.get("status") or {}, "phase", "resourceClaimStatuses", CLAIM_STATUS)
    metadata = _only(obj["metadata"], *_IDENTITY, "labels")
    return {"metadata": metadata, "spec": kept, "status": status, MARK: why}


def _only(given: Json, *fields: str) -> Json:
    return {field: given[field] for field in fields if field in given}
