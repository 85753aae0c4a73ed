"""Counts that keep no entry for what has fallen to zero."""

from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def tally(counts: dict[T, int], key: T, change: int) -> None:
    if left := counts.get(key, 0) + change:
        counts[key] = left
    else:
        del counts[key]


def tally_in(counts: dict[K, dict[T, int]], outer: K, key: T, change: int) -> None:
    tally(counts.setdefault(outer, {}), key, change)
    if not counts[outer]:
        del counts[outer]
