"""Writes the devices that a bind has claimed to the pod's ResourceClaims, before its Binding.

The API server accepts any allocation, so a claim is kept until the ledger knows what became of each write.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Iterable, Sequence
from uuid import uuid4
from weakref import WeakValueDictionary

from app.dra.limit_claim import dealt_out
from app.dra.resource_claims import FINALIZER, Given, ResourceClaim
from app.dra.status import allocation_status
from app.kube.errors import KubeError, Rejected
from app.kube.resource_claims import ResourceClaims
from app.ledger.dra.consumers import consumer_for, is_reserved_for
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.scalars import write_time
from app.service.authority import Authority
from app.service.bind_errors import BindError, BindingFailed
from app.service.clock import now
from app.service.limit_claims import LimitClaims, layout_of
from app.service.readiness import Interrupted, Readiness
from app.service.waker import WOKEN

log = logging.getLogger(__name__)

_TRIES = 6  # each conflict means that somebody else wrote to the ResourceClaim just then
_SETTLE_EVERY = 1


class Allocations:
    def __init__(
        self,
        api: ResourceClaims,
        ledger: Ledger,
        authority: Authority,
        readiness: Readiness,
        limit_claims: LimitClaims,
    ) -> None:
        self.readiness, self.limit_claims = readiness, limit_claims
        self.api, self._ledger, self._dra, self._authority = api, ledger, ledger.dra, authority
        self.written: dict[str, bool] = {}  # until their pods are bound; True if we allocated it too
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._batches: dict[str, asyncio.Future[None]] = {}  # by the UID of each pod that is being bound

    async def write_for(self, claim: Task) -> None:
        """A gang's are all written, and ready, before any member goes on, or all members fail."""
        if not (self._dra.resolver.users or self._dra.limits.served):
            return
        if claim.uid not in self._batches:
            job = claim.pod.member.group and self._ledger.jobs.by_key.get(claim.pod.member.group)
            arrived = list(filter(self._ledger.is_binding, job.placed.values() if job else ()))
            # A member beyond the minimum must not be bound while those that make the minimum can still fail.
            is_short = job and len(job.placed) - len(arrived) < (job.minimum or 0)
            ahead = {self._batches[task.uid] for task in arrived if is_short and task.uid in self._batches}
            members = {claim.uid: claim} | {
                task.uid: task for task in arrived if task.uid not in self._batches
            }
            self._batches |= dict.fromkeys(
                members, asyncio.ensure_future(self._write_all(list(members.values()), ahead))
            )
        await self._batches[claim.uid]

    async def void_begun(self) -> None:
        """Before any devices are claimed. An earlier Berth's allocation may still be on its way.

        It names the version that has the finalizer, so taking that away settles it.
        """
        if self._dra.begun:
            await asyncio.gather(*map(self._void, list(self._dra.begun)))

    def ended(self, uid: str) -> None:
        self._batches.pop(uid, None)

    def bound(self, claim: Task) -> None:
        """What is reserved for its PodGroup is no longer ours to undo, however soon the pod goes."""
        for known in filter(None, map(self._dra.resource_claims.get, claim.pod.resource_claim_keys)):
            if known.is_kept_for_a_group:
                self.written.pop(known.key, None)

    async def why_denied(self, task: Task, node: str) -> str:
        """Before anybody is evicted for it."""
        if not self.is_ours_to_write(task):
            return ""
        known = map(self._dra.resource_claims.get, task.pod.resource_claim_keys)
        if (first := next(filter(None, known), None)) and (
            why := await self.api.why_writing_is_denied(first)
        ):
            return why
        state = self._ledger.nodes.get(node)
        if state and state.offer and (served := task.shape.on(state.offer)) is not task.shape:
            return await self.limit_claims.why_denied(task.on(node, None, as_served=served))
        return ""

    def is_ours_to_write(self, task: Task) -> bool:
        return (
            self._ledger.jobs.is_ours(task) and task.pod.scheduler not in self._dra.resolver.stock_schedulers
        )

    def lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def send(self, known: ResourceClaim, write: Awaitable[ResourceClaim]) -> None:
        """Returns or raises only once the write can no longer land unseen."""
        try:
            self._dra.put_reply(await write)
        except KubeError as error:
            if not isinstance(error, Rejected) or error.status >= 500:
                await self._fence(known)
            elif error.status == 409:
                await self._refresh(known)
            raise

    async def _void(self, key: str) -> None:
        async with self.lock(key):
            for _ in range(_TRIES):
                if key not in self._dra.begun:
                    return
                known = self._dra.resource_claims[key]
                users = filter(
                    None, map(self._ledger.tasks.get, self._dra.resolver.users.get(key, [known.owner]))
                )
                if not any(map(self.is_ours_to_write, users)):
                    return
                with contextlib.suppress(KubeError):
                    await self.send(known, self.api.unprotect(known))

    async def _write_all(self, members: Sequence[Task], ahead: Iterable[Awaitable[None]]) -> None:
        writes = (self._write_pod(task) for task in members if task.pod.resource_claims or task.as_served)
        for outcome in await asyncio.gather(*writes, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        try:
            # As they are now, with the ResourceClaims that were made for their limits.
            await self.readiness.wait([self._ledger.tasks.get(task.uid, task) for task in members])
            await asyncio.gather(*ahead)
        except Interrupted:
            for key in (key for task in members for key in task.pod.resource_claim_keys):
                self.written.pop(key, None)
            raise

    async def _write_pod(self, claim: Task) -> None:
        is_stock = claim.pod.scheduler in self._dra.resolver.stock_schedulers
        if self._dra.resolver.blind:
            if is_stock:
                return  # kube-scheduler has allocated them
            raise BindError(f"the pod has ResourceClaims, but {self._dra.resolver.blind}")
        keys = claim.pod.resource_claim_keys
        if claim.as_served and not is_stock:
            keys.append(await self.limit_claims.make(claim))
        for key in keys:
            async with self.lock(key):
                for tries_left in reversed(range(_TRIES)):
                    try:
                        await self._write(claim, key)
                        break
                    except KubeError as error:
                        if not (tries_left and isinstance(error, Rejected) and error.status == 409):
                            raise BindingFailed(error, f"ResourceClaim {key} could not be written") from error

    async def _write(self, claim: Task, key: str) -> None:
        known, pod, jobs = self._known(key), claim.pod, self._ledger.jobs
        # With nothing to write, no conflict would tell us that the cache is behind.
        if is_reserved_for(pod, known, jobs) or pod.scheduler in self._dra.resolver.stock_schedulers:
            await self._refresh(known)
        if not self._known(key).given and FINALIZER not in self._known(key).finalizers:
            self._planned(claim, self._known(key))
            await self.send(self._known(key), self.api.protect(self._known(key)))
        if reason := await self._authority.confirm():
            raise BindError(reason)
        known, state = self._known(key), self._ledger.nodes.get(claim.node)
        if known.given and not (state and state.offer and known.given.reach.includes(state.offer.node)):
            raise BindError(f"ResourceClaim {key} is allocated on other nodes")
        if not is_reserved_for(pod, known, jobs):
            allocation = None if known.given else self._planned(claim, known)
            self.written[key] = self.written.get(key, False) or not known.given
            consumers = [*known.reserved_for, consumer_for(pod, known, jobs)]
            await self.send(known, self.api.reserve(known, consumers, allocation))

    def _known(self, key: str) -> ResourceClaim:
        if (known := self._dra.resource_claims.get(key)) is None or known.is_deleted:
            raise BindError(f"there is no ResourceClaim {key}")
        return known

    def _planned(self, claim: Task, known: ResourceClaim) -> dict[str, object]:
        """The allocation to write. The pod's claim in the ledger is what keeps those devices."""
        ledger, classes = self._ledger, self._dra.supply.classes
        given = _given_for(ledger.tasks[claim.uid], known) if ledger.is_binding(claim) else None
        state = ledger.nodes.get(claim.node)
        stock = state.offer.stock if state and state.offer else None
        if given is None or not all(
            stock
            and (at := stock.positions.get(result.device)) is not None
            and at not in stock.why_closed
            and result.device_class in classes
            for result in given.results
        ):
            raise BindError(f"ResourceClaim {known.key} is not allocated, and Berth has no devices for it")
        status = allocation_status(given, known.spec, classes, lambda: str(uuid4()))
        return status | {"allocationTimestamp": write_time(now())}

    async def _refresh(self, known: ResourceClaim) -> ResourceClaim | None:
        if found := await self.api.read(known):
            self._dra.put_reply(found)
        elif (cached := self._dra.resource_claims.get(known.key)) and cached.uid == known.uid:
            self._dra.put_resource_claim(known.key, None)
        return found

    async def _fence(self, known: ResourceClaim) -> None:
        """A write names the version, so any later change is proof that it has landed or never will."""
        while True:
            with contextlib.suppress(KubeError):
                found = await self._refresh(known)
                if found and found.version == known.version:
                    self._dra.put_reply(await self.api.annotate(found, {WOKEN: str(time.time_ns())}))
                return
            log.warning("keeping devices until a write's fate is known", extra={"resourceClaim": known.key})
            await asyncio.sleep(_SETTLE_EVERY)


def _given_for(claim: Task, known: ResourceClaim) -> Given | None:
    if known.is_for_limits and claim.as_served and claim.devices:
        return dealt_out(claim.devices[-1], known.key, layout_of(claim))
    return next((given for given in claim.devices if given.key == known.key), None)
