"""What the event loop itself reports, and what of it reaches the log."""

import asyncio
import contextlib
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop

from app.cli.logs import log_loop_error
from app.lab.process import LOOPBACK
from tests.certificates import Certificates


def give_up_a_new_connection(certificates, handler):
    """Cancels it as a failover does: at once, on a loop so busy that the server has already answered."""

    def serve(listener):
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            certificates.server_context().wrap_socket(connection, server_side=True).close()

    async def connect(sock):
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(handler)
        tls = {"ssl": certificates.client_context(), "server_hostname": LOOPBACK}
        connecting = loop.create_task(loop.create_connection(asyncio.Protocol, sock=sock, **tls))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        assert select.select([sock], [], [], 30)[0]
        connecting.cancel()
        await asyncio.wait([connecting])

    with socket.create_server((LOOPBACK, 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(serve, listener)
        uvloop.run(connect(socket.create_connection(listener.getsockname())))


@pytest.mark.parametrize(("handler", "errors"), [(None, 1), (log_loop_error, 0)], ids=["uvloop's", "ours"])
def test_a_connection_that_was_given_up_is_no_error(handler, errors, tmp_path, caplog):
    """Once uvloop's own handler logs nothing, ours can go."""
    give_up_a_new_connection(Certificates(tmp_path), handler)
    assert [record.levelname for record in caplog.records] == ["ERROR"] * errors


def test_any_other_fault_is_logged_with_its_traceback(caplog):
    def fail():
        raise RuntimeError("a fault of ours")

    async def run():
        asyncio.get_running_loop().set_exception_handler(log_loop_error)
        asyncio.get_running_loop().call_soon(fail)
        await asyncio.sleep(0)

    uvloop.run(run())
    assert "Traceback" in caplog.text
    assert "a fault of ours" in caplog.text
