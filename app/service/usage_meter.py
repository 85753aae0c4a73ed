"""Adds up what each queue's own pods use over time, so that a job between two scrapes still counts."""

import asyncio
from collections.abc import Callable

from app.model.quantity import PODS
from app.planner.scheduler import Scheduler
from app.quota.charges import in_units
from app.service.clock import now
from app.service.pacing import paced

_EVERY = 1
_KEPT_FOR = 600  # after its queue or pool has gone, so that the last of it is scraped

Key = tuple[str, str, str]  # queue, pool and resource


class UsageMeter:
    def __init__(self, scheduler: Scheduler, unready: Callable[[], str]) -> None:
        self._scheduler, self._unready = scheduler, unready
        self.totals: dict[Key, float] = {}
        self._last_used: dict[Key, float] = {}

    async def run(self) -> None:
        last = now()
        while True:
            await asyncio.sleep(_EVERY)
            previous, last = last, now()
            if not self._unready():  # a stale cache would charge for pods that have ended
                await self._add(last - previous, last)

    async def _add(self, seconds: float, at: float) -> None:
        ask, queues = self._scheduler.ask, self._scheduler.ledger.catalog.queues
        offered = {pool: set(ask.offered(pool)) - {PODS} for pool in ask.pools}
        async for queue in paced(list(queues)):
            for pool, resources in offered.items():
                for resource, milli in ask.claimed(queue, pool).items():
                    if resource in resources:
                        key = (queue, pool, resource)
                        self.totals[key] = self.totals.get(key, 0) + in_units(milli) * seconds
                        self._last_used[key] = at
        async for key in paced(list(self.totals)):
            if at - self._last_used[key] > _KEPT_FOR and not (key[0] in queues and key[1] in offered):
                del self.totals[key], self._last_used[key]
