"""What is right for the cards of HAMi's other vendors, and for pods of a plugin that Berth cannot serve."""

import json
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from app.lab import vendor_objects as lab

UNSERVED = "cambricon.com/vmlu"  # nodes advertise it, but its plugin would fail the pod
_SOFT = "hami-vnpu-core"


class Vendor(NamedTuple):
    number: str
    memory: str
    cores: str
    register: str
    card_memory: int
    by_cores: bool = False  # generated pods take more of a card's cores than of its memory, or else less

    @property
    def measure(self):
        """The resource that tells what part of a card a pod has, and how much of it a card has."""
        return (self.cores, 100) if self.by_cores else (self.memory, self.card_memory)


def _ascend(chip):
    number = f"huawei.com/{chip}"
    return Vendor(number, f"{number}-memory", f"{number}-core", lab.ascend_register(chip), lab.ASCEND_MEMORY)


VENDORS = {
    "amd": Vendor(lab.AMD, lab.AMD_MEMORY, lab.AMD_CORES, lab.AMD_REGISTER, 16_000, by_cores=True),
    "hygon": Vendor(lab.DCU, lab.DCU_MEMORY, lab.DCU_CORES, lab.DCU_REGISTER, 16_000),
    "ascend": _ascend(lab.ASCEND_910B),
    "pairs": _ascend(lab.ASCEND_910C),
}
NUMBERS = {vendor.number for vendor in VENDORS.values()}
PARTS = {name for vendor in VENDORS.values() for name in (vendor.memory, vendor.cores)}
_BY_MEMORY = {vendor.memory: kind for kind, vendor in VENDORS.items()}
_MEASURES = [(vendor.number, *vendor.measure) for vendor in VENDORS.values()]


def kind_of(pod):
    return next((_BY_MEMORY[name] for name in pod.request if name in _BY_MEMORY), None)


def read_node(node, obj):
    """Queues count its memory and cores, which the node does not advertise. Its slots never run out first."""
    notes = obj["metadata"]["annotations"]
    vendor = next((each for each in VENDORS.values() if each.register in notes), None)
    if vendor is None:
        return node
    register = notes[vendor.register]
    if register.startswith("["):
        cards = {card["id"]: (card["count"], card["devmem"]) for card in json.loads(register)}
    else:
        records = (record.split(",") for record in register.split(":")[:-1])
        cards = {uuid: (int(slots), int(memory)) for uuid, slots, memory, *_ in records}
    allocatable = {name: n for name, n in node.allocatable.items() if name not in (vendor.number, UNSERVED)}
    allocatable |= {vendor.memory: vendor.card_memory * len(cards), vendor.cores: 100 * len(cards)}
    return node._replace(allocatable=allocatable, cards=cards, labels=node.labels | {_SOFT: notes.get(_SOFT)})


def read_pod(pod, obj):
    """Outside soft mode, an Ascend pod is charged with its template's memory."""
    kind = next((kind for kind, vendor in VENDORS.items() if vendor.number in pod.request), None)
    if kind is None:
        return pod
    vendor, notes, request = VENDORS[kind], obj["metadata"]["annotations"], dict(pod.request)
    count, memory = request.pop(vendor.number), request.get(vendor.memory, vendor.card_memory)
    if kind == "ascend" and lab.ASCEND_MODE not in notes:
        memory = min(size for size in (*lab.ASCEND_TEMPLATES.values(), vendor.card_memory) if size >= memory)
    request[vendor.memory] = memory * count
    record = notes.get(lab.RECORD_OF[vendor.register], "")
    cards = tuple(entry.split(",")[0] for entry in record.split(":")[:-1])
    return pod._replace(request=request, card_memory=memory, cards=cards)


def as_cards(amounts):
    """The cards that so much of their memory or cores comes to."""
    return {number: Fraction(amounts[name], size) for number, name, size in _MEASURES if amounts.get(name)}


def card_sets(pod, node, tenants):
    """Generated pods that name cores take one card, and those of Ascend are then in soft mode."""
    kind = kind_of(pod)
    vendor = VENDORS[kind]
    count, cores = pod.request[vendor.memory] // pod.card_memory, pod.request.get(vendor.cores, 0)
    if kind == "ascend" and cores and node.labels[_SOFT] != "true":
        return []

    def has_room(card):
        sharers = [pod, *(tenant for tenant in tenants if card in tenant.cards)]
        return (
            sum(each.card_memory for each in sharers) <= vendor.card_memory
            and sum(each.request.get(vendor.cores, 0) for each in sharers) <= 100
        )

    if kind != "pairs" or count == 1:
        return combinations(filter(has_room, node.cards), count)
    cards = list(node.cards)
    pairs = [pair for pair in zip(cards[::2], cards[1::2], strict=True) if all(map(has_room, pair))]
    return [sum(chosen, ()) for chosen in combinations(pairs, count // 2)]
