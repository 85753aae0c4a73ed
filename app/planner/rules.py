"""Who may be taken for whom. `victims.make_room` searches by one of these rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from math import inf, log2
from typing import NamedTuple, Protocol

from app.ledger.holds import Hold, HoldKind
from app.ledger.job import Job, job_key
from app.ledger.pod_sets import SetKey, size_of
from app.ledger.records import Task
from app.model.quantity import PODS
from app.planner.context import Context
from app.planner.draft import Draft, Gone
from app.planner.plans import Phase
from app.planner.precedence import borrows_from, could_borrow, least_demand, may_evict
from app.planner.workload import Workload
from app.quota.charges import MILLI, Amounts, add
from app.quota.usage import LASTING, Standing


class Cause(StrEnum):
    PREEMPTION = "preemption"
    RECLAIM = "reclaim"
    BACKFILL = "backfill"
    SHORT_GANG = "short_gang"


class Victim(NamedTuple):
    task: Task
    cause: Cause
    why: str


class Rule(Protocol):
    def nodes(self) -> Iterator[str]:
        """Where candidates may be, the most promising first."""

    def may_take(self, task: Task) -> bool: ...

    def rank(self, task: Task) -> float:
        """What it costs to take it. Minus infinity is next to nothing."""

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        """These and all who must go with them; None if they may not go beside those that the draft took."""


def is_protected(context: Context, task: Task) -> bool:
    member = task.pod.member
    spared = task.uid in context.backoffs.spared or context.ledger.is_binding(task)
    if member.preemptable is False or member.critical or spared or task.pod.terminating:
        return True
    return bool(context.ledger.census.awaiting) and _is_company(context, task)


def _is_company(context: Context, task: Task) -> bool:
    """To a pod for which others were evicted. Without it, they would have gone in vain."""
    terms = set(context.ledger.census.awaiting.selecting(task.pod))
    plans = (
        plan for plan in (context.plans if terms else ()) if plan.cost_pods and task.uid not in plan.holds
    )
    return any(
        not terms.isdisjoint(hold.task.pod.rules.affinity) for plan in plans for hold in plan.holds.values()
    )


class Preemption:
    """Lower priorities of its own queue, queues above their share, and borrowers of its reserved room."""

    def __init__(
        self, context: Context, workload: Workload, *, evicts: bool, by_scheduler: bool = False
    ) -> None:
        """When victims go `by_scheduler`, they may be any scheduler's pods, but no other queue's."""
        self._context, self._ledger, self._workload = context, context.ledger, workload
        self._job, self._priority = workload.job, workload.job.priority
        self._evicts, self._by_scheduler = evicts, by_scheduler
        self._hopeless = context.backoffs.hopeless_victims(workload.key)
        self._debtors: list[str] = []
        self._wanted: Amounts = {}
        self._whole: dict[Job, list[Task] | None] = {}
        self._under_way: Counter[tuple[object, str]] | None = None
        context.usage.catch_up()
        if not by_scheduler and len(self._ledger.catalog.queues) > 1:
            self._find_debtors()

    @classmethod
    def of(cls, context: Context, workload: Workload) -> "Preemption":
        """For Berth's own evictions. One round that did not lead to a bind is not soon repeated."""
        paused = any(task.uid in context.backoffs.may_not_evict for task in workload.root.pods)
        return cls(context, workload, evicts=may_evict(context, workload.job) and not paused)

    def nodes(self) -> Iterator[str]:
        ledger, accounts = self._ledger, self._context.usage.accounts
        for holds in list(ledger.holds_by_plan.values()):
            if holds and self.may_take(next(iter(holds.values())).task):
                yield from [hold.task.node for hold in holds.values()]
        if not self._evicts:
            return
        for hold in list(ledger.holds_by_plan.get(self._workload.key, {}).values()):
            claims = ledger.nodes[hold.task.node].claims.values()
            if any(borrows_from(self._context, claim, self._job) for claim in claims):
                yield hold.task.node
        tiers = sorted(
            (priority, queue)
            for queue in (self._job.queue, *filter(self._is_reclaimable, self._debtors))
            for priority in accounts[queue].tiers
            if priority < self._priority + (queue != self._job.queue)
        )
        for priority, queue in tiers:
            yield from sorted(tier.nodes) if (tier := accounts[queue].tiers.get(priority)) else ()

    def may_take(self, task: Task) -> bool:
        ledger = self._ledger
        ours = ledger.jobs.is_ours(task)
        if not (ours or self._by_scheduler) or job_key(task) == self._job.key:
            return False
        queue, priority = ledger.jobs.queue_of(task) if ours else self._job.queue, self._priority_of(task)
        outranked = queue == self._job.queue and priority < self._priority
        owed = queue in self._debtors and priority <= self._priority
        borrows = borrows_from(self._context, task, self._job)
        hold = ledger.holds.get(task.uid)
        if hold and hold.kind in (HoldKind.TENTATIVE, HoldKind.RESERVATION, HoldKind.REPLACEMENT):
            return False
        # Where pods were evicted for a hold, only one who could evict its pod may take it.
        plan = hold and self._context.plans.get(hold.plan)
        owed = owed and not (plan and plan.workload.job.is_broken)  # or the rest of it would go on idling
        if plan and plan.phase is Phase.READY and not plan.cost_pods:
            return outranked or owed or borrows
        if not self._evicts or is_protected(self._context, task) or job_key(task) in self._hopeless:
            return False
        return outranked or borrows or (owed and self._is_reclaimable(queue))

    def rank(self, task: Task) -> float:
        return -inf if task.uid in self._ledger.holds else self._priority_of(task)

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        chosen = {task.uid: task for task in victims}
        gangs: dict[Job, list[Task]] = {}
        for task in victims:
            if hold := self._ledger.holds.get(task.uid):
                chosen |= self._whole_plan(hold)
            elif (job := self._gang_of(task)) is not None:
                gangs.setdefault(job, []).append(task)
        for job, members in gangs.items():
            if job.policies:
                members = self._with_their_subgroups(draft, job, members)
                if not all(self.may_take(task) or self.goes_with_a_borrower(task) for task in members):
                    return None
                chosen |= {task.uid: task for task in members}
            if not self._survives(draft, job, members):
                if (whole := self._whole_gang(job)) is None:
                    return None
                chosen |= {task.uid: task for task in whole}
        full = [task for uid, task in chosen.items() if uid not in draft.removed]
        return full if self._within_budgets(draft, full) and self._keeps_shares(draft, full) else None

    def goes_with_a_borrower(self, task: Task) -> bool:
        """Room was lent to its gang as a whole, so a member that joined later is taken back too."""
        context, job = self._context, self._gang_of(task)
        if job is None or is_protected(context, task) or not could_borrow(context, task, self._job):
            return False
        return any(borrows_from(context, member, self._job) for member in job.placed.values())

    def victim(self, task: Task) -> Victim:
        name, job = self._workload.name, self._job
        queue, priority = self._ledger.jobs.queue_of(task), self._priority_of(task)
        by_right = priority < self._priority if queue == job.queue else queue in self._debtors
        if borrows_from(self._context, task, job) or not by_right:
            return Victim(task, Cause.BACKFILL, f"it borrowed room that was reserved for {name}")
        if queue != job.queue:
            why = f"queue {queue} is above its share, and {name} of queue {job.queue} is within its own"
            return Victim(task, Cause.RECLAIM, why)
        return Victim(task, Cause.PREEMPTION, f"{name} has the higher priority {self._priority}")

    def _find_debtors(self) -> None:
        """Only up to the queue's own share, so that nobody can take it back."""
        accounts, own = self._context.usage.accounts, self._job.queue
        self._shares = shares = self._context.shares.fair_shares()
        if not shares.above or own not in shares.by_queue:
            return
        self._wanted = dict(least_demand(self._context, self._workload).amounts)
        used = accounts[own].used.total(LASTING)
        if (plan := self._context.plans.get(self._workload.key)) and not plan.phase.collects:
            for task in plan.placements.values():
                add(used, self._context.usage.charge(task), -1)
        if shares.is_within(own, used, self._wanted):
            self._debtors = [queue for queue in shares.above if queue != own]

    def _is_reclaimable(self, name: str) -> bool:
        queue = self._ledger.catalog.queues.get(name)
        return queue is not None and queue.is_reclaimable(self._context.settings.reclaim_from_volcano)

    def _priority_of(self, task: Task) -> int:
        job = task.pod.member.group and self._ledger.jobs.by_key.get(task.pod.member.group)
        return max(task.pod.priority, job.priority) if job else task.pod.priority

    def _gang_of(self, task: Task) -> Job | None:
        job = task.pod.member.group and self._ledger.jobs.by_key.get(task.pod.member.group)
        return job if job and job.is_gang else None

    def _whole_plan(self, hold: Hold) -> dict[str, Task]:
        return {uid: other.task for uid, other in self._ledger.holds_by_plan[hold.plan].items()}

    def _survives(self, draft: Draft, job: Job, members: Sequence[Task]) -> bool:
        """A gang gives up its elastic members, or everything."""
        staying, under_way = job.counted, self._evictions_under_way()
        staying.subtract(task.pod.member.role for task in members if task.uid not in draft.removed)
        for role in staying:
            staying[role] -= draft.gone(Gone.MEMBERS, job.key, role) + under_way[job.key, role]
        return not job.lacks_with(staying, self._subgroups_left(draft, job, members))[0]

    def _subgroups_left(self, draft: Draft, job: Job, members: Sequence[Task]) -> Counter[SetKey]:
        if not job.policies:
            return Counter()
        going = {task.uid for task in members} | draft.removed.keys() | self._ledger.evicting.keys()
        return job.subgroups - Counter(
            filter(None, (job.subgroup_of(t) for t in job.placed.values() if t.uid in going))
        )

    def _with_their_subgroups(self, draft: Draft, job: Job, members: Sequence[Task]) -> list[Task]:
        """One that would fall below its size goes whole."""
        left = self._subgroups_left(draft, job, members)
        broken = {key for key in map(job.subgroup_of, members) if key and left[key] < size_of(key)}
        others = (
            t
            for t in job.placed.values()
            if t.uid not in self._ledger.leaving and job.subgroup_of(t) in broken
        )
        return list({task.uid: task for task in (*members, *others)}.values())

    def _whole_gang(self, job: Job) -> list[Task] | None:
        if job not in self._whole:
            members = [task for task in job.placed.values() if task.uid not in self._ledger.leaving]
            held = self._ledger.holds_by_plan.get(job.key, {}).values()  # of no use without the others
            members += [hold.task for hold in held if hold.kind is not HoldKind.RESERVATION]
            allowed = all(self.may_take(task) or self.goes_with_a_borrower(task) for task in members)
            self._whole[job] = members if allowed else None
        return self._whole[job]

    def _evictions_under_way(self) -> Counter[tuple[object, str]]:
        """Those that neither a gang's count nor a budget's status shows yet."""
        if self._under_way is None:
            self._under_way = Counter()
            for pod in (self._ledger.tasks[uid].pod for uid in self._ledger.evicting):
                self._under_way[pod.member.group, pod.member.role] += 1
                self._under_way.update((b.namespace, b.name) for b in self._ledger.catalog.budgets_of(pod))
        return self._under_way

    def _within_budgets(self, draft: Draft, victims: Sequence[Task]) -> bool:
        ledger = self._ledger
        covered = [ledger.catalog.budgets_of(task.pod) for task in victims if task.uid not in ledger.holds]
        if not any(covered):
            return True
        if any(len(budgets) > 1 for budgets in covered):
            return False  # the Eviction API refuses such a pod
        under_way = self._evictions_under_way()
        return all(
            count + draft.gone(Gone.UNDER_BUDGET, b.namespace, b.name) + under_way[b.namespace, b.name]
            <= b.allowed
            for b, count in Counter(budgets[0] for budgets in covered if budgets).items()
        )

    def _keeps_shares(self, draft: Draft, victims: Sequence[Task]) -> bool:
        losses: dict[str, Amounts] = {}
        for task in victims if self._debtors else ():
            queue = self._ledger.jobs.queue_of(task)
            if queue in self._debtors and not borrows_from(self._context, task, self._job):
                add(losses.setdefault(queue, {}), self._context.usage.charge(task))
        return all(self._can_spare(draft, queue, loss) for queue, loss in losses.items())

    def _can_spare(self, draft: Draft, queue: str, loss: Amounts) -> bool:
        self._context.usage.catch_up()
        left = {name: draft.lasting(queue, name) - amount for name, amount in loss.items()}
        known = self._ledger.catalog.queues.get(queue)
        # Its guarantee must be met by pods that run, not by holds that may yet lapse.
        held = self._context.usage.accounts[queue].used.total((Standing.READY, Standing.EVICTING))
        if known is None or any(
            left[name] - held.get(name, 0) < MILLI * n for name, n in known.guarantee.items() if name in left
        ):
            return False
        # Contended devices decide, or a queue that is short of CPU could keep every GPU.
        contended = self._shares.contended.intersection(loss) - {PODS}
        deciding = {name for name in contended if "/" in name} or contended
        return any(
            left[name] >= self._shares.by_queue[queue][name] for name in deciding if name in self._wanted
        )


class Patience:
    """For a reservation, which takes nobody and waits for them to end.

    A pod that has run long will probably go on, so the rank is its age, in doublings.
    """

    def __init__(self, context: Context, workload: Workload) -> None:
        self._context, self._ledger, self._workload = context, context.ledger, workload

    def nodes(self) -> Iterator[str]:
        def promise(name: str) -> tuple[float, int, str]:
            tenants = self._ledger.nodes[name].tenants()
            tenants = [task for task in tenants if task.shape.wish.resources] or tenants
            oldest = min(tenants, key=lambda task: task.pod.started)
            return (self.rank(oldest), len(tenants), name)

        busy = [name for name, state in self._ledger.nodes.items() if state.claims or state.holds]
        return iter(sorted(busy, key=promise))

    def may_take(self, task: Task) -> bool:
        """Other schedulers' pods may be there for good, and a gang's own members wait for the rest."""
        ledger = self._ledger
        if task.uid in ledger.leaving:
            return True
        if not ledger.jobs.is_ours(task) or task.uid in ledger.stuck:
            return False
        own = self._workload.is_gang and task.pod.member.group == self._workload.key
        return not own and self._context.usage.standing(task.uid) is not Standing.RESERVED

    def rank(self, task: Task) -> float:
        if task.uid in self._ledger.leaving or borrows_from(self._context, task, self._workload.job):
            return -inf
        age = 0 if task.pod.waiting else max(self._context.now - task.pod.started, 0)
        return int(log2(1 + age / max(self._context.settings.reserve_after, 1)))

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        return list(victims)
