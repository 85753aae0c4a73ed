"""Gives pods the gangs that follow from their owners, in whatever order the two arrive."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import replace

from app.ledger.counts import tally_in
from app.ledger.facts import Facts
from app.ledger.filing import Filing
from app.ledger.job import Job
from app.ledger.records import Task
from app.ledger.unknown import Ref
from app.model.group import Group
from app.model.kin import Kin
from app.model.membership import GroupKey, Membership
from app.model.pod import Pod
from app.model.shared import shared
from app.workloads.gangs import MISPLACED, gang_key, group_of, needs_owner
from app.workloads.outline import Outline
from app.workloads.table import BY_RESOURCE, JOB

_NO_OUTLINE = Outline()


class Owners:
    def __init__(self, facts: Facts, revise: Callable[[str, Callable[[Task], Task]], Task]) -> None:
        """`revise` changes every record of the pod with that UID, and returns the new one."""
        self._facts, self._revise = facts, revise
        self.unserved: Container[str] = ()  # kinds that the cluster lacks, or that we may not read
        self.on_change: Callable[[GroupKey], None] = lambda _: None  # the owner of some member has changed
        self.on_new: Callable[[str], None] = lambda _: None  # the owner of that UID is seen at last
        self._outlines: dict[Ref, Outline] = {}
        self._pods = Filing[Ref]()  # all that the ledger keeps, under their owners
        self._members: dict[GroupKey, dict[Kin, int]] = {}  # of each inferred gang
        self._jobs: dict[GroupKey, dict[tuple[Ref, str], int]] = {}  # and roles, of their unfinished pods
        self._under_label: dict[GroupKey, dict[Ref, int]] = {}  # the Jobs' unfinished pods, by declared gang
        self._apart: set[Ref] = set()  # owners whose pods form more gangs than they would at first sight
        self._changed: dict[Ref, None] = {}
        self._regrouped: dict[GroupKey, None] = {}

    # What the API server says.

    def put(self, kind: str, namespace: str, name: str, outline: Outline | None) -> None:
        ref = _ref(kind, namespace, name)
        if (before := self._outlines.pop(ref, None)) != outline:
            self._changed[ref] = None
            if before and any(role.wish for role in before.roles):
                self._facts.openings += 1  # a plain Job's pods are not filed here, and may start now
        if outline:
            self._outlines[ref] = outline
            if before is None or before.uid != outline.uid:
                self.on_new(outline.uid)
        self.settle()

    # Questions.

    def outline(self, kind: str, namespace: str, name: str) -> Outline | None:
        return self._outlines.get(_ref(kind, namespace, name))

    def job_of(self, pod: Pod) -> Outline | None:
        """Of the Job that controls the pod."""
        outline = self._outlines.get(ref) if (ref := _job_of(pod)) else None
        return outline if outline and outline.uid == pod.member.owner and not outline.problem else None

    def of(self, namespace: str, kin: Kin) -> tuple[Outline | None, bool]:
        """The owner's outline, and whether its roles are gangs apart."""
        ref = _owner(namespace, kin)
        return self._outlines.get(ref), ref in self._apart

    def is_unseen(self, pod: Pod) -> bool:
        """Whether its gang depends on an owner that may be on its way."""
        kin = pod.member.kin
        return (
            kin is not None and not pod.member.group and needs_owner(kin) and self.lacks(pod.namespace, kin)
        )

    def lacks_job(self, pod: Pod) -> bool:
        """Whether the pod is a plain Job's, and that has not been seen, though Jobs are watched."""
        kin = pod.member.kin
        is_plain = kin.kind == JOB.resource if kin else not pod.member.group
        if not is_plain or JOB.resource in self.unserved or not (ref := _job_of(pod)):
            return False
        # Volcano's kind is called Job too, but its pods lack the label.
        return self._outlines.get(ref, _NO_OUTLINE).uid != pod.member.owner and JOB.label in dict(pod.labels)

    def lacks(self, namespace: str, kin: Kin) -> bool:
        """Whether that owner has not been seen, though its kind is watched."""
        outline, _ = self.of(namespace, kin)
        return kin.kind not in self.unserved and not (outline and kin.uid in ("", outline.uid))

    def resolve(self, task: Task) -> Task:
        """In the gang that its owner gives it now, in place of any earlier. A declared gang always wins."""
        task = self._with_its_owners_limit(task)
        member, namespace = task.pod.member, task.pod.namespace
        if (kin := member.kin) is None:
            return task
        outline, apart = self.of(namespace, kin)
        if declared := _declared(member):
            run = kin.run if apart and kin.kind == JOB.resource else declared.run
            resolved = member._replace(group=declared._replace(run=run))
        elif key := gang_key(namespace, kin, outline, apart=apart):
            resolved = member._replace(group=key, role=kin.seat.role)
        else:
            resolved = member._replace(group=None)
        return task if resolved == member else replace(task, pod=replace(task.pod, member=shared(resolved)))

    def _with_its_owners_limit(self, task: Task) -> Task:
        pod, member = task.pod, task.pod.member
        if member.time_limit or pod.waiting is None or not (member.owner or member.kin):
            return task
        outline = self.of(pod.namespace, member.kin)[0] if member.kin else self.job_of(pod)
        if outline and outline.time_limit_flaw and not task.shape.flaw:
            flaw = f"on its owner, {outline.time_limit_flaw}; correct that, and delete the pod"
            return replace(task, shape=shared(replace(task.shape, flaw=flaw)))
        if not (outline and outline.time_limit):
            return task
        return replace(task, pod=replace(pod, member=shared(member._replace(time_limit=outline.time_limit))))

    # For the planner.

    def set_roles_apart(self, job: Job) -> None:
        """Its roles could never run together. Those that are made in turn may be meant to run in turn."""
        if isinstance(job.key, GroupKey) and job.key in self._members:
            self._split(job.key)
            self.settle()

    def reconsider(self, task: Task) -> None:
        """For a pod that may start now. The gate follows no log of jobs, and looks again at each opening."""
        self._facts.jobs.touch(task)
        if task.pod.waiting and task.pod.waiting.gated:
            self._facts.openings += 1

    # For the ledger.

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        before = old and old.pod.member.kin
        if old and before:
            self._count(old.pod, before, -1)
        if new and (kin := new.pod.member.kin):
            self._count(new.pod, kin, 1)
        if old and before and not self._pods.get(ref := _owner(old.pod.namespace, before)):
            self._apart.discard(ref)

    def settle(self) -> None:
        while self._changed or self._regrouped:
            if self._changed:
                self._regroup(self._changed.popitem()[0])
            elif (key := self._regrouped.popitem()[0]).api in BY_RESOURCE:
                self._facts.put_group(key, self._group(key))
            else:
                self._tell_jobs_apart(key)

    def _count(self, pod: Pod, kin: Kin, change: int) -> None:
        ref, key = _owner(pod.namespace, kin), pod.member.group
        job = _job_of(pod)
        self._pods.file(pod.uid, {ref, job or ref} if change > 0 else ())
        if key and not _declared(pod.member):
            tally_in(self._members, key, kin, change)
            if job and job != ref and not pod.finished:
                tally_in(self._jobs, key, (job, kin.seat.role), change)
            self._regrouped[key] = None
        elif key and kin.kind == JOB.resource and pod.member.min_member and not pod.finished:
            tally_in(self._under_label, key, ref, change)
            self._regrouped[key] = None

    def _regroup(self, ref: Ref) -> None:
        for uid in list(self._pods.get(ref)):
            task = self._revise(uid, self.resolve)
            if task.pending:
                self.reconsider(task)  # it may have waited for its owner, and be no gang after all
            if key := task.pod.member.group:
                self._regrouped[key] = None
                self.on_change(key)

    def _set_apart(self, ref: Ref) -> None:
        self._apart.add(ref)
        self._changed[ref] = None

    def _split(self, key: GroupKey) -> None:
        kin = next(iter(self._members[key]))
        outline, apart = self.of(key.namespace, kin)
        if not apart and gang_key(key.namespace, kin, outline, apart=True) != key:
            self._set_apart(_owner(key.namespace, kin))

    def _group(self, key: GroupKey) -> Group | None:
        """An owner that grows while its gang runs only adds elastic members."""
        if key not in self._members:
            return None
        kin = next(iter(self._members[key]))
        outline, apart = self.of(key.namespace, kin)
        group, job = group_of(key, kin, outline, apart=apart), self._facts.jobs.by_key.get(key)
        group = self._without_the_completed(group)
        if job and job.placed and group.problem == MISPLACED:
            group = replace(group, problem="")  # a gang that runs must still get its replacements
        if job and job.least_bound_as < group.min_member:
            self._split(key)  # or its first role was bound as a gang apart, before Berth restarted
            return replace(group, min_member=int(job.least_bound_as), min_by_role=())
        return group

    def _without_the_completed(self, group: Group) -> Group:
        """A JobSet's status counts only whole Jobs, and a pod that has succeeded may be gone."""
        completed = Counter[str]()
        for ref, role in self._jobs.get(group.key, ()):
            job = self._outlines.get(ref, _NO_OUTLINE)
            completed[role] += sum(each.pods for each in job.roles) - job.at_once
        if not completed.total():
            return group
        return replace(
            group,
            min_member=max(group.min_member - completed.total(), 1),
            min_by_role=tuple((Counter(dict(group.min_by_role)) - completed).items()),
            ended_by_role=tuple((Counter(dict(group.ended_by_role)) + completed).items()),
        )

    def _tell_jobs_apart(self, key: GroupKey) -> None:
        """Of the Jobs under one label that each have enough pods for the minimum, only the first keeps it."""
        job, counts = self._facts.jobs.by_key.get(key), self._under_label.get(key, {})
        if job is None or job.group or len(counts) < 2:
            return
        # A Job that is nearly complete counts at its full size, or a restart would merge it with the next.
        outlines = {ref: self._outlines.get(ref, _NO_OUTLINE) for ref in counts}
        sizes = {ref: max(counts[ref], sum(role.pods for role in outlines[ref].roles)) for ref in counts}
        for ref in [ref for ref, size in sizes.items() if size >= (job.minimum or 0) > 1][1:]:
            self._set_apart(ref)


def _declared(member: Membership) -> GroupKey | None:
    return member.group if member.group and member.group.api not in BY_RESOURCE else None


def _job_of(pod: Pod) -> Ref | None:
    if pod.controller is None or pod.controller.kind != JOB.name:
        return None
    return _ref(JOB.resource, pod.namespace, pod.controller.name)


def _owner(namespace: str, kin: Kin) -> Ref:
    return _ref(kin.kind, namespace, kin.owner)


def _ref(kind: str, namespace: str, name: str) -> Ref:
    return Ref(kind, f"{namespace or 'default'}/{name}")
