from collections.abc import Hashable
from math import inf
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Timers(Generic[K]):
    """Keys that each run until some time."""

    def __init__(self) -> None:
        self._until: dict[K, float] = {}
        self.next = inf  # none ends earlier

    def __contains__(self, key: object) -> bool:
        return key in self._until

    def end_of(self, key: K) -> float | None:
        return self._until.get(key)

    def start(self, key: K, until: float) -> None:
        self._until[key] = until
        self.next = min(self.next, until)

    def cancel(self, key: K) -> None:
        self._until.pop(key, None)

    def expire(self, now: float) -> list[K]:
        if now < self.next:
            return []
        ended = [key for key, until in self._until.items() if until <= now]
        for key in ended:
            del self._until[key]
        self.next = min(self._until.values(), default=inf)
        return ended
