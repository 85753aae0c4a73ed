"""When enough is idle but scattered, moves the fewest pods that let a waiting workload start."""

from app.ledger.job import job_key
from app.planner.actions.preempt import CatchUp, may_cost_pods
from app.planner.context import Context
from app.planner.effects import Cause, Evict, Victim
from app.planner.moves import Moving, find_moves, new_places
from app.planner.plans.plan import Phase
from app.planner.policy.maintenance import stays_open
from app.planner.policy.preemption import may_evict_now
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search, finish
from app.planner.search.place import place
from app.planner.search.workload import Workload, single


def defragment(context: Context, workload: Workload, orders: list[Evict], catch_up: CatchUp) -> Search[bool]:
    """Whether the workload now has an evicting plan."""
    if not may_evict_now(context, workload):
        return False
    rule = Moving(context, workload, any_pod=False)
    if (found := (yield from find_moves(context, workload, rule))) is None:
        context.retries.retry_at(("defragment", workload.key), rule.disruption.changes_at)
        return False
    yield from catch_up()
    draft, rule = found[0], Moving(context, workload, any_pod=False)
    if not (may_cost_pods(context, draft, workload) and draft.refresh()):
        return False
    # The search was paused, so the victims and their places are judged again.
    victims = draft.to_evict()
    is_permitted = all(map(rule.may_take, victims)) and rule.in_full(context.draft(), victims) == victims
    moves = new_places(context, draft, rule) if is_permitted else []
    if len(moves) != len(victims) or not moves:
        return False
    if not stays_open(context, [*draft.placed.values(), *(move.place for move in moves)], victims):
        return False
    if (plan := context.plans.propose(draft, workload, Phase.EVICTING)) is None:
        return False
    for move in moves:
        context.placeholders.keep_for_move(move.task, move.place, context.now)
    why = f"so that {workload.name} finds room in one piece"
    moved = [Victim(m.task, Cause.DEFRAGMENT, f"it is being moved to {m.place.node}, {why}") for m in moves]
    orders.append(Evict(list(plan.placements.values()), moved, plan.key))
    return True


def hand_over(context: Context) -> None:
    """Gives each moved pod's replacement the room that was kept for it."""
    for moved, hold in context.placeholders.moves():
        if (job := context.ledger.jobs.by_key.get(job_key(moved))) is None:
            continue
        for task in [
            task for task in job.in_order if task.shape == hold.task.shape and not job.gathers(task)
        ]:
            if (plan := context.plans.get(task.uid)) and not plan.phase.collects:
                continue
            with context.faults.blaming(job):
                workload, draft = single(job, task), context.draft(hold.plan, task.uid)
                placed = finish(place(context, draft, workload, among={hold.task.node}))
                if isinstance(placed, Draft) and context.within_limits(placed, job):
                    context.placeholders.release(hold.task.uid)
                    context.plans.propose(placed, workload, Phase.READY)
            break
