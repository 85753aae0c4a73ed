"""Everything that acts on a live cluster, wired together."""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from app.kube.client import Client
from app.kube.events import Events
from app.kube.nodes import Nodes
from app.kube.pods import Pods
from app.kube.resource_claims import ResourceClaims
from app.ledger.job import Job
from app.ledger.reader import Reader
from app.planner.scheduler import Scheduler
from app.service.allocations import Allocations
from app.service.announcer import Announcer
from app.service.authority import Authority
from app.service.binder import Binder
from app.service.cache import Cache
from app.service.clock import CLOCK, fail_if_set_back, now
from app.service.evictor import Evictor
from app.service.forecaster import keep_forecasting
from app.service.half_binds import HalfBinds
from app.service.heap import keep_trimming
from app.service.leadership import Leadership, LeaseSettings
from app.service.left_overs import LeftOvers
from app.service.limit_claims import LimitClaims
from app.service.pacing import run_paced
from app.service.readiness import Readiness
from app.service.status import StatusWriter
from app.service.stepper import Stepper
from app.service.time_warnings import TimeWarnings
from app.service.usage_meter import UsageMeter

log = logging.getLogger(__name__)

_TICK = 0.05
_REST_AFTER_FAILURE = 2
# A verb waits for a garbage collection, at about half a millisecond for each thousand objects.
_SMALL_COLLECTIONS = (5000, 1, 500)


class RuntimeSettings(NamedTuple):
    stale_after: float
    request_timeout: float
    most_binds: int
    read_only: bool
    lease: LeaseSettings | None
    device_timeout: float


class Runtime:
    def __init__(
        self, client: Client, scheduler: Scheduler, reader: Reader, settings: RuntimeSettings
    ) -> None:
        self._scheduler = scheduler
        scheduler.contain_faults(_log_fault)
        client.on_date = CLOCK.observe
        self.pods = pods = Pods(client)
        self.cache = Cache(client, scheduler.ledger, reader, settings.stale_after)
        self.leadership = settings.lease and Leadership(client, settings.lease, settings.stale_after)
        self.authority = Authority(self.cache, self.leadership, settings.read_only)
        readiness = Readiness(scheduler.ledger, self.authority, settings.device_timeout)
        resource_claims = ResourceClaims(client)
        self._limit_claims = LimitClaims(resource_claims, pods, scheduler.ledger, self.cache.signals)
        allocations = Allocations(
            resource_claims, scheduler.ledger, self.authority, readiness, self._limit_claims
        )
        self._half_binds = HalfBinds(allocations, pods, scheduler.ledger, self.authority)
        self._left_overs = LeftOvers(allocations, pods, scheduler.ledger, self.authority)
        self.binder = Binder(
            pods, Nodes(client), scheduler, reader, self.authority, allocations, settings.most_binds
        )
        self.announcer = Announcer(Events(client), scheduler, self.authority)
        self._time_warnings = TimeWarnings(Events(client), scheduler.ledger, self.authority)
        self.evictor = Evictor(pods, scheduler, self.authority, allocations, self.announcer)
        self.stepper = Stepper(scheduler, pods, self.authority, self.evictor, self.binder.barrier)
        self.usage = UsageMeter(scheduler, self.cache.unready)
        self._status = StatusWriter(client, scheduler, self.authority)

    async def run(self) -> None:
        """Ends only by failing: a process whose informer has died must not go on answering."""
        async with asyncio.TaskGroup() as group:
            for informer in self.cache.informers.values():
                group.create_task(informer.run())
            group.create_task(self.cache.run())
            group.create_task(self.cache.follow_release())
            if self.leadership:
                group.create_task(self.leadership.informer.run())
            await self._warm_up()
            group.create_task(fail_if_set_back())
            group.create_task(keep_trimming())
            if self.leadership:
                group.create_task(self.leadership.run(self.cache.catch_up))
            # For a fault that is no one job's. Holds can always be dropped, as they are by a restart.
            failed = "planning failed, so all holds are dropped"
            group.create_task(_persist(self.stepper.run, failed, self._scheduler.drop_plans))
            group.create_task(_persist(self._status.run, "writing statuses failed"))
            group.create_task(_persist(self.announcer.run, "writing Events failed"))
            group.create_task(_persist(self._time_warnings.run, "warning of time limits failed"))
            group.create_task(_persist(self.usage.run, "measuring usage failed"))
            forecasting = partial(keep_forecasting, self._scheduler, self.cache.unready)
            group.create_task(_persist(forecasting, "forecasting failed"))
            group.create_task(_persist(self._half_binds.run, "undoing allocations failed"))
            group.create_task(_persist(self._limit_claims.run, "checking a denial failed"))
            group.create_task(_persist(self._left_overs.run, "deleting ResourceClaims failed"))

    async def _warm_up(self) -> None:
        started = time.monotonic()
        while self.cache.unready():
            await asyncio.sleep(_TICK)
        ledger = self._scheduler.ledger
        await run_paced(self._scheduler.keep_time(now()))
        gc.freeze()  # or every full collection would stall the verbs to walk the whole cluster
        gc.set_threshold(*_SMALL_COLLECTIONS)
        log.info(
            "synced",
            extra={
                "nodes": len(ledger.nodes),
                "pods": len(ledger.tasks),
                "seconds": round(time.monotonic() - started, 2),
            },
        )


async def _persist(
    loop: Callable[[], Awaitable[None]], failed: str, recover: Callable[[], object] = tuple
) -> None:
    """A fault in one of the loops must not stop binds."""
    while True:
        try:
            await loop()
        except Exception:
            log.exception(failed)
            recover()
            await asyncio.sleep(_REST_AFTER_FAILURE)


def _log_fault(job: Job, error: Exception) -> None:
    log.error("planning a job failed, so it is set aside", exc_info=error, extra={"job": job.name})
