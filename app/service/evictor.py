"""Carries out the planner's evictions, through the Eviction API, so that disruption budgets hold."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.ledger.records import Task
from app.planner.scheduler import Cause, Evict, Outcome, Scheduler, Victim
from app.report.words import some
from app.service.allocations import Allocations
from app.service.authority import Authority
from app.service.background import Background
from app.service.clock import now
from app.service.eviction_log import Eviction, EvictionLog

log = logging.getLogger(__name__)

_TRIES = 3  # an eviction names the UID, so repeating one is harmless
_MOST_MEMBERS = 8  # of a preempting gang, that get a dry run and an event


class Evictor:
    def __init__(
        self, pods: Pods, scheduler: Scheduler, authority: Authority, allocations: Allocations
    ) -> None:
        self._allocations = allocations
        self._pods, self._scheduler, self._authority = pods, scheduler, authority
        self._work = Background()
        self.recent = EvictionLog()
        self.on_eviction: Callable[[Cause], None] = lambda _: None

    async def carry_out(self, order: Evict) -> Outcome:
        # Victims would lose their pods for nothing if the preemptor cannot be bound, or if only half may go.
        unlike = {(task.shape, task.pod.member.role): task for task in order.preemptors}.values()
        members = list({task.uid: task for task in (*unlike, *order.preemptors)}.values())[:_MOST_MEMBERS]
        denials = await asyncio.gather(*(self.why_bind_is_denied(t, t.node) for t in members))
        if denial := next(filter(None, denials), ""):
            log.warning("eviction abandoned", extra={"errors": [denial]})
            return Outcome(denial, denied=True)
        failures = await self._evict_all(order.victims, dry_run=True) if len(order.victims) > 1 else {}
        if await self._authority.confirm() or not self._scheduler.is_wanted(order):
            return Outcome()
        evicted: list[Victim] = []
        if not failures:
            failures = await self._evict_all(order.victims, dry_run=False)
            evicted = [victim for victim in order.victims if victim.task.uid not in failures]
        self._announce(order, evicted)
        if errors := sorted(set(map(str, failures.values()))):
            log.warning("eviction abandoned", extra={"errors": errors})
        return Outcome(
            errors[0] if errors else "",
            evicted=[victim.task.uid for victim in evicted],
            refused=[uid for uid, error in failures.items() if isinstance(error, Rejected)],
        )

    async def why_bind_is_denied(self, task: Task, node: str) -> str:
        return await self._pods.why_binding_is_denied(task.pod, node) or await self._allocations.why_denied(
            task
        )

    def _announce(self, order: Evict, evicted: Sequence[Victim]) -> None:
        by_node = {task.node: task.pod.key for task in order.preemptors}
        for task, cause, why in evicted:
            preemptor = by_node.get(task.node) or next(iter(by_node.values()), "")
            queue = self._scheduler.ledger.jobs.queue_of(task)
            self.recent.add(Eviction(now(), task.pod.key, task.node, queue, cause, why, preemptor))
            self.on_eviction(cause)
            log.info("evicted", extra={"pod": task.pod.key, "node": task.node, "cause": cause, "why": why})
            self._work.start(self._pods.record_event(task.pod, "Preempted", f"Evicted by Berth: {why}."))
        names = some([victim.task.pod.key for victim in evicted])
        for task in order.preemptors[:_MOST_MEMBERS] if evicted else ():
            message = f"Berth evicted {names} to make room on {task.node}: {evicted[0].why}."
            self._work.start(self._pods.record_event(task.pod, "Preempting", message))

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
