"""Plays a history against Berth, in simulated time, and returns the log."""

import json
import traceback
from functools import partial
from math import ceil, inf

from tests.checker.api_server import ApiServer
from tests.checker.cluster import Cluster
from tests.checker.dra_charges import follow_devices
from tests.checker.driver import Driver
from tests.checker.kube_scheduler import KubeScheduler
from tests.checker.log import (
    Bound,
    Changed,
    Crashed,
    Drained,
    Evicted,
    ExplainedAtGate,
    Held,
    Holds,
    Note,
    Rest,
    Restless,
)
from tests.checker.queue_objects import follow_queues
from tests.checker.run_times import time_runs
from tests.checker.runs import remember
from tests.checker.state import NOMINATED, STUCK_AFTER
from tests.checker.workloads import could_ever_start

# Berth's, in seconds. They are short, so that a rest can outlast them all.
TIMES = {
    "turn_timeout": 5,
    "gang_timeout": 10,
    "backoff": 1,
    "eviction_backoff": 10,
    "reserve_after": 6,
    "stuck_after": STUCK_AFTER,
}
_QUIET_FOR, _SAMPLES_APART = 22, 11
_MOST_EVICTIONS, _MOST_TURNS = 40, 1000  # on the way to one rest; at one moment
_ROUND, _PATIENCE, _MOST_ROUNDS = 4, 25, 150  # of the drain
_LONGEST_KEPT = 90  # room for a replacement that never comes
_STREAM = "stream"


class _NoRest(Exception):
    pass


def play(history, *, looks=True, driver=Driver):
    """With `looks`, somebody keeps asking for explanations and statuses."""
    simulation = Simulation(history["settings"], looks, driver)
    try:
        for event in history["events"]:
            simulation.apply(**event)
        simulation.rest()
        simulation.drain()
    except _NoRest as error:
        simulation.api.record(Restless(str(error)))
    except Exception:
        simulation.api.record(Crashed(traceback.format_exc(limit=-6)))
    return simulation.api.log


class Simulation:
    def __init__(self, settings, looks, driver):
        self._settings, self._looks, self._driver = settings, looks, driver
        self.api = ApiServer()
        self.state, self.cluster = self.api.state, Cluster(self.api)
        self.state.topology_labels = tuple(settings.get("topology_labels", ()))
        self.state.adopts = settings.get("adopts", False)
        self.state.reclaims_from_volcano = settings.get("reclaim_from_volcano", False)
        self.berth = self._start_berth()
        self.api.watchers += [
            partial(watch, self.state) for watch in (follow_queues, follow_devices, remember, time_runs)
        ]
        self.api.watchers += [self._on_change, self.cluster.dra.on_change]
        options = {key: settings[key] for key in ("pace", "late_binds") if key in settings}
        self.scheduler = KubeScheduler(
            self.cluster, self.berth, partial(self.apply, "restart"), explains=looks, **options
        )
        self._last_change, self._last_holds = self.api.now, Holds()

    def apply(self, do, **fields):
        if do not in ("wait", "rest"):
            self.api.record(Changed(f"{do} {json.dumps(fields) if fields else ''}"))
            self._last_change = self.api.now
        getattr(self if do in ("wait", "rest", "restart") else self.cluster, do)(**fields)

    def restart(self):
        self.state.departed = ()
        self.cluster.gate.owed.clear()
        self.state.remembers_from = max(self.state.remembers_from, self.api.now)
        self.berth = self.scheduler.berth = self._start_berth()
        self.scheduler.lose_connection()

    def wait(self, seconds=1):
        until = self.api.now + seconds
        self._settle()
        while (due := self._next_time()) <= until:
            self.state.now = due
            self._settle()
        self.state.now = until
        if self._looks:
            self.berth.look(self.api.now)

    def rest(self):
        """A job whose Bindings are denied goes on trying, so only pods that come, start or go count.

        Yielding never ends, but each turn is four times as long as the last, so a rest fits in between.
        """
        position = len(self.api.log)
        while True:
            self.wait(max(self._last_change + _QUIET_FOR - self.api.now, 1))
            since, first = self._last_change, self.berth.holds()
            is_keeping = first.kept and self.api.now < since + _LONGEST_KEPT
            if self.api.now >= since + _QUIET_FOR and not is_keeping and self.cluster.timers.next == inf:
                self.wait(_SAMPLES_APART)
                if self._last_change == since:
                    break
            entries = [entry for _, entry in self.api.log[position:]]
            if sum(isinstance(entry, Evicted) for entry in entries) > _MOST_EVICTIONS:
                raise _NoRest("evictions do not end")
        self.api.record(Rest(self.state.copy(), (first, self.berth.holds())))
        for pod in self.state.pods.values():
            if self._looks and pod.is_at_gate:
                self.api.record(ExplainedAtGate(pod.name, self.berth.explain(pod.name, self.api.now)))

    def drain(self):
        """The oldest jobs keep ending. With `stream`, small new ones keep coming for their room."""
        idle_rounds = 0
        for number in range(_MOST_ROUNDS):
            waiting = self._waiting()
            running = self._running_jobs()
            is_hopeless = not any(could_ever_start(self.state.without_our_gate(), waiting))
            if is_hopeless or idle_rounds >= (
                _PATIENCE if running else (_QUIET_FOR + _SAMPLES_APART) / _ROUND
            ):
                self.api.record(Drained(self.state.copy(), waiting))
                return
            newcomers = sum(not pod.node for pod in self.state.pods.values()) - len(waiting)
            if self._settings.get("stream") and newcomers < 2:
                # If they could evict, they would rightly keep out any job larger than its entitlement.
                small = {"queue": "default", "pods": [{"gpus": 1}] * 2, "never_preempts": True}
                self.apply("job", name=f"{_STREAM}{number}", **small)
            for pods in running[: ceil(len(running) / 3)]:
                for name in pods:
                    self.apply("succeed", name=name)
            self.wait(_ROUND)
            ended_own = any(not pods[0].startswith(_STREAM) for pods in running)
            is_busy = ended_own or self._waiting() != waiting or self.cluster.timers.next < inf
            idle_rounds = 0 if is_busy or self.berth.holds().kept else idle_rounds + 1
        raise _NoRest("evictions do not end while the cluster drains")

    def _waiting(self):
        return tuple(p.name for p in self.state.pods.values() if not p.node and not p.job.startswith(_STREAM))

    def _running_jobs(self):
        """The names of the pods that end together, those that started first in front."""
        jobs = {}
        for pod in (pod for _, bound in self.api.log.of(Bound) for pod in bound.pods):
            if pod.name in self.state.pods and self.state.pods[pod.name].runs:
                jobs.setdefault(pod.group or pod.name, []).append(pod.name)
        return list(jobs.values())

    def _start_berth(self):
        berth = self._driver(
            **TIMES,
            nominate=self._settings.get("nominate", False),
            evict_short_gangs_after=self._settings.get("evict_short_gangs_after"),
            topology_labels=self.state.topology_labels,
            own_podless_groups=self.state.adopts,
            reclaim_from_volcano=self.state.reclaims_from_volcano,
        )
        for obj in self.api.objects.values():
            berth.put(obj)
        return berth

    def _on_change(self, obj, old, new):
        (self.berth.drop if new is None else self.berth.put)(obj)
        if obj["kind"] == "Pod" and not (old and new and old.waits and new.waits):
            self._last_change = self.api.now

    def _next_time(self):
        return min(self.cluster.timers.next, self.scheduler.next_time, self.berth.next_deadline())

    def _settle(self):
        """Lets everybody act until nobody has anything left to do at this moment."""
        now = self.api.now
        for _ in range(_MOST_TURNS):
            if self.cluster.timers.next <= now:
                self._last_change = now
                self.cluster.timers.fire(now)
            self.scheduler.timers.fire(now)
            # A hasty kube-scheduler tries all its pods before Berth takes a step.
            if self._settings.get("hasty") and self.scheduler.schedule_one():
                continue
            self.berth.step(now, self)
            if not (self.scheduler.poll_binds() or self.scheduler.schedule_one()) and self._next_time() > now:
                break
        else:
            raise _NoRest("it spins while no time passes")
        holds = self.berth.holds()
        if holds != Holds() or holds != self._last_holds:
            self.api.record(Held(holds, self.state.copy()))
        self._last_holds = holds

    # What Berth's server asks of the API server.

    def wake(self, name, retry, nominate):
        if not (name in self.state.pods and self.state.pods[name].waits):
            return
        if nominate is not None:
            self.api.record(Note("Berth nominates", f"{name} on {nominate or 'no node'}"))
            self.api.patch_pod(
                name, annotations={NOMINATED: nominate}, status={"nominatedNodeName": nominate}
            )
        if retry:
            self.api.record(Note("woken", name))
            self.api.patch_pod(name)
            self.scheduler.notice_patch(name)

    def ungate(self, names):
        self._last_change = self.api.now
        if (failed := self.cluster.gate.lift(names)) is None:
            self.apply("restart")
        return failed

    def would_deny(self, name):
        if denied := name in self.state.pods and self.cluster.denies_binding(name):
            self.api.record(Note("denied", f"{name}, in a dry run"))
        return denied

    def would_refuse(self, victims):
        """Each dry run is judged by itself, so together they can pass more than a budget allows."""
        return [name for name in victims if self.cluster.refuses_eviction(name)]

    def evict(self, preemptors, victims):
        """Returns those that a budget did not save."""
        present = tuple(name for name in victims if name in self.state.pods)
        self.api.record(Evicted("Berth", tuple(preemptors), present, self.state.copy(), self.berth.holds()))
        evicted = []
        for name in victims:
            if not self.cluster.refuses_eviction(name):
                self.cluster.delete_pod(name)
                evicted.append(name)
        return evicted
