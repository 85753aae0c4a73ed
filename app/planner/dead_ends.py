"""Searches that led nowhere, so that a long line of like jobs costs one search and not one each."""

from collections.abc import Hashable
from math import ceil, floor, log2

from cachetools import LRUCache

from app.planner.timers import Timers

_SHORT = 300  # pauses; a search that takes no more is at first repeated whenever anything has changed
_REST_PER_PAUSE = 0.004
_TRIVIAL = 10  # pauses
_OF_THE_STREAK, _LONGEST_REST = 0.02, 900  # one that has failed for an hour rests for a minute or two
_MOST_STREAKS = 4096


class DeadEnds:
    def __init__(self) -> None:
        self._cluster: object = None
        self._here: set[Hashable] = set()  # in the cluster as it still is
        self.resting: Timers[Hashable] = Timers()  # long ones, which wait even if it changes
        self._failing_since: LRUCache[Hashable, tuple[float, float]] = LRUCache(_MOST_STREAKS)  # and until

    def __contains__(self, search: Hashable) -> bool:
        return search in self._here or search in self.resting

    def add(self, search: Hashable, pauses: int, now: float, *, is_urgent: bool = True) -> None:
        """One that is not urgent rests even if it was quick."""
        self._here.add(search)
        rest = pauses * _REST_PER_PAUSE if pauses > _SHORT else 0
        if pauses > _TRIVIAL or not is_urgent:
            since, last = self._failing_since.get(search, (now, now))
            since = since if now - last < 4 * _LONGEST_REST else now
            self._failing_since[search] = (since, now)
            rest = max(rest, min((now - since) * _OF_THE_STREAK, _LONGEST_REST))
        if rest >= 1 or pauses > _SHORT:
            # On a common beat, so that many that rest alike come due in one round.
            beat = 2 ** floor(log2(rest))
            self.resting.start(search, ceil((now + rest) / beat) * beat)

    def discard(self, search: Hashable) -> None:
        self._here.discard(search)
        self.resting.cancel(search)
        self._failing_since.pop(search, (0, 0))

    def follow(self, cluster: object, now: float) -> bool:
        """Whether `cluster`, a stamp of its state, has changed."""
        self._here.difference_update(self.resting.expire(now))
        if cluster == self._cluster:
            return False
        self._cluster, self._here = cluster, set()
        return True
