"""An allocation, as it is written to a ResourceClaim's status."""

from collections.abc import Callable, Mapping

import orjson

from app.dra.resource_claims import Given, Result
from app.dra.slices import HANDLING_FIELDS, Reach
from app.dra.specs import DeviceClass, Option, Spec
from app.model.selector import Requirement, Selector
from app.model.shared import Json


def allocation_status(
    given: Given, spec: Spec, classes: Mapping[str, DeviceClass], new_share_id: Callable[[], str]
) -> Json:
    chosen = [option for option in spec.options() if any(r.request == option.name for r in given.results)]
    options = {option.name: option for option in chosen}
    results = [_result(result, options[result.request], new_share_id) for result in given.results]
    status: Json = {"devices": {"results": results, "config": _config(spec, chosen, classes)}}
    return status | ({"nodeSelector": {"nodeSelectorTerms": terms}} if (terms := _terms(given.reach)) else {})


def _result(result: Result, option: Option, new_share_id: Callable[[], str]) -> Json:
    driver, pool, name = result.device
    written: Json = {"request": result.request, "driver": driver, "pool": pool, "device": name}
    written |= {
        field: list(names) for field, names in zip(HANDLING_FIELDS, result.handling, strict=True) if names
    }
    if result.is_admin:
        written["adminAccess"] = True
    if option.tolerations:  # a pod is evicted for a taint unless the result repeats them
        written["tolerations"] = orjson.loads(option.tolerations_as_given)
    if result.consumed is not None:
        amounts = {name: f"{n}m" if n % 1000 else str(n // 1000) for name, n in result.consumed}
        written |= {"shareID": new_share_id(), "consumedCapacity": amounts}
    return written


def _config(spec: Spec, chosen: list[Option], classes: Mapping[str, DeviceClass]) -> list[Json]:
    """Drivers look for it here alone."""
    entries = []
    for name in dict.fromkeys(option.device_class for option in chosen):
        requests = [option.name for option in chosen if option.device_class == name]
        for entry in map(orjson.loads, classes[name].config):
            entries.append({"source": "FromClass", "requests": requests, **entry})
    for entry in map(orjson.loads, spec.config):
        if not entry.get("requests") or any(option.is_among(tuple(entry["requests"])) for option in chosen):
            entries.append({"source": "FromClaim", **entry})
    return entries


def _terms(reach: Reach) -> list[Json]:
    if reach.node:
        return [{"matchFields": _expressions(Selector((Requirement("metadata.name", "In", (reach.node,)),)))}]
    return [
        {"matchExpressions": _expressions(term.labels), "matchFields": _expressions(term.fields)}
        for term in reach.terms or ()
    ]


def _expressions(selector: Selector) -> list[Json]:
    return [{"key": key, "operator": op, "values": list(values)} for key, op, values in selector.requirements]
