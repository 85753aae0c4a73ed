"""Keeps offers, tasks and holds in step with DRA's objects, in whatever order those arrive."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from app.dra.demand import DeviceDemand
from app.dra.resource_claims import FINALIZER, Given, ResourceClaim
from app.dra.slices import DeviceId, Slice, TaintRule
from app.dra.specs import DeviceClass, Spec
from app.ledger.dra.chores import Chores
from app.ledger.dra.limits import LimitResolver
from app.ledger.dra.resolver import Posted, Resolver
from app.ledger.dra.stand_ins import is_being_freed, outlasts_its_pods, stand_in
from app.ledger.dra.supply import PoolKey, Supply
from app.ledger.filing import Filing
from app.ledger.records import Offer, Task
from app.model.node import Node

if TYPE_CHECKING:
    from app.ledger.ledger import Ledger

_NODES_AT_ONCE = 64  # more are restocked in small steps, by `catch_up`
_PODS_AT_ONCE = 64  # of more waiting pods, the rest are resolved again as chores
_FIRST_WITH_LIMITS = 34  # the minor release in which DRA began to serve them


class DraTracker:
    def __init__(self, ledger: "Ledger") -> None:
        self._ledger = ledger
        self.supply = Supply()
        self.resolver = Resolver(self.supply, ledger)
        self.limits = LimitResolver(self.supply, self.resolver, ledger)
        self.resource_claims, self._sharers = self.resolver.resource_claims, self.resolver.sharers
        self.selectors = self.supply.selectors
        self.chores = Chores(self.selectors, self._resolve, self._rejudge)
        self.stocked: dict[str, None] = {}  # nodes that reach some pool
        self.half_bound: dict[str, None] = {}  # ResourceClaims that are allocated for a pod that has no node
        self.begun: dict[str, None] = {}  # those that have only the finalizer, for such a pod
        self.left_over: dict[str, None] = {}  # those that were made for a pod's limits, and serve it no more
        self.is_forbidden = False  # the cluster serves DRA's kinds, and we may not read them
        self.on_limit_claim: Callable[[str], None] = lambda _: None  # with its pod's UID
        self._undated: dict[str, None] = {}  # stand-ins that began to leave since the time was last told
        self._dirty: dict[str, None] = {}  # ResourceClaims
        self._changed: dict[str, None] = {}  # pods that have come or changed since the last `settle`
        self._settled: dict[str, tuple[Hashable, str | None]] = {}  # each ResourceClaim's gist and payer
        self._by_template = Filing[str]()  # pods whose ResourceClaims have yet to be made
        self._stand_ins: dict[str, str] = {}  # their UIDs
        # Allocated ResourceClaims, and those that need a stand-in by each node that could host it.
        self._by_pool = Filing[PoolKey]()
        self._by_host = Filing[str]()
        self._last_node: dict[str, str] = {}
        self._ahead: dict[str, int] = {}  # versions that we have seen before the watch
        self.without_allocator: set[str] = set()  # schedulers
        self._stale: dict[str, None] = {}  # nodes

    # What the API server says.

    def put_slice(self, name: str, new: Slice | None) -> None:
        nodes, moved = self.supply.put_slice(name, new)
        for key in [key for pool in moved for key in self._by_pool.get(pool)]:
            self._dirty[key] = None
            self._ledger.sort_far_tenants([*self.resolver.users.get(key, ()), self._stand_ins.get(key, "")])
        self._ledger.sort_far_tenants(self._ledger.holds if moved else ())
        self._restock(nodes)
        self.settle()

    def put_class(self, name: str, new: DeviceClass | None) -> None:
        if self.supply.put_class(name, new):
            self._restock(self.stocked)
            self._resolve_all()

    def put_rule(self, name: str, new: TaintRule | None) -> None:
        if self.supply.put_rule(name, new):
            self._restock(self.stocked)

    def put_template(self, key: str, new: Spec | None) -> None:
        old = self.resolver.templates.pop(key, None)
        self.resolver.templates |= {key: new} if new is not None else {}
        if old != new:
            self._resolve_many(self._by_template.get(key))

    def put_resource_claim(self, key: str, new: ResourceClaim | None) -> None:
        known = self.resource_claims.get(key)
        if new and known and new.uid == known.uid and new.version < self._ahead.get(key, 0):
            return
        self._ahead.pop(key, None)
        self._store(key, new)

    def put_reply(self, new: ResourceClaim) -> None:
        """What a request of ours has shown, which the watch has yet to bring."""
        if (
            (known := self.resource_claims.get(new.key))
            and known.uid == new.uid
            and known.version < new.version
        ):
            self._ahead[new.key] = new.version
            self._store(new.key, new)

    def note_failure(self, devices: Iterable[DeviceId]) -> None:
        """Their driver has not made them ready, so others are tried first."""
        self._restock(sorted(self.supply.note_failure(devices)))

    def set_blind(self, why: str) -> None:
        if why != self.resolver.blind:
            self.resolver.blind = why
            self._resolve_all()

    def set_stock(self, scheduler: str, is_stock: bool) -> None:
        """Whether that scheduler's own allocator is on, as its calls show. Once it is off, it stays so."""
        self.without_allocator |= set() if is_stock else {scheduler}
        is_stock = scheduler not in self.without_allocator
        if is_stock != (scheduler in self.resolver.stock_schedulers):
            self.resolver.stock_schedulers ^= {scheduler}
            self._resolve_all()

    def note_call(self, task: Task, offered: Sequence[str], *, is_stock: bool) -> None:
        """What a filter call shows of its scheduler, and of the nodes on which that finds devices."""
        scheduler, limits = task.pod.scheduler, self.limits
        is_hidden = is_stock and self.is_forbidden
        resources = [name for name in task.shape.request if is_hidden or name in self.supply.serving]
        if task.pod.resource_claims or resources:
            self.set_stock(scheduler, is_stock)
        is_stock = scheduler in self.resolver.stock_schedulers
        if not resources or (scheduler in limits.able and not is_stock):
            return
        for offer, resource in limits.without_a_plugin(offered, resources):
            if resource in offer.served:
                self._note_able(scheduler)
            elif is_stock:
                limits.unseen.setdefault(offer.node.name, set()).add(resource)
                self._restock([offer.node.name])
        self.settle()

    def set_release(self, minor: int) -> None:
        if self.limits.is_first_form != (is_first_form := minor <= _FIRST_WITH_LIMITS):
            self.limits.is_first_form = is_first_form
            self._restock(self.stocked)
            self._resolve_limits()

    def forget_unseen(self, node: str) -> None:
        if self.limits.unseen.pop(node, None):
            self._restock([node])

    def set_denial(self, kind: Hashable, why: str) -> None:
        self.limits.denials.pop(kind, None)
        self.limits.denials |= {kind: why} if why else {}
        self._resolve_limits()

    # For the ledger.

    def resolve(self, task: Task, posted: Posted | None = None) -> Task:
        """With what its ResourceClaims and its limits now come to."""
        return self.limits.resolve(self.resolver.resolve(task, posted) if task.pod.resource_claims else task)

    def stocked_offer(self, offer: Offer) -> Offer:
        if not (self.supply.pools or offer.stock or self.stocked or offer.served or self.limits.unseen):
            return offer
        state, name = self._ledger.nodes.get(offer.node.name), offer.node.name
        known = state.offer if state else None
        is_current = (
            known is not None and _reaches_the_same(known.node, offer.node) and name not in self._stale
        )
        stock = known.stock if known and is_current else self.supply.stock_of(offer.node)
        if stock:
            self.stocked[name] = None
        else:
            self.stocked.pop(name, None)
        served = self.limits.classes_on(offer.node, stock)
        return (
            offer
            if stock is offer.stock and served == offer.served
            else replace(offer, stock=stock, served=served)
        )

    def node_changed(self, name: str) -> None:
        if name not in self.stocked:
            self.selectors.forget_node(name)
        if self.limits.count_node(name):
            self._resolve_limits()
        self._dirty |= dict.fromkeys((*self._by_host.get(name), *self._by_host.get("")))
        for task in (self._ledger.tasks[uid] for uid in self._ledger.stuck):
            if task.node == name:  # it may have been written off, or count again
                self.charge_anew(task)
        self.settle()

    def keep_time(self, now: float) -> None:
        """Events carry no time, and on a quiet cluster the last that we knew is long past."""
        undated, self._undated = self._undated, {}
        for task in filter(None, map(self._ledger.tasks.get, undated)):
            if task.pod.terminating:
                self._ledger.restate(replace(task, pod=replace(task.pod, deleted_at=now)))

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and new.as_served and new.pod.limit_claim:
            self._note_able(new.pod.scheduler)
        if self.limits.by_owner or self.limits.making:
            self._follow_owner(old, new)
        if not ((old and old.pod.has_resource_claims) or (new and new.pod.has_resource_claims)):
            return
        self._follow_selectors(old, new)
        if old and new and (old.node, old.pod) == (new.node, new.pod):
            return
        if old:
            self._by_template.file(old.uid, ())
            for key in self.resolver.keys_of(old):
                self._sharers.remove(key, old)
                self._dirty[key] = None
        if new:
            unmade = (ref.template for ref in new.pod.resource_claims or () if not ref.is_named)
            self._by_template.file(new.uid, {f"{new.pod.namespace}/{template}" for template in unmade})
            self._changed[new.uid] = None
            for key in self.resolver.keys_of(new):
                self._sharers.add(key, new)
                self._dirty[key] = None
        elif old:
            self.resolver.lost.pop(old.uid, None)
        for task in filter(None, (old, new)):
            for key in task.pod.resource_claim_keys:
                if task.node and key in self.resource_claims:
                    self._last_node[key] = task.node

    def _follow_owner(self, old: Task | None, new: Task | None) -> None:
        """A ResourceClaim for a pod's limits is left over as soon as the bind that made it has failed."""
        if task := new or old:
            self._dirty |= dict.fromkeys(self.limits.by_owner.get(task.uid))
            if not self._ledger.is_binding(task):
                self.limits.making.pop(task.uid, None)

    def _note_able(self, scheduler: str) -> None:
        if scheduler not in self.limits.able:
            self.limits.able.add(scheduler)
            self._changed |= {uid: None for uid, task in self._ledger.pending.items() if task.shape.limits}

    def _follow_selectors(self, old: Task | None, new: Task | None) -> None:
        if new:
            self.chores.use(new.uid, new.pod.namespace, new.shape.dra.selectors if new.shape.dra else ())
        elif old:
            self.chores.drop(old.uid, old.pod.namespace)

    def charge_anew(self, task: Task) -> None:
        for key in self.resolver.keys_of(task):
            self._sharers.forget_payer(key)
            self._dirty[key] = None

    def settle(self) -> None:
        while self._dirty or self._changed:
            keys, uids, self._dirty, self._changed = self._dirty, self._changed, {}, {}
            for key in keys:
                uids |= dict.fromkeys(self._affected_by(key))
            self._resolve_many(uids)
            for key in keys:
                self._account_for(key)

    def _affected_by(self, key: str) -> Iterable[str]:
        """All its pods only if something has changed for all, or each new pod would cost as much as all."""
        gist_before, payer_before = self._settled.pop(key, (None, None))
        if key not in self.resolver.users:
            return ()
        gist, payer = self._settled[key] = self.resolver.gist(key), self._sharers.payer(key).uid
        if gist != gist_before:
            return self.resolver.users[key]
        return filter(None, (payer, payer_before)) if payer != payer_before else ()

    def travels(self, task: Task) -> bool:
        """Whether its devices, or its plan for a shared ResourceClaim, matter on other nodes too."""
        if (
            task.pod.waiting
            and task.shape.dra
            and any(w.shared_as and (w.pays or not w.given) for w in task.shape.dra.wants)
        ):
            return True
        pools = (self.supply.pools.get(result.device[:2]) for given in task.devices for result in given.used)
        return any(pool.spans_nodes or task.node not in pool.nodes for pool in pools if pool)

    # What would take too long in one step.

    @property
    def is_behind(self) -> bool:
        """Whether `catch_up` has work. A server does its chores elsewhere, so that no pass waits for them."""
        return bool(self._stale or (self.chores.turns and not self.selectors.is_deferred))

    def catch_up(self) -> Iterator[None]:
        """Several callers may take turns."""
        while self.is_behind:
            if self._stale:
                self._restock_one(next(iter(self._stale)))
            elif batch := self.chores.step(*self.chores.turns.next()):
                self.selectors.ask(batch)
            yield

    def refresh(self, uid: str) -> None:
        """For a pod that a verb asks about before its turn has come."""
        if (task := self._ledger.tasks.get(uid)) and self.chores.turns.has(task.pod.namespace, uid):
            self._resolve(uid)

    def _rejudge(self, nodes: Iterable[str]) -> None:
        self.supply.revision += 1
        self._restock(nodes)

    def _restock(self, nodes: Iterable[str]) -> None:
        """The empty name stands for all."""
        names = list(nodes)
        self._stale |= dict.fromkeys(names := list(self._ledger.nodes) if "" in names else names)
        for name in names if len(names) <= _NODES_AT_ONCE else ():
            self._restock_one(name)

    def _restock_one(self, name: str) -> None:
        if (state := self._ledger.nodes.get(name)) and state.offer:
            self._ledger.put_node(state.offer)
        self._stale.pop(name, None)

    def _store(self, key: str, new: ResourceClaim | None) -> None:
        old, results = self.resource_claims.get(key), new.given.results if new and new.given else ()
        if old and not (new and new.uid == old.uid):
            self._keep_for_its_pods(old)
        # Of a full ResourceClaim's pods, only those that it is reserved for may start.
        before, after = ({c.uid: None for c in each.reserved_for} if each else {} for each in (old, new))
        users = self.resolver.users.get(key, ())
        self._changed |= {
            uid: None for uid in before | after if uid in users and (uid in before) != (uid in after)
        }
        self.limits.by_owner.file(key, [new.owner] if new and new.is_for_limits else ())
        owners = {each.owner: None for each in (old, new) if each and each.is_for_limits}
        self._changed |= owners
        self._by_pool.file(key, {result.device[:2] for result in results})
        if new:
            self.resource_claims[key] = new
        else:
            self.resource_claims.pop(key, None)
            self._last_node.pop(key, None)
        self._dirty[key] = None
        if nodes := self.supply.note_allocation(old, new):
            self._restock(sorted(nodes))
        self.settle()
        for uid in owners:
            self.on_limit_claim(uid)

    def _keep_for_its_pods(self, gone: ResourceClaim) -> None:
        """Its owner can take the finalizer off and delete it, but a running pod still has the devices.

        They are kept under another key, since a new ResourceClaim may be given the same name.
        """
        if gone.given is None:
            return
        kept = gone._replace(name=f"{gone.name}/{gone.uid}")
        kept = kept._replace(given=gone.given._replace(key=kept.key))
        for task in list(self._sharers.bound(gone.key)):
            if gone.given in task.devices and not self._ledger.is_binding(task):
                self.resolver.lost.setdefault(task.uid, {})[gone.key] = kept
                self._sharers.remove(gone.key, task)
                self._sharers.add(kept.key, task)
                self._dirty[kept.key] = None

    def _resolve_all(self) -> None:
        self._resolve_many({uid: None for uids in self.resolver.users.values() for uid in uids})
        self._resolve_limits()

    def _resolve_limits(self) -> None:
        self._resolve_many([uid for uid, task in self._ledger.pending.items() if self.limits.concerns(task)])
        self.settle()

    def _resolve_many(self, uids: Iterable[str]) -> None:
        """A pod that takes room cannot wait, since others are judged beside it."""
        ledger, waiting = self._ledger, 0
        for task in [ledger.tasks[uid] for uid in uids if uid in ledger.tasks]:
            if task.node or task.uid in ledger.holds or (waiting := waiting + 1) <= _PODS_AT_ONCE:
                self._resolve(task.uid)
            else:
                self.chores.add(task.uid, task.pod.namespace)

    def _resolve(self, uid: str) -> None:
        ledger = self._ledger
        if uid not in ledger.tasks:
            return
        stored, waiting, hold = ledger.tasks[uid], ledger.unconfirmed(uid), ledger.holds.get(uid)
        task = self.resolve(waiting or stored)
        if waiting:  # its claim stays, whatever has become of its ResourceClaims
            ledger.reassume(task, _following(stored, task) or stored)
        elif task != stored:
            ledger.restate(task)
            # An allocation that was written for it, or for a pod that shares it, need not end its plan.
            if hold and uid not in ledger.holds and (held := _following(hold.task, task)):
                ledger.hold(hold._replace(task=held))

    def _account_for(self, key: str) -> None:
        ledger, found = self._ledger, self.resource_claims.get(key)
        users, unbound = self.resolver.users.get(key, ()), self._sharers.count_unbound(key)
        self._by_host.file(key, ())
        self.half_bound.pop(key, None)
        self.begun.pop(key, None)
        self.left_over.pop(key, None)
        if is_left_over := bool(found and not users and self.limits.is_left_over(found)):
            self.left_over[key] = None
        if found and found.given:
            self.half_bound |= {key: None} if unbound else {}
        elif found and FINALIZER in found.finalizers and (is_left_over or (users and unbound == len(users))):
            self.begun[key] = None
        old, new = ledger.tasks.get(self._stand_ins.pop(key, "")), None
        given = found and found.given
        is_used = given is not None and any(given in user.devices for user in self._sharers.bound(key))
        if found and found.given and (not is_used or outlasts_its_pods(found)):
            since = old.pod.deleted_at if old and old.pod.terminating else inf
            freed_since = (
                since if is_being_freed(found, ledger.tasks) or self._will_be_deleted(found) else None
            )
            self._undated |= {found.uid: None} if freed_since == inf else {}
            # What is about to be freed, or to be charged to a pod, is still the queues' to share.
            is_awaited = key in self.half_bound and FINALIZER in found.finalizers
            is_awaited &= not found.is_kept_for_a_group
            pays = not (is_used or freed_since is not None or is_awaited)
            if node := self._host_for(found.given):
                new, self._stand_ins[key] = stand_in(found, node, freed_since, pays=pays), found.uid
        if old and not (new and new.uid == old.uid and new.pod.terminating >= old.pod.terminating):
            ledger.unstate(old.uid)
        if new:
            ledger.restate(new)

    def _will_be_deleted(self, found: ResourceClaim) -> bool:
        owner = self._ledger.tasks.get(found.owner) if found.key in self.left_over else None
        return owner is not None and self._ledger.jobs.is_ours(owner)

    def _host_for(self, given: Given) -> str:
        """The node that its allocation names, or else any that has its devices."""
        pools = [pool for result in given.results if (pool := self.supply.pools.get(result.device[:2]))]
        named = sorted({node for pool in pools for node in pool.nodes})
        self._by_host.file(given.key, {given.reach.node, *named})
        if (state := self._ledger.nodes.get(given.reach.node)) and state.offer:
            return state.name
        for name in (self._last_node.get(given.key, ""), *(self.stocked if "" in named else named)):
            stock = state.offer.stock if (state := self._ledger.nodes.get(name)) and state.offer else None
            if stock and any(result.device in stock.positions for result in given.results):
                return name
        return ""


def _reaches_the_same(old: Node, new: Node) -> bool:
    return (old.labels, old.features) == (new.labels, new.features)


def _following(placed: Task, waiting: Task) -> Task | None:
    """The same place for the pod as it is now, with what is allocated in place of what was planned."""
    served = placed.as_served and waiting.shape.with_served(placed.served_limits)
    before, now = placed.taken.dra or DeviceDemand(), (served or waiting.shape).dra or DeviceDemand()
    if served is waiting.shape or not len(before.wants) == len(now.wants) == len(placed.devices):
        return None
    devices = []
    for was, want, planned in zip(before.wants, now.wants, placed.devices, strict=True):
        if (
            want.given.reach.node not in ("", placed.node)
            if want.given
            else was.given or was.spec != want.spec
        ):
            return None
        devices.append(want.given or planned)
    pod = replace(placed.pod, limit_claim=waiting.pod.limit_claim if served else None)
    return replace(placed, pod=pod, shape=waiting.shape, devices=tuple(devices), as_served=served)
