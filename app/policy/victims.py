"""The cheapest pods to remove from one node so that another really fits, down to the card."""

from collections.abc import Collection, Sequence
from itertools import combinations
from math import comb

from app.ledger.book import Book
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.policy.fit import misfit

_MOST_COMBINATIONS = 300


def price(victims: Collection[Task]) -> tuple[float, int, int, float]:
    """Lowest priority, then fewest, then youngest."""
    priorities = [victim.pod.priority for victim in victims]
    age = -sum(victim.pod.created for victim in victims)
    return (max(priorities, default=float("-inf")), len(victims), sum(priorities), age)


def cheapest_victims(
    shape: Shape, book: Book, candidates: Sequence[Task], gone: Collection[str]
) -> list[Task] | None:
    """Whom to remove besides `gone`, or None if even all `candidates` would not do."""
    if misfit(shape, book.room_without(gone)) is None:
        return []
    for ceiling in sorted({task.pod.priority for task in candidates}):
        allowed = [task for task in candidates if task.pod.priority <= ceiling]
        cleared = book.room_without({*gone, *(task.uid for task in allowed)})
        if misfit(shape, cleared) is None:
            return _fewest(shape, cleared, allowed, _reprieve(shape, cleared, allowed))
    return None


def _reprieve(shape: Shape, room: Room, removed: Sequence[Task]) -> list[Task]:
    """Puts back all that can stay. Small pods go first, which leaves few, large victims."""

    def size(task: Task) -> list[int]:
        return [task.shape.request.get(name, 0) for name in (*shape.wish.resources, *shape.request)]

    victims = []
    for task in sorted(removed, key=lambda t: (size(t), -t.pod.priority, t.pod.created)):
        with_it = room.plus([task])
        if misfit(shape, with_it):
            victims.append(task)
        else:
            room = with_it
    return victims


def _fewest(shape: Shape, cleared: Room, removed: Sequence[Task], known: list[Task]) -> list[Task]:
    """Reprieving can miss the best set, so small cases are searched in full."""
    for count in range(1, len(known) + 1):
        if comb(len(removed), count) > _MOST_COMBINATIONS:
            break
        for victims in sorted(combinations(removed, count), key=price):
            if price(victims) >= price(known):
                break
            leaving = {victim.uid for victim in victims}
            if misfit(shape, cleared.plus(task for task in removed if task.uid not in leaving)) is None:
                return list(victims)
    return known
