"""A plain Job's first pod ties the rest to its domain, so their room there is kept while they are made."""

from app.ledger.holds import Hold
from app.ledger.job import Job
from app.ledger.pod_sets import asked_by
from app.ledger.records import Task
from app.planner.context import Context
from app.planner.plans.kept_domains import domain_key
from app.planner.plans.plan import Phase
from app.planner.plans.retries import NO_FREE_ROOM
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search
from app.planner.search.place import place
from app.planner.search.unmade import fellow_of, size_of_new_set
from app.planner.search.workload import PodSet, Workload, single

_MOST_KEPT = 1024  # pods; they are placed before the first one's verb is answered


def keep_domain(context: Context, workload: Workload) -> Search[None]:
    """For a workload that has just been given room. It keeps room for all the others, or for none."""
    job, first, kept = workload.job, workload.root.pods[0], context.kept_domains
    if not 1 < (size := size_of_new_set(context, job, first)) <= _MOST_KEPT:
        return
    key = domain_key(first)
    is_a_preference = key.pod_set and not any(wish.required for wish in asked_by(first.pod)[key.pod_set])
    if key in kept.first or is_a_preference:
        return
    fellows = tuple(fellow_of(first, number) for number in range(1, size))
    draft = yield from place(context, context.draft(), workload._replace(root=PodSet("", fellows, size - 1)))
    is_current = key not in kept.first and first.uid in context.ledger.tasks
    if isinstance(draft, Draft) and is_current and draft.refresh() and context.within_limits(draft, job):
        kept.keep(first, draft.placed.values(), context.now)
        yield from _hand_out(context, job)


def hand_out_domains(context: Context) -> Search[None]:
    """Gives the kept room to the pods that have come."""
    context.kept_domains.follow()
    for key in dict.fromkeys(key.job for key in context.kept_domains.first):
        if job := context.ledger.jobs.by_key.get(key):
            with context.faults.blaming(job):
                yield from _hand_out(context, job)


def _hand_out(context: Context, job: Job) -> Search[None]:
    kept = context.kept_domains
    for task in job.in_order:
        if _can_take_room(context, job, task) and (key := domain_key(task)) in kept.first:
            if not any(_take(context, job, task, hold) for hold in kept.holds(key)):
                kept.release(key)  # its pods are not what the first one made us expect
            yield


def _can_take_room(context: Context, job: Job, task: Task) -> bool:
    """A pod is flawed until its ResourceClaims have been made."""
    if job.pending.get(task.uid) is not task or task.shape.flaw or context.plans.get(task.uid):
        return False
    is_refused = context.feedback.is_blocked(task) or context.late_groups.waits(task)
    return not (is_refused or context.retries.current(NO_FREE_ROOM, task.uid, job.key))


def _take(context: Context, job: Job, task: Task, hold: Hold) -> bool:
    draft, node = context.draft(), hold.task.node
    draft.remove(hold.task)
    if node in context.feedback.avoided(task) or (placed := draft.fit(task, node)) is None:
        return False
    draft.place(placed)
    if not context.within_limits(draft, job):
        return False
    context.kept_domains.give_away(hold, placed, context.now)
    return context.plans.propose(draft, single(job, task), Phase.READY) is not None
