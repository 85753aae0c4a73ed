"""Evicts for a workload that has no room: by priority, reclaim or run time, or to take back a loan."""

from math import inf

from app.ledger.records import Task
from app.planner.actions.free_room import not_admitted, within_limits
from app.planner.context import Context
from app.planner.effects import Evict, Outcome
from app.planner.plans.store import Ending, Phase, Plan
from app.planner.policy.precedence import giving_way
from app.planner.policy.preemption import Preemption
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.victims import make_room
from app.planner.search.workload import Workload

_TRIES = 3  # each later one keeps what the cluster has not changed, so it is short


def starting_point(context: Context, workload: Workload) -> Draft:
    return context.draft(workload.key, *(plan.key for plan in giving_way(context, workload)))


def propose(
    context: Context, workload: Workload, rule: Preemption, draft: Draft | None = None
) -> Search[Draft | Failure]:
    """What it would take to start the workload. It changes nothing."""
    job, own = workload.job, context.plans.get(workload.key)
    nominated = any(t.pod.waiting and t.pod.waiting.nominated for t in workload.root.pods[:1])
    has_victims = nominated or (own and own.phase is Phase.EVICTING)
    if not has_victims and next(rule.nodes(), None) is None:
        return Failure(0, None)
    draft = draft or starting_point(context, workload)
    if refusal := not_admitted(context, draft, job):
        return Failure(0, None, refusal)
    outcome = yield from make_room(context, draft, workload, rule)
    return outcome if isinstance(outcome, Failure) or rule.keeps_within(outcome) else Failure(0, None)


def to_evict(draft: Draft) -> list[Task]:
    ledger = draft.ledger
    return [t for uid, t in draft.victims.items() if uid not in ledger.holds and uid not in ledger.leaving]


def preempt(context: Context, workload: Workload, evictions: list[Evict]) -> Search[bool]:
    """Whether the workload now has an evicting plan."""
    draft: Draft | None = None
    for tries_left in reversed(range(_TRIES)):
        rule = Preemption.of(context, workload)
        outcome = yield from propose(context, workload, rule, draft)
        if isinstance(outcome, Failure) and rule.disruption.changes_at < inf:
            context.shields.start(workload.key, rule.disruption.changes_at)
        if isinstance(outcome, Failure) or not may_cost_pods(context, outcome, workload):
            return False
        freed = context.ledger.freed.position
        yield
        yield from context.before_commit()
        draft, rule = outcome, Preemption.of(context, workload)
        if not draft.refresh() or (tries_left and context.ledger.freed.position != freed):
            continue
        if not is_permitted(context, draft, rule):
            draft = None
        elif within_limits(context, draft, workload):
            victims = [rule.victim(task) for task in to_evict(draft)]
            if (plan := commit(context, draft, workload)) and victims:
                evictions.append(Evict(list(plan.placements.values()), victims, plan.key))
            return plan is not None
    return False


def commit(context: Context, draft: Draft, workload: Workload) -> Plan | None:
    """Holds the room, marks the victims, and ends the plans whose room it takes."""
    ledger, plans = context.ledger, context.plans
    victims = to_evict(draft)
    displaced = {ledger.holds[uid].plan: None for uid in draft.victims if uid in ledger.holds}
    if (plan := plans.commit(draft, workload, Phase.EVICTING, context.now)) is None:
        return None
    for other in filter(None, map(plans.get, displaced)):
        _may_evict_again(context, other)
        context.end(other, Ending(f"{workload.name} took its room"))
    nearby = [
        uid for uid, task in draft.removed.items() if uid in ledger.leaving and draft.placed_on(task.node)
    ]
    # With neither, it waits for quota that leaving pods hold.
    plan.victims = dict.fromkeys([*(task.uid for task in victims), *nearby] or ledger.leaving)
    plan.cost_pods |= bool(victims)
    plans.renew(plan, context.now)
    for task in victims:
        ledger.mark_evicting(task.uid, True)
    for uid in plan.holds if victims else ():
        context.backoffs.may_not_evict.start(uid, context.now + context.settings.eviction_backoff)
    return plan


def is_wanted(context: Context, order: Evict) -> bool:
    """Room may have come free since the order was given, or another victim may be staying."""
    if (plan := context.plans.get(order.plan)) is None:
        return order.plan is None
    holds = ((task, plan.holds.get(task.uid)) for task in order.preemptors)
    is_unchanged = all(hold and hold.task.takes_the_same_as(task) for task, hold in holds)
    return is_unchanged and plan.phase is Phase.EVICTING and not plan.stalled


def settle(context: Context, order: Evict, outcome: Outcome) -> None:
    """Takes note of an order that was not carried out in full."""
    backoffs, evicted = context.backoffs, set(outcome.evicted)
    staying = [victim.task.uid for victim in order.victims if victim.task.uid not in evicted]
    if not staying:
        return
    for uid in staying:
        context.ledger.mark_evicting(uid, False)
    for uid in outcome.refused:
        backoffs.spare(uid, context.now)
    for plan in context.plans.waiting.values():  # its own, and any that counted on them
        if any(uid in plan.victims for uid in staying):
            _may_evict_again(context, plan)
            context.plans.stall(plan, Ending(outcome.error or "its victims were not evicted"))
    is_unanswered = outcome.error and not (outcome.refused or outcome.denied)
    for task in order.preemptors:
        backoffs.may_not_evict.cancel(task.uid)
        if is_unanswered:  # a victim may yet turn out to be leaving
            backoffs.may_not_evict.start(task.uid, context.now + context.settings.backoff)
    if outcome.denied:
        backoffs.back_off(order.plan, outcome.error, context.now, denied=True)
        if (own := context.plans.get(order.plan)) and own.phase is Phase.EVICTING:
            context.end(own, Ending(outcome.error))


def _may_evict_again(context: Context, plan: Plan) -> None:
    """It was not for a poor choice of victims that it did not start."""
    for uid in plan.holds:
        context.backoffs.may_not_evict.cancel(uid)


def may_cost_pods(context: Context, draft: Draft, workload: Workload) -> bool:
    """Only once the scheduler has refused each pod for room alone: a missing volume must cost nobody."""
    if not to_evict(draft):
        return True
    feedback, pending = context.feedback, workload.job.pending
    tasks = [pending[uid] for uid in draft.placed if uid in pending]
    unseen = list(filter(feedback.is_unseen, tasks))
    feedback.ask_for_offers(unseen)
    return not unseen and all(map(feedback.is_parked, tasks))


def is_permitted(context: Context, draft: Draft, rule: Preemption) -> bool:
    """Budgets, shares and gangs may have changed during the search."""
    victims = to_evict(draft)
    full = rule.in_full(context.draft(), victims)
    if full is None or len(full) != len(victims):
        return False
    return all(map(rule.may_go, victims))
