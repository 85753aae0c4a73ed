"""Writes that can wait. They go at a steady rate, and no namespace can hold up another's."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from math import inf

from app.service.background import Background

Write = Callable[[], Awaitable[None]]


class Outbox:
    def __init__(self, per_second: float, burst: int) -> None:
        self._interval, self._burst = 1 / per_second, burst
        self._lines: dict[str, deque[Write]] = {}  # by namespace; the first has the next turn
        self._busy: set[str] = set()  # one at a time in each, since it may have a slow webhook
        self._changed, self._background = asyncio.Event(), Background()

    def replace(self, writes: Iterable[tuple[str, Write]]) -> None:
        """All that is due now, each with its namespace, in place of what has not been sent yet."""
        lines: dict[str, deque[Write]] = {namespace: deque() for namespace in self._lines}
        for namespace, write in writes:
            lines.setdefault(namespace, deque()).append(write)
        self._lines = {namespace: line for namespace, line in lines.items() if line}
        self._changed.set()

    async def run(self) -> None:
        next_at = -inf
        while True:
            await asyncio.sleep(max(next_at - time.monotonic(), 0))
            while (namespace := next((each for each in self._lines if each not in self._busy), None)) is None:
                self._changed.clear()
                await self._changed.wait()
            line = self._lines.pop(namespace)
            self._busy.add(namespace)
            self._background.start(self._send(namespace, line.popleft()))
            if line:
                self._lines[namespace] = line
            next_at = max(next_at, time.monotonic() - self._burst * self._interval) + self._interval

    async def _send(self, namespace: str, write: Write) -> None:
        try:
            await write()
        finally:
            self._busy.remove(namespace)
            self._changed.set()
