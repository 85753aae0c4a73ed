"""Searches that led nowhere, so that a long line of like jobs costs one search and not one each."""

from collections.abc import Hashable
from math import ceil, floor, log2

from cachetools import LRUCache

from app.planner.plans.timers import Timers

_SHORT = 300  # pauses; a search that takes no more is at first repeated whenever anything has changed
_REST_PER_PAUSE = 0.004
_OF_THE_STREAK, _LONGEST_REST = 0.02, 900  # one that has failed for an hour rests for a minute or two
_MOST_STREAKS = 4096


class DeadEnds:
    def __init__(self) -> None:
        self._cluster: object = None
        self._here: set[Hashable] = set()  # in the cluster as it still is
        self._resting: Timers[Hashable] = Timers()  # these wait even if it changes
        self.put_off: Timers[Hashable] = Timers()  # those of them for which it has
        self._streaks: LRUCache[Hashable, tuple[float, float]] = LRUCache(_MOST_STREAKS)  # since, and until

    def skips(self, search: Hashable) -> bool:
        if search in self._here:
            return True
        if (until := self._resting.end_of(search)) is not None:
            self.put_off.start(search, until)
        return until is not None

    def add(self, search: Hashable, pauses: int, now: float, *, is_urgent: bool = True) -> None:
        """One that is not urgent rests even if it had nothing to look at."""
        self._here.add(search)
        rest = pauses * _REST_PER_PAUSE if pauses > _SHORT else 0
        if pauses or not is_urgent:
            since, last = self._streaks.get(search, (now, now))
            since = since if now - last < 4 * _LONGEST_REST else now
            self._streaks[search] = (since, now)
            rest = max(rest, min((now - since) * _OF_THE_STREAK, _LONGEST_REST))
        if rest >= 1:
            # On a common beat, so that many that rest alike come due in one round.
            beat = 2 ** floor(log2(rest))
            self._resting.start(search, ceil((now + rest) / beat) * beat)

    def discard(self, search: Hashable) -> None:
        self._here.discard(search)
        self._resting.cancel(search)
        self._streaks.pop(search, (0, 0))

    def follow(self, cluster: object, now: float) -> bool:
        """Whether `cluster`, a stamp of its state, has changed."""
        self._resting.expire(now)
        self.put_off.expire(now)
        if cluster == self._cluster:
            return False
        self._cluster, self._here = cluster, set()
        return True
