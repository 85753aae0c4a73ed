"""A search is a generator that yields wherever its caller may pause it, and returns its result."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Search = Generator[None, None, T]

_MOST_PAUSES = 400


def finish(search: Search[T]) -> T:
    """Runs it without a pause."""
    while True:
        try:
            next(search)
        except StopIteration as stop:
            result: T = stop.value
            return result


def finish_or(search: Search[T], otherwise: T) -> T:
    """The same, but a search that would hold up the caller for long is given up."""
    try:
        for _ in range(_MOST_PAUSES):
            next(search)
    except StopIteration as stop:
        result: T = stop.value
        return result
    return otherwise
