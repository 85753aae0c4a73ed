"""Which sets of cards to try on one node, best-linked first."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import comb

from app.devices.cards import Card, Inventory, Links, Use

_MOST_SETS = 2000


def card_sets(
    inventory: Inventory,
    uses: Sequence[Use],
    fitting: Sequence[int],
    packing: Callable[[int], tuple[float, ...]],
    size: int,
    *,
    one_numa: bool,
) -> Iterator[Sequence[int]]:
    """Sets of `size` positions from `fitting`. `packing` ranks single cards, lowest first."""
    links = inventory.links
    free = [at for at, use in enumerate(uses) if not use.slots and inventory.cards[at].usable]
    if links and size == 1:  # among cards that pack alike, the one that a larger pod would miss least
        ordered = sorted(fitting, key=lambda at: (packing(at), _ties(links, [at], free)))
    else:
        ordered = sorted(fitting, key=packing)
    pools = [ordered]
    if one_numa and size > 1:
        domains = dict.fromkeys(inventory.cards[at].numa for at in ordered)
        pools = [[at for at in ordered if inventory.cards[at].numa == numa] for numa in domains]
    if not links or size == 1:
        return (chosen for pool in pools for chosen in combinations(pool, size))

    def rank(chosen: Sequence[int]) -> tuple[object, ...]:
        return (-_within(links, chosen), sorted(map(packing, chosen)), _ties(links, chosen, free))

    return iter(sorted((chosen for pool in pools for chosen in _candidates(links, pool, size)), key=rank))


def pair_sets(cards: Sequence[Card], ordered: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    """Sets of `size` positions from `ordered` that are made of whole pairs, the earliest first."""
    halves: dict[int | None, list[int]] = {}
    for at in ordered:
        halves.setdefault(cards[at].pair, []).append(at)
    pairs = [sorted(both) for pair, both in halves.items() if pair is not None and len(both) == 2]
    sets = combinations(pairs, size // 2) if size % 2 == 0 and size <= len(ordered) else ()
    return ([at for pair in chosen for at in pair] for chosen in sets)


def best_link(links: Links, fitting: Sequence[int], size: int) -> float:
    """The mean score between two cards of the best set."""
    sets = _candidates(links, fitting, size) if 1 < size <= len(fitting) else ()
    return max((_within(links, chosen) / (size * (size - 1)) for chosen in sets), default=0)


def _within(links: Links, chosen: Sequence[int]) -> int:
    return sum(links[a][b] + links[b][a] for a, b in combinations(chosen, 2))


def _candidates(links: Links, pool: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    if comb(len(pool), size) <= _MOST_SETS:
        return combinations(pool, size)
    return (
        [at, *sorted((b for b in pool if b != at), key=lambda b: -links[at][b])[: size - 1]] for at in pool
    )


def _ties(links: Links, chosen: Sequence[int], free: Sequence[int]) -> tuple[int, int]:
    """The links between free cards that taking `chosen` would cut: the best one, and all."""
    cut = [links[a][b] for a in chosen if a in free for b in free if b not in chosen]
    return max(cut, default=0), sum(cut)
