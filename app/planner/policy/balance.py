"""Where each branch of the queue tree would stand against its quota, once some pods have come and gone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from math import inf
from typing import NamedTuple

from app.ledger.records import Task
from app.model.quantity import PODS
from app.planner.search.draft import Draft
from app.planner.search.gone import Gone
from app.planner.view import View
from app.quota.charges import UNIT, Amounts, add, is_device, named_devices
from app.quota.shares import FairShares


class Ground(Enum):
    """On which one queue takes room from another, the most usual first."""

    ENTITLEMENT = "entitlement"  # it stays within its entitlement, and the victim is above its own
    SHARE = "share"  # it stays within its share, and the victim keeps its own
    YIELD = "yield"  # the victim is above its entitlement, and only jobs that have run long go
    GUARANTEE = "guarantee"  # it stays within its guarantee, and the victim keeps its own


class Part(NamedTuple):
    """What some pods of one queue have in one pool."""

    queue: str
    pool: str | None
    amounts: Mapping[str, int]
    stranded: Mapping[str, int] = {}
    held: Mapping[str, int] = {}  # of the amounts, what only holds have


def parts_of(view: View, queue: str, tasks: Iterable[Task]) -> list[Part]:
    usage, by_pool = view.usage, dict[str | None, tuple[Amounts, Amounts, Amounts]]()
    for task in tasks:
        amounts, stranded, held = by_pool.setdefault(usage.pool_of(task.node), ({}, {}, {}))
        add(amounts, usage.charge(task))
        add(stranded, usage.stranded(task))
        if task.uid in view.ledger.holds:
            add(held, usage.charge(task))
    return [Part(queue, pool, *sums) for pool, sums in by_pool.items()]


def keeps_from_devices(has: Iterable[str], wanted: Iterable[str]) -> bool:
    """Pods without devices can take the CPU beside every idle one, though the pool has enough in all."""
    return any(map(is_device, wanted)) and not any(map(is_device, has))


class Balance(NamedTuple):
    """The pods that are going to stay, less what the draft has removed, with further gains and losses."""

    view: View
    shares: FairShares
    draft: Draft | None
    gains: Sequence[Part] = ()
    losses: Sequence[Part] = ()
    counts_holds: bool = True  # towards an excess

    def after(self, gains: Sequence[Part], losses: Sequence[Part] = ()) -> "Balance":
        return Balance(self.view, self.shares, self.draft, (*self.gains, *gains), (*self.losses, *losses))

    def use(self, branch: str, pool: str | None, resource: str) -> int:
        total = self.view.shares.lasting(branch, pool).get(resource, 0)
        return total + self._change(Gone.LASTING, "amounts", branch, pool, resource)

    def stranded(self, branch: str, pool: str | None, resource: str) -> int:
        total = self.view.shares.stranded(branch, pool).get(resource, 0)
        return total + self._change(Gone.STRANDED, "stranded", branch, pool, resource)

    def held(self, branch: str, pool: str | None, resource: str) -> int:
        """The part of its use that does not run yet, and may never."""
        total = self.view.shares.held(branch, pool).get(resource, 0)
        return total and total + self._change(Gone.HELD, "held", branch, pool, resource)

    def _change(self, what: Gone, field: str, branch: str, pool: str | None, resource: str) -> int:
        path = self.view.ledger.catalog.tree.path
        change = -self.draft.gone(what, (branch, pool), resource) if self.draft else 0
        for sign, parts in ((1, self.gains), (-1, self.losses)):
            for part in parts:
                if pool in (None, part.pool) and branch in path(part.queue):
                    change += sign * getattr(part, field).get(resource, 0)
        return change

    # The side of the queue that takes.

    def judged_by(self, branch: str, pool: str, asked: Collection[str]) -> list[str]:
        """The resources that its quota names. Without such, its devices and whatever else is contended."""
        if named := named_devices(self.view.ledger.catalog.tree.named(branch), asked):
            return named
        others = (name for name in self.view.usage.dra.once_each(asked) if name != PODS)
        return [
            name for name in others if is_device(name) or self.shares.due(branch, pool, name).is_contended
        ]

    def is_within(self, ground: Ground, branch: str, gains: Sequence[Part]) -> bool:
        """Whether the branch keeps within what that ground gives it, in each pool where it gains."""
        return ground is Ground.YIELD or all(self._is_within(ground, branch, part) for part in gains)

    def _is_within(self, ground: Ground, branch: str, gain: Part) -> bool:
        tree, pool = self.view.ledger.catalog.tree, gain.pool or ""
        if ground is Ground.GUARANTEE:
            overall = tree.guarantee(branch, None)
            names = [name for name in filter(is_device, gain.amounts) if name in overall]
            if not any(map(is_device, gain.amounts)):
                names = [name for name in gain.amounts if name in overall]
            return bool(names) and all(
                self.use(branch, pool, name) <= self.shares.due(branch, pool, name).guarantee
                and (
                    name in tree.guarantee(branch, pool)
                    or self.use(branch, None, name) <= UNIT * overall[name]
                )
                for name in names
            )
        for name in self.judged_by(branch, pool, gain.amounts):
            if ground is Ground.SHARE:
                due = self.shares.due(branch, pool, name)
                if due.is_contended and self.use(branch, pool, name) > due.share:
                    return False
            elif not self.is_entitled(branch, pool, name):
                return False
        return True

    def is_entitled(self, branch: str, pool: str, resource: str) -> bool:
        """What it deserves counts too, or one dead GPU would void the quota of a gang that fills it."""
        due = self.shares.due(branch, pool, resource)
        if due.deserved and self.use(branch, pool if due.names_pool else None, resource) <= due.deserved:
            return True
        is_within = self.use(branch, pool, resource) <= due.entitlement
        return is_within and (due.names_pool or not self._is_over_in_all(branch, resource))

    def covers(self, queue: str, pools: Iterable[str], amounts: Mapping[str, int]) -> bool:
        """Whether the queue would be entitled to these amounts in some pool, if it had nothing else."""
        leaf = self.view.ledger.catalog.tree.path(queue)[-1]
        for pool in pools:
            dues = {name: self.shares.due(leaf, pool, name) for name in self.judged_by(leaf, pool, amounts)}
            if all(amounts[name] <= max(due.entitlement, due.deserved) for name, due in dues.items()):
                return True
        return False

    def _is_over_in_all(self, branch: str, resource: str) -> bool:
        """An overall `deserved` is the entitlement in each pool, but a gang in two may not have it twice."""
        tree = self.view.ledger.catalog.tree
        deserved = tree.queue(branch).deserved.get(resource, inf)
        most = max(deserved, tree.guarantee(branch, None).get(resource, 0))
        return most < inf and self.use(branch, None, resource) > UNIT * most

    def deserves_pool(self, ground: Ground, ours: Sequence[str], pool: str, wanted: Collection[str]) -> bool:
        """Whether its claim rests on a `deserved` that is written for that very pool."""
        if ground is not Ground.ENTITLEMENT or pool not in self.view.ledger.catalog.tree.limited_pools:
            return False
        return any(self.shares.due(branch, pool, name).names_pool for branch in ours for name in wanted)

    # The side of the queue that loses.

    def borrowed_in(self, branch: str, pool: str, has: Collection[str], wanted: Collection[str]) -> list[str]:
        """The resources by which pods that have these can be a borrower's, to a workload that wants those."""
        if keeps_from_devices(has, wanted):
            return [name for name in has if name in wanted and name != PODS]
        judged = self.judged_by(branch, pool, has)
        # Devices decide, or a queue that is short of CPU could keep every GPU.
        if not named_devices(self.view.ledger.catalog.tree.named(branch), has):
            devices = filter(is_device, judged)
            judged = [
                n for n in devices if n in wanted or self.shares.due(branch, pool, n).is_contended
            ] or judged
        return [name for name in judged if name in wanted]

    def excess(
        self,
        ground: Ground,
        branch: str,
        pool: str,
        resource: str,
        *,
        for_pool: bool,
        is_scarce: bool = False,
    ) -> float:
        """What the branch has beyond what is its own on that ground.

        Its written `deserved` is its own however the pool shrinks. Only if that counts over all pools does it
        yield, to a claimant whose `deserved` is written `for_pool`. CPU and memory that the quota does not
        name are borrowed only if they are contended, or the caller knows that they are scarce.
        """
        due, is_named = self.shares.due(branch, pool, resource), self.counts_stranded(branch, resource)

        def has(where: str | None) -> int:
            use = self.use(branch, where, resource)
            if not self.counts_holds:
                use -= self.held(branch, where, resource)
            if is_named and ground is not Ground.GUARANTEE:
                use += self.stranded(branch, where, resource)
            return use

        if ground is Ground.GUARANTEE:
            return has(pool) - due.guarantee
        if not due.is_contended and (
            ground is Ground.SHARE or not (is_named or is_scarce or is_device(resource))
        ):
            return -inf
        excess = has(pool) - (due.share if ground is Ground.SHARE else due.entitlement)
        if due.deserved and (due.names_pool or not for_pool):
            return min(excess, has(pool if due.names_pool else None) - due.deserved)
        return excess

    def borrows(self, branch: str, parts: Sequence[Part]) -> bool:
        """Whether the branch is above its entitlement in what these have, if only by what its pods strand."""
        return not self.is_within(Ground.ENTITLEMENT, branch, parts) or any(
            self.excess(Ground.ENTITLEMENT, branch, part.pool or "", name, for_pool=False) > 0
            for part in parts
            for name in filter(is_device, self.view.usage.dra.once_each(part.amounts))
        )

    def counts_stranded(self, branch: str, resource: str) -> bool:
        """Where a quota ignores CPU and memory, a pod must not get a whole node for one GPU of it."""
        return resource in self.view.ledger.catalog.tree.named(branch)

    def strands(self, queue: str, pool: str | None) -> bool:
        leaf = self.view.ledger.catalog.tree.path(queue)[-1]
        return any(self.counts_stranded(leaf, name) for name in self.view.shares.stranded(leaf, pool))

    def keeps_guarantee(self, branch: str, lost: Part) -> bool:
        """With pods that run, and not with holds that may yet lapse."""
        return all(
            self.use(branch, pool, name) - self.held(branch, pool, name) >= UNIT * amount
            for pool in (lost.pool, None)
            for name, amount in self.view.ledger.catalog.tree.guarantee(branch, pool).items()
            if name in lost.amounts
        )
