"""Shares the calls in flight, so that those which are slow wait only for each other.

An admission webhook slows one kind of call, often in one namespace. Each such kind is a lane.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

_WIDTH = 64  # calls in flight for a lane that is alone; more gain nothing from an API server


class Lane(NamedTuple):
    method: str
    namespace: str
    resource: str
    subresource: str


def lane_of(method: str, path: str) -> Lane:
    parts = path.partition("?")[0].split("/")
    parts = parts[3:] if path.startswith("/api/") else parts[4:]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        _, namespace, *parts = parts
    return Lane(method, namespace, "/".join(parts[:1]), "/".join(parts[2:]))


@dataclass
class _Traffic:
    calls: int = 0  # in flight or waiting
    in_flight: int = 0
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    may_go_on: asyncio.Event = field(default_factory=asyncio.Event)


class Lanes:
    """Each busy lane has an equal share of the width, and at least one call, whatever the others hold."""

    def __init__(self) -> None:
        self._busy: dict[Lane, _Traffic] = {}

    @contextlib.asynccontextmanager
    async def turn(self, lane: Lane) -> AsyncIterator[bool]:
        """Yields whether the call had to wait."""
        traffic = self._busy.get(lane) or self._busy.setdefault(lane, _Traffic())
        traffic.calls += 1
        waited = traffic.line.locked() or traffic.calls > self._share()
        try:
            async with traffic.line:
                while traffic.in_flight >= self._share():
                    traffic.may_go_on.clear()
                    await traffic.may_go_on.wait()
                traffic.in_flight += 1
            try:
                yield waited
            finally:
                traffic.in_flight -= 1
                traffic.may_go_on.set()
        finally:
            traffic.calls -= 1
            if not traffic.calls:
                del self._busy[lane]
                for other in self._busy.values():  # their shares have grown
                    other.may_go_on.set()

    def _share(self) -> int:
        return max(_WIDTH // len(self._busy), 1)
