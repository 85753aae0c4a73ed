"""A search is a generator that yields wherever its caller may pause it, and returns its result."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Search = Generator[None, None, T]


def finish(search: Search[T]) -> T:
    """Runs it without a pause."""
    while True:
        try:
            next(search)
        except StopIteration as stop:
            result: T = stop.value
            return result
