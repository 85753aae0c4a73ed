"""One HTTP request to a pod's loopback port, through the API server, as `kubectl port-forward` reaches it."""

import asyncio
import re

import aiohttp

from app.kube.client import Client
from app.kube.errors import NoAnswer
from app.kube.paths import segment

_DATA, _ERRORS = 0, 1
_HEAD = re.compile(rb"HTTP/1\.[01] (\d{3}).*?\r\ncontent-length: (\d+).*?\r\n\r\n", re.DOTALL | re.IGNORECASE)


async def request_through(
    client: Client, pod: tuple[str, str], port: int, method: str, path: str, body: bytes, timeout: float
) -> tuple[int, bytes]:
    """Each frame starts with its channel's number, and each channel with the port's."""
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    target = f"/api/v1/namespaces/{segment(pod[0])}/pods/{segment(pod[1])}/portforward?ports={port}"
    channels = {_DATA: bytearray(), _ERRORS: bytearray()}
    try:
        async with asyncio.timeout(timeout), await client.web_socket(target, "v4.channel.k8s.io") as socket:
            await socket.send_bytes(bytes([_DATA]) + head.encode() + body)
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.BINARY and frame.data and frame.data[0] in channels:
                    channels[frame.data[0]] += frame.data[1:]
                reply = channels[_DATA]
                if (match := _HEAD.match(reply[:4096], 2)) and len(reply) >= match.end() + int(match[2]):
                    return int(match[1]), bytes(reply[match.end() :])
    except (aiohttp.ClientError, OSError) as error:
        raise NoAnswer(f"cannot forward a port to {'/'.join(pod)}: {error or 'timed out'}") from error
    raise NoAnswer(f"{'/'.join(pod)} did not answer: {channels[_ERRORS][2:].decode(errors='replace')}")
