"""Whom a waiting workload evicts in the model: lower priorities, overdue jobs and other queues' excess."""

from collections.abc import Iterable
from operator import add

from app.planner.forecast.floor import Floor
from app.planner.forecast.scene import Tenant, Vector, Waiter


class Evictions:
    """Good for one try."""

    def __init__(self, floor: Floor, waiter: Waiter, pool: int, now: float) -> None:
        self._floor, self._scene, self._waiter = floor, floor.scene, waiter
        self._pool, self._now, self._main = pool, now, floor.scene.main_resources[pool]
        wanted = sum(pods.need.amounts[self._main] * pods.number for pods in waiter.pods)
        self.reclaims = wanted > 0 and self._excess(waiter.traits.queue) + wanted <= 0

    def victims(self, nodes: Iterable[int]) -> list[int]:
        """Those that leave room for all of its largest pods, or none."""
        _, need, missing = self._waiter.pods[0]
        chosen: dict[int, Tenant] = {}
        for node in nodes:
            idle, taken = self._floor.idle[node], dict[int, Tenant]()
            places = _places(idle, need.amounts)
            for number, tenant in self._floor.tenants_on(node).items():
                if places < missing and (number in chosen or self._may_take(tenant, chosen | taken)):
                    taken[number] = tenant
                    for seat in (seat for seat in tenant.seats if seat.node == node):
                        idle = tuple(map(add, idle, seat.need.amounts))
                    if _places(idle, need.amounts) > places:
                        places, chosen = _places(idle, need.amounts), chosen | taken
            if (missing := missing - places) <= 0:
                return list(chosen)
        return []

    def _may_take(self, tenant: Tenant, beside: dict[int, Tenant]) -> bool:
        ours, theirs = self._waiter.traits, tenant.traits
        if theirs.is_protected or theirs.priority > ours.priority:
            return False
        is_overdue = 0 < theirs.limit <= tenant.age + self._now
        if theirs.queue == ours.queue:
            return is_overdue or theirs.priority < ours.priority
        if is_overdue and self._waiter.reserves:
            return True
        if not (self.reclaims and self._scene.queues[theirs.queue].is_reclaimable):
            return False
        seats = (
            seat for other in beside.values() if other.traits.queue == theirs.queue for seat in other.seats
        )
        return self._excess(theirs.queue) > sum(seat.need.amounts[self._main] for seat in seats)

    def _excess(self, queue: int) -> int:
        return self._floor.use[self._pool][queue] - self._scene.queues[queue].entitlements.get(self._pool, 0)


def _places(idle: Vector, need: Vector) -> int:
    return max(min((have // amount for have, amount in zip(idle, need, strict=True) if amount), default=1), 0)
