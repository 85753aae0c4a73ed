"""Who is where in one future, and what that leaves of each node, queue and cap."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from operator import add, sub

from app.planner.forecast.batches import in_batches
from app.planner.forecast.line import ROUNDING, Line
from app.planner.forecast.scene import Cap, Need, Scene, Seat, Tenant
from app.planner.search.pauses import Search

_Turn = tuple[tuple[int, ...], float, int]  # a queue's priority, how much it has of its part, and its number


class Floor:
    """A tenant is known by its number. Those of the scene come first."""

    def __init__(self, scene: Scene, line: Line) -> None:
        """`fill` or `copy` must follow."""
        self.scene, self._line = scene, line
        self.idle = [node.idle for node in scene.nodes]
        self._cards = [node.cards for node in scene.nodes]
        self.tenants: list[Tenant | None] = list(scene.tenants)
        self.on_node: list[tuple[int, ...]] = [()] * len(scene.nodes)
        self.open: dict[int, int] = {}  # the nodes that have room, and for which entries
        self.use = [[0] * len(scene.queues) for _ in scene.main_resources]  # by pool and queue
        self.turns: list[list[_Turn]] = []  # by pool, of the queues that have a line
        self.left = {cap: cap.most for cap in scene.caps}
        self.caps_of = defaultdict[int, list[Cap]](list)
        self.least_priority = min(waiter.traits.priority for waiter in scene.waiters)

    def fill(self) -> Search[None]:
        for cap in self.scene.caps:
            for queue in cap.queues:
                self.caps_of[queue].append(cap)
            yield
        for batch in in_batches(enumerate(self.scene.tenants)):
            for number, tenant in batch:
                self._count(tenant, 1)
                self.least_priority = min(self.least_priority, tenant.traits.priority)
                for seat in tenant.seats:
                    self.on_node[seat.node] += (number,)
            yield
        for nodes in in_batches(range(len(self.idle))):
            for node in nodes:
                self._reopen(node)
            yield
        for pool in range(len(self.use)):
            self.turns.append(sorted(self._turn(pool, queue) for queue in self._line.queues))
            yield

    def copy(self) -> "Floor":
        twin = Floor(self.scene, self._line)
        twin.on_node, twin.open, twin.caps_of = self.on_node.copy(), self.open.copy(), self.caps_of
        twin.use, twin.turns = list(map(list, self.use)), list(map(list, self.turns))
        twin.left, twin.least_priority = self.left.copy(), self.least_priority
        return twin

    # Room.

    def take(self, node: int, need: Need) -> Seat:
        """Of shared cards, the fullest that will do."""
        self.idle[node], cards = tuple(map(sub, self.idle[node], need.amounts)), self._cards[node]
        chosen: tuple[int, ...] = ()
        if need.cards and cards:
            fitting = sorted((idle, at) for at, idle in enumerate(cards) if idle + ROUNDING >= need.part)
            chosen = tuple(at for _, at in fitting[: need.cards])
            self._change_cards(node, chosen, -need.part)
        self._reopen(node)
        return Seat(node, need, chosen)

    def free(self, seat: Seat) -> None:
        self.idle[seat.node] = tuple(map(add, self.idle[seat.node], seat.need.amounts))
        if seat.cards:
            self._change_cards(seat.node, seat.cards, seat.need.part)
        self._reopen(seat.node)

    def _change_cards(self, node: int, positions: Iterable[int], change: float) -> None:
        cards = list(self._cards[node])
        for at in positions:
            cards[at] += change
        self._cards[node] = tuple(cards)

    def _reopen(self, node: int) -> None:
        if fitting := self._line.fitting(self._line.suited[node], self.idle[node], self._cards[node]):
            self.open[node] = fitting
        else:
            self.open.pop(node, None)

    # Tenants.

    def admit(self, tenant: Tenant) -> int:
        """It has taken its seats already."""
        number = len(self.tenants)
        self.tenants.append(tenant)
        for seat in tenant.seats:
            self.on_node[seat.node] += (number,)
        self._count(tenant, 1)
        return number

    def remove(self, number: int) -> Tenant | None:
        """None if it has gone already. Its number stays in `on_node`, which is seldom read."""
        if tenant := self.tenants[number]:
            self.tenants[number] = None
            self._count(tenant, -1)
            for seat in tenant.seats:
                self.free(seat)
        return tenant

    def tenants_on(self, node: int) -> dict[int, Tenant]:
        """The oldest first."""
        found = {number: tenant for number in self.on_node[node] if (tenant := self.tenants[number])}
        self.on_node[node] = tuple(found)
        return found

    # Queues.

    def blocked(self, queue: int, pool: int) -> int:
        """The queue's entries, among others, that a cap keeps out of the pool."""
        blocked = 0
        for cap in self.caps_of.get(queue, ()):
            if cap.pool in (None, pool):
                blocked |= self._line.blocked(cap, self.left[cap])
        return blocked

    def _count(self, tenant: Tenant, sign: int) -> None:
        scene, queue = self.scene, tenant.traits.queue
        caps, has_turn = self.caps_of.get(queue, ()), self.turns and queue in self._line.queues
        for seat in tenant.seats:
            pool, amounts = scene.nodes[seat.node].pool, seat.need.amounts
            if amount := amounts[scene.main_resources[pool]]:
                if has_turn:
                    del self.turns[pool][bisect_left(self.turns[pool], self._turn(pool, queue))]
                self.use[pool][queue] += sign * amount
                if has_turn:
                    insort(self.turns[pool], self._turn(pool, queue))
            for cap in caps:
                if cap.resource is not None and cap.pool in (None, pool):
                    self.left[cap] -= sign * amounts[cap.resource]
        if tenant.traits.is_group:
            for cap in caps:
                self.left[cap] -= sign * (cap.resource is None)

    def _turn(self, pool: int, queue: int) -> _Turn:
        priority, entitlements, *_ = self.scene.queues[queue]
        return priority, (self.use[pool][queue] + 1) / max(entitlements.get(pool, 0), 1), queue
