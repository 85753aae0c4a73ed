"""Has tenants' device selectors evaluated beside the event loop, so that no step waits for one."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from app.dra.sandbox import Sandbox
from app.ledger.dra.resolver import Posted
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.report.unevaluated import selectors_of
from app.service.extender import Extender
from app.service.pacing import paced

log = logging.getLogger(__name__)

_POSTED = "(posted)"  # the owner of all that is only asked about, since anybody can name any namespace
_SLICE, _TICK = 0.001, 0.05
_REST_AFTER_FAILURE = 1
_PATIENCE_OF_A_QUESTION = 15
# kube-scheduler takes one pod at a time, so every team waits while a verb does. A pod that is refused
# for want of patience is woken when its selectors are known.
_PATIENCE_OF_A_VERB, _VERBS_SHARE, _VERBS_BURST = 0.08, 0.1, 0.5


class SelectorRunner:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._dra, self._chores = ledger, ledger.dra, ledger.dra.chores
        self._sandbox = Sandbox()
        self._has_work = asyncio.Event()
        self._waiting: dict[str, asyncio.Event] = {}  # by user
        self._serials = count()
        self._credit, self._credited_at = _VERBS_BURST, time.monotonic()
        self._dra.selectors.is_deferred = True
        self._chores.on_new, self._chores.on_done = self._has_work.set, self._done

    async def run(self, unready: Callable[[], str]) -> None:
        while unready():  # or a selector would be tried before the devices are known
            await asyncio.sleep(_TICK)
        while True:
            self._has_work.clear()
            pause_at = time.monotonic() + _SLICE
            while self._chores.turns:
                await self._take_a_turn()
                if time.monotonic() > pause_at:
                    await asyncio.sleep(0)
                    pause_at = time.monotonic() + _SLICE
            await self._has_work.wait()

    async def resolved(self, task: Task, posted: Posted | None) -> Task:
        """With what its ResourceClaims ask, after a limited wait for its selectors."""
        task = self._dra.resolver.resolve(task, posted)
        is_real, user = posted is None and task.uid in self._ledger.tasks, f"question/{next(self._serials)}"
        owner = task.pod.namespace if is_real else _POSTED
        self._chores.use(user, owner, task.shape.dra.selectors if task.shape.dra else ())
        try:
            if self._chores.is_behind(user):
                await (self._wait_briefly if is_real else self._wait)(user, owner)
                task = self._dra.resolver.resolve(task, posted)
            self._dra.refresh(task.uid)
            return task
        finally:
            self._chores.drop(user, owner)

    async def evaluated(self, tasks: Sequence[Task]) -> list[Task]:
        """For explain, which holds up no other pod, and so can wait much longer than a verb."""
        tasks = await self._refreshed(tasks)
        if not (texts := selectors_of(tasks)):
            return list(tasks)
        user, owner = f"question/{next(self._serials)}", tasks[0].pod.namespace
        self._chores.use(user, owner, texts)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_OF_A_QUESTION):
                    if self._chores.is_behind(user):
                        await self._wait(user, owner)
                    # The planner remembers its verdicts on a missed node until that is restocked.
                    while self._dra.selectors.has_missed(texts):
                        await asyncio.sleep(_TICK)
        finally:
            self._chores.drop(user, owner)
        async for _ in paced(self._dra.catch_up()):
            pass
        return await self._refreshed(tasks)

    async def _refreshed(self, tasks: Sequence[Task]) -> list[Task]:
        async for task in paced(tasks):
            self._dra.refresh(task.uid)
        return [self._ledger.tasks.get(task.uid, task) for task in tasks]

    async def _wait(self, user: str, owner: str, seconds: float = _PATIENCE_OF_A_QUESTION) -> None:
        self._waiting[user] = asyncio.Event()
        self._chores.add(user, owner)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._waiting[user].wait()
        finally:
            del self._waiting[user]

    async def _wait_briefly(self, user: str, owner: str) -> None:
        """Together, such waits take only a small share of the time."""
        started = time.monotonic()
        self._credit = min(self._credit + (started - self._credited_at) * _VERBS_SHARE, _VERBS_BURST)
        self._credited_at = started
        if self._credit >= _PATIENCE_OF_A_VERB:
            await self._wait(user, owner, _PATIENCE_OF_A_VERB)
            self._credit -= time.monotonic() - started

    def _done(self, user: str) -> None:
        if user in self._waiting:
            self._waiting[user].set()

    async def _take_a_turn(self) -> None:
        started, batch = time.monotonic(), None
        owner, user = self._chores.turns.next()
        try:
            if batch := self._chores.step(owner, user):
                answer = await asyncio.to_thread(self._sandbox.ask, batch.question, owner)
                self._dra.selectors.record(batch, answer)
        except Exception:
            log.exception("a pod's device selectors could not be seen to", extra={"namespace": owner})
            if batch:
                batch.selector.sweep = None  # to begin again
            await asyncio.sleep(_REST_AFTER_FAILURE)
        self._chores.turns.charge(owner, time.monotonic() - started)


@dataclass(frozen=True)
class ServingExtender(Extender):
    """One that others wait for, unlike that of a command."""

    selectors: SelectorRunner

    async def resolved(self, task: Task, posted: Posted | None = None) -> Task:
        task = self.scheduler.ledger.volumes.resolve(task)
        if task.pod.resource_claims:
            task = await self.selectors.resolved(task, posted)
        return self.scheduler.ledger.dra.limits.resolve(task)

    async def evaluated(self, tasks: Sequence[Task]) -> list[Task]:
        return await self.selectors.evaluated(tasks)
