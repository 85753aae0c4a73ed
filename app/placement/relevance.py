"""Which nodes' refusals tell why a pod waits. Reports ask this; no verb does."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum
from math import ceil
from typing import NamedTuple

from app.devices.cards import Ask, Card, Inventory
from app.devices.memory_units import memory_unit
from app.dra.demand import DeviceDemand
from app.dra.stock import Stock, positions_in
from app.ledger.node_state import NodeState
from app.ledger.records import Offer, Shape
from app.model.quantity import told_apart
from app.placement.dra import why_never
from app.placement.fit import lacks_room
from app.placement.node_rules import node_rules
from app.placement.refusal import Reason, Refusal


class Relevance(IntEnum):
    """The lowest says most about the pod, however few its nodes are."""

    FULL = 0  # the pod would fit once others have left
    BARRED = 1  # large enough, but cordoned, tainted, broken or beyond a limit
    TOO_SMALL = 2
    EXCLUDED = 3  # by the pod's own selectors, or its volumes
    UNRELATED = 4  # without the kind of device that it asks for


class Excess(NamedTuple):
    """The pod asks for more of something than an empty node has."""

    holder: str  # node, card or device
    what: str
    wanted: int
    most: int
    unit: str = ""  # of a card's memory, or else the resource to spell the amounts as, if not `what`


class Cause(NamedTuple):
    relevance: Relevance
    text: str
    excesses: tuple[Excess, ...] = ()


_BY_REASON = {
    Reason.NOT_OFFERED: Relevance.UNRELATED,
    Reason.OTHER_PLUGIN: Relevance.UNRELATED,
    Reason.ALLOCATED_ELSEWHERE: Relevance.EXCLUDED,
    Reason.OTHER_MODEL: Relevance.EXCLUDED,
    Reason.NODE_TOO_SMALL: Relevance.TOO_SMALL,
    Reason.NO_SUCH_CARDS: Relevance.TOO_SMALL,
    Reason.NO_SUCH_DEVICES: Relevance.TOO_SMALL,
}


def cause_of(shape: Shape, state: NodeState | None, refusal: Refusal) -> Cause:
    """A refusal names the first obstacle. This looks behind it, at whether the node could ever do."""
    if refusal.resolvable:
        return Cause(Relevance.FULL, refusal.text)
    if not (state and (offer := state.offer) and offer.managed):
        return Cause(Relevance.UNRELATED, refusal.text)
    shape = shape.on(offer)
    if offer.problem or shape.flaw:
        return Cause(Relevance.BARRED, refusal.text)
    never = lacks_room(shape, state, state.empty)
    if never and never.reason is Reason.NODE_TOO_SMALL:
        never = _not_offered(shape, state) or never
    relevance = _BY_REASON.get(never.reason, Relevance.BARRED) if never else Relevance.BARRED
    if never and relevance is Relevance.UNRELATED:
        inventory = offer.inventory
        if not (inventory and not inventory.live and never.subject == inventory.resource):
            return Cause(relevance, never.text)
        relevance = Relevance.BARRED  # its device plugin is away
    if rule := excluded_by(shape, offer):
        return Cause(Relevance.EXCLUDED, rule.value)
    if never is None or relevance is Relevance.BARRED:
        return Cause(Relevance.BARRED, refusal.text)
    if relevance is Relevance.EXCLUDED:
        return Cause(relevance, never.text)
    if _selects_nothing(shape, offer):
        return Cause(Relevance.EXCLUDED, "the pod's selectors match none of the node's devices")
    excesses = tuple(_excesses(shape, offer))
    if excesses and all(e.wanted <= e.most + offer.node.unhealthy.get(e.what, 0) for e in excesses):
        return Cause(
            Relevance.BARRED, f"the node would be large enough, but some {excesses[0].what} is unhealthy"
        )
    return Cause(Relevance.TOO_SMALL, never.text, excesses)


def excluded_by(shape: Shape, offer: Offer) -> Reason | None:
    rules = node_rules(shape)
    if not rules.selector_allows(offer.node):
        return Reason.SELECTOR
    if not rules.affinity_allows(offer.node):
        return Reason.AFFINITY
    return Reason.VOLUME if shape.volumes.excluding(offer.node) else None


def leading_cause(causes: Mapping[str, Cause]) -> str:
    """By node: the commonest among those that matter most."""
    counts = Counter(causes.values())
    best, texts = min(cause.relevance for cause in counts), Counter[str]()
    for cause, number in counts.items():
        texts[cause.text] += number * (cause.relevance is best)
    return too_large(causes) or max(sorted(texts), key=texts.__getitem__)


def too_large(causes: Mapping[str, Cause]) -> str:
    """By node, for a pod that fits on none: in what it exceeds all that could serve it. Else empty."""
    distinct = set(causes.values())
    near = [cause for cause in distinct if cause.relevance <= Relevance.TOO_SMALL]
    shared = set.intersection(*({e.what for e in cause.excesses} for cause in near)) if near else set()
    if not shared:
        return ""
    # A card that is too small says more than the total of the node's cards.
    excess = min(
        (excess for cause in near for excess in cause.excesses if excess.what in shared),
        key=lambda e: (e.holder == "node", "/" in e.what, e.what, -e.most / e.wanted, e.most),
    )
    node = min(name for name, cause in causes.items() if excess in cause.excesses)
    is_choosy = any(cause.relevance is Relevance.EXCLUDED for cause in distinct)
    wanted, most = told_apart(excess.unit or excess.what, excess.wanted, excess.most)
    return (
        f"it is larger than any {excess.holder} that {'it selects' if is_choosy else 'could serve it'}: "
        f"it asks for {wanted} {excess.what}, "
        f"and the largest, {'on ' * (excess.holder != 'node')}{node}, has {most}"
    )


def _not_offered(shape: Shape, state: NodeState) -> Refusal | None:
    """A node without the device is unrelated, even if its CPUs were found short first."""
    empty = state.empty
    for name in shape.request:
        if empty.idle.get(name, 0) <= 0 and name not in empty.offer.unchecked:
            return Refusal(Reason.NOT_OFFERED, name)
    never = shape.dra and why_never(shape.dra, empty)
    return never if never and never.reason is Reason.NOT_OFFERED else None


def _selects_nothing(shape: Shape, offer: Offer) -> bool:
    inventory = offer.inventory
    ask = inventory and shape.wish.ask_in(inventory.dialect)
    if ask and inventory and inventory.cards and not any(map(ask.only.allows, inventory.cards)):
        return True
    options = list(shape.dra.options()) if shape.dra else []
    return bool(options and offer.stock and not any(offer.stock.match(each).selected for each in options))


def _excesses(shape: Shape, offer: Offer) -> Iterator[Excess]:
    for name, wanted in shape.request.items():
        if wanted > (most := offer.node.allocatable.get(name, 0)) and name not in offer.unchecked:
            yield Excess("node", name, wanted, most)
    inventory = offer.inventory
    if inventory and not inventory.kubelet_picks and (ask := shape.wish.ask_in(inventory.dialect)):
        yield from _card_excesses(ask, inventory)
    if shape.dra and offer.stock:
        yield from _device_excesses(shape.dra, offer.stock)


def largest_piece(card: Card) -> int:
    """The most memory that one pod can have of it."""
    return card.instances[-1].memory if card.instances else card.memory


def _card_excesses(ask: Ask, inventory: Inventory) -> Iterator[Excess]:
    cards = list(filter(ask.only.allows, inventory.cards))
    most = max(map(largest_piece, cards), default=0)
    memory = max((need.memory for need in ask.needs if need.percent is None and not need.whole), default=0)
    if memory > most:
        unit = memory_unit(inventory.dialect, cards[0]) if cards else "units"
        yield Excess("card", f"{unit} of a card's memory", memory, most, unit)
    number = max((need.cards for need in ask.needs), default=0)
    if number > len(cards) and not (ask.repeats_cards and inventory.cuts_cards):
        yield Excess("node", "cards", number, len(cards))


def _device_excesses(demand: DeviceDemand, stock: Stock) -> Iterator[Excess]:
    for request in (request for want in demand.wants if not want.given for request in want.spec.requests):
        if len(request) != 1:  # of alternatives, none is the cause by itself
            continue
        (option,) = request
        devices = [stock.devices[at] for at in positions_in(stock.match(option).selected)]
        if option.number and option.number > len(devices):
            yield Excess("node", f"devices of class {option.device_class}", option.number, len(devices))
        for name, wanted in option.capacity:
            sizes = [device.capacity[name].value for device in devices if name in device.capacity]
            if sizes and wanted > max(sizes):
                yield Excess("device", f"of a device's {name}", ceil(wanted / 1000), max(sizes) // 1000, name)
