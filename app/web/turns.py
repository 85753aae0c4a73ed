"""Keeps the bodies that may be costly from holding up other calls, however many come at once."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

_THREAD = ThreadPoolExecutor(1, "bodies")  # one, so that their memory does not add up
_REST = 0.1  # of the time that a turn took. A call needs several rounds of the event loop, so one is no rest.


async def take_turn() -> None:
    """For what the caller does until it next waits. Turns come one by one, with a rest for other calls."""
    loop = asyncio.get_running_loop()
    await (turnstile := _turnstile(loop)).acquire()
    began = time.monotonic()
    loop.call_soon(lambda: loop.call_later((time.monotonic() - began) * _REST, turnstile.release))


async def in_the_thread(work: Callable[[], T]) -> T:
    result = await asyncio.get_running_loop().run_in_executor(_THREAD, work)
    await take_turn()
    return result


@lru_cache(maxsize=1)
def _turnstile(_loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
