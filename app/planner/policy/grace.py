"""A borrower that deletes its own pod gets no longer to shut down than if Berth had evicted it."""

from collections.abc import Iterable

from app.ledger.records import Task
from app.planner.effects import Cause, Victim
from app.planner.policy.balance import Ground, parts_of
from app.planner.policy.claimant import claimant_of
from app.planner.policy.disruption import may_evict
from app.planner.search.workload import Workload
from app.planner.view import View


def overstaying(view: View, workload: Workload, awaited: Iterable[Task]) -> list[Victim]:
    """Those whose grace is above their queue's `maxGracePeriod`, and whose room the workload could take."""
    ledger = view.ledger
    slow = (task for task in awaited if task.pod.terminating and ledger.grace_of(task) < task.pod.grace)
    unprotected = (task for task in slow if not task.pod.member.is_protected)
    why = f"it was leaving already, and gets only its queue's maxGracePeriod since {workload.name} waits"
    return [
        Victim(task, cause, why)
        for task in unprotected
        if may_evict(view, workload.job) and (cause := _cause(view, workload, task))
    ]


def _cause(view: View, workload: Workload, task: Task) -> Cause | None:
    ledger, job = view.ledger, workload.job
    queue, priority = ledger.jobs.queue_of(task), ledger.jobs.priority_of(task)
    if queue == job.queue:
        return Cause.PREEMPTION if priority < job.priority else None
    claimant, pool = claimant_of(view, workload), view.usage.pool_of(task.node) or ""
    if claimant.kept_by(queue) or not claimant.reaches(queue, priority):
        return None
    # A pod that is leaving is no longer in its queue's use, so all of them are counted in again.
    leaving = (ledger.tasks[uid] for uid in ledger.leaving)
    had = claimant.now.after(parts_of(view, queue, (t for t in leaving if view.usage.queue_of(t) == queue)))
    theirs, part = ledger.catalog.tree.apart(job.queue, queue)[1], parts_of(view, queue, [task])
    has_borrowed = all(had.borrows(branch, part) for branch in theirs)
    return Cause.RECLAIM if has_borrowed and Ground.ENTITLEMENT in claimant.own_grounds(pool) else None
