"""Which cards of one node a pod gets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from itertools import islice
from typing import NamedTuple

from app.devices.cards import Ask, Card, Grant, Inventory, Need, Stage, Use, grant_of, use_of
from app.model.strategy import Strategy
from app.placement.links import card_sets

CardOrder = Callable[[Card, Use, Need], tuple[float, ...]]  # the lowest goes first

_MOST_TRIES = 256  # for a pod with many asking containers, where the search is exponential


class Obstacle(Enum):
    UNUSABLE = "unusable"
    NOT_SELECTED = "not selected"
    TAKEN = "taken whole"
    SHARED = "not empty"
    SLOTS = "slots"
    MEMORY = "memory"
    CORES = "cores"
    SIBLING = "group"


def obstacle(card: Card, use: Use, need: Need, ask: Ask) -> Obstacle | None:
    if not card.healthy or card.closed:
        return Obstacle.UNUSABLE
    if not ask.only.allows(card):
        return Obstacle.NOT_SELECTED
    if use.whole:
        return Obstacle.TAKEN
    if use.slots >= card.slots:
        return Obstacle.SLOTS
    if use.slots and (need.whole or ask.unshared or need.cores == card.cores == 100):
        return Obstacle.SHARED
    if use.memory + need.memory_on(card) > card.memory:
        return Obstacle.MEMORY
    # A pod that asks for no cores still needs some to be left.
    if (card.cores or need.cores) and use.cores + max(need.cores, 1) > card.cores:
        return Obstacle.CORES
    if ask.apart and ask.group in use.groups:
        return Obstacle.SIBLING
    return None


def _tightest(card: Card, use: Use, need: Need) -> tuple[float, ...]:
    return (card.memory - use.memory - need.memory_on(card), card.cores - use.cores)


def _emptiest(card: Card, use: Use, need: Need) -> tuple[float, ...]:
    return (use.slots, use.memory - card.memory)


def plain_order(strategy: Strategy) -> CardOrder:
    return _emptiest if strategy is Strategy.SPREAD else _tightest


def cards_fit(ask: Ask, inventory: Inventory, uses: Sequence[Use]) -> bool:
    if len(ask.needs) != 1 or ask.one_numa:
        return _any_cards(ask, inventory, uses) is not None
    need = ask.needs[0]
    missing = need.cards
    for card, use in zip(inventory.cards, uses, strict=True):
        if obstacle(card, use, need, ask) is None and (missing := missing - 1) == 0:
            return True
    return False


def still_free(grants: Sequence[Grant] | None, ask: Ask, inventory: Inventory, uses: Sequence[Use]) -> bool:
    """Whether cards that were chosen earlier would be given in the same way now."""
    if not grants or len(ask.needs) != 1:
        return False
    need = ask.needs[0]
    return all(
        (at := inventory.position(grant.card)) is not None
        and obstacle(inventory.cards[at], uses[at], need, ask) is None
        and need.memory_on(inventory.cards[at]) == grant.memory
        for grant in grants
    )


def choose_cards(
    ask: Ask, inventory: Inventory, uses: Sequence[Use], order: CardOrder
) -> tuple[Grant, ...] | None:
    return _Search(ask, inventory, uses, order).first() or _any_cards(ask, inventory, uses)


def _any_cards(ask: Ask, inventory: Inventory, uses: Sequence[Use]) -> tuple[Grant, ...] | None:
    """Ranking every set by its links is too slow for a yes or no."""
    return _Search(
        ask, replace(inventory, links=()) if inventory.links else inventory, uses, _tightest
    ).first()


class _Search(NamedTuple):
    ask: Ask
    inventory: Inventory
    uses: Sequence[Use]
    order: CardOrder

    def first(self) -> tuple[Grant, ...] | None:
        outcomes = self.extend((), sorted(self.ask.needs, key=lambda need: need.stage))
        return next(filter(None, islice(outcomes, _MOST_TRIES)), None)

    def extend(self, grants: tuple[Grant, ...], needs: Sequence[Need]) -> Iterator[tuple[Grant, ...] | None]:
        """Allocations, best first, and None for each dead end. One container must not corner the next."""
        if not needs:
            yield grants
            return
        need, cards = needs[0], self.inventory.cards
        alone = need.stage is Stage.INIT
        beside = use_of(grant for grant in grants if not alone or grant.stage is Stage.SIDECAR)
        uses = [
            use.plus(beside[card.id]) if card.id in beside else use
            for card, use in zip(cards, self.uses, strict=True)
        ]
        ours = {grant.card for grant in grants} if alone else ()  # an init container costs least on those

        def packing(at: int) -> tuple[float, ...]:
            return (cards[at].id not in ours, *self.order(cards[at], uses[at], need))

        fitting = [at for at, card in enumerate(cards) if obstacle(card, uses[at], need, self.ask) is None]
        for chosen in card_sets(
            self.inventory, uses, fitting, packing, need.cards, one_numa=self.ask.one_numa
        ):
            yield from self.extend((*grants, *(grant_of(need, cards[at]) for at in chosen)), needs[1:])
        yield None
