"""How one resource of one pool is divided, level by level, among the branches of the queue tree."""

from collections.abc import Callable, Mapping, Sequence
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
        return [int(c.floor * max(total, 0) / floors) if c.floor else 0 for c in claimants]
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


class Stake(NamedTuple):
    """What a branch's settings come to here."""

    weight: int
    guarantee: float
    deserved: float | None
    capability: float


class Due(NamedTuple):
    guarantee: int = 0
    entitlement: int = 0  # however little it wants, as long as it has work here
    share: int = 0  # given what every queue wants now
    is_contended: bool = False  # it and its siblings want more than their parent has


class _Sum(NamedTuple):
    """Of a branch and all below it."""

    stake: Stake
    has_work: bool
    guarantee: float
    promised: float
    wanted: float


def divide(
    total: int,
    children: Mapping[str, Sequence[str]],
    stake_of: Callable[[str, bool], Stake],
    demand: Mapping[str, float],
) -> dict[str, Due]:
    """`demand` is by leaf. `stake_of` is told whether the branch has work."""
    order = [CLUSTER]
    for branch in order:
        order += children.get(branch, ())
    sums: dict[str, _Sum] = {}
    for branch in reversed(order[1:]):
        below = [sums[child] for child in children.get(branch, ())]
        has_work = bool(demand.get(branch)) or any(each.has_work for each in below)
        sums[branch] = _sum(stake_of(branch, has_work), has_work, below, demand.get(branch, 0))
    dues = {CLUSTER: Due(0, total, total)}
    for parent in filter(children.__contains__, order):
        siblings = {c: sums[c] for c in children[parent] if sums[c].has_work or sums[c].guarantee}
        if siblings and parent in dues:  # an idle parent's capability can cancel its children's guarantees
            dues.update(zip(siblings, _among(dues[parent], list(siblings.values())), strict=True))
    return dues


def _sum(stake: Stake, has_work: bool, below: Sequence[_Sum], demand: float) -> _Sum:
    guarantee, promised, wanted = stake.guarantee, stake.deserved, demand
    if below:
        guarantee = max(guarantee, sum(each.guarantee for each in below))
        promised = sum(each.promised for each in below) if promised is None else promised
        wanted = sum(each.wanted for each in below)
    most = stake.capability
    guarantee = min(guarantee, most)
    promised = min(max(promised or 0, guarantee), most) if has_work else guarantee
    return _Sum(stake, has_work, guarantee, promised, min(max(wanted, guarantee), most))


def _among(parent: Due, siblings: Sequence[_Sum]) -> list[Due]:
    if (
        sum(each.promised for each in siblings) >= parent.entitlement
    ):  # promises shrink alike, guarantees last
        claimants = [Claimant(each.promised or 1, each.guarantee, each.promised) for each in siblings]
    else:
        claimants = [
            Claimant(
                s.stake.weight,
                s.promised,
                s.stake.capability if s.has_work and s.stake.deserved is None else 0,
            )
            for s in siblings
        ]
    entitlements = split(parent.entitlement, claimants)
    if is_contended := sum(each.wanted for each in siblings) > parent.share:
        pairs = zip(siblings, entitlements, strict=True)
        shares = split(parent.share, [Claimant(s.stake.weight, min(s.wanted, n), s.wanted) for s, n in pairs])
    else:
        shares = [int(each.wanted) for each in siblings]
    return [
        Due(min(int(each.guarantee), entitlement), entitlement, share, is_contended)
        for each, entitlement, share in zip(siblings, entitlements, shares, strict=True)
    ]
