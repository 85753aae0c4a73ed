"""The CPU and memory of its node that come with a device."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from app.model.quantity import thousandths
from app.model.shared import Json, shared


class Form(Enum):
    """By the field of the pod's status that reports it."""

    RESOURCES = "resources"  # the one form of 1.36
    MAPPING = "mapping"  # the device is that CPU or memory, so it serves one pod alone
    OVERHEAD = "overhead"  # each pod that uses the device needs so much beside it


class NodeResource(NamedTuple):
    """Amounts are in thousandths."""

    name: str
    form: Form
    amount: int  # for each device, or for each unit of `capacity` that is consumed
    capacity: str = ""
    per_container: int = 0


def read_node_resources(device: Json) -> tuple[NodeResource, ...]:
    return shared(tuple(_read(device)))


def _read(device: Json) -> Iterator[NodeResource]:
    for name, given in (device.get("nodeAllocatableResourceMappings") or {}).items():
        multiplier = _amount(given.get("allocationMultiplier", 1))
        yield NodeResource(name, Form.RESOURCES, multiplier, given.get("capacityKey") or "")
    for name, given in (device.get("nodeAllocatableResources") or {}).items():
        if mapping := given.get("mapping"):
            key = mapping.get("capacityKey") or ""
            multiplier = _amount(mapping.get("capacityMultiplier" if key else "deviceMultiplier", 1))
            yield NodeResource(name, Form.MAPPING, multiplier, key)
        if overhead := given.get("overhead"):
            per_pod, per_container = (_amount(overhead.get(each, 0)) for each in ("perPod", "perContainer"))
            yield NodeResource(name, Form.OVERHEAD, per_pod, per_container=per_container)


def _amount(quantity: object) -> int:
    return max(thousandths(quantity), 0)
