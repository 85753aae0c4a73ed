"""Bind is the authority: it checks room and limits and claims in one step, for a whole gang at once."""

from dataclasses import replace
from itertools import filterfalse

from app.ledger.holds import HoldKind
from app.ledger.job import Job, job_key
from app.ledger.records import Task
from app.model.membership import BoundAs
from app.model.shared import shared
from app.placement.fit import barred, lacks_room, unfit_to_bind
from app.placement.neighbours import OURS_ALONE
from app.placement.refusal import Reason, Refusal
from app.placement.tallies import Selected
from app.planner.context import Context
from app.planner.effects import Outcome
from app.planner.plans.mending import move_members
from app.planner.plans.plan import End, Ending, Phase, Plan
from app.planner.plans.retries import NO_FREE_ROOM, Retry
from app.planner.plans.review import review
from app.planner.refusals import past_plans, refusal_everywhere
from app.planner.search.workload import is_whole, workload_key
from app.quota.limits import over_quota
from app.quota.used import NO_DEMAND, Granted, demand_of


class Binding:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger
        self._at_barrier: dict[str, Plan] = {}

    def bind(self, task: Task, node: str) -> Task | Refusal | None:
        """The claim, or why not. None while the pod waits at its gang's barrier."""
        ledger, job = self._ledger, self._ledger.jobs.of(task)
        waited_for = self._at_barrier.pop(task.uid, None)
        if ledger.is_binding(task) or not (task.uid in job.pending and job.gathers(task)):
            return self._claim(task, node)
        if waited_for and not (
            self._context.plans.is_live(waited_for) and task.uid in waited_for.binds.arrived
        ):
            return Refusal(Reason.GANG_SCATTERED, job.name)
        return self._arrive(job, task, node)

    def leave_barrier(self, uid: str) -> None:
        if plan := self._at_barrier.pop(uid, None):
            self._context.plans.leave_barrier(plan, uid)

    def decided(self) -> list[str]:
        """The pods at a barrier whose plan has ended, or has moved them."""
        plans = self._context.plans
        for plan in dict.fromkeys(self._at_barrier.values()):  # a follower may have been refused since
            with self._context.faults.blaming(plan.workload.job):
                if plans.is_live(plan) and plan.key not in plans.suspect and self._has_assembled(plan):
                    self._open_barrier(plan)
        return [
            uid
            for uid, plan in self._at_barrier.items()
            if not (plans.is_live(plan) and uid in plan.binds.arrived and uid in plan.holds)
        ]

    def bound(self, claim: Task, outcome: Outcome) -> None:
        """What became of the claim's Binding."""
        context, retries = self._context, self._context.retries
        if not outcome.error:
            retries.succeeded(claim.uid)
            retries.succeeded(job_key(claim))
            return
        self._ledger.forget(claim.uid)
        if pending := self._ledger.pending.get(claim.uid):
            job = self._ledger.jobs.of(pending)
            key = job.key if job.is_gang else claim.uid
            if outcome.denied:
                retries.back_off(Retry.DENIED, key, context.now, outcome.error)
            else:
                # One failure may be chance, and a gang that is partly bound should not lose its room for it.
                retries.back_off(Retry.START, key, context.now, outcome.error, free=1)
            if retries.current(NO_FREE_ROOM, key) and (plan := context.plans.get(workload_key(job, pending))):
                context.plans.end(plan, Ending(End.BIND_FAILED, outcome.error))

    def _is_at(self, task: Task, node: str) -> bool:
        hold = self._ledger.holds.get(task.uid)
        return hold is not None and hold.task.node == node

    def _arrive(self, job: Job, task: Task, node: str) -> Task | Refusal | None:
        context, plan = self._context, self._context.plans.get(job.key)
        if plan and plan.phase is Phase.READY:
            review(context, plan)
        if plan is None or plan.phase is not Phase.READY or task.uid not in plan.holds:
            return refusal_everywhere(context, task) or Refusal(Reason.HELD)
        # Its hold follows it, should the scheduler have preferred another node.
        if not self._is_at(task, node) and not move_members(context, plan, [task.uid], {node}):
            placed = self._check(task, node)
            return placed if isinstance(placed, Refusal) else Refusal(Reason.HELD)
        context.plans.arrive(plan, task)
        if not self._has_assembled(plan):
            self._at_barrier[task.uid] = plan
            return None
        if refusal := self._open_barrier(plan):
            return refusal
        return self._ledger.tasks[task.uid]

    def _has_assembled(self, plan: Plan) -> bool:
        """Nobody waits for a member that comes only after a bind.

        It is expected, or else its pod affinity is unmet, and the scheduler retries it then.
        """
        job, feedback = plan.workload.job, self._context.feedback
        for uid in filterfalse(plan.binds.arrived.__contains__, reversed(plan.holds)):
            if plan.holds[uid].task.pod.is_expected:
                continue
            task = job.pending.get(uid)
            if uid in plan.binds.offered or not (
                task and feedback.lacks_affinity(task) and self._has_affinity(plan, task)
            ):
                return False
        return bool(plan.binds.arrived) and is_whole(job, plan.placements.values())

    def _has_affinity(self, plan: Plan, task: Task) -> bool:
        """Among the members of its own plan."""
        wanted = Selected(task.pod.rules.affinity, "")
        return any(
            uid != task.uid and wanted.matches(hold.task.pod, self._ledger)
            for uid, hold in plan.holds.items()
        )

    def _open_barrier(self, plan: Plan) -> Refusal | None:
        """Claims for all members that have arrived, or for none. The room of the rest stays held."""
        ledger, pending = self._ledger, plan.workload.job.pending
        placements = {uid: task for uid, task in plan.placements.items() if uid in plan.binds.arrived}
        for uid, held in placements.items():
            outcome = barred(held.shape, ledger.nodes[held.node]) or self._check(pending[uid], held.node)
            if isinstance(outcome, Refusal):
                for claimed in placements:
                    ledger.forget(claimed)
                self._context.plans.end(plan, Ending(End.NO_ROOM, outcome.text))
                return outcome
            ledger.assume(outcome)
        self._context.plans.open_barrier(plan)
        return None

    def _claim(self, task: Task, node: str) -> Task | Refusal:
        """Also renews a claim that we assumed."""
        placed, plan = self._check(task, node), self._context.plans.get(task.uid)
        if isinstance(placed, Task):
            self._ledger.assume(placed)
            if plan:
                self._context.plans.end(plan, Ending(End.STARTED))
        elif plan and plan.phase is Phase.READY:  # or filter would steer it here again
            self._context.plans.end(plan, Ending(End.NO_ROOM, placed.text))
        return placed

    def _check(self, task: Task, node: str) -> Task | Refusal:
        """The pod on that node, if bind may put it there."""
        context, ledger = self._context, self._ledger
        state = ledger.nodes.get(node)
        if state is None or state.offer is None:
            return Refusal(Reason.UNKNOWN_NODE)
        placed = unfit_to_bind(task.shape, state, state.offer) or self._fit(task, node)
        if isinstance(placed, Refusal) or ledger.is_binding(task):  # it was admitted when its claim was made
            return placed
        # kube-scheduler has judged the other rules between pods.
        if (near := context.placer.neighbours(task)) and (refusal := near.refusal(node, OURS_ALONE)):
            return refusal
        if not ledger.jobs.is_ours(task):
            return refusal_everywhere(context, task) or placed
        job, hold = ledger.jobs.of(task), ledger.holds.get(task.uid)
        if refusal := context.admission.forbidden(job) or context.admission.must_wait(job, ()):
            return refusal
        own = demand_of([hold.task], context.usage) if hold and not hold.kind.waits else NO_DEMAND
        granted, more = Granted(context.usage, job.queue, own), demand_of([placed], context.usage)
        return over_quota(granted, context.queue(job), more) or _with_record(context, placed, job)

    def _fit(self, task: Task, node: str) -> Task | Refusal:
        """With the cards that it has there already, if they are still free."""
        context, state = self._context, self._ledger.nodes[node]
        hold = state.holds.get(task.uid)
        earlier = hold.task if hold and not hold.kind.waits else state.claims.get(task.uid)
        if earlier:  # it may be marked as a borrower
            task = replace(task, pod=replace(task.pod, member=earlier.pod.member))
        # A tentative hold is only our guess at a bind. One that waits was laid on top of this pod's own.
        weaker = {
            uid
            for uid, other in self._ledger.holds_in_room(state).items()
            if other.kind is HoldKind.TENTATIVE or (earlier and other.kind.waits)
        }
        for ignored in ({task.uid}, {task.uid, *weaker}):
            room = state.room_without(ignored)
            if placed := context.placer.place(task, room, earlier):
                return placed
        return (
            past_plans(context, task, {node})
            or lacks_room(task.shape, state, room)
            or Refusal(Reason.CARDS_BUSY)
        )


def _with_record(context: Context, claim: Task, job: Job) -> Task:
    """With what its queue and its group say now, so that later changes to those leave it alone."""
    limit = context.ledger.jobs.limit_of(claim)
    if not (job.is_group or limit):
        return claim
    member = claim.pod.member._replace(time_limit=limit)
    if job.is_group:
        min_resources = tuple(job.group.min_resources.items()) if job.group and not job.placed else ()
        evictions = context.short_evictions.of(job)
        record = BoundAs(job.queue, job.priority, job.minimum or 1, min_resources, evictions)
        member = member._replace(bound_as=record)
    return replace(claim, pod=replace(claim.pod, member=shared(member)))
