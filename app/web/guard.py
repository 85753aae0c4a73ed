"""Turns away what a web page in the operator's browser could send, and bodies that are too large."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.web.replies import error_reply

MIB = 2**20
LARGEST_BODIES = {"/filter": 128 * MIB, "/prioritize": 128 * MIB, "/preempt": 128 * MIB}  # 26 KiB a node
LARGEST_OTHER_BODY = 2 * MIB  # above what etcd stores as one object
ALL_BODIES = 192 * MIB
_ALWAYS_WELCOME = MIB  # so that others' large bodies cannot shut the scheduler out


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, *, loopback_only: bool) -> None:
        self._app, self._loopback_only = app, loopback_only
        self._buffered = 0
        self._welcome_host = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, limit = dict(scope["headers"]), LARGEST_BODIES.get(scope["path"], LARGEST_OTHER_BODY)
        received = 0

        async def receive_within_limits() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received, self._buffered = received + size, self._buffered + size
            if received > limit:
                raise HTTPException(413, _too_large(limit))
            if received > _ALWAYS_WELCOME and self._buffered > ALL_BODIES:
                raise HTTPException(
                    503, f"more than {ALL_BODIES // MIB} MiB of bodies are being read; try again"
                )
            return message

        if refusal := self._from_a_web_page(headers):
            await error_reply(refusal, 403)(scope, receive, send)
        elif int(headers.get(b"content-length", 0)) > limit:
            await error_reply(_too_large(limit), 413)(scope, receive, send)
        else:
            try:
                await self._app(scope, receive_within_limits, send)
            finally:
                self._buffered -= received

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
    return f"the body is larger than {limit // MIB} MiB"
