"""Sharing of equal values: 150,000 pods have only a few hundred distinct requests."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")

Json = dict[str, Any]


class Frozen(dict[str, V]):
    """A dict that nobody changes once it is built, and that can therefore be a key."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@lru_cache(maxsize=16_384, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def shared(value: T) -> T:
    """An equal value that is already in memory, if there is one."""
    return cast(T, _first_seen(value))
