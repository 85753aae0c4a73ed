"""The life of a serving process, from its first connection to its last bind."""

import asyncio
import contextlib
import gc
import logging
import signal
from dataclasses import dataclass

import uvloop
from starlette.types import ASGIApp

from app.cli.options import fail
from app.kube.client import Client
from app.kube.credentials import load_credentials
from app.kube.errors import NoCredentials
from app.ledger.reader import Reader
from app.policy.engine import Engine
from app.policy.settings import PolicySettings
from app.service.extender import Extender
from app.service.metrics import Metrics
from app.service.runtime import Runtime
from app.web.application import full_application, probe_application
from app.web.server import Server

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Serving:
    kubeconfig: str | None
    address: tuple[str, int]
    probe_address: tuple[str, int] | None
    stale_after: float
    request_timeout: float


def run(serving: Serving, policy: PolicySettings, reader: Reader) -> None:
    gc.set_threshold(50_000)  # at the default, collecting short-lived JSON takes half of a list's time
    try:
        uvloop.run(_serve(serving, Engine(policy), reader))
    except NoCredentials as error:
        fail(error)


async def _serve(serving: Serving, engine: Engine, reader: Reader) -> None:
    credentials = await load_credentials(serving.kubeconfig)
    client = Client(credentials, serving.request_timeout)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(client.close)
        runtime = Runtime(client, engine, reader, serving.stale_after)
        extender = Extender(engine, reader, runtime)
        metrics = Metrics(extender)
        servers = [_listen(full_application(extender, metrics), serving.address)]
        if serving.probe_address:
            servers.append(_listen(probe_application(extender, metrics), serving.probe_address))
        log.info("listening", extra={"host": serving.address[0], "port": serving.address[1]})

        stopping = asyncio.Event()
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, stopping.set)
        group = await stack.enter_async_context(asyncio.TaskGroup())
        watching = [group.create_task(runtime.run()), group.create_task(credentials.keep_fresh())]
        listening = [group.create_task(server.listen()) for server in servers]

        await stopping.wait()
        log.info("stopping, once the binds in flight have ended")
        for server in servers:
            server.should_exit = True
        await asyncio.gather(*listening, runtime.binder.drain())
        for task in watching:  # last, because a bind may wait for what a watch brings
            task.cancel()


def _listen(app: ASGIApp, address: tuple[str, int]) -> Server:
    try:
        return Server(app, *address)
    except OSError as error:
        fail(f"cannot listen on port {address[1]}: {error.strerror}")
