"""Sharing plugins guess which pod they serve, so each node lets one pod at a time await its plugin."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.service.signals import Signals
from app.service.writer import BindError

_LONGEST_WAIT = 55  # with a gang's 30 s, still within the scheduler's httpTimeout of 90 s


class Handovers:
    def __init__(self, pods: Pods, ledger: Ledger, signals: Signals) -> None:
        self._pods, self._ledger, self._signals = pods, ledger, signals
        self._lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def turn(self, claim: Task) -> AsyncIterator[None]:
        """Entered when the node's plugin awaits nobody, or is stuck. Turns go in order of arrival."""
        line = self._lines.setdefault(claim.node, asyncio.Lock())
        deadline = asyncio.get_running_loop().time() + _LONGEST_WAIT
        async with line:
            remaining = deadline - asyncio.get_running_loop().time()
            if not await self._signals.until(claim.node, lambda: self._is_clear(claim), remaining):
                raise BindError("too many pods are waiting for the node's device plugin")
            if self._ledger.leftovers:
                await self._disarm_leftovers(claim)
            yield

    def _is_clear(self, claim: Task) -> bool:
        state = self._ledger.nodes.get(claim.node)
        return state is None or state.unserved is not None or not any(state.awaiting())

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
                    raise BindError(
                        f"stale annotations on {task.pod.key} would mislead the plugin"
                    ) from error
