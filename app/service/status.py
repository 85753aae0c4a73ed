"""Writes the status of PodGroups and of our Queues, and only when it has changed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Container
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import NamedTuple

import orjson

from app.kube.client import MERGE_PATCH, Client
from app.kube.errors import KubeError, Rejected
from app.kube.paths import API_ROOTS, segment
from app.ledger.job import Job
from app.model.group import Group, GroupStatus
from app.model.membership import COSCHEDULING, NATIVE, VOLCANO
from app.model.queue import OURS
from app.model.scalars import write_time
from app.model.shared import Json
from app.planner.scheduler import Scheduler
from app.report.causes import for_namespace
from app.report.groups import group_statuses
from app.report.queues import queue_reports, queue_status
from app.service.authority import Authority
from app.service.clock import now
from app.service.outbox import Outbox, Write
from app.service.pacing import paced
from app.service.sweeps import keep_sweeping

log = logging.getLogger(__name__)

_ECHO_WITHIN = 5  # our write comes back on the watch
# Seconds for which news must last, if only people read it. The wait doubles with each write in a row.
_FOR_NEWS, _FOR_NEW_WORDS, _LONGEST_WAIT = 1, 5, 30
_CALM_AFTER = 60  # with no write for so long, that wait starts short again
_LONGEST_BACK_OFF = 300
# A gang that is inferred from its owner has no PodGroup, and the owner's status is not ours.
_WRITTEN_APIS = (VOLCANO, COSCHEDULING, NATIVE)


class _Change(NamedTuple):
    namespace: str
    uid: str
    status: object
    patch: Callable[[], tuple[str, Json]]  # the path and the body
    wait: float  # none for a phase, on which controllers act


@dataclass(slots=True)
class _Progress:
    """Of one object's status."""

    written: object = None
    written_at: float = -inf
    differs_since: float = inf
    in_a_row: int = 0  # writes that had to wait
    failures: int = 0

    def due_at(self, change: _Change) -> float:
        if self.failures:
            return self.written_at + min(2.0 ** min(self.failures, 16), _LONGEST_BACK_OFF)
        if change.status == self.written:
            return self.written_at + _ECHO_WITHIN
        return self.differs_since + min(change.wait * 2.0 ** min(self.in_a_row, 16), _LONGEST_WAIT)


class StatusWriter:
    """One small pod can change the message of every waiting gang, and change it back as it ends."""

    def __init__(self, client: Client, scheduler: Scheduler, authority: Authority) -> None:
        self._client, self._scheduler, self._authority = client, scheduler, authority
        self._progress: dict[str, _Progress] = {}  # by UID
        self._last_error = ""
        self._urgent, self._casual = Outbox(per_second=50, burst=100), Outbox(per_second=2, burst=10)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._urgent.run())
            group.create_task(self._casual.run())
            await keep_sweeping(self._scheduler, self._authority, self._sweep)

    async def _sweep(self) -> bool:
        """Returns whether a write will be due in a moment."""
        alive, is_early = dict[str, _Progress](), False
        due: list[tuple[_Change, _Progress]] = []
        async for uid, change in self._changes():
            progress = alive[uid] = self._progress.get(uid) or _Progress()
            if change is None:
                progress.differs_since, progress.failures = inf, 0
                continue
            if progress.differs_since == inf and now() > progress.written_at + _CALM_AFTER:
                progress.in_a_row = 0
            progress.differs_since = min(progress.differs_since, now())
            if now() >= progress.due_at(change):
                due.append((change, progress))
            else:
                is_early |= progress.due_at(change) < now() + _ECHO_WITHIN
        self._progress = alive
        due.sort(key=lambda pair: pair[1].differs_since)
        writes: dict[bool, list[tuple[str, Write]]] = {True: [], False: []}
        for change, progress in due:
            is_urgent = not (change.wait or progress.failures)
            writes[is_urgent].append((change.namespace, partial(self._write, change, progress)))
        self._urgent.replace(writes[True])
        self._casual.replace(writes[False])
        return is_early

    async def _changes(self) -> AsyncIterator[tuple[str, _Change | None]]:
        """The UID of each object whose status is ours to write, and what it lacks."""
        scheduler = self._scheduler
        async for job, status in paced(group_statuses(scheduler, now())):
            if job.group and status and job.group.key.api in _WRITTEN_APIS:
                status = _for_its_team(status, job.key.namespace, scheduler.ledger.catalog.namespaces)
                if job.group.key.api == NATIVE:
                    yield job.group.uid, self._of_native_group(job, job.group, status)
                else:
                    yield job.group.uid, self._of_group(job.group, status, job.status)
        ours = {name: queue for name, queue in scheduler.ledger.catalog.queues.items() if queue.api == OURS}
        async for report in paced(queue_reports(scheduler) if ours else ()):
            if queue := ours.get(report["name"]):
                shown = queue_status(report)
                observed = self._authority.cache.queue_statuses.get(queue.name) or {}
                patch = partial(_queue_patch, queue.name, observed, shown)
                wait = _FOR_NEWS if shown["state"] == observed.get("state") else 0
                yield (
                    queue.uid,
                    None if shown == observed else _Change("", queue.uid, shown, patch, wait),
                )

    def _of_group(self, group: Group, status: GroupStatus, observed: GroupStatus) -> _Change | None:
        last = self._progress.get(group.uid) or _Progress()
        differs_in_words = status._replace(condition=observed.condition) == observed
        # The upstream scheduling.x-k8s.io CRD has no conditions, and prunes ours.
        is_pruned = group.key.api != VOLCANO and differs_in_words and not observed.condition
        if status == observed or (is_pruned and last.written == status and not last.failures):
            return None
        wait = _FOR_NEWS
        if not differs_in_words or (last.written is None and not observed.condition):
            wait = 0
        elif _reason(status) == _reason(last.written if is_pruned else observed):
            wait = _FOR_NEW_WORDS
        return _Change(group.key.namespace, group.uid, status, partial(_group_patch, group, status), wait)

    def _of_native_group(self, job: Job, group: Group, status: GroupStatus) -> _Change | None:
        observed = self._authority.cache.native_conditions.get((group.key.namespace, group.key.name))
        has_pods = job.pending or job.placed or job.finished or job.others
        verdict = observed.change_for(status.condition) if observed and status.condition else None
        if not (observed and verdict and has_pods):
            return None
        # A True is for good, so it waits for the Bindings, which may yet fail.
        if verdict.status == "True" and any(map(self._scheduler.ledger.is_binding, job.placed.values())):
            return None
        # The first False waits a moment, in which the group may start, or the scheduler write its own.
        wait = 0 if verdict.status == "True" else _FOR_NEW_WORDS if observed.present else _FOR_NEWS
        return _Change(
            group.key.namespace, group.uid, verdict, partial(observed.patch, group.key, verdict, now()), wait
        )

    async def _write(self, change: _Change, progress: _Progress) -> None:
        if self._authority.refusal() or now() < progress.due_at(change):
            return
        progress.written, progress.written_at, progress.differs_since = change.status, now(), inf
        progress.in_a_row += bool(change.wait)
        path, body = change.patch()
        try:
            patch = orjson.dumps(body | {"metadata": {"uid": change.uid, **body.get("metadata", {})}})
            await self._client.send("PATCH", path, patch, MERGE_PATCH)
        except KubeError as error:
            progress.failures += 1
            has_changed = isinstance(error, Rejected) and error.status in (404, 409)
            if not has_changed and str(error) != self._last_error:
                self._last_error = str(error)
                log.warning("cannot write a status", extra={"path": path, "error": str(error)})
        else:
            progress.failures = 0


def _reason(status: object) -> str:
    return status.condition.reason if isinstance(status, GroupStatus) and status.condition else ""


def _for_its_team(status: GroupStatus, namespace: str, namespaces: Container[str]) -> GroupStatus:
    if (condition := status.condition) is None:
        return status
    message = for_namespace(condition.message, namespace, namespaces)
    return status._replace(condition=condition._replace(message=message))


def _queue_patch(name: str, observed: Json, shown: Json) -> tuple[str, Json]:
    return f"{API_ROOTS[OURS]}/queues/{segment(name)}/status", {"status": _replacing(observed, shown)}


def _group_patch(group: Group, status: GroupStatus) -> tuple[str, Json]:
    api, namespace, name, _ = group.key
    path = f"{API_ROOTS[api]}/namespaces/{segment(namespace)}/podgroups/{segment(name)}"
    counts = {field: getattr(status, field) or None for field in ("running", "succeeded", "failed")}
    condition = status.condition and {
        **status.condition._asdict(),
        "status": "True",
        "lastTransitionTime": write_time(now()),
    }
    body = {"phase": status.phase, **counts, "conditions": [condition] if condition else None}
    return path if api == VOLCANO else f"{path}/status", {"status": body}  # Volcano's has no subresource


def _replacing(old: Json, new: Json) -> Json:
    """A merge patch that also removes what `new` lacks."""
    nested = {
        key: _replacing(old[key], value)
        for key, value in new.items()
        if isinstance(value, dict) and key in old
    }
    return dict.fromkeys(old) | new | nested
