"""What some pods would add to their queue, and what the queues have already, from three points of view."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from app.ledger.counts import tally
from app.ledger.holds import QuotaHold
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.quota.charges import Charge, add, is_device, shared_keys
from app.quota.usage import GRANTED, Usage


class Demand(NamedTuple):
    """It is never changed in place."""

    amounts: Mapping[str, int] = {}
    non_preemptible: Mapping[str, int] = {}
    by_pool: Mapping[str, "Demand"] = {}  # of the pods whose pool is known
    sharers: Mapping[str, int] = {}  # how many of its pods use each shared ResourceClaim, which counts once
    protected: Task | None = None  # one of its pods that are not preemptable
    group: GroupKey | None = None  # of its pods
    joined: Mapping[Charge, int] = {}  # ResourceClaims that others pay for, with how many pods would join

    def plus(
        self, task: Task, charge: Mapping[str, int], pool: str | None, usage: Usage, times: int = 1
    ) -> "Demand":
        kept, by_pool, sharers, joined = self.non_preemptible, self.by_pool, self.sharers, self.joined
        if pool is not None:
            by_pool = {**by_pool, pool: by_pool.get(pool, NO_DEMAND).plus(task, charge, None, usage, times)}
        if keys := shared_keys(task):
            paid = [key for key in keys if sharers.get(key, 0) > (times < 0)]
            charge = usage.dra.without_shared(charge, task, paid)
            sharers = add(dict(sharers), dict.fromkeys(keys, 1), times)
        for each in usage.dra.unpaid(task) if task.shape.dra and task.pod.waiting else ():
            tally(joined := dict(joined), each, times)
        protected = self.protected
        if task.pod.member.preemptable is False and not task.pod.terminating:
            kept, protected = add(dict(kept), charge, times), task
        amounts = add(dict(self.amounts), charge, times)
        return Demand(amounts, kept, by_pool, sharers, protected, task.pod.member.group, joined)

    def with_pod(self, task: Task, usage: Usage, times: int = 1) -> "Demand":
        """For a pod that has no node yet, the least that it can come to."""
        if not task.node:
            return self.plus(task, usage.least_charge(task.shape), None, usage, times)
        return self.plus(task, usage.charge(task), usage.pool_of(task.node), usage, times)

    def beside(self, other: "Demand", times: int = 1) -> "Demand":
        """The amounts of both."""
        pools = dict.fromkeys([*self.by_pool, *other.by_pool])
        by_pool = {pool: self.within(pool).beside(other.within(pool), times) for pool in pools}
        return Demand(add(dict(self.amounts), other.amounts, times), by_pool=by_pool)

    def has_more_devices(self, other: "Demand") -> bool:
        return any(is_device(name) and n > other.amounts.get(name, 0) for name, n in self.amounts.items())

    def within(self, pool: str | None) -> "Demand":
        return self if pool is None else self.by_pool.get(pool, NO_DEMAND)

    def all_in(self, pool: str) -> "Demand":
        return self._replace(by_pool={pool: self._replace(by_pool={})})


NO_DEMAND = Demand()


def demand_of(tasks: Iterable[Task], usage: Usage) -> Demand:
    demand = NO_DEMAND
    for task in tasks:
        demand = demand.with_pod(task, usage)
    return demand


class Used(Protocol):
    """Without the pods that are asked about. A queue counts only its own pods, and no pool means all."""

    @property
    def usage(self) -> Usage: ...

    def committed(self, queue: str, resource: str, pool: str | None) -> int:
        """Counts against its capability."""

    def occupied(self, queue: str | None, resource: str, pool: str | None) -> int:
        """Is not idle, so a hold counts only as far as its room is free. None stands for all queues."""

    def occupied_later(self, queue: str | None, resource: str, pool: str | None) -> int:
        """The same once the leaving pods have gone, and those that they leave for have started."""

    def non_preemptible(self, queue: str, resource: str, pool: str | None) -> int: ...

    def quota_holds(self) -> Sequence[QuotaHold]: ...

    def returned(self, lender: GroupKey | None, resource: str) -> int:
        """What that group had lent to pods which are to make way."""

    def collected(self, resource: str) -> int:
        """The idle room that plans which still wait have for their pods already."""


class Granted(NamedTuple):
    """Claims, and holds in free room. No plan that still waits can take back what was granted."""

    usage: Usage
    queue: str = ""
    own: Demand = NO_DEMAND  # what that queue already has for the pods that are asked about

    def committed(self, queue: str, resource: str, pool: str | None) -> int:
        return self.occupied(queue, resource, pool)

    def occupied(self, queue: str | None, resource: str, pool: str | None) -> int:
        own = self.own.within(pool).amounts.get(resource, 0) if queue in (None, self.queue) else 0
        return self.usage.account(queue, pool).used.of(resource, GRANTED) - own

    def occupied_later(self, queue: str | None, resource: str, pool: str | None) -> int:
        return self.occupied(queue, resource, pool)

    def non_preemptible(self, queue: str, resource: str, pool: str | None) -> int:
        own = self.own.within(pool).non_preemptible.get(resource, 0)
        return self.usage.account(queue, pool).non_preemptible.of(resource, GRANTED) - own

    def quota_holds(self) -> Sequence[QuotaHold]:
        return ()

    def returned(self, lender: GroupKey | None, resource: str) -> int:
        return 0

    def collected(self, resource: str) -> int:
        return 0


class Emptied(NamedTuple):
    """Nothing runs but the pods that are not going to end."""

    usage: Usage
    staying: Mapping[str, Demand]  # by queue

    def committed(self, queue: str, resource: str, pool: str | None) -> int:
        return self.occupied(queue, resource, pool)

    def occupied(self, queue: str | None, resource: str, pool: str | None) -> int:
        return sum(
            d.within(pool).amounts.get(resource, 0)
            for name, d in self.staying.items()
            if queue in (None, name)
        )

    def occupied_later(self, queue: str | None, resource: str, pool: str | None) -> int:
        return self.occupied(queue, resource, pool)

    def non_preemptible(self, queue: str, resource: str, pool: str | None) -> int:
        return self.staying.get(queue, NO_DEMAND).within(pool).non_preemptible.get(resource, 0)

    def quota_holds(self) -> Sequence[QuotaHold]:
        return ()

    def returned(self, lender: GroupKey | None, resource: str) -> int:
        return 0

    def collected(self, resource: str) -> int:
        return 0
