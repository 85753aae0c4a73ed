"""Moves a reservation's holds to nodes that have come closer to free than those that it has."""

from collections.abc import Collection
from math import inf

from app.ledger.records import Task
from app.planner.context import Context
from app.planner.plans.awaiting import count_awaited, wait_on, weigh
from app.planner.plans.plan import Awaited, Phase, Plan
from app.planner.search.pauses import Search


def follow_freed_room(context: Context, freed: Collection[str]) -> Search[None]:
    for plan in context.plans.collecting():
        with context.faults.blaming(plan.workload.job):
            yield from _follow(context, plan, freed)


def _follow(context: Context, plan: Plan, freed: Collection[str]) -> Search[None]:
    is_tied = _members_are_tied(plan)
    for node in freed:
        if not context.plans.is_live(plan) or plan.phase is not Phase.RESERVED or plan.stalled:
            break
        if state := context.ledger.nodes.get(node):
            for hold in list(state.holds.values()):
                if hold.plan == plan.key and hold.task.cards:  # another card may be nearer to free
                    _move(context, plan, hold.task, node, Awaited(inf, inf))
        while plan.awaited and not is_tied and _move_the_worst(context, plan, node):
            pass
        yield


def _move_the_worst(context: Context, plan: Plan, node: str) -> bool:
    worst = max(plan.awaited, key=lambda name: (plan.awaited[name].pods, name))
    state = context.ledger.nodes.get(worst)
    if state is None or worst == node:
        return False
    members = [hold.task for hold in state.holds.values() if hold.plan == plan.key]
    if not any(_move(context, plan, task, node, plan.awaited[worst]) for task in members):
        return False
    count_awaited(context, plan, worst)
    count_awaited(context, plan, node)
    return True


def _move(context: Context, plan: Plan, held: Task, node: str, so_far: Awaited) -> bool:
    """Only to wait for fewer pods, none of them older or with a later limit."""
    task, usage = plan.workload.job.pending.get(held.uid), context.usage
    if task is None:  # it was expected, and the real pod has come
        return False
    usable = context.feedback.likely(task)
    if node in context.feedback.avoided(task) or not (usable is None or node in usable):
        return False
    if context.would_strand(task, node):
        return False
    pool = usage.pool_of(node)
    if pool in context.ledger.catalog.tree.limited_pools and pool != usage.pool_of(held.node):
        return False  # only a new search judges limits
    if (found := wait_on(context, plan, task, node, beside_all=node != held.node)) is None:
        return False
    draft, pods = found
    there = weigh(context, plan, pods)
    if pods and (there.rank > so_far.rank or there.pods >= so_far.pods or 0 < so_far.until < there.until):
        return False
    draft.remove(held)
    for tenant in pods:
        draft.take(tenant)
    placed = draft.fit(task, node)
    if placed is None or placed.takes_the_same_as(held):
        return False
    if placed.devices and usage.charge(placed) != usage.charge(held):
        return False  # as for another pool
    draft.place(placed)
    return bool(context.plans.propose(draft, plan.workload, Phase.RESERVED))


def _members_are_tied(plan: Plan) -> bool:
    """One member's move could break another's rule. The search would then undo it, and so on without end."""
    rules = (hold.task.pod.rules for hold in plan.holds.values())
    return len(plan.holds) > 1 and any(each.spread or each.affinity for each in rules)
