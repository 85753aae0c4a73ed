"""Holds for pods that kube-scheduler has yet to take, and which it therefore does not count in a spread.

Berth does count them. So each of the two could refuse the domains that the other allows, and a pod that fits
would look unschedulable. The pod that the scheduler has in hand then goes first.
"""

from collections.abc import Sequence

from app.ledger.records import Task
from app.planner.context import Context
from app.planner.plans.plan import End, Ending
from app.planner.refusals import live


def end_guesses_that_skew(context: Context, task: Task, offered: Sequence[str]) -> bool:
    """For a pod that no offered node will take. They are ended only if one then does."""
    neighbours = context.placer.neighbours(task) if task.pod.rules.spread and live(context, task) else None
    if not neighbours:
        return False
    spreads = [limit.tally for limit in neighbours.limits if limit.is_spread]
    guesses = [
        plan
        for plan in context.plans
        if plan.binds.tentative and not plan.binds.offered and task.uid not in plan.holds
        if any(spread.matches(held) for spread in spreads for held in plan.placements.values())
    ]
    draft = context.draft(*(plan.key for plan in guesses))
    if not (guesses and any(draft.fit(task, node) for node in offered)):
        return False
    for plan in guesses:
        context.plans.end(plan, Ending(End.DISPLACED))
    return True
