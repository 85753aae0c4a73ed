"""Sharing plugins guess which pod they serve, so each node lets one pod at a time await its plugin."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal
from app.service.bind_errors import BindError
from app.service.clock import now
from app.service.signals import Signals

_LONGEST_WAIT = 55  # with a gang's 30 s, still within the scheduler's httpTimeout of 90 s
_BEFORE_BARRIER = 5
# The kubelet takes events in order, so it calls Allocate even for a pod that has been deleted meanwhile.
LATE_CALL = 5


def _frees_instances(task: Task) -> bool:
    """HAMi first destroys the MIG instances of terminating pods, and fails the next pod if one is busy."""
    grants = task.allocation.grants if task.allocation and task.pod.terminating else None
    return any(grant.placement.profile for grant in grants or ())


class Handovers:
    def __init__(self, pods: Pods, ledger: Ledger, signals: Signals) -> None:
        self._pods, self._ledger, self._signals = pods, ledger, signals
        self._lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._late_calls: dict[str, float] = {}  # until when one may come, by the node's UID
        ledger.on_vanish = self._keep_turn

    @contextlib.asynccontextmanager
    async def turn(self, claim: Task) -> AsyncIterator[None]:
        """Entered when the node's plugin awaits nobody. Turns go in order of arrival."""
        line = self._lines.setdefault(claim.node, asyncio.Lock())
        deadline = asyncio.get_running_loop().time() + _LONGEST_WAIT
        async with line:
            remaining = deadline - asyncio.get_running_loop().time()
            if not await self._signals.until(claim.node, lambda: self._is_clear(claim), remaining):
                raise BindError("too many pods are waiting for the node's device plugin")
            if (state := self._ledger.nodes.get(claim.node)) and state.unserved:
                raise BindError(Refusal(Reason.STUCK).text)
            if self._ledger.leftovers:
                await self._disarm_leftovers(claim)
            yield

    async def before_barrier(self, member: Task, node: str) -> None:
        """A wait that may be long must not come after the rest of its gang has been bound."""
        if member.pod.member.group and member.shape.wish.resources and self._is_freeing(node):
            await self._signals.until(node, lambda: not self._is_freeing(node), _BEFORE_BARRIER)
            if self._is_freeing(node):
                raise BindError("a pod is still leaving the node's MIG cards")

    def _is_freeing(self, node: str) -> bool:
        claims = state.claims if (state := self._ledger.nodes.get(node)) else {}
        return any(uid in self._ledger.leaving and _frees_instances(task) for uid, task in claims.items())

    def _is_clear(self, claim: Task) -> bool:
        state = self._ledger.nodes.get(claim.node)
        if self._is_freeing(claim.node):
            return False
        if state is None or state.offer is None or state.unserved is not None:
            return True
        return not any(state.awaiting()) and now() >= self._late_calls.get(state.offer.node.uid, 0)

    def _keep_turn(self, vanished: Task) -> None:
        state = self._ledger.nodes.get(vanished.node)
        if vanished.awaits_plugin and state and state.offer:
            self._late_calls = {uid: until for uid, until in self._late_calls.items() if until > now()}
            self._late_calls[state.offer.node.uid] = now() + LATE_CALL

    async def _disarm_leftovers(self, claim: Task) -> None:
        for task in list(self._ledger.leftovers.values()):
            leftover = task.leftover
            dialect = claim.allocation and claim.allocation.dialect
            if (
                not leftover
                or (leftover.dialect, leftover.node) != (dialect, claim.node)
                or task.uid == claim.uid
            ):
                continue
            try:
                # The version guards an unbound pod: it may be getting its real allocation right now.
                await self._pods.annotate(task.pod, dict(leftover.cure), str(task.pod.version or ""))
            except KubeError as error:
                if not (isinstance(error, Rejected) and error.status == 404):
                    # The pod may be another team's, so only `berth doctor` names it.
                    raise BindError("stale annotations on another pod would mislead the plugin") from error
