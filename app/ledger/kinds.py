"""The kinds beside nodes and pods, and how an object of each enters the ledger. None removes it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.model.disruption import read_budget, read_priority_class
from app.model.group import GroupStatus, read_group, read_group_status
from app.model.hyper_node import read_hyper_node
from app.model.membership import COSCHEDULING, QUEUE_NAME, VOLCANO, GroupKey
from app.model.pod_rules import NAMESPACE_NAME
from app.model.queue import OURS, read_queue
from app.model.shared import Json

Store = Callable[[Ledger, str, str, Json | None], None]


def _store_group(api: str, ledger: Ledger, namespace: str, name: str, obj: Json | None) -> None:
    key, group = GroupKey(api, namespace or "default", name), read_group(api, obj) if obj else None
    job = ledger.jobs.by_key.get(key)
    if (job.group if job else None) != group:
        ledger.openings += bool(job and job.group)  # it may have held others back
        ledger.catalog.revision += job is not None
        ledger.jobs.set_group(key, group)
    if job := ledger.jobs.by_key.get(key):
        job.status = read_group_status(obj) if obj else GroupStatus()


def _store_queue(api: str, ledger: Ledger, _: str, name: str, obj: Json | None) -> None:
    before = ledger.catalog.queues
    ledger.catalog.set_queue(api, name, read_queue(api, obj) if obj else None)
    if ledger.catalog.queues is not before:
        ledger.openings += 1
        ledger.catalog.revision += 1


def _store_budget(ledger: Ledger, namespace: str, name: str, obj: Json | None) -> None:
    ledger.catalog.set_budget(namespace or "default", name, read_budget(obj) if obj else None)
    ledger.catalog.revision += 1
    ledger.openings += bool(ledger.quota_holds)  # a pod under a budget may not borrow reserved room


def _store_priority_class(ledger: Ledger, _: str, name: str, obj: Json | None) -> None:
    ledger.catalog.revision += 1
    ledger.openings += 1
    ledger.catalog.priority_classes.pop(name, None)
    if obj:
        ledger.catalog.priority_classes[name] = read_priority_class(obj)


def _store_namespace(ledger: Ledger, _: str, name: str, obj: Json | None) -> None:
    catalog = ledger.catalog
    labels = {**(obj["metadata"].get("labels") or {}), NAMESPACE_NAME: name} if obj else None
    if catalog.namespaces.pop(name, None) != labels:
        catalog.namespaces_revision += 1
        catalog.revision += 1
        ledger.openings += 1
    if labels:
        catalog.namespaces[name] = labels
    queue = (obj["metadata"].get("annotations") or {}).get(QUEUE_NAME) or None if obj else None
    if catalog.namespace_queues.get(name) != queue:
        catalog.namespace_queues.pop(name, None)
        catalog.namespace_queues |= {name: queue} if queue else {}
        catalog.revision += 1
        ledger.openings += 1
        ledger.jobs.requeue(name, ledger.nodes)


def _store_hyper_node(ledger: Ledger, _: str, name: str, obj: Json | None) -> None:
    known, hyper_node = ledger.levels.hyper_nodes, read_hyper_node(obj) if obj else None
    if known.pop(name, None) != hyper_node:
        ledger.levels.forget()
        ledger.catalog.revision += 1
        ledger.openings += 1
    if hyper_node:
        known[name] = hyper_node


def store_config_map(reader: Reader, ledger: Ledger, namespace: str, name: str, obj: Json | None) -> None:
    for config in reader.devices.configs:
        if namespace == config.namespace and name.startswith(config.prefix):
            reader.config_maps.pop((namespace, name), None)
            if obj:
                reader.config_maps[namespace, name] = obj.get("data") or {}
            if (state := ledger.nodes.get(name.removeprefix(config.prefix))) and state.offer:
                ledger.put_node(reader.reconfigured(state.offer))


class Kind(NamedTuple):
    """The cache, snapshots, the command line and the roles all follow this table."""

    version: str
    name: str
    plural: str
    store: Store

    @property
    def group(self) -> str:
        return self.version.rpartition("/")[0]

    @property
    def path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.version}/{self.plural}"


KINDS = (
    Kind(f"{VOLCANO}/v1beta1", "PodGroup", "podgroups", partial(_store_group, VOLCANO)),
    Kind(f"{COSCHEDULING}/v1alpha1", "PodGroup", "podgroups", partial(_store_group, COSCHEDULING)),
    Kind(f"{VOLCANO}/v1beta1", "Queue", "queues", partial(_store_queue, VOLCANO)),
    Kind(f"{OURS}/v1alpha1", "Queue", "queues", partial(_store_queue, OURS)),
    Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", _store_budget),
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", _store_priority_class),
    Kind("topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", _store_hyper_node),
    Kind("v1", "Namespace", "namespaces", _store_namespace),
)
STORES = {(kind.version, kind.name): kind.store for kind in KINDS}
