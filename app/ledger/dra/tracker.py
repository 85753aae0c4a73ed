"""Takes in DRA's objects, in whatever order they arrive, and finds the nodes and pods that each concerns.

`Stocks` then renews the offers, `Demands` the pods, and `StandIns` the allocations that no pod accounts for.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from app.dra.pools import PoolKey
from app.dra.resource_claims import ResourceClaim
from app.dra.slices import DeviceId, Slice, TaintRule
from app.dra.specs import DeviceClass, Spec
from app.ledger.dra.demands import Demands
from app.ledger.dra.limits import LimitResolver
from app.ledger.dra.loose_ends import LooseEnds
from app.ledger.dra.resolver import Resolver
from app.ledger.dra.stand_ins import StandIns
from app.ledger.dra.stocks import Stocks
from app.ledger.dra.supply import Supply
from app.ledger.facts import Facts
from app.ledger.filing import Filing
from app.ledger.records import Task

_FIRST_WITH_LIMITS = 34  # the minor release in which DRA began to serve them


class DraTracker:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.supply = Supply(facts.pools)
        self.resolver = Resolver(self.supply, facts)
        self.limits = LimitResolver(self.supply, self.resolver, facts)
        self.stocks = Stocks(facts, self.supply, self.limits, self.node_changed)
        self._demands = Demands(facts, self.supply, self.resolver, self.limits, self.stocks)
        self._loose_ends = ends = LooseEnds(self.resolver, self.limits)
        self.stand_ins = StandIns(facts, self.resolver, ends)

        # What other layers use of those parts.
        self.resource_claims, self._sharers = self.resolver.resource_claims, self.resolver.sharers
        self.selectors, self.chores = self.supply.selectors, self._demands.chores
        self.resolve, self.refresh = self._demands.resolve, self._demands.refresh
        self.half_bound, self.begun, self.left_over = ends.half_bound, ends.begun, ends.left_over

        self.is_forbidden = False  # the cluster serves DRA's kinds, and we may not read them
        self.on_limit_claim: Callable[[str], None] = lambda _: None  # with its pod's UID
        self._dirty: dict[str, None] = {}  # ResourceClaims
        self._changed: dict[str, None] = {}  # pods that have come or changed since the last `settle`
        self._settled: dict[str, tuple[Hashable, str | None]] = {}  # each ResourceClaim's gist and payer
        self._by_template = Filing[str]()  # pods whose ResourceClaims have yet to be made
        self._ahead: dict[str, int] = {}  # versions that we have seen before the watch
        self.without_allocator: set[str] = set()  # schedulers
        self._by_pool = Filing[PoolKey]()  # allocated ResourceClaims

    # What the API server says.

    def put_slice(self, name: str, new: Slice | None) -> None:
        nodes, moved = self.supply.put_slice(name, new)
        for key in [key for pool in moved for key in self._by_pool.get(pool)]:
            self._dirty[key] = None
            self._facts.sort_far_tenants(
                [*self.resolver.users.get(key, ()), self.stand_ins.uids.get(key, "")]
            )
        self._facts.sort_far_tenants(self._facts.holds if moved else ())
        self.stocks.restock(nodes)
        self.settle()

    def put_class(self, name: str, new: DeviceClass | None) -> None:
        if self.supply.put_class(name, new):
            self.stocks.restock(self._facts.stocked)
            self._resolve_all()

    def put_rule(self, name: str, new: TaintRule | None) -> None:
        if self.supply.put_rule(name, new):
            self.stocks.restock(self._facts.stocked)

    def put_template(self, key: str, new: Spec | None) -> None:
        old = self.resolver.templates.pop(key, None)
        self.resolver.templates |= {key: new} if new is not None else {}
        if old != new:
            self._demands.renew(self._by_template.get(key))

    def put_resource_claim(self, key: str, new: ResourceClaim | None) -> None:
        known = self.resource_claims.get(key)
        if new and known and new.uid == known.uid and new.version < self._ahead.get(key, 0):
            return
        self._ahead.pop(key, None)
        if new is None or new != known:  # the watch repeats what each reply of ours has shown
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
        self.stocks.restock(sorted(self.supply.note_failure(devices)))

    def set_blind(self, why: str) -> None:
        if why != self.resolver.blind:
            self.resolver.blind = why
            self._resolve_all()

    def set_release(self, minor: int) -> None:
        if self.limits.is_first_form != (is_first_form := minor <= _FIRST_WITH_LIMITS):
            self.limits.is_first_form = is_first_form
            self.stocks.restock(self._facts.stocked)
            self._resolve_limits()

    def set_denial(self, kind: Hashable, why: str) -> None:
        self.limits.denials.pop(kind, None)
        self.limits.denials |= {kind: why} if why else {}
        self._resolve_limits()

    # What kube-scheduler's calls show.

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
                self.stocks.restock([offer.node.name])
        self.settle()

    def forget_unseen(self, node: str) -> None:
        if self.limits.unseen.pop(node, None):
            self.stocks.restock([node])

    # For the ledger.

    def node_changed(self, name: str) -> None:
        if name not in self._facts.stocked:
            self.selectors.forget_node(name)
        if self.limits.count_node(name):
            self._resolve_limits()
        self._dirty |= dict.fromkeys(self.stand_ins.hosted_by(name))
        for task in (self._facts.tasks[uid] for uid in self._facts.stuck):
            if task.node == name:  # it may have been written off, or count again
                self.charge_anew(task)
        self.settle()

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and new.as_served and new.pod.limit_claim:
            self._note_able(new.pod.scheduler)
        if self.limits.by_owner or self.limits.making:
            self._follow_owner(old, new)
        if not ((old and old.pod.has_resource_claims) or (new and new.pod.has_resource_claims)):
            return
        self._demands.follow_selectors(old, new)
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
                    self.stand_ins.last_node[key] = task.node

    def charge_anew(self, task: Task) -> None:
        for key in self.resolver.keys_of(task):
            self._sharers.forget_payer(key)
            self._dirty[key] = None

    def settle(self) -> None:
        while self._dirty or self._changed:
            keys, uids, self._dirty, self._changed = self._dirty, self._changed, {}, {}
            for key in keys:
                uids |= dict.fromkeys(self._affected_by(key))
            self._demands.renew(uids)
            for key in keys:
                self._loose_ends.review(key)
                self.stand_ins.review(key)

    # What would take too long in one step.

    @property
    def is_behind(self) -> bool:
        """Whether `catch_up` has work. A server does its chores elsewhere, so that no pass waits for them."""
        return bool(self.stocks.stale or (self.chores.turns and not self.selectors.is_deferred))

    def catch_up(self) -> Iterator[None]:
        """Several callers may take turns."""
        while self.is_behind:
            if self.stocks.stale:
                self.stocks.restock_one(next(iter(self.stocks.stale)))
            elif batch := self.chores.step(*self.chores.turns.next()):
                self.selectors.ask(batch)
            yield

    def _follow_owner(self, old: Task | None, new: Task | None) -> None:
        """A ResourceClaim for a pod's limits is left over as soon as the bind that made it has failed."""
        if task := new or old:
            self._dirty |= dict.fromkeys(self.limits.by_owner.get(task.uid))
            if not self._facts.is_binding(task):
                self.limits.making.pop(task.uid, None)

    def _note_able(self, scheduler: str) -> None:
        if scheduler not in self.limits.able:
            self.limits.able.add(scheduler)
            self._changed |= {uid: None for uid, task in self._facts.pending.items() if task.shape.limits}

    def _affected_by(self, key: str) -> Iterable[str]:
        """All its pods only if something has changed for all, or each new pod would cost as much as all."""
        gist_before, payer_before = self._settled.pop(key, (None, None))
        if key not in self.resolver.users:
            return ()
        gist, payer = self._settled[key] = self.resolver.gist(key), self._sharers.payer(key).uid
        if gist != gist_before:
            return self.resolver.users[key]
        return filter(None, (payer, payer_before)) if payer != payer_before else ()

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
            self.stand_ins.last_node.pop(key, None)
        self._dirty[key] = None
        if nodes := self.supply.note_allocation(old, new):
            self.stocks.restock(sorted(nodes))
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
            if gone.given in task.devices and not self._facts.is_binding(task):
                self.resolver.lost.setdefault(task.uid, {})[gone.key] = kept
                self._sharers.remove(gone.key, task)
                self._sharers.add(kept.key, task)
                self._dirty[kept.key] = None

    def _resolve_all(self) -> None:
        self._demands.renew({uid: None for uids in self.resolver.users.values() for uid in uids})
        self._resolve_limits()

    def _resolve_limits(self) -> None:
        self._demands.renew([uid for uid, task in self._facts.pending.items() if self.limits.concerns(task)])
        self.settle()
