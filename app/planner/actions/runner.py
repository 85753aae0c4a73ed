"""Runs a long search a slice at a time, so that the verbs are answered meanwhile."""

from collections.abc import Iterator
from math import inf

from app.planner.view import View

SLICE = 400  # pauses, in one step
_REST_PER_PAUSE = 0.002
_TOO_LITTLE_TO_COUNT = 32


class Runner:
    """Work is counted in pauses rather than timed, so that the same history gives the same decisions."""

    def __init__(self, view: View, longest_rest: float = 0) -> None:
        self._view, self._longest_rest = view, longest_rest
        self._running: Iterator[None] | None = None
        self.work = 0  # of the search that runs, or ran last
        self._unpaused = 0
        self.rests_until = -inf  # the next should not start before

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def start(self, search: Iterator[None]) -> None:
        self._running, self.work, self._unpaused = search, 0, 0

    def count(self, pauses: int) -> None:
        """For work that was done in one piece. The rest after the search must be in proportion to it too."""
        self._unpaused += pauses

    def abandon(self) -> None:
        self._running = None

    def run(self, pauses: float = inf) -> Iterator[None]:
        """To the end of the search, or for so many pauses. Several callers may take turns."""
        search, until = self._running, self.work + pauses
        while search is not None and self._running is search and self.work < until:
            self._running = None  # a search that raises is not resumed
            if next(search, self) is self:
                work = self.work + max(self._unpaused - _TOO_LITTLE_TO_COUNT, 0)
                if work > self._view.settings.rest_from:
                    self.rests_until = self._view.now + min(work * _REST_PER_PAUSE, self._longest_rest)
                return
            self._running, self.work = search, self.work + 1
            yield
