"""Warns a job, by an Event on a pod and on its owner, shortly before its time limit ends."""

import asyncio
from collections.abc import Hashable
from functools import partial

from app.kube.errors import KubeError, Rejected
from app.kube.events import TIME_LIMIT, Events, Subject
from app.kube.pods import is_denial
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.ledger.time_limits import ends_at
from app.report.causes import digest, job_id
from app.report.time_limits import about_its_limit, within_notice
from app.service.authority import Authority
from app.service.clock import now
from app.service.outbox import Outbox
from app.service.pacing import paced

_EVERY = 1
_JOBS_A_SECOND, _BURST = 3, 25
_TOGETHER = 60  # a job's pods whose limits end within the same minute share one warning


class TimeWarnings:
    def __init__(self, events: Events, ledger: Ledger, authority: Authority) -> None:
        self._events, self._ledger, self._authority = events, ledger, authority
        self._outbox = Outbox(_JOBS_A_SECOND, _BURST)
        self._told: set[Hashable] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._outbox.run())
            while True:
                await asyncio.sleep(_EVERY)
                if not self._authority.refusal():
                    await self._sweep()

    async def _sweep(self) -> None:
        due: dict[Hashable, Task] = {}
        async for task in paced(within_notice(self._ledger, now())):
            member = task.pod.member
            due.setdefault((member.group or member.owner or task.uid, ends_at(task) // _TOGETHER), task)
        self._told &= due.keys()
        untold = ((key, task) for key, task in due.items() if key not in self._told)
        self._outbox.replace((task.pod.namespace, partial(self._warn, key, task)) for key, task in untold)

    async def _warn(self, key: Hashable, task: Task) -> None:
        if key in self._told or task.uid not in self._ledger.tasks or self._authority.refusal():
            return
        self._told.add(key)
        if not self._ledger.time_limits.enforced(task):
            return
        message = f"Pod {task.pod.name}: {about_its_limit(self._ledger, task, now())}"
        for subject in filter(None, (Subject.of(task.pod), Subject.owner_of(task.pod))):
            name = digest(f"{subject.uid} {key}")  # so that a restarted Berth does not say it again
            try:
                await self._events.create(subject, TIME_LIMIT, message, now(), job_id(task), name)
            except KubeError as error:
                was_said = isinstance(error, Rejected) and error.status == 409
                if not (was_said or is_denial(error)):
                    self._told.discard(key)
