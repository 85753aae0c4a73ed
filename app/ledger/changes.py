from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_KEPT = 16_384


class ChangeLog(Generic[K]):
    """The names of the nodes or jobs that changed, in order, so that a cache redoes those alone."""

    def __init__(self) -> None:
        self.position = 0
        self._names: list[K] = []

    def note(self, name: K) -> None:
        self.position += 1
        self._names.append(name)
        if len(self._names) > 2 * _KEPT:
            del self._names[:_KEPT]

    def since(self, position: int | None) -> Collection[K] | None:
        """Each name once, in order. None if the log no longer reaches back that far."""
        if position is None or (count := self.position - position) > len(self._names):
            return None
        return dict.fromkeys(self._names[-count:]) if count else ()
