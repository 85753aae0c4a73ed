"""An index of the waiting pods, so that finding those that fit a node costs as much for thousands as for one.

A set of them is an integer. It has a bit for each entry, which stands for the like pods of one workload.
Within a queue, the lowest bit goes first.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from math import inf
from operator import or_
from typing import TypeVar

from app.planner.forecast.scene import Cap, Scene
from app.planner.search.pauses import Search

K = TypeVar("K", bound=Hashable)

ROUNDING = 1e-6  # three thirds of a card must fit on it


class Scale:
    """The entries by one amount, such as their CPU."""

    def __init__(self, by_amount: dict[float, int]) -> None:
        self._steps = sorted(by_amount)
        self._sets = [0, *accumulate(map(by_amount.__getitem__, self._steps), or_)]

    def at_most(self, amount: float) -> int:
        return self._sets[bisect_right(self._steps, amount)]


class Line:
    def __init__(self, scene: Scene) -> None:
        """`index` must follow."""
        self._scene = scene
        self.waiter_of = [number for number, waiter in enumerate(scene.waiters) for _ in waiter.pods]
        self.first_entry = [0, *accumulate(len(waiter.pods) for waiter in scene.waiters)]
        self.everyone = (1 << len(self.waiter_of)) - 1

    def index(self) -> Search[None]:
        scene = self._scene
        waiters = [scene.waiters[number] for number in self.waiter_of]
        pods = [each for waiter in scene.waiters for each in waiter.pods]
        self.of_queue = yield from _sets(waiter.traits.queue for waiter in waiters)
        self.queues = frozenset(self.of_queue)
        self._alike = yield from _sets(waiters)
        self._groups = (yield from _sets(waiter.traits.is_group for waiter in waiters))[True]
        self._clearances = Scale((yield from _sets(waiter.clearance for waiter in waiters)))
        self.limits = Scale((yield from _sets(waiter.traits.limit or inf for waiter in waiters)))
        self._amounts: list[Scale] = []
        self._totals: list[Scale] = []
        for at in range(len(pods[0].need.amounts)):
            # A deficit blocks only those that ask for the resource.
            self._amounts.append(Scale((yield from _sets(each.need.amounts[at] or -inf for each in pods))))
            if scene.caps:
                totals = (sum(p.need.amounts[at] * p.number for p in w.pods) or -inf for w in waiters)
                self._totals.append(Scale((yield from _sets(totals))))
        self._parts: list[tuple[int, Scale]] = []
        for cards in sorted({each.need.cards for each in pods} - {0}):
            parts = (each.need.part if each.need.cards == cards else -inf for each in pods)
            self._parts.append((cards, Scale((yield from _sets(parts)))))
        of_kind, by_suits = (yield from _sets(each.kind for each in pods)), {}
        for suits in {node.suits for node in scene.nodes}:
            by_suits[suits] = sum(of_kind[kind] for kind in suits)
            yield
        self.suited = [by_suits[node.suits] for node in scene.nodes]
        self.under: dict[Cap, int] = {}
        for cap in scene.caps:
            self.under[cap] = sum(self.of_queue[queue] for queue in cap.queues)
            yield

    def entries_of(self, waiter: int) -> int:
        return (1 << self.first_entry[waiter + 1]) - (1 << self.first_entry[waiter])

    def like(self, waiter: int) -> int:
        """Those that cannot start if it cannot."""
        return self._alike[self._scene.waiters[waiter]]

    def first(self, entries: int) -> int:
        """The number of the waiter."""
        return self.waiter_of[(entries & -entries).bit_length() - 1]

    def fitting(self, entries: int, idle: Sequence[int], cards: Sequence[float]) -> int:
        """Those of which one pod fits in that room."""
        for scale, amount in zip(self._amounts, idle, strict=True):
            entries &= scale.at_most(amount)
        if cards and entries:
            most_idle = sorted(cards, reverse=True)
            for number, scale in self._parts:
                entries &= scale.at_most(most_idle[number - 1] + ROUNDING if number <= len(cards) else 0)
        return entries

    def allowed(self, window: tuple[float, float], now: float) -> int:
        """Those that may start on a node with this window."""
        start, end = window
        return self.everyone if now >= end else self._clearances.at_most(start - now)

    def not_asking(self, resource: int) -> int:
        return self._amounts[resource].at_most(0)

    def blocked(self, cap: Cap, left: int) -> int:
        if cap.resource is None:
            return self.under[cap] & self._groups if left < 1 else 0
        return self.under[cap] & ~self._totals[cap.resource].at_most(left)


def _sets(keys: Iterable[K]) -> Search[dict[K, int]]:
    """The entries that have each key."""
    sets = defaultdict[K, int](int)
    for entry, key in enumerate(keys):
        sets[key] |= 1 << entry
        if entry % 256 == 255:
            yield
    return sets
