"""Whether several containers fit on the cards at all. That is bin packing, so the search is bounded."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations

from app.devices.cards import Ask, Card, Grant, Need, Stage, Use, grant_of
from app.devices.mig import Instances, Placement, free_instances

Suits = Callable[[Card, Use, Need], bool]

_MOST_DEAD_ENDS = 128
_ORDER = (Stage.SIDECAR, Stage.INIT, Stage.REGULAR)  # an init container runs beside the sidecars alone


def pack(ask: Ask, cards: Sequence[Card], uses: Sequence[Use], suits: Suits) -> tuple[Grant, ...] | None:
    """Some cards for each container, and not the best ones. None of the cards is cut into instances."""
    needs = sorted(ask.needs, key=lambda need: _ORDER.index(need.stage))
    # A container that asks for no cores needs some to be left when its turn comes.
    if len({need.cores > 0 for need in needs}) == 1 and cards:
        needs.sort(key=lambda n: (_ORDER.index(n.stage), -n.cards, -n.memory_on(cards[0]), -n.cores))
    fitting = [[at for at, card in enumerate(cards) if suits(card, uses[at], need)] for need in needs]
    usable = sorted({at for positions in fitting for at in positions})
    if not usable or _is_too_much(needs, [cards[at] for at in usable], [uses[at] for at in usable]):
        return None
    chosen = _Packing(ask, cards, suits, needs, fitting).extend(0, list(uses))
    if chosen is None:
        return None
    grants = (grant_of(need, cards[at]) for need, each in zip(needs, chosen, strict=True) for at in each)
    return tuple(sorted(grants, key=lambda grant: (grant.stage, grant.container)))


@lru_cache(maxsize=4096)
def most_instances(instances: Instances, taken: frozenset[Placement], memory: int) -> int:
    """How many more of at least that memory a MIG card could have together."""
    free = (each.placement for each in free_instances(instances, taken) if each.memory >= memory)
    chosen: dict[str, list[Placement]] = {}
    for placement in sorted(free, key=lambda each: each.start + each.size):
        if not any(map(placement.collides, others := chosen.setdefault(placement.geometry, []))):
            others.append(placement)
    return max(map(len, chosen.values()), default=0)


def _is_too_much(needs: Sequence[Need], cards: Sequence[Card], uses: Sequence[Use]) -> bool:
    """By counting, which settles most cases that a search would take long to give up on."""
    lasting = [need for need in needs if need.stage is not Stage.INIT]
    slots = [card.slots - use.slots for card, use in zip(cards, uses, strict=True)]
    if sum(need.cards for need in lasting) > sum(slots):
        return True
    smallest = min(cards, key=lambda card: card.memory)
    memory = [card.memory - use.memory for card, use in zip(cards, uses, strict=True)]
    cores = [card.cores - use.cores for card, use in zip(cards, uses, strict=True)]
    fewest = min(card.cores for card in cards)
    return _exceeds([(need.memory_on(smallest), need.cards) for need in lasting], memory) or _exceeds(
        [(need.cores_of(fewest), need.cards) for need in lasting], cores
    )


def _exceeds(wanted: Sequence[tuple[int, int]], free: Sequence[int]) -> bool:
    """`wanted` has sizes, each with how many. Those from some size up must fit the gaps that are so large."""
    pieces = total = 0
    for size, count in sorted((each for each in wanted if each[0] > 0), reverse=True):
        pieces, total = pieces + count, total + size * count
        gaps = [gap for gap in free if gap >= size]
        if total > sum(gaps) or pieces > sum([gap // size for gap in gaps]):
            return True
    return False


class _Packing:
    def __init__(
        self,
        ask: Ask,
        cards: Sequence[Card],
        suits: Suits,
        needs: Sequence[Need],
        fitting: Sequence[Sequence[int]],
    ) -> None:
        self._ask, self._cards, self._suits = ask, cards, suits
        self._needs, self._fitting = needs, fitting
        kinds = [(card[1:], [at in positions for positions in fitting]) for at, card in enumerate(cards)]
        self._kinds = [kinds.index(kind) for kind in kinds]
        self._dead_ends = 0

    def extend(self, done: int, uses: list[Use]) -> list[Sequence[int]] | None:
        """The positions of the cards for each further need."""
        if done == len(self._needs):
            return []
        need = self._needs[done]
        for chosen in self._unlike_sets(done, uses):
            if need.stage is Stage.INIT:  # it takes nothing from the others, so any set will do
                rest = self.extend(done + 1, uses)
                return None if rest is None else [chosen, *rest]
            after = uses.copy()
            for at in chosen:
                card = self._cards[at]
                after[at] = uses[at].plus(Use(need.memory_on(card), need.cores_of(card.cores), 1, need.whole))
            if (rest := self.extend(done + 1, after)) is not None:
                return [chosen, *rest]
            if self._dead_ends >= _MOST_DEAD_ENDS:
                break
        self._dead_ends += 1
        return None

    def _unlike_sets(self, done: int, uses: Sequence[Use]) -> Iterator[Sequence[int]]:
        """The fullest cards first. Of those that are in the same state, it does not matter which it gets."""
        need, cards, alike = self._needs[done], self._cards, dict[object, list[int]]()
        for at in self._fitting[done]:
            alike.setdefault((self._kinds[at], uses[at]), []).append(at)
        groups = [g for g in alike.values() if self._suits(cards[g[0]], uses[g[0]], need)]
        groups.sort(key=lambda group: cards[group[0]].memory - uses[group[0]].memory)
        domains = dict.fromkeys(cards[group[0]].numa for group in groups) if self._ask.one_numa else [None]
        for numa in domains:
            yield from _draws([g for g in groups if numa in (None, cards[g[0]].numa)], need.cards)


def _draws(groups: Sequence[Sequence[int]], size: int) -> Iterator[Sequence[int]]:
    """Each way to take so many, where it only matters how many each group gives."""
    if size <= 1:
        yield from combinations((group[0] for group in groups), size)
    elif sum(map(len, groups)) >= size:
        for taken in reversed(range(min(len(groups[0]), size) + 1)):
            for rest in _draws(groups[1:], size - taken):
                yield (*groups[0][:taken], *rest)
