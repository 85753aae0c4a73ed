"""What each queue and job uses: sums over the ledger, brought up to date from its log of changed nodes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from app.devices.cards import Card
from app.ledger.charges import Amounts, Charge, add, capacity_of, charge_of, estimate, largest_card
from app.ledger.jobs import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.records import Offer, Shape, Task


class Standing(Enum):
    CLAIMED = auto()
    LEAVING = auto()  # claimed, but terminating or being evicted
    HELD = auto()


class Model(NamedTuple):
    """Nodes on which a request comes to the same charge."""

    dialect: str
    mode: str
    card: Card


class _Entry(NamedTuple):
    task: Task
    queue: str | None  # None for another scheduler's pod
    standing: Standing
    charge: Charge


@dataclass(slots=True)
class _Page:
    offer: Offer | None = None
    entries: dict[str, _Entry] = field(default_factory=dict)


@dataclass
class Tier:
    """A queue's claims of one priority."""

    amounts: Amounts = field(default_factory=dict)
    nodes: Counter[str] = field(default_factory=Counter)


@dataclass
class Account:
    claimed: Amounts = field(default_factory=dict)  # leaving pods included
    leaving: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)
    firm: Amounts = field(default_factory=dict)  # claimed or held by pods that may not be preempted
    tiers: dict[int, Tier] = field(default_factory=dict)

    def lasting(self) -> Amounts:
        """What the queue will use once its leaving pods have gone and its holds are bound."""
        return add(add(dict(self.claimed), self.held), self.leaving, -1)


def model_of(offer: Offer) -> Model | None:
    inventory = offer.inventory
    return Model(inventory.dialect, inventory.mode, largest_card(inventory)) if inventory else None


class Usage:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._position: int | None = None
        self._stale: set[str] = set()
        self._pages: dict[str, _Page] = {}
        self.capacity: Amounts = {}  # less what other schedulers' pods take
        self.claimed: Amounts = {}
        self.accounts: defaultdict[str, Account] = defaultdict(Account)
        self.by_job: dict[JobKey, Amounts] = {}
        self.models: Counter[Model] = Counter()
        # Resources that pods request in other units than queues count in, with how many nodes make it so.
        self.unsummable: Counter[str] = Counter()
        self.offers_seen = 0  # changes whenever a node's offer does

    def catch_up(self, most: int | None = None) -> bool:
        """Whether all is current. `most` bounds the nodes that are redone in this call."""
        ledger = self._ledger
        if self._position != ledger.changes.position:
            changed, self._position = ledger.changes.since(self._position), ledger.changes.position
            self._stale |= ledger.nodes.keys() | self._pages.keys() if changed is None else changed
        if ledger.jobs.requeued:
            self._stale |= ledger.jobs.requeued
            ledger.jobs.requeued.clear()
        for _ in range(len(self._stale) if most is None else min(most, len(self._stale))):
            self._redo(self._stale.pop())
        return not self._stale

    def charge(self, task: Task) -> Charge:
        """Of a pod that has a node."""
        state = self._ledger.nodes.get(task.node)
        return charge_of(task, state.offer.inventory if state and state.offer else None)

    def estimates(self, shape: Shape) -> dict[Model | None, Charge]:
        """Of a pod that has none yet, on each model of node that speaks its dialect."""
        fitting = (m for m in self.models if (ask := shape.wish.ask_in(m.dialect)) and ask.mode == m.mode)
        found: dict[Model | None, Charge] = {m: estimate(shape, m.dialect, m.card) for m in fitting}
        return found or {None: estimate(shape, "", Card(""))}

    def least_charge(self, shape: Shape) -> Charge:
        return min(self.estimates(shape).values(), key=lambda charge: sum(charge.values()))

    def _redo(self, name: str) -> None:
        ledger, page = self._ledger, self._pages.pop(name, None) or _Page()
        state = ledger.nodes.get(name)
        offer = state.offer if state else None
        if page.offer is not offer:
            for entry in page.entries.values():
                self._count(entry, page.offer, -1)
            self._count_offer(page.offer, -1)
            self._count_offer(offer, 1)
            page = _Page(offer)
        old, page.entries = page.entries, {}
        for task in (*state.claims.values(), *(hold.task for hold in state.holds.values())) if state else ():
            uid = task.pod.uid
            queue = ledger.jobs.queue_of(task) if ledger.jobs.is_ours(task) else None
            standing = Standing.LEAVING if ledger.is_leaving(task) else Standing.CLAIMED
            standing = Standing.HELD if uid in ledger.holds else standing
            known = old.get(uid)
            if known and known.task is task and known.queue == queue and known.standing is standing:
                page.entries[uid] = old.pop(uid)
            else:
                page.entries[uid] = entry = _Entry(task, queue, standing, self.charge(task))
                self._count(entry, offer, 1)
        for entry in old.values():
            self._count(entry, offer, -1)
        if state:
            self._pages[name] = page

    def _count_offer(self, offer: Offer | None, sign: int) -> None:
        self.offers_seen += 1
        if offer and offer.managed:
            add(self.capacity, capacity_of(offer) if offer.node.takes_pods else {}, sign)
            if (inventory := offer.inventory) and inventory.meters:
                odd = inventory.unmetered - {inventory.meters.memory, inventory.meters.cores}
                for name in odd | {inventory.meters.number} if inventory.meters.by_fraction else odd:
                    self.unsummable[name] += sign
            if model := model_of(offer):
                self.models[model] += sign
                if not self.models[model]:
                    del self.models[model]

    def _count(self, entry: _Entry, offer: Offer | None, sign: int) -> None:
        task, queue, standing, charge = entry
        if offer and offer.managed and standing is not Standing.HELD:
            # A node that takes no pods is shared only as far as queues still use it.
            add(self.capacity, charge, sign * ((queue is not None) - offer.node.takes_pods))
        if queue is None:
            return
        account, member = self.accounts[queue], task.pod.member
        if standing is Standing.HELD:
            add(account.held, charge, sign)
        else:
            add(account.claimed, charge, sign)
            add(self.claimed, charge, sign)
            tier = account.tiers.get(task.pod.priority) or account.tiers.setdefault(task.pod.priority, Tier())
            tier.nodes[task.node] += sign
            if not tier.nodes[task.node]:
                del tier.nodes[task.node]
            if not add(tier.amounts, charge, sign):
                del account.tiers[task.pod.priority]
        if standing is Standing.LEAVING:
            add(account.leaving, charge, sign)
            return
        if member.preemptable is False:
            add(account.firm, charge, sign)
        if member.group or member.owner:
            key = job_key(task)
            if not add(self.by_job.setdefault(key, {}), charge, sign):
                del self.by_job[key]
