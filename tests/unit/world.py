"""The ledger and policy with no cluster: objects go in as the informers would deliver them."""

import copy
import itertools

from app.devices.registry import Devices, DeviceSettings
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.model.scalars import write_time
from app.policy.engine import Engine
from app.policy.fit import judge
from app.policy.settings import PolicySettings
from app.report.explain import explain, node_verdict
from app.report.nodes import node_report

START = 1_800_000_000


class World:
    def __init__(self, *objects, devices=None, **settings):
        self.reader = Reader(Devices(devices or DeviceSettings()))
        self.engine = Engine(PolicySettings(**settings))
        self.ledger = self.engine.ledger
        self.now = START
        self.pods = {}
        self._serial = itertools.count(1)
        self.add(*objects)

    def add(self, *objects):
        """A pod's UID is its name, and each is a second younger than the one before."""
        for obj in map(copy.deepcopy, objects):
            metadata, serial = obj["metadata"], next(self._serial)
            metadata.setdefault("uid", metadata["name"])
            metadata["resourceVersion"] = str(serial)
            if "creationTimestamp" not in metadata:
                self.now += 0.001
                metadata["creationTimestamp"] = write_time(START - 10_000 + serial)
            if obj["kind"] == "Node":
                self.ledger.put_node(self.reader.offer(obj))
            else:
                self.pods[metadata["uid"]] = obj
                self.ledger.put_pod(self.reader.task(obj))

    def delete(self, *names):
        for name in names:
            del self.pods[name]
            self.ledger.drop_pod(name)

    def task(self, pod):
        return self.ledger.tasks[pod] if isinstance(pod, str) else self.reader.task(pod)

    @property
    def nodes(self):
        return sorted(book.name for book in self.ledger.managed())

    def reason(self, pod, node):
        refusal = judge(self.task(pod).shape, self.ledger.books.get(node))
        return refusal and refusal.reason

    def passing(self, pod):
        return self.engine.filter(self.task(pod), self.nodes, self.now).passed

    def place(self, pod):
        """Takes a new pod through filter, prioritize and bind. Returns its claim, if it got one."""
        self.add(pod)
        task = self.task(pod["metadata"]["name"])
        if not (passed := self.passing(task.uid)):
            return None
        (node, _), *_ = self.engine.prioritize(task, passed, self.now)
        claim = self.engine.claim(task, node)
        assert isinstance(claim, Task)
        self.ledger.put_pod(claim)
        return claim

    def report(self, node):
        return node_report(self.ledger.books[node])

    def explain(self, pod):
        task = self.task(pod)
        return explain(self.engine, task, [node_verdict(self.engine, task, name) for name in self.nodes])
