"""Volcano vGPU's MIG: a card is cut as a whole, into one of the geometries that a ConfigMap lists."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from app.devices.cards import Card
from app.devices.dialect import Config
from app.devices.mig import NOWHERE, PARTS, Instance, Instances, Placement
from app.model.documents import read_documents
from app.model.scalars import go_int
from app.model.shared import shared

NAME = "volcano-vgpu-device-config"
CONFIGS = (Config("kube-system", NAME), Config("volcano-system", NAME))
NO_GEOMETRY = "its MIG geometries are unknown"

_KEY = "device-config.yaml"
_MOST_POSITIONS = 64
_MOST_VALUES = 100_000


def configured(card: Card, data: Mapping[str, str] | None) -> Card:
    """Without a geometry the plugin would hand out the whole card with no limit, so it is closed."""
    if card.mode != "mig" or (card.closed and not card.closed.startswith(NO_GEOMETRY)):
        return card
    if data is None:
        why = f"there is no ConfigMap {NAME} in kube-system or volcano-system that Berth may read"
        return card._replace(instances=(), closed=f"{NO_GEOMETRY}: {why}")
    instances, why = _instances(str(data.get(_KEY, "")), card.model)
    return card._replace(instances=instances, closed=why and f"{NO_GEOMETRY}: ConfigMap {NAME} {why}")


def placement_in(device: str) -> Placement:
    """Of an ID such as `GPU-aa[group2-3]`."""
    geometry, _, position = device.partition("[")[2].removesuffix("]").partition("-")
    start = go_int(position)
    return Placement(start, 1, shared(geometry)) if geometry and start is not None else NOWHERE


@lru_cache(maxsize=64)
def _instances(text: str, model: str) -> tuple[Instances, str]:
    """Or why there are none."""
    try:
        settings = read_documents(text.encode(), _MOST_VALUES)[0]["nvidia"]
        factor = _positive(settings.get("gpuMemoryFactor") or 1)
        known = settings.get("knownMigGeometries") or ()
        entry: Any = next((each for each in known if any(part in model for part in each["models"])), {})
        allowed = entry.get("allowedGeometries") or ()
        sizes = {geometry["group"]: _sizes(geometry) for geometry in allowed}
        if len(sizes) < len(allowed):
            raise ValueError("two groups have one name")
    except ValueError as error:
        return (), f"cannot be read: {error}"
    except (TypeError, LookupError, AttributeError):
        return (), f"has no well-formed nvidia.knownMigGeometries in {_KEY}"
    total = max(map(sum, sizes.values()), default=0)
    instances = sorted(
        Instance(mib // factor, 0, PARTS * mib // total, Placement(position, 1, shared(group)))
        for group, of_group in sizes.items()
        for position, mib in enumerate(of_group)
    )
    return tuple(instances), "" if instances else f"lists none for {model}"


def _sizes(geometry: Any) -> list[int]:
    """In MiB, by position."""
    group, sizes = geometry["group"], list[int]()
    if not group or set(group) & set("-[],:;") or not isinstance(group, str):
        raise ValueError(f"a device ID cannot carry the group name {group!r}")
    for each in geometry["geometries"]:
        if len(sizes) + _positive(each["count"]) > _MOST_POSITIONS:
            raise ValueError(f"group {group} has more instances than a card can")
        sizes += [_positive(each["memory"])] * each["count"]
    return sizes


def _positive(number: object) -> int:
    if type(number) is not int or not 0 < number < 2**31:
        raise ValueError(f"{number!r} is not a whole number above 0")
    return number
