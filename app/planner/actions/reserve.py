"""Collects freed room or quota for a workload that has waited too long, so that none can starve it."""

from collections import deque
from collections.abc import Collection, Sequence
from math import inf

from app.ledger.records import Task
from app.placement.constraints import constraints_of
from app.placement.fit import barred, misfit
from app.placement.refusal import Reason, Refusal
from app.planner.context import Context
from app.planner.plans.review import TIME_IS_UP, count_wait, wait_on, weigh
from app.planner.plans.store import Ending, Phase, Plan
from app.planner.policy.precedence import giving_way, least_demand
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search
from app.planner.search.rules import Patience
from app.planner.search.victims import make_room, out_of_reach
from app.planner.search.workload import Workload
from app.quota.charges import add
from app.quota.limits import over_quota
from app.quota.used import Demand

_MOST_RIVALS = 4  # reservations on the same nodes; each leaves room idle, and costs time whenever a pod ends
_RECENT_STARTS = 16
_LACK_OF_ROOM = (Reason.GUARANTEED, Reason.QUOTA_HELD)  # these say no whenever the whole cluster is full


class Reserve:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger, self._plans = context, context.ledger, context.plans
        self._started: deque[Task] = deque(maxlen=_RECENT_STARTS)
        context.ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old and new and new.node and not old.node:
            self._started.append(new)

    def due_at(self, workload: Workload) -> float:
        job = workload.job
        since = job.waiting_since if workload.is_gang else workload.root.pods[0].pod.created
        return -inf if job.is_broken else since + self._context.settings.reserve_after

    def can_starve(self, workload: Workload) -> bool:
        """It is large, or a smaller and younger pod has just been given room that it could have used."""
        job, task, usage = workload.job, workload.root.pods[0], self._context.usage
        several_cards = any(need.cards > 1 for ask in task.shape.wish.asks for need in ask.needs)
        several_cards |= bool(
            task.shape.dra and (task.shape.dra.charge().total() > 1 or task.shape.dra.charge_varies)
        )
        if workload.is_gang or (job.is_group and not job.placed) or several_cards:
            return True
        for other in self._started:
            if (
                other.pod.created >= task.pod.created
                and other.shape != task.shape
                and self._suits(task, other.node)
            ):
                theirs = usage.charge(other)
                if any(0 < theirs.get(name, 0) < n for name, n in usage.least_charge(task.shape).items()):
                    return True
        return False

    def run(self, workload: Workload) -> Search[bool]:
        """Makes or renews its plan, for all that it needs. One that could never fit keeps nothing idle."""
        context, job, own = self._context, workload.job, self._plans.get(workload.key)
        if out_of_reach(context, workload, demand := least_demand(context, workload)):
            return False
        passed, was_timed_out = giving_way(context, workload, to_wait=True), own and own.stalled is TIME_IS_UP
        beside = context.draft(workload.key, *(plan.key for plan in passed))
        waits = context.admission.must_wait(job, beside.quota_holds())
        over, capped = self._over_limits(beside, workload, demand)
        by_quota = (waits and waits.reason is Reason.GROUP_CAP) or (over and over.reason not in _LACK_OF_ROOM)
        rivals = [plan for plan in self._plans.collecting() if self._is_rival(plan, workload, bool(by_quota))]
        if by_quota and own and not own.stalled and bool(own.quota) == bool(over):
            return False  # it collects just that already
        most = 1 if by_quota else _MOST_RIVALS
        if sum(plan not in passed for plan in rivals) >= most:
            return False
        draft = yield from self._search(
            workload, self._plans.collecting() if by_quota else passed, () if by_quota else capped
        )
        if draft is None:
            return False
        yield from context.before_commit()
        beyond = add(context.admission.minimum_of(job) if not job.placed else {}, demand.amounts, -1)
        quota = {name: amount for name, amount in beyond.items() if amount > 0}
        if by_quota:  # holding nodes would idle them for all
            needed = add(quota, demand.amounts) if over else {}
            plan = self._plans.commit(
                context.draft(workload.key),
                workload,
                Phase.QUOTA,
                context.now,
                quota=needed,
                limit=over or waits,
            )
        else:
            plan = self._plans.commit(draft, workload, Phase.RESERVED, context.now, quota=quota)
        if plan:
            if was_timed_out:
                plan.patience *= 2  # or it could move for ever, just before each node would have emptied
            plan.progressed.clear()
            self._plans.renew(plan, context.now)
            self._displace(plan, draft, [p for p in rivals if p in passed], len(rivals) + 1 - most)
            self._displace_from_afar(
                plan, [p for p in passed if not draft.removed.keys().isdisjoint(p.holds)]
            )
        return plan is not None

    def follow(self, freed: Collection[str]) -> Search[None]:
        """Room that is too little for a member may still bring its node closer than the one it holds."""
        for plan in self._plans.collecting() if freed else ():
            is_tied = _members_are_tied(plan)
            for node in freed if plan.phase is Phase.RESERVED else ():
                if self._plans.get(plan.key) is not plan or plan.phase is not Phase.RESERVED or plan.stalled:
                    break
                state = self._ledger.nodes.get(node)
                for hold in list(state.holds.values()) if state else ():
                    if hold.plan == plan.key and hold.task.cards:
                        self._move(plan, hold.task, node, (inf, inf))  # another card may be nearer to free
                while plan.waits and not is_tied and self._move_the_worst(plan, node):
                    pass
                yield

    def _over_limits(
        self, beside: Draft, workload: Workload, demand: Demand
    ) -> tuple[Refusal | None, list[str]]:
        """The limit that holds it up wherever it goes, and the pools that limits keep it out of."""
        context, queue = self._context, self._context.queue(workload.job)
        if (over := over_quota(beside, queue, demand)) or not self._ledger.catalog.tree.limited_pools:
            return over, []
        refusals = {
            pool: over_quota(beside, queue, demand.all_in(pool)) for pool in context.pools_for(workload)
        }
        capped = [
            pool for pool, refusal in refusals.items() if refusal and refusal.reason not in _LACK_OF_ROOM
        ]
        # It collects quota where that could ever be enough.
        within_reach = [pool for pool in capped if not out_of_reach(context, workload, demand.all_in(pool))]
        return (
            refusals[within_reach[0]] if within_reach and len(capped) == len(refusals) else None
        ), within_reach

    def _move_the_worst(self, plan: Plan, node: str) -> bool:
        worst = max(plan.waits, key=lambda name: (plan.waits[name][1], name))
        state = self._ledger.nodes.get(worst)
        members = (
            [h.task for h in state.holds.values() if h.plan == plan.key] if state and worst != node else []
        )
        if not any(self._move(plan, task, node, plan.waits[worst]) for task in members):
            return False
        count_wait(self._context, plan, worst)
        count_wait(self._context, plan, node)
        return True

    def _move(self, plan: Plan, held: Task, node: str, wait: tuple[float, float]) -> bool:
        """Only to wait for fewer pods, none of them older."""
        context, task = self._context, plan.workload.job.pending[held.uid]
        usable = context.feedback.likely(task)
        if node in context.feedback.avoided(task) or not (usable is None or node in usable):
            return False
        pool = context.usage.pool_of(node)
        if pool in self._ledger.catalog.tree.limited_pools and pool != context.usage.pool_of(held.node):
            return False  # only a new search judges limits
        if (found := wait_on(context, plan, task, node, beside_all=node != held.node)) is None:
            return False
        draft, awaited = found
        rank, pods = weigh(context, plan, awaited)
        if awaited and (rank > wait[0] or pods >= wait[1]):
            return False
        draft.remove(held)
        for tenant in awaited:
            draft.take(tenant)
        placed = draft.fit(task, node)
        if placed is None or placed.takes_the_same_as(held):
            return False
        if placed.devices and context.usage.charge(placed) != context.usage.charge(held):
            return False  # as for another pool
        draft.place(placed)
        return bool(self._plans.commit(draft, plan.workload, Phase.RESERVED, context.now))

    def _search(
        self, workload: Workload, passed: Sequence[Plan], not_in: Collection[str]
    ) -> Search[Draft | None]:
        """Members stay where pods have been ending. Others' reservations are the last resort."""
        context, job, own = self._context, workload.job, self._plans.get(workload.key)
        rule, starts = Patience(context, workload), [context.draft(workload.key)]
        if own and own.phase is Phase.RESERVED and own.stalled is TIME_IS_UP and self._stays(own):
            starts[0] = context.draft()
            for task in own.placements.values():
                if task.node in own.waits and task.node not in own.progressed:
                    starts[0].remove(task)
            starts += [context.draft(workload.key)] if job.has_topology else []
        if any(plan.holds for plan in passed):
            starts.append(context.draft(workload.key, *(plan.key for plan in passed)))
        for start in starts:
            draft = yield from make_room(context, start, workload, rule, quota=False, not_in=not_in)
            if isinstance(draft, Draft):
                return draft
        return None

    def _stays(self, plan: Plan) -> bool:
        """Members that stay tie the others to their domain, which is worth it only while pods end there."""
        is_tied = any(constraints_of(task, self._ledger) for task in plan.workload.root.pods)
        return bool(plan.progressed) or not is_tied

    def _is_rival(self, plan: Plan, workload: Workload, by_quota: bool) -> bool:
        if plan.key == workload.key or by_quota != (plan.phase is Phase.QUOTA):
            return False
        if by_quota:
            return plan.workload.job.queue == workload.job.queue
        tasks = {task.shape: task for task in workload.root.pods}.values()
        return any(self._suits(task, hold.task.node) for hold in plan.holds.values() for task in tasks)

    def _suits(self, task: Task, node: str) -> bool:
        state = self._ledger.nodes.get(node)
        return state is not None and not barred(task.shape, state) and not misfit(task.shape, state.empty)

    def _displace(self, plan: Plan, draft: Draft, outranked: Sequence[Plan], excess: int) -> None:
        """Ends the reservations whose room it took, and the lowest of those beyond the limit."""
        for at, other in enumerate(_lowest_first(outranked)):
            taken = (uid in draft.removed and draft.placed_on(h.task.node) for uid, h in other.holds.items())
            if at < excess or (plan.phase is Phase.RESERVED and any(taken)):
                self._context.end(other, Ending(f"{plan.workload.name} goes first"))

    def _displace_from_afar(self, plan: Plan, lifted: Sequence[Plan]) -> None:
        """A hold on another node can keep it out too: by a rule between pods, or a device that both reach."""
        context = self._context
        for other in _lowest_first(lifted) if plan.phase is Phase.RESERVED else ():
            held = {(task.node, task.shape): task for task in plan.placements.values()}.values()
            exposed = (task for task in held if task.devices or constraints_of(task, self._ledger))
            if all(wait_on(context, plan, task, task.node) for task in exposed):
                return
            context.end(other, Ending(f"{plan.workload.name} goes first"))


def _lowest_first(plans: Sequence[Plan]) -> list[Plan]:
    return sorted(plans, key=lambda plan: (plan.workload.job.priority, -plan.serial))


def _members_are_tied(plan: Plan) -> bool:
    """One's move could break another's rule. The search would then undo it, and so on without end."""
    rules = (hold.task.pod.rules for hold in plan.holds.values())
    return len(plan.holds) > 1 and any(each.spread or each.affinity for each in rules)
