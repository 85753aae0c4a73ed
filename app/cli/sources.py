"""Where the commands for people get their answers. All sources speak Berth's own routes."""

import ssl
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import aiohttp
import orjson
from starlette.types import Message

from app.kube.client import Client
from app.kube.errors import KubeError, Rejected
from app.kube.port_forward import request_through
from app.ledger.batch_kinds import BATCH_KINDS
from app.ledger.reader import Reader
from app.ledger.snapshot import objects_in, put_object
from app.model.shared import Json
from app.policy.engine import Engine
from app.service.clock import now
from app.service.extender import Extender
from app.service.metrics import Metrics
from app.web.application import full_application

_TIMEOUT = 60
_LABEL = "app.kubernetes.io/name=berth"


class Unanswered(Exception):
    pass


class Source(Protocol):
    async def send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]: ...


async def ask(source: Source, path: str, body: bytes | None = None) -> Any:
    status, data = await source.send("GET" if body is None else "POST", path, body or b"")
    try:
        answer = orjson.loads(data)
    except orjson.JSONDecodeError:
        raise Unanswered(f"{path} answered {status}, and not with JSON; is that Berth?") from None
    if status != 200:
        raise Unanswered(
            answer.get("Error")
            if isinstance(answer, dict) and "Error" in answer
            else f"{path} answered {status}"
        )
    return answer


class AtUrl(NamedTuple):
    url: str
    tls: ssl.SSLContext | None

    async def send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT)) as session,
                session.request(
                    method, self.url.rstrip("/") + path, data=body or None, ssl=self.tls or True
                ) as reply,
            ):
                return reply.status, await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise Unanswered(f"cannot reach {self.url}: {error or 'timed out'}") from error


class InPod(NamedTuple):
    client: Client
    pod: Json

    async def send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        metadata, port = self.pod["metadata"], int(flag_of(self.pod, "--port") or 8888)
        return await request_through(
            self.client, (metadata["namespace"], metadata["name"]), port, method, path, body, _TIMEOUT
        )


class InProcess:
    """Over a ledger that was filled once."""

    def __init__(self, engine: Engine, reader: Reader) -> None:
        engine.ledger.mark_stuck(now(), engine.settings.handover_timeout)
        extender = Extender(engine, reader, None)
        self._application = full_application(extender, Metrics(extender))

    async def send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        replies: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        async def send(message: Message) -> None:
            replies.append(message)

        scope = {"type": "http", "method": method, "path": unquote(path), "query_string": b"", "headers": []}
        await self._application(scope, receive, send)
        return replies[0]["status"], replies[1]["body"]


async def installed_pods(client: Client) -> list[Json]:
    pods: list[Json] = (await client.get("/api/v1/pods", {"labelSelector": _LABEL}))["items"]
    return pods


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


async def read_cluster(client: Client, engine: Engine, reader: Reader) -> None:
    optional = [f"/apis/{version}/{plural}" for version, _, plural in BATCH_KINDS]
    optional += [f"/api/v1/namespaces/{config.namespace}/configmaps" for config in reader.devices.configs]
    for path in ("/api/v1/nodes", "/api/v1/pods", *optional):
        try:
            async for page in _pages(client, path):
                for obj in objects_in([page]):
                    put_object(obj, engine.ledger, reader)
        except Rejected as error:
            if path not in optional or error.status not in (403, 404):
                raise


def flag_of(pod: Json, flag: str) -> str | None:
    """Empty for a switch that is given."""
    given = (argument.partition("=") for argument in pod["spec"]["containers"][0].get("args") or ())
    return next((value for name, _, value in given if name == flag), None)


def client_tls(ca: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if not (ca or certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise Unanswered(f"cannot load the TLS files: {error}") from error
    return context


async def _pages(client: Client, path: str) -> AsyncIterator[Json]:
    query = {"limit": "500", "continue": ""}
    while True:
        yield (page := await client.get(path, query, _TIMEOUT))
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token
