"""When a plan that only collects room or quota must let another workload pass, and to whom it lends."""

from collections.abc import Sequence
from dataclasses import replace
from operator import gt

from app.ledger.job import Job
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.planner.context import Context
from app.planner.plans.store import Phase, Plan
from app.planner.search.workload import Workload
from app.quota.used import Demand, demand_of


def least_demand(context: Context, workload: Workload) -> Demand:
    context.usage.catch_up()
    root = workload.root
    return demand_of(root.pods if len(root.pods) == root.minimum else root.first_choice(), context.usage)


def giving_way(context: Context, workload: Workload, *, to_wait: bool = False) -> list[Plan]:
    """The waiting plans whose holds do not bind this workload.

    Any one advantage lets it start past a plan. `to_wait` in that plan's place takes the stronger claim
    overall, or the two would displace each other for ever.
    """
    own = context.plans.get(workload.key)
    others = [plan for plan in context.plans.collecting() if plan is not own]
    if own and not own.phase.collects:  # pods were evicted for it, or its room was free
        if any(uid in context.ledger.tasks for uid in own.victims):
            return others  # or it would start in the room of another's victims
        later = (p for p in context.plans.waiting.values() if p.phase is Phase.EVICTING and p is not own)
        return [*others, *(plan for plan in later if own.phase is Phase.READY or plan.serial > own.serial)]
    setback = context.backoffs.last(workload.key, workload.job.key)
    if not others or (setback and setback.denied):  # each try would only disturb them
        return []
    demand = own.demand if own else least_demand(context, workload)
    return [plan for plan in others if _outranks(context, workload.job, demand, own, plan, to_wait)]


def _outranks(
    context: Context, job: Job, demand: Demand, own: Plan | None, plan: Plan, overall: bool
) -> bool:
    other = plan.workload.job
    is_older = own is not None and own.serial < plan.serial
    if job.queue == other.queue:
        ours = (job.priority, _is_partly_running(context, job))
        theirs = (other.priority, _is_partly_running(context, other))
        return ours > theirs or (ours == theirs and is_older)
    if not {job.queue, other.queue} <= context.ledger.catalog.queues.keys():
        return False
    if job.is_broken != other.is_broken:  # its running members idle
        return job.is_broken
    pools = list(plan.demand.by_pool) or context.pools_for(plan.workload)
    claim, counterclaim = (
        _claim(context, job, demand, other, pools),
        _claim(context, other, plan.demand, job, pools),
    )
    is_stronger = claim > counterclaim if overall else any(map(gt, claim, counterclaim))
    return is_stronger or (claim == counterclaim and is_older)


def _claim(context: Context, job: Job, demand: Demand, rival: Job, pools: Sequence[str]) -> tuple[int, ...]:
    """How strong its claim on these pools is against a job of another queue."""
    (ours, theirs), known = context.ledger.catalog.tree.apart(job.queue, rival.queue), context.remembered()
    if (key := ("claim", ours, *demand.amounts.items(), *pools)) not in known:
        known[key] = _within(context, ours, demand, pools)
    is_guaranteed, within_share = known[key]
    # Only while the rival's queue has its share, or a gang that is larger than that would never start.
    is_owed = any(context.shares.has_its_share(theirs[0], pool, demand.amounts) for pool in within_share)
    priority, is_not_lower = (
        context.ledger.catalog.tree.queue(ours[0]).priority,
        job.priority >= rival.priority,
    )
    return (
        is_guaranteed,
        priority,
        is_not_lower and _is_partly_running(context, job),
        is_not_lower and is_owed,
    )


def _within(
    context: Context, branches: Sequence[str], demand: Demand, pools: Sequence[str]
) -> tuple[bool, list[str]]:
    """Whether any would keep within a guarantee, and the pools where all would keep to their shares."""
    shares, due = context.shares, context.shares.fair_shares()
    uses = {pool: [(b, pool, shares.with_more(b, pool, demand.amounts)) for b in branches] for pool in pools}
    is_guaranteed = bool(context.ledger.catalog.tree.guaranteed) and any(
        due.is_within_guarantee(*use) for each in uses.values() for use in each
    )
    return is_guaranteed, [
        pool for pool, each in uses.items() if all(due.is_within_share(*use) for use in each)
    ]


def _is_partly_running(context: Context, job: Job) -> bool:
    """Its running pods may never end without the rest, and a plan may be waiting for just those."""
    return bool(job.placed) and (job.is_forming or bool(context.admission.yet_to_take(job)))


def may_evict(context: Context, job: Job) -> bool:
    named = job.group and context.ledger.catalog.priority_classes.get(job.group.priority_class)
    never = (named and not named.preempts) or (job.pending and not job.in_order[0].pod.member.preempts)
    return context.settings.evictions and not never


def may_lend(context: Context, lender: Job, workload: Workload) -> bool:
    """Only to a workload that could be taken back whole, with the gang that it belongs to."""
    job = workload.job
    pods = [*job.pending.values(), *job.placed.values()] if job.is_gang else workload.root.pods
    return may_evict(context, lender) and all(could_borrow(context, task, lender) for task in pods)


def could_borrow(context: Context, task: Task, lender: Job) -> bool:
    ledger, member = context.ledger, task.pod.member
    job = ledger.jobs.of(task)
    priority = max(task.pod.priority, job.priority)
    if job.key == lender.key or priority > lender.priority:
        return False
    if priority == lender.priority and member.preemptable is not True:
        return False
    if ledger.catalog.tree.inherited(job.queue).min_runtime:
        return False
    ours = ledger.jobs.is_ours(task) or not task.pod.scheduler
    return ours and not (
        member.preemptable is False or member.critical or ledger.catalog.budgets_of(task.pod)
    )


def borrows_from(context: Context, task: Task, lender: Job) -> bool:
    """The mark alone is no licence: a cloned pod carries it too."""
    mark = task.pod.member.backfill
    return bool(mark) and mark == _mark_of(lender) and could_borrow(context, task, lender)


def marked(task: Task, lender: Job) -> Task:
    return replace(task, pod=replace(task.pod, member=task.pod.member._replace(backfill=_mark_of(lender))))


def _mark_of(job: Job) -> str:
    return str(job.key) if isinstance(job.key, GroupKey) else f"{job.key.namespace}/{job.key.owner}"
