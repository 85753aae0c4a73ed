"""Whether a workload can start now, without anybody's eviction."""

from app.planner.plans.plan import Phase, Plan
from app.planner.policy.lending import lenders, marked
from app.planner.policy.min_resources import cluster_too_full, not_admitted
from app.planner.policy.passing import giving_way, place_in_line
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.place import place
from app.planner.search.workload import Workload
from app.planner.view import View


def free_room(view: View, workload: Workload, among: Among = None) -> Search[Draft | Failure]:
    """In room that nobody holds, else past the plans that give way to it, else in room that one lends."""
    own, draft = view.plans.get(workload.key), view.draft(workload.key)
    if not own and isinstance(outcome := (yield from _start(view, draft, workload, among)), Draft):
        return outcome
    passed = giving_way(view, workload)
    for plan in passed:
        draft.lift(plan.key)
        yield
    if own and among is None and (in_place := (yield from _in_place(view, draft.fork(), own))):
        return in_place
    if own or passed:
        outcome = yield from _start(view, draft, workload, among)
    if isinstance(outcome, Draft):
        return outcome
    for plan in [plan for plan in lenders(view, workload) if plan not in passed]:
        lent = draft.fork()
        lent.lift(plan.key)
        if isinstance(borrowed := (yield from _start(view, lent, workload, among)), Draft):
            for task in list(borrowed.placed.values()):
                borrowed.unplace(task.uid)
                borrowed.place(marked(task, plan.job))
            return borrowed
    return outcome


def _start(view: View, draft: Draft, workload: Workload, among: Among) -> Search[Draft | Failure]:
    if refusal := not_admitted(view, draft, workload):
        return Failure(0, None, refusal)
    return (yield from place(view, draft, workload, among=among))


def _in_place(view: View, draft: Draft, plan: Plan) -> Search[Draft | None]:
    """On the very nodes that it holds. Later reservations do not count, or two could keep each other out."""
    job = plan.workload.job
    for other in view.plans.collecting():
        is_later = not other.has_begun and place_in_line(view, other) > place_in_line(view, plan)
        if other.phase is Phase.RESERVED and is_later:
            draft.lift(other.key)
    if cluster_too_full(view, draft, plan.workload):
        return None
    for uid, held in plan.placements.items():
        task = job.pending.get(uid)
        if task is None or held.node in view.feedback.avoided(task):
            return None
        if (placed := draft.fit_room(task, held.node)) is None:
            return None
        draft.place(placed)
        yield
    is_whole = draft.placed and not job.lacks(draft.placed.values())[0]
    keeps_rules = is_whole and not draft.breaking_rules(draft.placed.values())
    return draft if keeps_rules and view.within_limits(draft, job) else None
