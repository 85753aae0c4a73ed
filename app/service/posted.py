"""Workloads that were only posted, made ready to be asked about. Nothing of the cluster's own is changed."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from app.dra.specs import Spec
from app.ledger.dra.resolver import Posted
from app.ledger.job import Job, JobKey, job_key
from app.ledger.records import Task
from app.model.group import Group
from app.model.membership import VOLCANO, GroupKey
from app.model.queue import DEFAULT_QUEUE
from app.service.extender import Extender
from app.service.pacing import paced

_NEVER_FORMS = (
    "Its pods are made one by one, so its gang could never form. Set podManagementPolicy: Parallel."
)
_serials = count()


@dataclass
class PostedJob:
    kind: str
    key: str  # namespace/name
    tasks: list[Task]
    group: Group | None = None  # that its controller would make
    remarks: list[str] = field(default_factory=list)
    is_ordered: bool = False  # each pod is made only once the one before it is ready
    obstacle: str = ""  # why its pods would not even be made
    problem: str = ""  # why it cannot be read


class PostedFile(NamedTuple):
    jobs: list[PostedJob]
    groups: dict[GroupKey, Group]
    templates: dict[str, Spec]
    resource_claims: dict[str, Spec]
    queues: list[str]  # their names


class Imagined(NamedTuple):
    """The ledger knows these jobs for as long as this is kept."""

    tasks: list[Task]
    jobs: list[Job]
    remarks: list[str]
    obstacle: str


async def imagine(posted: PostedJob, file: PostedFile, extender: Extender) -> Imagined:
    scheduler, ledger = extender.scheduler, extender.scheduler.ledger
    given = Posted(file.templates, file.resource_claims, is_many=len(posted.tasks) > 1)
    remarks, serial, jobs = list(posted.remarks), next(_serials), dict[JobKey, Job]()
    if len(posted.tasks) == 1 and not (posted.group or file.groups):
        tasks = [await extender.resolved(posted.tasks[0], given)]
    else:
        ours, tasks = min(scheduler.settings.scheduler_names), []
        remarks.append(_on_its_scheduler(posted.tasks, extender))
        async for at, task in paced(enumerate(posted.tasks)):
            named_group = task.pod.member.group
            # A key of its own keeps it apart from a real group of that name.
            key = named_group and named_group._replace(api=f"{named_group.api}/posted-{serial}")
            pod = replace(
                task.pod,
                uid=f"posted-{serial}-{at}",
                scheduler=ours,
                member=task.pod.member._replace(group=key),
            )
            tasks.append(task := await extender.resolved(replace(task, pod=pod), given))
            if job_key(task) not in jobs:
                jobs[job_key(task)] = job = ledger.jobs.imagine(job_key(task))
                job.set_group(posted.group or _group_called(named_group, file, extender))
            jobs[job_key(task)].add(jobs[job_key(task)].pending, task)
        for job in jobs.values():
            _give_queue(job)
    obstacle = posted.obstacle
    if posted.is_ordered and any(job.is_gang for job in jobs.values()):
        obstacle = _NEVER_FORMS
    if unapplied := sorted({ledger.jobs.queue_of(task) for task in tasks[:1]}.intersection(file.queues)):
        remarks.append(f"The file's Queue {unapplied[0]} plays no part until it is applied.")
    return Imagined(tasks, list(jobs.values()), list(dict.fromkeys(filter(None, remarks))), obstacle)


def _on_its_scheduler(tasks: list[Task], extender: Extender) -> str:
    served = extender.scheduler.settings.scheduler_names
    if not (others := {task.pod.scheduler or "default-scheduler" for task in tasks} - served):
        return ""
    if others != {"default-scheduler"}:
        named = min(others - {"default-scheduler"})
        return f"It names scheduler {named}, and is judged as if it named {min(served)}."
    if extender.scheduler.ledger.catalog.is_managed(tasks[0].pod.namespace):
        return ""
    return f"For Berth to place it, set schedulerName: {min(served)}, or label its namespace for admission."


def _group_called(key: GroupKey | None, file: PostedFile, extender: Extender) -> Group | None:
    real = extender.scheduler.ledger.jobs.by_key.get(key) if key else None
    return (file.groups.get(key) if key else None) or (real.group if real else None)


def _give_queue(job: Job) -> None:
    """Volcano's controllers take the pods' queue for a group that names none."""
    group, named = job.group, job.in_order[0].pod.member.queue
    if group and named and (group.key.api, group.queue) == (VOLCANO, DEFAULT_QUEUE):
        job.set_group(replace(group, queue=named))
    job.queue = job.charged_queue
