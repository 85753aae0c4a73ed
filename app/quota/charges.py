"""What a pod counts for against a queue: what it is really given.

Amounts are whole numbers of a small part of each resource's unit, so that a part of a card is one too.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from app.devices.cards import Ask, Card, Inventory, Stage, Use, grant_of, least_grant, use_of
from app.dra.resource_claims import Given
from app.ledger.records import Offer, Shape, Task
from app.model.quantity import show
from app.model.shared import Frozen, shared

Amounts = dict[str, int]
Charge = Frozen[int]

# One device, byte or millicore. Every number up to 16 divides it, so six thirds of a card are exactly two.
UNIT = 720_720 * 100


def add(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> Amounts:
    for name, amount in amounts.items():
        if left := total.get(name, 0) + amount * times:
            total[name] = left
        else:
            total.pop(name, None)
    return total


def is_device(resource: str) -> bool:
    return "/" in resource


def scaled(resources: Mapping[str, int]) -> Amounts:
    return {name: amount * UNIT for name, amount in resources.items()}


def in_units(amount: int) -> float:
    return round(amount / UNIT, 3) if amount % UNIT else amount // UNIT


def spell(resource: str, amount: int) -> str:
    return f"{in_units(amount):g}" if amount % UNIT and "/" in resource else show(resource, amount // UNIT)


def largest_card(inventory: Inventory | None) -> Card:
    largest = (
        max(inventory.cards, key=lambda card: card.memory) if inventory and inventory.cards else Card("")
    )
    return Card("", largest.memory, largest.cores, instances=largest.instances)


def charge_of(task: Task, inventory: Inventory | None) -> Charge:
    return _plus_devices(_without_devices(task, inventory), task.shape, task.devices)


def estimate(shape: Shape, dialect: str, card: Card) -> Charge:
    """The charge on cards like this one, and the least that its ResourceClaims can come to."""
    return _plus_devices(_on_cards_like(shape, dialect, card), shape, ())


def without_shared(charge: Mapping[str, int], task: Task, keys: Collection[str]) -> Charge:
    """For a pod of whose ResourceClaims these are paid for by another."""
    paid = scaled(task.shape.dra.charge(task.devices, keys)) if task.shape.dra else {}
    return shared(Frozen(add(dict(charge), paid, -1)))


def shared_keys(task: Task) -> tuple[str, ...]:
    return task.shape.dra.shared_keys if task.shape.dra else ()


def _plus_devices(charge: Charge, shape: Shape, devices: Sequence[Given]) -> Charge:
    return shared(Frozen(charge | scaled(shape.dra.charge(devices)))) if shape.dra else charge


def _without_devices(task: Task, inventory: Inventory | None) -> Charge:
    shape, allocation = task.shape, task.allocation
    dialect = allocation.dialect if allocation else inventory.dialect if inventory else ""
    ask = shape.wish.ask_in(dialect)
    if not (ask and ask.meters and allocation and allocation.grants is not None):
        return _on_cards_like(shape, dialect, largest_card(inventory if ask and ask.meters else None))
    sizes = {card.id: (card.memory, card.cores) for card in inventory.cards} if inventory else {}
    uses = use_of(allocation.grants, inventory.cards if inventory else ())
    taken = tuple((use, *sizes.get(card, (0, 0))) for card, use in uses.items())
    return _metered(shape, ask, taken)


@lru_cache(maxsize=4096)
def _on_cards_like(shape: Shape, dialect: str, card: Card) -> Charge:
    ask = shape.wish.ask_in(dialect)
    if not (ask and ask.meters):
        return shared(Frozen(scaled(shape.request)))
    alike = [
        card._replace(id=str(number))
        for number in range(min(max((n.cards for n in ask.needs), default=0), 1024))
    ]
    if card.instances:
        grants = ((least_grant(need, card), need.cards) for need in ask.needs if need.stage is not Stage.INIT)
        each = (use_of([grant], [card])[card.id] for grant, count in grants for _ in range(min(count, 1024)))
        return _metered(shape, ask, tuple((use, card.memory, card.cores) for use in each))
    uses = use_of(grant_of(need, each) for need in ask.needs for each in alike[: need.cards]).values()
    return _metered(shape, ask, tuple((use, card.memory, card.cores) for use in uses))


@lru_cache(maxsize=4096)
def _metered(shape: Shape, ask: Ask, taken: tuple[tuple[Use, int, int], ...]) -> Charge:
    assert ask.meters
    amounts = {name: n * UNIT for name, n in shape.request.items() if name not in shape.wish.resources}
    for use, memory, cores in taken:
        fraction = max(UNIT * use.memory // memory, UNIT * use.cores // (cores or 100), 1) if memory else UNIT
        if use.placements:  # MIG's cores are rounded up, so a full card would count for more than one
            fraction = min(max(UNIT * use.memory // max(memory, 1), 1), UNIT)
        count = fraction if ask.meters.by_fraction else use.slots * UNIT
        add(
            amounts,
            {
                ask.meters.number: count,
                ask.meters.memory: use.memory * UNIT,
                ask.meters.cores: use.cores * UNIT,
            },
        )
    return shared(Frozen(amounts))


def capacity_of(offer: Offer) -> Charge:
    amounts, inventory = scaled(offer.node.allocatable), offer.inventory
    if offer.stock:
        amounts |= scaled(offer.stock.amounts())
    for name in inventory.unserved if inventory else ():
        amounts.pop(name, None)
    if inventory and (meters := inventory.meters):
        cards = [card for card in inventory.cards if card.usable and inventory.live]
        amounts[meters.number] = UNIT * (
            len(cards) if meters.by_fraction else sum(card.slots for card in cards)
        )
        amounts[meters.memory] = UNIT * sum(card.memory for card in cards)
        amounts[meters.cores] = UNIT * sum(card.cores for card in cards)
    return shared(Frozen(amounts))
