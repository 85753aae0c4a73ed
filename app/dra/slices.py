"""What drivers publish: ResourceSlices, and the DeviceTaintRules that an operator adds to them."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from app.dra import known
from app.dra.questions import Value
from app.model.known_fields import first_unknown
from app.model.node import Node, Taint
from app.model.quantity import thousandths
from app.model.rules import AffinityTerm, read_affinity_term
from app.model.selector import Requirement, Selector
from app.model.shared import Frozen, Json, shared


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Reach(NamedTuple):
    """The nodes that can use a device or an allocation: one, those that match any term, or all."""

    node: str = ""
    terms: tuple[AffinityTerm, ...] | None = None

    def includes(self, node: Node) -> bool:
        if self.node:
            return node.name == self.node
        return self.terms is None or any(term.matches(node) for term in self.terms)


class Attribute(NamedTuple):
    kind: str  # string, int, bool or version, or the plural for a list; empty if Berth does not know it
    value: Value | tuple[Value, ...]

    @property
    def members(self) -> frozenset[Hashable]:
        """As constraints compare it: a single value is a list of one."""
        return _members(*self)


@lru_cache(maxsize=4096)
def _members(kind: str, value: Value | tuple[Value, ...]) -> frozenset[Hashable]:
    values = value if isinstance(value, tuple) else (value,)
    return frozenset((kind.removesuffix("s"), each) for each in values)


class Handling(NamedTuple):
    """What a slice says of a device, and each allocation of it must repeat."""

    conditions: tuple[str, ...] = ()  # the Binding waits until all are True
    failure_conditions: tuple[str, ...] = ()
    skipped_operations: tuple[str, ...] = ()  # for which the kubelet does not call the driver


NO_HANDLING = Handling()
HANDLING_FIELDS = ("bindingConditions", "bindingFailureConditions", "skipNodeOperations")


class Capacity(NamedTuple):
    """Amounts are in thousandths. All but the first come from its request policy."""

    value: int
    default: int | None = None
    least: int | None = None
    most: int | None = None
    step: int | None = None
    choices: tuple[int, ...] = ()

    def consumed_by(self, asked: int | None) -> int | None:
        """Rounded up as the policy says; None if it forbids so much."""
        if asked is None or asked == self.default:
            return self.value if self.default is None else self.default
        if self.least is not None:
            step = self.step or 1
            amount = self.least + -(-max(asked - self.least, 0) // step) * step
            return amount if self.most is None or amount <= self.most else None
        return min((n for n in self.choices if n >= asked), default=None) if self.choices else asked


_NO_GROUPS: Frozen[frozenset[str]] = Frozen()


@dataclass(frozen=True, slots=True)
class Device:
    id: DeviceId
    reach: Reach
    attributes: Frozen[Attribute]  # by name as published, with or without a domain
    capacity: Frozen[Capacity]
    counters: Frozen[int]  # what it takes of its pool's, by "set/counter"
    taints: tuple[Taint, ...] = ()
    is_shared: bool = False  # several ResourceClaims may each have part of it
    binds_to_node: bool = False
    unknown_field: str = ""  # Berth does not allocate a device that has one
    groups: Frozen[frozenset[str]] = _NO_GROUPS  # its compatibility groups, by each counter set that it uses
    unknown_in_counters: str = ""  # such a field may concern the other devices on its counter sets too
    handling: Handling = NO_HANDLING
    node_resources: tuple[str, ...] = ()  # those of its node, such as CPU, of which it takes some
    failures: int = 0  # how often in a row its driver has not made it ready

    @property
    def reluctance(self) -> int:
        """Devices that a pod must wait for are chosen last, and of those the ones that have failed."""
        return 1 + self.failures if self.handling.conditions else 0

    def attribute(self, name: str) -> Attribute | None:
        return self.attributes.get(name) or self.attributes.get(name.removeprefix(f"{self.id.driver}/"))

    @property
    def size(self) -> int:
        """How capable it is, roughly: its largest capacity, which on a GPU is its memory."""
        return max((capacity.value for capacity in self.capacity.values()), default=0)


class Slice(NamedTuple):
    pool: tuple[str, str]  # driver and name
    generation: int
    slices_in_pool: int
    reach: Reach
    devices: tuple[Device, ...]
    counters: Frozen[int]
    unknown_field: str = ""


class TaintRule(NamedTuple):
    taint: Taint
    selects: DeviceId  # an empty part matches any
    device_class: str = ""
    selectors: tuple[str, ...] = ()
    unknown_field: str = ""  # it may then taint any device that the rest of it selects

    def names(self, device: Device) -> bool:
        return all(part in ("", own) for part, own in zip(self.selects, device.id, strict=True))


def read_slice(obj: Json) -> Slice:
    spec = obj["spec"]
    pool, reach = (intern(spec["driver"]), intern(spec["pool"]["name"])), _read_reach(spec)
    devices = (_read_device(pool, reach, device, spec) for device in spec.get("devices") or ())
    return Slice(
        pool,
        int(spec["pool"].get("generation") or 0),
        int(spec["pool"].get("resourceSliceCount") or 1),
        reach,
        tuple(devices),
        _read_counters(spec.get("sharedCounters"), "name"),
        first_unknown(spec, known.SLICE),
    )


def read_taint_rule(obj: Json) -> TaintRule | None:
    """None if it selects nothing, or its taint only informs."""
    spec = obj["spec"]
    taint, unknown = _read_taint(spec["taint"]), first_unknown(spec, known.TAINT_RULE)
    if spec.get("deviceSelector") is None and not first_unknown(spec | {"taint": None}, known.TAINT_RULE):
        return None
    if taint.effect == "None" and not first_unknown(spec | {"deviceSelector": None}, known.TAINT_RULE):
        return None
    selector = spec.get("deviceSelector") or {}
    return TaintRule(
        taint,
        DeviceId(*(selector.get(part) or "" for part in ("driver", "pool", "device"))),
        selector.get("deviceClassName") or "",
        tuple(each["cel"]["expression"] for each in selector.get("selectors") or () if "cel" in each),
        unknown,
    )


def read_handling(given: Json) -> Handling:
    if given.keys().isdisjoint(HANDLING_FIELDS):
        return NO_HANDLING
    return shared(Handling(*(tuple(map(str, given.get(field) or ())) for field in HANDLING_FIELDS)))


def read_node_selector(selector: Json | None) -> Reach:
    if selector is None:
        return Reach()
    match terms := tuple(map(read_affinity_term, selector.get("nodeSelectorTerms") or ())):
        case [AffinityTerm(Selector(()), Selector([Requirement("metadata.name", "In", [name])]))]:
            return Reach(intern(name))
    return Reach(terms=terms)


def read_amount(quantity: object) -> int:
    """In thousandths. The API server accepts negative amounts, which would make room that is not there."""
    return max(thousandths(quantity), 0)


def _read_reach(spec: Json) -> Reach:
    return (
        Reach(intern(name))
        if (name := spec.get("nodeName"))
        else read_node_selector(spec.get("nodeSelector"))
    )


def _read_device(pool: tuple[str, str], reach: Reach, device: Json, spec: Json) -> Device:
    attributes, capacity = device.get("attributes") or {}, device.get("capacity") or {}
    consumption, skipped = device.get("consumesCounters") or [], spec.get("skipNodeOperations")
    groups = {each["counterSet"]: frozenset(each.get("compatibilityGroups") or ()) for each in consumption}
    unknown = first_unknown(device, known.DEVICE)
    return Device(
        DeviceId(*pool, intern(device["name"])),
        _read_reach(device) if spec.get("perDeviceNodeSelection") else reach,
        Frozen({intern(name): _read_attribute(value) for name, value in attributes.items()}),
        shared(Frozen({name: _read_capacity(value) for name, value in capacity.items()})),
        _read_counters(consumption, "counterSet"),
        tuple(map(_read_taint, device.get("taints") or ())),
        bool(device.get("allowMultipleAllocations")),
        bool(device.get("bindsToNode")),
        unknown,
        shared(Frozen(groups)),
        unknown and first_unknown(consumption, known.CONSUMPTION),
        read_handling(device | {"skipNodeOperations": skipped} if skipped else device),
        tuple(sorted(name for field in known.NODE_RESOURCES for name in device.get(field) or ())),
    )


def _read_attribute(given: Json) -> Attribute:
    for kind, value in given.items():
        if kind in known.SINGLE_KINDS and value is not None:
            return shared(Attribute(kind, _read_value(value)))
        if kind in known.LIST_KINDS and value is not None:
            return shared(Attribute(kind, tuple(map(_read_value, value))))
    return Attribute("", ())


def _read_value(value: object) -> Value:
    return value if isinstance(value, str | int) else str(value)


def _read_capacity(given: Json) -> Capacity:
    policy = given.get("requestPolicy") or {}
    limits = policy.get("validRange") or {}
    optional = (policy.get("default"), limits.get("min"), limits.get("max"), limits.get("step"))
    default, least, most, step = (None if amount is None else read_amount(amount) for amount in optional)
    choices = tuple(map(read_amount, policy.get("validValues") or ()))
    return Capacity(read_amount(given["value"]), default, least, most, step, choices)


def _read_counters(sets: list[Json] | None, name_field: str) -> Frozen[int]:
    amounts = {
        f"{each[name_field]}/{name}": read_amount(counter["value"])
        for each in sets or ()
        for name, counter in (each.get("counters") or {}).items()
    }
    return shared(Frozen(amounts))


def _read_taint(taint: Json) -> Taint:
    return Taint(taint["key"], taint.get("value") or "", taint.get("effect") or "")
