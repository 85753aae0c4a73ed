"""Whom a workload may evict for its own sake, and which of them do the least harm."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import ceil, inf
from typing import NamedTuple

from app.ledger.holds import HoldKind
from app.ledger.job import Job, job_key, run_key
from app.ledger.records import Shape, Task
from app.model.pod import USUAL_GRACE
from app.planner.effects import Cause, Victim
from app.planner.plans.retries import Retry
from app.planner.policy.balance import Ground, Part, parts_of
from app.planner.policy.disruption import Disruption, may_evict
from app.planner.policy.harm import devices, devices_stopped, expected_wait, harm
from app.planner.policy.lending import borrows_from, could_borrow
from app.planner.policy.reclaim import RECLAIM, Reclaim
from app.planner.policy.yielding import Yielding
from app.planner.search.draft import Draft, Gone
from app.planner.search.rule import Price, Rule
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import UNIT, is_device

_LAST_RESORT = 2**33  # a queue within its entitlement pays for a guarantee only if no priority will do


class _Cost(NamedTuple):
    """Of one victim. All after the wait only break ties."""

    rank: float
    stopped: float
    wait: float
    priority: float
    distance: int  # the nearest relatives pay first
    is_large: bool  # a pod that needs a whole node would be slow to return
    age: float


class Preemption(Rule):
    """Lower priorities of its own queue, fillers, its borrowers, jobs that must yield, and others' excess."""

    def __init__(self, view: View, workload: Workload, *, evicts: bool, by_scheduler: bool = False) -> None:
        """When victims go `by_scheduler`, they may be any scheduler's pods, but no other queue's."""
        super().__init__(view)
        self._tree = view.ledger.catalog.tree
        self._workload, self._job, self._priority = workload, workload.job, workload.job.priority
        self._evicts, self._by_scheduler = evicts, by_scheduler
        self._stuck_jobs = view.retries.about(Retry.STUCK, workload.key)
        self._evicted_for = view.retries.about(Retry.TAKE_BACK, run_key(workload.root.pods[0]))
        # A search asks several times about each pod.
        self._judged_at: object = None
        self._judged: dict[str, bool] = {}
        self._costs: dict[str, _Cost] = {}
        self._borrowing_gangs: dict[Job, bool] = {}
        view.usage.catch_up()
        self.disruption, self.reclaim = Disruption(view, self._may_go), Reclaim(view, workload)
        self._yielding = Yielding(view, workload, self.disruption)
        self._yields = self._yielding.is_on and not by_scheduler

    @classmethod
    def of(cls, view: View, workload: Workload) -> "Preemption":
        """For Berth's own evictions."""
        return cls(view, workload, evicts=may_evict_now(view, workload))

    # Who may be taken.

    def may_take(self, task: Task) -> bool:
        if self._judged_at != (stamp := (self._ledger.changes.position, self._ledger.jobs.revision)):
            self._judged_at, self._judged, self._costs = stamp, {}, {}
        if (verdict := self._judged.get(task.pod.uid)) is None:
            is_leaving = task.pod.uid in self._ledger.leaving
            verdict = is_leaving or (self._evicts and self._is_due(task) and not self.protection(task))
            self._judged[task.pod.uid] = verdict
        return verdict

    def _is_due(self, task: Task) -> bool:
        jobs = self._ledger.jobs
        if not jobs.is_ours(task):
            return (self._by_scheduler or jobs.is_filler(task)) and task.pod.priority < self._priority
        if job_key(task) == self._job.key:
            return False
        if borrows_from(self._view, task, self._job):
            return True
        queue, priority = jobs.queue_of(task), jobs.priority_of(task)
        if queue == self._job.queue:
            return priority < self._priority or self._must_yield(task)
        if self._by_scheduler or not (grounds := self.reclaim.grounds(queue, self._pool_of(task))):
            return False
        return grounds != [Ground.YIELD] or self._must_yield(task)

    def protection(self, task: Task) -> str:
        """What keeps this workload from a pod that is otherwise due, in words that follow the pod's name."""
        ledger = self._ledger
        if task.uid in ledger.holds and not self._may_take_hold(task):
            return "is about to start"
        if self._is_reclaim(task):
            queue = ledger.jobs.queue_of(task)
            if kept_by := self.reclaim.kept_by(queue):
                return f"is in queue {kept_by}, which is not reclaimable"
            if not self.reclaim.reaches(queue, ledger.jobs.priority_of(task)):
                return "has a higher priority, and reclaimAnyPriority is off"
            if task.uid in self._evicted_for or task.pod.member.group in self._evicted_for:
                return "is what this job was evicted for, within the last hour"
        if self._stuck_jobs and job_key(task) in self._stuck_jobs:
            return "is of a job whose evicted pods keep getting stuck"
        return self.disruption.protection(task)

    def _may_take_hold(self, held: Task) -> bool:
        hold = self._ledger.holds[held.uid]
        plan = self._view.plans.get(hold.plan)
        if plan is None or hold.kind in (HoldKind.TENTATIVE, HoldKind.RESERVATION):
            return False
        if not plan.eviction.proposed and any(uid in self._ledger.evicting for uid in plan.eviction.victims):
            return False  # its order would be dropped, and the taker would wait for victims that stay
        # The rest of a broken gang would go on idling without its hold.
        return not (plan.workload.job.is_broken and self._is_reclaim(held))

    def _may_go(self, task: Task) -> bool:
        """Also a member that only goes with its gang: one that joined a borrower, or is in another pool."""
        if self.may_take(task):
            return True
        job = self.disruption.gang_of(task)
        if job is None or self.protection(task):
            return False
        return self._is_lent(task) or (
            job.queue != self._job.queue and any(map(self.may_take, job.placed.values()))
        )

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        full = self.disruption.in_full(draft, victims)
        reclaimed = next((task for task in full or () if self._is_reclaim(task)), None)
        if full is None or reclaimed is None:
            return full
        gains = self.reclaim.expected_gains(draft, self._pool_of(victims[0]))
        return None if gains and self._judge(draft, gains, full) is None else full

    def confine(self, draft: Draft) -> Draft | None:
        if len(self.reclaim.pools) == 1 or next(self.reclaim.borrowers(), None) is None:
            return None
        confined = draft.fork()
        confined.admits = self.reclaim.admits
        return confined

    def permits(self, draft: Draft) -> bool:
        return self.verdict(draft) is not None

    def verdict(self, draft: Draft) -> list[Victim] | None:
        """Judges a finished draft. Returns each pod to evict with its cause, or None if they may not go."""
        start, victims = self._view.draft(self._workload.key), draft.to_evict()
        full = self.disruption.in_full(start, victims)
        if full is None or any(task.uid not in draft.removed for task in full):
            return None
        gains = parts_of(self._view, self._job.queue, draft.placed.values())
        grounds = self._judge(start, gains, list(draft.victims.values()))
        if grounds is None or not all(map(self._may_go, victims)):
            return None
        return [self._with_cause(task, grounds) for task in victims]

    def _judge(
        self, draft: Draft, gains: Sequence[Part], victims: Sequence[Task]
    ) -> dict[str, Ground] | None:
        def grounds_of(task: Task) -> Collection[Ground] | None:
            if not self._is_reclaim(task):
                return None
            return tuple(Ground) if self._must_yield(task) else RECLAIM

        staying = [task for task in victims if task.uid not in self._ledger.leaving]
        return (
            self.reclaim.judge(draft, gains, staying, grounds_of)
            if any(map(self._is_reclaim, staying))
            else {}
        )

    def _with_cause(self, task: Task, grounds: dict[str, Ground]) -> Victim:
        name, jobs = self._workload.name, self._ledger.jobs
        if self._is_lent(task):
            return Victim(task, Cause.BACKFILL, f"it borrowed room that was reserved for {name}")
        if not self._is_reclaim(task) and jobs.priority_of(task) < self._priority:
            return Victim(task, Cause.PREEMPTION, f"{name} has the higher priority {self._priority}")
        queue = jobs.queue_of(task)
        if (ground := grounds.get(queue, Ground.YIELD)) is Ground.YIELD:
            return Victim(task, Cause.YIELD, self._yielding.why(task))
        gang = self.disruption.gang_of(task)
        borrower = next(filter(self._is_due, gang.placed.values()), task) if gang else task
        where = f" of pool {self._pool_of(borrower)}" if len(self._view.usage.pool_names) > 1 else ""
        own = f"{name} of queue {self._job.queue} is within its own"
        return Victim(task, Cause.RECLAIM, f"queue {queue} is above its {ground.value}{where}, and {own}")

    # What they cost.

    def counts_as_gone(self, leaving: Task) -> bool:
        return expected_wait(self._view, leaving) <= USUAL_GRACE

    def rank(self, task: Task) -> float:
        return self._cost(task).rank

    def price(self, victims: Collection[Task], shared_by: int = 1) -> Price:
        if not victims:
            return Price()
        ranks, stopped, waits, priorities, distances, large, ages = zip(
            *map(self._cost, victims), strict=True
        )
        total = harm(sum(stopped) / shared_by, self._devices_wanted, max(waits))
        ties = (
            max(distances),
            max(priorities),
            sum(large) / shared_by,
            len(ages) / shared_by,
            sum(ages) / len(ages),
        )
        return Price(max(ranks), round(total, 3), ties)

    def _cost(self, task: Task) -> _Cost:
        if (cost := self._costs.get(task.pod.uid)) is None:
            cost = self._costs[task.pod.uid] = self._work_out_cost(task)
        return cost

    def _work_out_cost(self, task: Task) -> _Cost:
        view, jobs = self._view, self._ledger.jobs
        stopped, wait = devices_stopped(view, task), expected_wait(view, task)
        if not stopped:
            return _Cost(self._lowest_own if wait else -inf, 0, wait, -inf, 0, False, 0)
        priority = jobs.priority_of(task)
        if not self._is_reclaim(task):
            is_own = jobs.is_ours(task) and jobs.queue_of(task) == self._job.queue
            rank = max(priority, self._lowest_own) if is_own or self._by_scheduler else self._lowest_own
            return _Cost(rank, stopped, wait, priority, 0, False, -max(task.pod.started, task.pod.created))
        queue = jobs.queue_of(task)
        is_last_resort = self.reclaim.grounds(queue, self._pool_of(task)) == [Ground.GUARANTEE]
        rank = self._lowest_own + _LAST_RESORT * is_last_resort
        distance = len(self._tree.apart(self._job.queue, queue)[0]) - 1
        if self._tree.inherited(queue).yield_after:  # none stays for long, and the latest loses least
            return _Cost(rank, stopped, wait, priority, distance, False, -task.pod.started)
        # The pod that has run longest would have stayed the longest.
        return _Cost(rank, stopped, wait, priority, distance, self._fills_its_node(task), task.pod.started)

    @cached_property
    def _devices_wanted(self) -> float:
        return devices(self._view, self._workload.root.needed)

    @cached_property
    def _lowest_own(self) -> float:
        """Its queue's lowest priority goes first. Other queues' pods compete with that one, by harm alone."""
        if self._by_scheduler:
            return -(2**31)
        tiers, wanted = self._view.usage.account(self._job.queue, None).tiers, self.reclaim.wanted
        scarce = list(filter(is_device, wanted)) or wanted
        useful = (p for p, tier in tiers.items() if any(name in tier.amounts for name in scarce))
        return min(self._priority, *useful, self._priority)

    # Where to look.

    def could_help(self) -> bool:
        """A quick test, before any search."""
        return next(self.nodes(), None) is not None

    def nodes(self) -> Iterator[str]:
        ledger, usage, own = self._ledger, self._view.usage, self._job.queue
        yield from [
            task.node
            for task in map(ledger.tasks.__getitem__, ledger.leaving)
            if not self.counts_as_gone(task)
        ]
        if not self._evicts:
            return
        for holds in list(ledger.holds_by_plan.values()):
            if holds and self.may_take(next(iter(holds.values())).task):
                yield from [hold.task.node for hold in holds.values()]
        for node in [hold.task.node for hold in ledger.holds_by_plan.get(self._workload.key, {}).values()]:
            claims = ledger.nodes[node].claims.values() if node in ledger.nodes else ()
            if any(borrows_from(self._view, claim, self._job) for claim in claims):
                yield node
        yield from sorted(usage.filler_nodes)
        tiers = {(False, p, own) for p in usage.account(own, None).tiers if p < self._priority + self._yields}
        if not self._by_scheduler:
            for queue, pool in self.reclaim.borrowers():
                is_last_resort = self.reclaim.grounds(queue, pool) == [Ground.GUARANTEE]
                reached = (p for p in usage.accounts[queue].tiers if self.reclaim.reaches(queue, p))
                tiers.update((is_last_resort, priority, queue) for priority in reached)
        for _, priority, queue in sorted(tiers):
            if tier := usage.accounts[queue].tiers.get(priority):
                yield from sorted(tier.nodes)

    def could_clear(self, draft: Draft, shape: Shape, node: str) -> bool:
        """By counting whole devices. Most searches fail, and this spares them the trouble of each node."""
        state, pool = self._ledger.nodes[node], self._view.usage.pool_of(node)
        offer, by_queue = state.empty.offer, dict[str, Counter[object]]()
        resource = offer.inventory.resource if offer.inventory and offer.inventory.kubelet_picks else ""
        if resource not in shape.request or resource in offer.unchecked or pool is None:
            return True
        short = shape.request[resource] - state.room.idle.get(resource, 0)
        for task in state.tenants():
            if (size := task.shape.request.get(resource)) and self.may_take(task):
                if self._is_reclaim(task) and task.uid not in self._ledger.leaving:
                    queue = self._ledger.jobs.queue_of(task)
                    by_queue.setdefault(queue, Counter())[task.pod.member.group or task.uid] += size
                else:
                    short -= size
        for queue, by_job in by_queue.items():
            taken = draft.gone(Gone.LASTING, (self._tree.path(queue)[-1], pool), resource)
            most = 0.0
            for ground in self.reclaim.grounds(queue, pool):
                excess = (self.reclaim.most_to_spare(ground, queue, pool, resource) - taken) / UNIT
                if ground in (Ground.SHARE, Ground.GUARANTEE) or excess == inf:
                    most = max(most, excess)
                elif excess > 0:
                    most = max(most, ceil(excess) - 1 + max(by_job.values()))
            short -= int(min(by_job.total(), most))
        return short <= 0

    # What a pod is to this workload.

    def _is_reclaim(self, task: Task) -> bool:
        """Whether taking it needs a ground against its queue."""
        jobs = self._ledger.jobs
        return jobs.is_ours(task) and jobs.queue_of(task) != self._job.queue and not self._is_lent(task)

    def _is_lent(self, task: Task) -> bool:
        """Room is lent to a gang as a whole."""
        view = self._view
        if (gang := self.disruption.gang_of(task)) is None:
            return borrows_from(view, task, self._job)
        if gang not in self._borrowing_gangs:
            members = (task, *gang.placed.values())
            self._borrowing_gangs[gang] = any(borrows_from(view, member, self._job) for member in members)
        return self._borrowing_gangs[gang] and could_borrow(view, task, self._job)

    def _must_yield(self, task: Task) -> bool:
        return (
            self._yields
            and self._ledger.jobs.priority_of(task) <= self._priority
            and self._yielding.is_due(task)
        )

    def _pool_of(self, task: Task) -> str | None:
        return self._view.usage.pool_of(task.node)

    def _fills_its_node(self, task: Task) -> bool:
        state = self._ledger.nodes.get(task.node)
        inventory = state.offer.inventory if state and state.offer else None
        if not (state and inventory):
            return False
        cards = len(inventory.cards) or state.empty.idle.get(inventory.resource, 0)
        return 1 < cards <= (len(task.cards) or task.shape.request.get(inventory.resource, 0))


def may_evict_now(view: View, workload: Workload) -> bool:
    """Not if its last victims have gone in vain."""
    plan = view.plans.get(workload.key)
    if plan and plan.has_evicted and plan.stalled and plan.stalled.kind.wastes_victims:
        return False
    return may_evict(view, workload.job) and not view.retries.current((Retry.EVICT,), workload.key)
