"""What each queue is due: a weighted split of the cluster, resource by resource."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from app.ledger.charges import MILLI, Amounts, add
from app.ledger.ledger import Ledger
from app.ledger.records import Shape
from app.ledger.usage import Usage
from app.model.quantity import PODS
from app.model.queue import Queue
from app.placement.verdicts import Verdicts
from app.policy.batch.admission import Admission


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


class Dues(NamedTuple):
    by_queue: dict[str, Amounts]
    contended: frozenset[str]  # the resources of which the queues want more than there is


class Shares:
    def __init__(self, ledger: Ledger, usage: Usage, admission: Admission, verdicts: Verdicts) -> None:
        self._ledger, self._usage, self._admission, self._verdicts = ledger, usage, admission, verdicts
        self._wanted: dict[str, tuple[object, Amounts]] = {}
        self._could_run = lru_cache(maxsize=20_000)(self._fits_some_empty_node)
        self._waiting: dict[str, tuple[tuple[int, int], Amounts]] = {}

    def waiting(self, queue: str) -> Amounts:
        """What the queue's pending pods ask for."""
        jobs = self._ledger.jobs
        if queue not in jobs.lines:
            self._waiting.pop(queue, None)
            return {}
        stamp = (jobs.revisions[queue], self._usage.offers_seen)
        if queue not in self._waiting or self._waiting[queue][0] != stamp:
            total: Amounts = {}
            for shape, count in jobs.lines[queue].shapes.items():
                add(total, self._usage.least_charge(shape), count)
            self._waiting[queue] = (stamp, total)
        return self._waiting[queue][1]

    def is_short(self) -> bool:
        """Whether there is less room than the pending pods ask for."""
        self._usage.catch_up()
        wanted: Amounts = {}
        for queue in self._ledger.jobs.lines:
            add(wanted, self.waiting(queue))
        capacity, claimed = self._usage.capacity, self._usage.claimed
        return any(n + claimed.get(name, 0) > capacity.get(name, inf) for name, n in wanted.items())

    def dues(self) -> Dues:
        self._usage.catch_up()
        queues = list(self._ledger.catalog.queues.values())
        demands = [self._demand(queue) for queue in queues]
        by_queue: dict[str, Amounts] = {queue.name: {} for queue in queues}
        contended = set()
        for name in {name for amounts in (*demands, *(q.guarantee for q in queues)) for name in amounts} - {
            PODS
        }:
            if name not in self._usage.capacity:
                continue
            claimants = [_claimant(q, name, d.get(name, 0)) for q, d in zip(queues, demands, strict=True)]
            if sum(max(c.floor, c.ceiling) for c in claimants) > self._usage.capacity[name]:
                contended.add(name)
                amounts = split(self._usage.capacity[name], claimants)
            else:
                amounts = [int(max(c.floor, c.ceiling)) for c in claimants]
            for due, amount in zip(by_queue.values(), amounts, strict=True):
                due[name] = amount
        return Dues(by_queue, frozenset(contended))

    def due_if_all_busy(self, queue: Queue, resources: Iterable[str]) -> Amounts:
        queues, capacity = list(self._ledger.catalog.queues.values()), self._usage.capacity
        return {
            name: split(capacity[name], [_claimant(q, name, capacity[name]) for q in queues])[
                queues.index(queue)
            ]
            for name in resources
            if name in capacity and name != PODS
        }

    def _demand(self, queue: Queue) -> Amounts:
        account = self._usage.accounts[queue.name]
        demand = add(dict(account.claimed), account.leaving, -1)
        return add(demand, self._startable(queue))

    def _startable(self, queue: Queue) -> Amounts:
        """Pods that room would not start must not take a share from other queues."""
        jobs, usage = self._ledger.jobs, self._usage
        if queue.closed or queue.problem or (line := jobs.lines.get(queue.name)) is None:
            self._wanted.pop(queue.name, None)
            return {}
        stamp = (jobs.revisions[queue.name], usage.offers_seen, queue)
        if self._wanted.get(queue.name, (None,))[0] != stamp:
            shapes = line.shapes.copy()
            for job in (
                line.jobs.values() if queue.namespaces is not None or jobs.groups.get(queue.name) else ()
            ):
                if self._admission.refusal(job, inf) or job.lacks(job.pending.values())[0]:
                    shapes.subtract(task.shape for task in job.pending.values())
            total: Amounts = {}
            for shape, count in shapes.items():
                if count and self._could_run(shape, usage.offers_seen):
                    add(total, usage.least_charge(shape), count)
            self._wanted[queue.name] = (stamp, total)
        return self._wanted[queue.name][1]

    def _fits_some_empty_node(self, shape: Shape, _offers_seen: int) -> bool:
        sheet = self._verdicts.of(shape)
        return bool(sheet.passing or sheet.failed)


def fullness(used: Mapping[str, int], whole: Mapping[str, int]) -> float:
    """The largest part that is used of any resource: a queue's of its due, or a job's of the cluster."""
    return max(
        [n / max(whole[name], 1) for name, n in used.items() if name in whole and name != PODS], default=0
    )


def _claimant(queue: Queue, resource: str, demand: float) -> Claimant:
    capability = queue.capability.get(resource, inf) * MILLI
    return Claimant(
        queue.weight, min(queue.guarantee.get(resource, 0) * MILLI, capability), min(demand, capability)
    )
