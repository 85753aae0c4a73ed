"""What was promised to each workload. Nothing else writes a hold."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count, islice
from math import inf
from typing import NamedTuple, cast

from app.ledger.holds import Hold, HoldKind, QuotaHold
from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.placement.refusal import Refusal
from app.planner.plans.timers import Timers
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload, WorkloadKey, is_whole, workload_key
from app.planner.settings import Settings
from app.quota.charges import Amounts, add
from app.quota.usage import Usage
from app.quota.used import NO_DEMAND, Demand, demand_of

_SHORTEST_PATIENCE = 10
_VOLUME_TIMEOUT = 600  # kube-scheduler's own, for making a volume between prioritize and bind


class Phase(StrEnum):
    QUOTA = "quota"  # its queue's limits hold it up, and freed quota collects for it
    RESERVED = "reserved"  # freed room collects for it
    EVICTING = "evicting"  # pods are leaving its room
    READY = "ready"  # its room is free, and its binds are expected

    @property
    def collects(self) -> bool:
        return self is Phase.QUOTA or self is Phase.RESERVED


class Ending(NamedTuple):
    reason: str
    backs_off: bool = False


@dataclass(eq=False)
class Plan:
    workload: Workload
    serial: int  # of two plans that are otherwise equal, the older goes first
    _ledger: Ledger
    phase: Phase = Phase.QUOTA
    deadline: float = inf
    demand: Demand = NO_DEMAND
    stalled: Ending | None = None  # how it ends, unless a new search renews it
    unchecked: dict[str, None] = field(default_factory=dict)  # its nodes that changed since the last review
    cost_pods: bool = False  # some were evicted for it
    has_collected: bool = False  # room or quota lay idle for it
    # While it waits.
    waits: dict[str, tuple[float, int]] = field(default_factory=dict)  # by node: for what rank, how many pods
    waits_nearby: bool = False  # for pods on other nodes too, whose end leaves `waits` as it was
    victims: Collection[str] = ()  # the pods that must leave first, whoever evicted them
    proposed: Collection[str] = ()  # those of them that kube-scheduler is to evict
    patience: float = 0  # how long a reservation stays on nodes where nothing ends
    progressed: set[str] = field(default_factory=set)  # nodes where something has
    # Once it is ready.
    tentative: bool = False  # kube-scheduler chose the moment, and may yet choose another node
    latest: float = inf  # however often its one pod is woken
    offered: set[str] = field(default_factory=set)  # pods that filter has passed
    preparing: set[str] = field(default_factory=set)  # those of them whose volumes may be in the making
    missed: set[str] = field(default_factory=set)  # pods that were not offered their node
    arrived: dict[str, None] = field(default_factory=dict)  # pods whose bind waits at the barrier

    @property
    def key(self) -> WorkloadKey:
        return self.workload.key

    @property
    def holds(self) -> Mapping[str, Hold]:
        """The ledger drops a hold whose pod or node has gone, so the plan keeps no copy."""
        return self._ledger.holds_by_plan.get(self.key, {})

    @property
    def placements(self) -> dict[str, Task]:
        return {uid: hold.task for uid, hold in self.holds.items()}

    @property
    def pods(self) -> list[str]:
        return list(self.holds) or [task.uid for task in self.workload.root.first_choice()]

    @property
    def quota(self) -> Mapping[str, int]:
        return hold.amounts if (hold := self._ledger.quota_holds.get(self.key)) else {}

    @property
    def kind(self) -> HoldKind:
        if self.phase is not Phase.READY:
            return HoldKind.PREEMPTOR if self.phase is Phase.EVICTING else HoldKind.RESERVATION
        return (
            HoldKind.TENTATIVE
            if self.tentative
            else HoldKind.GANG
            if self.workload.is_gang
            else HoldKind.TURN
        )


class Plans:
    def __init__(self, ledger: Ledger, usage: Usage, settings: Settings) -> None:
        self._ledger, self._usage, self._settings = ledger, usage, settings
        self._plans: dict[WorkloadKey, Plan] = {}
        self._serials = count()
        self.waiting: dict[WorkloadKey, Plan] = {}  # those that are not ready
        self.deadlines: Timers[WorkloadKey] = Timers()
        self.suspect: dict[WorkloadKey, dict[str, None]] = {}  # due for a review, with the pods that changed
        self.granted: dict[str, None] = {}  # pods that were given free room, and have yet to be woken
        self.stalls = 0
        self.revision = 0  # counts the changes to quota holds; the ledger logs those on nodes
        ledger.indexes.append(self)

    def __iter__(self) -> Iterator[Plan]:
        return iter(list(self._plans.values()))

    def get(self, key: object) -> Plan | None:
        return self._plans.get(cast(WorkloadKey, key))

    def of(self, job: Job, uid: str) -> Plan | None:
        """A further subgroup's plan is not that of the group's other pods."""
        is_apart = job.policies and uid in job.pending and not job.gathers(job.pending[uid])
        return self._plans.get(uid) or (None if is_apart else self.get(job.key))

    def collecting(self) -> list[Plan]:
        return [plan for key in self._ledger.quota_holds if (plan := self.get(key)) and plan.phase.collects]

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        for task in filter(None, (old, new)) if self._plans else ():
            for key in (task.uid, task.pod.member.group):
                if key in self._plans:
                    self.suspect.setdefault(key, {})[task.uid] = None

    def commit(
        self,
        draft: Draft,
        workload: Workload,
        phase: Phase,
        now: float,
        *,
        quota: Amounts | None = None,
        limit: Refusal | None = None,
        tentative: bool = False,
    ) -> Plan | None:
        """Holds what the draft placed, beside those of the plan's holds that it did not remove.

        `quota` is held too: against that `limit` and those below it, or else against all.
        None if the cluster has changed under the draft, which is then refreshed.
        """
        ledger, key = self._ledger, workload.key
        plan = self._plans.get(key) or Plan(workload, next(self._serials), ledger)
        is_new, was = key not in self._plans, plan.phase
        if not draft.refresh() or (was is Phase.READY and phase is not Phase.READY):
            return None
        kept = {uid: hold.task for uid, hold in plan.holds.items() if uid not in draft.removed}
        placements = kept | draft.placed
        if not (placements or phase is Phase.QUOTA) or not _is_current(workload, placements, ledger):
            return None
        self._plans[key] = plan
        plan.workload, plan.phase, plan.tentative, plan.stalled = workload, phase, tentative, None
        plan.demand = demand_of(placements.values() or workload.root.first_choice(), draft.usage)
        self._hold(plan, placements)
        self._hold_quota(plan, quota, was, limit)
        if is_new or was is not phase:
            self._enter(plan, now)
        return plan

    def end(self, key: object) -> None:
        if (plan := self._plans.pop(cast(WorkloadKey, key), None)) is None:
            return
        for uid in list(plan.holds):
            self._ledger.release(uid)
        self._hold_quota(plan, None, plan.phase)
        self.deadlines.cancel(plan.key)
        self.waiting.pop(plan.key, None)
        self.suspect.pop(plan.key, None)

    def opened(self, plan: Plan, now: float) -> None:
        """The members at its barrier have their claims."""
        if not plan.holds:
            self.end(plan.key)
            return
        plan.arrived = {}
        plan.demand = demand_of(plan.placements.values(), self._usage)
        self._restart_clock(plan, now)

    def stall(self, plan: Plan, ending: Ending) -> None:
        """It keeps what it holds until the next round has searched again."""
        if plan.stalled != ending and not (plan.stalled and plan.stalled.backs_off):
            plan.stalled = ending
            self.stalls += 1

    def renew(self, plan: Plan, now: float) -> None:
        self.set_deadline(plan, now + (plan.patience if plan.phase.collects else self._settings.stuck_after))

    def set_deadline(self, plan: Plan, deadline: float) -> None:
        plan.deadline = deadline
        self.deadlines.start(plan.key, deadline)

    def expect(self, plan: Plan, task: Task, now: float, *, offered: bool) -> None:
        """The pod was woken or has passed filter, so from now on it is the scheduler that we wait for."""
        is_new = offered and task.uid not in plan.offered
        if is_new:
            plan.offered.add(task.uid)
        if is_new and task.shape.needs_preparing:
            plan.preparing.add(task.uid)
            self.set_deadline(plan, now + _VOLUME_TIMEOUT)
        elif is_new or not plan.workload.is_gang:
            self._restart_clock(plan, now)

    def arrive(self, plan: Plan, task: Task, now: float) -> None:
        if task.uid in plan.preparing or task.uid not in plan.offered:
            plan.offered.add(task.uid)
            plan.preparing.discard(task.uid)
            self._restart_clock(plan, now)
        plan.arrived[task.uid] = None

    def _restart_clock(self, plan: Plan, now: float) -> None:
        """A large gang takes long to assemble, but each member comes soon after the last."""
        if plan.preparing:
            return
        if plan.workload.is_gang:
            self.set_deadline(plan, now + self._gang_timeout(plan))
        else:
            self.set_deadline(plan, min(now + self._settings.turn_timeout, plan.latest))

    def _enter(self, plan: Plan, now: float) -> None:
        settings = self._settings
        plan.victims = plan.proposed = ()
        if plan.phase is Phase.READY:
            self.waiting.pop(plan.key, None)
            # A turn's own, shorter clock starts when its pod is woken or offered.
            self.set_deadline(
                plan, now + (settings.turn_timeout if plan.tentative else self._gang_timeout(plan))
            )
            plan.latest = now + settings.gang_timeout + settings.turn_timeout
        else:
            self.waiting[plan.key] = plan
            plan.has_collected |= plan.phase.collects
            plan.patience = plan.patience or max(settings.reserve_after, _SHORTEST_PATIENCE)
            self.renew(plan, now)

    def _gang_timeout(self, plan: Plan) -> float:
        group = plan.workload.job.group
        return (plan.workload.is_gang and group and group.timeout) or self._settings.gang_timeout

    def _hold(self, plan: Plan, placements: Mapping[str, Task]) -> None:
        ledger, kind, position = self._ledger, plan.kind, self._ledger.changes.position
        for uid in [uid for uid in plan.holds if uid not in placements]:
            ledger.release(uid)
        plan.preparing &= placements.keys()
        plan.arrived = {
            uid: None
            for uid in plan.arrived
            if uid in plan.holds and plan.holds[uid].task.node == placements[uid].node
        }
        for uid, task in placements.items():
            hold = ledger.holds.get(uid)
            if hold is None or hold.kind is not kind or not _is_same(hold.task, task):
                ledger.hold(Hold(task, kind, plan.key))
                plan.unchecked[task.node] = None
                if kind in (HoldKind.TURN, HoldKind.GANG) and uid not in plan.offered:
                    self.granted[uid] = None
        if plan.phase is not Phase.READY and position != ledger.changes.position:
            held = {task.node for task in placements.values()}
            plan.waits = {node: wait for node, wait in plan.waits.items() if node in held}
            ledger.jobs.touch(plan.workload.root.pods[0])

    def _hold_quota(
        self, plan: Plan, amounts: Amounts | None, was: Phase, limit: Refusal | None = None
    ) -> None:
        job, holds = plan.workload.job, self._ledger.quota_holds
        before = holds.get(plan.key)
        if not plan.phase.collects and before and before.group:
            # Its pods now hold their part. The rest of its minResources stays held until they are bound.
            beyond = add(dict(before.amounts), plan.demand.amounts if was is Phase.QUOTA else {}, -1)
            amounts = {name: amount for name, amount in beyond.items() if amount > 0}
        if (plan.phase.collects or amounts) and self._plans.get(plan.key) is plan:
            group = job.key if isinstance(job.key, GroupKey) and not job.placed else None
            holds[plan.key] = QuotaHold(
                job.queue,
                plan.quota if amounts is None else amounts,
                group,
                *((limit.queue, limit.pool) if limit else ()),
            )
        else:
            holds.pop(plan.key, None)
        if before != holds.get(plan.key):
            self.revision += 1
            self._ledger.openings += before is not None


def _is_same(held: Task, task: Task) -> bool:
    return held is task or (held.takes_the_same_as(task) and held.pod.member == task.pod.member)


def _is_current(workload: Workload, placements: Mapping[str, Task], ledger: Ledger) -> bool:
    """Whether these pods still wait, as they did when the search began, and are all that must start."""
    job, tasks = workload.job, placements.values() or workload.root.first_choice()
    for task in tasks:
        live, hold = job.pending.get(task.uid), ledger.holds.get(task.uid)
        if (
            live is None
            or (live.shape, live.pod.labels) != (task.shape, task.pod.labels)
            or (hold and hold.plan != workload.key)
        ):
            return False
    if ledger.jobs.by_key.get(job.key, job) is not job or any(
        workload_key(job, task) != workload.key for task in islice(tasks, None if job.policies else 1)
    ):
        return False
    return not workload.is_gang or is_whole(job, tasks)
