"""Gives the members of a ready gang other nodes, so that one member's loss does not end its plan."""

from collections.abc import Container, Iterable
from itertools import islice

from app.ledger.records import Task
from app.planner.context import Context
from app.planner.plans.plan import Phase, Plan
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.pauses import finish
from app.planner.search.place import place

_MOST_SWAPS = 16


def move_members(context: Context, plan: Plan, uids: Iterable[str], among: Among = None) -> bool:
    """Places these members anew, and any that the plan lacks, with the others fixed."""
    draft, workload = context.draft(), context.gang_of(plan.workload.job)
    for uid in uids:
        draft.remove(plan.holds[uid].task)
    moved = finish(place(context, draft, workload, among=among))
    if not isinstance(moved, Draft) or _shuts_out_a_member(context, plan, moved):
        return False
    return bool(context.plans.propose(moved, workload, Phase.READY))


def _shuts_out_a_member(context: Context, plan: Plan, moved: Draft) -> bool:
    """A member that stays may need the company of the one that moves, or have a spread that it lacks."""

    def is_refused(draft: Draft, task: Task) -> bool:
        return bool((near := draft.neighbours(task)) and near.refusal(task.node))

    staying = (hold.task for uid, hold in plan.holds.items() if uid not in moved.removed)
    shared = {(), *(task.pod.rules.spread for task in moved.placed.values())}
    others = (task for task in staying if task.pod.rules.affinity or task.pod.rules.spread not in shared)
    return any(is_refused(moved, task) and not is_refused(context.draft(), task) for task in others)


def swap_members(context: Context, plan: Plan, task: Task, offered: Container[str]) -> bool:
    """The pod trades places with a member that is yet to come. A spread allows each node only in turn."""
    if not task.pod.rules.spread:
        return False
    pending, held = plan.workload.job.pending, plan.holds[task.uid].task
    others = (
        hold.task for uid, hold in plan.holds.items() if uid not in plan.binds.offered and uid in pending
    )
    others = (other for other in others if other.node in offered and other.shape == task.shape)
    for other in islice(others, _MOST_SWAPS):
        draft = context.draft()
        draft.remove(held)
        draft.remove(other)
        for member, place_of in ((task, other), (pending[other.uid], held)):
            if not (member.shape.dra or member.shape.limits):
                draft.place(member.on(place_of.node, place_of.allocation))
            elif placed := draft.fit_room(member, place_of.node):  # an allocation names its ResourceClaim
                draft.place(placed)
        is_sound = len(draft.placed) == 2 and not draft.breaking_rules(draft.placed.values())
        if is_sound and context.plans.propose(draft, plan.workload, Phase.READY):
            return True
    return False
