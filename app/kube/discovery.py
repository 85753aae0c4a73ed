"""Which kinds the API server serves, and in which versions.

All informers share the answers. So a cluster that lacks many optional kinds is asked one question, and not
one for each kind.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from app.kube.client import Client
from app.kube.errors import KubeError
from app.kube.releases import minor_of
from app.model.shared import Json

_LONGEST_PERIOD = 2  # how soon a CRD that is installed later is noticed


class Discovery:
    def __init__(self, client: Client, stale_after: float) -> None:
        self._client, self._period = client, min(_LONGEST_PERIOD, stale_after / 3)
        self._answers: dict[str, tuple[float, set[str] | None]] = {}  # by path, each with its time
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def next_round(self) -> None:
        """All who wait here go on at the same moment, and can share one answer."""
        await asyncio.sleep(self._period - time.monotonic() % self._period)

    async def serves(self, path: str) -> bool | None:
        """For a path such as /apis/batch/v1/jobs. None if that cannot be told."""
        root, _, plural = path.rpartition("/")
        if not root.startswith("/apis/"):
            return True  # every cluster has the core kinds
        if (roots := await self._names_at("/apis", _roots)) is None:
            return None
        if root not in roots:
            return False
        plurals = await self._names_at(root, _plurals)
        return None if plurals is None else plural in plurals

    async def versions_of(self, group: str, plural: str) -> list[str] | None:
        """All in which the kind is served, such as batch/v1. None if that cannot be told."""
        if (roots := await self._names_at("/apis", _roots)) is None:
            return None
        in_group = sorted(root for root in roots if root.startswith(f"/apis/{group}/"))
        served = {root: await self.serves(f"{root}/{plural}") for root in in_group}
        if None in served.values():
            return None
        return [root.removeprefix("/apis/") for root in in_group if served[root]]

    async def release(self) -> int | None:
        """The minor release that the API server behaves as. None if that cannot be told."""
        try:
            answer = await self._client.get("/version", timeout=self._period)
        except KubeError:
            return None
        return minor_of(f"1.{answer.get('emulationMinor')}") or minor_of(str(answer.get("gitVersion")))

    async def _names_at(self, path: str, read: Callable[[Json], Iterable[str]]) -> set[str] | None:
        async with self._asking[path]:
            if path not in self._answers or time.monotonic() > self._answers[path][0] + self._period / 2:
                try:
                    names = set(read(await self._client.get(path, timeout=self._period)))
                except (KubeError, LookupError, TypeError):
                    names = None
                self._answers[path] = time.monotonic(), names
            return self._answers[path][1]


def _roots(listing: Json) -> Iterable[str]:
    return (f"/apis/{each['groupVersion']}" for group in listing["groups"] for each in group["versions"])


def _plurals(listing: Json) -> Iterable[str]:
    return (resource["name"] for resource in listing["resources"])
