"""The cards behind a node's DRA devices, and what each device counts for.

A slice lists ways to use a card, not cards: the whole, every instance that it could be cut into, and the
same card for passthrough. Beside those it lists what is no card at all, such as a ComputeDomain's channels.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from app.dra.choice import Described
from app.dra.pools import Pool
from app.dra.resource_claims import Result
from app.dra.slices import Device, DeviceId
from app.model.quantity import PARTS
from app.model.shared import Frozen, shared

_HAMI_DRIVER = "hami-core-gpu.project-hami.io"
# The resource under which a device plugin offers the same cards, by driver.
PLUGIN_RESOURCES = {
    "gpu.nvidia.com": "nvidia.com/gpu",
    _HAMI_DRIVER: "nvidia.com/gpu",
    "gpu.amd.com": "amd.com/gpu",
    "tpu.google.com": "google.com/tpu",
}

_ACCELERATOR = re.compile(r"\b([gtn]pus?|gaudi|neuron)\b")  # in the name of a driver or a resource
_WHOLE_TYPES = ("gpu", "hami-gpu", "amdgpu")
_OWN_IDS, _PARENT_IDS = ("uuid", "pciAddr"), ("parentUUID", "parentPciAddr")
_BUS = "resource.kubernetes.io/pciBusID"  # all that ties NVIDIA's passthrough device to its card
_MIG_NAME = re.compile(r"-mig-(?:([1-7])g)?")
_MIG_SLICES, _ALL_CORES = 7, 100_000


class Worth(NamedTuple):
    """What one device counts for, beside its class."""

    part: int = 0  # of a card, in PARTS; 0 if it is no card
    resource: str = ""  # under which that part counts, if any
    others: tuple[str, ...] = ()  # further extended resources, of which it is one each

    def shared_by(self, consumed: Iterable[tuple[str, int]] | None, sizes: Mapping[str, int]) -> "Worth":
        """A share counts by the capacity of which it takes most, as a share under HAMi's plugin does."""
        parts = [self.part * n // sizes[name] for name, n in consumed or () if sizes.get(name)]
        return self._replace(part=min(max(*parts, 1), self.part)) if parts else self

    def amounts(self) -> dict[str, int]:
        return dict.fromkeys(self.others, PARTS) | ({self.resource: self.part} if self.resource else {})


class Card(NamedTuple):
    id: DeviceId  # of the device that is all of it, or else by what its partitions call it
    model: str
    resource: str
    memory: int  # in thousandths, like a capacity
    positions: tuple[int, ...]  # of its devices
    is_far: bool  # other nodes may reach it too


class Cards(NamedTuple):
    """Of one node. Amounts are in PARTS, by the names that Queues use."""

    cards: tuple[Card, ...] = ()
    card_at: tuple[int | None, ...] = ()  # by the device's position, as `worths` is
    worths: tuple[Worth, ...] = ()
    amounts: Frozen[int] = Frozen()  # all that it reaches
    far: tuple[tuple[DeviceId, Frozen[int]], ...] = ()  # the part of that which other nodes may reach too
    extended: tuple[str, ...] = ()  # the extended resources whose classes have devices here

    def of(self, position: int) -> Card | None:
        return None if (at := self.card_at[position]) is None else self.cards[at]


NO_CARDS = Cards()


def cards_of(
    devices: Sequence[Device],
    pools: Mapping[tuple[str, str], Pool],
    classes: Mapping[str, int],
    extended: Mapping[str, int],
) -> Cards:
    """`classes` and `extended` have a mask of devices, by the resource under which those count."""
    names = [tuple(name for name, mask in extended.items() if mask >> at & 1) for at in range(len(devices))]
    worths = [Worth(others=each) for each in names]
    card_at: list[int | None] = [None] * len(devices)
    cards: list[Card] = []
    for key, positions in _grouped(devices, names).items():
        members, totals = [devices[at] for at in positions], pools[key[:2]].counters
        parts, memory = _parts(members, totals)
        whole = [at for at, part in zip(positions, parts, strict=True) if part == PARTS]
        resource = PLUGIN_RESOURCES.get(key.driver) or min((n for at in whole for n in names[at]), default="")
        for at, part in zip(positions, parts, strict=True):
            card_at[at] = len(cards)
            worths[at] = Worth(part, resource, tuple(name for name in names[at] if name != resource))
        model = next(filter(None, (_text(each, "productName", "model") for each in members)), "")
        is_far = not all(each.reach.node for each in members)
        cards.append(Card(key, model, resource, memory, shared(tuple(positions)), is_far))

    total, far, masks = Counter[str](), [], {**classes, **extended}
    plain = (
        Card(device.id, "", "", 0, (at,), not device.reach.node)
        for at, device in enumerate(devices)
        if card_at[at] is None
    )
    for card in (*cards, *plain):
        amounts = {}
        for name, mask in masks.items():
            if selected := [(worths[at].part, devices[at]) for at in card.positions if mask >> at & 1]:
                amounts[name] = PARTS * _most_at_once(selected, pools[card.id[:2]].counters)
        amounts |= {card.resource: PARTS} if card.resource else {}
        total.update(amounts)
        far += [(card.id, shared(Frozen(amounts)))] if card.is_far else []
    cards_in_all = shared(Frozen(total))
    served = shared(tuple(name for name, mask in extended.items() if mask))
    return Cards(
        tuple(cards), shared(tuple(card_at)), shared(tuple(worths)), cards_in_all, tuple(far), served
    )


def worth_of_unlisted(result: Result, extended_resource: str) -> Worth:
    """A pod keeps its device while the driver restarts. Only the allocation then tells how large it is."""
    resource = PLUGIN_RESOURCES.get(result.device.driver, "")
    if not (resource or _ACCELERATOR.search(f"{result.device.driver} {extended_resource}")):
        return Worth(others=(extended_resource,) if extended_resource else ())
    resource = resource or extended_resource
    slices = int(found[1] or 1) if (found := _MIG_NAME.search(result.device.name)) else _MIG_SLICES
    others = (extended_resource,) if extended_resource not in ("", resource) else ()
    return Worth(PARTS * slices // _MIG_SLICES, resource, others).shared_by(
        result.consumed, {"cores": _ALL_CORES}
    )


def describe(device: Device, card: Card) -> Described:
    profile, ids = profile_of(device), (_text(device, name) for name in ("uuid", "parentUUID"))
    # NVIDIA's labels name an instance so, and one annotation must do for both kinds of node.
    model = f"{card.model}-MIG-{profile}" if card.model and profile else card.model
    mode = "mig" if profile else "hami-core" if device.id.driver == _HAMI_DRIVER else ""
    return Described(re.sub("[ _]", "-", model), frozenset(filter(None, ids)), mode)


def profile_of(device: Device) -> str:
    """Of a MIG instance."""
    return _text(device, "profile")


def _grouped(devices: Sequence[Device], names: Sequence[Sequence[str]]) -> dict[DeviceId, list[int]]:
    """The positions of each card's devices. `names` are the extended resources that each device serves."""
    whole: dict[tuple[str, str, str], DeviceId] = {}
    for device in filter(_is_whole, devices):
        for mark in (*(_text(device, name) for name in (*_OWN_IDS, _BUS)), *_counter_sets(device)):
            whole.setdefault((*device.id[:2], mark), device.id)
    groups: dict[DeviceId, list[int]] = {}
    for at, device in enumerate(devices):
        if not _is_a_card(device, names[at]):
            continue
        key = device.id
        if not _is_whole(device):
            bus = _text(device, _BUS) if _text(device, "type") == "vfio" else ""
            marks = [mark for mark in (_text(device, *_PARENT_IDS), *_counter_sets(device)) if mark]
            listed = (whole.get((*key[:2], mark)) for mark in (*marks, bus) if mark)
            key = next(filter(None, listed), None) or (key._replace(name=marks[0]) if marks else key)
        groups.setdefault(key, []).append(at)
    return dict(sorted(groups.items(), key=lambda item: (item[0][:2], len(item[0].name), item[0].name)))


def _is_a_card(device: Device, names: Sequence[str]) -> bool:
    """Of a driver that Berth does not know, its name or a memory of its own tells."""
    driver = device.id.driver
    if driver in PLUGIN_RESOURCES or "memory" in device.capacity:
        return True
    return any(map(_ACCELERATOR.search, (driver, *names)))


def _is_whole(device: Device) -> bool:
    return _text(device, "type") in _WHOLE_TYPES


def _parts(members: Sequence[Device], totals: Mapping[str, int]) -> tuple[list[int], int]:
    """How much of the card each of its devices is, and the card's memory.

    A card that is cut once and for all is not listed itself, so its instances share it by their memory.
    """
    sizes = [each.capacity["memory"].value if "memory" in each.capacity else 0 for each in members]
    if len(members) == 1 and not members[0].counters:
        return [PARTS], sizes[0]
    is_cut = not any(_is_whole(each) or each.counters for each in members)
    counted = (totals.get(f"{name}/memory", 0) for name in _counter_sets(members[0]))
    memory = sum(sizes) if is_cut else max(*sizes, *counted, 0)

    def part(device: Device, size: int) -> int:
        if _is_whole(device) or not (device.counters or _text(device, *_PARENT_IDS)):
            return PARTS
        if device.counters:
            return sum(_part_of_set(device, name, totals) for name in _counter_sets(device))
        return PARTS * size // memory if memory else PARTS // len(members)

    return [max(part(device, size), 1) for device, size in zip(members, sizes, strict=True)], memory


def _part_of_set(device: Device, counter_set: str, totals: Mapping[str, int]) -> int:
    """By memory where counters tell of it, and best by its slices, which come to exact eighths."""
    for prefix in ("memory-slice", "memory", ""):
        start = f"{counter_set}/{prefix}"
        if sizes := {name: size for name, size in totals.items() if size and name.startswith(start)}:
            parts = (PARTS * min(device.counters.get(name, 0), size) // size for name, size in sizes.items())
            return sum(parts) // len(sizes)
    return PARTS  # the slice with its counters is missing


def _most_at_once(selected: Sequence[tuple[int, Device]], totals: Mapping[str, int]) -> int:
    """How many of these devices of one card can be in use together. Each comes with its part of the card."""
    if len(selected) == 1:
        return 1
    number, taken, counters = 0, 0, Counter[str]()
    for part, device in sorted(selected, key=lambda each: each[0]):
        wanted = device.counters.items()
        if all(counters[name] + n <= totals.get(name, n) for name, n in wanted) and taken + part <= PARTS:
            number, taken = number + 1, taken + part
            counters.update(device.counters)
    return max(number, 1)


def _counter_sets(device: Device) -> list[str]:
    return list(dict.fromkeys(name.rpartition("/")[0] for name in device.counters))


def _text(device: Device, *names: str) -> str:
    """The first of these attributes that it has."""
    for name in names:
        found = device.attributes.get(name) or device.attributes.get(f"{device.id.driver}/{name}")
        if found and found.kind == "string":
            return str(found.value)
    return ""
