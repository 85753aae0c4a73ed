"""Child processes that never outlive their parent, and ports for them."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from app.lab.errors import LabError
from app.lab.waiting import wait_until

LOOPBACK = "127.0.0.1"

# The pipe closes however the parent dies, even by SIGKILL; the guard then kills its own process group.
_GUARD = ("/bin/sh", "-c", "read _; kill -9 0")

_reservations: list[socket.socket] = []


def free_port() -> int:
    """A loopback port that stays ours while the program that listens on it restarts.

    It lies below the range that the kernel gives to outgoing connections,
    and the UDP port of the same number is held to keep other labs away.
    """
    for port in random.SystemRandom().sample(range(20_000, 32_000), 200):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((LOOPBACK, port))
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise LabError("found no free port on loopback")


class Process:
    """A program that can be started, stopped and started again. Its output is appended to `log_file`."""

    def __init__(self, command: Sequence[str | Path], log_file: Path) -> None:
        self.command = [str(part) for part in command]
        self.log_file = log_file
        self._guard: subprocess.Popen[bytes] | None = None
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        return self._started().pid

    def spawn(self) -> None:
        self.kill()
        # A group of its own also keeps Ctrl-C from the child, so the parent decides the order of stopping.
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self._child = self._launch(_environment(), self._guard.pid)

    def wait_for(self, condition: Callable[[], object], what: str, timeout: float = 90) -> None:
        """Like `wait_until`, but gives up at once, showing the log, if the program ends."""

        def probe() -> object:
            if (status := self._started().poll()) is not None:
                raise LabError(f"{self.log_file.stem} ended with status {status}:\n{self.log(20)}")
            return condition()

        wait_until(probe, lambda: f"{what}:\n{self.log(20)}", timeout)

    def terminate(self) -> None:
        """Send SIGTERM and do not wait."""
        self._started().send_signal(signal.SIGTERM)

    def wait(self, timeout: float = 30) -> int:
        return self._started().wait(timeout)

    def stop(self, timeout: float = 30) -> int:
        """SIGTERM, then the exit status."""
        try:
            self.terminate()
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """SIGKILL. Harmless if the program is not running."""
        if self._child:
            self._child.kill()
            self._child.wait()
        if self._guard:
            self._guard.communicate()
            self._guard = None

    def log(self, last_lines: int = 200) -> str:
        if not self.log_file.exists():
            return ""
        return "\n".join(self.log_file.read_text(errors="replace").splitlines()[-last_lines:])

    def _launch(self, environment: dict[str, str], group: int) -> subprocess.Popen[bytes]:
        with self.log_file.open("ab") as log:
            return subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                process_group=group,
            )

    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise LabError(f"{self.log_file.stem} was never started")
        return self._child


def _environment() -> dict[str, str]:
    """Ours, without what would point a child at another cluster or change its settings."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("BERTH_", "KUBE", "ETCD_")) and not name.lower().endswith("_proxy")
    }
