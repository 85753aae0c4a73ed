"""What is asked for: DeviceClasses, and the spec of a ResourceClaim or of its template."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from app.dra import known
from app.dra.choice import Choice
from app.model.known_fields import first_unknown
from app.model.quantity import thousandths
from app.model.rules import Toleration, read_toleration
from app.model.scalars import read_time
from app.model.shared import Json, shared

IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"  # with a class's name, every class answers to it
_CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"


def resource_of(device_class: str) -> str:
    """The name under which Queues and ResourceQuotas count the class."""
    return device_class + _CLASS_SUFFIX


def is_class_resource(resource: str) -> bool:
    return resource.endswith(_CLASS_SUFFIX)


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...] = ()
    config: tuple[bytes, ...] = ()  # JSON, to be passed on
    unknown_field: str = ""
    extended_resource: str = ""  # a plain limit on it is met with devices of this class
    created: float = 0.0


class Option(NamedTuple):
    """One way to meet a request: its `exactly`, or one of its `firstAvailable`."""

    name: str  # as a result names it: "gpu", or "gpu/large"
    device_class: str
    selectors: tuple[str, ...] = ()
    number: int | None = 1  # None is all that match
    is_admin: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()  # in thousandths
    tolerations_as_given: bytes = b"[]"  # JSON, to be passed on
    choice: Choice | None = None  # of the pod that asks

    def is_among(self, requests: tuple[str, ...]) -> bool:
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


class Constraint(NamedTuple):
    requests: tuple[str, ...]  # none means all
    attribute: str
    is_distinct: bool = False  # the devices differ in it, rather than agree


class Spec(NamedTuple):
    requests: tuple[tuple[Option, ...], ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[bytes, ...] = ()
    unknown_field: str = ""

    def options(self) -> Iterator[Option]:
        return (option for request in self.requests for option in request)

    def option(self, name: str) -> Option | None:
        return next((option for option in self.options() if option.name == name), None)


def read_device_class(obj: Json) -> DeviceClass:
    spec = obj.get("spec") or {}
    return DeviceClass(
        _read_selectors(spec),
        _read_config(spec),
        first_unknown(spec, known.DEVICE_CLASS),
        spec.get("extendedResourceName") or "",
        read_time((obj.get("metadata") or {}).get("creationTimestamp")) or 0.0,
    )


def serving_classes(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """By extended resource. Of classes that name the same one the newest wins, and then the lowest name."""
    ranked = sorted(classes, key=lambda name: (-classes[name].created, name), reverse=True)
    explicit = {classes[name].extended_resource: name for name in ranked if classes[name].extended_resource}
    return explicit | {IMPLICIT_PREFIX + name: name for name in classes}


def read_spec(spec: Json | None) -> Spec:
    devices = (spec or {}).get("devices") or {}
    constraints = (
        Constraint(
            tuple(each.get("requests") or ()),
            each.get("matchAttribute") or each.get("distinctAttribute") or "",
            "distinctAttribute" in each,
        )
        for each in devices.get("constraints") or ()
    )
    requests = (
        tuple(_read_option(name, option) for name, option in _options_of(request))
        for request in devices.get("requests") or ()
    )
    unknown = first_unknown(spec, known.CLAIM_SPEC)
    return shared(Spec(tuple(requests), tuple(constraints), _read_config(devices), unknown))


def _options_of(request: Json) -> list[tuple[str, Json]]:
    if "exactly" in request:
        return [(request["name"], request["exactly"])]
    return [(f"{request['name']}/{each['name']}", each) for each in request.get("firstAvailable") or ()]


def _read_option(name: str, option: Json) -> Option:
    capacity = (option.get("capacity") or {}).get("requests") or {}
    return Option(
        name,
        option["deviceClassName"],
        _read_selectors(option),
        None if option.get("allocationMode") == "All" else int(option.get("count") or 1),
        bool(option.get("adminAccess")),
        tuple(map(read_toleration, option.get("tolerations") or ())),
        tuple(sorted((key, thousandths(amount)) for key, amount in capacity.items())),
        orjson.dumps(option.get("tolerations") or []),
    )


def _read_selectors(spec: Json) -> tuple[str, ...]:
    return tuple(each["cel"]["expression"] for each in spec.get("selectors") or () if "cel" in each)


def _read_config(spec: Json) -> tuple[bytes, ...]:
    return tuple(orjson.dumps(each, option=orjson.OPT_SORT_KEYS) for each in spec.get("config") or ())
