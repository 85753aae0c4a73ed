"""Which cards of one node a pod gets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from itertools import islice, product

from app.devices.cards import (
    Ask,
    Card,
    Grant,
    Inventory,
    Need,
    Stage,
    Use,
    grant_of,
    grant_of_instance,
    use_of,
)
from app.devices.mig import Instance, ranked_instances
from app.model.strategy import Strategy
from app.placement.card_packing import most_instances, pack
from app.placement.geometries import Waiting
from app.placement.links import card_sets, pair_sets

CardOrder = Callable[[Card, Use, Need], tuple[float, ...]]  # the lowest goes first

_MOST_TRIES = 256  # for a pod with many asking containers, where the search is exponential
_MOST_INSTANCES = 128  # for one pod: more than 16 cards have


class Obstacle(Enum):
    UNUSABLE = "unusable"
    NOT_SELECTED = "not selected"
    TAKEN = "taken whole"
    SHARED = "not empty"
    SLOTS = "slots"
    MEMORY = "memory"
    CORES = "cores"
    INSTANCE = "instance"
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
    if card.instances:
        return _obstacle_to_instance(card, use, need, ask)
    cores = need.cores_of(card.cores) if need.in_units else need.cores
    if use.slots and (need.whole or ask.unshared or cores == card.cores == 100):
        return Obstacle.SHARED
    if use.memory + need.memory_on(card) > card.memory:
        return Obstacle.MEMORY
    # A pod that asks for no cores still needs some to be left.
    if (card.cores or cores) and use.cores + max(cores, 1) > card.cores:
        return Obstacle.CORES
    if ask.apart and ask.group in use.groups:
        return Obstacle.SIBLING
    return None


def _obstacle_to_instance(card: Card, use: Use, need: Need, ask: Ask) -> Obstacle | None:
    if use.slots and ask.unshared:
        return Obstacle.SHARED
    if not _options(card, use, need):
        return Obstacle.INSTANCE
    return Obstacle.SIBLING if ask.apart and ask.group in use.groups else None


def _options(card: Card, use: Use, need: Need) -> tuple[tuple[Instance, int], ...]:
    return ranked_instances(card.instances, use.placements, need.least_instance(card))


def instance_loss(card: Card, use: Use, need: Need) -> tuple[float, ...]:
    """On a MIG card that fits: a card in use before an idle one, and then what the pod would rule out."""
    return (not use.slots, _options(card, use, need)[0][1]) if card.instances else (0, 0)


def _tightest(card: Card, use: Use, need: Need) -> tuple[float, ...]:
    left = (card.memory - use.memory - need.memory_on(card), card.cores - use.cores)
    return (*instance_loss(card, use, need), *left)


def _emptiest(card: Card, use: Use, need: Need) -> tuple[float, ...]:
    return (use.slots, use.memory - card.memory)


def plain_order(strategy: Strategy) -> CardOrder:
    return _emptiest if strategy is Strategy.SPREAD else _tightest


def one_by_one(ask: Ask, inventory: Inventory) -> bool:
    """Whether each of a container's devices is chosen by itself, so that they may share a card."""
    return ask.repeats_cards and all(card.instances for card in inventory.cards if card.usable)


def cards_fit(ask: Ask, inventory: Inventory, uses: Sequence[Use]) -> bool:
    if (
        len(ask.needs) != 1
        or ask.one_numa
        or (ask.needs[0].cards > 1 and (ask.in_pairs or one_by_one(ask, inventory)))
    ):
        return _any_cards(ask, inventory.cards, tuple(uses)) is not None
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
        and _is_on_offer(grant, need, inventory.cards[at], uses[at])
        and uses[at].slots + sum(other.card == grant.card for other in grants) <= inventory.cards[at].slots
        for grant in grants
    )


def _is_on_offer(grant: Grant, need: Need, card: Card, use: Use) -> bool:
    if card.instances:
        return any(grant_of_instance(need, card, each) == grant for each, _ in _options(card, use, need))
    return need.memory_on(card) == grant.memory and not grant.placement.size


def choose_cards(
    ask: Ask, inventory: Inventory, uses: Sequence[Use], order: CardOrder, waiting: Waiting | None = None
) -> tuple[Grant, ...] | None:
    best = _Search(ask, inventory, uses, order, waiting).first()
    return best or _any_cards(ask, inventory.cards, tuple(uses))


@lru_cache(maxsize=2048)
def _any_cards(ask: Ask, cards: tuple[Card, ...], uses: tuple[Use, ...]) -> tuple[Grant, ...] | None:
    """Ranking every set by its packing and its links is too slow for a yes or no."""
    if ask.in_pairs or ask.one_size_a_card or any(card.instances for card in cards):
        return _Search(ask, Inventory(ask.dialect, "", cards), uses, _tightest).first()
    if not 0 < len(ask.needs) <= _MOST_INSTANCES:
        return None
    return pack(ask, cards, uses, lambda card, use, need: obstacle(card, use, need, ask) is None)


def _are_alike(grant: Grant, others: Iterable[Grant]) -> bool:
    """Whether those of the others that are on its card have the same size."""
    return all((g.memory, g.cores) == (grant.memory, grant.cores) for g in others if g.card == grant.card)


@dataclass
class _Search:
    ask: Ask
    inventory: Inventory
    uses: Sequence[Use]
    order: CardOrder
    waiting: Waiting | None = None
    _beside: dict[tuple[Grant, ...], Use] = field(default_factory=dict)  # a card's use with these grants

    def first(self) -> tuple[Grant, ...] | None:
        needs = sorted(self.ask.needs, key=lambda need: need.stage)
        if self.ask.in_pairs:  # single cards go last, lest they break a pair that is needed
            needs.sort(key=lambda need: (need.stage, -need.cards))
        if one_by_one(self.ask, self.inventory):
            needs.sort(
                key=lambda need: (need.stage, -(need.percent or 0), -need.memory)
            )  # few placements first
            if max((need.cards for need in needs), default=0) > _MOST_INSTANCES:
                return None
            needs = [need._replace(cards=1) for need in needs for _ in range(need.cards)]
        if len(needs) > _MOST_INSTANCES:
            return None
        if len(needs) > 2 and self._lacks_instances(needs):
            return None
        outcomes = self.extend((), needs)
        return next(filter(None, islice(outcomes, _MOST_TRIES)), None)

    def _lacks_instances(self, needs: Sequence[Need]) -> bool:
        """By counting those that each need and all larger ones could have. A search takes long to give up."""
        cards = [(c, use) for c, use in zip(self.inventory.cards, self.uses, strict=True) if c.usable]
        if not all(card.instances for card, _ in cards):
            return False
        lasting = [need for need in needs if need.stage is not Stage.INIT]
        sizes = [min((need.least_instance(card) for card, _ in cards), default=0) for need in lasting]
        return any(
            sum(need.cards for need, size in zip(lasting, sizes, strict=True) if size >= least)
            > sum(most_instances(card.instances, use.placements, least) for card, use in cards)
            for least in set(sizes)
        )

    def extend(self, grants: tuple[Grant, ...], needs: Sequence[Need]) -> Iterator[tuple[Grant, ...] | None]:
        """Allocations, best first, and None for each dead end. One container must not corner the next."""
        if not needs:
            yield grants
            return
        need, cards = needs[0], self.inventory.cards
        alone = need.stage is Stage.INIT
        if alone and (borrowed := self._borrowed(grants, need)):
            yield from self.extend((*grants, borrowed), needs[1:])
            return
        # An instance lasts as long as its pod, whichever container it was made for.
        lasting = (g for g in grants if not alone or g.stage is Stage.SIDECAR or g.placement.size)
        uses = self._uses_beside(lasting)
        ours = {grant.card for grant in grants} if alone else ()  # an init container costs least on those

        def packing(at: int) -> tuple[float, ...]:
            card, use = cards[at], uses[at]
            charged = _options(card, use, need)[0][0].memory if card.instances else 0
            return (card.id not in ours, charged, *self.order(card, use, need))

        fitting = [at for at, card in enumerate(cards) if obstacle(card, uses[at], need, self.ask) is None]
        if self.ask.one_numa and (own := {g.card for g in grants if g.container == need.container}):
            domains = {card.numa for card in cards if card.id in own}
            fitting = [at for at in fitting if cards[at].numa in domains]
        if self.ask.one_size_a_card:
            fitting = [at for at in fitting if _are_alike(grant_of(need, cards[at]), grants)]
        if self.ask.in_pairs and need.cards > 1:
            sets = pair_sets(cards, sorted(fitting, key=packing), need.cards)
        else:
            sets = card_sets(self.inventory, uses, fitting, packing, need.cards, one_numa=self.ask.one_numa)
        for chosen in sets:
            for more in product(*(self._grants(need, cards[at], uses[at]) for at in chosen)):
                yield from self.extend((*grants, *more), needs[1:])
        yield None

    def _uses_beside(self, grants: Iterable[Grant]) -> list[Use]:
        by_card: dict[str, tuple[Grant, ...]] = {}
        for grant in grants:
            by_card[grant.card] = (*by_card.get(grant.card, ()), grant)
        uses = list(self.uses)
        for at, card in enumerate(self.inventory.cards):
            if own := by_card.get(card.id):
                if own not in self._beside:  # each step changes one card, and the others come again
                    self._beside[own] = uses[at].plus(use_of(own, [card])[card.id])
                uses[at] = self._beside[own]
        return uses

    def _grants(self, need: Need, card: Card, use: Use) -> list[Grant]:
        """The ways to serve it on a card that fits, best first."""
        if not card.instances:
            return [grant_of(need, card)]
        options = [instance for instance, _ in _options(card, use, need)]
        if options[0].placement.geometry:
            # Positions of one size in one geometry are alike, so the first stands for all.
            options = sorted({(i.placement.geometry, i.memory): i for i in reversed(options)}.values())
            if self.waiting and not use.slots:
                options = self.waiting.best_first(card, options)
        return [grant_of_instance(need, card, instance) for instance in options]

    def _borrowed(self, grants: Sequence[Grant], need: Need) -> Grant | None:
        """An init container can use the instance of a container that does not run beside it."""
        if need.cards > 1 or (self.ask.one_numa and any(n.cards > 1 for n in self.ask.needs)):
            return None
        busy = {
            (g.card, g.placement) for g in grants if g.stage is Stage.SIDECAR or g.container == need.container
        }
        for grant in grants:
            at = self.inventory.position(grant.card) if grant.placement.size else None
            if at is None or (grant.card, grant.placement) in busy:
                continue
            if grant.memory >= need.least_instance(self.inventory.cards[at]):
                return grant._replace(container=need.container, stage=need.stage)
        return None
