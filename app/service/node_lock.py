"""The lock on a node by which some device plugins learn which pod they are to serve."""

import asyncio
import contextlib
import logging

from app.devices.dialect import LockHolder, NodeLock
from app.kube.errors import KubeError, Rejected
from app.kube.nodes import Nodes
from app.kube.pods import Pods
from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.service.bind_errors import BindError
from app.service.clock import now
from app.service.handover import LATE_CALL

log = logging.getLogger(__name__)

# A plugin first says that it is done and then unlocks, and old ones do so whoever holds the lock by then.
_TIME_TO_UNLOCK = 2
_LONGEST_WAIT = 5
_POLL = 0.05


class NodeLocks:
    def __init__(self, nodes: Nodes, pods: Pods, ledger: Ledger, reader: Reader, timeout: float) -> None:
        self._nodes, self._pods, self._ledger, self._reader = nodes, pods, ledger, reader
        self._timeout = timeout

    async def take(self, lock: NodeLock, claim: Task) -> None:
        started = now()
        try:
            while not await self._try(lock, claim, waited=now() - started):
                await asyncio.sleep(_POLL + (now() - started) / 4)
        except KubeError as error:
            raise BindError(f"cannot lock the node: {error}") from error

    async def release(self, lock: NodeLock, claim: Task) -> None:
        """After a failed bind. Should this fail too, the next bind finds the lock abandoned."""
        for _ in range(3):
            with contextlib.suppress(KubeError):
                annotations, version = await self._nodes.annotations(claim.node)
                if _names(lock.holder(annotations.get(lock.key, "")), claim):
                    await self._nodes.annotate(claim.node, {lock.key: None}, version)
                return

    async def _try(self, lock: NodeLock, claim: Task, waited: float) -> bool:
        annotations, version = await self._nodes.annotations(claim.node)
        if (value := annotations.get(lock.key)) is not None:
            holder = lock.holder(value)
            if holder and not _names(holder, claim) and await self._is_in_use(holder, claim.node, waited):
                if waited > _LONGEST_WAIT:
                    raise BindError(
                        f"the node is locked for {'/'.join(holder[1:]).strip('/') or 'another scheduler'}"
                    )
                return False
            log.info("replacing a node lock", extra={"node": claim.node, "lock": value})
        try:
            await self._nodes.annotate(claim.node, {lock.key: lock.value(claim.pod, now())}, version)
        except Rejected as error:
            if error.status == 409 and waited <= _LONGEST_WAIT:
                return False
            raise
        return True

    async def _is_in_use(self, holder: LockHolder, node: str, waited: float) -> bool:
        young = abs(now() - holder.since) < self._timeout
        if not holder.name:
            return young
        obj = await self._pods.read(holder.namespace, holder.name)
        if obj is None:
            # If we saw it go, its turn has been kept already. After a restart only the lock tells of it.
            return 0 <= now() - holder.since < LATE_CALL
        if (owner := self._reader.task(obj)).pod.finished:
            return False
        if owner.node:
            # However old the lock is: were it handed on, the plugin would give its owner our pod's cards.
            return owner.node == node and (owner.awaits_plugin or (young and waited < _TIME_TO_UNLOCK))
        return young and not self._ledger.jobs.is_ours(owner)  # our own binds take turns before they lock


def _names(holder: LockHolder | None, claim: Task) -> bool:
    return holder is not None and (holder.namespace, holder.name) == (claim.pod.namespace, claim.pod.name)
