"""Undoes what a bind has written to ResourceClaims when its Binding never came, as after a crash.

Nobody else frees an allocation whose pod exists but has no node.
"""

import asyncio
import logging
import time

from app.dra.resource_claims import FINALIZER, ResourceClaim
from app.kube.errors import KubeError
from app.kube.pods import Pods
from app.ledger.dra.consumers import consumer_for
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.service.allocations import Allocations
from app.service.authority import Authority
from app.service.clock import now
from app.service.waker import WOKEN

log = logging.getLogger(__name__)

_TICK = 0.1
_GRACE = 3  # for a write that is not ours: kube-scheduler's own allocator calls bind within it
_GRACE_TO_GO_ON = 30  # for devices that take long to prepare: their gang assembles again within it


class HalfBinds:
    def __init__(self, allocations: Allocations, pods: Pods, ledger: Ledger, authority: Authority) -> None:
        self._allocations, self._pods, self._ledger, self._authority = allocations, pods, ledger, authority
        self._due: dict[tuple[str, int], float] = {}  # by key and version

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            if not self._authority.refusal():
                await asyncio.gather(*map(self._undo, self._overdue()))

    def _overdue(self) -> list[ResourceClaim]:
        dra, written = self._ledger.dra, self._allocations.written
        for key in [key for key in written if self._is_settled(key) and not self._is_in_a_bind(key)]:
            del written[key]
        left = [known for key in dra.half_bound if self._abandoned(known := dra.resource_claims[key])]
        first_due = {(c.key, c.version): self._due_at(c) for c in left}
        self._due = {version: self._due.get(version, due) for version, due in first_due.items()}
        return [known for known in left if self._due[known.key, known.version] <= now()]

    def _due_at(self, known: ResourceClaim) -> float:
        if known.key in self._allocations.written or known.has_failed:
            return now()
        if not (known.given and any(result.handling.conditions for result in known.given.results)):
            return now() + _GRACE
        # A scheduler that has not called us yet may be waiting for the driver itself.
        schedulers = {task.pod.scheduler for task in self._abandoned(known)}
        if known.unmet and not schedulers <= self._ledger.dra.without_allocator:
            return self._allocations.readiness.deadline(known, now()) + _GRACE
        return now() + _GRACE_TO_GO_ON

    def _is_settled(self, key: str) -> bool:
        """What is reserved for a PodGroup stays so once any of its members has been bound."""
        dra = self._ledger.dra
        if key not in dra.half_bound:
            return True
        return dra.resource_claims[key].is_kept_for_a_group and any(dra.resolver.sharers.bound(key))

    def _is_in_a_bind(self, key: str) -> bool:
        return any(map(self._ledger.is_binding, self._ledger.dra.resolver.sharers.bound(key)))

    def _abandoned(self, known: ResourceClaim) -> list[Task]:
        """Our unbound pods that it is kept for."""
        if self._is_in_a_bind(known.key):
            return []
        is_written = known.key in self._allocations.written
        users = self._ledger.dra.resolver.users.get(known.key, ())
        kept_for = [each.uid for each in known.reserved_for] or [known.owner]
        if is_written and known.is_kept_for_a_group and not self._is_settled(known.key):
            kept_for = list(users)
        return [
            task
            for task in (self._ledger.tasks[uid] for uid in kept_for if uid in users)
            if not task.node and (is_written or self._allocations.is_ours_to_write(task))
        ]

    async def _undo(self, known: ResourceClaim) -> None:
        allocations, api = self._allocations, self._allocations.api
        try:
            async with allocations.lock(known.key):
                tasks = self._abandoned(known)
                for task in tasks:  # a Binding that an earlier Berth sent can then no longer land
                    await self._pods.annotate(task.pod, {WOKEN: str(time.time_ns())}, str(task.pod.version))
                if not tasks or await self._authority.confirm() or self._is_in_a_bind(known.key):
                    return
                going = {task.uid for task in tasks}
                if known.key in allocations.written:
                    going |= {consumer_for(task.pod, known, self._ledger.jobs).uid for task in tasks}
                staying = [each for each in known.reserved_for if each.uid not in going]
                was_allocated_for_them = allocations.written.get(known.key, FINALIZER in known.finalizers)
                if staying or not (was_allocated_for_them or known.unmet):
                    await allocations.send(known, api.reserve(known, staying))
                else:
                    await allocations.send(known, api.deallocate(known))
                    log.info(
                        "freed the devices of a bind that was cut short", extra={"resourceClaim": known.key}
                    )
        except KubeError as error:
            self._due[known.key, known.version] = now() + _GRACE
            log.warning("cannot undo an allocation", extra={"resourceClaim": known.key, "error": str(error)})
