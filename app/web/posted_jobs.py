"""The workloads of a posted file, as the tasks that the cache would make of their pods."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from app.dra.specs import read_spec
from app.ledger.reader import UNREADABLE
from app.ledger.records import Task
from app.ledger.snapshot import objects_in
from app.model.disruption import read_priority_class
from app.model.documents import BadDocument, check_depth
from app.model.group import Group, read_group
from app.model.membership import VOLCANO, GroupKey
from app.model.shared import Json
from app.report.words import shortened, some
from app.service.extender import Extender
from app.service.posted import PostedFile, PostedJob
from app.web.manifests import Pod
from app.web.parts import checked
from app.web.posted_pod import task_of
from app.web.workloads import MOST_PODS, Outline, Role, field, kind_of, outline_of, pod_from

_MOST_WORKLOADS, _MOST_TEMPLATES = 50, 500
_serials = count()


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
            reader.read(obj)
        except BadDocument as error:
            jobs.append(PostedJob(kind_of(obj), reader.key_of(obj), [], problem=str(error)))
        if len(jobs) > _MOST_WORKLOADS:
            raise BadDocument(f"the body holds more than {_MOST_WORKLOADS} workloads")
    if not jobs:
        names = some([f"{kind_of(obj)} {field(obj, 'metadata', 'name') or ''}".strip() for obj in objects])
        raise BadDocument(f"the body holds no pod and no pod template, only {shortened(names) or 'blanks'}")
    if all(job.problem for job in jobs):
        first = jobs[0]
        raise BadDocument(
            first.problem if first.kind == "Pod" else f"{first.kind} {first.key}: {first.problem}"
        )
    return reader.file


@contextlib.contextmanager
def _naming(obj: Json) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        name = field(obj, "metadata", "name")
        raise BadDocument(shortened(f"{kind_of(obj)} {name} cannot be read: {error!r}")) from error


class _FileReader:
    def __init__(self, extender: Extender, namespace: str) -> None:
        self._extender, self._namespace = extender, namespace
        self.file = PostedFile([], {}, {}, {}, [])
        self._priorities: dict[str, Json] = {}
        self._by_group: dict[GroupKey, PostedJob] = {}
        self._pods = self._templates = 0

    def key_of(self, obj: Json) -> str:
        return shortened(f"{self._namespace_of(obj)}/{field(obj, 'metadata', 'name') or 'unnamed'}")

    def take_in(self, obj: Json) -> None:
        """What the file's workloads may refer to."""
        file, key = self.file, self.key_of(obj)
        match kind_of(obj):
            case "PodGroup":
                metadata = obj["metadata"] | {"namespace": self._namespace_of(obj)}
                group = read_group(str(obj.get("apiVersion")).partition("/")[0], obj | {"metadata": metadata})
                file.groups[group.key] = group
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

    def read(self, obj: Json) -> None:
        if kind_of(obj).lower() == "pod":
            task = self._task(obj, obj)
            self._add(PostedJob("Pod", task.pod.key, [task]))
        elif outline := outline_of(obj):
            tasks, group = list(self._tasks(obj, outline)), self._group(obj, outline)
            if group:
                tasks = [
                    replace(t, pod=replace(t.pod, member=t.pod.member._replace(group=group.key)))
                    for t in tasks
                ]
            job = PostedJob(
                kind_of(obj), self.key_of(obj), tasks, group, [outline.remark], outline.is_ordered
            )
            job.remarks += _remarks_on(obj, outline) if len(tasks) > 1 else ()
            job.obstacle = self._unknown_priority(outline) if len(tasks) > 1 else ""
            self._add(job)

    def _add(self, job: PostedJob) -> None:
        """Pods and workloads that name one gang are one workload."""
        group = job.tasks[0].pod.member.group
        if group and (first := self._by_group.get(group)):
            first.kind, first.key = "PodGroup", str(group)
            first.tasks += job.tasks
            first.remarks += job.remarks
            first.is_ordered, first.obstacle = False, first.obstacle or job.obstacle
        else:
            self.file.jobs.append(job)
            self._by_group |= {group: job} if group else {}

    def _unknown_priority(self, outline: Outline) -> str:
        known = self._extender.scheduler.ledger.catalog.priority_classes
        for name in {str(field(role.template, "spec", "priorityClassName") or "") for role in outline.roles}:
            if known and name and name not in known and name not in self._priorities:
                return (
                    f"There is no PriorityClass {shortened(name)}, so the API server would refuse its pods."
                )
        return ""

    def _tasks(self, obj: Json, outline: Outline) -> Iterator[Task]:
        roles = [role for role in outline.roles if role.number] or [
            role._replace(number=1) for role in outline.roles[:1]
        ]
        if not roles:
            raise BadDocument("it has no pod template")
        if self._pods + (number := sum(role.number for role in roles)) > MOST_PODS:
            raise BadDocument(f"the body comes to more than {MOST_PODS:,} pods, which is too many to judge")
        self._pods += number
        owner, read = f"posted-{next(_serials)}", dict[tuple[str, int, str], Task]()
        templates = {id(role.template): role.template for role in roles}
        by_labels = {key for key, template in templates.items() if "matchlabelkeys" in str(template).lower()}
        for role in roles:
            # Only a rule that takes values from the pod's own labels makes it worth reading each again.
            is_own = id(role.template) in by_labels
            if (key := (role.name, id(role.template), role.controller * is_own)) not in read:
                read[key] = self._task(_pod_of(role, obj, owner), obj)
            yield from (
                _copy(read[key], role, f"{owner}/{role.controller}", at, number) for at in range(role.number)
            )

    def _task(self, manifest: Json, owner: Json) -> Task:
        self._templates += 1
        if self._templates > _MOST_TEMPLATES:
            raise BadDocument(f"the body holds more than {_MOST_TEMPLATES} pods and pod templates")
        pod = checked(Pod, manifest)
        metadata, spec = pod.root.setdefault("metadata", {}), pod.root["spec"]
        metadata["namespace"] = metadata.get("namespace") or self._namespace_of(owner)
        pod.root["spec"] = self._priorities.get(spec.get("priorityClassName", ""), {}) | spec
        if manifest is not owner:
            pod.root["spec"].pop("schedulingGates", None)
        return task_of(pod, self._extender, 0)

    def _group(self, obj: Json, outline: Outline) -> Group | None:
        if outline.group is None:
            return None
        metadata = {"namespace": self._namespace_of(obj), "name": self.key_of(obj).partition("/")[2]}
        return read_group(VOLCANO, {"metadata": metadata, "spec": outline.group})

    def _namespace_of(self, obj: Json) -> str:
        return str(field(obj, "metadata", "namespace") or self._namespace)


def _pod_of(role: Role, owner: Json, uid: str) -> Json:
    """With what its controller would add."""
    pod = pod_from(role.template, owner)
    metadata = pod["metadata"]
    metadata["ownerReferences"] = [{"kind": kind_of(owner), "uid": uid, "controller": True}]
    if role.name and isinstance(notes := metadata.get("annotations") or {}, dict):
        metadata["annotations"] = {"volcano.sh/task-spec": role.name} | notes
    if isinstance(labels := metadata.get("labels") or {}, dict):
        metadata["labels"] = {**labels, **role.labels}
    return pod


def _remarks_on(obj: Json, outline: Outline) -> Iterator[str]:
    """What the answer takes for granted."""
    specs = [
        field(template, "spec") for template in {id(r.template): r.template for r in outline.roles}.values()
    ]
    if field(obj, "spec", "suspend") is True or field(obj, "spec", "runPolicy", "suspend") is True:
        yield "It is suspended, and is judged as if it were not."
    if any(field(spec, "schedulingGates") for spec in specs):
        yield "Its pods have scheduling gates, and are judged as if those were lifted."
    if any(field(spec, "nodeName") for spec in specs):
        yield "Its nodeName, which passes every scheduler by, is ignored."


def _copy(task: Task, role: Role, owner: str, at: int, of: int) -> Task:
    pod = task.pod
    part = (
        role.controller
        if role.controller.startswith(role.name)
        else f"{role.controller}-{role.name}".strip("-")
    )
    name = "-".join(filter(None, (pod.name, part, str(at)))) if of > 1 else pod.name
    refs = pod.resource_claims and tuple(
        ref if ref.is_named else ref._replace(key=f"{ref.key}/{name}") for ref in pod.resource_claims
    )
    labels = {**dict(pod.labels), **role.labels, **({role.index_label: str(at)} if role.index_label else {})}
    member = pod.member._replace(owner=owner)
    return replace(
        task, pod=replace(pod, name=name, member=member, labels=tuple(labels.items()), resource_claims=refs)
    )
