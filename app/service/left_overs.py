"""Deletes a ResourceClaim that was made for a pod's limits, once that pod will not use it.

Either its bind has failed, as in a crash, or the pod has ended. From 1.35 on kube-controller-manager sees to
the second case, and is then the quicker.
"""

import asyncio
import logging
import time
from collections.abc import Hashable
from math import inf

from app.dra.resource_claims import FINALIZER, ResourceClaim
from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.pod import read_pod
from app.service.allocations import Allocations
from app.service.authority import Authority
from app.service.clock import now
from app.service.waker import WOKEN

log = logging.getLogger(__name__)

_TICK = 0.1
_AFTER_ITS_END = 1
_GRACE = 3  # for one that may be kube-scheduler's own: it calls bind within that
_AFTER_A_DENIAL = 60


class LeftOvers:
    def __init__(self, allocations: Allocations, pods: Pods, ledger: Ledger, authority: Authority) -> None:
        self._allocations, self._pods, self._ledger, self._authority = allocations, pods, ledger, authority
        self._api, self._dra = allocations.api, ledger.dra
        self._due: dict[Hashable, float] = {}  # by `_state`

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            if not self._authority.refusal():
                await asyncio.gather(*map(self._discard, self._overdue()))

    def _overdue(self) -> list[ResourceClaim]:
        left = {
            self._state(known): known
            for known in map(self._dra.resource_claims.__getitem__, self._dra.left_over)
        }
        self._due = {state: self._due.get(state) or self._due_at(known) for state, known in left.items()}
        return [known for state, known in left.items() if self._due[state] <= now()]

    def _state(self, known: ResourceClaim) -> Hashable:
        """All that `_due_at` goes by. After a restart, only a call tells that its scheduler never made it."""
        owner = self._ledger.tasks.get(known.owner)
        return known.key, known.version, owner and owner.pod.scheduler in self._dra.without_allocator

    def _due_at(self, known: ResourceClaim) -> float:
        if (owner := self._ledger.tasks.get(known.owner)) is None:
            return now() + _AFTER_ITS_END if known.reserved_for and not known.is_deleted else inf
        if owner.pod.scheduler in self._dra.without_allocator:
            return now()
        if not self._ledger.jobs.is_ours(owner):
            return inf
        if known.unmet and not (known.has_failed or known.is_deleted):  # its scheduler may be waiting
            return self._allocations.readiness.deadline(known, now()) + _GRACE
        return now() + _GRACE * (not known.is_deleted)

    async def _discard(self, known: ResourceClaim) -> None:
        state = self._state(known)
        self._due[state] = now() + _GRACE  # for the watch to show what became of it
        try:
            if owner := self._ledger.tasks.get(known.owner):
                await self._after_a_failed_bind(known, owner)
            elif await self._has_ended(known):
                await self._api.delete(known)  # kube-controller-manager then frees its devices
        except KubeError as error:
            status = error.status if isinstance(error, Rejected) else 500
            if status == 403:
                self._due[state] = now() + _AFTER_A_DENIAL
            if status not in (404, 409):
                log.warning(
                    "cannot delete a ResourceClaim", extra={"resourceClaim": known.key, "error": str(error)}
                )

    async def _after_a_failed_bind(self, known: ResourceClaim, owner: Task) -> None:
        """It loses its finalizer last, in a turn of its own, so that a crash leaves it to be found again."""
        if known.is_deleted:
            if FINALIZER in known.finalizers:
                await self._api.unprotect(known)
            return
        if not owner.node:  # a Binding that an earlier Berth sent can then no longer land
            await self._pods.annotate(owner.pod, {WOKEN: str(time.time_ns())}, str(owner.pod.version))
        if not await self._authority.confirm():
            await self._api.delete(known)
            log.info("deleted what a bind that was cut short had made", extra={"resourceClaim": known.key})

    async def _has_ended(self, known: ResourceClaim) -> bool:
        """The API server is asked, since our watch may not have brought the pod yet."""
        names = [each.name for each in known.reserved_for if each.uid == known.owner]
        if not names:
            return False
        obj = await self._pods.read(known.namespace, names[0])
        return obj is None or obj["metadata"]["uid"] != known.owner or read_pod(obj).finished
