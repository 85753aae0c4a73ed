"""One HTTP request to a pod's loopback port, through the API server, as `kubectl port-forward` reaches it."""

import asyncio

import aiohttp
import h11

from app.kube.client import Client
from app.kube.errors import NoAnswer
from app.kube.paths import segment

_DATA, _ERRORS = b"\0", b"\1"


async def request_through(
    client: Client, pod: tuple[str, str], port: int, method: str, path: str, body: bytes, timeout: float
) -> tuple[int, bytes]:
    target = f"/api/v1/namespaces/{segment(pod[0])}/pods/{segment(pod[1])}/portforward?ports={port}"
    try:
        async with asyncio.timeout(timeout), await client.web_socket(target, "v4.channel.k8s.io") as socket:
            return await _exchange(_Tunnel(socket), method, path, body)
    except (aiohttp.ClientError, OSError) as error:
        raise NoAnswer(f"cannot forward a port to {'/'.join(pod)}: {str(error) or 'timed out'}") from error
    except (h11.ProtocolError, EOFError) as error:
        raise NoAnswer(f"{'/'.join(pod)} did not answer: {error}") from error


class _Tunnel:
    """Each frame starts with its channel's number, and each channel with the two bytes of the port's."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._errors = b""
        self._to_skip = 2

    async def write(self, data: bytes) -> None:
        await self._socket.send_bytes(_DATA + data)

    async def read(self) -> bytes:
        async for frame in self._socket:
            if frame.type is not aiohttp.WSMsgType.BINARY:
                continue
            channel, data = frame.data[:1], bytes(frame.data[1:])
            if channel == _ERRORS:
                self._errors += data
            elif channel == _DATA:
                data, self._to_skip = data[self._to_skip :], max(self._to_skip - len(data), 0)
                if data:
                    return data
        raise EOFError(self._errors[2:].decode(errors="replace") or "the connection was closed")


async def _exchange(tunnel: _Tunnel, method: str, path: str, body: bytes) -> tuple[int, bytes]:
    http = h11.Connection(h11.CLIENT)
    headers = [("Host", "localhost"), ("Content-Length", str(len(body)))]
    request = h11.Request(method=method, target=path, headers=headers)
    await tunnel.write(http.send(request) + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))
    status, reply = 0, bytearray()
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Response):
            status = event.status_code
        elif isinstance(event, h11.Data):
            reply += event.data
        elif event is h11.NEED_DATA:
            http.receive_data(await tunnel.read())
    return status, bytes(reply)
