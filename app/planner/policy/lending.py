"""Reserved room is lent to workloads that can be evicted, or will have ended, when its owner could start."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from app.ledger.job import Job, job_key
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.planner.plans.plan import Phase, Plan
from app.planner.policy.backfill import ends_in_time
from app.planner.policy.disruption import may_evict
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.remainders import Remainder


def lenders(view: View, workload: Workload) -> list[Plan | Remainder]:
    """The reservations and remainders that would have the room back in time, from all of its gang."""
    job, found = workload.job, list[Plan | Remainder]()
    reserved = (plan for plan in view.plans.collecting() if plan.phase is Phase.RESERVED)
    for each in chain[Plan | Remainder](reserved, view.remainders.all()):
        lender = each.job
        could_evict = job.priority <= lender.priority and may_evict(view, lender) and _would_evict(lender)
        if (could_evict and all(could_borrow(view, task, lender) for task in _with_its_gang(workload))) or (
            isinstance(each, Plan) and ends_in_time(view, _with_its_gang(workload), each)
        ):
            found.append(each)
    return found


def _with_its_gang(workload: Workload) -> Iterable[Task]:
    job = workload.job
    is_one = job.is_gang or job.goes_whole
    return chain(job.pending.values(), job.placed.values()) if is_one else workload.root.pods


def _would_evict(lender: Job) -> bool:
    """Members that have yet to be made are taken to be like one that runs."""
    return bool(lender.pending) or all(task.pod.member.preempts for task in lender.placed.values())


def could_borrow(view: View, task: Task, lender: Job) -> bool:
    ledger, member = view.ledger, task.pod.member
    priority = ledger.jobs.priority_of(task)
    if priority > lender.priority or (priority == lender.priority and member.preemptable is not True):
        return False
    job = ledger.jobs.of(task)
    if job.key == lender.key or ledger.catalog.tree.inherited(job.queue).min_runtime:
        return False
    is_protected = member.is_protected or ledger.catalog.budgets_of(task.pod)
    return ledger.jobs.is_judged_as_ours(task) and not is_protected


def borrows_from(view: View, task: Task, lender: Job) -> bool:
    """The mark alone is no licence: a cloned pod carries it too."""
    mark = task.pod.member.backfill
    return bool(mark) and mark == _mark_of(lender) and could_borrow(view, task, lender)


def borrowers_of(view: View, lender: Job) -> list[Task]:
    """Those that are bound."""
    return [task for task in view.remainders.marked(_mark_of(lender)) if could_borrow(view, task, lender)]


def has_borrowed(view: View, job: Job, lender: Job) -> bool:
    held = (hold.task for hold in job.holds.values() if borrows_from(view, hold.task, lender))
    return any(job_key(task) == job.key for task in chain(held, borrowers_of(view, lender)))


def is_lent(view: View, task: Task, lender: Job) -> bool:
    """Room is lent to a gang as a whole, also to a member that has joined it elsewhere."""
    job = task.pod.member.group and view.ledger.jobs.by_key.get(task.pod.member.group)
    if not (job and (job.is_gang or job.goes_whole)):
        return borrows_from(view, task, lender)
    known = view.remembered()
    if (key := ("lent", job.key, lender.key)) not in known:
        held = (hold.task for hold in job.holds.values())
        known[key] = any(borrows_from(view, member, lender) for member in (*job.placed.values(), *held))
    return known[key] and could_borrow(view, task, lender)


def marked(task: Task, lender: Job) -> Task:
    return replace(task, pod=replace(task.pod, member=task.pod.member._replace(backfill=_mark_of(lender))))


def _mark_of(job: Job) -> str:
    return str(job.key) if isinstance(job.key, GroupKey) else f"{job.key.namespace}/{job.key.owner}"
