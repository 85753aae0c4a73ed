"""Writes the status of PodGroups and of our Queues, and only when it has changed."""

import asyncio
import logging
import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from app.kube.client import MERGE_PATCH, Client
from app.kube.errors import KubeError, Rejected
from app.kube.paths import API_ROOTS, segment
from app.model.group import Group, GroupStatus
from app.model.membership import VOLCANO
from app.model.queue import OURS
from app.model.scalars import write_time
from app.model.shared import Json
from app.planner.scheduler import Scheduler
from app.report.groups import group_statuses
from app.report.queues import queue_reports, queue_status
from app.service.authority import Authority
from app.service.background import Background
from app.service.clock import now
from app.service.pacing import paced

log = logging.getLogger(__name__)

_SWEEP_EVERY = 0.4
_IDLE_SWEEP = 5  # for what time alone changes
_REST = 10  # times as long as the last sweep's own work took
_ECHO_WITHIN = 5  # our write comes back on the watch


class _Write(NamedTuple):
    namespace: str
    uid: str
    status: object
    path: str
    body: Json


class StatusWriter:
    def __init__(self, client: Client, scheduler: Scheduler, authority: Authority) -> None:
        self._client, self._scheduler, self._cache = client, scheduler, authority.cache
        self._authority = authority
        self._written: dict[str, tuple[object, float]] = {}  # by UID
        self._last_error = ""
        self._background, self._busy = Background(), set[str]()

    async def run(self) -> None:
        seen: Hashable = None
        while True:
            busy = 0.0
            if not self._authority.refusal() and seen != self._stamp():
                started = time.process_time()
                writes = await self._due_writes()
                seen, busy = self._stamp(), time.process_time() - started
                by_namespace: dict[str, list[_Write]] = {}
                for write in writes:
                    by_namespace.setdefault(write.namespace, []).append(write)
                for namespace, line in by_namespace.items():
                    if namespace not in self._busy:
                        self._busy.add(namespace)
                        self._background.start(self._write_all(namespace, line))
                    else:
                        seen = None
            await asyncio.sleep(max(_SWEEP_EVERY, min(busy * _REST, _IDLE_SWEEP)))

    def _stamp(self) -> Hashable:
        ledger = self._scheduler.ledger
        return (
            ledger.changes.position,
            ledger.openings,
            ledger.jobs.revision,
            self._scheduler.ask.diagnoses,
            now() // _IDLE_SWEEP,
        )

    async def _due_writes(self) -> list[_Write]:
        scheduler = self._scheduler
        writes: list[_Write] = []
        alive = set()
        async for job, status in paced(group_statuses(scheduler, now())):
            if job.group and status:
                alive.add(job.group.uid)
                if self._differs(job.group, status, job.status):
                    writes.append(
                        _Write(job.key.namespace, job.group.uid, status, *_group_patch(job.group, status))
                    )
        ours = {name: queue for name, queue in scheduler.ledger.catalog.queues.items() if queue.api == OURS}
        async for report in paced(queue_reports(scheduler) if ours else ()):
            if queue := ours.get(report["name"]):
                alive.add(queue.uid)
                shown, observed = queue_status(report), self._cache.queue_statuses.get(queue.name) or {}
                if shown != observed and not self._just_wrote(queue.uid, shown):
                    path = f"{API_ROOTS[OURS]}/queues/{segment(queue.name)}/status"
                    writes.append(_Write("", queue.uid, shown, path, {"status": _replacing(observed, shown)}))
        self._written = {uid: entry for uid, entry in self._written.items() if uid in alive}
        return writes

    def _differs(self, group: Group, status: GroupStatus, observed: GroupStatus) -> bool:
        if status == observed or self._just_wrote(group.uid, status):
            return False
        # The upstream scheduling.x-k8s.io CRD has no conditions, and prunes ours.
        pruned = group.key.api != VOLCANO and status._replace(condition=None) == observed
        return not (pruned and self._written.get(group.uid, (None,))[0] == status)

    def _just_wrote(self, uid: str, status: object) -> bool:
        written, at = self._written.get(uid, (None, 0))
        return written == status and now() - at < _ECHO_WITHIN

    async def _write_all(self, namespace: str, writes: Sequence[_Write]) -> None:
        """Each namespace by itself, so that one's slow webhook holds up no other."""
        try:
            for _, uid, status, path, body in writes:
                await self._write(uid, status, path, body)
        finally:
            self._busy.remove(namespace)

    async def _write(self, uid: str, status: object, path: str, body: Json) -> None:
        if self._authority.refusal():
            return
        self._written[uid] = (status, now())
        try:
            await self._client.call("PATCH", path, {"metadata": {"uid": uid}, **body}, MERGE_PATCH)
        except KubeError as error:
            self._written[uid] = (None, 0)
            if not (isinstance(error, Rejected) and error.status == 404) and str(error) != self._last_error:
                self._last_error = str(error)
                log.warning("cannot write a status", extra={"path": path, "error": str(error)})


def _group_patch(group: Group, status: GroupStatus) -> tuple[str, Json]:
    api, namespace, name = group.key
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
