"""A `berth` that starts without its imports, which take most of a start. The suite starts hundreds.

It is still a process of its own, with the same flags, streams and signals. The tests of the manual, the
manifests, the demo and the soak start Berth as a user does.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from app.lab.berth import Berth

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.e2e.preloaded"])


class ForkedBerth(Berth):
    _is_forked = True

    def start_afresh(self):
        """In a new interpreter, for a test that measures its memory or changes Python before the imports."""
        self._is_forked = False
        try:
            self.start()
        finally:
            self._is_forked = True

    def _launch(self, environment, group):
        if not self._is_forked:
            return super()._launch(environment, group)
        arguments = self.command[self.command.index("serve") :]
        return _Fork(arguments, environment, (Path(os.devnull), self.log_file, self.log_file), group)


def run_forked(arguments, *, env, input, timeout):
    """Like `subprocess.run` on `berth`, with its output captured as text."""
    with TemporaryDirectory() as folder:
        stdin, stdout, stderr = streams = [Path(folder, name) for name in ("in", "out", "err")]
        stdin.write_text(input)
        fork = _Fork(arguments, env, streams, os.getpgrp())
        try:
            status = fork.wait(timeout)
        finally:
            fork.kill()
        return subprocess.CompletedProcess(arguments, status, stdout.read_text(), stderr.read_text())


class _Fork:
    """As much of `subprocess.Popen` as the lab uses."""

    def __init__(self, *how):
        self._process = _CONTEXT.Process(target=_run, args=how)
        self._process.start()
        self.pid = self._process.pid
        self._lock = threading.Lock()  # the exit status can be read from its pipe only once

    def poll(self):
        with self._lock:
            return self._process.exitcode

    def wait(self, timeout=None):
        if not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired("berth", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, environment, streams, group):
    from app.cli.main import main

    os.setpgid(0, group)
    for number, (file, mode) in enumerate(zip(streams, "raa", strict=True)):
        with file.open(mode) as stream:
            os.dup2(stream.fileno(), number)
    sys.stdin = os.fdopen(0)  # multiprocessing has put the null device in its place
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    main()
