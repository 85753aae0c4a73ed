"""Asks a child process what a selector says of some devices. This is the core's only I/O.

Selectors are tenants' code, and the CEL library is C++ that some of them crash. To its caller, `ask` is
a function of its question alone. The child ends when its pipe closes, so also if we are killed.
"""

import contextlib
import os
import socket
import subprocess
import sys
from functools import cache
from multiprocessing.connection import Connection

import orjson

from app.dra.questions import Answer, Question

_SILENT_FOR = 20  # seconds; the budget is CPU time, so this is no verdict on the selector


class SandboxLost(OSError):
    """It is no fault of the selector, so the same question may be asked again."""


class Sandbox:
    """For one thread at a time. The child starts with the first question."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._owner = ""

    def ask(self, question: Question, owner: str = "") -> Answer:
        """Different owners' questions are never answered in the same memory."""
        with contextlib.suppress(SandboxLost):  # somebody may have killed it since the last question
            return self._ask(question, owner)
        return self._ask(question, owner)

    def _ask(self, question: Question, owner: str) -> Answer:
        try:
            _, pipe = self._child = self._child or _start()
            if owner != self._owner:
                pipe.send(None)
                self._owner = owner
            pipe.send(question)
            if not pipe.poll(_SILENT_FOR):
                raise TimeoutError(f"no answer in {_SILENT_FOR} s")
            return Answer(*orjson.loads(pipe.recv_bytes()))
        except (OSError, EOFError) as error:
            self._close()
            raise SandboxLost(f"the process that evaluates device selectors is lost: {error!r}") from error

    def _close(self) -> None:
        if self._child:
            (process, pipe), self._child = self._child, None
            pipe.close()
            process.kill()
            process.wait()


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "app.dra.worker"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # so that it runs this very code
            start_new_session=True,  # Ctrl-C is for us
        )
        return process, Connection(ours.detach())


@cache
def own_sandbox() -> Sandbox:
    """For those who wait for each answer."""
    return Sandbox()


os.register_at_fork(after_in_child=own_sandbox.cache_clear)
