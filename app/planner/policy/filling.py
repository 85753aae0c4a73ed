"""A plain Job whose pods are all meant to run at once is filled before the next job begins.

It is no gang, so this is only a matter of order. Shared out evenly, six nodes would start neither of two
Jobs of four.
"""

from itertools import islice
from math import ceil

from app.ledger.job import Job, job_key
from app.ledger.records import Task
from app.model.quantity import PODS
from app.placement.refusal import Reason, Refusal
from app.planner.view import View
from app.quota.charges import UNIT, is_device
from app.quota.limits import over_quota
from app.quota.used import NO_DEMAND, Emptied, Granted
from app.workloads.outline import Outline

_MOST_AWAITED = 16  # the Job controller works on five at a time


def whole_job(view: View, task: Task) -> Outline | None:
    """Of the pod's Job, if that is meant to run whole and ever could."""
    outline = None if task.pod.member.group else view.ledger.owners.job_of(task.pod)
    if not (outline and outline.runs_whole and outline.at_once > 1):
        return None
    view.usage.catch_up()
    queue = view.ledger.catalog.tree.queue(view.ledger.jobs.queue_of(task))
    demand = NO_DEMAND.with_pod(task, view.usage, outline.at_once)
    if len(pools := view.pools.for_shape(task.shape, queue.name)) == 1:
        demand = demand.all_in(pools[0])
    if over_quota(Emptied(view.usage, {}), queue, demand):
        return None
    return outline if view.placer.could_ever_take(task.shape, outline.at_once) else None


def pods_at_once(view: View, task: Task) -> int:
    """How many pods its Job has, if that is meant to run whole, and else 0. One whose pods end is a sweep."""
    if task.pod.member.group or not task.pod.controller:
        return 0
    outline = view.ledger.owners.job_of(task.pod) or view.ledger.jobs.of(task).posted_owner
    is_whole = outline and outline.runs_whole and 1 < outline.at_once == outline.roles[0].size
    return outline.at_once if outline and is_whole else 0


def awaits_nodes(view: View, job: Job) -> bool:
    """Whether it is meant to run whole, and too large for today's cluster."""
    size = pods_at_once(view, job.first) if job.pending else 0
    return size > 0 and not view.placer.could_ever_take(job.first.shape, size)


def put_off(view: View, task: Task) -> Refusal | None:
    """Why a pod waits for a moment: for its own group, or for another Job's pods."""
    return view.late_groups.waits(task) or _behind_a_new_job(view, task)


def _behind_a_new_job(view: View, task: Task) -> Refusal | None:
    """Pods that their controller has yet to make have their Job's turn too."""
    if not view.new_jobs.by_key or task.pod.member.group or task.uid in view.ledger.holds:
        return None
    jobs = view.ledger.jobs
    job = jobs.of(task)
    for key, new in islice(view.new_jobs.by_key.items(), _MOST_AWAITED):
        if key == job.key:
            break
        first = new.first
        is_ahead = first.pod.created <= task.pod.created and first.pod.priority >= task.pod.priority
        if is_ahead and jobs.queue_of(first) == job.queue and _would_strand(view, job, task, first):
            assert first.pod.controller
            is_own = first.pod.namespace == task.pod.namespace
            return Refusal(Reason.AWAITS_JOB, f"Job {first.pod.controller.name}" if is_own else "another Job")
    return None


def _would_strand(view: View, job: Job, task: Task, first: Task) -> bool:
    """Whether the pod would take room or quota that the rest of `first`'s Job is about to use."""
    usage, theirs = view.usage, view.ledger.owners.job_of(first.pod)
    coming = theirs.at_once - _pods_with_room(view, first) if theirs else 0
    if coming <= 0 or not whole_job(view, first):
        return False
    if (own := whole_job(view, task)) and job.key in usage.by_job:
        return False
    wanted = own.at_once if own else 1
    displaced = wanted * _in_pods_like(view, task, first)
    pools = [set(view.pools.for_shape(each.shape, job.queue)) for each in (task, first)]
    if not (displaced and set.intersection(*pools)):
        return False
    both = NO_DEMAND.with_pod(first, usage, coming).with_pod(task, usage, wanted)
    if over_quota(Granted(usage), view.queue(job), both.all_in(*pools[1]) if len(pools[1]) == 1 else both):
        return True
    return 0 < view.placer.places(first.shape) < coming + displaced


def _pods_with_room(view: View, task: Task) -> int:
    """Of the pod's job: those that are bound, and those for which room is free or being made."""
    view.usage.catch_up()
    return view.usage.by_job.get(job_key(task), {}).get(PODS, 0) // UNIT


def _in_pods_like(view: View, task: Task, other: Task) -> int:
    """How many pods like `other` this one would displace: by their devices, if they have any."""
    mine, theirs = (view.usage.least_charge(each.shape) for each in (task, other))
    names = list(filter(is_device, theirs)) or theirs
    return max(ceil(mine.get(name, 0) / theirs[name]) for name in names if theirs[name])
