"""Opens the source that the flags name, runs one question against it, and closes it."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from app.cli import sources
from app.cli.options import fail, listed, note
from app.kube.client import Client
from app.kube.credentials import load_credentials
from app.kube.errors import KubeError
from app.ledger.reader import Reader
from app.ledger.snapshot import load_snapshot
from app.model.documents import BadDocument, read_documents
from app.model.shared import Json
from app.policy.engine import Engine
from app.policy.settings import PolicySettings

if TYPE_CHECKING:
    from app.cli.source_flags import SourceFlags

T = TypeVar("T")


@dataclass
class Session:
    source: sources.Source
    client: Client | None = None
    installed: list[Json] = field(default_factory=list)  # Berth's own pods
    namespace: str = "default"  # of the kubeconfig's context


def run_session(flags: "SourceFlags", question: Callable[[Session], Awaitable[T]]) -> T:
    async def run() -> T:
        async with contextlib.AsyncExitStack() as stack:
            return await question(await _open(flags, stack))

    try:
        return asyncio.run(run())
    except (sources.Unanswered, KubeError, BadDocument) as error:
        fail(error)


def read_snapshot(file: Path, engine: Engine, reader: Reader) -> None:
    try:
        load_snapshot(read_documents(file.read_bytes()), engine.ledger, reader)
    except (OSError, BadDocument) as error:
        fail(f"{file}: {getattr(error, 'strerror', error)}")


async def _open(flags: "SourceFlags", stack: contextlib.AsyncExitStack) -> Session:
    reader = Reader(flags.devices)
    if flags.snapshot:
        engine = Engine(PolicySettings(flags.scheduler_names or PolicySettings().scheduler_names))
        read_snapshot(flags.snapshot, engine, reader)
        return Session(sources.InProcess(engine, reader))
    at_url = sources.AtUrl(flags.url, sources.client_tls(*flags.tls)) if flags.url else None
    if at_url and not flags.kubeconfig:
        return Session(at_url)

    usual = Path.home() / ".kube" / "config"
    named = flags.kubeconfig or os.environ.get("KUBECONFIG") or (str(usual) if usual.exists() else None)
    credentials = await load_credentials(named, flags.context)
    client = Client(credentials, timeout=10)
    stack.push_async_callback(client.close)
    installed = await sources.installed_pods(client)
    source: sources.Source | None = at_url
    if installed and not source:
        try:
            source = await sources.acting_replica(client, installed)
        except sources.Unanswered as error:
            note(f"reading the cluster directly, because the installed Berth cannot be asked: {error}")
    if source is None:
        names = frozenset(listed([sources.flag_of(pod, "--scheduler-name") or "" for pod in installed]))
        engine = Engine(PolicySettings(flags.scheduler_names or names or PolicySettings().scheduler_names))
        await sources.read_cluster(client, engine, reader)
        source = sources.InProcess(engine, reader)
    return Session(source, client, installed, credentials.namespace)
