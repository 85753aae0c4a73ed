"""Every request goes through here, because the library sets no timeout, checks no status and never retries.

Bodies stay plain JSON: the generated models cost fifteen times as much to parse.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from urllib.parse import urlencode
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from app.kube.credentials import Credentials
from app.kube.errors import NoAnswer, NoCredentials, Rejected, Withdrawn
from app.kube.lanes import Lanes, lane_of
from app.model.scalars import go_int
from app.model.shared import Json

MERGE_PATCH = "application/merge-patch+json"

_LEADERS_ONLY = ("binding", "eviction")


class Client:
    def __init__(self, credentials: Credentials, timeout: float, *, read_only: bool = False) -> None:
        self.timeout = timeout
        self._configuration = credentials.configuration
        self._server = (self._configuration.host or "").rstrip("/")
        self._read_only = read_only
        # Left to aiohttp, the environment is read again in a thread for every request.
        self._configuration.trust_env = False
        # The lanes bound the calls. A limit on the pool would be one more line for all to share.
        self._configuration.connection_pool_maxsize = 0
        self._proxy = self._configuration.proxy or _proxy_from_environment(URL(self._server))
        try:
            self._rest = RESTClientObject(self._configuration)
        except OSError as error:
            raise NoCredentials(f"cannot load the kubeconfig's certificates: {error}") from error
        self._lanes = Lanes()
        # Why a Binding or an eviction that has had to wait may no longer be sent, or nothing.
        self.confirm: Callable[[], Awaitable[str]] | None = None

    async def close(self) -> None:
        await self._rest.close()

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
            reply: Json = orjson.loads(data)
        except orjson.JSONDecodeError as error:
            raise NoAnswer(f"the API server's answer is not JSON: {error}") from error
        return reply

    async def send(
        self, method: str, path: str, body: object, content_type: str = "application/json", timeout: float = 0
    ) -> bytes:
        """Throttling is waited out, within the timeout."""
        if self._read_only and method != "GET":
            raise Rejected(403, "Berth runs with --read-only")
        loop, lane = asyncio.get_running_loop(), lane_of(method, path)
        confirm = self.confirm if lane.subresource in _LEADERS_ONLY else None
        async with self._lanes.turn(lane) as waited:
            deadline = loop.time() + (timeout or self.timeout)
            while True:
                if waited and confirm and (reason := await confirm()):
                    raise Withdrawn(reason)
                async with self._open(method, path, body, content_type, deadline) as response:
                    data = await response.read()
                if response.status < 300:
                    return data
                rejection = _rejection(response.status, data)
                pause = go_int(response.headers.get("Retry-After")) or 1
                throttled = response.status == 429 and "DisruptionBudget" not in rejection.causes
                if not throttled or loop.time() + pause >= deadline:
                    raise rejection
                await asyncio.sleep(pause)
                waited = True

    async def watch(
        self, path: str, query: Mapping[str, str], timeout: float
    ) -> AsyncGenerator[list[bytes], None]:
        """The stream's lines, as many at a time as have arrived. A line can be many megabytes long."""
        deadline = asyncio.get_running_loop().time() + timeout
        async with self._open("GET", f"{path}?{urlencode(query)}", None, "", deadline) as response:
            if response.status != 200:
                raise _rejection(response.status, await response.read())
            pieces: list[bytes] = []
            async for chunk in response.content.iter_any():
                pieces.append(chunk)
                if b"\n" in chunk:
                    *lines, rest = b"".join(pieces).split(b"\n")
                    pieces = [rest]
                    yield lines

    async def web_socket(self, path: str, protocol: str) -> aiohttp.ClientWebSocketResponse:
        return await self._rest.pool_manager.ws_connect(
            URL(self._server + path, encoded=True),
            protocols=(protocol,),
            headers=await self._credentials(),
            proxy=self._proxy,
            server_hostname=self._rest.server_hostname,
        )

    async def _credentials(self) -> dict[str, str]:
        return {auth["key"]: auth["value"] for auth in (await self._configuration.auth_settings()).values()}

    @contextlib.asynccontextmanager
    async def _open(
        self, method: str, path: str, body: object, content_type: str, deadline: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Accept": "application/json", "User-Agent": "berth"}
        if body is not None:
            headers["Content-Type"] = content_type
        remaining = max(deadline - asyncio.get_running_loop().time(), 0.001)
        try:
            async with self._rest.pool_manager.request(
                method,
                URL(self._server + path, encoded=True),
                data=body,
                headers=headers | await self._credentials(),
                timeout=aiohttp.ClientTimeout(total=remaining),
                allow_redirects=False,
                proxy=self._proxy,
                proxy_headers=self._rest.proxy_headers,
                server_hostname=self._rest.server_hostname,
            ) as response:
                yield response
        except TimeoutError as error:
            raise NoAnswer("the API server did not answer in time") from error
        except (aiohttp.ClientError, OSError) as error:
            raise NoAnswer(f"the connection to the API server failed: {error}") from error


def _proxy_from_environment(server: URL) -> str | None:
    direct = server.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(server.host or "")
    return None if direct else getproxies().get(server.scheme)


def _rejection(status: int, data: bytes) -> Rejected:
    try:
        reply = orjson.loads(data)
        causes = (reply.get("details") or {}).get("causes") or ()
        return Rejected(status, reply["message"], tuple(cause.get("reason", "") for cause in causes))
    except (ValueError, KeyError, AttributeError):
        return Rejected(status, data[:200].decode(errors="replace"))
