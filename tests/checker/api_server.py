"""A stand-in for the API server, with the simulated clock. Watchers hear of each write at once."""

import heapq
from datetime import UTC, datetime
from itertools import count
from math import inf

from tests.checker.labels import name_of
from tests.checker.log import Bound, Evicted, Log
from tests.checker.readers import KINDS
from tests.checker.state import State

START = 1_800_000_000


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Timers:
    def __init__(self):
        self._heap, self._serial = [], count()

    @property
    def next(self):
        return self._heap[0][0] if self._heap else inf

    def set(self, when, action, key=None):
        heapq.heappush(self._heap, (when, next(self._serial), action, key))

    def cancel(self, key):
        self._heap = sorted(timer for timer in self._heap if timer[3] != key)

    def fire(self, now):
        while self.next <= now:
            heapq.heappop(self._heap)[2]()


class ApiServer:
    def __init__(self):
        self.objects = {}  # by kind and name, but a pod by its UID, which is what the checker calls it
        self.known = {}  # by pod: what its controller knows, as fields of its record
        self.state = State(START)
        self.log = Log()
        self.watchers = []  # each is called with the object, and with its record before and after
        self._versions = count(1)

    @property
    def now(self):
        return self.state.now

    def record(self, entry):
        self.log.append((self.now - START, entry))

    def record_eviction(self, by, preemptors, victims, holds, **more):
        bound = {pod.name: pod for _, entry in self.log.of(Bound) for pod in entry.pods} if holds.kept else {}
        kept = tuple(
            bound[name.partition("/")[0]]._replace(
                name=f"after {name}", node=node, cards=cards, devices=devices, group="", owner=""
            )
            for name, node, cards, devices in holds.kept
            if name.partition("/")[0] in bound
        )
        self.record(Evicted(by, preemptors, victims, self.state.copy(), holds, kept, **more))
        if preemptors:
            self.state.note_eviction(victims, preemptors[0].pod)

    def put(self, obj):
        metadata = obj["metadata"]
        name = name_of(obj)
        metadata.setdefault("uid", name)
        metadata["resourceVersion"] = str(next(self._versions))
        records = getattr(self.state, KINDS[obj["kind"]][0])
        old, records[name] = records.get(name), self.read(obj)
        self.objects[obj["kind"], name] = obj
        self._notify(obj, old, records[name])

    def read(self, obj):
        obj["metadata"].setdefault("creationTimestamp", timestamp(self.now))
        record = KINDS[obj["kind"]][1](obj)
        known = obj["kind"] == "Pod" and self.known.get(record.name)
        return record._replace(**known) if known else record

    def remove(self, kind, name):
        old = getattr(self.state, KINDS[kind][0]).pop(name)
        self._notify(self.objects.pop((kind, name)), old, None)

    def patch_pod(self, name, *, annotations=None, metadata=None, spec=None, status=None):
        pod = self.objects["Pod", name]
        pod["metadata"]["annotations"] |= annotations or {}
        for part, fields in (("metadata", metadata), ("spec", spec), ("status", status)):
            pod[part] |= fields or {}
        self.put(pod)

    def _notify(self, obj, old, new):
        for watcher in self.watchers:
            watcher(obj, old, new)
