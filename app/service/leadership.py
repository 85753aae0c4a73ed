"""Follows the Lease of the kube-scheduler beside us. Berth holds no election of its own.

It promises that a replica acts only in a term that it has caught up for, and stops before the Lease can pass
to another. It does not fence: a Binding that was already sent can still land after the Lease has moved.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from app.kube.client import Client
from app.kube.errors import KubeError
from app.kube.informer import Informer
from app.kube.paths import segment
from app.model.scalars import read_time
from app.model.shared import Json
from app.service.signals import Signals
from app.service.sinks import NamedSink

log = logging.getLogger(__name__)

_TRUSTED_PART = 2 / 3  # of the Lease's duration; kube-scheduler gives up at the same point
_CONFIRMED_FOR = 0.1  # a burst of binds shares one look at the Lease
_WATCH_LAG = 1


class LeaseSettings(NamedTuple):
    namespace: str
    name: str
    identity: str


class Leadership:
    def __init__(self, client: Client, lease: LeaseSettings, stale_after: float) -> None:
        self._client, self._lease = client, lease
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{segment(lease.namespace)}/leases"
        selector = f"metadata.name={lease.name}"
        self.informer = Informer(
            client, self._path, NamedSink(self._observe), stale_after, field_selector=selector
        )
        self._signals = Signals()
        self._tenure: tuple[object, ...] | None = None  # set while the Lease names us
        self._term = 0  # counts each gain, loss and lapse
        self._caught_up_for = -1
        self._deadline = self._looked_at = 0.0
        self._version = 0
        self._looking = asyncio.Lock()
        self._doubt = ""  # what the last look left
        self._holder, self._held_until = "", 0.0
        client.confirm = self.confirm

    def refusal(self) -> str:
        if self._tenure is None or time.monotonic() >= self._deadline:
            return f"this replica stands by: its scheduler does not hold the Lease {self._lease.name}"
        return "" if self._caught_up_for == self._term else "this replica is catching up after a failover"

    @property
    def is_named(self) -> bool:
        """Whether the Lease named us when it was last seen, even if it has lapsed since."""
        return self._tenure is not None

    def status(self) -> Json:
        """The Lease, and its holder unless it has lapsed."""
        holder = self._holder if time.monotonic() < self._held_until else ""
        return {"name": f"{self._lease.namespace}/{self._lease.name}", "holder": holder}

    async def confirm(self) -> str:
        """A stalled watch would hide that the Lease has moved, and even that it has moved back."""
        called = time.monotonic()
        if not self.refusal() and called >= self._looked_at + _CONFIRMED_FOR:
            async with self._looking:  # one read at a time; it serves all who called before it began
                if not self.refusal() and called >= self._looked_at + _CONFIRMED_FOR:
                    asked = time.monotonic()
                    self._doubt = await self._look()
                    self._looked_at = asked
        return self.refusal() or self._doubt

    async def _look(self) -> str:
        try:
            lease = await self._client.get(f"{self._path}/{segment(self._lease.name)}")
        except KubeError:
            return "the Lease cannot be read"
        version = int(lease["metadata"]["resourceVersion"])
        if not await self._signals.until("", lambda: self._version >= version, _WATCH_LAG):
            self._term += 1
        return ""

    async def run(self, catch_up: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._signals.until(
                "", lambda: self._tenure and self._caught_up_for != self._term, float("inf")
            )
            term = self._term
            await asyncio.gather(self.informer.catch_up(), catch_up())
            self._caught_up_for = term  # void if the term has changed meanwhile
            if not self.refusal():
                log.info("acting", extra={"lease": self._lease.name})

    def _observe(self, _namespace: str, _name: str, lease: Json | None) -> None:
        spec = (lease or {}).get("spec") or {}
        holder = spec.get("holderIdentity") or ""
        ours = self._lease.identity in (holder, holder.rpartition("_")[0])
        tenure = (holder, spec.get("acquireTime"), spec.get("leaseTransitions")) if ours else None
        lapsed = ours and time.monotonic() >= self._deadline
        if self._tenure and not tenure:
            log.info("standing by", extra={"holder": holder})
        self._term += tenure != self._tenure or lapsed
        self._tenure = tenure
        # Our scheduler wrote that time, so it is by this machine's clock.
        age = max(time.time() - (read_time(spec.get("renewTime")) or time.time()), 0)
        self._deadline = time.monotonic() + (spec.get("leaseDurationSeconds") or 15) * _TRUSTED_PART - age
        self._holder = holder
        self._held_until = time.monotonic() + (spec.get("leaseDurationSeconds") or 15) - age
        self._version = int(lease["metadata"]["resourceVersion"]) if lease else self._version
        self._signals.pulse("")
