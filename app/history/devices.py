"""How many devices a bound pod has. Each counts under one name, and a part of a card as that fraction."""

from collections import defaultdict
from typing import NamedTuple

from app.devices.cards import Inventory, use_of
from app.dra.cards import Worth, worth_of_unlisted
from app.dra.resource_claims import Result
from app.dra.specs import resource_of
from app.ledger.ledger import Ledger
from app.ledger.records import Offer, Task
from app.model.quantity import PARTS
from app.quota.charges import devices_of, is_device


class Held(NamedTuple):
    by_resource: dict[str, float]
    gpus: float  # its cards of any kind. Only a pod without any counts its other devices, as for a queue


def held_by(ledger: Ledger, task: Task) -> Held:
    state, task = ledger.nodes.get(task.node), task.as_charged()
    offer = state.offer if state else None
    cards = defaultdict(float, _by_plugin(task, offer.inventory if offer else None))
    named = {*task.shape.wish.resources, *cards}
    others = defaultdict[str, float](
        float, {name: n for name, n in task.shape.request.items() if is_device(name) and name not in named}
    )
    for result in _paid_for(task):
        worth = _worth(ledger, result, offer)
        name = worth.resource or next(iter(worth.others), resource_of(result.device_class))
        (cards if worth.part else others)[name] += worth.part / PARTS or 1
    amounts = {name: cards.get(name, 0) + others.get(name, 0) for name in sorted({*cards, *others})}
    gpus = sum(cards.values()) or sum(others.values())
    return Held({name: round(float(n), 6) for name, n in amounts.items() if n}, round(gpus, 6))


def _by_plugin(task: Task, inventory: Inventory | None) -> dict[str, float]:
    """A card's memory and cores are resources too, but no devices."""
    wish, request = task.shape.wish, task.shape.request
    source = inventory if inventory and inventory.kubelet_picks else task.allocation or inventory
    ask, instances = wish.ask_in(source.dialect if source else ""), dict(wish.instances)
    if ask and ask.meters:
        return {ask.meters.number: devices_of(task, inventory), **instances}
    if ask and (memory := sum(need.memory for need in ask.needs)):  # it asks by the memory alone
        return {wish.resources[0]: _part_of_its_cards(task, inventory, memory), **instances}
    return {**{name: request.get(name, 0) for name in wish.resources}, **instances}


def _part_of_its_cards(task: Task, inventory: Inventory | None, asked: int) -> float:
    """These plugins' cards are all alike. One whose size is not known is charged whole."""
    grants = task.allocation and task.allocation.grants
    memory = sum(use.memory for use in use_of(grants).values()) if grants else asked
    size = max((card.memory for card in inventory.cards), default=0) if inventory else 0
    return memory / size if size else 1


def _paid_for(task: Task) -> list[Result]:
    """Of the pods that share a ResourceClaim, one at a time pays for it."""
    wants = task.shape.dra.wants if task.shape.dra else ()
    given = (task.devices[at] if task.devices else want.given for at, want in enumerate(wants) if want.pays)
    return [result for each in given if each for result in each.used]


def _worth(ledger: Ledger, result: Result, offer: Offer | None) -> Worth:
    if offer and (stock := offer.stock) and result.device in stock.positions:
        return stock.worth(stock.positions[result.device], result.consumed)
    known = ledger.dra.supply.classes.get(result.device_class)
    return worth_of_unlisted(result, known.extended_resource if known else "")
