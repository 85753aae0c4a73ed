"""Runs `Scheduler.step` whenever it has work, and carries out its effects."""

import asyncio
import contextlib
from collections.abc import Awaitable

from app.kube.pods import Pods
from app.planner.scheduler import Evict, Outcome, Scheduler, Ungate, Wake
from app.service.authority import Authority
from app.service.background import Background
from app.service.barrier import Barrier
from app.service.clock import now
from app.service.evictor import Evictor
from app.service.pacing import paced, run_paced
from app.service.waker import ungate, wake

_TICK = 0.05  # the informers do not announce what they bring
_LONGEST_LEAD = 0.1


class Stepper:
    def __init__(
        self, scheduler: Scheduler, pods: Pods, authority: Authority, evictor: Evictor, barrier: Barrier
    ) -> None:
        self._scheduler, self._pods, self._authority = scheduler, pods, authority
        self._evictor, self._barrier = evictor, barrier
        self._effects = Background()
        self._poked, self._patched = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        scheduler, kept_time_at = self._scheduler, 0.0
        while True:
            self._poked.clear()
            if self._authority.refusal():
                scheduler.drop_plans()  # by the time that we act again, they would rest on an old view
            else:
                await self._step()
            self._barrier.release_decided()
            if now() - kept_time_at >= _TICK and not self._authority.cache.unready():
                kept_time_at = now()
                await run_paced(scheduler.keep_time(now()))
            if scheduler.is_searching:
                await asyncio.sleep(0)
            else:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TICK):
                        await self._poked.wait()

    async def stay_ahead(self) -> None:
        """For filter. The scheduler takes its next pod as soon as we answer, nominated or not."""
        if self._scheduler.has_wakes:
            self._poked.set()
        if not self._scheduler.is_behind:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_LEAD):
                while self._scheduler.is_behind:
                    self._patched.clear()
                    self._poked.set()
                    await self._patched.wait()

    async def _step(self) -> None:
        async for effect in paced(self._scheduler.step(now())):
            if isinstance(effect, Wake):
                self._effects.start(self._report(effect, wake(self._pods, effect)))
            elif isinstance(effect, Ungate):
                self._effects.start(self._report(effect, self._ungate(effect)))
            elif isinstance(effect, Evict):
                self._effects.start(self._report(effect, self._evict(effect)))
        if not self._scheduler.is_behind:
            self._patched.set()

    async def _ungate(self, effect: Ungate) -> Outcome:
        if why := self._scheduler.ledger.blind_spots.against_starting(effect.task):
            return Outcome(why)
        return await ungate(self._pods, effect)

    async def _evict(self, order: Evict) -> Outcome:
        if why := self._scheduler.ledger.blind_spots.against_evicting():
            return Outcome(f"nobody is evicted while {why}")
        return await self._evictor.carry_out(order)

    async def _report(self, effect: Wake | Ungate | Evict, work: Awaitable[Outcome]) -> None:
        outcome = Outcome("Berth failed")
        try:
            outcome = await work
        finally:
            self._scheduler.done(effect, outcome, now())
            self._patched.set()
            if self._scheduler.has_wakes:
                self._poked.set()
