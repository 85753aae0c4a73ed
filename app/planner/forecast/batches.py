from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_batches(items: Iterable[T], size: int = 128) -> Iterator[list[T]]:
    """For work that takes microseconds for each, and so should pause only now and then."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
