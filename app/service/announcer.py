"""Tells teams, by Events in their own namespaces, why their jobs wait and why their pods were evicted."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

from app.kube.errors import KubeError, Rejected
from app.kube.events import PREEMPTED, PREEMPTING, WAITING, Events, Subject
from app.kube.pods import is_denial
from app.ledger.job import JobKey, job_key
from app.ledger.records import Task
from app.planner.scheduler import Cause, Scheduler, Victim
from app.report.causes import Wait, digest, for_namespace, in_words, job_id, waits
from app.report.words import some
from app.service.authority import Authority
from app.service.background import Background
from app.service.clock import now
from app.service.outbox import Outbox
from app.service.pacing import paced
from app.service.sweeps import keep_sweeping

_JOBS_A_SECOND, _BURST = 3, 25
_FIRST_WAIT, _LONGEST_WAIT = 1, 300  # for which a new cause must last; it doubles, so that none flaps
_REPEAT_AFTER = 50 * 60  # the API server keeps an Event for an hour, unless it is told otherwise


@dataclass(slots=True)
class _Told:
    cause: str = ""
    at: float = -inf
    differs_since: float = inf
    wait: float = _FIRST_WAIT


class Announcer:
    def __init__(self, events: Events, scheduler: Scheduler, authority: Authority) -> None:
        self._events, self._scheduler, self._authority = events, scheduler, authority
        self._told: dict[JobKey, _Told] = {}
        self._outbox, self._work = Outbox(_JOBS_A_SECOND, _BURST), Background()

    # Waiting jobs.

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._outbox.run())
            await keep_sweeping(self._scheduler, self._authority, self._sweep)

    async def _sweep(self) -> bool:
        """Returns whether some cause is too new to be told yet."""
        waiting, due, is_early = dict[JobKey, _Told](), list[tuple[Wait, _Told]](), False
        async for wait in paced(waits(self._scheduler)):
            if wait is None:
                continue
            key = job_key(wait.task)
            told = waiting[key] = self._told.get(key) or _Told()
            if not wait.cause or (wait.cause == told.cause and now() < told.at + _REPEAT_AFTER):
                told.differs_since = inf
                continue
            told.differs_since = min(told.differs_since, now())
            if now() >= told.differs_since + told.wait:
                due.append((wait, told))
            elif told.wait == _FIRST_WAIT:
                is_early = True
        self._told = waiting
        # Whoever has just submitted a job is looking at it, so it goes before an older backlog.
        due.sort(key=lambda pair: (pair[1].at, -pair[0].task.pod.created))
        self._outbox.replace((w.task.pod.namespace, partial(self._tell, w, told)) for w, told in due)
        return is_early

    async def _tell(self, wait: Wait, told: _Told) -> None:
        task = self._scheduler.ledger.pending.get(wait.task.uid)
        if task is None or told.differs_since == inf or self._authority.refusal():
            return
        is_first, told.differs_since = not told.cause, inf
        told.cause, told.at, told.wait = wait.cause, now(), min(2 * told.wait, _LONGEST_WAIT)
        message = in_words(self._scheduler, task)
        try:
            for subject in filter(None, (Subject.of(task.pod), Subject.owner_of(task.pod))):
                await self._create_once(subject, task, message, wait.cause, is_first=is_first)
        except KubeError as error:
            if not is_denial(error):
                told.at = -inf

    async def _create_once(
        self, subject: Subject, task: Task, message: str, cause: str, *, is_first: bool
    ) -> None:
        """The Event's name tells a restarted Berth what was said already. A cause that returns is news."""
        try:
            await self._create(subject, task, WAITING, message, digest(f"{subject.uid} {cause}"))
        except Rejected as error:
            if error.status != 409:
                raise
            if not is_first:
                await self._create(subject, task, WAITING, message)

    # Evictions.

    def evicted(self, victim: Victim) -> None:
        self._record(Subject.of(victim.task.pod), victim.task, PREEMPTED, f"Evicted by Berth: {victim.why}.")

    def preempted_by_scheduler(self, task: Task, chosen: Mapping[str, Sequence[str]]) -> None:
        """kube-scheduler tells the victims themselves. Those that a plan counts on are marked as leaving."""
        ledger, why = self._scheduler.ledger, f"{task.pod.key} has the higher priority {task.pod.priority}"
        uids = [uid for uids in chosen.values() for uid in uids if uid in ledger.evicting]
        self.tell_owners([Victim(ledger.tasks[uid], Cause.PREEMPTION, why) for uid in uids], "kube-scheduler")

    def tell_owners(self, victims: Sequence[Victim], evictor: str = "Berth") -> None:
        """Their pods are about to go, and with them the place where people would look."""
        by_owner: dict[Subject, list[Victim]] = {}
        for victim in victims:
            if owner := Subject.owner_of(victim.task.pod):
                by_owner.setdefault(owner, []).append(victim)
        for owner, lost in by_owner.items():
            names = some([victim.task.pod.name for victim in lost])
            self._record(owner, lost[0].task, PREEMPTED, f"{evictor} evicted {names}: {lost[0].why}.")

    def tell_preemptor(self, task: Task, evicted: Sequence[Victim]) -> None:
        names = some([victim.task.pod.key for victim in evicted])
        message = f"Berth evicted {names} to make room on {task.node}: {evicted[0].why}."
        self._record(Subject.of(task.pod), task, PREEMPTING, message)

    def _record(self, subject: Subject, task: Task, reason: str, message: str) -> None:
        """Best effort, as Events are everywhere in Kubernetes."""

        async def record() -> None:
            with contextlib.suppress(KubeError):
                await self._create(subject, task, reason, message)

        self._work.start(record())

    async def _create(self, subject: Subject, task: Task, reason: str, message: str, name: str = "") -> None:
        message = for_namespace(message, subject.namespace, self._scheduler.ledger.catalog.namespaces)
        await self._events.create(subject, reason, message, now(), job_id(job_key(task)), name)
