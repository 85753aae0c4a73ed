"""How one resource of one pool is divided, level by level, among the branches of the queue tree."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from app.ledger.queue_tree import CLUSTER


class Claimant(NamedTuple):
    weight: float
    floor: float
    ceiling: float


def split(total: float, claimants: Sequence[Claimant]) -> list[int]:
    """Each gets its weight times one common level, within its floor and ceiling."""
    floors = sum(c.floor for c in claimants)
    if floors >= total:
        return [int(c.floor * max(total, 0) // floors) if c.floor else 0 for c in claimants]
    rising = [c for c in claimants if c.ceiling > c.floor]
    turns = sorted(
        [(c.floor / c.weight, c.weight) for c in rising] + [(c.ceiling / c.weight, -c.weight) for c in rising]
    )
    level, slope, left = 0.0, 0.0, total - floors
    for at, change in turns:
        if slope and (at - level) * slope >= left:
            level += left / slope
            break
        left -= (at - level) * slope if slope else 0
        level, slope = at, slope + change
    return [int(max(c.floor, min(c.ceiling, c.weight * level * (1 + 1e-14)))) for c in claimants]


class Quota(NamedTuple):
    """What a branch's settings come to in one pool, for one resource."""

    weight: int
    guarantee: float
    deserved: float | None  # less what it has in other pools, if that counts over all
    capability: float
    written: float = 0  # its `deserved`, whatever it has elsewhere
    names_pool: bool = False  # its `deserved` is written for this pool, and not over all
    floor: float = 0  # like a `deserved`, but it still gets its part by weight if that is more


class Due(NamedTuple):
    guarantee: int = 0
    entitlement: int = 0  # however little it wants, as long as it has work here
    share: int = 0  # given what every queue wants now
    is_contended: bool = False  # it and its siblings want more than their parent has
    deserved: int = 0  # as written, however small the pool is, but no more than its part of its parent's
    names_pool: bool = False  # or else `deserved` counts over all pools


class _Sum(NamedTuple):
    """Of a branch and all below it."""

    quota: Quota
    has_work: bool
    guarantee: float
    deserved: float
    promised: float  # what it deserves or is guaranteed, within its capability
    wanted: float
    names_pool: bool


def divide(
    total: int,
    children: Mapping[str, Sequence[str]],
    quota_of: Callable[[str, bool], Quota],
    demand: Mapping[str, float],
) -> dict[str, Due]:
    """`demand` is by leaf. `quota_of` is told whether the branch has work."""
    order = [CLUSTER]
    for branch in order:
        order += children.get(branch, ())
    sums: dict[str, _Sum] = {}
    for branch in reversed(order[1:]):
        below = [sums[child] for child in children.get(branch, ())]
        has_work = bool(demand.get(branch)) or any(each.has_work for each in below)
        sums[branch] = _sum(quota_of(branch, has_work), has_work, below, demand.get(branch, 0))
    dues, safe = {CLUSTER: Due(0, total, total)}, {CLUSTER: inf}
    for parent in filter(children.__contains__, order):
        siblings = {c: sums[c] for c in children[parent] if sums[c].has_work or sums[c].guarantee}
        if siblings and parent in dues:  # an idle parent's capability can cancel its children's guarantees
            safe.update(zip(siblings, _within(safe[parent], list(siblings.values())), strict=True))
            divided = _among(dues[parent], list(siblings.values()), [safe[child] for child in siblings])
            dues.update(zip(siblings, divided, strict=True))
    return dues


def _sum(quota: Quota, has_work: bool, below: Sequence[_Sum], demand: float) -> _Sum:
    guarantee, wanted = quota.guarantee, demand
    deserved, promised = quota.written, quota.deserved or 0
    names_pool = quota.names_pool
    if below:
        guarantee = max(guarantee, sum(each.guarantee for each in below))
        wanted = sum(each.wanted for each in below)
    if below and quota.deserved is None:
        deserved = sum(each.deserved for each in below)
        promised = sum(each.promised for each in below)
        names_pool = names_pool or any(each.names_pool and each.has_work for each in below)
    most = quota.capability
    guarantee = min(guarantee, most)
    promised = min(max(promised, guarantee, quota.floor), most) if has_work else guarantee
    wanted = min(max(wanted, guarantee), most)
    return _Sum(quota, has_work, guarantee, deserved if has_work else 0, promised, wanted, names_pool)


def _within(most: float, siblings: Sequence[_Sum]) -> list[float]:
    """What each deserves, if together they cannot have more than their parent."""
    written = sum(each.deserved for each in siblings)
    return [each.deserved if written <= most else each.deserved * most // written for each in siblings]


def _among(parent: Due, siblings: Sequence[_Sum], safe: Sequence[float]) -> list[Due]:
    entitlements = _entitlements(parent.entitlement, siblings)
    is_contended = sum(each.wanted for each in siblings) > parent.share
    if is_contended:
        pairs = zip(siblings, entitlements, strict=True)
        shares = split(parent.share, [Claimant(s.quota.weight, min(s.wanted, n), s.wanted) for s, n in pairs])
    else:
        shares = [int(each.wanted) for each in siblings]
    dues = []
    for each, entitlement, share, amount in zip(siblings, entitlements, shares, safe, strict=True):
        # What its children deserve protects them, and not a sibling of theirs that has borrowed.
        deserved = int(amount) if each.quota.written else 0
        guarantee = min(int(each.guarantee), entitlement)
        dues.append(Due(guarantee, entitlement, share, is_contended, deserved, each.names_pool))
    return dues


def _entitlements(total: int, siblings: Sequence[_Sum]) -> list[int]:
    """Guarantees come first, then what is deserved in this pool, then over all pools, and last weights."""
    if sum(each.promised for each in siblings) < total:
        claimants = []
        for each in siblings:
            goes_by_weight = each.has_work and each.quota.deserved is None
            ceiling = each.quota.capability if goes_by_weight else 0
            claimants.append(Claimant(each.quota.weight, each.promised, ceiling))
        return split(total, claimants)
    in_pool = [Claimant(s.promised or 1, s.guarantee, s.promised if s.names_pool else 0) for s in siblings]
    pairs = zip(siblings, split(total, in_pool), strict=True)
    return split(total, [Claimant(each.promised or 1, floor, each.promised) for each, floor in pairs])
