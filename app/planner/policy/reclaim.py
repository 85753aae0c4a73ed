"""What a workload may take from other queues. No rule here lets the victim take it back."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from enum import Flag, auto
from functools import cached_property, reduce
from itertools import compress, product
from math import inf
from operator import and_, or_
from typing import NamedTuple

from app.ledger.records import Task
from app.model.quantity import PODS
from app.planner.context import Context
from app.planner.policy.precedence import least_demand
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload
from app.quota.charges import UNIT, Amounts, add, is_device
from app.quota.shares import FairShares
from app.quota.usage import Standing
from app.quota.used import NO_DEMAND


class Ground(Flag):
    SHARE = auto()  # it stays within its share, and the victim keeps its own
    ENTITLEMENT = auto()  # it stays within its entitlement, and the victim is above its own
    GUARANTEE = auto()  # it stays within its guarantee, and the victim keeps its own
    YIELD = auto()  # the victim is above its entitlement, and only jobs that have run long go


NO_GROUND = Ground(0)
_EACH = (Ground.GUARANTEE, Ground.ENTITLEMENT, Ground.YIELD, Ground.SHARE)
RECLAIM = Ground.SHARE | Ground.ENTITLEMENT | Ground.GUARANTEE
# By whether it is within each of those three.
_GROUNDS = {
    within: reduce(or_, compress(RECLAIM, within), NO_GROUND) for within in product((False, True), repeat=3)
}


class Right(NamedTuple):
    """Against one queue in one pool."""

    grounds: Ground
    theirs: tuple[str, ...]  # its branches below the nearest common ancestor
    distance: int  # 0 for a sibling
    any_priority: bool
    kept_by: str  # the queue among those that is not reclaimable, if there is one

    @property
    def is_reclaimable(self) -> bool:
        return not self.kept_by


class _Loss(NamedTuple):
    total: Amounts
    by_job: dict[Hashable, Amounts]
    by_return: dict[Hashable, Amounts]  # the same, but an elastic gang can come back a little at a time


class Reclaim:
    def __init__(self, context: Context, workload: Workload) -> None:
        self._context, self._workload, self._own = context, workload, workload.job.queue
        self._tree = context.ledger.catalog.tree
        firsts = workload.root.pods[:1]  # a pod that was only posted, or is gated, is in no queue's demand
        self._is_real = all(
            task.uid in context.ledger.pending and not (task.pod.waiting and task.pod.waiting.gated)
            for task in firsts
        )
        self._rights: dict[tuple[str, str | None], Right | None] = {}
        self._excesses: dict[tuple[str, str, str], tuple[float, float]] = {}
        self._within: dict[tuple[str, str], Ground] = {}

    @cached_property
    def wanted(self) -> Amounts:
        context, shapes = self._context, {task.shape: None for task in self._workload.root.pods}
        # Of several classes that would do, those that some node has.
        either = (shape.dra.either() for shape in shapes if shape.dra and shape.dra.class_varies)
        classes = {
            name: UNIT * n for each in either for name, n in each.items() if name in context.usage.capacity
        }
        least = least_demand(context, self._workload).amounts
        return {name: n for name, n in {**classes, **least}.items() if name != PODS}

    @cached_property
    def pools(self) -> list[str]:
        return self._context.pools_for(self._workload)

    @cached_property
    def shares(self) -> FairShares:
        shares = self._context.shares
        return shares.fair_shares() if self._is_real else shares.if_asked(self._own, self.wanted)

    def debtors(self) -> Iterator[tuple[str, Right]]:
        """The queues whose pods it may evict, once for each pool."""
        for pool in self.pools if len(self._context.ledger.catalog.queues) > 1 else ():
            standing = reduce(or_, (self.standing(branch, pool) for branch in self._tree.path(self._own)))
            if standing or self._may_make_yield:
                for queue in self._lenders(pool, Ground.GUARANTEE in standing):
                    if (right := self.right(queue, pool)) and right.is_reclaimable:
                        yield queue, right

    def _lenders(self, pool: str, even_within_entitlement: bool) -> list[str]:
        """Those that are reclaimable and have more than their own. Many workloads ask the same."""
        context, known = self._context, self._context.remembered() if self._is_real else {}
        if (key := ("lenders", pool, even_within_entitlement, *self.wanted)) not in known:
            grounds = [Ground.GUARANTEE] if even_within_entitlement else [Ground.ENTITLEMENT, Ground.SHARE]
            known[key] = [
                name
                for name, account in sorted(context.usage.books(pool).accounts.items())
                if any(account.used)
                and self._tree.queue(name).is_reclaimable(context.settings.reclaim_from_volcano)
                and any(self._is_above(self._tree.path(name)[-1], pool, ground) for ground in grounds)
            ]
        return list(known[key])

    def right(self, queue: str, pool: str | None) -> Right | None:
        if (key := (queue, pool)) not in self._rights:
            is_known = queue != self._own and queue in self._context.ledger.catalog.queues
            self._rights[key] = self._right(queue, pool) if is_known and pool in self.pools and pool else None
        return self._rights[key]

    def standing(self, branch: str, pool: str) -> Ground:
        """What the branch, which is one of the workload's own, would keep within."""
        if (branch, pool) not in self._within:
            self._within[branch, pool] = self._standing_with(branch, pool, self._least_in_a_pool)
        return self._within[branch, pool]

    def keeps_within(self, draft: Draft, queue: str, taken_in: Collection[str | None]) -> bool:
        """In every pool where its pods land, or it would be that queue's next victim."""
        ours, theirs = self._tree.apart(self._own, queue)
        only_for_quota = not any(draft.demand.within(pool).amounts for pool in taken_in)
        if only_for_quota and not self._stays_behind(ours[0], theirs[0], draft.demand.amounts):
            return False
        # Its right was worked out from the least that it could come to, which for DRA's `All` is one device.
        is_larger = any(task.shape.dra and task.shape.dra.charge_varies for task in draft.placed.values())
        for pool, demand in draft.demand.by_pool.items() if len(self.pools) > 1 or is_larger else ():
            # A share says nothing where only the victim's return would make the pool contended.
            enough = RECLAIM if pool in taken_in else RECLAIM & ~Ground.SHARE
            if demand.amounts and not enough & self._grounds_with(ours, pool, demand.amounts):
                return False
        return True

    def _stays_behind(self, ours: str, theirs: str, more: Mapping[str, int]) -> bool:
        """Over all pools. Each could be entitled in the pool that the other has just left."""
        shares, own, other = self._context.shares, self._tree.queue(ours), self._tree.queue(theirs)
        use, others = shares.with_more(ours, None, more), shares.lasting(theirs, None)
        return all(
            use[name] <= UNIT * max(own.deserved.get(name, 0), self._tree.guarantee(ours, None).get(name, 0))
            or use[name] / own.weight < others.get(name, 0) / other.weight
            for name in list(filter(is_device, self.wanted)) or self.wanted
            if name in use
        )

    @cached_property
    def _least_in_a_pool(self) -> Mapping[str, int]:
        """A gang that can use several pools need take only one pod's room in each."""
        if len(self.pools) == 1 or not self._workload.is_gang:
            return self.wanted
        charges = [self._context.usage.least_charge(shape) for shape in self._workload.job.shapes]
        return {
            name: min((each[name] for each in charges if name in each), default=0) for name in self.wanted
        }

    def _standing_with(self, branch: str, pool: str, more: Mapping[str, int]) -> Ground:
        context, shares = self._context, self.shares
        use, plan = context.shares.with_more(branch, pool, more), context.plans.get(self._workload.key)
        held = plan.demand if plan and not plan.phase.collects else NO_DEMAND  # its holds count already
        use = add(use, {name: n for name, n in held.within(pool).amounts.items() if name in use}, -1)
        is_entitled = shares.is_within_entitlement(branch, pool, use)
        is_guaranteed = shares.is_within_guarantee(branch, pool, use)
        if self._least_in_a_pool is not self.wanted:  # what counts over all pools must cover all of it
            queue, total = self._tree.queue(branch), context.shares.with_more(branch, None, self.wanted)
            add(total, held.amounts, -1)
            over = {
                name
                for name, n in self._tree.guarantee(branch, None).items()
                if total.get(name, 0) > UNIT * n
            }
            is_guaranteed &= not over
            is_entitled &= is_guaranteed or all(
                total.get(name, 0) <= UNIT * n for name, n in queue.deserved.items()
            )
        within = (shares.is_within_share(branch, pool, use), is_entitled, is_guaranteed)
        return _GROUNDS[within]

    def _grounds_with(self, ours: Sequence[str], pool: str, more: Mapping[str, int]) -> Ground:
        standings = [self._standing_with(branch, pool, more) for branch in ours]
        return reduce(and_, standings) | (reduce(or_, standings) & Ground.GUARANTEE)

    def _grounds_in_one_pool(self, ours: Sequence[str], pool: str) -> Ground:
        """A gang that could use several pools may yet put all its pods in one."""
        if self._least_in_a_pool is self.wanted:
            return reduce(and_, (self.standing(branch, pool) for branch in ours))
        return self._grounds_with(ours, pool, self.wanted)

    def excess(self, queue: str, pool: str, resource: str) -> tuple[float, float]:
        """The most that the queue could lose in all, and the most that it could before its last victim."""
        if (key := (queue, pool, resource)) not in self._excesses:
            right, lasting = self.right(queue, pool), self._context.shares.lasting
            above = {
                ground: min(
                    lasting(b, pool).get(resource, 0) - self._floor(b, pool, resource, ground)
                    for b in right.theirs
                )
                for ground in _EACH
                if right and ground in right.grounds
            }
            in_all = (above.get(ground, 0) for ground in (Ground.SHARE, Ground.GUARANTEE))
            self._excesses[key] = (
                max(in_all),
                max(above.get(Ground.ENTITLEMENT, 0), above.get(Ground.YIELD, 0)),
            )
        return self._excesses[key]

    def allows(self, draft: Draft, victims: Sequence[Task], grounds_of: Callable[[Task], Ground]) -> bool:
        """Whether their queues can spare all of these, beside those that the draft has taken."""
        usage, jobs, holds = self._context.usage, draft.ledger.jobs, draft.ledger.holds
        usage.catch_up()
        by_queue: dict[tuple[str, str | None], list[Task]] = {}
        for task in victims:
            by_queue.setdefault((jobs.queue_of(task), usage.pool_of(task.node)), []).append(task)
        losses: dict[tuple[str, str | None], _Loss] = {}
        for (queue, pool), tasks in by_queue.items():
            for key in product(
                self._tree.apart(self._own, queue)[1], (pool, None) if self._tree.guaranteed else (pool,)
            ):
                loss = losses.setdefault(key, _Loss({}, {}, {}))
                for task in tasks:
                    group, hold, charge = task.pod.member.group, holds.get(task.uid), usage.charge(task)
                    gang = jobs.of(task) if group and jobs.of(task).is_gang else None
                    unit = hold.plan if hold else group if gang else task.uid
                    is_elastic = gang and len(gang.placed) > (gang.minimum or 0)
                    add(loss.total, charge)
                    add(loss.by_job.setdefault(unit, {}), charge)
                    add(loss.by_return.setdefault(task.uid if is_elastic else unit, {}), charge)
        for (queue, pool), tasks in by_queue.items():
            # A gang that goes whole may have further members in pools that are of no use to the workload.
            if pool and (right := self.right(queue, pool)):
                grounds = reduce(and_, map(grounds_of, tasks))
                ours = self._tree.apart(self._own, queue)[0]
                if placed := len(self.pools) > 1 and draft.demand.within(pool).amounts:
                    more = add(dict(placed), self._least_in_a_pool)
                    grounds &= self._grounds_with(ours, pool, more) | Ground.YIELD
                own = self._grounds_in_one_pool(ours, pool) if Ground.YIELD in grounds else RECLAIM
                if not any(
                    all(self._can_spare(draft, b, pool, losses[b, pool], g, own) for b in right.theirs)
                    for g in _EACH
                    if g in grounds
                ):
                    return False
        return all(
            self._keeps_guarantee(draft, branch, pool, loss) for (branch, pool), loss in losses.items()
        )

    @property
    def _may_make_yield(self) -> bool:
        return bool(self._tree.inherited(self._own).yield_after)

    def _right(self, queue: str, pool: str) -> Right | None:
        ours, theirs = self._tree.apart(self._own, queue)
        standings, grounds = [self.standing(branch, pool) for branch in ours], NO_GROUND
        for ground in (Ground.SHARE, Ground.ENTITLEMENT):
            if all(ground in each for each in standings) and all(
                self._is_above(b, pool, ground) for b in theirs
            ):
                grounds |= ground
        if any(Ground.GUARANTEE in each for each in standings) and self._is_above(
            theirs[-1], pool, Ground.GUARANTEE
        ):
            grounds |= Ground.GUARANTEE
        if self._may_make_yield and self._tree.inherited(queue).yield_after:
            grounds |= (
                Ground.YIELD if all(self._is_above(b, pool, Ground.YIELD) for b in theirs) else NO_GROUND
            )
        if not grounds:
            return None
        from_volcano = self._context.settings.reclaim_from_volcano
        kept_by = [b for b in (queue, *theirs) if not self._tree.queue(b).is_reclaimable(from_volcano)]
        any_priority = any(self._tree.queue(branch).reclaim_any_priority for branch in {*ours, self._own})
        return Right(grounds, theirs, len(ours) - 1, any_priority, "".join(kept_by[:1]))

    def _is_above(self, branch: str, pool: str, ground: Ground) -> bool:
        used = self._context.shares.lasting(branch, pool)
        return any(used.get(name, 0) > self._floor(branch, pool, name, ground) for name in self.wanted)

    def _floor(self, branch: str, pool: str, resource: str, ground: Ground) -> float:
        """What is the branch's own on that ground."""
        due = self.shares.due(branch, pool, resource)
        if ground is Ground.GUARANTEE:
            return due.guarantee
        if ground is Ground.SHARE:
            return due.share if due.is_contended else inf
        return due.entitlement if due.is_contended or is_device(resource) else inf

    def _can_spare(
        self, draft: Draft, branch: str, pool: str, loss: _Loss, ground: Ground, own: Ground
    ) -> bool:
        """`own` is what the workload's queue would keep within."""
        if ground is Ground.GUARANTEE:
            return True
        # Devices decide, or a queue that is short of CPU could keep every GPU.
        contended = [name for name in loss.total if self.shares.due(branch, pool, name).is_contended]
        devices = [
            name for name in loss.total if is_device(name) and (name in contended or name in self.wanted)
        ]
        for name in filter(self.wanted.__contains__, devices or contended):
            left, floor = self._left(draft, branch, pool, name, loss), self._floor(branch, pool, name, ground)
            if ground is Ground.SHARE:
                if left >= floor:
                    return True
            elif ground is Ground.YIELD and Ground.ENTITLEMENT not in own:  # no victim may be able to reclaim
                due = self.shares.due(branch, pool, name)
                floor = max(floor, due.share) if due.is_contended and Ground.SHARE not in own else floor
                if left + min(each[name] for each in loss.by_return.values() if name in each) > floor:
                    return True
            elif left + max(each[name] for each in loss.by_job.values() if name in each) > floor:
                return True  # only the last to go brings it below
        return False

    def _keeps_guarantee(self, draft: Draft, branch: str, pool: str | None, loss: _Loss) -> bool:
        """With pods that run, not with holds that may yet lapse."""
        for name, amount in self._tree.guarantee(branch, pool).items():
            accounts = (self._context.usage.account(queue, pool) for queue in self._tree.members(branch))
            held = sum(account.used.of(name, (Standing.READY, Standing.EVICTING)) for account in accounts)
            if name in loss.total and self._left(draft, branch, pool, name, loss) - held < UNIT * amount:
                return False
        return True

    def _left(self, draft: Draft, branch: str, pool: str | None, resource: str, loss: _Loss) -> int:
        return (
            sum(draft.lasting(queue, resource, pool) for queue in self._tree.members(branch))
            - loss.total[resource]
        )
