"""A Berth that starts without its imports, which take most of a start. The suite starts about two hundred.

It is still a process of its own, with the same flags, log and signals. The tests of the manifests, the demo
and the soak start Berth as a user does.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading

from app.lab.berth import Berth

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["app.cli.main", "app.cli.serving", "psycopg", __name__])


class ForkedBerth(Berth):
    _is_forked = True

    def start_afresh(self):
        """In a new interpreter, for a test that changes what Python does before Berth is imported."""
        self._is_forked = False
        try:
            self.start()
        finally:
            self._is_forked = True

    def _launch(self, environment, group):
        if not self._is_forked:
            return super()._launch(environment, group)
        arguments = self.command[self.command.index("serve") :]
        return _Fork(arguments, self.log_file, environment, group)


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
            raise subprocess.TimeoutExpired("berth serve", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, log_file, environment, group):
    from app.cli.main import main

    os.setpgid(0, group)
    with log_file.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    main()
