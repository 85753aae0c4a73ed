import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE = 0.001


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Lets the verbs run now and then, so that a person's long question never stalls the scheduler."""
    yield_at = time.monotonic() + _SLICE
    for item in items:
        yield item
        if time.monotonic() > yield_at:
            await asyncio.sleep(0)
            yield_at = time.monotonic() + _SLICE
