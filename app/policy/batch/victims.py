"""The cheapest pods to remove from one node so that another really fits, down to the card."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from math import comb, inf
from typing import NamedTuple, Protocol

from app.ledger.node_state import NodeState
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.placement.fit import misfit

_MOST_COMBINATIONS = 300


class Price(NamedTuple):
    """Lowest priority, then fewest, then youngest."""

    highest_priority: float = -inf
    pods: int = 0
    priorities: float = 0
    age: float = 0
    holds: int = 0


class Terms(Protocol):
    def rank(self, task: Task) -> float:
        """The priority that a victim counts as; minus infinity for a mere hold."""

    def in_full(self, victims: Sequence[Task]) -> list[Task] | None:
        """These victims and all who must go with them; None if they may not go together."""


def price(victims: Collection[Task], terms: Terms) -> Price:
    running = [(rank, task.pod.created) for task in victims if (rank := terms.rank(task)) > -inf]
    ranks = [rank for rank, _ in running]
    age = -sum(created for _, created in running)
    return Price(max(ranks, default=-inf), len(ranks), sum(ranks), age, len(victims) - len(ranks))


def cheapest_victims(
    shape: Shape, state: NodeState, candidates: Sequence[Task], gone: Collection[str], terms: Terms
) -> list[Task] | None:
    """Whom to remove besides `gone`, or None if no permitted choice of `candidates` would do."""
    if misfit(shape, state.room_without(gone)) is None:
        return []
    for ceiling in sorted({terms.rank(task) for task in candidates}):
        allowed = [task for task in candidates if terms.rank(task) <= ceiling]
        cleared = state.room_without({*gone, *(task.uid for task in allowed)})
        if misfit(shape, cleared):
            continue
        if (
            shape.wish.resources
            and misfit(shape, room := cleared.plus(t for t in allowed if not t.shape.wish.resources)) is None
        ):
            cleared, allowed = room, [task for task in allowed if task.shape.wish.resources]
        if best := _best(shape, cleared, allowed, terms):
            return best
    return None


def _best(shape: Shape, cleared: Room, removed: Sequence[Task], terms: Terms) -> list[Task] | None:
    """Reprieving can miss the best set, or find a forbidden one, so small cases are searched in full."""
    greedy = _reprieve(shape, cleared, removed, terms)
    best = terms.in_full(greedy)
    lowest = price(best, terms) if best else Price(inf)
    for floor, victims in _small_sets(removed, terms, len(best) if best else len(removed)):
        if floor >= lowest:
            break
        leaving = {victim.uid for victim in victims}
        fits = misfit(shape, cleared.plus(task for task in removed if task.uid not in leaving)) is None
        if fits and (full := terms.in_full(victims)) and price(full, terms) < lowest:
            best, lowest = full, price(full, terms)
    return best


def _small_sets(tasks: Sequence[Task], terms: Terms, most: int) -> Iterator[tuple[Price, tuple[Task, ...]]]:
    sizes = [
        size for size in range(1, min(most, len(tasks)) + 1) if comb(len(tasks), size) <= _MOST_COMBINATIONS
    ]
    priced = [(price(chosen, terms), chosen) for size in sizes for chosen in combinations(tasks, size)]
    return iter(sorted(priced, key=lambda pair: pair[0]))


def _reprieve(shape: Shape, room: Room, removed: Sequence[Task], terms: Terms) -> list[Task]:
    """Puts back all that can stay: first those who would take others along, then the small."""

    def order(task: Task) -> tuple[object, ...]:
        size = [task.shape.request.get(name, 0) for name in (*shape.wish.resources, *shape.request)]
        alone = len(terms.in_full([task]) or ()) == 1
        return (terms.rank(task) == -inf, alone, size, -terms.rank(task), task.pod.created)

    victims = []
    for task in sorted(removed, key=order):
        with_it = room.plus([task])
        if misfit(shape, with_it):
            victims.append(task)
        else:
            room = with_it
    return victims
