"""Everything that acts on a live cluster, wired together."""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from app.kube.client import Client
from app.kube.nodes import Nodes
from app.kube.pods import Pods
from app.ledger.reader import Reader
from app.policy.engine import Engine
from app.service.authority import Authority
from app.service.binder import Binder
from app.service.cache import Cache
from app.service.clock import now
from app.service.evictor import Evictor
from app.service.leadership import Leadership, LeaseSettings
from app.service.pacing import paced
from app.service.status import StatusWriter
from app.service.waker import Waker

log = logging.getLogger(__name__)

_TICK = 0.05
_NODES_AT_ONCE = 32
_ROUND_EVERY, _LONGEST_REST = 0.2, 2
_REST = 20  # times as long as the last round took


class RuntimeSettings(NamedTuple):
    stale_after: float
    request_timeout: float
    most_binds: int
    read_only: bool
    lease: LeaseSettings | None


class Runtime:
    def __init__(self, client: Client, engine: Engine, reader: Reader, settings: RuntimeSettings) -> None:
        self._engine = engine
        pods = Pods(client)
        self.cache = Cache(client, engine.ledger, reader, settings.stale_after)
        self.leadership = settings.lease and Leadership(client, settings.lease, settings.stale_after)
        self.authority = Authority(self.cache, self.leadership, settings.read_only)
        self.binder = Binder(pods, Nodes(client), engine, reader, self.authority, settings.most_binds)
        self.evictor = Evictor(pods, engine, self.authority)
        self._waker = Waker(pods, engine)
        self._status = StatusWriter(client, engine, self.authority)

    async def run(self) -> None:
        """Ends only by failing: a process whose informer has died must not go on answering."""
        async with asyncio.TaskGroup() as group:
            for informer in self.cache.informers.values():
                group.create_task(informer.run())
            if self.leadership:
                group.create_task(self.leadership.informer.run())
            await self._warm_up()
            if self.leadership:
                group.create_task(self.leadership.run(self.cache.catch_up))
            for loop in (self._keep_time, self._make_room, self._status.run):
                group.create_task(self._persist(loop))

    async def _persist(self, loop: Callable[[], Awaitable[None]]) -> None:
        """A fault in planning must not stop binds. Holds can always be dropped, as they are by a restart."""
        while True:
            try:
                await loop()
            except Exception:
                log.exception("planning failed, so all holds are dropped")
                self._engine.drop_holds()
                await asyncio.sleep(_LONGEST_REST)

    async def _warm_up(self) -> None:
        started = now()
        while self.cache.unready():
            await asyncio.sleep(_TICK)
        ledger = self._engine.ledger
        async for state in paced(list(ledger.managed())):
            _ = state.offer and state.room.likeness  # now, rather than in the first filter call
        while not self._engine.parts.usage.catch_up(_NODES_AT_ONCE):
            await asyncio.sleep(0)
        self._engine.placer.prepare()
        gc.freeze()  # or every full collection would stall the verbs to walk the whole cluster
        log.info(
            "synced",
            extra={
                "nodes": len(ledger.nodes),
                "pods": len(ledger.tasks),
                "seconds": round(now() - started, 2),
            },
        )

    async def _keep_time(self) -> None:
        engine = self._engine
        while True:
            if self.authority.refusal():
                engine.drop_holds()  # by the time that we act again, they would rest on an old view
            else:
                engine.planner.expire(now())
                engine.planner.plan_if_due(now())
                self._waker.tick()
            if not self.cache.unready():
                engine.ledger.mark_unserved(now(), engine.settings.handover_timeout)
                engine.placer.prepare()
                engine.parts.usage.catch_up(_NODES_AT_ONCE)
            await asyncio.sleep(_TICK)

    async def _make_room(self) -> None:
        while True:
            started = time.monotonic()
            async for _ in paced(() if self.authority.refusal() else self._engine.rounds.run(now)):
                if self.authority.refusal():
                    break
                self.evictor.tick()
            self.evictor.tick()
            await asyncio.sleep(min(max(_ROUND_EVERY, (time.monotonic() - started) * _REST), _LONGEST_REST))
