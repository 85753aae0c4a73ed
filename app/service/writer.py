"""Writes one Binding and finds out what became of it.

A claim is freed only when its Binding is known not to have landed and never to be able to. Each Binding
names the pod's version, so any later change to the pod is proof of that, and we can make such a change.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.service.background import Background
from app.service.bind_errors import BindError, BindingFailed, BoundElsewhere
from app.service.limit_claims import LimitClaims
from app.service.waker import WOKEN

log = logging.getLogger(__name__)

_TRIES = 4  # each conflict means that somebody else wrote to the pod just then
_SETTLE_EVERY = 1


class BindingWriter:
    def __init__(self, pods: Pods, ledger: Ledger, reader: Reader, limit_claims: LimitClaims) -> None:
        self._pods, self._ledger, self._reader, self._limit_claims = pods, ledger, reader, limit_claims
        self._background = Background()
        # UIDs whose claim is kept until the API server answers, and what else to undo should it say no.
        self.in_doubt: dict[str, Callable[[], Awaitable[None]] | None] = {}

    async def write(self, claim: Task, annotations: Mapping[str, str], version: int = 0) -> None:
        """`version` is the pod's, if the caller knows a later one than the ledger does."""
        pending = self._ledger.unconfirmed(claim.uid)
        for tries_left in reversed(range(_TRIES)):
            if pending and not _says_the_same(pending, claim):
                raise BindError("the pod's queue, gang or protection was changed during its bind")
            version = max(version, (pending or claim).pod.version)
            try:
                version = await self._limit_claims.name_in_status(claim, pending or claim, version)
                return await self._pods.bind(claim.pod, str(version), claim.node, annotations)
            except KubeError as error:
                status = error.status if isinstance(error, Rejected) else 500
                failure = BindingFailed(error)
            if status == 404:
                self._ledger.drop_pod(claim.uid)
            if status != 409 and status < 500:
                raise failure
            try:
                pending = await self._outcome(claim, version, fence=status != 409)
            except KubeError:
                self.in_doubt[claim.uid] = None
                self._background.start(self._settle(claim, version))
                raise failure from None
            if pending and pending.node:
                return expect_on(pending, claim.node)
            if not (tries_left and status == 409 and pending and pending.pending):
                raise failure
        return None

    async def _outcome(self, claim: Task, version: int, *, fence: bool) -> Task | None:
        """The pod, once a Binding of `version` can no longer change it; None if it is gone."""
        while True:
            obj = await self._pods.read(claim.pod.namespace, claim.pod.name)
            if obj is None or obj["metadata"]["uid"] != claim.uid:
                self._ledger.drop_pod(claim.uid)
                return None
            task = self._ledger.owners.resolve(self._reader.task(obj))
            if task.node and self._ledger.unconfirmed(claim.uid):
                self._ledger.assume(task)  # its node and annotations are the truth, whoever wrote them
            if task.node or task.pod.version != version or not fence:
                return task
            try:
                await self._pods.annotate(claim.pod, {WOKEN: str(time.time_ns())}, str(version))
            except Rejected as error:
                if error.status not in (404, 409):
                    raise
            else:
                return task

    async def _settle(self, claim: Task, version: int) -> None:
        log.warning("keeping a claim until its Binding's fate is known", extra={"pod": claim.pod.key})
        while self._ledger.unconfirmed(claim.uid):
            await asyncio.sleep(_SETTLE_EVERY)
            try:
                task = await self._outcome(claim, version, fence=True)
            except KubeError:
                continue
            if task and not task.node:
                if undo := self.in_doubt[claim.uid]:
                    await undo()
                self._ledger.forget(claim.uid)
            break
        del self.in_doubt[claim.uid]


def _says_the_same(pending: Task, claim: Task) -> bool:
    """Or it would be bound under one queue's limits, and charged to another."""
    judged = claim.pod.member
    said = pending.pod.member._replace(backfill=judged.backfill, bound_as=judged.bound_as)
    said = said._replace(time_limit=said.time_limit or judged.time_limit)  # it may be its queue's
    return said == said.as_when_bound(judged)


def expect_on(bound: Task, node: str) -> None:
    if bound.node != node:
        raise BoundElsewhere(f"the pod is already bound to {bound.node}")
