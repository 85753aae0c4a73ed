"""Holds a Binding back until drivers say that its devices' binding conditions are met.

The pod keeps its claim in the ledger meanwhile, and its ResourceClaims their allocations. Those are all that
a later Berth needs to go on with the wait, when kube-scheduler calls bind again.
"""

import asyncio
from collections.abc import Iterator, Sequence

from app.dra.preparation import Unmet
from app.dra.resource_claims import ResourceClaim
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.service.authority import Authority
from app.service.bind_errors import BindError
from app.service.clock import now

_POLL = 0.25


class NotReady(BindError):
    """A driver has failed to prepare a device, or has taken too long."""

    def __init__(self, why: str, uid: str) -> None:
        super().__init__(why)
        self.uid = uid  # of the pod whose device it is


class Interrupted(BindError):
    """This process gives up the wait, and leaves the allocations to the next."""


class Readiness:
    def __init__(self, ledger: Ledger, authority: Authority, timeout: float) -> None:
        self._ledger, self._authority, self._timeout = ledger, authority, timeout
        self._is_closed = False

    async def wait(self, members: Sequence[Task]) -> None:
        """For pods that start together. If one is lost or its device fails, it raises for all."""
        began = now()
        if not any(known.unmet for task in members for known in self._allocated(task)):
            return
        while not self._are_ready(members, began):
            await asyncio.sleep(_POLL)

    def close(self) -> None:
        self._is_closed = True

    def deadline(self, known: ResourceClaim, began: float) -> float:
        """An API server may have dropped the allocation's time, and the wait's beginning then stands in."""
        return min(known.allocated_at or began, began) + self._timeout

    def _are_ready(self, members: Sequence[Task], began: float) -> bool:
        if why := "Berth is stopping" if self._is_closed else self._authority.stands_by():
            raise Interrupted(why)
        for task in members:
            self._check_pod(task)
        waiting = [(task, known) for task in members for known in self._allocated(task) if known.unmet]
        for task, known in waiting:
            if known.has_failed:
                self._fail(task, [each for each in known.unmet if each.has_failed], "")
            if now() >= self.deadline(known, began):
                self._fail(task, known.unmet, f" after {self._timeout:g} s")
        # A cache that is stale for a moment must not cost what has taken minutes to prepare.
        return not (waiting or self._authority.refusal())

    def _check_pod(self, task: Task) -> None:
        ledger = self._ledger
        pending, state = ledger.unconfirmed(task.uid), ledger.nodes.get(task.node)
        if not (pending and pending.pending):
            raise BindError(f"{task.pod.key} has gone while devices were being prepared")
        if not (state and state.offer):
            raise BindError(f"node {task.node} has gone while devices were being prepared")
        for key in task.pod.resource_claim_keys:
            known = ledger.dra.resource_claims.get(key)
            if not (known and known.given) or known.is_deleted:
                raise BindError(f"ResourceClaim {key} has lost its devices while they were being prepared")

    def _fail(self, task: Task, unmet: Sequence[Unmet], when: str) -> None:
        self._ledger.dra.note_failure(each.device for each in unmet)
        raise NotReady(f"{unmet[0]}{when}", task.uid)

    def _allocated(self, task: Task) -> Iterator[ResourceClaim]:
        """kube-scheduler's own allocator has done the waiting before it calls bind."""
        dra = self._ledger.dra
        if task.pod.scheduler not in dra.resolver.stock_schedulers:
            yield from filter(None, map(dra.resource_claims.get, task.pod.resource_claim_keys))
