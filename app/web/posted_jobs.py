"""The workloads of a posted file, as the tasks that the cache would make of their pods."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from app.dra.specs import read_spec
from app.ledger.records import Task
from app.ledger.snapshot import objects_in
from app.model.decoding import UNREADABLE
from app.model.disruption import read_priority_class
from app.model.documents import BadDocument, check_depth
from app.model.group import read_group
from app.model.membership import NATIVE, GroupKey
from app.model.native_group import native_groups
from app.model.shared import Json
from app.report.jobs import Skipped
from app.report.words import shortened, some
from app.service.extender import Extender
from app.service.posted import Phase, PostedFile, PostedJob
from app.web.manifests import Pod
from app.web.parts import checked
from app.web.posted_pod import task_of
from app.web.posted_pods import PostedPods
from app.workloads.documents import makes_no_pods
from app.workloads.fields import field, kind_of
from app.workloads.gangs import MISPLACED, gang_key, group_of, was_wished_a_gang
from app.workloads.made import Made, made_by
from app.workloads.outline import MOST_PODS, Role

_MOST_WORKLOADS, _MOST_TEMPLATES = 50, 500
_COUNTS = "It makes no pods, and counts for those that name it."
_PLAYS_NO_PART = "It makes no pods, and plays no part until it is applied."


def read_file(documents: list[Any], extender: Extender, namespace: str) -> PostedFile:
    """`namespace` is for objects that name none."""
    check_depth(documents)
    reader, objects = _FileReader(extender, namespace), list(objects_in(documents))
    for obj in objects:
        with _naming(obj):
            reader.take_in(obj)
    jobs = reader.file.jobs
    for obj in objects:
        try:
            with _naming(obj):
                reader.read(obj)
        except BadDocument as error:
            jobs.append(PostedJob(shortened(kind_of(obj)), reader.key_of(obj), [], problem=str(error)))
        if len(jobs) > _MOST_WORKLOADS:
            raise BadDocument(f"the body holds more than {_MOST_WORKLOADS} workloads")
    if not jobs:
        names = some([f"{kind_of(obj)} {field(obj, 'metadata', 'name') or ''}".strip() for obj in objects])
        raise BadDocument(f"the body holds no pod and no pod template, only {shortened(names) or 'blanks'}")
    if all(job.problem for job in jobs):
        raise BadDocument(_all_problems(reader.file))
    return reader.file


def _all_problems(file: PostedFile) -> str:
    if [job.kind for job in file.jobs] == ["Pod"] and not file.skipped:
        return file.jobs[0].problem
    said = [f"{job.kind} {job.key}: {job.problem}" for job in file.jobs]
    if podless := [f"{each['kind']} {each['name']}" for each in file.skipped]:
        said.append(f"The rest makes no pods: {some(podless, _MOST_WORKLOADS)}")
    return ". ".join(said)


@contextlib.contextmanager
def _naming(obj: Json) -> Iterator[None]:
    try:
        yield
    except BadDocument:
        raise
    except UNREADABLE as error:
        name = field(obj, "metadata", "name")
        raise BadDocument(shortened(f"{kind_of(obj)} {name} cannot be read: {error!r}")) from error


class _FileReader:
    def __init__(self, extender: Extender, namespace: str) -> None:
        self._extender, self._namespace = extender, namespace
        self.file = PostedFile([], {}, {}, {}, [], [])
        self._priorities: dict[str, Json] = {}
        self._by_group: dict[GroupKey, PostedJob] = {}
        self._pods = self._templates = 0

    def key_of(self, obj: Json) -> str:
        return shortened(f"{self._namespace_of(obj)}/{field(obj, 'metadata', 'name') or 'unnamed'}")

    def take_in(self, obj: Json) -> None:
        """What the file's workloads may refer to."""
        file, key = self.file, self.key_of(obj)
        kind, api = kind_of(obj), str(obj.get("apiVersion")).partition("/")[0]
        if not makes_no_pods(obj):
            return
        why = _COUNTS
        match kind:
            case "PodGroup" | "Workload":
                obj = obj | {"metadata": obj["metadata"] | {"namespace": self._namespace_of(obj)}}
                groups = native_groups(obj) if api == NATIVE else [read_group(api, obj)]
                file.groups.update((group.key, group) for group in groups)
            case "PriorityClass":
                named = read_priority_class(obj)
                policy = "PreemptLowerPriority" if named.preempts else "Never"
                self._priorities[obj["metadata"]["name"]] = {
                    "priority": named.value,
                    "preemptionPolicy": policy,
                }
            case "ResourceClaimTemplate":
                file.templates[key] = read_spec(obj["spec"].get("spec"))
            case "ResourceClaim":
                file.resource_claims[key] = read_spec(obj["spec"])
            case "Queue":
                file.queues.append(str(obj["metadata"]["name"]))
                why = _PLAYS_NO_PART
            case _:
                why = _PLAYS_NO_PART
        name = shortened(str(field(obj, "metadata", "name") or "unnamed"))
        file.skipped.append(Skipped(kind=shortened(kind), name=name, why=why))

    def read(self, obj: Json) -> None:
        if kind_of(obj).lower() == "pod":
            self._add(self._pod(obj))
        elif not makes_no_pods(obj):
            self._add(self._workload(obj, made_by(obj)))

    def _pod(self, obj: Json) -> PostedJob:
        """Its gang may be stated on it, as Kueue's pod groups are."""
        task = self._task(obj, obj)
        pod, kin = task.pod, task.pod.member.kin
        if pod.member.group or kin is None or (key := gang_key(pod.namespace, kin, None)) is None:
            return PostedJob("Pod", pod.key, [task])
        task = replace(task, pod=replace(pod, member=pod.member._replace(group=key, role=kin.seat.role)))
        return PostedJob("Pod", pod.key, [task], {key: group_of(key, kin, None)})

    def _workload(self, obj: Json, made: Made) -> PostedJob:
        pods = PostedPods(obj, made, self._namespace_of(obj), partial(self._task, owner=obj))
        phases = _phases(pods.roles)
        number = sum(role.pods for roles in phases for role in roles)
        if self._pods + number > MOST_PODS:
            raise BadDocument(f"the body comes to more than {MOST_PODS:,} pods, which is too many to judge")
        self._pods += number
        by_role = {role.name: list(pods.of(role)) for role in pods.roles}
        tasks = [task for each in by_role.values() for task in each]
        job = PostedJob(
            shortened(kind_of(obj)), self.key_of(obj), tasks, pods.groups, [made.remark], made.is_ordered
        )
        if len(phases) > 1:
            for names in ([role.name for role in roles] for roles in phases):
                job.phases.append(Phase(names, [task for name in names for task in by_role[name]]))
        if len(tasks) > 1:
            job.remarks += _remarks_on(obj, pods.roles)
            job.obstacle = self._unknown_priority(pods.roles)
        alone = (name for name, own in by_role.items() if not own[0].pod.member.group)
        if any(was_wished_a_gang(made.outline, name) for name in alone):
            job.obstacle = f"Its pods would wait: {MISPLACED}."
        job.advice, job.outline = pods.advice, made.outline
        return job

    def _add(self, job: PostedJob) -> None:
        """Pods and workloads that name one gang are one workload."""
        group = job.tasks[0].pod.member.group
        if group and (first := self._by_group.get(group)):
            first.kind, first.key = "PodGroup", str(group)
            first.tasks += job.tasks
            first.remarks += job.remarks
            first.groups |= job.groups
            first.is_ordered, first.obstacle, first.phases = False, first.obstacle or job.obstacle, []
        else:
            self.file.jobs.append(job)
            self._by_group |= {group: job} if group else {}

    def _unknown_priority(self, roles: Sequence[Role]) -> str:
        known = self._extender.scheduler.ledger.catalog.priority_classes
        for name in {str(field(role.template, "spec", "priorityClassName") or "") for role in roles}:
            if known and name and name not in known and name not in self._priorities:
                return (
                    f"There is no PriorityClass {shortened(name)}, so the API server would refuse its pods."
                )
        return ""

    def _task(self, manifest: Json, owner: Json) -> Task:
        self._templates += 1
        if self._templates > _MOST_TEMPLATES:
            raise BadDocument(f"the body holds more than {_MOST_TEMPLATES} pods and pod templates")
        pod = checked(Pod, manifest)
        metadata, spec = pod.root.setdefault("metadata", {}), pod.root["spec"]
        metadata["namespace"] = metadata.get("namespace") or self._namespace_of(owner)
        pod.root["spec"] = self._priorities.get(spec.get("priorityClassName", ""), {}) | spec
        return task_of(pod, self._extender, 0)

    def _namespace_of(self, obj: Json) -> str:
        return str(field(obj, "metadata", "namespace") or self._namespace)


def _phases(roles: Sequence[Role]) -> list[list[Role]]:
    """The roles that run at one time. There are several such times if a role waits for another to end."""
    return [
        [role for role in roles if role.after <= ended and role.name not in ended]
        for ended in dict.fromkeys(role.after for role in roles)
    ]


def _remarks_on(obj: Json, roles: Sequence[Role]) -> Iterator[str]:
    """What the answer takes for granted."""
    specs = [field(role.template, "spec") for role in roles]
    if field(obj, "spec", "suspend") is True or field(obj, "spec", "runPolicy", "suspend") is True:
        yield "It is suspended, and is judged as if it were not."
    if any(field(spec, "schedulingGates") for spec in specs):
        yield "Its pods have scheduling gates, and are judged as if those were lifted."
    if any(field(spec, "nodeName") for spec in specs):
        yield "Its nodeName, which passes every scheduler by, is ignored."
