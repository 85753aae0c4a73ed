"""What each branch is due of one resource, given which leaves are busy. A busy one wants all there is."""

from math import inf
from typing import NamedTuple

from tests.checker.tree import ROOT


class Due(NamedTuple):
    entitlement: float
    share: float


class _Stake(NamedTuple):
    weight: int
    guarantee: float
    promised: float
    most: float  # of entitlement
    wanted: float


def due(tree, branch, pool, resource, whole, busy, sizes=None):
    """`sizes` are the pools' own amounts, for the share over all of them."""
    if branch == ROOT:
        return Due(whole, whole)
    parent = tree.parents[branch]
    above = due(tree, parent, pool, resource, whole, busy, sizes)
    stakes = {
        child: _stake(tree, child, pool, resource, whole, busy, sizes) for child in tree.children(parent)
    }
    if sum(stake.promised for stake in stakes.values()) >= above.entitlement:  # promises shrink alike
        claims = {child: (s.promised or 1, s.guarantee, s.promised) for child, s in stakes.items()}
    else:
        claims = {child: (s.weight, s.promised, s.most) for child, s in stakes.items()}
    entitled = _fill(above.entitlement, claims)
    claims = {child: (s.weight, min(s.wanted, entitled[child]), s.wanted) for child, s in stakes.items()}
    return Due(entitled[branch], _fill(above.share, claims)[branch])


def _stake(tree, branch, pool, resource, whole, busy, sizes):
    here, overall = tree.queue(branch).allotment(pool), tree.queue(branch).overall
    below = [_stake(tree, child, pool, resource, whole, busy, sizes) for child in tree.children(branch)]
    most = min(here.capability.get(resource, inf), overall.capability.get(resource, inf))
    own = max(here.guarantee.get(resource, 0), overall.guarantee.get(resource, 0))
    if pool is None:
        own = max(own, _promised_by_pools(tree.queue(branch), resource, sizes))
    guarantee = min(max(own, sum(stake.guarantee for stake in below)), most)
    if not _has_work(tree, branch, busy):
        return _Stake(here.weight, guarantee, guarantee, guarantee, guarantee)
    deserved = here.deserved.get(resource, overall.deserved.get(resource))
    promised = sum(stake.promised for stake in below) if deserved is None else deserved
    wanted = sum(stake.wanted for stake in below) if below else whole
    promised, wanted = (min(max(amount, guarantee), most) for amount in (promised, wanted))
    return _Stake(here.weight, guarantee, promised, most if deserved is None else promised, wanted)


def _promised_by_pools(queue, resource, sizes):
    return sum(
        min(max(each.guarantee.get(resource, 0), each.deserved.get(resource, 0)), sizes[pool][resource])
        for pool, each in queue.pools.items()
    )


def _has_work(tree, branch, busy):
    return branch in busy or any(_has_work(tree, child, busy) for child in tree.children(branch))


def _fill(whole, claims):
    """Each gets its weight times one level, within its floor and ceiling. Floors shrink alike."""

    def at(level):
        return {key: max(min(weight * level, most), least) for key, (weight, least, most) in claims.items()}

    if (floors := sum(at(0).values())) > whole:
        return {key: least * whole / floors for key, least in at(0).items()}
    low, high = 0, max(whole, 1)
    for _ in range(70):
        middle = (low + high) / 2
        low, high = (middle, high) if sum(at(middle).values()) <= whole else (low, middle)
    return at(low)
