"""What Berth does not know: objects that it cannot read, and kinds whose cache is stale.

One rule holds for both. A pod that needs what is not known waits, and is told why. No other pod notices.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from app.ledger.dra.tracker import DraTracker
from app.ledger.facts import Facts
from app.ledger.filing import Filing
from app.ledger.owners import Owners
from app.ledger.pod_sets import asked_by
from app.ledger.records import Task
from app.ledger.unknown import CLAIMS, CLASSES, FOR_ANY_DEVICE, NO_ONE_OBJECT, TEMPLATES, Ref
from app.ledger.volumes.tracker import VolumeTracker
from app.model.decoding import Fault
from app.model.membership import COSCHEDULING, NATIVE, VOLCANO, WORKLOADS, GroupKey
from app.model.native_group import workload_of
from app.model.pod import GATE
from app.model.queue import OURS
from app.model.shared import shared

# Kinds are called as kubectl calls them.
NODES, PODS, NAMESPACES, CONFIG_MAPS = "nodes", "pods", "namespaces", "configmaps"
_PRIORITIES, _HYPER_NODES = "priorityclasses.scheduling.k8s.io", "hypernodes.topology.volcano.sh"

# Room and quota. Every pod is in a queue, which its namespace may choose, and any Queue may hold room back.
NEEDED_BY_EVERY_POD = (NODES, PODS, NAMESPACES, f"queues.{OURS}", f"queues.{VOLCANO}")
# These say who may be evicted, and who must go together.
NEEDED_TO_EVICT = (
    "poddisruptionbudgets.policy",
    WORKLOADS,
    *(f"podgroups.{api}" for api in (VOLCANO, COSCHEDULING, NATIVE)),
)
# A pod needs these by way of its PodGroup or its ResourceClaims.
_NAMED_BY_OTHERS = (CLASSES, _PRIORITIES, _HYPER_NODES)


class Unreadable(NamedTuple):
    name: str  # for people, such as "ResourceClaim ml/gpus"
    uid: str
    fault: Fault


class Lack(str):
    """A flaw that is not the pod's own, and ends with the blind spot."""

    __slots__ = ()


def config_maps_of(dialect: str) -> str:
    """To a pod, its device plugin's ConfigMaps are a kind of their own."""
    return f"{CONFIG_MAPS} of {dialect}"


class BlindSpots:
    def __init__(self, facts: Facts, dra: DraTracker, volumes: VolumeTracker, owners: Owners) -> None:
        self._facts, self._unknown = facts, facts.unknown
        self._dra, self._volumes, self._owners = dra, volumes, owners
        self.unreadable: dict[Ref, Unreadable] = {}
        self.on_unreadable: Callable[[Unreadable], None] = lambda _: None
        self._waiting = Filing[Ref]()  # pending pods, under the objects that they name
        self._dirty: dict[str, None] = {}  # pods

    # What the cache says.

    def note(self, ref: Ref, found: Unreadable | None) -> None:
        """After an object has been stored. None if it was read in full, or has gone."""
        if self.unreadable.get(ref) != found:
            self._file(ref, found)
        elif any(kind in self._unknown.stale or kind in self._unknown.set_aside for kind in _NAMED_BY_OTHERS):
            self._redo(self._waiting.get(ref))  # it may name such an object now

    def retain(self, kind: str, uids: Container[str]) -> None:
        for ref, found in list(self.unreadable.items()):
            if ref.kind == kind and found.uid not in uids:
                self._file(ref, None)

    def set_stale(self, stale: Mapping[str, str]) -> None:
        """Pods follow in `catch_up`, since they may be many."""
        if stale != self._unknown.stale:
            self._unknown.stale = stale
            self._dirty = dict.fromkeys(self._facts.pending)

    def catch_up(self) -> Iterator[None]:
        while self._dirty:
            self._redo([self._dirty.popitem()[0]])
            yield

    # Questions.

    def against_starting(self, task: Task) -> str:
        return next(filter(None, map(self._unknown.about, self._needs(task))), "")

    def against_evicting(self) -> str:
        """An object that is set aside protects nobody, or its owner would gain by spoiling it."""
        return next(
            (self._unknown.stale[kind] for kind in NEEDED_TO_EVICT if kind in self._unknown.stale), ""
        )

    def counts(self) -> Counter[str]:
        return Counter(ref.kind for ref in self.unreadable)

    def resolve(self, task: Task) -> Task:
        """With the flaw that it has for what is not known now, in place of any earlier."""
        shape = task.shape
        had_one = isinstance(shape.flaw, Lack)
        if not (had_one or self._unknown.stale or self._unknown.set_aside):
            return task
        flaw_of_devices = shape.dra.flaw if shape.dra else ""
        if not had_one and shape.flaw not in ("", flaw_of_devices):
            return task
        # A pod at the gate is only kept from passing it. With a flaw it would not count against the limits.
        is_judged = not task.node and not (task.pod.waiting and GATE in task.pod.waiting.gates)
        why = self.against_starting(task) if is_judged else ""
        flaw = Lack(why) if why else flaw_of_devices
        return task if flaw == shape.flaw else replace(task, shape=shared(replace(shape, flaw=flaw)))

    # For the ledger.

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old and not old.node:
            self._waiting.file(old.uid, ())
        if new and new.pending:
            self._waiting.file(new.uid, _named_by(new))

    def _needs(self, task: Task) -> Iterator[Ref]:
        """Beside what every pod needs. None needs its volumes, which kube-scheduler judges if we cannot."""
        pod = task.pod
        yield Ref(NAMESPACES, pod.namespace)
        yield from _named_by(task)
        yield from (Ref(config_maps_of(ask.dialect), NO_ONE_OBJECT) for ask in task.shape.wish.asks)

        if pod.member.kin and self._owners.is_unseen(pod):
            yield Ref(pod.member.kin.kind, NO_ONE_OBJECT)
        job = self._facts.jobs.by_key.get(pod.member.group) if pod.member.group else None
        wishes = [wish for wishes in asked_by(pod).values() for wish in wishes]
        if job and job.group:
            wishes += job.topology
            if job.group.priority_class:
                yield Ref(_PRIORITIES, job.group.priority_class)
        if any(required and not level.label for level, required in wishes):
            yield Ref(_HYPER_NODES, NO_ONE_OBJECT)

        if pod.resource_claims:
            yield from FOR_ANY_DEVICE
        for found in filter(None, map(self._dra.resource_claims.get, pod.resource_claim_keys)):
            yield from (Ref(CLASSES, option.device_class) for option in found.spec.options())

    def _file(self, ref: Ref, found: Unreadable | None) -> None:
        set_aside = self._unknown.set_aside.setdefault(ref.kind, {})
        before = set_aside.pop(ref.key, None)
        self.unreadable.pop(ref, None)
        if found:
            self.unreadable[ref] = found
            self.on_unreadable(found)
            if not found.fault.is_harmless:
                set_aside[ref.key] = f"{found.name} cannot be read: {found.fault.why}"
        if not set_aside:
            del self._unknown.set_aside[ref.kind]
        if before != set_aside.get(ref.key):
            # Only administrators write what is outside any namespace, so looking at all pods is rare.
            self._redo(self._waiting.get(ref) if "/" in ref.key else self._facts.pending)
            self._volumes.doubt_changed(ref)

    def _redo(self, uids: Iterable[str]) -> None:
        for stored in list(filter(None, map(self._facts.pending.get, uids))):
            if (task := self.resolve(self._dra.limits.resolve(stored))) is not stored:
                self._facts.restate(task)
            self._volumes.reconsider(stored.uid)


def _named_by(task: Task) -> list[Ref]:
    """A template is no longer needed once the ResourceClaim has been made from it."""
    pod, group = task.pod, task.pod.member.group
    named = {_declaring(group): None} if group else {}
    for claim in pod.resource_claims or ():
        template = Ref(TEMPLATES, f"{pod.namespace}/{claim.template}")
        named[Ref(CLAIMS, claim.key) if claim.is_named else template] = None
    return list(named)


def _declaring(group: GroupKey) -> Ref:
    if group.api == WORKLOADS:
        return Ref(WORKLOADS, workload_of(group)[0])
    return Ref(f"podgroups.{group.api}", str(group))
