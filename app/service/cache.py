"""The informers that keep the ledger current, and whether it may be trusted now."""

import asyncio
import time
from functools import partial

from app.kube.client import Client
from app.kube.informer import Informer
from app.ledger.kinds import KINDS, Store, store_config_map
from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.model.membership import VOLCANO
from app.model.queue import OURS
from app.model.shared import Json
from app.service.signals import Signals
from app.service.sinks import NamedSink, NodeSink, PodSink

_PATIENCE = 0.25  # for our watch to deliver a pod that the scheduler's watch already has
_IMPATIENT_FOR = 5  # after that has failed: a relist must not slow every call


class Cache:
    def __init__(self, client: Client, ledger: Ledger, reader: Reader, stale_after: float) -> None:
        self._ledger = ledger
        self._pods = Informer(client, "/api/v1/pods", PodSink(ledger, reader), stale_after)
        self.informers = {
            "nodes": Informer(client, "/api/v1/nodes", NodeSink(ledger, reader), stale_after),
            "pods": self._pods,
        }
        self.queue_statuses: dict[str, Json] = {}  # of our own Queues
        for kind in KINDS:
            sink = NamedSink(partial(self._store, kind.store, kind.group == OURS), self._note_crds)
            self.informers[f"{kind.plural}.{kind.group}".rstrip(".")] = Informer(
                client, kind.path, sink, stale_after, optional=True
            )
        for namespace in sorted({config.namespace for config in reader.devices.configs}):
            path, sink = (
                f"/api/v1/namespaces/{namespace}/configmaps",
                NamedSink(partial(store_config_map, reader, ledger)),
            )
            self.informers[f"configmaps.{namespace}"] = Informer(
                client, path, sink, stale_after, optional=True
            )
        self.signals = Signals()
        ledger.indexes.append(self.signals)
        self._patient_from = 0.0

    def unready(self) -> str:
        """Why the ledger cannot be trusted; empty if it can."""
        for kind, informer in self.informers.items():
            if not informer.fresh:
                return f"the cache of {kind} is {'not synced yet' if informer.age is None else 'stale'}"
        return ""

    async def catch_up(self) -> None:
        await asyncio.gather(*(informer.catch_up() for informer in self.informers.values()))

    def is_behind(self, task: Task) -> bool:
        """Whether this pod is news that our watch has yet to bring."""
        return task.uid not in self._ledger.tasks and self._pods.may_yet_deliver(task.uid, task.pod.version)

    async def catch_up_with(self, task: Task) -> None:
        if time.monotonic() < self._patient_from:
            return
        if not await self.signals.until(task.uid, lambda: not self.is_behind(task), _PATIENCE):
            self._patient_from = time.monotonic() + _IMPATIENT_FOR

    def _note_crds(self) -> None:
        self._ledger.catalog.has_volcano_groups = not self.informers[f"podgroups.{VOLCANO}"].absent

    def _store(self, store: Store, is_our_queue: bool, namespace: str, name: str, obj: Json | None) -> None:
        store(self._ledger, namespace, name, obj)
        if is_our_queue:
            self.queue_statuses.pop(name, None)
            if obj:
                self.queue_statuses[name] = obj.get("status") or {}
