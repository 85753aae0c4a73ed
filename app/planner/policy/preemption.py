"""Whom a workload may evict for its own sake."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, inf

from app.ledger.holds import HoldKind
from app.ledger.job import Job, job_key
from app.ledger.records import Shape, Task
from app.planner.context import Context
from app.planner.plans.store import Phase, Plan
from app.planner.policy.disruption import Disruption
from app.planner.policy.precedence import borrows_from, could_borrow, may_evict
from app.planner.policy.reclaim import NO_GROUND, Ground, Reclaim, Right
from app.planner.policy.yielding import Yielding
from app.planner.search.draft import Draft, Gone
from app.planner.search.rules import Cause, Rule, Victim
from app.planner.search.workload import Workload
from app.quota.charges import UNIT, is_device
from app.quota.usage import Standing

_LARGE = 0.5  # within one priority, a pod that needs a whole node goes last: it would be slow to return
_FURTHER = 2**33  # a more distant relative costs more than any priority
_LAST_RESORT = 2**48  # one that is within its entitlement, more than any relative


class Preemption(Rule):
    """Lower priorities of its own queue, other queues' excess, jobs that must yield, and its borrowers."""

    def __init__(
        self, context: Context, workload: Workload, *, evicts: bool, by_scheduler: bool = False
    ) -> None:
        """When victims go `by_scheduler`, they may be any scheduler's pods, but no other queue's."""
        self._context, self._ledger, self._workload = context, context.ledger, workload
        self._job, self._priority, self._tree = (
            workload.job,
            workload.job.priority,
            context.ledger.catalog.tree,
        )
        self._evicts, self._by_scheduler = evicts, by_scheduler
        self._hopeless = context.backoffs.hopeless_victims(workload.key)
        self._judged: tuple[object, dict[str, bool]] = (
            None,
            {},
        )  # a search asks several times about each pod
        self._borrowers: dict[Job, bool] = {}
        context.usage.catch_up()
        self.disruption, self.reclaim = Disruption(context, self.may_go), Reclaim(context, workload)
        self._yielding = Yielding(context, workload, self.disruption)
        self._yields = self._yielding.is_on and not by_scheduler

    @classmethod
    def of(cls, context: Context, workload: Workload) -> "Preemption":
        """For Berth's own evictions. One round that did not lead to a bind is not soon repeated."""
        paused = any(task.uid in context.backoffs.may_not_evict for task in workload.root.pods)
        return cls(context, workload, evicts=may_evict(context, workload.job) and not paused)

    def nodes(self) -> Iterator[str]:
        ledger, accounts, own = self._ledger, self._context.usage.accounts, self._job.queue
        for holds in list(ledger.holds_by_plan.values()):
            if holds and self.may_take(next(iter(holds.values())).task):
                yield from [hold.task.node for hold in holds.values()]
        if not self._evicts:
            return
        for hold in list(ledger.holds_by_plan.get(self._workload.key, {}).values()):
            claims = ledger.nodes[hold.task.node].claims.values()
            if any(borrows_from(self._context, claim, self._job) for claim in claims):
                yield hold.task.node
        tiers = {
            (priority, own, priority)
            for priority in accounts[own].tiers
            if priority < self._priority + self._yields
        }
        for queue, right in () if self._by_scheduler else self.reclaim.debtors():
            takeable = (p for p in accounts[queue].tiers if p <= self._priority or right.any_priority)
            tiers.update((priority + _surcharge(right), queue, priority) for priority in takeable)
        for _, queue, priority in sorted(tiers):
            yield from sorted(tier.nodes) if (tier := accounts[queue].tiers.get(priority)) else ()

    def could_clear(self, draft: Draft, shape: Shape, node: str) -> bool:
        """By counting whole devices. Most searches fail, and this spares them the trouble of each node."""
        state, pool = self._ledger.nodes[node], self._context.usage.pool_of(node)
        offer, takeable = state.empty.offer, dict[str, Counter[object]]()
        resource = offer.inventory.resource if offer.inventory and offer.inventory.kubelet_picks else ""
        if resource not in shape.request or resource in offer.unchecked or pool is None:
            return True
        short = shape.request[resource] - state.room.idle.get(resource, 0)
        for task in state.tenants():
            if (size := task.shape.request.get(resource)) and self.may_take(task):
                if (
                    (queue := self._queue_of(task)) == self._job.queue
                    or task.pod.waiting
                    or self._is_lent(task)
                ):
                    short -= size
                else:
                    takeable.setdefault(queue, Counter())[task.pod.member.group or task.uid] += size
        for queue, by_job in takeable.items():
            taken = draft.gone(Gone.LASTING, (queue, pool), resource)
            in_all, before_last = (
                (amount - taken) / UNIT for amount in self.reclaim.excess(queue, pool, resource)
            )
            most = max(in_all, ceil(before_last) - 1 + max(by_job.values()) if before_last > 0 else 0)
            short -= min(by_job.total(), int(most))
        return short <= 0

    def may_take(self, task: Task) -> bool:
        if self._judged[0] != (stamp := (self._ledger.changes.position, self._ledger.jobs.revision)):
            self._judged = stamp, {}
        if (verdict := self._judged[1].get(task.pod.uid)) is None:
            verdict = self._judged[1][task.pod.uid] = self._may_take(task)
        return verdict

    def _may_take(self, task: Task) -> bool:
        ledger = self._ledger
        if not (ledger.jobs.is_ours(task) or self._by_scheduler):
            return False
        hold, queue = ledger.holds.get(task.uid), self._queue_of(task)
        if hold and hold.kind in (HoldKind.TENTATIVE, HoldKind.RESERVATION, HoldKind.REPLACEMENT):
            return False
        right, plan = self._right(task, queue), hold and self._context.plans.get(hold.plan)
        if plan and not plan.proposed and any(uid in ledger.evicting for uid in plan.victims):
            return False  # its order would be dropped, and the taker would wait for victims that stay
        # Where pods were evicted for a hold, only one who could evict its pod may take it.
        is_free = bool(plan and plan.phase is Phase.READY and not plan.cost_pods)
        if queue == self._job.queue:
            is_due = self._priority_of(task) < self._priority or self._must_yield(task, queue)
        elif right and (is_free or right.is_reclaimable):
            # The rest of a broken gang would go on idling without its hold.
            is_due = bool(self._grounds(task)) and not (plan and plan.workload.job.is_broken)
        else:
            is_due = False
        if not (is_due or borrows_from(self._context, task, self._job)) or job_key(task) == self._job.key:
            return False
        return is_free or (
            self._evicts and not self.disruption.is_protected(task) and job_key(task) not in self._hopeless
        )

    def may_go(self, task: Task) -> bool:
        """Also a member that only goes with its gang: one that joined a borrower, or is in another pool."""
        if self.may_take(task):
            return True
        job = self.disruption.gang_of(task)
        if job is None or self.disruption.is_protected(task):
            return False
        if self._is_lent(task):
            return True
        ancestors = self._tree.lineage(self._job.queue)
        is_lower = self._priority_of(task) <= self._priority or any(q.reclaim_any_priority for q in ancestors)
        is_elsewhere = job.queue != self._job.queue and not self._right(task, job.queue)
        return is_lower and is_elsewhere and any(map(self.may_take, job.placed.values()))

    def rank(self, task: Task) -> float:
        if task.uid in self._ledger.holds:
            return -inf
        if task.pod.member.backfill or not (right := self._right(task, self._queue_of(task))):
            return self._priority_of(task)
        is_large = not self._takes_turns(task) and self._fills_its_node(task)
        return self._priority_of(task) + _surcharge(right) + _LARGE * is_large

    def tie(self, task: Task) -> tuple[float, float]:
        """Unless it is outranked, a small pod that has run long goes: it would have stayed the longest."""
        if self._queue_of(task) == self._job.queue and self._priority_of(task) < self._priority:
            return 0, -task.pod.created
        charge = self._context.usage.charge(task)
        size = sum(charge[name] for name in filter(is_device, charge))
        return size, -task.pod.started if self._takes_turns(task) else task.pod.started

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        if (full := self.disruption.in_full(draft, victims)) is None:
            return None
        others = (task for task in full if self._queue_of(task) != self._job.queue)
        reclaimed = [task for task in others if not self._is_lent(task)]
        return full if not reclaimed or self.reclaim.allows(draft, reclaimed, self._grounds) else None

    def keeps_within(self, draft: Draft) -> bool:
        """Whether its queue may reclaim all those victims, for pods in just those pools."""
        by_queue: dict[str, list[Task]] = {}
        for task in draft.victims.values():
            if (queue := self._queue_of(task)) != self._job.queue and not self._is_lent(task):
                by_queue.setdefault(queue, []).append(task)
        is_within = all(self._may_lose(draft, queue, victims) for queue, victims in by_queue.items())
        return is_within and self._is_due_without_holds(draft)

    def _may_lose(self, draft: Draft, queue: str, victims: Sequence[Task]) -> bool:
        def is_reclaim(tasks: Sequence[Task]) -> bool:
            pools = {self._context.usage.pool_of(task.node) for task in tasks}
            return self.reclaim.keeps_within(draft, queue, pools)

        if others := [task for task in victims if Ground.YIELD not in self._grounds(task)]:
            return is_reclaim(others)
        # The search may have taken them by a right to reclaim that the workload as a whole does not have.
        return is_reclaim(victims) or self.reclaim.allows(
            self._context.draft(), victims, lambda _: Ground.YIELD
        )

    def _is_due_without_holds(self, draft: Draft) -> bool:
        """Holds go first: a pod must not be evicted for an excess that ends with them."""
        ledger = self._ledger
        others = [t for t in draft.victims.values() if self._queue_of(t) != self._job.queue]
        held = [t for t in others if t.uid in ledger.holds]
        running = [t for t in others if not (t.pod.waiting or t.uid in ledger.leaving or self._is_lent(t))]
        if not (held and running):
            return True
        start = self._context.draft()
        for task in held:
            start.take(task)
        return self.reclaim.allows(start, running, self._grounds)

    def victim(self, task: Task) -> Victim:
        name, own, queue = self._workload.name, self._job.queue, self._queue_of(task)
        if self._is_lent(task):
            return Victim(task, Cause.BACKFILL, f"it borrowed room that was reserved for {name}")
        if queue == own and self._priority_of(task) < self._priority:
            return Victim(task, Cause.PREEMPTION, f"{name} has the higher priority {self._priority}")
        gang = self.disruption.gang_of(task)
        cause = next(filter(self._grounds, gang.placed.values()), task) if gang else task
        grounds, pools = self._grounds(cause), self._context.usage.pool_names
        where = f" of pool {self._context.usage.pool_of(cause.node)}" if len(pools) > 1 else ""
        for ground in (Ground.ENTITLEMENT, Ground.SHARE, Ground.GUARANTEE):
            if ground in grounds:
                above = f"above its {str(ground.name).lower()}{where}"
                why = f"queue {queue} is {above}, and {name} of queue {own} is within its own"
                return Victim(task, Cause.RECLAIM, why)
        return Victim(task, Cause.YIELD, self._yielding.why(task))

    def _takes_turns(self, task: Task) -> bool:
        """With yieldAfter none stays for long, and the one that started last loses least."""
        return bool(self._tree.inherited(self._queue_of(task)).yield_after)

    def _fills_its_node(self, task: Task) -> bool:
        state = self._ledger.nodes.get(task.node)
        inventory = state.offer.inventory if state and state.offer else None
        if not (state and inventory):
            return False
        cards = len(inventory.cards) or state.empty.idle.get(inventory.resource, 0)
        return 1 < cards <= (len(task.cards) or task.shape.request.get(inventory.resource, 0))

    def _is_lent(self, task: Task) -> bool:
        """Room is lent to a gang as a whole."""
        context = self._context
        if (gang := self.disruption.gang_of(task)) is None:
            return borrows_from(context, task, self._job)
        if gang not in self._borrowers:
            members = (task, *gang.placed.values())
            self._borrowers[gang] = any(borrows_from(context, member, self._job) for member in members)
        return self._borrowers[gang] and could_borrow(context, task, self._job)

    def _queue_of(self, task: Task) -> str:
        jobs = self._ledger.jobs
        return jobs.queue_of(task) if jobs.is_ours(task) else self._job.queue

    def _right(self, task: Task, queue: str) -> Right | None:
        if self._by_scheduler or queue == self._job.queue:
            return None
        return self.reclaim.right(queue, self._context.usage.pool_of(task.node))

    def _grounds(self, task: Task) -> Ground:
        """For taking another queue's pod."""
        if (right := self._right(task, queue := self._queue_of(task))) is None:
            return NO_GROUND
        if self._priority_of(task) > self._priority and not right.any_priority:
            return NO_GROUND
        grounds = right.grounds
        if Ground.YIELD in grounds and not self._must_yield(task, queue):
            grounds &= ~Ground.YIELD
        if (hold := self._ledger.holds.get(task.uid)) and (plan := self._context.plans.get(hold.plan)):
            grounds &= ~self._waived(task, plan, right)
        return grounds

    def _waived(self, held: Task, plan: Plan, right: Right) -> Ground:
        """For a pod that has waited long, and could not be evicted once bound. Or it might never start."""
        if self._is_shut_out(held, plan):  # its queue's share may be nothing
            waived = Ground.ENTITLEMENT | Ground.SHARE
        elif plan.has_collected:
            waived = Ground.ENTITLEMENT
        else:
            return NO_GROUND
        return waived if self._would_keep(held, plan, right) else NO_GROUND

    def _is_shut_out(self, held: Task, plan: Plan) -> bool:
        context = self._context
        if context.now < held.pod.created + context.settings.reserve_after:
            return False
        account = context.usage.account(plan.workload.job.queue, context.usage.pool_of(held.node))
        return any(name not in account.used[Standing.RUNNING] for name in context.usage.charge(held))

    def _would_keep(self, held: Task, plan: Plan, right: Right) -> bool:
        if self._tree.inherited(plan.workload.job.queue).min_runtime or self.disruption.is_protected(held):
            return True
        return not (self._evicts and right.is_reclaimable)

    def _must_yield(self, task: Task, queue: str) -> bool:
        return (
            self._yields and self._priority_of(task) <= self._priority and self._yielding.is_due(task, queue)
        )

    def _priority_of(self, task: Task) -> int:
        job = task.pod.member.group and self._ledger.jobs.by_key.get(task.pod.member.group)
        return max(task.pod.priority, job.priority) if job else task.pod.priority


def _surcharge(right: Right) -> int:
    return right.distance * _FURTHER + _LAST_RESORT * (right.grounds is Ground.GUARANTEE)
