"""What is left on a node: derived from its offer and some claims, never stored or adjusted."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from app.devices.cards import UNUSED, Card, Inventory, Use, grant_of, use_of
from app.devices.detection import is_another_vendor_s
from app.devices.mig import GARBLED
from app.dra.allocator import Site, site_of
from app.dra.resource_claims import Given
from app.ledger.records import Offer, Shape, Task


class Footprint(NamedTuple):
    """What one pod takes of a node's cards, by position."""

    cards: dict[int, Use]
    doubtful: bool = False  # its cards are unknown, so it is charged on all of them


@dataclass(slots=True, eq=False)
class Room:
    offer: Offer
    idle: dict[str, int]  # may be negative
    use: tuple[Use, ...]  # by card, doubt included
    sure: tuple[Use, ...]  # the same without doubt
    doubted: bool = False
    given: Mapping[str, Given] | None = None  # by ResourceClaim, so that a shared one counts once
    _likeness: object = None
    _site: Site | None = None

    @classmethod
    def empty(cls, offer: Offer) -> "Room":
        unused = (UNUSED,) * len(offer.inventory.cards) if offer.inventory else ()
        return cls(offer, offer.node.allocatable, unused, unused)

    def plus(self, tasks: Iterable[Task]) -> "Room":
        inventory = self.offer.inventory
        idle, use, sure, doubted = dict(self.idle), list(self.use), list(self.sure), self.doubted
        given = self.given
        for task in tasks:
            if task.devices:
                given = _with_devices(given, [task])
            shape = self._taken_by(task) if task.as_served else task.shape
            for resource, amount in shape.request.items():
                idle[resource] = idle.get(resource, 0) - amount
            if inventory and shape.wish.resources:
                cards, doubtful = footprint(task, inventory)
                for at, taken in cards.items():
                    use[at] = use[at].plus(taken)
                    if not doubtful:
                        sure[at] = sure[at].plus(taken) if doubted else use[at]
                doubted |= doubtful
        charged = tuple(use)
        return Room(self.offer, idle, charged, tuple(sure) if doubted else charged, doubted, given)

    def _taken_by(self, task: Task) -> Shape:
        """A plugin that has come since offers the same cards, and does not know that they are in use."""
        return task.shape if any(map(self.offer.node.allocatable.get, task.served_limits)) else task.taken

    def beside(self, elsewhere: Collection[Task]) -> "Room":
        """Without the devices that these pods take from other nodes."""
        if not elsewhere:
            return self
        return Room(
            self.offer, self.idle, self.use, self.sure, self.doubted, _with_devices(self.given, elsewhere)
        )

    @property
    def site(self) -> Site:
        if self._site is None:
            self._site = site_of(self.offer.node, self.offer.stock, self.given or {})
        return self._site

    @property
    def signature(self) -> object:
        """The same object for rooms that differ only in names, so that they can share one verdict.

        DRA devices are left out: a selector can tell any two apart.
        """
        if self._likeness is None:
            offer, inventory = self.offer, self.offer.inventory
            cards = inventory and (
                (inventory.dialect, inventory.resource, inventory.mode, inventory.problem, inventory.counted),
                tuple(card[1:] for card in inventory.cards),
            )
            totals = (offer.node.allocatable, offer.unchecked, frozenset(self.idle.items()))
            self._likeness = _token((totals, cards, self.use, self.sure, self.doubted))
        return self._likeness


def _with_devices(given: Mapping[str, Given] | None, tasks: Iterable[Task]) -> Mapping[str, Given]:
    """What is there already stands: claims are added before holds."""
    return {**{each.key: each for task in tasks for each in task.devices}, **(given or {})}


@lru_cache(maxsize=2048)
def _token(state: Hashable) -> object:
    return object()


def footprint(task: Task, inventory: Inventory) -> Footprint:
    allocation, ask = task.allocation, task.shape.wish.ask_in(inventory.dialect)
    grants = allocation.grants if allocation else None
    native = allocation.dialect == inventory.dialect if allocation else ask is not None
    if native and inventory.kubelet_picks:
        return Footprint({})
    if not (native or allocation) and task.shape.wish.is_counted_by(inventory):
        return Footprint({})
    if grants and grants[0].placement == GARBLED and inventory.cuts_cards:
        grants = None

    if native and grants is not None:
        # A card that is no longer listed has vanished, and its claim blocks no other.
        groups = frozenset([ask.group]) if ask and ask.group else None
        return Footprint(
            {
                at: use._replace(groups=groups) if groups else use
                for card, use in use_of(grants, inventory.cards).items()
                if (at := inventory.position(card)) is not None
            }
        )
    if native and ask and ask.needs:
        worst = use_of(
            (grant_of(need, card) for need in ask.needs for card in inventory.cards), inventory.cards
        )
        return Footprint({at: worst[card.id] for at, card in enumerate(inventory.cards)}, doubtful=True)

    resources = task.shape.wish.resources
    if inventory.cards and resources and all(is_another_vendor_s(name, inventory) for name in resources):
        return Footprint({})

    # Another dialect's units say nothing here, so its pod keeps whole cards.
    positions = {inventory.position_of_foreign(grant.card) for grant in grants or ()}
    portable = allocation is not None and (allocation.portable or len(inventory.cards) == 1)
    doubtful = not positions or None in positions or not portable
    taken = {at: _all_of(card) for at, card in enumerate(inventory.cards) if doubtful or at in positions}
    return Footprint(taken, doubtful)


def _all_of(card: Card) -> Use:
    return Use(card.memory, card.cores, 1, whole=True)
