"""Makes a scene of the view. It pauses often, so the cluster may move on a little meanwhile."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from app.ledger.holds import HoldKind
from app.ledger.queue_tree import CLUSTER
from app.ledger.records import Offer, Task
from app.model.quantity import CPU
from app.model.queue import DEFAULT_POOL
from app.planner.forecast.scene import (
    Cap,
    Need,
    Node,
    Pods,
    Queue,
    Scene,
    Seat,
    Tenant,
    Traits,
    Vector,
    Waiter,
)
from app.planner.forecast.suitable import Kind, Site, suitable
from app.planner.forecast.waiting import Entry
from app.planner.policy.disruption import may_evict
from app.planner.policy.harm import expected_wait
from app.planner.search.pauses import Search
from app.planner.view import View
from app.quota.charges import UNIT, Amounts, add, capacity_of, is_device, least_devices
from app.quota.usage import model_of
from app.quota.used import demand_of

_UNCOUNTED = 2**100  # of a resource that the node has no total for. `suitable` has said who may go there


class Capture:
    def __init__(self, view: View, entries: Sequence[Entry]) -> None:
        self._view, self._ledger, self._usage, self._now = view, view.ledger, view.usage, view.now
        self._tree, self._entries = view.ledger.catalog.tree, entries
        self._sites = [Site(state, state.offer) for state in view.ledger.nodes.values() if state.offer]
        self._queues = {name: number for number, name in enumerate(view.ledger.catalog.queues)}
        self._pools: dict[str, int] = {}
        self._kinds: dict[Kind, int] = {}
        self._resources: dict[str, int] = {}
        self._shares_cards = False  # some waiting pod does
        self._tenants: list[Tenant] = []
        self._gangs: dict[Hashable, list[Seat]] = {}
        # Like things are kept once, so that a large scene is quick to free.
        self._needs: dict[Hashable, Need] = {}
        self._capacities: dict[Hashable, Vector] = {}
        self._traits: dict[Traits, Traits] = {}
        self.unjudged: set[int] = set()  # the entries that have too unusual rules for nodes

    def scene(self) -> Search[Scene]:
        counts = []
        for entry in self._entries:
            groups = self._tree.inherited(entry.job.queue).node_groups
            kinds = (self._kinds.setdefault(Kind(t.shape, groups), len(self._kinds)) for t in entry.tasks)
            counts.append(tuple(Counter(kinds).items()) if len(entry.tasks) > 1 else ((next(kinds), 1),))
            yield
        suits, examples, unjudged = yield from suitable(list(self._kinds), self._sites)
        self.unjudged = {
            at for at, kinds in enumerate(counts) if unjudged and any(k in unjudged for k, _ in kinds)
        }
        needs = yield from self._needs_of_kinds(examples)
        waiters, alike = [], dict[Waiter, Waiter]()
        for entry, kinds_of_entry in zip(self._entries, counts, strict=True):
            waiter = self._waiter(entry, [Pods(kind, needs[kind], number) for kind, number in kinds_of_entry])
            waiters.append(alike.setdefault(waiter, waiter))
            yield
        nodes = []
        for number, site in enumerate(self._sites):
            nodes.append(self._node(number, site, suits[number]))
            yield
        main = [self._main_resource(pool) for pool in self._pools]
        queues = yield from self._all_queues(main)
        return Scene(
            nodes,
            self._tenants,
            waiters,
            [entry.waited for entry in self._entries],
            queues,
            [self._resources[name] for name in main],
            (yield from self._caps()),
            self._view.settings.reserve_after,
        )

    def discard(self) -> Search[None]:
        """To free all of a large scene at once would stall the verbs."""
        while self._tenants:
            del self._tenants[-1024:]
            yield

    # Waiting pods.

    def _needs_of_kinds(self, examples: Mapping[int, Offer]) -> Search[list[Need]]:
        """A part of a card is sized on one of the nodes that the pod could use."""
        sized = []
        for (shape, _), kind in self._kinds.items():
            offer = examples.get(kind)
            model, inventory = (model_of(offer), offer.inventory) if offer else (None, None)
            charge = self._usage.estimates(shape).get(model) or self._usage.least_charge(shape)
            cards, part = 0, 0.0
            if (
                model
                and inventory
                and not inventory.kubelet_picks
                and (ask := shape.wish.ask_in(model.dialect))
            ):
                cards = max((need.cards for need in ask.needs), default=0)
                part = min(least_devices(shape, model.dialect, model.card) / max(cards, 1), 1)
            sized.append((charge, cards, part))
            yield
        names = sorted({CPU, *(name for charge, _, _ in sized for name in charge)}, key=_devices_first)
        self._resources = {name: at for at, name in enumerate(names)}
        self._shares_cards = any(cards for _, cards, _ in sized)
        return [Need(self._vector(charge), cards, part) for charge, cards, part in sized]

    def _waiter(self, entry: Entry, pods: list[Pods]) -> Waiter:
        view, task, windows = self._view, entry.tasks[0], self._ledger.windows
        is_gated, clearance = bool(task.pod.waiting and task.pod.waiting.gated), 0.0
        if node := next(iter(windows.by_node), None):  # it is the same for every window
            clearance = windows.by_node[node].start - min(windows.closes_at(t, node) for t in entry.tasks)
        return Waiter(
            self._traits_of(task, entry.job.queue, entry.job.priority),
            tuple(sorted(pods, key=lambda each: each.need, reverse=True)),
            reserves=len(entry.tasks) > 1 or self._usage.devices(task) > 1,
            evicts=may_evict(view, entry.job) if entry.job.pending else False,
            was_refused=(entry.is_asked_about and not is_gated) or view.feedback.is_unschedulable(task),
            clearance=clearance,
        )

    def _traits_of(self, task: Task, queue: str, priority: int) -> Traits:
        ledger, pod = self._ledger, task.pod
        limit = ledger.jobs.limit_of(task)
        is_protected = pod.member.is_protected or self._tree.inherited(queue).min_runtime
        traits = Traits(
            self._queues.setdefault(queue, len(self._queues)),
            priority,
            0 if limit and ledger.time_limits.was_ended(task) else limit,
            pod.is_service,
            bool(is_protected or (ledger.catalog.has_budgets and ledger.catalog.budgets_of(pod))),
            pod.member.group is not None and (task.node != "" or not ledger.jobs.of(task).placed),
        )
        return self._traits.setdefault(traits, traits)

    # Nodes, and the pods on them.

    def _node(self, number: int, site: Site, suits: frozenset[int]) -> Node:
        state, offer = site
        inventory = offer.inventory
        is_shared = self._shares_cards and inventory and not inventory.kubelet_picks
        cards = [float(card.usable) for card in inventory.cards] if inventory and is_shared else []
        taken, alone = list[Vector](), dict[Seat, tuple[Seat]]()
        held = [hold.task for hold in state.holds.values() if hold.kind is not HoldKind.RESERVATION]
        for task in (*state.claims.values(), *held):
            if self._ledger.jobs.is_filler(task):
                continue
            seat = self._seat(number, offer, task, has_cards=bool(cards))
            taken.append(seat.need.amounts)
            for at in seat.cards:
                cards[at] -= seat.need.part
            self._add_tenant(task, alone.setdefault(seat, (seat,)))
        idle = tuple(have - sum(used) for have, *used in zip(self._capacity(site), *taken, strict=True))
        pool = self._pools.setdefault(self._usage.pool_of(state.name) or DEFAULT_POOL, len(self._pools))
        window = self._ledger.windows.by_node.get(state.name)
        return Node(
            pool, idle, tuple(cards), suits, window and (window.start - self._now, window.end - self._now)
        )

    def _capacity(self, site: Site) -> Vector:
        state, offer = site
        key = state.empty.signature if state.offer is offer and not offer.stock else state.name
        if key not in self._capacities:
            capacity = capacity_of(offer)
            self._capacities[key] = tuple(capacity.get(name, _UNCOUNTED) for name in self._resources)
        return self._capacities[key]

    def _seat(self, node: int, offer: Offer, task: Task, *, has_cards: bool) -> Seat:
        charge, inventory, cards = self._usage.charge(task), offer.inventory, tuple[int, ...]()
        if has_cards and inventory and task.allocation:
            positions = (inventory.position(grant.card) for grant in task.allocation.grants or ())
            cards = tuple({at for at in positions if at is not None})
        key = (charge, len(cards), inventory.cards[cards[0]].memory if inventory and cards else 0)
        if (need := self._needs.get(key)) is None:
            part = self._usage.devices(task) / len(cards) if cards else 0
            need = self._needs[key] = Need(self._vector(charge), len(cards), part)
        return Seat(node, need, cards)

    def _add_tenant(self, task: Task, seats: Sequence[Seat]) -> None:
        """Pods that stay for good, and that nobody may evict, only make their node smaller."""
        ledger, jobs, pod = self._ledger, self._ledger.jobs, task.pod
        is_leaving = pod.uid in ledger.leaving
        if not is_leaving and (pod.terminating or not jobs.is_ours(task)):
            return
        job = jobs.by_key.get(pod.member.group) if pod.member.group and not is_leaving else None
        if job and job in self._gangs:
            self._gangs[job] += seats
            return
        if job and job.is_gang:
            seats = self._gangs[job] = list(seats)
        traits = self._traits_of(task, jobs.queue_of(task), jobs.priority_of(task))
        age = 0 if pod.waiting else max(self._now - pod.started, 0)
        self._tenants.append(
            Tenant(traits, seats, age, expected_wait(self._view, task) if is_leaving else None)
        )

    def _vector(self, amounts: Mapping[str, int]) -> Vector:
        return tuple(amounts.get(name, 0) for name in self._resources)

    # Queues.

    def _main_resource(self, pool: str) -> str:
        """Of a card's several resources, its count is the least."""
        capacity = self._usage.in_pool(pool).capacity
        devices = [name for name in self._resources if is_device(name) and capacity.get(name)]
        return min(devices, key=capacity.__getitem__, default=CPU)

    def _all_queues(self, main: Sequence[str]) -> Search[list[Queue]]:
        view, tree, queues = self._view, self._tree, []
        shares = view.shares.fair_shares()
        for entry in (entry for entry in self._entries if entry.is_asked_about):
            shares = view.shares.if_asked(entry.job.queue, demand_of(entry.tasks, self._usage).amounts)
        for name in self._queues:
            path = tree.path(name)
            dues = (shares.due(path[-1], pool, main[number]) for pool, number in self._pools.items())
            priorities = [-tree.queue(branch).priority for branch in path]
            queues.append(
                Queue(
                    (*priorities, *[0] * (tree.depth - len(path))),
                    {pool: due.entitlement for pool, due in enumerate(dues)},
                    all(
                        each.is_reclaimable(view.settings.reclaim_from_volcano) for each in tree.lineage(name)
                    ),
                    tuple(view.past.ended(name)),
                )
            )
            yield
        return queues

    def _caps(self) -> Search[list[Cap]]:
        caps = list(self._for_guarantees())
        for name in self._queues:
            queue = self._tree.queue(name)
            members = frozenset(
                self._queues[each] for each in self._tree.members(name) if each in self._queues
            )
            for pool in (None, *filter(self._pools.__contains__, queue.pools)):
                capability = queue.allotment(pool).capability
                caps += self._caps_on(members, pool, {each: n * UNIT for each, n in capability.items()})
            if queue.most_groups is not None:
                caps.append(Cap(members, None, None, queue.most_groups))
            yield
        return caps

    def _for_guarantees(self) -> Iterator[Cap]:
        """Queues without a guarantee may have only what the guarantees leave."""
        tree = self._tree
        guaranteed = tree.guaranteed.get(CLUSTER, ())
        if not guaranteed:
            return
        for pool in (None, *self._pools):
            kept, others = Amounts(), dict(self._queues)
            for branch in guaranteed:
                add(kept, guarantee := tree.guarantee(branch, pool), UNIT)
                if guarantee:
                    for member in tree.members(branch):
                        others.pop(member, None)
            capacity = self._usage.in_pool(pool).capacity
            left = {name: capacity.get(name, 0) - amount for name, amount in kept.items()}
            yield from self._caps_on(frozenset(others.values()), pool, left)

    def _caps_on(self, queues: frozenset[int], pool: str | None, most: Mapping[str, int]) -> Iterator[Cap]:
        for name in filter(self._resources.__contains__, most):
            yield Cap(queues, None if pool is None else self._pools[pool], self._resources[name], most[name])


def _devices_first(resource: str) -> tuple[bool, str]:
    return not is_device(resource), resource
