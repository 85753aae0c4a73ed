"""Answers through a kubeconfig: from the Berth that is installed, or else from the cluster itself."""

import contextlib
import os
from collections import deque
from collections.abc import AsyncIterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from app.cli.in_process import InProcess, ending_among, note_unreadable
from app.cli.options import listed, note
from app.cli.own_namespace import OwnNamespace
from app.cli.source_flags import SourceFlags
from app.cli.sources import TIMEOUT, Session, Source, Unanswered, ask
from app.kube.client import Client
from app.kube.credentials import load_credentials
from app.kube.errors import KubeError, Rejected
from app.kube.port_forward import request_through
from app.ledger.blind_spots import CONFIG_MAPS
from app.ledger.catalog import MANAGED
from app.ledger.kinds import KINDS
from app.ledger.reader import Reader
from app.ledger.snapshot import objects_in, put_object
from app.model.membership import QUEUE_NAME
from app.model.shared import Json
from app.planner.scheduler import Scheduler, Settings
from app.service.clock import CLOCK

LABEL = "app.kubernetes.io/name=berth"


async def open_cluster(
    flags: SourceFlags, at_url: Source | None, stack: contextlib.AsyncExitStack
) -> Session:
    client, namespace = await connect(flags.kubeconfig, flags.context, stack)
    try:
        source = at_url or await _source_in(client, flags)
    except Rejected as error:
        source = OwnNamespace(client, error)
    return Session(source, client, namespace)


async def _source_in(client: Client, flags: SourceFlags) -> Source:
    if installed := await installed_pods(client):
        try:
            return await acting_replica(client, installed)
        except Unanswered as error:
            note(f"reading the cluster directly, because the installed Berth cannot be asked: {error}")
    scheduler = Scheduler(flags.settings(_settings_of(installed)))
    ending = await read_cluster(client, scheduler, reader := Reader(flags.devices))
    note_unreadable(scheduler.ledger)
    return InProcess(scheduler, reader, ending)


async def connect(
    kubeconfig: str | None, context: str | None, stack: contextlib.AsyncExitStack
) -> tuple[Client, str]:
    """With the context's namespace."""
    usual = Path.home() / ".kube" / "config"
    named = kubeconfig or os.environ.get("KUBECONFIG") or (str(usual) if usual.exists() else None)
    credentials = await load_credentials(named, context)
    client = Client(credentials, timeout=10)
    client.on_date = CLOCK.observe
    stack.push_async_callback(client.close)
    return client, credentials.namespace


def _settings_of(installed: list[Json]) -> Settings:
    usual, first = Settings(), installed[:1]
    names = listed([name for pod in installed for name in values_of(pod, "--scheduler-name")])
    return Settings(
        scheduler_names=frozenset(names) or usual.scheduler_names,
        pool_labels=listed([key for pod in first for key in values_of(pod, "--pool-label")]),
        topology_labels=listed([key for pod in first for key in values_of(pod, "--topology-label")]),
    )


class InPod(NamedTuple):
    client: Client
    pod: Json

    async def send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        metadata, port = self.pod["metadata"], int(flag_of(self.pod, "--port") or 8888)
        return await request_through(
            self.client, (metadata["namespace"], metadata["name"]), port, method, path, body, TIMEOUT
        )


async def installed_pods(client: Client) -> list[Json]:
    return await not_of_tenants(client, (await client.get("/api/v1/pods", {"labelSelector": LABEL}))["items"])


async def not_of_tenants(client: Client, labelled: list[Json]) -> list[Json]:
    """Anybody can copy Berth's label. So those in teams' namespaces count only if there are no others."""
    try:
        namespaces = (await client.get("/api/v1/namespaces"))["items"] if labelled else []
    except Rejected as error:
        if error.status != 403:
            raise
        return labelled
    teams = {each["metadata"]["name"] for each in namespaces if _is_a_team_s(each["metadata"])}
    return [obj for obj in labelled if obj["metadata"]["namespace"] not in teams] or labelled


def _is_a_team_s(namespace: Json) -> bool:
    is_managed = (namespace.get("labels") or {}).get(MANAGED) == "true"
    return is_managed or QUEUE_NAME in (namespace.get("annotations") or {})


async def acting_replica(client: Client, pods: list[Json]) -> InPod:
    """Only it knows the holds. Failing that, any replica that is ready."""
    ready, failure = [], "no pod of it is running"
    for source in (InPod(client, pod) for pod in pods if pod["status"].get("phase") == "Running"):
        try:
            status = await ask(source, "/api/status")
        except (KubeError, Unanswered) as error:
            failure = str(error)
            continue
        if status["acting"]:
            return source
        ready += [source] * status["ready"]
    if not ready:
        raise Unanswered(failure)
    return ready[0]


async def read_cluster(client: Client, scheduler: Scheduler, reader: Reader) -> list[Json]:
    """Returns the pods that are ending or have ended."""
    ledger, forbidden, ending = scheduler.ledger, set[str](), list[Json]()
    ledger.reader = reader

    async def read(path: str) -> None:
        async for page in pages(client, path):
            for obj in (objects := list(objects_in([page]))):
                put_object(obj, ledger, reader)
            ending.extend(ending_among(objects))

    await read("/api/v1/nodes")
    await read("/api/v1/pods")
    optional = [(kind.resource, kind.paths) for kind in KINDS]
    optional += [
        (CONFIG_MAPS, [f"/api/v1/namespaces/{each.namespace}/configmaps"]) for each in reader.devices.configs
    ]
    for kind, paths in optional:
        for path in paths:  # until one of its versions is served
            try:
                await read(path)
                break
            except Rejected as error:
                if error.status == 403:
                    forbidden.add(kind)
                elif error.status != 404:
                    raise
    ledger.native_groups.forbidden = forbidden
    deque(ledger.dra.catch_up(), 0)
    return ending


def flag_of(pod: Json, flag: str) -> str | None:
    """Empty for a switch that is given."""
    return next(reversed(values_of(pod, flag)), None)


def values_of(pod: Json, flag: str) -> list[str]:
    """Each may follow an equals sign, or be the next argument."""
    values = []
    for argument, following in pairwise([*(pod["spec"]["containers"][0].get("args") or ()), ""]):
        name, sign, value = argument.partition("=")
        if name == flag:
            values.append(value if sign or following.startswith("-") else following)
    return values


async def pages(client: Client, path: str, **selectors: str) -> AsyncIterator[Json]:
    query = {"limit": "500", "continue": "", **selectors}
    while True:
        yield (page := await client.get(path, query, TIMEOUT))
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token
