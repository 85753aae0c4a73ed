"""What each branch of the queue tree is due in each pool, and where it stands against that."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import chain, pairwise
from math import inf
from operator import attrgetter

from app.ledger.ledger import Ledger
from app.ledger.queue_tree import CLUSTER, QueueTree
from app.model.quantity import PODS
from app.model.queue import Allotment, Queue
from app.model.shared import Frozen
from app.quota.charges import UNIT, Amounts, add
from app.quota.demand import Waiting
from app.quota.remainders import Remainders
from app.quota.split import Due, Quota, divide
from app.quota.usage import LASTING, Account, Status, Usage

_NOTHING_DUE = Due()


class FairShares:
    """For the queues' demand at one moment. Each pool's resources are divided as they are asked about."""

    def __init__(self, divided: Callable[[str, str], Mapping[str, Due]]) -> None:
        self._divided = divided
        self._dues: dict[tuple[str, str], Mapping[str, Due]] = {}

    def due(self, branch: str, pool: str, resource: str) -> Due:
        if (key := (pool, resource)) not in self._dues:
            self._dues[key] = self._divided(pool, resource)
        return self._dues[key].get(branch, _NOTHING_DUE)


class Shares:
    def __init__(self, ledger: Ledger, usage: Usage, waiting: Waiting, remainders: Remainders) -> None:
        self._ledger, self._usage, self._waiting, self._remainders = ledger, usage, waiting, remainders
        self._last: tuple[object, FairShares] | None = None
        self._divided: dict[tuple[str, str], tuple[object, dict[str, Due]]] = {}
        self._summed_at: object = None
        self._sums: dict[Hashable, Amounts] = {}

    def fair_shares(self) -> FairShares:
        stamp = self._remainders.stamp
        if self._last is None or self._last[0] != stamp:
            self._last = (stamp, FairShares(partial(self._divide, "", {})))
        return self._last[1]

    def if_asked(self, queue: str, more: Mapping[str, int]) -> FairShares:
        """With the demand of pods that do not exist."""
        return FairShares(partial(self._divide, queue, more))

    def lasting(self, branch: str, pool: str | None) -> Amounts:
        """What it has once the leaving pods have gone. The caller must not change it."""
        return self._sum(branch, pool, _lasting)

    def in_use(self, branch: str, pool: str | None) -> Amounts:
        """The same, without the holds that still wait for their victims."""
        return self._sum(branch, pool, _in_use)

    def held(self, branch: str, pool: str | None) -> Amounts:
        """The part of what is lasting that does not run yet."""
        return self._sum(branch, pool, _held)

    def stranded(self, branch: str, pool: str | None) -> Amounts:
        return self._sum(branch, pool, _stranded)

    def _sum(self, branch: str, pool: str | None, of: Callable[[Account], Amounts]) -> Amounts:
        ledger = self._ledger
        stamp = (ledger.changes.position, ledger.jobs.revision, ledger.catalog.revision)
        if self._summed_at != stamp:
            self._usage.catch_up()
            self._summed_at, self._sums = stamp, {}
        if (key := (branch, pool, of)) not in self._sums:
            accounts = self._usage.in_pool(pool).accounts
            total = self._sums[key] = {}
            for account in filter(None, map(accounts.get, ledger.catalog.tree.members(branch))):
                add(total, of(account))
        return self._sums[key]

    def _divide(self, asker: str, more: Mapping[str, int], pool: str, resource: str) -> Mapping[str, Due]:
        usage, tree = self._usage, self._ledger.catalog.tree
        usage.catch_up()
        sums = usage.in_pool(pool)
        if resource == PODS or resource not in sums.capacity:
            return {}
        demand = {q: n for q, each in sums.accounts.items() if (n := each.used[Status.RUNNING].get(resource))}
        waiting = self._waiting.startable_in(pool, resource)
        for queue, amount in self._remainders.by_queue(resource).items():
            waiting[queue] = max(waiting.get(queue, 0), amount)  # its pending pods may be those very members
        add(demand, waiting)
        for queue, account in sums.accounts.items():
            # A hold may come to more than its pod's least charge, and must not put its queue above its share.
            if (lasting := account.used.of(resource, LASTING)) > demand.get(queue, 0):
                demand[queue] = lasting
        add(demand, {asker: more.get(resource, 0)})
        is_only = not any(
            resource in usage.in_pool(other).capacity for other in usage.pool_names if other != pool
        )
        children = _branches_that_count(tree, frozenset(demand))
        elsewhere = {} if is_only else self._elsewhere(pool, resource, chain(*children.values()))
        inputs, key = (tree, sums.capacity[resource], demand, elsewhere, is_only), (pool, resource)
        if key not in self._divided or self._divided[key][0] != inputs:

            def quota_of(branch: str, has_work: bool) -> Quota:
                queue = tree.queue(branch)
                local = queue.pools.get(pool)
                return _quota(queue, local, resource, elsewhere.get(branch, 0), has_work or is_only)

            by_leaf = {tree.path(queue)[-1]: amount for queue, amount in demand.items()}
            self._divided[key] = inputs, divide(sums.capacity[resource], children, quota_of, by_leaf)
        return self._divided[key][1]

    def _elsewhere(self, pool: str, resource: str, branches: Iterable[str]) -> Amounts:
        """What the queues whose settings count over all pools have in the others."""
        found = {}
        for queue in filter(None, map(self._ledger.catalog.queues.get, branches)):
            name = queue.name
            if resource in queue.capability or resource in queue.guarantee or resource in queue.deserved:
                everywhere, here = self.lasting(name, None), self.lasting(name, pool)
                found[name] = everywhere.get(resource, 0) - here.get(resource, 0)
        return found


@lru_cache(maxsize=16)
def _branches_that_count(tree: QueueTree, busy: frozenset[str]) -> dict[str, list[str]]:
    """By parent, in the tree's order. One that has neither work nor a guarantee changes nobody's part."""
    children = {parent: set(guaranteed) for parent, guaranteed in tree.guaranteed.items()}
    for queue in filter(tree.parents.__contains__, busy):
        for parent, branch in pairwise((CLUSTER, *tree.path(queue))):
            children.setdefault(parent, set()).add(branch)
    return {
        parent: sorted(branches, key=lambda branch: (branch not in tree.parents, branch))
        for parent, branches in children.items()
    }


def _lasting(account: Account) -> Amounts:
    return account.used.total(LASTING)


def _in_use(account: Account) -> Amounts:
    return account.used.total((Status.RUNNING, Status.READY))


def _held(account: Account) -> Amounts:
    return account.used.total((Status.READY, Status.EVICTING))


def _stranded(account: Account) -> Amounts:
    return account.stranded


def _quota(queue: Queue, local: Allotment | None, resource: str, elsewhere: int, is_here: bool) -> Quota:
    """A guarantee that names no pool is kept in those where its queue `is_here`."""
    overall = queue.allotment(None)

    def amounts(field: Callable[[object], Mapping[str, int]]) -> tuple[float | None, float | None]:
        here, everywhere = field(local).get(resource) if local else None, field(overall).get(resource)
        return here and here * UNIT, everywhere and max(everywhere * UNIT - elsewhere, 0)

    if not (local or queue.capability or queue.guarantee or queue.deserved):
        return Quota(queue.weight, 0, None, inf)
    kept, deserved, most = (amounts(attrgetter(name)) for name in ("guarantee", "deserved", "capability"))
    return Quota(
        local.weight if local else queue.weight,
        max(kept[0] or 0, (kept[1] or 0) * is_here),
        deserved[1] if deserved[0] is None else deserved[0],
        min((amount for amount in most if amount is not None), default=inf),
        written=queue.deserved.get(resource, 0) * UNIT if deserved[0] is None else deserved[0],
        names_pool=deserved[0] is not None,
    )


def _over_all_pools(queue: Queue, resource: str, sizes: Mapping[str, int]) -> Quota:
    """With what its pools promise it together. None promises more than it has."""
    quota, guarantee, promised = _quota(queue, None, resource, 0, True), 0, 0
    for pool, each in queue.pools.items():
        guarantee += min(each.guarantee.get(resource, 0) * UNIT, sizes[pool])
        promised += min(
            max(each.deserved.get(resource, 0), each.guarantee.get(resource, 0)) * UNIT, sizes[pool]
        )
    # It keeps its part by weight of the other pools, so what it deserves in some is only a floor.
    quota = quota._replace(guarantee=max(quota.guarantee, guarantee), written=max(quota.written, promised))
    return quota._replace(floor=promised, names_pool=promised > 0)


def share_if_all_busy(usage: Usage, queue: str, pool: str | None, resource: str) -> float:
    tree, total = usage.catalog.tree, usage.in_pool(pool).capacity.get(resource)
    if total is None or resource == PODS or queue not in usage.catalog.queues:  # deleted during a search
        return inf
    leaf = tree.path(queue)[-1]
    sizes = Frozen({name: usage.in_pool(name).capacity.get(resource, 0) for name in tree.limited_pools})
    dues = _all_busy(tree, "" if tree.is_team(leaf) else leaf, pool, resource, total, sizes)
    due = dues.get(leaf, _NOTHING_DUE)
    # What it deserves is not borrowed, however the cluster shrinks.
    return max(due.share, due.deserved if due.names_pool or pool is None else 0)


@lru_cache(maxsize=64)
def _all_busy(
    tree: QueueTree, also: str, pool: str | None, resource: str, total: int, sizes: Frozen[int]
) -> dict[str, Due]:
    def quota_of(branch: str, _: bool) -> Quota:
        queue = tree.queue(branch)
        if pool is None:
            return _over_all_pools(queue, resource, sizes)
        return _quota(queue, queue.pools.get(pool), resource, 0, True)

    teams = (branch for branch in tree.parents if tree.is_team(branch) and branch not in tree.children)
    return divide(total, tree.children, quota_of, dict.fromkeys((*teams, also), total))


def fullness(used: Mapping[str, int], whole: Mapping[str, int]) -> float:
    """The largest part that is used of any resource: a queue's of its share, or a job's of the cluster."""
    return max(
        [n / max(whole[name], 1) for name, n in used.items() if name in whole and name != PODS], default=0
    )
