"""What each queue's pending pods ask for, in all and in each pool that they could use.

The sums follow the log of changed jobs, so one more pod costs the same beside any number of others.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from app.ledger.counts import tally
from app.ledger.ledger import Ledger
from app.ledger.records import Shape
from app.quota.admission import Admission
from app.quota.charges import Amounts, Charge, add
from app.quota.pools import Pools
from app.quota.startable import Entry, WaitingJobs
from app.quota.usage import CLAIMED, Usage

_ANY_POOL = ""


class _Part(NamedTuple):
    """What one queue's pods of one shape have added."""

    pods: int
    charge: Charge
    pools: Sequence[str]


class _Sums:
    """Pods are counted at once, and what they come to is worked out when somebody asks."""

    def __init__(self, usage: Usage, pools_for: Callable[[Shape, str], Sequence[str]]) -> None:
        self._usage, self._pools_for = usage, pools_for
        self.by_queue: dict[str, dict[str, Amounts]] = {}  # and by pool
        self.confined: dict[str, Amounts] = {}  # by pool: all queues' pods that could use no other
        self._counts: dict[tuple[str, Shape], int] = {}
        self._parts: dict[tuple[str, Shape], _Part] = {}
        self._changed: dict[tuple[str, Shape], None] = {}
        self._summed_at: object = None

    def count(self, entry: Entry, sign: int) -> None:
        for shape, count in entry.shapes.items():
            tally(self._counts, key := (entry.queue, shape), sign * count)
            if self._counts.get(key, 0) == (self._parts[key].pods if key in self._parts else 0):
                self._changed.pop(key, None)
            else:
                self._changed[key] = None

    def catch_up(self) -> None:
        ledger = self._usage.ledger
        if self._summed_at != (stamp := (ledger.offers.position, ledger.catalog.tree)):
            self._summed_at, self._changed = stamp, dict.fromkeys(self._counts)
            self.by_queue, self.confined, self._parts = {}, {}, {}
        for key in self._changed:
            queue, shape = key
            if old := self._parts.pop(key, None):
                self._add(queue, old, -1)
            if count := self._counts.get(key):
                self._parts[key] = _Part(count, self._usage.wanted(shape), self._pools_for(shape, queue))
                self._add(queue, self._parts[key], 1)
        self._changed = {}

    def _add(self, queue: str, part: _Part, sign: int) -> None:
        by_pool = self.by_queue.setdefault(queue, {})
        for pool in part.pools:
            for sums in (by_pool, self.confined) if len(part.pools) == 1 else (by_pool,):
                if not add(sums.setdefault(pool, {}), part.charge, sign * part.pods):
                    del sums[pool]
        if not by_pool:
            del self.by_queue[queue]


class Waiting:
    """What it returns is good until the ledger changes."""

    def __init__(self, ledger: Ledger, usage: Usage, admission: Admission, pools: Pools) -> None:
        self._usage, self._jobs = usage, WaitingJobs(ledger, usage, admission)
        self._all = _Sums(usage, lambda shape, queue: [_ANY_POOL])
        self._startable = _Sums(usage, pools.for_shape)

    def in_all(self, queue: str) -> Amounts:
        return self._current(self._all).by_queue.get(queue, {}).get(_ANY_POOL, {})

    def startable(self, queue: str) -> Mapping[str, Amounts]:
        """By pool. Pods that room would not start must not take a share from other queues."""
        return self._current(self._startable).by_queue.get(queue, {})

    def startable_in(self, pool: str, resource: str) -> Amounts:
        """The same by queue."""
        by_queue = self._current(self._startable).by_queue
        return {q: n for q, pools in by_queue.items() if pool in pools and (n := pools[pool].get(resource))}

    def is_short(self) -> bool:
        """Whether there is less room than the pending pods ask for, in the cluster or in some pool."""
        usage = self._usage
        wanted = [(usage.in_pool(None), self._current(self._all).confined.get(_ANY_POOL, {}))]
        if len(usage.pool_names) > 1:
            wanted += [
                (usage.in_pool(pool), n) for pool, n in self._current(self._startable).confined.items()
            ]
        return any(
            name in sums.capacity and amount + sums.cluster.used.of(name, CLAIMED) > sums.capacity[name]
            for sums, amounts in wanted
            for name, amount in amounts.items()
        )

    def _current(self, sums: _Sums) -> _Sums:
        self._usage.catch_up()
        for entry, sign in self._jobs.changes():
            self._all.count(entry, sign)
            if entry.is_startable:
                self._startable.count(entry, sign)
        sums.catch_up()
        return sums
