"""A job's pods as the informer would deliver them. Only the first of each kind goes through JSON."""

from dataclasses import replace

from app.lab.batch_objects import GROUP_LABEL, a_job, in_gang
from app.ledger.reader import Reader
from app.ledger.records import Shape, Task
from app.simulate.replay.history import Job, in_eights

TIME_LIMIT = "kube-berth.io/time-limit"


class Pods:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._new: dict[tuple[int, int, str, float], Task] = {}
        self._bound: dict[Shape, Task] = {}  # by the shape that it had while it waited

    def created(self, number: int, attempt: int, job: Job, queue: str, now: float) -> list[tuple[Task, int]]:
        """With the GPUs of each. Every attempt has new pods, of the same controller and group."""
        owner, sizes, pods = f"job-{number:07}", in_eights(job.gpus), []
        for index, size in enumerate(sizes):
            like, name = self._template(size, len(sizes), queue, job.limit), f"{owner}-{attempt}-{index}"
            group = like.pod.member.group and like.pod.member.group._replace(name=owner)
            member = like.pod.member._replace(owner=owner, group=group)
            labels = ((GROUP_LABEL, owner),) if group else ()
            pod = replace(
                like.pod, uid=name, name=name, created=now, started=now, member=member, labels=labels
            )
            pods.append((Task(pod, like.shape), size))
        return pods

    def bound(self, claim: Task, now: float) -> Task:
        like = self._bound[claim.shape]
        pod = replace(claim.pod, phase="Running", started=now, waiting=None)
        return Task(pod, like.shape, claim.node, like.allocation)

    def _template(self, size: int, members: int, queue: str, limit: float) -> Task:
        if (key := (size, members, queue, limit)) not in self._new:
            (pod,) = a_job("job", 1, queue=queue, cards=size)
            if limit:
                pod["metadata"]["annotations"][TIME_LIMIT] = f"{limit:f}s"
            if members > 1:
                in_gang(pod, "job", members)
            task = self._new[key] = self._reader.strict_task(pod)
            pod["spec"]["nodeName"] = "node"
            self._bound[task.shape] = self._reader.strict_task(pod)
        return self._new[key]
