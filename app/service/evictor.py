"""Carries out the planner's evictions, through the Eviction API, so that disruption budgets hold."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.policy.batch.preemption import Cause, Eviction, Victim
from app.policy.engine import Engine
from app.report.words import some
from app.service.authority import Authority
from app.service.background import Background
from app.service.clock import now

log = logging.getLogger(__name__)

_TRIES = 3  # an eviction names the UID, so repeating one is harmless
_MOST_EVENTS = 8  # for the members of a preempting gang


class Evictor:
    def __init__(self, pods: Pods, engine: Engine, authority: Authority) -> None:
        self._pods, self._engine, self._authority = pods, engine, authority
        self._work = Background()
        self.on_eviction: Callable[[Cause], None] = lambda _: None

    def tick(self) -> None:
        while orders := self._engine.preemption.orders:
            self._work.start(self._carry_out(orders.popleft()))

    async def _carry_out(self, order: Eviction) -> None:
        # Half of a set of victims would lose their pods for nothing.
        failures = await self._evict_all(order.victims, dry_run=True) if len(order.victims) > 1 else {}
        evicted: list[Victim] = []
        if await self._authority.confirm() or not self._engine.preemption.is_still_wanted(order):
            self._engine.preemption.abandon(order)
            return
        if not failures:
            failures = await self._evict_all(order.victims, dry_run=False)
            evicted = [victim for victim in order.victims if victim.task.uid not in failures]
        if len(evicted) < len(order.victims):
            refused = [uid for uid, error in failures.items() if isinstance(error, Rejected)]
            self._engine.preemption.failed(order, refused, [victim.task.uid for victim in evicted], now())
            log.warning("eviction abandoned", extra={"errors": sorted(set(map(str, failures.values())))})
        for task, cause, why in evicted:
            self.on_eviction(cause)
            log.info("evicted", extra={"pod": task.pod.key, "node": task.node, "cause": cause, "why": why})
            self._work.start(self._pods.record_event(task.pod, "Preempted", f"Evicted by Berth: {why}."))
        names = some([victim.task.pod.key for victim in evicted])
        for seat in order.preemptors[:_MOST_EVENTS] if evicted else ():
            message = f"Berth evicted {names} to make room on {seat.node}: {evicted[0].why}."
            self._work.start(self._pods.record_event(seat.pod, "Preempting", message))

    async def _evict_all(self, victims: Sequence[Victim], *, dry_run: bool) -> dict[str, KubeError]:
        errors = await asyncio.gather(*(self._evict(victim, dry_run) for victim in victims))
        return {victim.task.uid: error for victim, error in zip(victims, errors, strict=True) if error}

    async def _evict(self, victim: Victim, dry_run: bool) -> KubeError | None:
        failure: KubeError | None = None
        for _ in range(_TRIES):
            try:
                await self._pods.evict(victim.task.pod, dry_run=dry_run)
            except KubeError as error:
                if isinstance(error, Rejected) and error.status < 500:
                    return error
                failure = error
            else:
                return None
        return failure
