"""What keeps one pod from starting, beside its fit on each node. Filter, bind and explain all ask here."""

from app.ledger.records import Task
from app.placement.constraints import flaw_in_rules
from app.placement.refusal import Reason, Refusal
from app.planner.free_room import free_room
from app.planner.plans.plan import Phase
from app.planner.plans.retries import Retry
from app.planner.policy.filling import put_off
from app.planner.policy.lending import lenders
from app.planner.policy.min_resources import cluster_too_full
from app.planner.policy.passing import giving_way
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.pauses import finish
from app.planner.search.workload import single
from app.planner.view import View
from app.quota.limits import Overruns
from app.quota.used import NO_DEMAND


def live(view: View, task: Task) -> Task | None:
    """The cluster's own record of this pod, if it is really pending. Only such a pod gets a hold."""
    known = view.ledger.tasks.get(task.uid)
    return known if known and known.pending and known.asks_as(task) else None


def refusal_everywhere(view: View, task: Task) -> Refusal | None:
    """What keeps the pod off every node, before any is looked at."""
    if flaw := task.shape.flaw or flaw_in_rules(task):
        return Refusal(Reason.FLAWED_POD, flaw)
    if not view.ledger.jobs.is_judged_as_ours(task):
        return Refusal(Reason.OTHER_SCHEDULER, task.pod.scheduler) if task.pod.member.group else None
    job = view.ledger.jobs.of(task)
    if refusal := view.admission.forbidden(job):
        return refusal
    if refusal := put_off(view, task):
        return refusal
    if denial := view.retries.current((Retry.DENIED,), task.uid, job.key):
        return Refusal(Reason.BINDING_DENIED, denial.reason)
    plan = view.plans.of(job, task.uid)
    if plan and not plan.phase.collects and task.uid in plan.holds:
        return Refusal(Reason.VICTIMS_LEAVING) if plan.phase is Phase.EVICTING else None
    if not (plan and plan.holds) and (refusal := _over_limits(view, task)):
        return refusal
    if job.gathers(task):
        enough = len(job.pending) >= job.missing
        return Refusal(Reason.GANG_WAITING if enough else Reason.GANG_INCOMPLETE, job.name)
    return Refusal(Reason.RESERVED) if plan else None


def overruns(view: View, task: Task, draft: Draft | None = None) -> Overruns | None:
    """The limits that one pod meets."""
    if not view.ledger.jobs.is_judged_as_ours(task):
        return None
    job = view.ledger.jobs.of(task)
    if draft is None:
        draft = view.draft()
        if hold := view.ledger.holds.get(task.uid):
            draft.remove(hold.task)
    refusal = view.admission.must_wait(job, draft.quota_holds())
    if job.is_group and not (refusal or job.gathers(task)):  # a gang's search asks this for all its members
        refusal = cluster_too_full(view, draft, single(job, task))
    if refusal:
        return Overruns(view.usage, {(None, None): refusal})
    return view.overruns(draft, job, task, NO_DEMAND, draft)


def _over_limits(view: View, task: Task) -> Refusal | None:
    """On every node, and even past the plans that it outranks or may borrow from."""
    over = overruns(view, task)
    if over and over.everywhere and view.ledger.quota_holds:
        workload = view.workload_of(view.ledger.jobs.of(task), task)
        lifted = (plan.key for plan in (*giving_way(view, workload), *lenders(view, workload)))
        over = overruns(view, task, view.draft(workload.key, *lifted))
    return over.everywhere if over else None


def past_plans(view: View, task: Task, among: Among) -> Task | None:
    """A place in room that waiting plans hold, but must give up or may lend."""
    job = view.ledger.jobs.of(task)
    if not view.ledger.quota_holds or job.gathers(task) or not view.placer.fits_beside_claims(task.shape):
        return None
    draft = (
        finish(free_room(view, single(job, task), among))
        if view.ledger.jobs.is_judged_as_ours(task)
        else None
    )
    return draft.placed.get(task.uid) if isinstance(draft, Draft) else None
