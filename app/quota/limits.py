"""The amounts that a queue may not pass, however much room the nodes have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from app.ledger.holds import QuotaHold
from app.ledger.records import Task
from app.model.queue import Queue
from app.placement.refusal import Reason, Refusal
from app.quota.charges import MILLI, Amounts, add, spell
from app.quota.shares import share_if_all_busy
from app.quota.usage import GRANTED, Model, Usage


class Demand(NamedTuple):
    """What some pods add to their queue. It is never changed in place."""

    amounts: Mapping[str, int] = {}
    non_preemptible: Mapping[str, int] = {}

    def plus(self, task: Task, charge: Mapping[str, int], times: int = 1) -> "Demand":
        amounts = add(dict(self.amounts), charge, times)
        if task.pod.member.preemptable is False and not task.pod.terminating:
            return Demand(amounts, add(dict(self.non_preemptible), charge, times))
        return Demand(amounts, self.non_preemptible)


NO_DEMAND = Demand()


def demand_of(tasks: Iterable[Task], usage: Usage) -> Demand:
    """For a pod that has no node yet, the least that it can come to."""
    demand = NO_DEMAND
    for task in tasks:
        demand = demand.plus(task, usage.charge(task) if task.node else usage.least_charge(task.shape))
    return demand


class Used(Protocol):
    """What the queues have, from one point of view, without the pods that are asked about."""

    @property
    def usage(self) -> Usage: ...

    def committed(self, queue: str, resource: str) -> int:
        """Counts against its capability."""

    def occupied(self, queue: str | None, resource: str) -> int:
        """Is not idle, so a hold counts only as far as its room is free. None stands for all queues."""

    def non_preemptible(self, queue: str, resource: str) -> int: ...

    def quota_holds(self, queue: str) -> Sequence[QuotaHold]: ...


class Granted(NamedTuple):
    """Claims, and holds in free room. No plan that still waits can take back what was granted."""

    usage: Usage
    queue: str = ""
    own: Demand = NO_DEMAND  # what that queue already has for the pods that are asked about

    def committed(self, queue: str, resource: str) -> int:
        return self.occupied(queue, resource)

    def occupied(self, queue: str | None, resource: str) -> int:
        account = self.usage.cluster if queue is None else self.usage.accounts[queue]
        own = self.own.amounts.get(resource, 0) if queue in (None, self.queue) else 0
        return account.used.of(resource, GRANTED) - own

    def non_preemptible(self, queue: str, resource: str) -> int:
        own = self.own.non_preemptible.get(resource, 0)
        return self.usage.accounts[queue].non_preemptible.of(resource, GRANTED) - own

    def quota_holds(self, queue: str) -> Sequence[QuotaHold]:
        return ()


class Emptied(NamedTuple):
    """Nothing runs but the pods that are not going to end."""

    usage: Usage
    staying: Mapping[str, Demand]  # by queue

    def committed(self, queue: str, resource: str) -> int:
        return self.occupied(queue, resource)

    def occupied(self, queue: str | None, resource: str) -> int:
        return sum(d.amounts.get(resource, 0) for name, d in self.staying.items() if queue in (None, name))

    def non_preemptible(self, queue: str, resource: str) -> int:
        return self.staying.get(queue, NO_DEMAND).non_preemptible.get(resource, 0)

    def quota_holds(self, queue: str) -> Sequence[QuotaHold]:
        return ()


def over_quota(used: Used, queue: Queue, more: Demand) -> Refusal | None:
    """Why the queue may not take on `more`. Being over in a resource that it does not ask for is no cause."""
    if not _has_limits(used, queue, bool(more.non_preemptible)):
        return None
    used.usage.catch_up()
    held: Amounts = {}
    for hold in used.quota_holds(queue.name):
        add(held, hold.amounts)
    for resource, amount in more.amounts.items():
        total, limit = used.committed(queue.name, resource) + amount, queue.capability.get(resource)
        if limit is not None and total + held.get(resource, 0) > limit * MILLI:
            numbers = f"{spell(resource, limit * MILLI)} {resource}, and this needs {spell(resource, amount)}"
            return Refusal(Reason.OVER_CAPABILITY, f"queue {queue.name} may use {numbers}", resource)
        if _takes_a_guarantee(used, queue, resource, amount):
            return Refusal(Reason.GUARANTEED, resource, resource)
        # A group's minResources can be more than its pods ask for, and only the cluster's size may limit it.
        if resource in held:
            taken = used.occupied(queue.name, resource) + amount + held[resource]
            if taken > used.usage.capacity.get(resource, 0):
                return Refusal(Reason.QUOTA_HELD, resource, resource)
    return _borrows_for_good(used, queue, more)


def over_quota_by_model(
    used: Used, queue: Queue, task: Task, beside: Demand
) -> dict[Model | None, Refusal | None]:
    """For one more pod, since a percentage comes to more on a larger card. Empty if no limit is met."""
    if not _has_limits(used, queue, task.pod.member.preemptable is False):
        return {}
    used.usage.catch_up()
    charges = used.usage.estimates(task.shape)
    refusals = {
        model: over_quota(used, queue, beside.plus(task, charge)) for model, charge in charges.items()
    }
    return refusals if any(refusals.values()) else {}


def _has_limits(used: Used, queue: Queue, non_preemptible: bool) -> bool:
    catalog = used.usage.catalog
    if queue.capability or catalog.guaranteed or (non_preemptible and len(catalog.queues) > 1):
        return True
    return any(hold.amounts for hold in used.quota_holds(queue.name))


def _takes_a_guarantee(used: Used, queue: Queue, resource: str, amount: int) -> bool:
    others = (q for q in used.usage.catalog.guaranteed if q.name != queue.name and resource in q.guarantee)
    kept = sum(max(q.guarantee[resource] * MILLI - used.occupied(q.name, resource), 0) for q in others)
    if not kept or used.occupied(queue.name, resource) + amount <= queue.guarantee.get(resource, 0) * MILLI:
        return False
    return used.occupied(None, resource) + amount + kept > used.usage.capacity.get(resource, 0)


def _borrows_for_good(used: Used, queue: Queue, more: Demand) -> Refusal | None:
    """What cannot be taken back must not be borrowed."""
    if not more.non_preemptible or len(used.usage.catalog.queues) == 1:
        return None
    shares = share_if_all_busy(used.usage, queue, more.non_preemptible)
    over = [r for r, n in shares.items() if used.non_preemptible(queue.name, r) + more.non_preemptible[r] > n]
    return Refusal(Reason.OVER_SHARE, max(over, key=lambda name: "/" in name)) if over else None
