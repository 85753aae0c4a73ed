"""Plays a history against Berth, in simulated time, and returns the log."""

import json
import traceback
from functools import partial
from math import ceil, inf

from tests.checker.api_server import ApiServer
from tests.checker.cluster import Cluster
from tests.checker.dra_charges import follow_devices
from tests.checker.driver import Driver
from tests.checker.gangs import LATE_MEMBERS_TIMEOUT, awaits_members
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
from tests.checker.past_use import follow_use
from tests.checker.queue_objects import follow_queues
from tests.checker.run_times import job_of, time_runs
from tests.checker.runs import remember
from tests.checker.state import NOMINATED, STUCK_AFTER
from tests.checker.stirs import NoRest, Stirs
from tests.checker.tenant import Tenant
from tests.checker.time_limits import last_turn, remember_ended
from tests.checker.workloads import could_ever_start, waiting_workloads

# Berth's, in seconds. They are short, so that a rest can outlast them all.
TIMES = {
    "turn_timeout": 5,
    "gang_timeout": 10,
    "backoff": 1,
    "eviction_backoff": 10,
    "reserve_after": 6,
    "stuck_after": STUCK_AFTER,
}
_LONGEST_DENIAL = 600  # or a job would go on trying through all of a day's grace period
_QUIET_FOR, _SAMPLES_APART = 22, 11
_MOST_EVICTIONS = 40  # on the way to one rest
_ROUND, _PATIENCE, _MOST_ROUNDS = 4, 25, 150  # of the drain
_LONGEST_KEPT = 90  # room for a replacement that never comes
_MOST_DEADLINES = 12
STREAM = "stream"


def play(history, *, looks=True, driver=Driver):
    """With `looks`, somebody keeps asking for explanations and statuses."""
    simulation = Simulation(history["settings"], looks, driver)
    try:
        for event in history["events"]:
            simulation.apply(**event)
        simulation.rest()
        simulation.outwait_late_members()
        simulation.drain()
    except NoRest as error:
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
        self._tenant = Tenant(self.api)
        self.berth = self._start_berth()
        watchers = (follow_queues, follow_devices, remember, time_runs, remember_ended, follow_use)
        self.api.watchers += [partial(watch, self.state) for watch in watchers]
        self.api.watchers += [self.cluster.owners.on_change, self._on_change, self.cluster.dra.on_change]
        self.api.watchers.append(self.cluster.limits.on_change)
        options = {key: settings[key] for key in ("pace", "late_binds", "sample") if key in settings}
        self.scheduler = KubeScheduler(
            self.cluster, self.berth, partial(self.apply, "restart"), explains=looks, **options
        )
        self._last_change, self._last_holds = self.api.now, Holds()
        self._stirs = Stirs(self.api, TIMES["backoff"])
        self._pauses, self._interruption, self._pauses_to_go = 0, None, 0
        self._evicting, self._is_interrupted, self._is_stale = [], False, False
        self._before_event, self._reserving = None, frozenset()

    def apply(self, do, **fields):
        if do not in ("wait", "rest"):
            self.api.record(Changed(f"{do} {json.dumps(fields) if fields else ''}"))
            self._note_change()
        is_own = do in ("wait", "rest", "restart", "edit_pods", "post_odd")
        getattr(self if is_own else self.cluster, do)(**fields)

    def edit_pods(self, **fields):
        self._tenant.edit_pods(**fields)

    def post_odd(self, **fields):
        for obj in self._tenant.post_odd(**fields):
            self.berth.put(obj)

    def restart(self):
        # An owner's status counts the members that have succeeded.
        self.state.departed = tuple(
            pod for pod in self.state.departed if self.state.group_of(pod).is_inferred
        )
        self._tenant.forget_edits()
        self.cluster.gate.owed.clear()
        self.state.remembers_from = max(self.state.remembers_from, self.api.now)
        self.state.restarted_at, self.state.ended = self.api.now, {}
        self.berth = self.scheduler.berth = self._start_berth()
        self.scheduler.lose_connection()

    def wait(self, seconds=1, then=None, at_pause=1):
        """The event `then` comes at that pause of Berth's searches, or else when the time is over."""
        self._end_denials_after(seconds)
        until = self.api.now + seconds
        self._interruption, self._pauses_to_go = then, at_pause
        self._settle()
        while (due := self._next_time()) <= until:
            self.state.now = due
            self._settle()
        self.state.now = until
        if self._looks:
            self.berth.look(self.api.now)
        self._interrupt()

    def rest(self):
        """Yielding never ends, but each turn is four times as long as the last, so a rest fits between."""
        position, began = len(self.api.log), self.api.now
        while True:
            self._end_denials_after(self.api.now - began)  # each try may leave something to clean up
            self.wait(max(self._calm_at() - self.api.now, 1))
            calm_at, first = self._calm_at(), self.berth.holds()
            is_keeping = first.kept and self.api.now < self._last_change + _LONGEST_KEPT
            if self.api.now >= calm_at and not is_keeping and self.cluster.timers.next == inf:
                self.wait(_SAMPLES_APART)
                if self._calm_at() == calm_at:
                    break
            elif self.api.now < self.cluster.timers.next < inf:
                self.wait(self.cluster.timers.next - self.api.now)
            entries = [entry for _, entry in self.api.log[position:]]
            if sum(isinstance(entry, Evicted) for entry in entries) > _MOST_EVICTIONS:
                raise NoRest("evictions do not end")
        waiting = waiting_workloads(self.state) if self._looks else ()
        summaries = {pod.name: self.berth.explain(pod.name, self.api.now).summary for pod, *_ in waiting}
        self.api.record(Rest(self.state.copy(), (first, self.berth.holds()), summaries))
        for pod in self.state.pods.values():
            if self._looks and pod.is_at_gate:
                self.api.record(ExplainedAtGate(pod.name, self.berth.explain(pod.name, self.api.now)))

    def outwait_late_members(self):
        """A leader that is evicted for being a short gang comes back, and is then waited for again."""
        for _ in range(_MOST_DEADLINES):
            if not any(
                awaits_members(self.state, pod) for pod in self.state.pods.values() if pod.is_expected
            ):
                return
            self.wait(LATE_MEMBERS_TIMEOUT)
            self.rest()
        raise NoRest("leaders start again without end")

    def drain(self):
        """The oldest jobs keep ending. With `stream`, small new ones keep coming for their room.

        Those may evict, unless the stream is "meek".
        """
        idle_rounds, has_outwaited = 0, False
        for number in range(_MOST_ROUNDS):
            waiting = self._waiting()
            running = self._running_jobs()
            is_hopeless = not any(could_ever_start(self.state.without_our_gate(), waiting))
            is_stuck = idle_rounds >= (_PATIENCE if running else (_QUIET_FOR + _SAMPLES_APART) / _ROUND)
            if is_stuck and not (is_hopeless or has_outwaited) and (left := self._time_left_to_services()):
                self.wait(left)
                idle_rounds, has_outwaited = 0, True
                continue
            if is_hopeless or is_stuck:
                self.api.record(Drained(self.state.copy(), waiting, self._settings.get("stream", False)))
                return
            newcomers = sum(not pod.node for pod in self.state.pods.values()) - len(waiting)
            if self._settings.get("stream") and newcomers < 2:
                is_meek = self._settings["stream"] == "meek"
                small = {"queue": "default", "pods": [{"gpus": 1}] * 2, "never_preempts": is_meek}
                self.apply("job", name=f"{STREAM}{number}", **small)
            for pods in running[: ceil(len(running) / 3)]:
                for name in pods:
                    self.apply("succeed", name=name)
            # A leader may take longer to become ready than all the rounds together, even if it has ended.
            until_next = self.cluster.timers.next - self.api.now
            is_awaiting = any(pod.is_expected for pod in self.state.pods.values())
            if until_next == inf and is_awaiting and self.berth.holds().plans:
                until_next = LATE_MEMBERS_TIMEOUT  # it never will be, and its room is rightly kept that long
            self.wait(until_next if not running and _ROUND < until_next < inf else _ROUND)
            ended_own = any(not pods[0].startswith(STREAM) for pods in running)
            is_busy = ended_own or self._waiting() != waiting or self.cluster.timers.next < inf
            is_busy = is_busy or last_turn(self.state) > self.api.now - _ROUND
            idle_rounds = 0 if is_busy or self.berth.holds().kept else idle_rounds + 1
        # A borrower that starts between two newcomers loses its room to the second, and may never finish.
        # The first rounds do not tell, since the history's own jobs may evict on their way to a start.
        since = self.api.log[-1][0] - _MOST_ROUNDS // 2 * _ROUND
        latest = [entry for at, entry in self.api.log.of(Evicted) if at >= since][-_MOST_EVICTIONS:]
        if not (latest and all(e.preemptors and e.preemptors[0].pod.startswith(STREAM) for e in latest)):
            raise NoRest("evictions do not end while the cluster drains")
        self.api.record(Drained(self.state.copy(), self._waiting(), self._settings["stream"]))

    def _time_left_to_services(self):
        """Until the last of their limits ends, if there is a reservation, which may be waiting for that."""
        if not self._reserving:
            return 0
        limited = (pod for pod in self.state.pods.values() if pod.runs and pod.is_service and pod.bound_limit)
        return max([0, *(pod.started_at + pod.bound_limit - self.api.now for pod in limited)])

    def _waiting(self):
        return tuple(p.name for p in self.state.pods.values() if not p.node and not p.job.startswith(STREAM))

    def _running_jobs(self):
        """The names of the pods that end together, those that started first in front."""
        jobs, fillers = {}, [pod for pod in self.state.pods.values() if pod.is_filler]
        for pod in (*fillers, *(pod for _, bound in self.api.log.of(Bound) for pod in bound.pods)):
            if pod.name in self.state.pods and self.state.pods[pod.name].runs and not pod.is_service:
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
            vendor=self._settings.get("vendor"),
        )
        berth.on_regrouped = partial(self.cluster.owners.follow_roles, berth)
        berth.late_members = self.cluster.owners.late_members
        for obj in (*self.api.objects.values(), *self._tenant.posted.values()):
            berth.put(obj)
        berth.on_regrouped()
        return berth

    def _on_change(self, obj, old, new):
        (self.berth.drop if new is None else self.berth.put)(self._tenant.as_edited(obj))
        self.berth.on_regrouped()
        if obj["kind"] == "Pod" and not (old and new and old.waits and new.waits):
            self._note_change()

    def _end_denials_after(self, seconds):
        if self.state.denied and seconds > _LONGEST_DENIAL:
            self.state.denied = frozenset()
            self.api.record(Changed("Bindings are no longer denied"))
            self._note_change()

    def _note_change(self):
        self._last_change, self._is_stale = self.api.now, True
        self._stirs.reset()

    def _calm_at(self):
        """When every back-off that is running now will have ended, and been acted on."""
        stirred = max(self._last_change, self._stirs.last, last_turn(self.state))
        return max(stirred + _QUIET_FOR, self._stirs.backed_off_until + 1)

    def _next_time(self):
        timers = (self.cluster.timers.next, self.cluster.deadlines.next)
        return min(*timers, self.scheduler.next_time, self.berth.next_deadline())

    def _settle(self):
        """Lets everybody act until nobody has anything left to do at this moment."""
        now = self.api.now
        while True:
            if self.cluster.timers.next <= now:
                self._note_change()
                self.cluster.timers.fire(now)
            self.cluster.deadlines.fire(now)
            self.scheduler.timers.fire(now)
            # A hasty kube-scheduler tries all its pods before Berth takes a step.
            if self._settings.get("hasty") and self.scheduler.schedule_one():
                self._stirs.turn(self.berth.holds().plans)
                self._is_stale = True
                continue
            self._step()
            if not (self.scheduler.poll_binds() or self.scheduler.schedule_one()) and self._next_time() > now:
                break
        holds = self.berth.holds()
        if holds != Holds() or holds != self._last_holds:
            self.api.record(Held(holds, self.state.copy()))
        self._last_holds = holds

    def _step(self):
        if not self.berth.is_searching:
            self._is_interrupted, self._is_stale, self._before_event = False, False, None
        if self._interruption or "verbs_every" in self._settings:
            self._evicting = self._evicting_plans()
        self.berth.step(self.api.now, self)
        self.cluster.limits.clean_up(self.berth.left_over())
        self._stirs.turn(plans := self.berth.holds().plans)
        self._reserving = self._jobs_reserving(plans)

    def _jobs_reserving(self, plans):
        names = (name for plan in plans if plan.phase == "reserved" for name in plan.pods)
        return frozenset(self.state.pods[name].job for name in names if name in self.state.pods)

    def _evicting_plans(self):
        return [plan.places for plan in self.berth.holds().plans if plan.phase == "evicting"]

    def _interrupt(self):
        event, self._interruption = self._interruption, None
        if event:
            self.apply(**event)

    def pause(self):
        """Where the server would take in an event or answer a verb."""
        if self.state.restarted_at == self.api.now:
            # A new Berth makes its reservations anew, and may evict for one within the same step.
            self._reserving |= self._jobs_reserving(self.berth.holds().plans)
        self._pauses += 1
        self._pauses_to_go -= 1
        is_event_due = self._interruption and self._pauses_to_go <= 0
        is_verb_due = self._pauses % self._settings.get("verbs_every", inf) == 0 and self.scheduler.has_work
        # No server can take back an eviction that is decided and on its way, so nothing overtakes one.
        if not (is_event_due or is_verb_due) or self._evicting_plans() != self._evicting:
            return
        self._is_interrupted = self._is_stale = True
        self.api.record(Note("in a pause", "an event" if is_event_due else "a verb"))
        self._before_event = self._before_event or self.cluster.gate.as_decided()
        if is_event_due:
            self._interrupt()
        else:
            self.scheduler.schedule_one()

    # What Berth's server asks of the API server.

    def wake(self, name, retry, nominate):
        if not (name in self.state.pods and self.state.pods[name].waits):
            return
        self._stirs.stir("pods are woken or nominated")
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
        self._note_change()
        if (failed := self.cluster.gate.lift(names, self._before_event)) is None:
            self.apply("restart")
        return failed

    def would_deny(self, name):
        if denied := name in self.state.pods and self.cluster.denies_binding(name):
            self.api.record(Note("denied", f"{name}, in a dry run"))
        return denied

    def would_refuse(self, victims):
        """Each dry run is judged by itself, so together they can pass more than a budget allows."""
        return [name for name in victims if self.cluster.refuses_eviction(name)]

    def hasten(self, graces):
        """Evicting a pod that is leaving already only shortens its grace period."""
        for name, grace in graces.items():
            if pod := self.state.pods.get(name):
                most = self.state.tree.inherited(pod.queue, "max_grace")
                assert pod.preemptable is not False and most is not None and most <= grace < pod.grace
                self.api.record(Changed(f"{name} is hastened"))
                self.cluster.shorten_grace(pod, grace)

    def evict(self, preemptors, victims, graces=None, as_overdue=()):
        """Returns those that a budget did not save. Without `graces`, each pod gets what it asks for."""
        preemptors, present = tuple(preemptors), tuple(name for name in victims if name in self.state.pods)
        graces = graces or {name: self.state.pods[name].grace for name in present}
        self.api.record_eviction(
            "Berth",
            preemptors,
            present,
            self.berth.holds(),
            graces=tuple(graces[name] for name in present),
            is_interrupted=self._is_interrupted,
            is_stale=self._is_stale,
            as_overdue=tuple(name for name in present if name in as_overdue),
            reserving=self._reserving,
        )
        evicted = []
        for name in victims:
            if not self.cluster.refuses_eviction(name):
                if name in as_overdue and name in self.state.pods and self.state.pods[name].runs:
                    self.state.ended[job_of(self.state.pods[name])] = self.api.now
                self.cluster.delete_pod(name, graces.get(name))
                evicted.append(name)
        return evicted
