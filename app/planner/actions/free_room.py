"""Whether a workload can start now, without anybody's eviction."""

from app.ledger.job import Job
from app.placement.refusal import Refusal
from app.planner.context import Context
from app.planner.plans.store import Phase, Plan
from app.planner.policy.precedence import giving_way, marked, may_lend
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.place import place
from app.planner.search.workload import Workload
from app.quota.limits import over_quota


def free_room(context: Context, workload: Workload, among: Among = None) -> Search[Draft | Failure]:
    """In room that nobody holds, else past the plans that it outranks, else in room that one lends."""
    own, draft = context.plans.get(workload.key), context.draft(workload.key)
    if not own and isinstance(outcome := (yield from _start(context, draft, workload, among)), Draft):
        return outcome
    passed = giving_way(context, workload)
    for plan in passed:
        draft.lift(plan.key)
        yield
    if own and among is None and (in_place := (yield from _in_place(context, draft.fork(), own))):
        return in_place
    if own or passed:
        outcome = yield from _start(context, draft, workload, among)
    for plan in context.plans.collecting() if isinstance(outcome, Failure) else ():
        lender = plan.workload.job
        if plan.phase is Phase.RESERVED and plan not in passed and may_lend(context, lender, workload):
            lent = draft.fork()
            lent.lift(plan.key)
            if isinstance(borrowed := (yield from _start(context, lent, workload, among)), Draft):
                for task in list(borrowed.placed.values()):
                    borrowed.unplace(task.uid)
                    borrowed.place(marked(task, lender))
                return borrowed
    return outcome


def not_admitted(context: Context, draft: Draft, job: Job) -> Refusal | None:
    return context.admission.forbidden(job) or context.admission.must_wait(job, draft.quota_holds())


def within_limits(context: Context, draft: Draft, workload: Workload) -> bool:
    """The last word before a commit, since the search may have been paused."""
    job = workload.job
    return not (not_admitted(context, draft, job) or over_quota(draft, context.queue(job), draft.demand))


def _start(context: Context, draft: Draft, workload: Workload, among: Among) -> Search[Draft | Failure]:
    if refusal := not_admitted(context, draft, workload.job):
        return Failure(0, None, refusal)
    return (yield from place(context, draft, workload, among=among))


def _in_place(context: Context, draft: Draft, plan: Plan) -> Search[Draft | None]:
    """On the very nodes that it holds."""
    pending = plan.workload.job.pending
    for uid, held in plan.placements.items():
        if not (uid in pending and (placed := draft.fit_room(pending[uid], held.node))):
            return None
        draft.place(placed)
        yield
    whole = draft.placed and not plan.workload.job.lacks(draft.placed.values())[0]
    whole = whole and not draft.breaking_rules(draft.placed.values())
    return draft if whole and within_limits(context, draft, plan.workload) else None
