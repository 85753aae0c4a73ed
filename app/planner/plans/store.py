"""Plans begin in `propose` and finish in `end`, and no ending without a start is free."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import count, islice
from math import inf

from app.ledger.holds import Hold, HoldKind, QuotaHold
from app.ledger.ledger import Ledger
from app.ledger.lineage import run_key
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.placement.refusal import Refusal
from app.planner.extender.group_cycle import domain_around
from app.planner.plans.plan import Binds, End, Ending, Eviction, Phase, Plan, PlanIndex, Reservation
from app.planner.plans.retries import Retry
from app.planner.search.arrivals import affinities_met_by_nobody
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload, WorkloadKey, is_whole, workload_key
from app.planner.timers import Timers
from app.planner.view import View
from app.quota.charges import Amounts
from app.quota.used import demand_of

_SHORTEST_RESERVATION = 10
_JUST_AFTER = 1e-3
_VOLUME_TIMEOUT = 600  # kube-scheduler's own, for making a volume between prioritize and bind


class Plans(PlanIndex):
    def __init__(self, view: View) -> None:
        super().__init__()
        self._view, self._ledger, self._settings = view, view.ledger, view.settings
        self._serials = count()
        self.deadlines: Timers[WorkloadKey] = Timers()
        self.closings: Timers[WorkloadKey] = Timers()  # when a maintenance window takes a held node
        self.suspect: dict[WorkloadKey, dict[str, None]] = {}  # due for a review, with the pods that changed
        self.granted: dict[str, None] = {}  # pods that were given free room, and have yet to be woken
        self.stalls = 0
        self.endings = Counter[End]()
        view.ledger.indexes.append(self)
        view.ledger.job_indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if not self._plans:
            return
        if new and new.node and new.pod.is_service and not (old and old.node):
            # Only a search can tell whether a plan can do without the room or quota that a service took.
            for plan in self.collecting():
                is_near = new.node in plan.awaited or not plan.holds
                if is_near or self._view.meets_limits(plan.workload.job):
                    self.stall(plan, Ending(End.NO_ROOM, "its room will not come free"))
        for task in filter(None, (old, new)):
            for key in (task.uid, task.pod.member.group):
                if key in self._plans:
                    self.suspect.setdefault(key, {})[task.uid] = None

    # The way in, and the way out.

    def propose(
        self,
        draft: Draft,
        workload: Workload,
        phase: Phase,
        *,
        quota: Amounts | None = None,
        limit: Refusal | None = None,
        tentative: bool = False,
    ) -> Plan | None:
        """Holds what the draft placed, beside those of the plan's holds that it did not remove.

        `quota` is held too: against that `limit` and those below it, or else against all.
        The search may have been paused, so the draft is refreshed first. None if it no longer holds.
        """
        plan = self._plans.get(workload.key) or Plan(workload, next(self._serials), self._ledger)
        is_new, was = not self.is_live(plan), plan.phase
        if not draft.refresh() or (was is Phase.READY and phase is not Phase.READY):
            return None
        kept = {uid: hold.task for uid, hold in plan.holds.items() if uid not in draft.removed}
        placements = kept | draft.placed
        if not (placements or phase is Phase.QUOTA) or not _is_current(workload, placements, self._ledger):
            return None
        is_admitted_now = not (phase.collects or tentative or was is Phase.READY)
        if is_admitted_now and workload.job.awaits_members:
            return None
        if is_admitted_now and not self._view.within_limits(draft, workload.job):
            return None
        if phase is Phase.READY:
            self.withdraw_proposal(plan)
        self._plans[plan.key] = plan
        had_no_room = plan.stalled is not None and plan.stalled.kind is End.NO_ROOM
        plan.workload, plan.phase, plan.stalled = workload, phase, None
        if is_new or was is not phase:
            self._enter(plan, tentative=tentative)
        plan.binds.tentative = tentative
        demand = demand_of(placements.values() or workload.root.needed, draft.usage)
        if plan.has_begun and (demand.has_more_devices(plan.demand) or not workload.job.counted.total()):
            plan.has_begun = False  # it asks for more than it was given, or has lost its leaders
        plan.demand = demand
        if phase is Phase.EVICTING:
            plan.first_in = affinities_met_by_nobody(draft.placed.values(), draft.neighbours)
        self._hold(plan, placements)
        self._hold_quota(plan, quota, limit)
        plan.has_just_moved = had_no_room and phase is not Phase.READY and bool(plan.unchecked)
        if phase is Phase.EVICTING:
            self._take_victims(plan, draft)
        return plan

    def end(self, plan: Plan, ending: Ending) -> None:
        if not self.is_live(plan):
            return
        self.withdraw_proposal(plan)
        if not plan.binds.tentative:  # that was only a guess at kube-scheduler's next bind
            self.endings[ending.kind] += 1
            self._back_off(plan, ending)
        del self._plans[plan.key]
        for uid in list(plan.holds):
            self._ledger.release(uid)
        self._hold_quota(plan, None)
        self.deadlines.cancel(plan.key)
        self.closings.cancel(plan.key)
        self.waiting.pop(plan.key, None)
        self.suspect.pop(plan.key, None)

    def _back_off(self, plan: Plan, ending: Ending) -> None:
        if ending.kind in (End.STARTED, End.GONE):
            return
        retries, job, now = self._view.retries, plan.workload.job, self._view.now
        retries.back_off(Retry.PLAN, job.key, now, ending.reason)
        if plan.has_evicted and ending.kind.wastes_victims:
            retries.back_off(Retry.EVICT, plan.key, now, ending.reason)
        if ending.kind is End.LAPSED:
            retries.back_off(Retry.START, job.key, now, ending.reason)
            for uid in plan.holds:
                self._view.feedback.lapsed(uid)
            self._avoid_its_domain(plan)

    def _avoid_its_domain(self, plan: Plan) -> None:
        """kube-scheduler makes no call for a domain in which it refuses a member every node."""
        view, settings = self._view, self._settings
        absent = next((hold.task for uid, hold in plan.holds.items() if uid not in plan.binds.offered), None)
        if absent and (nodes := domain_around(absent, self._ledger)):
            backoff = view.retries.current((Retry.START,), plan.workload.job.key)
            next_plan = backoff.until if backoff else view.now
            view.feedback.avoid(absent, nodes, next_plan + settings.gang_timeout + settings.backoff)

    # While a plan waits.

    def stall(self, plan: Plan, ending: Ending) -> None:
        """The plan keeps what it holds until the next round has searched again."""
        is_explained = plan.stalled and plan.stalled.kind in (End.STUCK, End.NOT_EVICTED)  # the rest follows
        if plan.stalled != ending and not is_explained:
            plan.stalled = ending
            self.stalls += 1

    def watch_windows(self, plan: Plan, holds: Iterable[Hold]) -> None:
        """For holds that a review has just looked at."""
        windows, now = self._ledger.windows, self._view.now
        moments = (windows.closes_at(hold.task, hold.task.node) + _JUST_AFTER for hold in holds)
        if (first := min((moment for moment in moments if moment > now), default=inf)) < inf:
            self.closings.start(plan.key, min(first, self.closings.end_of(plan.key) or inf))

    def follow_windows(self) -> None:
        for key in self.closings.expire(self._view.now):
            plan = self._plans[key]
            plan.unchecked |= dict.fromkeys(hold.task.node for hold in plan.holds.values())
            self.suspect.setdefault(key, {})

    def renew(self, plan: Plan, *, had_expired: bool) -> None:
        """For a reservation that a search has just confirmed or moved."""
        if had_expired:  # or it could move for ever, just before each node would have emptied
            plan.reservation.timeout *= 2
        plan.reservation.progressed.clear()
        self._set_deadline(plan, plan.reservation.timeout)

    def resume(self, plan: Plan) -> None:
        """For a reservation that stands in for one which a restart has lost."""
        plan.has_begun = plan.phase is Phase.RESERVED

    def leave_to_scheduler(self, plan: Plan, victims: Collection[str]) -> None:
        """kube-scheduler is to evict these, and does so at once or not at all."""
        plan.eviction.proposed = victims
        self._set_deadline(plan, self._settings.turn_timeout)

    def withdraw_proposal(self, plan: Plan) -> None:
        """Victims that kube-scheduler has not evicted by now are staying."""
        for uid in [uid for uid in plan.eviction.proposed if uid in self._ledger.evicting]:
            self._ledger.mark_evicting(uid, False)
            plan.has_evicted = False
        plan.eviction.proposed = ()

    # Once it is ready.

    def expect(self, plan: Plan, task: Task, *, offered: bool) -> None:
        """The pod was woken or has passed filter, so from now on it is the scheduler that we wait for."""
        is_new = offered and task.uid not in plan.binds.offered
        if is_new:
            plan.binds.offered.add(task.uid)
        if is_new and task.shape.needs_preparing:
            plan.binds.preparing.add(task.uid)
            self._set_deadline(plan, _VOLUME_TIMEOUT)
        elif is_new or not plan.workload.is_gang:
            self._restart_clock(plan)

    def expect_again(self, plan: Plan) -> None:
        """Its pod was sent back, and so comes behind all the others that the scheduler has yet to try."""
        if not plan.binds.preparing:
            self._set_deadline(plan, self._gang_timeout(plan))

    def miss(self, plan: Plan, task: Task) -> bool:
        """Notes that the pod was not offered its node. Returns whether that is the first time."""
        is_first = task.uid not in plan.binds.missed
        plan.binds.missed.add(task.uid)
        return is_first

    def arrive(self, plan: Plan, task: Task) -> None:
        binds = plan.binds
        if task.uid in binds.preparing or task.uid not in binds.offered:
            binds.offered.add(task.uid)
            binds.preparing.discard(task.uid)
            self._restart_clock(plan)
        binds.arrived[task.uid] = None

    def leave_barrier(self, plan: Plan, uid: str) -> None:
        plan.binds.arrived.pop(uid, None)

    def open_barrier(self, plan: Plan) -> None:
        """The members at its barrier have their claims."""
        if not plan.holds:
            self.end(plan, Ending(End.STARTED))
            return
        plan.binds.arrived = {}
        plan.demand = demand_of(plan.placements.values(), self._view.usage)
        if all(hold.task.pod.is_expected for hold in plan.holds.values()):
            self._keep_for_late_members(plan)
        else:
            self._restart_clock(plan)

    def _keep_for_late_members(self, plan: Plan) -> None:
        """They may take minutes, so the room becomes a reservation, which others may borrow."""
        plan.phase, plan.has_begun, plan.has_evicted = Phase.RESERVED, True, False
        self._enter(plan, tentative=False)
        self._hold(plan, plan.placements)
        self._hold_quota(plan, None)
        self._set_deadline(plan, self._settings.late_members_timeout)
        self._ledger.openings += 1  # for those who may borrow it now

    def _restart_clock(self, plan: Plan) -> None:
        """A large gang takes long to assemble, but each member comes soon after the last."""
        if plan.binds.preparing:
            return
        if plan.workload.is_gang:
            self._set_deadline(plan, self._gang_timeout(plan))
        else:
            self._set_deadline(plan, min(self._settings.turn_timeout, plan.binds.latest - self._view.now))

    def _set_deadline(self, plan: Plan, seconds: float) -> None:
        plan.deadline = self._view.now + seconds
        self.deadlines.start(plan.key, plan.deadline)

    def _gang_timeout(self, plan: Plan) -> float:
        group = plan.workload.job.group
        return (plan.workload.is_gang and group and group.timeout) or self._settings.gang_timeout

    def _enter(self, plan: Plan, *, tentative: bool) -> None:
        settings, timeout = self._settings, plan.reservation.timeout
        plan.reservation, plan.eviction, plan.binds = Reservation(), Eviction(), Binds()
        self.waiting[plan.key] = plan
        if plan.phase is Phase.READY:
            del self.waiting[plan.key]
            plan.binds.latest = self._view.now + settings.gang_timeout + settings.turn_timeout
            # A turn's own, shorter clock starts when its pod is woken or offered.
            self._set_deadline(plan, settings.turn_timeout if tentative else self._gang_timeout(plan))
        elif plan.phase.collects:
            if plan.phase is Phase.RESERVED:
                plan.reservation.since = self._view.now
            plan.reservation.timeout = timeout or max(settings.reserve_after, _SHORTEST_RESERVATION)
            self._set_deadline(plan, plan.reservation.timeout)

    def _take_victims(self, plan: Plan, draft: Draft) -> None:
        """Marks the pods as leaving, and ends the plans whose holds the draft took."""
        ledger, victims = self._ledger, draft.to_evict()
        for key in dict.fromkeys(ledger.holds[uid].plan for uid in draft.victims if uid in ledger.holds):
            if other := self.get(key):
                self.end(other, Ending(End.DISPLACED, f"{plan.workload.name} took its room"))
        for task in victims:
            ledger.mark_evicting(task.uid, True)
            if ledger.jobs.is_ours(task) and ledger.jobs.queue_of(task) != plan.workload.job.queue:
                self._view.retries.back_off(Retry.TAKE_BACK, run_key(task), self._view.now, about=plan.key)
        awaited = [
            uid
            for uid, task in draft.removed.items()
            if uid in ledger.leaving and (uid in draft.victims or draft.placed_on(task.node))
        ]
        # With none, it waits for quota that leaving pods hold.
        plan.eviction.victims = dict.fromkeys(awaited or ledger.leaving)
        plan.has_evicted |= bool(victims)
        self._set_deadline(plan, self._settings.stuck_after)

    def _hold(self, plan: Plan, placements: Mapping[str, Task]) -> None:
        ledger, binds, kind, position = self._ledger, plan.binds, plan.kind, self._ledger.changes.position
        for uid in [uid for uid in plan.holds if uid not in placements]:
            ledger.release(uid)
        binds.preparing &= placements.keys()
        staying = (uid for uid in binds.arrived if uid in plan.holds)
        binds.arrived = {uid: None for uid in staying if plan.holds[uid].task.node == placements[uid].node}
        for uid, task in placements.items():
            hold = ledger.holds.get(uid)
            is_first = task.pod.rules.affinity in plan.first_in and not plan.phase.collects
            if (
                hold is None
                or (hold.kind, hold.is_first) != (kind, is_first)
                or not _is_same(hold.task, task)
            ):
                ledger.hold(Hold(task, kind, plan.key, is_first))
                plan.unchecked[task.node] = None
                if kind in (HoldKind.TURN, HoldKind.GANG) and uid not in binds.offered:
                    self.granted[uid] = None
        if plan.phase is not Phase.READY and position != ledger.changes.position:
            held = {task.node for task in placements.values()}
            plan.awaited = {node: pods for node, pods in plan.awaited.items() if node in held}
            ledger.jobs.touch(plan.workload.root.pods[0])

    def _hold_quota(
        self, plan: Plan, amounts: Mapping[str, int] | None, limit: Refusal | None = None
    ) -> None:
        job, holds = plan.workload.job, self._ledger.quota_holds
        before = holds.get(plan.key)
        if plan.phase.collects and self.is_live(plan):
            group = job.key if isinstance(job.key, GroupKey) and not job.placed else None
            amounts = plan.quota if amounts is None else amounts
            hold = QuotaHold(
                job.queue, amounts, group, keeps_room=bool(amounts) and plan.phase is Phase.RESERVED
            )
            holds[plan.key] = hold._replace(up_to=limit.queue, pool=limit.pool) if limit else hold
        else:
            holds.pop(plan.key, None)
        if before != holds.get(plan.key):
            self.revision += 1
            if before is not None:
                self._ledger.openings += 1


def _is_same(held: Task, task: Task) -> bool:
    return held is task or (held.takes_the_same_as(task) and held.pod.member == task.pod.member)


def _is_current(workload: Workload, placements: Mapping[str, Task], ledger: Ledger) -> bool:
    """Whether these pods still wait, as they did when the search began, and are all that must start."""
    job, tasks = workload.job, placements.values() or workload.root.needed
    for task in tasks:
        live, hold = job.pending.get(task.uid), ledger.holds.get(task.uid)
        if live is None or (live.shape, live.pod.labels) != (task.shape, task.pod.labels):
            return False
        if hold and hold.plan != workload.key:
            return False
    if ledger.jobs.by_key.get(job.key, job) is not job:
        return False
    if any(workload_key(job, task) != workload.key for task in islice(tasks, None if job.policies else 1)):
        return False
    return not workload.is_gang or is_whole(job, tasks)
