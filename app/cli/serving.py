"""The life of a serving process, from its first connection to its last bind."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
import ssl
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import uvloop
from starlette.types import ASGIApp

from app.cli.in_process import read_snapshot
from app.cli.logs import log_loop_error
from app.cli.options import fail
from app.history.address import Address
from app.history.recorder import Recorder
from app.history.store import Store
from app.kube.client import Client
from app.kube.credentials import load_credentials
from app.kube.errors import NoCredentials
from app.ledger.reader import Reader
from app.planner.scheduler import Scheduler, Settings, finish
from app.service.clock import ClockSetBack, now
from app.service.history import History, of_listed_pods
from app.service.metrics import Metrics
from app.service.runtime import Runtime, RuntimeSettings
from app.service.scribe import Scribe
from app.service.selectors import SelectorRunner, ServingExtender
from app.web.application import admission_application, full_application, probe_application
from app.web.guard import FOR_REVIEWS, Guard, is_loopback
from app.web.mutation import Mutation
from app.web.rotation import RotatingCertificate
from app.web.server import Server, Tls

log = logging.getLogger(__name__)

Duty = Callable[[], Coroutine[None, None, None]]

_OPEN_FILES = 65_536  # each bind that waits has a connection
_FOR_THE_LAST_WRITE = 3  # seconds


class AdmissionPort(NamedTuple):
    address: tuple[str, int]
    certificate: Path
    key: Path


@dataclass(frozen=True)
class Serving:
    kubeconfig: str | None
    context: str | None
    snapshot: Path | None
    address: tuple[str, int]
    probe_address: tuple[str, int] | None
    tls: Tls | None
    admission_port: AdmissionPort | None
    mutation: Mutation
    runtime: RuntimeSettings
    history: Address
    retention: float


def run(serving: Serving, policy: Settings, reader: Reader) -> None:
    gc.set_threshold(50_000)  # at the default, collecting short-lived JSON takes half of a list's time
    sys.setswitchinterval(0.001)  # how long a verb may wait for the history's thread, at each of its steps
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    scheduler = Scheduler(policy)
    try:
        if serving.snapshot:
            ending = read_snapshot(serving.snapshot, scheduler, reader)
            finish(scheduler.keep_time(now()))
            store = None if serving.history.is_memory else Store(serving.history, serving.retention)
            history = of_listed_pods(scheduler, reader, ending, store)
            uvloop.run(_serve(serving, scheduler, reader, None, history, []))
        else:
            uvloop.run(_serve_a_cluster(serving, scheduler, reader))
    except NoCredentials as error:
        fail(error)
    except ExceptionGroup as group:
        if set_back := _set_back_in(group):
            fail(set_back)
        raise


def _set_back_in(error: Exception) -> ClockSetBack | None:
    if isinstance(error, ExceptionGroup):
        return next(filter(None, map(_set_back_in, error.exceptions)), None)
    return error if isinstance(error, ClockSetBack) else None


async def _serve_a_cluster(serving: Serving, scheduler: Scheduler, reader: Reader) -> None:
    asyncio.get_running_loop().set_exception_handler(log_loop_error)
    credentials = await load_credentials(serving.kubeconfig, serving.context)
    client = Client(credentials, serving.runtime.request_timeout, read_only=serving.runtime.read_only)
    try:
        runtime = Runtime(client, scheduler, reader, serving.runtime)
        recorder, store = Recorder(scheduler, reader), Store(serving.history, serving.retention)
        scribe = Scribe(store, recorder, scheduler, runtime)
        duties: list[Duty] = [runtime.run, credentials.keep_fresh, scribe.run]
        await _serve(serving, scheduler, reader, runtime, History(recorder, store, scribe), duties)
    finally:
        await client.close()


async def _serve(
    serving: Serving,
    scheduler: Scheduler,
    reader: Reader,
    runtime: Runtime | None,
    history: History,
    duties: list[Duty],
) -> None:
    selectors = SelectorRunner(scheduler.ledger)
    extender = ServingExtender(scheduler, reader, runtime, selectors, history=history)
    duties = [*duties, lambda: selectors.run(extender.unready)]
    metrics, (host, port) = Metrics(extender), serving.address
    guarded = Guard(full_application(extender, metrics, serving.mutation), loopback_only=is_loopback(host))
    servers = [_listen(guarded, serving.address, serving.tls)]
    if serving.probe_address:
        servers.append(_listen(probe_application(extender, metrics), serving.probe_address, None))
    if admission := serving.admission_port:
        webhook = admission_application(extender, metrics, serving.mutation)
        guarded = Guard(webhook, loopback_only=False, buffer=FOR_REVIEWS)
        servers.append(_listen(guarded, admission.address, _rotating(admission)))
    log.info("listening", extra={"host": host, "port": port})

    stopping = asyncio.Event()
    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, stopping.set)
    async with asyncio.TaskGroup() as group:
        watching = [group.create_task(duty()) for duty in duties]
        ending = [group.create_task(server.listen()) for server in servers]
        await stopping.wait()
        log.info("stopping, once the binds in flight have ended")
        for server in servers:
            server.should_exit = True
        if extender.runtime:
            await extender.runtime.binder.drain()
        await asyncio.gather(*ending)
        if history.scribe:
            await history.scribe.catch_up(_FOR_THE_LAST_WRITE)
        for task in watching:  # last, because a bind may wait for what a watch brings
            task.cancel()


def _rotating(admission: AdmissionPort) -> ssl.SSLContext:
    try:
        return RotatingCertificate(admission.certificate, admission.key).context
    except OSError as error:
        fail(f"--admission-cert and --admission-key are not a certificate and its key, in PEM: {error}")


def _listen(app: ASGIApp, address: tuple[str, int], tls: Tls | ssl.SSLContext | None) -> Server:
    try:
        return Server(app, *address, tls)
    except OSError as error:
        fail(f"cannot listen on port {address[1]}{' with these TLS files' if tls else ''}: {error.strerror}")
