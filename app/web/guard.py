"""Turns away what a web page in the operator's browser could send, and what would fill the memory."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.web.replies import error_reply

MIB = 2**20
_ALL_NODES = 128 * MIB  # 26 KiB for each of 5,000
LARGEST_BODIES = {
    "/filter": _ALL_NODES,
    "/prioritize": _ALL_NODES,
    "/preempt": _ALL_NODES,
    "/bind": 16 * 1024,
}
LARGEST_OTHER_BODY = 2 * MIB  # above what etcd stores as one object
ALL_BODIES = 192 * MIB
ALL_REPLIES = 128 * MIB
_ALWAYS_WELCOME = MIB  # so that others' large bodies cannot shut the scheduler out
_TOO_MANY_REPLIES = f"more than {ALL_REPLIES // MIB} MiB of replies wait to be read; try again"


class Buffer(NamedTuple):
    """For the bodies that one port is reading."""

    total: int
    always_welcome: int  # a body of this size is read even beyond the total


FOR_VERBS = Buffer(ALL_BODIES, _ALWAYS_WELCOME)
FOR_REVIEWS = Buffer(32 * MIB, 64 * 1024)  # smaller, since any pod may reach that port


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, *, loopback_only: bool, buffer: Buffer = FOR_VERBS) -> None:
        self._app, self._loopback_only, self._buffer = app, loopback_only, buffer
        self._buffered = self._unread = 0
        self._welcome_host = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, limit = dict(scope["headers"]), LARGEST_BODIES.get(scope["path"], LARGEST_OTHER_BODY)
        received, held, refused = 0, 0, False

        async def receive_within_limits() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received, self._buffered = received + size, self._buffered + size
            if received > limit:
                raise HTTPException(413, _too_large(limit))
            if received > self._buffer.always_welcome and self._buffered > self._buffer.total:
                raise HTTPException(
                    503, f"more than {self._buffer.total // MIB} MiB of bodies are being read; try again"
                )
            return message

        async def send_within_limits(message: Message) -> None:
            nonlocal held, refused
            if message["type"] == "http.response.start":
                size = int(dict(message["headers"]).get(b"content-length", 0))
                if size > _ALWAYS_WELCOME and self._unread > ALL_REPLIES:
                    refused = True
                    await error_reply(_TOO_MANY_REPLIES, 503)(scope, receive, send)
                elif size > _ALWAYS_WELCOME:
                    held, self._unread = size, self._unread + size
            elif held and not message.get("more_body"):
                # It is in memory until it is read, and the server waits for that only between writes.
                await send({**message, "more_body": True})
                message = {"type": "http.response.body"}
            if not refused:
                await send(message)

        if refusal := self._from_a_web_page(headers):
            await error_reply(refusal, 403)(scope, receive, send)
        elif int(headers.get(b"content-length", 0)) > limit:
            await error_reply(_too_large(limit), 413)(scope, receive, send)
        else:
            try:
                await self._app(scope, receive_within_limits, send_within_limits)
            finally:
                self._buffered -= received
                self._unread -= held

    def _from_a_web_page(self, headers: dict[bytes, bytes]) -> str:
        host = headers.get(b"host", b"localhost")
        # A page can point a name of its own at 127.0.0.1, and is then of the same origin as we are.
        if self._loopback_only and host != self._welcome_host:
            if not is_loopback(_name_in(host)):
                return "the Host header must name localhost or a loopback address"
            self._welcome_host = host
        origin = headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2] != host:
            return "requests from pages of another origin are refused"
        if (
            headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
            and headers.get(b"sec-fetch-mode") != b"navigate"
        ):
            return "requests from pages of another origin are refused"
        return ""


def _name_in(host: bytes) -> str:
    try:
        return urlsplit(f"//{host.decode()}").hostname or ""
    except ValueError:
        return ""


def _too_large(limit: int) -> str:
    return "the body is larger than " + (f"{limit // MIB} MiB" if limit >= MIB else f"{limit // 1024} KiB")
