"""What a pod counts for against a queue: what it is really given, in thousandths of each resource's unit.

Thousandths, because where a resource counts slots on a card, a pod is charged its fraction of the card.
"""

from collections.abc import Mapping
from functools import lru_cache

from app.devices.cards import Ask, Card, Inventory, Use, grant_of, use_of
from app.ledger.records import Offer, Shape, Task
from app.model.quantity import show
from app.model.shared import Frozen, shared

Amounts = dict[str, int]
Charge = Frozen[int]

MILLI = 1000


def add(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> Amounts:
    for name, amount in amounts.items():
        if left := total.get(name, 0) + amount * times:
            total[name] = left
        else:
            total.pop(name, None)
    return total


def is_device(resource: str) -> bool:
    return "/" in resource


def in_milli(resources: Mapping[str, int]) -> Amounts:
    return {name: amount * MILLI for name, amount in resources.items()}


def in_units(milli: int) -> float:
    return milli / MILLI if milli % MILLI else milli // MILLI


def spell(resource: str, milli: int) -> str:
    return f"{milli / MILLI:g}" if milli % MILLI and "/" in resource else show(resource, milli // MILLI)


def largest_card(inventory: Inventory | None) -> Card:
    largest = (
        max(inventory.cards, key=lambda card: card.memory) if inventory and inventory.cards else Card("")
    )
    return Card("", largest.memory, largest.cores)


def charge_of(task: Task, inventory: Inventory | None) -> Charge:
    shape, allocation = task.shape, task.allocation
    dialect = allocation.dialect if allocation else inventory.dialect if inventory else ""
    ask = shape.wish.ask_in(dialect)
    if not (ask and ask.meters and allocation and allocation.grants is not None):
        return estimate(shape, dialect, largest_card(inventory if ask and ask.meters else None))
    sizes = {card.id: (card.memory, card.cores) for card in inventory.cards} if inventory else {}
    taken = tuple((use, *sizes.get(card, (0, 0))) for card, use in use_of(allocation.grants).items())
    return _metered(shape, ask, taken)


@lru_cache(maxsize=4096)
def estimate(shape: Shape, dialect: str, card: Card) -> Charge:
    """The charge on cards like this one."""
    ask = shape.wish.ask_in(dialect)
    if not (ask and ask.meters):
        return shared(Frozen(in_milli(shape.request)))
    alike = [
        card._replace(id=str(number))
        for number in range(min(max((n.cards for n in ask.needs), default=0), 1024))
    ]
    uses = use_of(grant_of(need, each) for need in ask.needs for each in alike[: need.cards]).values()
    return _metered(shape, ask, tuple((use, card.memory, card.cores) for use in uses))


@lru_cache(maxsize=4096)
def _metered(shape: Shape, ask: Ask, taken: tuple[tuple[Use, int, int], ...]) -> Charge:
    assert ask.meters
    amounts = {name: n * MILLI for name, n in shape.request.items() if name not in shape.wish.resources}
    for use, memory, cores in taken:
        fraction = (
            max(MILLI * use.memory // memory, MILLI * use.cores // (cores or 100), 1) if memory else MILLI
        )
        count = fraction if ask.meters.by_fraction else use.slots * MILLI
        add(
            amounts,
            {
                ask.meters.number: count,
                ask.meters.memory: use.memory * MILLI,
                ask.meters.cores: use.cores * MILLI,
            },
        )
    return shared(Frozen(amounts))


def capacity_of(offer: Offer) -> Charge:
    amounts, inventory = in_milli(offer.node.allocatable), offer.inventory
    for name in inventory.unserved if inventory else ():
        amounts.pop(name, None)
    if inventory and (meters := inventory.meters):
        cards = [card for card in inventory.cards if card.usable and inventory.live]
        amounts[meters.number] = MILLI * (
            len(cards) if meters.by_fraction else sum(card.slots for card in cards)
        )
        amounts[meters.memory] = MILLI * sum(card.memory for card in cards)
        amounts[meters.cores] = MILLI * sum(card.cores for card in cards)
    return shared(Frozen(amounts))
