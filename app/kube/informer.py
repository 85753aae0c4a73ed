"""Lists and watches one kind, and feeds a sink. It knows nothing of what the objects mean.

It promises that the sink converges on the API server's state, and says when it last knew that it had.
It does not promise that the sink sees every intermediate state.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Sequence, Set
from typing import Protocol

from app.kube.client import Client, decoded
from app.kube.discovery import Discovery
from app.kube.errors import KubeError, NoAnswer, Rejected
from app.model.scalars import go_int
from app.model.shared import Json

log = logging.getLogger(__name__)

_PAGE = 200  # parsing one holds up the verbs for some milliseconds
_LIST_TIMEOUT = 60
_QUICK_TO_LIST = 3000
_SHORT_LIST = 0.2  # needs no watch beside it
_SLICE = 0.002  # of uninterrupted work; then the verbs get their turn
_RELIST_EVERY = 3600  # a watch from a version that the server has not reached stays silent for ever
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 3.0
_QUIET_RETRIES = 5  # a 429 is routine while the server starts a kind's watch cache, as for a new CRD


class Sink(Protocol):
    def upsert(self, obj: Json) -> None: ...

    def delete(self, obj: Json) -> None: ...

    def retain(self, uids: Set[str], version: int) -> None:
        """A list has ended: at `version`, only these objects existed."""


class Informer:
    def __init__(
        self,
        client: Client,
        path: str,
        sink: Sink,
        stale_after: float,
        *,
        older: Sequence[str] = (),
        discovery: Discovery | None = None,
        field_selector: str = "",
    ) -> None:
        """With a `discovery`, the kind is optional: if it is not served, or we may not read it, it is empty.

        `older` has its paths in earlier versions, the newest first. The newest that is served is followed.
        """
        self.path = path  # the one that is followed
        self.version = 0
        self.error = ""
        self.absent = False
        self.lacks_role = False  # the kind is then absent if we never could read it, and else stale
        self._paths, self._discovery = (path, *older), discovery
        self._client, self._sink = client, sink
        self._stale_after = stale_after
        self._query = {"fieldSelector": field_selector} if field_selector else {}
        self._heard_at: float | None = None
        self._overtaken: set[str] | None = None  # during a list: the UIDs of which the watch has newer word
        self._relist_at = 0.0
        self._yield_at = 0.0
        self._is_small = True
        self._list_failed = False
        self._throttled = 0  # times in a row
        self._following: asyncio.Task[None] | None = None
        self._catching_up: list[asyncio.Future[None]] = []

    @property
    def age(self) -> float | None:
        """Seconds since the sink was last known to be current; None before the first full list."""
        return None if self._heard_at is None else time.monotonic() - self._heard_at

    @property
    def fresh(self) -> bool:
        return self._heard_at is not None and time.monotonic() - self._heard_at < self._stale_after

    @property
    def forbidden(self) -> bool:
        """Whether it counts as absent only because we may not read it."""
        return self.absent and self.lacks_role

    async def run(self) -> None:
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await asyncio.wait([self._following])
                if not self._following.cancelled():
                    self._following.result()
            finally:
                self._following.cancel()

    async def catch_up(self) -> None:
        """Returns once the sink has all that had happened before this call, even if the watch had stalled."""
        done = asyncio.get_running_loop().create_future()
        self._catching_up.append(done)
        if self._following:
            self._following.cancel()
        await done

    def distrust(self) -> None:
        """It counts as stale until it next hears from the API server."""
        if self._heard_at is not None:
            self._heard_at = min(self._heard_at, time.monotonic() - self._stale_after)

    async def _follow(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                # After a long silence only a list can tell when we have caught up.
                is_due = started >= self._relist_at or not self.fresh
                if is_due or (self._catching_up and self._is_small) or await self._has_a_better_path():
                    await self._list()
                elif self.absent:
                    self._heard()
                elif self._catching_up:
                    await self._watch(seconds=1)  # replays what was missed, where a list would take too long
                while self._catching_up:
                    if not (done := self._catching_up.pop()).done():
                        done.set_result(None)
                if not self.absent:
                    await self._watch()
            except KubeError as error:
                self._failed(error)
            if self.absent and self._discovery:
                await self._discovery.next_round()
            elif time.monotonic() - started < 0.5:
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                pause = _FIRST_PAUSE

    async def _has_a_better_path(self) -> bool:
        """The kind may have been installed since it was listed, or the cluster upgraded."""
        if self._discovery is None:
            return False
        if self.absent:
            return self.lacks_role or await self._may_be_served()
        newer = self._paths[: self._paths.index(self.path)]
        return any([await self._discovery.serves(path) for path in newer])

    async def _may_be_served(self) -> bool:
        discovery = self._discovery
        return discovery is None or any([await discovery.serves(path) is not False for path in self._paths])

    def _failed(self, error: KubeError) -> None:
        if isinstance(error, Rejected) and error.status == 429:
            self._throttled += 1
            if self._throttled <= _QUIET_RETRIES:
                return
        elif isinstance(error, Rejected):
            self._relist_at = 0
            self.lacks_role |= error.status == 403
        if str(error) != self.error:
            log.warning("cannot follow the cluster", extra={"path": self.path, "error": str(error)})
        self.error = str(error)

    def may_yet_deliver(self, uid: str, version: int) -> bool:
        return version > self.version or (self._overtaken is not None and uid not in self._overtaken)

    async def _list(self) -> None:
        """Pages are applied as they come, beside a watch: a large list takes longer than a bind can wait."""
        # A relist is no outage while it gets on. After one has failed, only a whole list ends the doubt.
        self._relist_at, trusted, self._list_failed = 0, not self._list_failed, True
        query, uids = {**self._query, "limit": str(_PAGE)}, set[str]()
        page = await self._first_page(query)
        self.version = version = (page and go_int(page["metadata"].get("resourceVersion"))) or 0
        self._overtaken = overtaken = set[str]()
        watching = asyncio.create_task(self._watch_beside_list())
        try:
            while page:
                for obj in page["items"] or ():
                    uids.add(uid := _uid(obj))
                    if len(self._paths) > 1:  # the items of a built-in kind's list do not state their version
                        obj["apiVersion"] = self.path.removeprefix("/apis/").rpartition("/")[0]
                    if uid not in overtaken:
                        self._apply(self._sink.upsert, obj)
                    await self._take_turns()
                if trusted and self.fresh:
                    self._heard_at = time.monotonic()
                query["continue"] = page["metadata"].get("continue")
                page = await self._client.get(self.path, query, _LIST_TIMEOUT) if query["continue"] else None
            self._sink.retain(uids | overtaken, version)
            self._list_failed = False
            self._is_small = len(uids) <= _QUICK_TO_LIST
            self._relist_at = time.monotonic() + _RELIST_EVERY * random.uniform(0.8, 1.2)
            if not self.lacks_role:
                self.error = ""
        finally:
            watching.cancel()
            self._overtaken = None
        self._heard()

    async def _watch_beside_list(self) -> None:
        await asyncio.sleep(_SHORT_LIST)
        with contextlib.suppress(KubeError):  # the watch that follows the list meets it again
            while True:
                await self._watch()
                await asyncio.sleep(_FIRST_PAUSE)

    def _heard(self) -> None:
        self._throttled = 0
        if self._overtaken is None:
            self._heard_at = time.monotonic()

    async def _first_page(self, query: dict[str, str]) -> Json | None:
        """In the newest version that is served. None if the kind counts as absent."""
        was_served = self._heard_at is not None and not self.absent
        forbidden = False
        for path in self._paths:
            try:
                page = await self._client.get(path, query, _LIST_TIMEOUT)
            except Rejected as error:
                # Losing the right to read a kind is not the same as its objects being deleted.
                is_refused = error.status == 403 and (self.absent or self._heard_at is None)
                if not (self._discovery and (error.status == 404 or is_refused)):
                    raise
                if is_refused:  # roles know no versions, and are checked before the path is
                    if forbidden := await self._may_be_served():
                        self._failed(error)
                    break
            else:
                self.path, self.absent, self.lacks_role = path, False, False
                return page
        if was_served and self._discovery and len(self._paths) > 1:
            # While API servers are upgraded one by one, each request may reach one that lacks its version.
            await self._discovery.next_round()
            if any([await self._discovery.serves(path) for path in self._paths]):
                raise NoAnswer("discovery lists the kind, but none of its versions could be read")
        self.path, self.absent, self.lacks_role = self._paths[0], True, forbidden
        return None

    async def _watch(self, seconds: int = 0) -> None:
        # A watch that ends on time is the only heartbeat there is: bookmarks are not promised.
        seconds = seconds or max(1, int(self._stale_after / 3 * random.uniform(0.8, 1)))
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.version),
            "timeoutSeconds": str(seconds),
        }
        started = time.monotonic()
        stream = self._client.watch(self.path, query, seconds + self._stale_after / 6)
        async with contextlib.aclosing(stream):
            async for lines in stream:
                for line in lines:
                    await self._event(line)
                    await self._take_turns()
                self._heard()
        if time.monotonic() - started >= seconds / 2:
            self.error = ""
            self._heard()

    async def _event(self, line: bytes) -> None:
        try:
            event = await decoded(line)
            kind, obj = event["type"], event["object"]
        except (ValueError, KeyError, TypeError) as error:
            self._relist_at = 0
            raise NoAnswer(f"the watch sent something that is no event: {error}") from error
        if kind == "ERROR":
            raise Rejected(obj.get("code") or 500, obj.get("message") or "")
        if kind != "BOOKMARK":
            self._apply(self._sink.delete if kind == "DELETED" else self._sink.upsert, obj)
            if self._overtaken is not None:
                self._overtaken.add(_uid(obj))
        self.version = go_int(obj["metadata"].get("resourceVersion")) or self.version

    def _apply(self, change: Callable[[Json], None], obj: Json) -> None:
        try:
            change(obj)
        except Exception:  # one bad object must not stop the others
            log.exception("cannot apply an object", extra={"path": self.path, "object": _key(obj)})

    async def _take_turns(self) -> None:
        if time.monotonic() > self._yield_at:
            await asyncio.sleep(0)
            self._yield_at = time.monotonic() + _SLICE


def _uid(obj: Json) -> str:
    return str((obj.get("metadata") or {}).get("uid"))


def _key(obj: Json) -> str:
    metadata = obj.get("metadata") or {}
    return "/".join(str(metadata[part]) for part in ("namespace", "name") if part in metadata)
