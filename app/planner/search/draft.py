"""The ledger plus a few changes, on which to try an idea. It never writes to the ledger."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence, Set
from copy import copy
from dataclasses import dataclass
from itertools import product

from app.ledger.counts import tally
from app.ledger.holds import QuotaHold
from app.ledger.ledger import Ledger
from app.ledger.levels import Division
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.model.membership import GroupKey
from app.model.shared import Frozen
from app.placement.constraints import constraints_of
from app.placement.fit import barred, misfit
from app.placement.neighbours import Neighbours, neighbours_of
from app.placement.placer import Placer
from app.placement.tallies import Tally, changes_to
from app.planner.search.arrivals import refused_in_some_order
from app.planner.search.gone import Gone, Sums, sums_of
from app.quota.charges import shared_keys
from app.quota.usage import EVERYTHING, GRANTED, STAYING, Usage
from app.quota.used import NO_DEMAND, Demand


@dataclass(slots=True)
class _Change:
    """What the draft does on one node. Forks share it, so only its cached room is ever written."""

    gone: frozenset[str] = frozenset()
    added: tuple[Task, ...] = ()
    room: Room | None = None
    based_on: Room | None = None


class Draft:
    """It follows the ledger as that changes. `refresh` drops the changes that no longer make sense."""

    def __init__(self, ledger: Ledger, usage: Usage, placer: Placer) -> None:
        self.ledger, self.usage, self.placer = ledger, usage, placer
        self.placed: dict[str, Task] = {}
        self.removed: dict[str, Task] = {}  # claims and holds
        self.victims: dict[str, Task] = {}  # those of them that would not have gone anyway
        self.demand = NO_DEMAND  # of the placed pods, which the sums by queue leave out
        self.admits: Callable[[Demand], bool] | None = None  # a limit on that, beside its queue's
        self._position, self._catalog_at = ledger.changes.position, ledger.catalog.revision
        self._changes: dict[str, _Change] = {}
        # Of those, the ones whose devices other nodes can reach too.
        self._far_placed: dict[str, Task] = {}
        self._far_removed: dict[str, Task] = {}
        self._lifted: frozenset[Hashable] = frozenset()
        self._sums: Sums = {}
        self._parts: dict[str | tuple[str], Sums] = {}  # of the sums: by pod UID, or by (node,)
        self._unsummed: dict[str, None] = {}  # nodes
        self._roomy: dict[Shape, dict[str, None]] = {}  # changed nodes that are not known to be too full
        # Its changes to the tallies that were asked about.
        self._counts: dict[Tally, tuple[Division, dict[str, int]]] = {}
        self._neighbours: tuple[object, Neighbours | None] | None = None  # a search asks for node after node

    def fork(self) -> "Draft":
        twin = copy(self)
        for name in ("placed", "removed", "victims", "_changes", "_sums", "_parts", "_unsummed"):
            setattr(twin, name, getattr(self, name).copy())
        twin._far_placed, twin._far_removed = self._far_placed.copy(), self._far_removed.copy()
        twin._roomy = {shape: nodes.copy() for shape, nodes in self._roomy.items()}
        twin._counts = {
            counts: (division, changes.copy()) for counts, (division, changes) in self._counts.items()
        }
        twin._neighbours = None
        return twin

    # Changes.

    def place(self, task: Task) -> None:
        """`task` is what `fit` returned."""
        room, change = self.room(task.node), self._changes.get(task.node) or _Change()
        self._note_far(task, self._far_placed, True)
        based_on = self.ledger.nodes[task.node].room
        self._change(task.node, _Change(change.gone, (*change.added, task), room.plus([task]), based_on))
        self.placed[task.uid] = task
        self._count(task, 1)
        self.demand = self.demand.with_pod(task, self.usage)

    def unplace(self, uid: str) -> None:
        task = self.placed.pop(uid)
        self._count(task, -1)
        self._note_far(task, self._far_placed, False)
        change = self._changes[task.node]
        self._change(task.node, _Change(change.gone, tuple(t for t in change.added if t is not task)))
        self.demand = self.demand.with_pod(task, self.usage, -1)

    def remove(self, task: Task) -> None:
        """A pod that is leaving, or a hold that does not count."""
        if task.uid not in self.removed:
            self._note_far(task, self._far_removed, True)
            change = self._changes.get(task.node) or _Change()
            self._change(task.node, _Change(change.gone | {task.uid}, change.added))
            self.removed[task.uid], self._unsummed[task.node] = task, None
            self._set_part(task.uid, self._sums_of(task))
            self._sum_sharers(task)
            self._count(task, -1)

    def take(self, victim: Task) -> None:
        self.remove(victim)
        self.victims[victim.uid] = victim

    def restore(self, uid: str) -> None:
        task = self.removed.pop(uid)
        self.victims.pop(uid, None)
        self._note_far(task, self._far_removed, False)
        self._count(task, 1)
        change = self._changes[task.node]
        self._change(task.node, _Change(change.gone - {uid}, change.added))
        self._unsummed[task.node] = None
        self._set_part(uid, {})
        self._sum_sharers(task)

    def to_evict(self) -> list[Task]:
        """The victims that are neither mere holds, nor leaving already."""
        holds, leaving = self.ledger.holds, self.ledger.leaving
        return [task for uid, task in self.victims.items() if uid not in holds and uid not in leaving]

    def lift(self, plan: Hashable) -> None:
        """As if that plan held nothing."""
        self._lifted |= {plan}
        for hold in self.ledger.holds_by_plan.get(plan, {}).values():
            self.remove(hold.task)

    def refresh(self) -> bool:
        """Whether every placed pod still has its place, now that the ledger may have changed."""
        changed, self._position = self.ledger.changes.since(self._position), self.ledger.changes.position
        before = len(self.placed)
        for name in [n for n in (self._changes if changed is None else changed) if n in self._changes]:
            change = self._changes[name]
            for task in change.added:
                self.unplace(task.uid)
            self._remove_again(name)
            for task in change.added:
                if (placed := self.fit_room(task, name)) and placed.takes_the_same_as(task):
                    self.place(task)
        if changed is None or changed or self._catalog_at != self.ledger.catalog.revision:
            self._counts, self._neighbours, self._catalog_at = {}, None, self.ledger.catalog.revision
            for task in self.breaking_rules(self.placed.values()):
                self.unplace(task.uid)
        return len(self.placed) == before

    # Room.

    def room(self, node: str) -> Room:
        state = self.ledger.nodes[node]
        if (change := self._changes.get(node)) is None:
            return state.room
        if change.room is None or change.based_on is not state.room:
            room = state.room_without(
                change.gone.union(self._far_removed) if self._far_removed else change.gone
            )
            room = room.beside([task for task in self._far_placed.values() if task.node != node])
            change.room, change.based_on = room.plus(change.added) if change.added else room, state.room
        return change.room

    def elsewhere(self, node: str) -> list[Task]:
        """The pods on other nodes that may take devices from this one."""
        staying = (task for task in self.ledger.nodes[node].elsewhere() if task.uid not in self.removed)
        return [*(task for task in self._far_placed.values() if task.node != node), *staying]

    def fits(self, shape: Shape, node: str) -> bool:
        state = self.ledger.nodes.get(node)
        return state is not None and not barred(shape, state) and not misfit(shape, self.room(node))

    def fit(self, task: Task, node: str) -> Task | None:
        """The pod on that node, with the cards that it has there already if they are still free."""
        neighbours = self.neighbours(task)
        return None if neighbours and neighbours.refusal(node) else self.fit_room(task, node)

    def fit_room(self, task: Task, node: str) -> Task | None:
        """The same, for a caller that has judged the pod's neighbours."""
        state = self.ledger.nodes.get(node)
        if state is None or barred(task.shape, state):
            return None
        earlier = self.removed.get(task.uid, task)
        return self.placer.place(
            task, self.room(node), earlier if earlier.node == node else None, self.has_place
        )

    def has_place(self, uid: str) -> bool:
        return uid in self.placed or (uid in self.ledger.holds and uid not in self.removed)

    def has_tenant(self, task: Task) -> bool:
        """Whether that claim or hold is still on its node, in the ledger and on the draft."""
        state = self.ledger.nodes.get(task.node)
        is_there = state is not None and (task.uid in state.claims or task.uid in state.holds)
        return is_there and task.uid not in self.removed

    def placed_on(self, node: str) -> Sequence[Task]:
        return change.added if (change := self._changes.get(node)) else ()

    @property
    def changed_nodes(self) -> Iterable[str]:
        return self._changes

    def has_changed(self, node: str) -> bool:
        return node in self._changes

    def has_unchanged(self, nodes: Set[str]) -> bool:
        return not nodes <= self._changes.keys()

    def changed_nodes_for(self, shape: Shape, among: Container[str] | None = None) -> Iterator[str]:
        """Those on which it fits, the latest first. The ledger's caches know about all other nodes."""
        if shape not in self._roomy:
            self._roomy[shape] = dict.fromkeys(self._changes)
        roomy = self._roomy[shape]
        for name in reversed(list(roomy if among is None else filter(among.__contains__, roomy))):
            if self.fits(shape, name):
                yield name
            else:
                roomy.pop(name, None)

    # The rules between pods.

    def neighbours(self, task: Task) -> Neighbours | None:
        """None if no rule ties the pod to others."""
        ledger = self.ledger
        asked = (task.uid, ledger.changes.position, ledger.catalog.revision, ledger.jobs.revision)
        if self._neighbours is None or self._neighbours[0] != asked:
            tallies, constraints = self.placer.tallies, constraints_of(task, ledger)
            near = (
                neighbours_of(task, constraints, tallies, ledger, self.removed, self._changes_to)
                if constraints
                else None
            )
            self._neighbours = asked, near
        return self._neighbours[1]

    def keeps_rules(self) -> bool:
        """Whether each placed pod could come last, since kube-scheduler takes them in its own order."""
        return not self._counts or not self.breaking_rules(self.placed.values())

    def near(self, tasks: Sequence[Task]) -> list[str]:
        """The nodes of placed pods that these may bear on: by a rule, or by devices that both reach."""
        if any(task.uid in self._far_removed for task in tasks):
            return [task.node for task in self.placed.values()]
        domains = [
            (counts, at) for counts in self._counts for t in tasks if (at := counts.domain_of(t)) is not None
        ]
        return [
            task.node
            for task in (self.placed.values() if domains else ())
            if task.pod.rules.affinity or any(c.division.domain_of.get(task.node) == at for c, at in domains)
        ]

    def breaking_rules(self, placed: Iterable[Task]) -> list[Task]:
        return refused_in_some_order(placed, self.placed.values(), self.neighbours)

    def _changes_to(self, counts: Tally) -> dict[str, int]:
        if counts not in self._counts or self._counts[counts][0] is not counts.division:
            self._counts[counts] = (
                counts.division,
                changes_to(counts, self.placed.values(), self.removed.values(), {}),
            )
        return self._counts[counts][1]

    def _count(self, task: Task, change: int) -> None:
        self._neighbours = None
        for counts, (division, changes) in self._counts.items():
            if counts.matches(task) and (domain := division.domain_of.get(task.node)) is not None:
                tally(changes, domain, change)

    # What queues use. With `usage`, these make a draft a `quota.used.Used`.

    def gone(self, what: Gone, whose: Hashable, name: str) -> int:
        return self._sums.get((what, whose, name), 0)

    def committed(self, queue: str | None, resource: str, pool: str | None) -> int:
        total = self.usage.account(queue, pool).used.of(resource, EVERYTHING)
        return total - self.gone(Gone.COMMITTED, (queue, pool), resource)

    def occupied(self, queue: str | None, resource: str, pool: str | None) -> int:
        self._sum_all_awaited()
        awaited = self.usage.account(queue, pool).awaited.get(resource, 0)
        return (
            self.committed(queue, resource, pool) - awaited + self.gone(Gone.AWAITED, (queue, pool), resource)
        )

    def occupied_later(self, queue: str | None, resource: str, pool: str | None) -> int:
        total = self.usage.account(queue, pool).used.of(resource, STAYING)
        return total - self.gone(Gone.STAYING, (queue, pool), resource)

    def non_preemptible(self, queue: str, resource: str, pool: str | None) -> int:
        total = self.usage.account(queue, pool).non_preemptible.of(resource, EVERYTHING)
        return total - self.gone(Gone.NON_PREEMPTIBLE, (queue, pool), resource)

    def quota_holds(self) -> list[QuotaHold]:
        return [hold for plan, hold in self.ledger.quota_holds.items() if plan not in self._lifted]

    def returned(self, lender: GroupKey | None, resource: str) -> int:
        return self.gone(Gone.LENT, str(lender), resource)

    def collected(self, resource: str) -> int:
        """Less that of the holds that were lifted. What victims would add to it does not count."""
        self._sum_all_awaited()
        cluster = self.usage.cluster
        waiting = cluster.used.of(resource, EVERYTHING) - cluster.used.of(resource, GRANTED)
        lifted = self.gone(Gone.WAITING, None, resource) - self.gone(Gone.AWAITED, (None, None), resource)
        return waiting - cluster.awaited.get(resource, 0) - max(lifted, 0)

    def _change(self, node: str, change: _Change) -> None:
        self._changes[node] = change
        for roomy in self._roomy.values():
            roomy.pop(node, None)
            roomy[node] = None

    def _note_far(self, task: Task, far: dict[str, Task], is_in: bool) -> None:
        if is_in and task.devices and self.ledger.travels(task):
            far[task.uid] = task
        elif is_in or far.pop(task.uid, None) is None:
            return
        for node in self.ledger.stocked:
            change = self._changes.get(node) or _Change()
            self._change(node, _Change(change.gone, change.added))

    def _remove_again(self, node: str) -> None:
        """Forgets a pod that has gone, one that stays after all, and a hold that has become a claim."""
        state = self.ledger.nodes.get(node)
        present = {task.uid: task for task in state.tenants()} if state else {}
        self._unsummed[node] = None
        for uid in sorted(self._changes[node].gone):
            was, now = self.removed[uid], present.get(uid)
            goes = uid in self.victims or uid in self.ledger.leaving or uid in self.ledger.holds
            if now is None or not goes or (now is not was and was.pod.waiting):
                self.restore(uid)
            else:
                self.removed[uid] = now
                if uid in self.victims:
                    self.victims[uid] = now
                self._set_part(uid, self._sums_of(now))

    def _bound_users(self, key: str, *, removed: bool = False) -> list[Task]:
        users = (self.ledger.tasks[uid] for uid in self.ledger.dra.resolver.users.get(key, ()))
        return [task for task in users if task.node and (task.uid in self.removed) == removed]

    def _has_payer(self, key: str) -> bool:
        return not all(map(self.ledger.is_written_off, self._bound_users(key)))

    def _sum_sharers(self, task: Task) -> None:
        """A shared ResourceClaim's charge goes with the last of its pods."""
        for key in shared_keys(task):
            for other in self._bound_users(key, removed=True):
                self._set_part(other.uid, self._sums_of(other))

    def _sums_of(self, task: Task) -> Sums:
        charge = self.usage.counted(task) if self.usage.queue_of(task) is not None else Frozen()
        if charge and (staying := [key for key in shared_keys(task) if self._has_payer(key)]):
            charge = self.usage.dra.without_shared(
                charge, task, staying
            )  # its charge would only pass to them
        return sums_of(self.usage, task, charge)

    def _sum_all_awaited(self) -> None:
        while self._unsummed:
            self._sum_awaited(self._unsummed.popitem()[0])

    def _sum_awaited(self, node: str) -> None:
        sums: Sums = {}
        if (state := self.ledger.nodes.get(node)) and state.holds:
            for sign, gone in ((1, frozenset[str]()), (-1, self._changes[node].gone)):
                for queue, amounts in self.usage.awaited(state, gone).items():
                    for resource, amount in amounts.items():
                        for whose in product((queue, None), {None, self.usage.pool_of(node)}):
                            key = (Gone.AWAITED, whose, resource)
                            sums[key] = sums.get(key, 0) + sign * amount
        self._set_part((node,), sums)

    def _set_part(self, key: str | tuple[str], part: Sums) -> None:
        for sign, sums in ((-1, self._parts.pop(key, {})), (1, part)):
            for name, amount in sums.items():
                self._sums[name] = self._sums.get(name, 0) + sign * amount
        if part:
            self._parts[key] = part
