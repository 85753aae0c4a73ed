"""One future: pods end, and the room that they leave is given out much as the planner would give it.

Nothing new arrives, and whoever is evicted does not come back.
"""

from collections import deque
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import chain, islice
from math import inf

from app.planner.forecast.batches import in_batches
from app.planner.forecast.evictions import Evictions
from app.planner.forecast.floor import Floor
from app.planner.forecast.line import Line
from app.planner.forecast.scene import Pods, Seat, Tenant, Traits
from app.planner.search.pauses import Search

_MOST_RESERVATIONS = 4
_NODES_COMPARED, _MOST_NODES = 8, 128  # for victims: beside one for each pod, and in all
_FREE_FOR_VICTIMS = 200  # steps; beyond them, searches for victims get only a part of all
_AT_ONCE = 32  # steps between pauses
_MOMENT = 1e-3
_ENDS, _FALLS_DUE, _WINDOW_ENDS = range(3)

Remaining = Callable[[Traits, float], float]  # of a run of that age


class Play:
    def __init__(self, floor: Floor, line: Line, remaining: Remaining, left_out: int) -> None:
        self._floor, self._scene, self._line, self._remaining = floor.copy(), floor.scene, line, remaining
        self.starts = [inf] * len(floor.scene.waiters)
        self.steps = 0  # each takes some microseconds
        self.is_over = False  # so whoever still waits will wait for ever
        self.has_reserved_in_vain = False
        self._now, self.waiting = 0.0, line.everyone & ~left_out
        self._events: list[tuple[float, int, int]] = []  # when, what, and to which tenant or node
        self._to_offer: deque[int] = deque()
        self._held: dict[int, dict[int, None]] = {}  # the nodes of each reservation
        self._holder: dict[int, int] = {}  # by node
        self._most_reservations = _MOST_RESERVATIONS
        self._has_overdue = False  # some tenant has been
        self._spent_on_victims = 0  # steps
        self._last_tried = 0  # of the nodes, for victims

    def run(self, wanted: int, most_steps: float) -> Search[None]:
        """Until these entries have started."""
        yield from self._begin()
        paused_at = self.steps
        while self.waiting & wanted and self.steps < most_steps and not self.is_over:
            self.steps += 1
            if self._to_offer:
                self._offer(self._to_offer.popleft())
            elif self._events:
                self._now, event, subject = heappop(self._events)
                (self._end, self._fall_due, self._to_offer.append)[event](subject)
            else:
                self._give_up_reservations()
            if self.steps > paused_at + _AT_ONCE:
                paused_at = self.steps
                yield

    def _begin(self) -> Search[None]:
        scene, floor = self._scene, self._floor
        for tenants in in_batches(enumerate(scene.tenants)):
            for number, tenant in tenants:
                self._plan_end(number, tenant)
            self.steps += len(tenants) // 4
            yield
        for number, node in enumerate(scene.nodes):
            if node.window:
                self._at(node.window[1], _WINDOW_ENDS, number)

        def idle(node: int) -> int:
            return floor.idle[node][scene.main_resources[scene.nodes[node].pool]]

        # Reservations go to the first that are offered.
        partly_idle = [node for node in range(len(scene.nodes)) if node in floor.open or idle(node) > 0]
        self._to_offer += sorted(partly_idle, key=idle, reverse=True)

    def _plan_end(self, number: int, tenant: Tenant) -> None:
        traits, age, left = tenant.traits, tenant.age + self._now, tenant.leaves_in
        left = self._remaining(traits, age) if left is None else left
        self._at(self._now + left, _ENDS, number)
        if traits.limit and age + left > traits.limit + _MOMENT:
            self._has_overdue |= age >= traits.limit
            # One that is overdue already has been left alone so far, but a new reservation may yet evict it.
            due_in = traits.limit - age if age < traits.limit else self._scene.reserve_after
            self._at(self._now + due_in + _MOMENT, _FALLS_DUE, number)

    def _at(self, time: float, event: int, subject: int) -> None:
        if time < inf:
            heappush(self._events, (max(time, _MOMENT), event, subject))

    def _fall_due(self, number: int) -> None:
        if tenant := self._floor.tenants[number]:
            self._has_overdue = True
            for seat in tenant.seats:
                self._offer(seat.node, among=self._line.of_queue[tenant.traits.queue])
                self._to_offer.append(seat.node)

    def _end(self, number: int) -> None:
        floor = self._floor
        if (tenant := floor.remove(number)) is None:
            return
        self._to_offer += dict.fromkeys(seat.node for seat in tenant.seats)
        if tenant.traits.queue in floor.caps_of:
            self._offer_freed_quota(tenant.traits.queue)

    def _offer_freed_quota(self, queue: int) -> None:
        """Room elsewhere may have been idle for want of it."""
        floor, line = self._floor, self._line

        def admitted() -> int:
            entries = 0
            for cap in floor.caps_of[queue]:
                entries |= line.under[cap] & ~line.blocked(cap, floor.left[cap])
            return entries & self.waiting

        if entries := admitted():
            for node in list(self._with_room(entries)):
                self._offer(node)
                if not admitted():
                    return

    def _give_up_reservations(self) -> None:
        """Nothing more will end, so their room is not coming."""
        self.is_over, self._most_reservations = not self._held, 0
        for waiter in list(self._held):
            self.has_reserved_in_vain = True
            self._release(waiter)

    # Giving out room.

    def _offer(self, node: int, among: int = -1) -> None:
        """The first in the order may evict for the node, or reserve it. Others get only what is free."""
        floor, line, pool = self._floor, self._line, self._scene.nodes[node].pool
        entries, is_first = among & line.suited[node] & self._allowed(node), True
        while (waiter := self._first(entries & self.waiting, pool)) is not None:
            self.steps += 1
            if self._start(waiter, node) or (is_first and self._evict_for(waiter, node)):
                continue
            holder = self._holder.get(node)
            if waiter == holder or (is_first and holder is None and self._reserve(waiter, node)):
                entries &= self._backfill(node) & ~line.entries_of(waiter)
            else:
                held_for = 0 if holder is None else line.entries_of(holder)
                entries &= ~line.like(waiter) | held_for
            holder = self._holder.get(node)
            entries &= floor.open.get(node, 0) | (0 if holder is None else line.entries_of(holder))
            is_first = False

    def _allowed(self, node: int) -> int:
        window = self._scene.nodes[node].window
        return self._line.allowed(window, self._now) if window else self._line.everyone

    def _first(self, entries: int, pool: int) -> int | None:
        floor, line = self._floor, self._line
        for place, (_, _, queue) in enumerate(floor.turns[pool] if entries else ()):
            found = entries & line.of_queue[queue]
            if found and queue in floor.caps_of:
                self.steps += 1
                found &= ~floor.blocked(queue, pool)
            if found:
                self.steps += place // 16
                return line.first(found)
        return None

    def _start(self, number: int, node: int) -> bool:
        floor, waiter = self._floor, self._scene.waiters[number]
        if (waiter.was_refused and not self._now) or (seats := self._seats_for(number, node)) is None:
            return False
        self.starts[number] = self._now
        self.waiting &= ~self._line.entries_of(number)
        tenant = Tenant(waiter.traits, seats, -self._now)
        self._plan_end(floor.admit(tenant), tenant)
        if number in self._held:
            self._release(number)
        return True

    def _seats_for(self, number: int, node: int) -> list[Seat] | None:
        """It takes them, if there are enough."""
        floor, waiter, seats = self._floor, self._scene.waiters[number], list[Seat]()
        if not floor.open:
            return None
        for entry, pods in enumerate(waiter.pods, self._line.first_entry[number]):
            bit, wanted = 1 << entry, len(seats) + pods.number
            if pods.number > 1 and not self._has_enough_in_all(bit, pods):
                break
            for each in chain([node], self._other_nodes(number, bit)):
                while len(seats) < wanted and floor.open.get(each, 0) & bit:
                    seats.append(floor.take(each, pods.need))
                if len(seats) == wanted:
                    break
            self.steps += len(seats) // 2
            if len(seats) < wanted:
                break
        else:
            return seats
        for seat in seats:
            floor.free(seat)
        return None

    def _with_room(self, entries: int) -> Iterator[int]:
        """One at a time, since in an empty cluster the first will do."""
        has_room = self._floor.open
        self.steps += len(has_room) // 32
        is_long = len(has_room) > _AT_ONCE
        for node in list(has_room):
            if has_room[node] & entries:
                yield node
            elif is_long and not has_room[node] & self.waiting:  # the pods that it suited have all started
                del has_room[node]

    def _has_enough_in_all(self, bit: int, pods: Pods) -> bool:
        """A gang is tried whenever one of its nodes gains room, so a hopeless try must be cheap."""
        nodes, idle = list(self._with_room(bit)), self._floor.idle
        needs = ((at, need * pods.number) for at, need in enumerate(pods.need.amounts) if need)
        return len(nodes) >= pods.number or all(
            sum([idle[n][at] for n in nodes]) >= need for at, need in needs
        )

    def _other_nodes(self, number: int, bit: int) -> Iterator[int]:
        queue = self._scene.waiters[number].traits.queue
        for node in self._with_room(bit):
            is_blocked = self._floor.blocked(queue, self._scene.nodes[node].pool) & bit
            if self._holder.get(node, number) == number and self._allowed(node) & bit and not is_blocked:
                yield node

    def _evict_for(self, number: int, node: int) -> bool:
        scene, floor, waiter = self._scene, self._floor, self._scene.waiters[number]
        if not waiter.evicts or (waiter.was_refused and not self._now):
            return False
        if self._spent_on_victims > _FREE_FOR_VICTIMS + self.steps // 8:
            return False  # freed room goes to the same queues first, so this only makes it a little later
        pool, bit = scene.nodes[node].pool, 1 << self._line.first_entry[number]
        evictions = Evictions(floor, waiter, pool, self._now)
        looks_afar = evictions.reclaims or waiter.traits.priority > floor.least_priority
        if not (looks_afar or self._has_overdue):
            return False
        nodes = [node, *islice(self._held.get(number, ()), _NODES_COMPARED)]
        if looks_afar:
            nodes += self._next_nodes(min(waiter.pods[0].number + _NODES_COMPARED, _MOST_NODES))
        usable = [
            each
            for each in dict.fromkeys(nodes)
            if scene.nodes[each].pool == pool and self._line.suited[each] & self._allowed(each) & bit
        ]
        cost = sum(len(floor.on_node[each]) for each in usable) // 3
        self.steps, self._spent_on_victims = self.steps + cost, self._spent_on_victims + cost
        if not (victims := evictions.victims(usable)):
            return False
        for tenant in filter(None, map(floor.remove, victims)):
            for seat in tenant.seats:
                self._to_offer.append(seat.node)
                if self._holder.get(seat.node, number) != number:
                    del self._held[self._holder.pop(seat.node)][seat.node]
        return self._start(number, node)

    def _next_nodes(self, number: int) -> list[int]:
        """Each search for victims looks at a few, in turn."""
        first, total = self._last_tried, len(self._scene.nodes)
        self._last_tried = (first + number) % total
        return [(first + step) % total for step in range(min(number, total))]

    # Reservations.

    def _reserve(self, number: int, node: int) -> bool:
        """It keeps a node for each of its pods, and moves to one that has come closer to being free."""
        waiter = self._scene.waiters[number]
        if not waiter.reserves or (number not in self._held and len(self._held) >= self._most_reservations):
            return False
        held = self._held.setdefault(number, {})
        if len(held) >= sum(pods.number for pods in waiter.pods):
            idle, main = self._floor.idle, self._scene.main_resources[self._scene.nodes[node].pool]
            self.steps += len(held) // 32
            worst = min(held, key=lambda each: idle[each][main])
            if idle[worst][main] >= idle[node][main]:
                return False
            del held[worst], self._holder[worst]
            self._to_offer.append(worst)
        held[node], self._holder[node] = None, number
        return True

    def _release(self, number: int) -> None:
        for node in self._held.pop(number):
            del self._holder[node]
            self._to_offer.append(node)

    def _backfill(self, node: int) -> int:
        """Those that need no device of a reserved node, or whose limits end before its tenants' do."""
        scene, tenants = self._scene, self._floor.tenants_on(node).values()
        ends = [tenant.traits.limit - tenant.age for tenant in tenants if tenant.traits.limit]
        in_time = self._line.limits.at_most(max(ends, default=0) - self._now)
        return in_time | self._line.not_asking(scene.main_resources[scene.nodes[node].pool])
