"""Evicts for a workload that has no room: by priority, reclaim or run time, or to take back a loan."""

from collections.abc import Callable, Iterable
from math import inf

from app.planner.context import Context
from app.planner.effects import Evict, Outcome
from app.planner.eviction import by_eviction
from app.planner.plans.plan import End, Ending, Phase
from app.planner.plans.retries import Retry
from app.planner.policy.grace import overstaying
from app.planner.policy.preemption import Preemption
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.place import SMALL
from app.planner.search.workload import Workload

# Gives out what has come free during a paused search, so that it goes by the order and not to that search.
CatchUp = Callable[[], Iterable[None]]

_TRIES = 3


def preempt(
    context: Context,
    workload: Workload,
    orders: list[Evict],
    catch_up: CatchUp = tuple,
    accepts: Callable[[Draft], bool] = bool,
) -> Search[bool]:
    """Whether the workload now has an evicting plan."""
    if workload.job.awaits_members:
        return False  # the room would stand idle, and those who borrow it need not go yet
    draft: Draft | None = None
    for tries_left in reversed(range(_TRIES)):
        rule, freed = Preemption.of(context, workload), context.ledger.freed.position
        choice = context.first_domain(workload.root.pods[0])
        outcome = yield from by_eviction(context, workload, rule, draft)
        if isinstance(outcome, Failure):
            changes_at = min(rule.disruption.changes_at, choice.changes_at if choice else inf)
            context.retries.retry_at(("preempt", workload.key), changes_at)
            return False
        if not (accepts(outcome) and may_cost_pods(context, outcome, workload)):
            return False
        # A large gang's next try keeps what the cluster has not changed, so that it is short.
        is_large = len(outcome.placed) > SMALL
        draft, freed = (outcome, context.ledger.freed.position) if is_large else (None, freed)
        yield
        yield from catch_up()
        if not outcome.refresh() or (tries_left and context.ledger.freed.position != freed):
            continue
        if not (outcome.victims or context.ledger.leaving) and context.plans.get(workload.key):
            return False  # it would have nobody to wait for, and only be stalled again
        # Budgets, shares and gangs may have changed during the search.
        victims = Preemption.of(context, workload).verdict(outcome)
        may_go = victims is not None and may_cost_pods(context, outcome, workload)
        if may_go and (plan := context.plans.propose(outcome, workload, Phase.EVICTING)):
            if victims:
                orders.append(Evict(list(plan.placements.values()), victims, plan.key))
            if slow := overstaying(context, workload, outcome.victims.values()):
                orders.append(Evict(list(plan.placements.values()), slow, plan.key))
            return True
        draft = None
    return False


def may_cost_pods(context: Context, draft: Draft, workload: Workload) -> bool:
    """Only once the scheduler has refused each pod for room alone: a missing volume must cost nobody."""
    if not draft.to_evict():
        return True
    feedback, pending = context.feedback, workload.job.pending
    tasks = [pending[uid] for uid in draft.placed if uid in pending]
    unseen = list(filter(feedback.is_unseen, tasks))
    feedback.ask_for_offers(unseen)
    if unseen or not all(map(feedback.is_unschedulable, tasks)):
        return False
    # The search may have placed a pod before the scheduler had said anything about it.
    vouched = {task.uid: feedback.usable(task) for task in tasks}
    return all(nodes is None or draft.placed[uid].node in nodes for uid, nodes in vouched.items())


def is_wanted(context: Context, order: Evict) -> bool:
    """Room may have come free since the order was given, or another victim may be staying."""
    if (plan := context.plans.get(order.plan)) is None:
        return order.plan is None
    holds = ((task, plan.holds.get(task.uid)) for task in order.preemptors)
    is_unchanged = all(hold and hold.task.takes_the_same_as(task) for task, hold in holds)
    return is_unchanged and plan.phase is Phase.EVICTING and not plan.stalled


def settle(context: Context, order: Evict, outcome: Outcome) -> None:
    """Takes note of an order that was not carried out in full."""
    retries, plans, evicted = context.retries, context.plans, set(outcome.evicted)
    staying = [victim.task.uid for victim in order.victims if victim.task.uid not in evicted]
    if not staying:
        return
    for uid in staying:
        context.ledger.mark_evicting(uid, False)
        context.past.evicting.pop(uid, None)
    for uid in outcome.refused:
        retries.back_off(Retry.VICTIM, uid, context.now)
    ending = Ending(End.NOT_EVICTED, outcome.error or "its victims were not evicted")
    for plan in plans.waiting.values():  # its own, and any that counted on them
        if any(uid in plan.eviction.victims for uid in staying):
            plans.stall(plan, ending)
    if outcome.denied:
        retries.back_off(Retry.DENIED, order.plan, context.now, outcome.error)
    # Without an answer, a victim may yet turn out to be leaving. So no other is chosen before the back-off.
    own = plans.get(order.plan)
    if outcome.error and not outcome.refused and own and own.phase is Phase.EVICTING:
        plans.end(own, ending)
