"""kube-scheduler leaves a refused pod alone for five minutes, unless the pod changes. So we change it."""

import logging
import time
from itertools import islice

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods
from app.ledger.records import Task
from app.policy.engine import Engine
from app.service.background import Background
from app.service.clock import now

log = logging.getLogger(__name__)

WOKEN = "kube-berth.io/woken"

_MOST_AT_ONCE = 32  # topped up each tick, which bounds the rate


class Waker:
    def __init__(self, pods: Pods, engine: Engine) -> None:
        self._pods, self._engine = pods, engine
        self._patches = Background()

    def tick(self) -> None:
        attempts, ledger = self._engine.parts.attempts, self._engine.ledger
        for uid in list(islice(attempts.to_wake, _MOST_AT_ONCE - len(self._patches))):
            attempts.start_clock(uid, now())
            if (task := ledger.tasks.get(uid)) and task.pending:
                self._patches.start(self._wake(task))

    async def _wake(self, task: Task) -> None:
        try:
            # The version keeps the patch off a pod that was bound meanwhile, where it could fail the plugin.
            await self._pods.annotate(task.pod, {WOKEN: str(time.time_ns())}, str(task.pod.version))
        except KubeError as error:
            if isinstance(error, Rejected) and error.status == 409:
                self._engine.parts.attempts.to_wake[task.uid] = None
            elif not (isinstance(error, Rejected) and error.status == 404):
                log.warning("cannot wake a pod", extra={"pod": task.pod.key, "error": str(error)})
