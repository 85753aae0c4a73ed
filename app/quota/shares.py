"""What each queue is due: a weighted split of the cluster, resource by resource."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from app.ledger.ledger import Ledger
from app.ledger.records import Shape
from app.model.quantity import PODS
from app.model.queue import Queue
from app.quota.admission import Admission
from app.quota.charges import MILLI, Amounts, add
from app.quota.usage import CLAIMED, LASTING, Standing, Usage


class Claimant(NamedTuple):
    weight: int
    floor: float
    ceiling: float


def split(total: float, claimants: Sequence[Claimant]) -> list[int]:
    """Each gets its weight times one common level, within its floor and ceiling."""
    floors = sum(c.floor for c in claimants)
    if floors >= total:
        return [int(c.floor * max(total, 0) / floors) if c.floor else 0 for c in claimants]
    rising = [c for c in claimants if c.ceiling > c.floor]
    turns = sorted(
        [(c.floor / c.weight, c.weight) for c in rising] + [(c.ceiling / c.weight, -c.weight) for c in rising]
    )
    level, slope, left = 0.0, 0, total - floors
    for at, change in turns:
        if slope and (at - level) * slope >= left:
            level += left / slope
            break
        left -= (at - level) * slope if slope else 0
        level, slope = at, slope + change
    return [int(max(c.floor, min(c.ceiling, c.weight * level * (1 + 1e-14)))) for c in claimants]


class FairShares(NamedTuple):
    by_queue: dict[str, Amounts]
    contended: frozenset[str]  # the resources of which the queues want more than there is
    above: tuple[str, ...] = ()  # the queues that have more than their share of one of those

    def is_within(self, queue: str, used: Mapping[str, int], more: Mapping[str, int]) -> bool:
        """Whether a queue that uses this much keeps to its share with `more`."""
        share = self.by_queue[queue]
        return all(used.get(name, 0) + more[name] <= share[name] for name in more if name in self.contended)

    def has_its_share(self, queue: str, used: Mapping[str, int], resources: Iterable[str]) -> bool:
        """Of any of these that is contended."""
        share = self.by_queue[queue]
        return any(0 < used.get(name, 0) >= share[name] for name in resources if name in self.contended)


class Shares:
    def __init__(
        self, ledger: Ledger, usage: Usage, admission: Admission, fits_ever: Callable[[Shape], bool]
    ) -> None:
        self._ledger, self._usage, self._admission, self._fits_ever = ledger, usage, admission, fits_ever
        self._wanted: dict[str, tuple[object, Amounts]] = {}
        self._waiting: dict[str, tuple[object, Amounts]] = {}
        self._last: tuple[object, FairShares] | None = None

    def waiting(self, queue: str) -> Amounts:
        """What the queue's pending pods ask for."""
        jobs = self._ledger.jobs
        if queue not in jobs.lines:
            self._waiting.pop(queue, None)
            return {}
        self._usage.catch_up()
        stamp = (jobs.revisions[queue], self._ledger.offers.position)
        if queue not in self._waiting or self._waiting[queue][0] != stamp:
            self._waiting[queue] = (stamp, self._total(jobs.lines[queue].shapes.items()))
        return self._waiting[queue][1]

    def is_short(self) -> bool:
        """Whether there is less room than the pending pods ask for."""
        wanted: Amounts = {}
        for queue in self._ledger.jobs.lines:
            add(wanted, self.waiting(queue))
        capacity, used = self._usage.capacity, self._usage.cluster.used
        return any(n + used.of(name, CLAIMED) > capacity.get(name, inf) for name, n in wanted.items())

    def fair_shares(self) -> FairShares:
        ledger = self._ledger
        self._usage.catch_up()
        stamp = (ledger.changes.position, ledger.jobs.revision, ledger.catalog.revision)
        if self._last is None or self._last[0] != stamp:
            self._last = (stamp, self._split())
        return self._last[1]

    def _split(self) -> FairShares:
        queues, capacity = list(self._ledger.catalog.queues.values()), self._usage.capacity
        running = (self._usage.accounts[queue.name].used[Standing.RUNNING] for queue in queues)
        demands = [
            add(dict(used), self._startable(queue)) for queue, used in zip(queues, running, strict=True)
        ]
        wanted = {name for amounts in (*demands, *(queue.guarantee for queue in queues)) for name in amounts}
        by_queue: dict[str, Amounts] = {queue.name: {} for queue in queues}
        contended = set()
        for name in sorted(wanted & capacity.keys() - {PODS}):
            claimants = [_claimant(q, name, d.get(name, 0)) for q, d in zip(queues, demands, strict=True)]
            if sum(max(c.floor, c.ceiling) for c in claimants) > capacity[name]:
                contended.add(name)
                amounts = split(capacity[name], claimants)
            else:
                amounts = [int(max(c.floor, c.ceiling)) for c in claimants]
            for share, amount in zip(by_queue.values(), amounts, strict=True):
                share[name] = amount
        shares, accounts = FairShares(by_queue, frozenset(contended)), self._usage.accounts
        above = (q for q in sorted(by_queue) if not shares.is_within(q, {}, accounts[q].used.total(LASTING)))
        return shares._replace(above=tuple(above) if contended else ())

    def _startable(self, queue: Queue) -> Amounts:
        """Pods that room would not start must not take a share from other queues."""
        ledger, admission = self._ledger, self._admission
        if queue.closed or queue.problem or (line := ledger.jobs.lines.get(queue.name)) is None:
            self._wanted.pop(queue.name, None)
            return {}
        groups = ledger.jobs.groups.get(queue.name, {})
        # Whether a group's minResources could ever fit depends on the capacity.
        capacity = tuple(sorted(self._usage.capacity.items())) if groups else ()
        stamp = (
            ledger.jobs.revisions[queue.name],
            ledger.offers.position,
            ledger.levels.revision,
            queue,
            capacity,
        )
        if self._wanted.get(queue.name, (None,))[0] != stamp:
            shapes = line.shapes.copy()
            capped = queue.most_groups is not None
            capped = capped and sum(bool(job.placed) for job in groups.values()) >= (queue.most_groups or 0)
            for job in line.jobs.values() if queue.namespaces is not None or groups else ():
                incomplete = job.is_forming and len(job.pending) < job.missing
                if incomplete or admission.forbidden(job) or (capped and job.is_group and not job.placed):
                    shapes.subtract(job.shapes)
            startable = (
                (shape, count) for shape, count in shapes.items() if count and self._fits_ever(shape)
            )
            self._wanted[queue.name] = (stamp, self._total(startable))
        return self._wanted[queue.name][1]

    def _total(self, counts: Iterable[tuple[Shape, int]]) -> Amounts:
        total: Amounts = {}
        for shape, count in counts:
            add(total, self._usage.least_charge(shape), count)
        return total


def share_if_all_busy(usage: Usage, queue: Queue, resources: Iterable[str]) -> Amounts:
    queues, capacity = usage.catalog.queues, usage.capacity
    if queue.name not in queues:  # it was deleted during a search
        return {}
    place = list(queues).index(queue.name)
    return {
        name: split(capacity[name], [_claimant(q, name, capacity[name]) for q in queues.values()])[place]
        for name in resources
        if name in capacity and name != PODS
    }


def fullness(used: Mapping[str, int], whole: Mapping[str, int]) -> float:
    """The largest part that is used of any resource: a queue's of its share, or a job's of the cluster."""
    return max(
        [n / max(whole[name], 1) for name, n in used.items() if name in whole and name != PODS], default=0
    )


def _claimant(queue: Queue, resource: str, demand: float) -> Claimant:
    capability = queue.capability.get(resource, inf) * MILLI
    return Claimant(
        queue.weight, min(queue.guarantee.get(resource, 0) * MILLI, capability), min(demand, capability)
    )
