"""Every request goes through here, because the library sets no timeout, checks no status and never retries.

Bodies stay plain JSON: the generated models cost fifteen times as much to parse.
"""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

import aiohttp
import orjson
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from app.kube.credentials import Credentials
from app.kube.errors import NoAnswer, NoCredentials, Rejected, Unauthenticated, Withdrawn
from app.kube.lanes import Lanes, lane_of
from app.kube.logins import Login
from app.model.decoding import decode_if_sound, decode_whole
from app.model.scalars import go_int
from app.model.shared import Json

MERGE_PATCH = "application/merge-patch+json"

_LEADERS_ONLY = ("binding", "eviction")
_HEADERS = [("Accept", "application/json"), ("User-Agent", "berth")]


class Client:
    def __init__(self, credentials: Credentials, timeout: float, *, read_only: bool = False) -> None:
        self.timeout = timeout
        self._credentials = credentials
        self._configuration = credentials.configuration
        self._server = (self._configuration.host or "").rstrip("/")
        self._read_only = read_only
        # Left to aiohttp, the environment is read again in a thread for every request.
        self._configuration.trust_env = False
        # The lanes bound the calls. A limit on the pool would be one more line for all to share.
        self._configuration.connection_pool_maxsize = 0
        self._login = credentials.login
        self._headers = _HEADERS + credentials.headers()
        self._rest = self._new_pool(self._login.certificate)
        self._old_pools: list[RESTClientObject] = []
        self._lanes = Lanes()
        # Why a Binding or an eviction that has had to wait may no longer be sent, or nothing.
        self.confirm: Callable[[], Awaitable[str]] | None = None
        # Is told each reply's Date, and the monotonic times of the request and of the reply.
        self.on_date: Callable[[float, float, float], None] = lambda *_: None

    async def close(self) -> None:
        for pool in (*self._old_pools, self._rest):
            await pool.close()

    async def get(self, path: str, query: Mapping[str, str] | None = None, timeout: float = 0) -> Json:
        return await self.call("GET", f"{path}?{urlencode(query)}" if query else path, timeout=timeout)

    async def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        content_type: str = "application/json",
        timeout: float = 0,
    ) -> Json:
        data = await self.send(method, path, body and orjson.dumps(body), content_type, timeout)
        try:
            reply: Json = await decoded(data)
        except ValueError as error:
            raise NoAnswer(f"the API server's answer is not JSON: {error}") from error
        return reply

    async def send(
        self, method: str, path: str, body: object, content_type: str = "application/json", timeout: float = 0
    ) -> bytes:
        """Throttling is waited out, within the timeout. A 401 had no effect, so even a write is retried."""
        if self._read_only and method != "GET":
            raise Rejected(403, "Berth runs with --read-only")
        loop, lane = asyncio.get_running_loop(), lane_of(method, path)
        confirm = self.confirm if lane.subresource in _LEADERS_ONLY else None
        async with self._lanes.turn(lane) as waited:
            deadline = loop.time() + (timeout or self.timeout)
            may_renew = True
            while True:
                if self._login_is_stale():
                    await self._refresh_login(deadline)
                    waited = True
                if waited and confirm and (reason := await confirm()):
                    raise Withdrawn(reason)
                login = self._login
                async with self._open(method, path, body, content_type, deadline) as response:
                    data = await response.read()
                if response.status < 300:
                    return data
                status = _rejection(response.status, data).status
                if status == 401 and may_renew and await self._replace_login(login, deadline):
                    may_renew, waited = False, True
                    continue
                pause = go_int(response.headers.get("Retry-After")) or 1
                if status != 429 or loop.time() + pause >= deadline:
                    raise self._rejection(response.status, data)
                await asyncio.sleep(pause)
                waited = True

    async def watch(
        self, path: str, query: Mapping[str, str], timeout: float
    ) -> AsyncGenerator[list[bytes], None]:
        """The stream's lines, as many at a time as have arrived. A line can be many megabytes long."""
        deadline = asyncio.get_running_loop().time() + timeout
        for may_renew in (True, False):
            await self._refresh_login(deadline)
            login = self._login
            async with self._open("GET", f"{path}?{urlencode(query)}", None, "", deadline) as response:
                if response.status == 401 and may_renew and await self._replace_login(login, deadline):
                    continue
                if response.status != 200:
                    raise self._rejection(response.status, await response.read())
                pieces: list[bytes] = []
                async for chunk in response.content.iter_any():
                    pieces.append(chunk)
                    if b"\n" in chunk:
                        *lines, rest = b"".join(pieces).split(b"\n")
                        pieces = [rest]
                        yield lines
                return

    async def web_socket(self, path: str, protocol: str) -> aiohttp.ClientWebSocketResponse:
        deadline = asyncio.get_running_loop().time() + self.timeout
        await self._refresh_login(deadline)
        login = self._login
        try:
            return await self._upgrade(path, protocol)
        except aiohttp.WSServerHandshakeError as error:
            if error.status != 401 or not await self._replace_login(login, deadline):
                raise
        return await self._upgrade(path, protocol)

    async def _upgrade(self, path: str, protocol: str) -> aiohttp.ClientWebSocketResponse:
        return await self._rest.pool_manager.ws_connect(
            URL(self._server + path, encoded=True),
            protocols=(protocol,),
            headers=self._credentials.headers(),
            proxy=self._rest.proxy,
            server_hostname=self._rest.server_hostname,
        )

    def _login_is_stale(self) -> bool:
        return self._login is not self._credentials.login or time.time() >= self._login.expires

    async def _refresh_login(self, deadline: float) -> None:
        if time.time() >= self._credentials.login.expires:
            await self._renew(deadline)
        await self._adopt_login()

    async def _replace_login(self, refused: Login, deadline: float) -> bool:
        """Whether there is now another one to try."""
        if self._credentials.login.is_same(refused):
            await self._renew(deadline)
        await self._adopt_login()
        return not self._login.is_same(refused)

    async def _renew(self, deadline: float) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                await self._credentials.renew()
        except TimeoutError:
            raise Unauthenticated("the credentials were not renewed in time") from None

    async def _adopt_login(self) -> None:
        login = self._credentials.login
        if login.certificate != self._login.certificate:
            # A connection keeps the certificate that it began with. Calls in flight end on the old pool.
            pool = self._new_pool(login.certificate)
            self._old_pools.append(self._rest)
            self._rest = pool
        self._login, self._headers = login, _HEADERS + self._credentials.headers()
        if len(self._old_pools) > 1:
            await self._old_pools.pop(0).close()

    def _new_pool(self, certificate: bytes) -> RESTClientObject:
        # The ssl module loads only from files. This one is private, and gone at once.
        try:
            with (
                tempfile.NamedTemporaryFile(buffering=0) if certificate else contextlib.nullcontext() as file
            ):
                if file:
                    file.write(certificate)
                self._configuration.cert_file = file.name if file else None
                return RESTClientObject(self._configuration)
        except OSError as error:
            raise NoCredentials(f"cannot load the kubeconfig's certificates: {error}") from error

    def _rejection(self, status: int, data: bytes) -> Rejected:
        if status == 401 and self._credentials.failure:
            return Unauthenticated(f"the API server answered 401, and {self._credentials.failure}")
        return _rejection(status, data)

    @contextlib.asynccontextmanager
    async def _open(
        self, method: str, path: str, body: object, content_type: str, deadline: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = self._headers if body is None else [*self._headers, ("Content-Type", content_type)]
        remaining = max(deadline - asyncio.get_running_loop().time(), 0.001)
        sent = time.monotonic()
        try:
            async with self._rest.pool_manager.request(
                method,
                URL(self._server + path, encoded=True),
                data=body,
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=remaining),
                allow_redirects=False,
                proxy=self._rest.proxy,
                proxy_headers=self._rest.proxy_headers,
                server_hostname=self._rest.server_hostname,
            ) as response:
                if date := _date_of(response):
                    self.on_date(date, sent, time.monotonic())
                yield response
        except TimeoutError as error:
            raise NoAnswer("the API server did not answer in time") from error
        except (aiohttp.ClientError, OSError) as error:
            raise NoAnswer(f"the connection to the API server failed: {error}") from error


async def decoded(data: bytes) -> Any:
    """One object, a list or an event. Raises ValueError for what is not JSON at all."""
    if (document := decode_if_sound(data)) is None:
        # The largest object that the server takes can cost a second, and the verbs must not wait for that.
        return await asyncio.to_thread(decode_whole, data)
    return document


def _date_of(response: aiohttp.ClientResponse) -> float | None:
    """Only of a success: an error may come from a load balancer, which has a clock of its own."""
    try:
        return parsedate_to_datetime(response.headers["Date"]).timestamp() if response.status < 300 else None
    except (KeyError, ValueError):
        return None


def _rejection(status: int, data: bytes) -> Rejected:
    try:
        reply = orjson.loads(data)
        causes = (reply.get("details") or {}).get("causes") or ()
        return Rejected(status, reply["message"], tuple(cause.get("reason", "") for cause in causes))
    except (ValueError, KeyError, AttributeError, TypeError):
        return Rejected(status, data[:200].decode(errors="replace"))
