"""Searches that led nowhere, so that a long line of like jobs costs one search and not one each."""

from collections.abc import Hashable

from app.planner.timers import Timers

_SHORT = 300  # pauses; a search that takes no more is repeated whenever anything has changed
_REST_PER_PAUSE = 0.004


class DeadEnds:
    def __init__(self) -> None:
        self._cluster: object = None
        self._here: set[Hashable] = set()  # in the cluster as it still is
        self.resting: Timers[Hashable] = Timers()  # long ones, which wait even if it changes

    def __contains__(self, search: Hashable) -> bool:
        return search in self._here or search in self.resting

    def add(self, search: Hashable, pauses: int, now: float) -> None:
        self._here.add(search)
        if pauses > _SHORT:
            self.resting.start(search, now + pauses * _REST_PER_PAUSE)

    def discard(self, search: Hashable) -> None:
        self._here.discard(search)
        self.resting.cancel(search)

    def follow(self, cluster: object, now: float) -> bool:
        """Whether `cluster`, a stamp of its state, has changed."""
        self._here.difference_update(self.resting.expire(now))
        if cluster == self._cluster:
            return False
        self._cluster, self._here = cluster, set()
        return True
