"""The checker's only contact with Berth: API objects go in, and plain data comes out."""

from math import inf

from app.devices.dialect import Handover
from app.devices.registry import Devices
from app.ledger.batch_kinds import BATCH_KINDS
from app.ledger.holds import HoldKind
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.policy.engine import Engine
from app.policy.settings import PolicySettings
from app.report.explain import explain, node_verdicts
from app.report.groups import group_statuses
from app.report.queues import queue_reports
from tests.checker.log import Explanation, Holds, Place, Plan
from tests.checker.state import BACKFILL

_STORES = {(version, kind): store for (version, kind, _), store in BATCH_KINDS.items()}
_READER = Reader(Devices())
_PHASES = {HoldKind.RESERVATION: "reserved", HoldKind.PREEMPTOR: "evicting"}
_TICK = 2


class Driver:
    def __init__(self, *, stuck_after, nominate, **settings):
        self._engine = Engine(PolicySettings(**settings))
        self._ledger = self._engine.ledger
        self._at_barrier, self._now = {}, 0

    def put(self, obj):
        if obj["kind"] == "Node":
            self._ledger.put_node(_READER.offer(obj))
        elif obj["kind"] == "Pod":
            self._ledger.put_pod(_READER.task(obj))
        else:
            self._store(obj, obj)

    def drop(self, obj):
        if obj["kind"] == "Node":
            self._ledger.drop_node(obj["metadata"]["name"])
        elif obj["kind"] == "Pod":
            self._ledger.drop_pod(obj["metadata"]["uid"])
        else:
            self._store(obj, None)

    def _store(self, obj, value):
        metadata, store = obj["metadata"], _STORES[obj["apiVersion"], obj["kind"]]
        store(self._ledger, metadata.get("namespace", ""), metadata["name"], value)

    def filter(self, pod, nodes, now):
        return self._engine.filter(self._ledger.tasks[pod], nodes, now)

    def prioritize(self, pod, nodes, now):
        return self._engine.prioritize(self._ledger.tasks[pod], nodes, now)

    def preempt(self, pod, proposed, now):
        return self._engine.preempt(self._ledger.tasks[pod], proposed, now, dry_run=False)

    def bind(self, pod, node, now):
        """A refusal, or the annotations of the Binding to write. Neither while the bind waits."""
        engine, task = self._engine, self._ledger.tasks[pod]
        if pod not in self._at_barrier and (job := engine.gang_of(task)):
            if refusal := engine.arrive(task, node, now):
                return refusal.text, None
            self._at_barrier[pod] = job, self._ledger.holds[pod]
        if pod in self._at_barrier:
            job, hold = self._at_barrier[pod]
            if job.holds.get(pod) is hold and job.is_forming:
                engine.open_barrier(job, now)
            if job.holds.get(pod) is hold and job.is_forming:
                return None, None
            del self._at_barrier[pod]
            hold.arrived = False
            if not self._ledger.unconfirmed(pod) and job.is_forming:
                return f"gang {job.name} did not assemble", None
        claim = self._ledger.tasks[pod] if self._ledger.unconfirmed(pod) else engine.claim(task, node, now)
        return (None, self._annotations(claim)) if isinstance(claim, Task) else (claim.text, None)

    def bound(self, pod, now, *, denied):
        if denied:
            self._ledger.forget(pod)

    def _annotations(self, claim):
        notes = {BACKFILL: claim.pod.member.backfill} if claim.pod.member.backfill else {}
        if claim.allocation:
            inventory = self._ledger.books[claim.node].offer.inventory
            ask = claim.shape.wish.ask_in(inventory.dialect)
            handover = Handover(claim.pod, claim.node, inventory, ask, claim.allocation.grants, 0)
            notes |= _READER.devices.annotations(handover)
        return notes

    def step(self, now, server):
        engine, self._now = self._engine, now
        engine.planner.expire(now)
        engine.planner.plan_if_due(now)
        for _ in engine.rounds.run(lambda: now):
            self._evict(now, server)
        self._evict(now, server)
        engine.planner.plan_if_due(now)
        for pod in list(engine.parts.attempts.to_wake):
            engine.parts.attempts.start_clock(pod, now)
            server.wake(pod, True, None)

    def _evict(self, now, server):
        preemption = self._engine.preemption
        while preemption.orders:
            order = preemption.orders.popleft()
            victims = [victim.task.uid for victim in order.victims]
            if not preemption.is_still_wanted(order):
                preemption.abandon(order)
            elif refused := server.would_refuse(victims):
                preemption.failed(order, refused, [], now)
            elif (evicted := server.evict(map(_place, order.preemptors), victims)) != victims:
                preemption.failed(order, [uid for uid in victims if uid not in evicted], evicted, now)

    def next_deadline(self):
        has_work = self._ledger.pending or self._engine.settings.evict_short_gangs_after
        return self._now + _TICK if has_work else inf

    def holds(self):
        """The engine keeps no plans, so a job's holds of one kind stand for one, without a deadline."""
        jobs, by_job, tentative, never = self._ledger.jobs, {}, [], self._now + 1000
        for hold in self._ledger.holds.values():
            if hold.kind is HoldKind.TENTATIVE:
                tentative.append(_place(hold.task))
            else:
                job = jobs.of(hold.task)
                key = (job.key if job.is_forming else hold.task.uid, _PHASES.get(hold.kind, "ready"))
                by_job.setdefault(key, []).append(_place(hold.task))
        plans = [
            Plan(phase, tuple(place.pod for place in places), tuple(places), {}, never)
            for (_, phase), places in by_job.items()
        ]
        for job, uid, charge in self._engine.parts.limits._set_aside.values():
            if uid in job.pending and not job.holds:
                plans.append(Plan("quota", (uid,), (), _in_units(charge), never))
        room = tuple(place for plan in plans for place in plan.places)
        return Holds(tuple(plans), room, tuple(tentative))

    def explain(self, pod, now):
        task = self._ledger.tasks[pod]
        found = explain(self._engine, task, list(node_verdicts(self._engine, task)), now)
        fits = tuple(node["name"] for node in found["nodes"] if node["fits"])
        return Explanation(found["schedulable"], fits, found["summary"])

    def look(self, now):
        list(group_statuses(self._engine, now))
        list(queue_reports(self._engine))


def _place(task):
    grants = task.allocation.grants if task.allocation else None
    return Place(task.uid, task.node, tuple(grant.card for grant in grants or ()))


def _in_units(thousandths):
    """Berth's unit of CPU is a thousandth already."""
    amounts = sorted(thousandths.items())
    return {name: n // (1_000_000 if name == "cpu" else 1000) for name, n in amounts if name != "pods"}
