"""The ledger and policy with no cluster: objects go in as the informers would deliver them."""

import copy
import itertools
from collections import Counter

from app.devices.dialect import Handover
from app.devices.registry import Devices, DeviceSettings
from app.lab.audit import overbooked
from app.ledger.batch_kinds import BATCH_KINDS
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.model.membership import BACKFILL
from app.model.scalars import write_time
from app.placement.fit import judge
from app.policy.engine import Engine
from app.policy.settings import PolicySettings
from app.report.explain import explain, node_verdicts
from app.report.nodes import node_report

START = 1_800_000_000
STORES = {(version, kind): store for (version, kind, _), store in BATCH_KINDS.items()}


class World:
    def __init__(self, *objects, devices=None, **settings):
        self.reader = Reader(Devices(devices or DeviceSettings()))
        self.engine = Engine(PolicySettings(**settings))
        self.ledger = self.engine.ledger
        self.now = START
        self.pods, self.node_objects = {}, {}
        self.evicted, self.starts = [], []
        self.linger = False  # victims stay, terminating, until the test deletes them
        self._to_try, self._at_barrier = {}, {}
        self._serial = itertools.count(1)
        self.add(*objects)

    def add(self, *objects):
        """An object's UID is its name, and each is younger than the one before."""
        for obj in map(copy.deepcopy, objects):
            metadata = obj["metadata"]
            metadata.setdefault("uid", name := metadata["name"])
            self.now += 0.001
            metadata.setdefault(
                "creationTimestamp", f"{write_time(self.now)[:-1]}{f'{self.now % 1:.4f}'[1:]}Z"
            )
            if obj["kind"] == "Node":
                self.node_objects[name] = obj
                self.ledger.put_node(self.reader.offer(obj))
            elif obj["kind"] == "Pod":
                self.pods[name], self._to_try[name] = obj, None
                self.changed(name)
            else:
                STORES[obj["apiVersion"], obj["kind"]](self.ledger, metadata.get("namespace", ""), name, obj)
        return self

    def changed(self, name):
        self.pods[name]["metadata"]["resourceVersion"] = str(next(self._serial))
        self.ledger.put_pod(self.reader.task(self.pods[name]))

    def delete(self, *names):
        for name in names:
            del self.pods[name]
            self.ledger.drop_pod(name)
        return self

    def task(self, pod):
        return self.ledger.tasks[pod] if isinstance(pod, str) else self.reader.task(pod)

    @property
    def nodes(self):
        return sorted(state.name for state in self.ledger.managed())

    @property
    def bound(self):
        return {name: node for name, pod in self.pods.items() if (node := pod["spec"].get("nodeName"))}

    @property
    def running(self):
        """How many pods are bound, by the first part of their names."""
        return dict(Counter(name.partition("-")[0] for name in self.bound))

    def reason(self, pod, node):
        refusal = judge(self.task(pod).shape, self.ledger.nodes.get(node))
        return refusal and refusal.reason

    def passing(self, pod):
        return self.engine.filter(self.task(pod), self.nodes, self.now).passed

    def refusal(self, name):
        return self.task(name).pod.waiting.refusal

    def report(self, node):
        return node_report(self.ledger.nodes[node])

    def explain(self, pod):
        task = self.task(pod)
        return explain(self.engine, task, list(node_verdicts(self.engine, task)), self.now)

    def overbooked(self):
        pods = [{"status": {}} | copy.deepcopy(pod) for pod in self.pods.values()]
        for container in (container for pod in pods for container in pod["spec"]["containers"]):
            container["resources"]["requests"] = container["resources"]["limits"]
        return overbooked(list(self.node_objects.values()), pods)

    def run(self, seconds=0):
        """Lets time pass, and offers each new or woken pod to the verbs until none is left."""
        self.now += seconds
        engine = self.engine
        for _ in range(1000):
            engine.planner.expire(self.now)
            engine.planner.plan_if_due(self.now)
            if not self._to_try:
                list(engine.rounds.run(lambda: self.now))
            busy = self._evict() | self._open_barriers()
            engine.planner.plan_if_due(self.now)
            self._to_try |= engine.parts.attempts.to_wake
            if not self._to_try and not busy:
                return self
            for name in list(self._to_try):
                self.try_pod(name)
        raise AssertionError(f"it does not come to rest: {list(self._to_try)}")

    def try_pod(self, name):
        self._to_try.pop(name, None)
        self.engine.parts.attempts.to_wake.pop(name, None)
        task = self.ledger.tasks.get(name)
        if not task or not task.pending or name in self._at_barrier or task.pod.scheduler != "berth":
            return
        passed, failed, hopeless = self.engine.filter(task, self.nodes, self.now)
        if not passed:
            message = "; ".join(sorted({*failed.values(), *hopeless.values()}))
            condition = {"type": "PodScheduled", "status": "False", "message": message}
            self.pods[name]["status"] = {"conditions": [condition]}
            self.changed(name)
            return
        node = passed[0] if len(passed) == 1 else self.engine.prioritize(task, passed, self.now)[0][0]
        if self.engine.gang_of(task):
            assert self.engine.arrive(task, node, self.now) is None
            self._at_barrier[name] = node
        else:
            self._write(self.engine.claim(task, node, self.now))

    def _open_barriers(self):
        arrived, holds = self._at_barrier, self.ledger.holds
        for name in [
            name for name, node in arrived.items() if name not in holds or holds[name].task.node != node
        ]:
            del arrived[name]
            self._to_try[name] = None
        for job in {self.ledger.jobs.of(self.task(name)) for name in arrived}:
            self.engine.open_barrier(job, self.now)
        through = [name for name in arrived if self.ledger.unconfirmed(name)]
        for name in through:
            del arrived[name]
            self._write(self.task(name))
        return bool(through)

    def _write(self, claim):
        assert isinstance(claim, Task), claim
        pod = self.pods[claim.uid]
        pod["spec"]["nodeName"], pod["status"] = claim.node, {"phase": "Running"}
        notes = pod["metadata"]["annotations"]
        notes |= {BACKFILL: claim.pod.member.backfill} if claim.pod.member.backfill else {}
        if claim.allocation:
            inventory = self.ledger.nodes[claim.node].offer.inventory
            ask = claim.shape.wish.ask_in(inventory.dialect)
            notes |= self.reader.devices.annotations(
                Handover(claim.pod, claim.node, inventory, ask, claim.allocation.grants, 0)
            )
        self.starts.append(claim.uid)
        self.changed(claim.uid)

    def _evict(self):
        orders = self.engine.preemption.orders
        victims = [victim.task.uid for order in orders for victim in order.victims]
        orders.clear()
        self.evicted += victims
        for name in victims:
            self.pods[name]["metadata"]["deletionTimestamp"] = write_time(self.now)
            self.changed(name) if self.linger else self.delete(name)
        return bool(victims)
