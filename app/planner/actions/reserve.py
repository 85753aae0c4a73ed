"""Collects freed room or quota for a workload that has waited too long, so that none can starve it."""

from collections import deque
from collections.abc import Collection, Sequence
from math import inf

from app.ledger.records import Task
from app.placement.constraints import constraints_of
from app.placement.fit import could_ever_fit
from app.placement.refusal import Reason, Refusal
from app.planner.actions.preempt import CatchUp
from app.planner.context import Context
from app.planner.eviction import would_lose_the_room
from app.planner.plans.awaiting import wait_on
from app.planner.plans.plan import End, Ending, Phase, Plan
from app.planner.policy.min_resources import could_have_minimum
from app.planner.policy.passing import outranked, place_in_line
from app.planner.policy.reservation import AwaitEnd
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search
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
        return -inf if job.is_broken or job.is_starting else since + self._context.settings.reserve_after

    def can_starve(self, workload: Workload) -> bool:
        """It is large, or a smaller and younger pod has just been given room that it could have used."""
        job, task, usage = workload.job, workload.root.pods[0], self._context.usage
        dra, needs = task.shape.dra, (need for ask in task.shape.wish.asks for need in ask.needs)
        if workload.is_gang or (job.is_group and not job.placed) or any(need.cards > 1 for need in needs):
            return True
        if task.shape.limits and any(task.shape.request[name] > 1 for name in task.shape.limits.options):
            return True
        if dra and (dra.least_by_class().total() > 1 or dra.charge_varies):
            return True
        for other in self._started:
            is_younger = other.pod.created >= task.pod.created and other.shape != task.shape
            if is_younger and could_ever_fit(task.shape, self._ledger.nodes.get(other.node)):
                theirs = usage.charge(other)
                if any(0 < theirs.get(name, 0) < n for name, n in usage.least_charge(task.shape).items()):
                    return True
        return False

    def run(self, workload: Workload, catch_up: CatchUp) -> Search[bool]:
        """Makes or renews its plan, for all that it needs. One that could never fit keeps nothing idle."""
        context, job, own = self._context, workload.job, self._plans.get(workload.key)
        passed = outranked(context, workload)
        ahead = [plan for plan in self._plans.collecting() if plan not in passed]
        could_collect_quota = context.admission.has_limits(job)
        if not could_collect_quota and len(self._rivals(ahead, workload, by_quota=False)) >= _MOST_RIVALS:
            return False  # as for most of a long line, so nothing costly is asked before
        demand, beside = context.least_demand(workload), context.draft(workload.key, *(p.key for p in passed))
        waits = context.admission.must_wait(job, beside.quota_holds())
        over, capped = self._over_limits(beside, workload, demand)
        lacks_quota = (waits and waits.reason is Reason.GROUP_CAP) or (
            over and over.reason not in _LACK_OF_ROOM
        )
        # A plan that has begun was given its quota, so only its borrowers can be using that.
        by_quota = bool(lacks_quota) and not (own and own.has_begun)
        if by_quota and own and not own.stalled and bool(own.quota) == bool(over):
            return False  # it collects just that already
        rivals = self._rivals(self._plans.collecting(), workload, by_quota=by_quota)
        most = 1 if by_quota else _MOST_RIVALS
        if sum(plan not in passed for plan in rivals) >= most or out_of_reach(context, workload, demand):
            return False
        had_expired = bool(own and own.stalled and own.stalled.kind is End.EXPIRED)
        if by_quota:
            draft = yield from self._search(workload, self._plans.collecting(), (), had_expired)
        else:
            draft = yield from self._search(workload, passed, capped, had_expired)
        if draft is None:
            return False
        yield from catch_up()
        beyond = add(context.admission.minimum_of(job) if not job.placed else {}, demand.amounts, -1)
        quota = {name: amount for name, amount in beyond.items() if amount > 0}
        if by_quota:  # holding nodes would idle them for all
            quota = add(quota, demand.amounts) if over else {}
            plan = self._plans.propose(
                context.draft(workload.key), workload, Phase.QUOTA, quota=quota, limit=over or waits
            )
        else:
            plan = self._plans.propose(draft, workload, Phase.RESERVED, quota=quota)
        if plan:
            self._plans.renew(plan, had_expired=had_expired)
            self._displace(plan, draft, passed, rivals, most)
        return plan is not None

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
        is_capped_everywhere = within_reach and len(capped) == len(refusals)
        return refusals[within_reach[0]] if is_capped_everywhere else None, within_reach

    def _search(
        self, workload: Workload, passed: Sequence[Plan], not_in: Collection[str], had_expired: bool
    ) -> Search[Draft | None]:
        """Members stay where pods have been ending. Others' reservations are the last resort."""
        context, own = self._context, self._plans.get(workload.key)
        starts = [context.draft(workload.key)]
        if own and own.phase is Phase.RESERVED and had_expired and self._stays(own):
            partly = context.draft()
            for task in own.placements.values():
                if task.node in own.awaited and task.node not in own.reservation.progressed:
                    partly.remove(task)
            starts = [partly, *starts] if workload.job.has_topology else [partly]
        if any(plan.holds for plan in passed):
            starts.append(context.draft(workload.key, *(plan.key for plan in passed)))
        rule = AwaitEnd(context, workload)
        for start in starts:
            draft = yield from make_room(context, start, workload, rule, quota=False, not_in=not_in)
            if isinstance(draft, Draft):
                # A service goes only by eviction, and nobody is evicted for room that would not last.
                if any(map(rule.stays, draft.victims.values())) and (
                    yield from would_lose_the_room(context, workload, draft)
                ):
                    return None
                return draft if (yield from self._will_have_quota(workload, rule, not_in)) else None
        return None

    def _will_have_quota(self, workload: Workload, rule: AwaitEnd, not_in: Collection[str]) -> Search[bool]:
        """Services keep their part of a limit for good, as they keep their room."""
        context, job = self._context, workload.job
        if not (job.placed or could_have_minimum(context, workload, rule.may_take)):
            return False
        if not (context.usage.services and context.meets_limits(job)):
            return True
        if context.admission.is_capped_by_services(job):
            return False
        alone = context.draft(*(plan.key for plan in self._plans.collecting()))
        return isinstance((yield from make_room(context, alone, workload, rule, not_in=not_in)), Draft)

    def _stays(self, plan: Plan) -> bool:
        """Members that stay tie the others to their domain, which is worth it only while pods end there."""
        is_tied = any(constraints_of(task, self._ledger) for task in plan.workload.root.pods)
        return bool(plan.reservation.progressed) or not is_tied

    def _rivals(self, plans: Sequence[Plan], workload: Workload, *, by_quota: bool) -> list[Plan]:
        """Those that collect the same quota, or room that it could use.

        A gang that is starting collects nothing: it only keeps what was free, and any number may do that.
        """
        if workload.job.is_starting:
            return []
        others = [plan for plan in plans if plan.key != workload.key and not plan.workload.job.is_starting]
        if by_quota:
            return [
                p for p in others if p.phase is Phase.QUOTA and p.workload.job.queue == workload.job.queue
            ]
        shapes, nodes = {task.shape for task in workload.root.pods}, self._ledger.nodes
        return [
            p
            for p in others
            if any(could_ever_fit(s, nodes[h.task.node]) for h in p.holds.values() for s in shapes)
        ]

    def _displace(
        self, plan: Plan, draft: Draft, passed: Sequence[Plan], rivals: Sequence[Plan], most: int
    ) -> None:
        """Ends the reservations that stand in its way, and the last in line of those beyond the limit."""
        context, ending = self._context, Ending(End.DISPLACED, f"{plan.workload.name} goes first")
        last_first = sorted(passed, key=lambda other: place_in_line(context, other), reverse=True)
        lifted = [other for other in last_first if not draft.removed.keys().isdisjoint(other.holds)]
        if plan.phase is Phase.RESERVED:
            for other in lifted:
                if any(draft.placed_on(hold.task.node) for hold in other.holds.values()):
                    self._plans.end(other, ending)
            for other in filter(self._plans.is_live, lifted):
                if self._is_kept_out_from_afar(plan):
                    self._plans.end(other, ending)
        for other in (other for other in last_first if other in rivals):
            if sum(map(self._plans.is_live, rivals)) >= most:
                self._plans.end(other, ending)

    def _is_kept_out_from_afar(self, plan: Plan) -> bool:
        """A hold on another node can keep a pod out too: by a rule between pods, or a shared device."""
        held = {(task.node, task.shape): task for task in plan.placements.values()}.values()
        exposed = (task for task in held if task.devices or constraints_of(task, self._ledger))
        return not all(wait_on(self._context, plan, task, task.node) for task in exposed)
