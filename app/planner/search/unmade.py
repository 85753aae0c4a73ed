"""The pods that a controller has yet to make, and that its first pod will tie to its domain."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from app.ledger.job import Job
from app.ledger.pod_sets import SetKey, asked_by, is_in
from app.ledger.records import Task
from app.model.pod import Waiting
from app.placement.refusal import Reason
from app.placement.tallies import bound_members
from app.planner.view import View
from app.workloads.outline import MOST_PODS

_UNKNOWN_SIZE = 1000  # so many that the roomiest domain wins, as the emptiest node does in kube-scheduler


def widest_set(task: Task) -> SetKey | None:
    """Of those for which the pod asks for a level: its whole Job, or else its slice."""
    return min(asked_by(task.pod), key=lambda key: key.depth, default=None)


def size_of_new_set(view: View, job: Job, task: Task) -> int:
    """How many of its Job's pods must follow this one at once, and itself. 0 if their domain is chosen."""
    pod = task.pod
    if job.is_group or not (pod.member.topology or pod.rules.affinity):
        return 0
    if (outline := view.ledger.owners.job_of(pod)) is None:
        return 0
    size = min(outline.at_once, MOST_PODS)
    if not (pod.member.topology and (key := widest_set(task))):
        return size if _is_first_of_its_kind(view, task) else 0
    held = (hold.task for uid, hold in job.holds.items() if uid != task.uid)
    if any(is_in(key, other.pod, None) for other in chain(held, bound_members(view.ledger, outline.uid))):
        return 0
    return min(
        [size, *(part.size for part in pod.member.topology.parts if part.depth == key.depth and part.size)]
    )


def unmade_fellows(view: View, job: Job, task: Task, made: Iterable[Task]) -> list[Task]:
    """A search only counts them, so the pod itself stands in for each."""
    if task.pod.member.owner and not job.is_gang and not view.ledger.owners.job_of(task.pod):
        return [task] * _UNKNOWN_SIZE if _is_first_of_its_kind(view, task) else []
    if not (size := size_of_new_set(view, job, task)):
        return []
    key = widest_set(task)
    return [task] * (size - sum(key is None or is_in(key, other.pod, None) for other in made))


def fellow_of(first: Task, number: int) -> Task:
    uid = f"{first.uid}/{number}"
    pod = replace(first.pod, uid=uid, waiting=Waiting(), resource_claims=first.pod.claims_of_a_copy(uid))
    return Task(pod, first.shape)


def _is_first_of_its_kind(view: View, task: Task) -> bool:
    """Whether it has required affinity to pods like itself, and none of those has a place yet."""
    near = view.placer.neighbours(task) if task.pod.rules.affinity else None
    if near is None:
        return False
    for limit in near.limits:
        if limit.constraint.refusal.reason is Reason.POD_AFFINITY and limit.constraint.counts_itself:
            return sum(limit.tally.by_domain.values()) <= (task.uid in view.ledger.holds)
    return False
