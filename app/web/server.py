"""uvicorn, set up for one ledger and one patient client."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_KEEP_ALIVE = 120  # kube-scheduler reuses a connection for 90 s, and never repeats a call that met a close


class Tls(NamedTuple):
    certificate: Path
    key: Path
    client_ca: Path | None


class _OneWrite:
    """Sends a reply's head with its body. Apart, each costs a system call and wakes the scheduler."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines((self._head, data))
            self._head = b""
        elif data.startswith(b"HTTP/1.1 200 "):
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _OneWrite(transport)))


class Server(uvicorn.Server):
    """Listens from the moment it is made, so that a port in use is an ordinary error."""

    def __init__(self, app: ASGIApp, host: str, port: int, security: Tls | ssl.SSLContext | None) -> None:
        tls = security if isinstance(security, Tls) else None
        config = uvicorn.Config(
            app,
            workers=1,
            lifespan="off",
            http=_Protocol,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
            ssl_certfile=tls and tls.certificate,
            ssl_keyfile=tls and tls.key,
            ssl_ca_certs=str(tls.client_ca) if tls and tls.client_ca else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if tls and tls.client_ca else ssl.CERT_NONE,
        )
        config.load()
        if isinstance(security, ssl.SSLContext):
            config.ssl = security
        super().__init__(config)
        everywhere = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if everywhere or ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family, dualstack_ipv6=everywhere)

    async def listen(self) -> None:
        await self.serve([self._socket])

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the caller stops several servers, in an order of its own
