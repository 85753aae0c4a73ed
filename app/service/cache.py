"""The informers that keep the ledger current, and whether it may be trusted now."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from app.dra.resource_claims import DRA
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

_NEEDED_FOR_DRA = [f"{plural}.{DRA}" for plural in ("resourceclaims", "resourceslices", "deviceclasses")]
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
            first, *others = (config for config in reader.devices.configs if config.namespace == namespace)
            # A role that names one ConfigMap allows only a list that selects it.
            selector = "" if others or first.per_node else f"metadata.name={first.name}"
            self.informers[f"configmaps.{namespace}"] = Informer(
                client, path, sink, stale_after, optional=True, field_selector=selector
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
        await self._wait_for(task, lambda: not self.is_behind(task))

    async def catch_up_with_resource_claims(self, task: Task) -> None:
        """kube-scheduler takes a pod only once they exist."""
        dra = self._ledger.dra

        def has_them() -> bool:
            known = self._ledger.tasks.get(task.uid)
            keys = known.pod.resource_claim_keys if known else ()
            return bool(dra.resolver.blind) or all(key in dra.resource_claims for key in keys)

        await self._wait_for(task, has_them)

    async def _wait_for(self, task: Task, condition: Callable[[], bool]) -> None:
        if time.monotonic() < self._patient_from:
            return
        if not await self.signals.until(task.uid, condition, _PATIENCE):
            self._patient_from = time.monotonic() + _IMPATIENT_FOR

    def _note_crds(self) -> None:
        self._ledger.catalog.has_volcano_groups = not self.informers[f"podgroups.{VOLCANO}"].absent
        missing = (name for name in _NEEDED_FOR_DRA if self.informers[name].absent)
        self._ledger.dra.set_blind(next((f"Berth cannot list {name} in version v1" for name in missing), ""))

    def _store(self, store: Store, is_our_queue: bool, namespace: str, name: str, obj: Json | None) -> None:
        store(self._ledger, namespace, name, obj)
        if is_our_queue:
            self.queue_statuses.pop(name, None)
            if obj:
                self.queue_statuses[name] = obj.get("status") or {}
