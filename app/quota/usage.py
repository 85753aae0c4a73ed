"""What each queue and job uses: sums over the ledger, brought up to date from its log of changed nodes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

from app.devices.cards import Card
from app.dra.slices import DeviceId
from app.dra.stock import Stock
from app.ledger.counts import tally
from app.ledger.holds import HoldKind
from app.ledger.job import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Offer, Shape, Task
from app.model.shared import Frozen
from app.quota.charges import (
    Amounts,
    Charge,
    add,
    capacity_of,
    charge_of,
    devices_of,
    estimate,
    largest_card,
    least_devices,
    shared_keys,
    stranded_by,
)
from app.quota.dra import DraCharges


class Status(IntEnum):
    RUNNING = 0
    LEAVING = 1  # terminating, or being evicted
    READY = 2  # held, in room that is free
    EVICTING = 3  # held on top of its victims
    RESERVED = 4  # held on top of the pods that it waits for
    STUCK = 5  # counts against limits, but does its queue no good


CLAIMED = (Status.RUNNING, Status.LEAVING, Status.STUCK)
GRANTED = (*CLAIMED, Status.READY)
LASTING = (Status.RUNNING, Status.READY, Status.EVICTING)  # what is there once the leaving have gone
STAYING = (*LASTING, Status.STUCK)
EVERYTHING = tuple(Status)

_MOST_SHAPES = 20_000
_WAITING = {HoldKind.PREEMPTOR: Status.EVICTING, HoldKind.RESERVATION: Status.RESERVED}


class Sums(list[Amounts]):
    """Amounts by status."""

    def __init__(self) -> None:
        super().__init__({} for _ in Status)

    def of(self, resource: str, statuses: tuple[Status, ...]) -> int:
        return sum([self[status].get(resource, 0) for status in statuses])

    def total(self, statuses: tuple[Status, ...]) -> Amounts:
        total: Amounts = {}
        for status in statuses:
            add(total, self[status])
        return total


class Model(NamedTuple):
    """Nodes on which a request comes to the same charge."""

    dialect: str
    mode: str
    card: Card


@dataclass
class Tier:
    """A queue's claims of one priority."""

    amounts: Amounts = field(default_factory=dict)
    nodes: dict[str, int] = field(default_factory=dict)


@dataclass
class Account:
    used: Sums = field(default_factory=Sums)
    non_preemptible: Sums = field(default_factory=Sums)
    awaited: Amounts = field(default_factory=dict)  # the part of its holds that other pods still have
    stranded: Amounts = field(default_factory=dict)  # by its lasting pods, as `stranded_by` counts that
    tiers: dict[int, Tier] = field(default_factory=dict)  # only over all pools


@dataclass
class PoolUsage:
    """Of one pool, or of the whole cluster."""

    capacity: Amounts = field(default_factory=dict)  # less what other schedulers' pods take, but for fillers
    offered: Amounts = field(default_factory=dict)  # by how many nodes, whatever their state
    accounts: defaultdict[str, Account] = field(default_factory=lambda: defaultdict(Account))
    cluster: Account = field(default_factory=Account)  # all queues, on the nodes that make up `capacity`
    far: dict[tuple[DeviceId, Charge], int] = field(default_factory=dict)  # with how many nodes reach each

    def count_far(self, stock: Stock, sign: int) -> None:
        """A DRA device that several nodes reach is in the capacity of each, but is there only once."""
        for each in stock.cards.far:
            if self.far.get(each, 0) > (sign < 0):
                add(self.capacity, each[1], -sign)
            tally(self.far, each, sign)


_NO_USAGE = PoolUsage()


class _Entry(NamedTuple):
    task: Task
    queue: str | None
    status: Status
    priority: int
    charge: Charge


@dataclass(slots=True)
class _NodeUsage:
    offer: Offer | None = None
    entries: dict[str, _Entry] = field(default_factory=dict)
    awaited: dict[str, Amounts] = field(default_factory=dict)  # by queue


def model_of(offer: Offer) -> Model | None:
    inventory = offer.inventory
    return Model(inventory.dialect, inventory.mode, largest_card(inventory)) if inventory else None


def _stranded(charge: Charge, offer: Offer | None) -> Amounts:
    return stranded_by(charge, capacity_of(offer)) if offer else {}


class Usage:
    def __init__(self, ledger: Ledger, pool_labels: tuple[str, ...]) -> None:
        self.ledger, self.catalog, self.pool_labels = ledger, ledger.catalog, pool_labels
        self.dra = DraCharges(ledger)
        self._position: int | None = None
        self._stale: set[str] = set()
        self._by_node: dict[str, _NodeUsage] = {}
        self._by_pool: defaultdict[str | None, PoolUsage] = defaultdict(PoolUsage)
        overall = self._by_pool[None]
        self.capacity, self.accounts, self.cluster = overall.capacity, overall.accounts, overall.cluster
        self.pool_names: list[str] = []  # of the nodes that we manage
        self._pool_sizes: dict[str, int] = {}
        self.by_job: dict[JobKey, Amounts] = {}
        self.services = 0  # how many of the queues' pods never end by themselves
        self.without_devices: dict[str, int] = {}  # how many such pods each queue has
        self.filler_nodes: dict[str, int] = {}  # with how many fillers each has
        self._least: dict[Shape, Charge] = {}
        self.models: dict[Model, int] = {}
        # Resources that pods request in other units than queues count in, with how many nodes make it so.
        self.unsummable: Counter[str] = Counter()

    def catch_up(self, most: int | None = None) -> bool:
        """Whether all is current. `most` bounds the nodes that are redone in this call."""
        ledger = self.ledger
        if self._position != ledger.changes.position:
            changed, self._position = ledger.changes.since(self._position), ledger.changes.position
            self._stale.update(ledger.nodes.keys() | self._by_node.keys() if changed is None else changed)
        if ledger.jobs.requeued:
            self._stale |= ledger.jobs.requeued
            ledger.jobs.requeued.clear()
        for _ in range(len(self._stale) if most is None else min(most, len(self._stale))):
            self._redo(self._stale.pop())
        return not self._stale

    def in_pool(self, pool: str | None) -> PoolUsage:
        """None stands for all pools."""
        return self._by_pool.get(pool, _NO_USAGE)

    def account(self, queue: str | None, pool: str | None) -> Account:
        """None stands for all queues."""
        sums = self._by_pool.get(pool, _NO_USAGE)
        return sums.cluster if queue is None else sums.accounts.get(queue, _NO_USAGE.cluster)

    def pool_of(self, node: str) -> str | None:
        state = self.ledger.nodes.get(node)
        return self._pool(state.offer) if state else None

    def takes_pods(self, node: str) -> bool:
        """On any other node, such as one that is cordoned or gone, a pod's end leaves nothing idle."""
        offer = state.offer if (state := self.ledger.nodes.get(node)) else None
        return offer is not None and offer.managed and offer.node.takes_pods

    def queue_of(self, task: Task) -> str | None:
        """None for a pod of no queue, and for one that is stuck on a node that cannot be reached."""
        ledger = self.ledger
        if task.pod.terminating and ledger.is_written_off(task):
            return None
        return ledger.jobs.payer_of(task)

    def status(self, uid: str) -> Status:
        if hold := self.ledger.holds.get(uid):
            return _WAITING.get(hold.kind, Status.READY)
        if uid in self.ledger.leaving:
            return Status.LEAVING
        return Status.STUCK if uid in self.ledger.stuck else Status.RUNNING

    def charge(self, task: Task) -> Charge:
        """Of a pod that has a node."""
        state, on_node = self.ledger.nodes.get(task.node), self._by_node.get(task.node)
        known = (
            on_node.entries.get(task.pod.uid) if on_node and state and on_node.offer is state.offer else None
        )
        if known and known.task is task and not shared_keys(task):
            return known.charge
        task = task.as_charged()
        charge = charge_of(task, state.offer.inventory if state and state.offer else None)
        return self.dra.plus_devices(charge, task)

    def devices(self, task: Task) -> float:
        """For a pod that has no node yet, the fewest that it can come to."""
        by_plugin = self._devices_by_plugin(task := task.as_charged())
        return self.dra.devices(task, by_plugin) if task.shape.dra else by_plugin

    def _devices_by_plugin(self, task: Task) -> float:
        if task.node:
            state = self.ledger.nodes.get(task.node)
            return devices_of(task, state.offer.inventory if state and state.offer else None)
        models = [model for model in self.estimates(task.shape) if model]
        return min(
            (least_devices(task.shape, m.dialect, m.card) for m in models), default=devices_of(task, None)
        )

    def stranded(self, task: Task) -> Amounts:
        state = self.ledger.nodes.get(task.node)
        return _stranded(self.charge(task), state.offer) if state else {}

    def counted(self, task: Task) -> Charge:
        """Of a claim or a hold. Among the holds for a shared ResourceClaim, only the first counts it."""
        charge, holds = self.charge(task), self.ledger.far.holds
        if not (keys := shared_keys(task)) or task.uid not in holds:
            return charge
        before = takewhile(lambda other: other.uid != task.uid, holds.values())
        paid = {key for other in before for key in shared_keys(other)}
        return self.dra.without_shared(charge, task, paid & {*keys})

    def wanted(self, shape: Shape) -> Charge:
        """The same as the least charge, but a pod that could use either of two classes is demand for both."""
        least = self.least_charge(shape)
        return Frozen(either | least) if (either := self.dra.either(shape)) else least

    def estimates(self, shape: Shape) -> dict[Model | None, Charge]:
        """Of a pod that has none yet, on each model of node that speaks its dialect."""
        fitting = (m for m in self.models if (ask := shape.wish.ask_in(m.dialect)) and ask.mode == m.mode)
        found: dict[Model | None, Charge] = {m: estimate(shape, m.dialect, m.card) for m in sorted(fitting)}
        # Before its first node has come, memory and cores still count for each card that it asks for.
        dialect = asks[0].dialect if len(asks := shape.wish.asks) == 1 else ""
        found = found or {None: estimate(shape, dialect, Card(""))}
        return {model: self.dra.least(charge, shape) for model, charge in found.items()}

    def least_charge(self, shape: Shape) -> Charge:
        if (charge := self._least.get(shape)) is None:
            if len(self._least) > _MOST_SHAPES:
                self._least.clear()
            charge = self._least[shape] = min(self.estimates(shape).values(), key=lambda c: sum(c.values()))
        return charge

    def awaited(self, state: NodeState, gone: Container[str] = ()) -> dict[str, Amounts]:
        """By queue, what the holds on this node cannot have yet, once some pods and holds are `gone`."""
        holds = [hold for uid, hold in state.holds.items() if uid not in gone]
        if not (state.offer and any(hold.kind.waits for hold in holds)):
            return {}
        idle = dict(capacity_of(state.offer))
        claims = (claim for uid, claim in state.claims.items() if uid not in gone)
        for task in (*claims, *(hold.task for hold in holds if not hold.kind.waits)):
            add(idle, self.counted(task), -1)
        awaited: dict[str, Amounts] = {}
        for task in (hold.task for hold in holds if hold.kind.waits):
            charge = self.counted(task)
            short = {name: max(n - max(idle.get(name, 0), 0), 0) for name, n in charge.items()}
            add(awaited.setdefault(self.ledger.jobs.queue_of(task), {}), short)
            add(idle, charge, -1)
        return awaited

    def _redo(self, name: str) -> None:
        on_node, state = self._by_node.pop(name, None) or _NodeUsage(), self.ledger.nodes.get(name)
        offer = state.offer if state else None
        was_in = self._pool(on_node.offer)
        had = {*on_node.awaited, *(entry.queue for entry in on_node.entries.values())}
        self._count_awaited(on_node, -1)
        if on_node.offer is not offer:
            for entry in on_node.entries.values():
                self._count(entry, on_node.offer, -1)
            self._count_offer(on_node.offer, -1)
            self._count_offer(offer, 1)
            on_node = _NodeUsage(offer)
        old, on_node.entries = on_node.entries, {}
        for task in state.tenants() if state else ():
            uid = task.pod.uid
            queue, status, known = self.queue_of(task), self.status(uid), old.get(uid)
            priority = self.ledger.jobs.priority_of(task)
            is_same = known and known.task is task and known[1:4] == (queue, status, priority)
            if is_same and not (task.devices and uid in self.ledger.far.holds):
                on_node.entries[uid] = old.pop(uid)
            else:
                on_node.entries[uid] = entry = _Entry(task, queue, status, priority, self.counted(task))
                self._count(entry, offer, 1)
        for entry in old.values():
            self._count(entry, offer, -1)
        if state:
            on_node.awaited = self.awaited(state)
            self._count_awaited(on_node, 1)
            self._by_node[name] = on_node
        self._forget_empty(was_in, had)

    def _forget_empty(self, pool: str | None, queues: Collection[str | None]) -> None:
        """Any pod can name a new queue, and any node a new pool."""
        for accounts in (self.accounts, self.in_pool(pool).accounts):
            for queue in filter(None, queues):
                if queue in accounts and not (any(accounts[queue].used) or accounts[queue].awaited):
                    del accounts[queue]
        if pool is not None and pool not in self._pool_sizes and not self.in_pool(pool).accounts:
            self._by_pool.pop(pool, None)

    def _pool(self, offer: Offer | None) -> str | None:
        return offer.pool(self.pool_labels) if offer else None

    def _sums_of(self, offer: Offer | None) -> tuple[PoolUsage, ...]:
        return (self._by_pool[None], self._by_pool[self._pool(offer)]) if offer else (self._by_pool[None],)

    def _count_awaited(self, on_node: _NodeUsage, sign: int) -> None:
        for queue, amounts in on_node.awaited.items():
            for sums in self._sums_of(on_node.offer):
                add(sums.accounts[queue].awaited, amounts, sign)
                add(sums.cluster.awaited, amounts, sign)

    def _count_offer(self, offer: Offer | None, sign: int) -> None:
        if offer and offer.managed:
            for sums in self._sums_of(offer):
                add(sums.capacity, capacity_of(offer) if offer.node.takes_pods else {}, sign)
                if offer.stock and offer.node.takes_pods:
                    sums.count_far(offer.stock, sign)
                add(sums.offered, dict.fromkeys(capacity_of(offer), 1), sign)
            tally(self._pool_sizes, self._pool(offer) or "", sign)
            if len(self._pool_sizes) != len(self.pool_names):
                self.pool_names = sorted(self._pool_sizes)
            if (inventory := offer.inventory) and inventory.meters:
                odd = inventory.unmetered - {inventory.meters.memory, inventory.meters.cores}
                for name in odd | {inventory.meters.number} if inventory.meters.by_fraction else odd:
                    self.unsummable[name] += sign
            self.dra.count_offer(offer, sign)
            if model := model_of(offer):
                tally(self.models, model, sign)
            if model or self.dra.is_in_use or offer.stock:
                self._least.clear()

    def _count(self, entry: _Entry, offer: Offer | None, sign: int) -> None:
        task, queue, status, priority, charge = entry
        is_filler = queue is None and self.ledger.jobs.is_filler(task)
        if is_filler:
            tally(self.filler_nodes, task.node, sign)
        elif offer and offer.managed and status in CLAIMED:
            # Others' pods shrink what is shared out. A node that takes no pods adds what queues still use.
            change = (queue is not None) - offer.node.takes_pods
            for sums in self._sums_of(offer):
                add(sums.capacity, charge, sign * change)
        if queue is None:
            return
        self.services += sign * self.ledger.jobs.never_ends(task)
        if not task.shape.asks_for_devices:
            tally(self.without_devices, queue, sign)
        for sums in self._sums_of(offer):
            if offer and offer.managed:
                add(sums.cluster.used[status], charge, sign)
            self._count_in(sums.accounts[queue], entry, offer, sign)
        if status in CLAIMED:
            tiers = self.accounts[queue].tiers
            tier = tiers.get(priority) or tiers.setdefault(priority, Tier())
            tally(tier.nodes, task.node, sign)
            if not add(tier.amounts, charge, sign):
                del tiers[priority]
        if (task.pod.member.group or task.pod.member.owner) and status in LASTING:
            key = job_key(task)
            if not add(self.by_job.setdefault(key, {}), charge, sign):
                del self.by_job[key]

    def _count_in(self, account: Account, entry: _Entry, offer: Offer | None, sign: int) -> None:
        task, _, status, _, charge = entry
        add(account.used[status], charge, sign)
        if task.pod.member.preemptable is False and status not in (Status.LEAVING, Status.STUCK):
            add(account.non_preemptible[status], charge, sign)
        if status in LASTING and task.shape.wants_devices:
            add(account.stranded, _stranded(charge, offer), sign)
