"""A proxy that injects faults between one client and the lab's API server.

It shows the API server's own certificate, on loopback, and passes the client's own credentials on.
"""

import contextlib
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import orjson
import urllib3

from app.lab.cluster import Watch
from app.lab.process import LOOPBACK
from app.lab.waiting import wait_until

# Patterns are searched for in "METHOD /path?query"; a watch has the method WATCH.
BINDINGS = r"^POST .*/bindings?\b"
POD_LISTS = r"^GET /api/v1/pods\b"
POD_WATCHES = r"^WATCH /api/v1/pods\b"


class Action(Enum):
    HOLD = auto()
    FAIL = auto()
    LOSE_REPLY = auto()
    EXPIRE = auto()


@dataclass
class Fault:
    action: Action
    pattern: str
    times: int | None  # None: until it is lifted
    status: int = 0
    hits: int = 0
    answered: int = 0  # by the API server
    lifted: threading.Event = field(default_factory=threading.Event)

    def applies_to(self, request: str) -> bool:
        spent = self.lifted.is_set() or self.hits == self.times
        return not spent and re.search(self.pattern, request) is not None

    def wait_hit(self, times: int = 1) -> None:
        wait_until(lambda: self.hits >= times, f"{times} requests that match {self.pattern}")

    def lift(self) -> None:
        """Ends the fault. Held requests go on to the API server, even if their client has given up."""
        self.lifted.set()


@dataclass(eq=False)
class _OpenWatch:
    request: str
    upstream: Watch
    frozen: bool = False
    cut: bool = False


class FaultProxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream: str, ca_file: Path) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(ca_file, ca_file.with_suffix(".key"))
        # Each connection shakes hands in its own thread, at its first read.
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://{LOOPBACK}:{self.server_port}"
        self.requests: list[str] = []
        self.clock_off = 0.0  # seconds that are added to the Date of each reply
        # Given only the file, urllib3 would read it again for each connection.
        trust = ssl.create_default_context(cafile=ca_file)
        self.upstream = urllib3.connection_from_url(upstream, ssl_context=trust, maxsize=32, retries=False)
        self.watches: set[_OpenWatch] = set()
        self._faults: list[Fault] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), name="fault-proxy", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.reset()
        self.cut_watches()
        self.server_close()

    def hold(self, pattern: str, times: int | None = None) -> Fault:
        """Keeps requests from the API server until the fault is lifted."""
        return self._add(Fault(Action.HOLD, pattern, times))

    def fail(self, pattern: str, status: int = 500, times: int | None = None) -> Fault:
        """Answers in place of the API server. A 429 carries Retry-After."""
        return self._add(Fault(Action.FAIL, pattern, times, status))

    def lose_reply(self, pattern: str, times: int | None = 1) -> Fault:
        """Lets the API server act, then drops the connection."""
        return self._add(Fault(Action.LOSE_REPLY, pattern, times))

    def expire(self, pattern: str, times: int | None = 1) -> Fault:
        """Answers a watch as the API server does when its version is too old: 200, then an ERROR of 410."""
        return self._add(Fault(Action.EXPIRE, pattern, times))

    def cut_watches(self, pattern: str = "") -> None:
        """Breaks open watches in mid-stream."""
        for watch in self._open(pattern):
            watch.cut = True
            watch.upstream.close()

    def freeze_watches(self, pattern: str = "") -> None:
        """Open watches go silent for good and are never closed, like a half-open connection."""
        for watch in self._open(pattern):
            watch.frozen = True

    def count(self, pattern: str) -> int:
        return sum(re.search(pattern, request) is not None for request in list(self.requests))

    def reset(self) -> None:
        with self._lock:
            for fault in self._faults:
                fault.lift()
            self._faults.clear()
            self.requests.clear()
            self.clock_off = 0
        for watch in self._open(""):
            if watch.frozen:
                watch.cut = True
                watch.upstream.close()

    def fault_for(self, request: str) -> Fault | None:
        with self._lock:
            self.requests.append(request)
            fault = next((fault for fault in self._faults if fault.applies_to(request)), None)
            if fault:
                fault.hits += 1
            return fault

    def _add(self, fault: Fault) -> Fault:
        with self._lock:
            self._faults.append(fault)
        return fault

    def _open(self, pattern: str) -> list[_OpenWatch]:
        return [watch for watch in list(self.watches) if re.search(pattern, watch.request)]


class _Handler(BaseHTTPRequestHandler):
    server: FaultProxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Either side may go at any moment; the other then sees a dropped connection.
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def date_time_string(self, timestamp: float | None = None) -> str:
        return super().date_time_string(time.time() + self.server.clock_off)

    def _relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        watching = re.search("[?&]watch=(1|true)", self.path, re.IGNORECASE) is not None
        request = f"{'WATCH' if watching else self.command} {self.path}"
        fault = self.server.fault_for(request)
        if fault and fault.action is Action.FAIL:
            return self._reply(fault.status, orjson.dumps(_failure(fault.status)))
        if fault and fault.action is Action.EXPIRE:
            return self._reply(200, orjson.dumps({"type": "ERROR", "object": _failure(410)}) + b"\n")
        if fault and fault.action is Action.HOLD:
            fault.lifted.wait()

        headers = {
            name: self.headers[name]
            for name in ("Authorization", "Content-Type", "Accept")
            if name in self.headers
        }
        response = self.server.upstream.urlopen(
            self.command, self.path, body or None, headers, preload_content=False, redirect=False
        )
        if watching and response.status == 200:
            return self._stream(request, response)
        data = response.read()
        if fault:
            fault.answered += 1
        if fault and fault.action is Action.LOSE_REPLY:
            return self._drop()
        return self._reply(response.status, data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, request: str, response: urllib3.BaseHTTPResponse) -> None:
        watch = _OpenWatch(request, Watch(response))
        self.server.watches.add(watch)
        try:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in response.stream(1 << 16):
                if not (watch.frozen or watch.cut):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        finally:
            self.server.watches.discard(watch)
            response.close()
        if watch.cut:
            self._drop()
        elif not watch.frozen:
            self.wfile.write(b"0\r\n\r\n")

    def _drop(self) -> None:
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)


def _failure(code: int) -> dict[str, Any]:
    return {"kind": "Status", "status": "Failure", "code": code, "message": f"injected fault {code}"}
