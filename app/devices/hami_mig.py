"""HAMi 2.10's MIG: the profiles that a card publishes, and the record that tells the plugin what to cut."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from app.devices.cards import Grant
from app.devices.mig import GARBLED, NOWHERE, PARTS, Instance, Instances, Placement
from app.model.shared import shared

RECORD = "hami.io/vgpu-mig-allocations"

_RUNTIME_IDS = ("migUUID", "gpuInstanceID", "computeInstanceID")
_MOST_SLICES = 64
_MOST_INSTANCES = 256

Records = dict[tuple[int, int], tuple[str, Placement]]  # by container and device: the card, and where on it


def read_profiles(profiles: Any) -> Instances:
    """Raises ValueError."""
    try:
        found = [
            (_number(profile, "memoryMB"), _number(profile, "core"), _placement(profile["name"], where))
            for profile in profiles
            for where in profile.get("placements") or ()
        ]
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError("they are not a list of named profiles") from error
    if not 0 < len(found) <= _MOST_INSTANCES or not all(memory for memory, _, _ in found):
        raise ValueError("they lack memory or placements")
    slices = max(at.start + at.size for _, _, at in found)
    instances = (Instance(memory, cores, PARTS * at.size // slices, at) for memory, cores, at in found)
    return shared(tuple(sorted(instances)))


def decode(text: str) -> Records:
    """Raises ValueError for what the plugin would not accept either."""
    records: Records = {}
    try:
        for entry in orjson.loads(text.strip() or "[]") or ():
            key, card = (_number(entry, "containerIndex"), _number(entry, "deviceIndex")), entry["gpuUUID"]
            if key in records or not (card and isinstance(card, str)):
                raise ValueError("a device is listed twice, or has no card")
            if 0 < sum(entry.get(name) not in (None, "") for name in _RUNTIME_IDS) < len(_RUNTIME_IDS):
                raise ValueError("partial runtime identity")
            records[key] = (card, _placement(entry["profile"], entry["placement"]))
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError("it is not a list of allocations") from error
    return records


def encode(grants: Sequence[Grant]) -> str:
    entries = [
        {
            "containerIndex": grant.container,
            "deviceIndex": device,
            "gpuUUID": grant.card,
            "profile": grant.placement.profile,
            "placement": {"start": grant.placement.start, "size": grant.placement.size},
        }
        for device, grant in _numbered(grants)
        if grant.placement.size
    ]
    return orjson.dumps(entries).decode()


def with_placements(grants: Sequence[Grant], text: str) -> tuple[Grant, ...]:
    try:
        records = decode(text)
    except ValueError:
        return tuple(grant._replace(placement=GARBLED) for grant in grants)
    placed = []
    for device, grant in _numbered(grants):
        card, placement = records.get((grant.container, device), ("", NOWHERE))
        placed.append(grant._replace(placement=placement) if card == grant.card else grant)
    return tuple(placed)


def _numbered(grants: Sequence[Grant]) -> Iterator[tuple[int, Grant]]:
    """Each with its position among its container's devices."""
    seen: Counter[int] = Counter()
    for grant in grants:
        yield seen[grant.container], grant
        seen[grant.container] += 1


def _placement(profile: object, where: Any) -> Placement:
    start, size = _number(where, "start"), _number(where, "size")
    if not (profile and isinstance(profile, str) and size and start + size <= _MOST_SLICES):
        raise ValueError("a placement has no profile, or is out of range")
    return Placement(start, size, profile=shared(profile))


def _number(record: Any, name: str) -> int:
    number = record.get(name, 0)
    if type(number) is not int or not 0 <= number < 2**31:
        raise ValueError(f"{name} is not a whole number")
    return number
