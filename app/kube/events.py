"""Kubernetes Events on pods and their owners, which tenants can read."""

import time
from typing import NamedTuple

import orjson

from app.kube.client import Client
from app.kube.paths import segment
from app.model.pod import Pod
from app.model.scalars import write_time

JOB_LABEL = "kube-berth.io/job"  # one Event speaks for all pods of a job, and is found by this
WAITING, PREEMPTED, PREEMPTING = "Waiting", "Preempted", "Preempting"
TIME_LIMIT = "TimeLimit"

_LONGEST_MESSAGE = 1024


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, pod: Pod) -> "Subject":
        return cls("v1", "Pod", pod.namespace, pod.name, pod.uid)

    @classmethod
    def owner_of(cls, pod: Pod) -> "Subject | None":
        owner = pod.controller
        return owner and cls(owner.api_version, owner.kind, pod.namespace, owner.name, pod.member.owner)


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(
        self, subject: Subject, reason: str, message: str, now: float, job: str, name: str = ""
    ) -> None:
        """With a `name`, the API server answers 409 to the same Event from any other process."""
        at = write_time(now)
        event = {
            # An owner reference may name anything, so the subject's name is no part of the Event's.
            "metadata": {"name": f"berth.{name or f'{job}.{time.time_ns():x}'}", "labels": {JOB_LABEL: job}},
            "involvedObject": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": "Warning" if reason in (WAITING, TIME_LIMIT) else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": "berth"},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }
        await self._client.send("POST", events_path(subject.namespace), orjson.dumps(event))


def events_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{segment(namespace)}/events"
