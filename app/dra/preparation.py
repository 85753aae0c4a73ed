"""Devices with binding conditions: their driver must say that they are ready before a pod is bound."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.dra.slices import DeviceId
from app.model.shared import Json


class Unmet(NamedTuple):
    """What keeps one allocated device from being ready."""

    device: DeviceId
    condition: str
    has_failed: bool = False  # the condition is a failure that is True, and not one that is awaited

    def __str__(self) -> str:
        if self.has_failed:
            return f"device {self.device} reports {self.condition}"
        return f"device {self.device} has yet to report {self.condition}"


def read_unmet(results: Sequence[Json], statuses: Sequence[Json]) -> tuple[Unmet, ...]:
    """By an allocation's results and the ResourceClaim's `status.devices`. Failures come first."""
    unmet = [each for result in results if result.get("bindingConditions") for each in _of(result, statuses)]
    return tuple(sorted(unmet, key=lambda each: not each.has_failed))


def _of(result: Json, statuses: Sequence[Json]) -> Iterator[Unmet]:
    device = DeviceId(result["driver"], result["pool"], result["device"])
    true = {
        condition.get("type")
        for status in statuses
        if (status.get("driver"), status.get("pool"), status.get("device")) == device
        and status.get("shareID") in (None, result.get("shareID"))
        for condition in status.get("conditions") or ()
        if condition.get("status") == "True"
    }
    for name in result.get("bindingFailureConditions") or ():
        if name in true:
            yield Unmet(device, name, has_failed=True)
    yield from (Unmet(device, name) for name in result["bindingConditions"] if name not in true)
