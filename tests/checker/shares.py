"""What a branch is entitled to, of one resource in one pool, in exact fractions.

The manual leaves some things open: which siblings have work in a pool, whether an idle one's deserved is
set aside, and how much of an amount for all pools falls to one. So the answer is a least and a most. The
least gives the branch and its ancestors their most modest claims, and all others their boldest.
"""

from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import inf
from typing import NamedTuple

from tests.checker.amounts import capacity, charged, in_pool, total
from tests.checker.mig import with_cards
from tests.checker.tree import ROOT


class Claim(NamedTuple):
    """The first four are steps, each at least as high as the one before."""

    guarantee: Fraction
    for_the_pool: Fraction  # with what it deserves in this very pool
    deserved: Fraction
    ceiling: Fraction  # of its entitlement, which goes by weight from the last step up to here
    weight: int
    wants: Fraction


class Reading(NamedTuple):
    pools_first: bool  # whether one queue's deserved for the pool goes before another's for all pools
    lifts_parents: bool  # whether a parent without a deserved is promised what its children are
    is_capped: bool  # whether a capability bounds the entitlement


def pour(whole, vessels):
    """Raises one level until `whole` is used up. A vessel has a width, what it holds, and a brim.

    One that holds 6 and is 2 wide gets more only once the level has passed 3.
    """

    def at(level):
        return [max(held, min(width * level, brim)) for width, held, brim in vessels]

    bends = {Fraction(mark, width) for width, *marks in vessels if width for mark in marks}
    low = Fraction(0)
    for high in sorted(bends):
        if sum(at(high)) > whole:
            # Between two bends the sum grows in a straight line.
            return at(low + (high - low) * (whole - sum(at(low))) / (sum(at(high)) - sum(at(low))))
        low = high
    return at(low)


@lru_cache(maxsize=4096)
def entitlements(whole, claims, pools_first):
    """Each step is served before the next, and where there is too little it shrinks in proportion."""
    given = [0] * len(claims)
    for step in ("guarantee", *["for_the_pool"] * pools_first, "deserved"):
        promises = [getattr(claim, step) for claim in claims]
        given = pour(whole, [(promise, held, promise) for promise, held in zip(promises, given, strict=True)])
    return pour(whole, [(c.weight, held, c.ceiling) for c, held in zip(claims, given, strict=True)])


@lru_cache(maxsize=4096)
def _shares(whole, claims, entitled):
    """What a sibling does not want goes to the others, by weight."""
    return pour(
        whole, [(c.weight, min(due, c.wants), c.wants) for c, due in zip(claims, entitled, strict=True)]
    )


class Shares:
    """The leaves in `busy` have work in the pool for certain. A pool of None stands for all of them."""

    def __init__(self, state, pool, resource, busy=()):
        self._state, self._tree, self._pool, self._resource = state, state.tree, pool, resource
        here = in_pool(state, pool)
        leaving = {name for name, pod in here.pods.items() if pod.deleted_at and not pod.is_filler}
        smallest, largest = here.without(leaving), here.without_fillers()
        self._sizes = {False: self._size(smallest), True: self._size(largest)}
        running = (pod for pod in charged(here, ROOT) if pod.runs and self._amount(pod.charge))
        self._busy = {
            False: {*busy, *(self._tree.leaf(pod.queue) for pod in running)},
            True: {*busy, *(self._tree.leaf(pod.queue) for pod in state.pods.values())},
        }
        self._is_one_of_several = pool is not None and len(here.nodes) < len(state.nodes)
        self._known = {}

    def least(self, branch):
        return self._bound(branch, False)

    def most(self, branch):
        return self._bound(branch, True)

    def if_all_were_busy(self, leaf, *, most):
        """Its share, if it and every team wanted all that their capabilities allow."""
        self._busy = dict.fromkeys((False, True), frozenset({leaf, *self._tree.teams()}))
        self._known = {}
        readings = (Reading(*choices, True) for choices in product((False, True), repeat=2))
        return (max if most else min)(self._due(leaf, most, each, with_share=True)[1] for each in readings)

    def _bound(self, branch, most):
        if (branch, most) not in self._known:
            readings = (Reading(*choices) for choices in product((False, True), repeat=3))
            dues = (self._due(branch, most, each)[0] for each in readings)
            self._known[branch, most] = (max if most else min)(dues)
        return self._known[branch, most]

    def _due(self, branch, most, reading, with_share=False):
        """Its entitlement and its share, level by level from the top."""
        entitled = share = self._sizes[most]
        for own in reversed(self._tree.upward(branch)[self._tree.leaf(branch) != branch :]):
            siblings = self._tree.children(self._tree.parents.get(own, ROOT))
            if own not in siblings:
                return 0, 0  # the queue has been deleted
            claims = tuple(self._claim(each, (each == own) == most, reading) for each in siblings)
            all_entitled = entitlements(entitled, claims, reading.pools_first)
            entitled = all_entitled[siblings.index(own)]
            if with_share:
                share = _shares(share, claims, tuple(all_entitled))[siblings.index(own)]
        return entitled, share

    def _claim(self, branch, is_bold, reading):
        key = branch, is_bold, reading[1:]
        if key not in self._known:
            self._known[key] = self._work_out_claim(branch, is_bold, reading)
        return self._known[key]

    def _work_out_claim(self, branch, is_bold, reading):
        queue, name = self._tree.queue(branch), self._resource
        here, overall = queue.allotment(self._pool), queue.overall
        below = [self._claim(child, is_bold, reading) for child in self._tree.children(branch)]
        has_work = branch in self._busy[is_bold] or any(claim.weight for claim in below)
        guarantee = max(
            self._in_pools(queue, "guarantee") or 0,
            self._part_of(overall.guarantee.get(name, 0), branch, is_bold),
            sum(claim.guarantee for claim in below),
        )
        for_the_pool = self._in_pools(queue, "deserved")
        written = None if self._pool is None else for_the_pool
        if written is None and name in overall.deserved:
            written = self._part_of(overall.deserved[name], branch, is_bold)
        lifting = below if written is None and reading.lifts_parents else ()
        for_the_pool = max(for_the_pool or 0, sum(claim.for_the_pool for claim in lifting))
        deserved = max(written or 0, sum(claim.deserved for claim in lifting))
        wants = sum(claim.wants for claim in below) if below else self._sizes[True] * has_work
        ceiling = self._sizes[True] if written is None and has_work else 0
        steps = [guarantee, for_the_pool, deserved, ceiling] if has_work or is_bold else [guarantee, 0, 0, 0]
        most = min(each.capability.get(name, inf) for each in (here, overall)) if reading.is_capped else inf
        steps = [min(max(steps[: at + 1]), most) for at in range(4)]
        return Claim(*steps, here.weight * has_work, min(max(wants, guarantee), most))

    def _in_pools(self, queue, field):
        """What is written for this pool. Over all pools it is their sum, as far as each has that much."""
        if self._pool is not None:
            return getattr(queue.allotment(self._pool), field).get(self._resource)
        return sum(
            min(getattr(each, field).get(self._resource, 0), self._size(in_pool(self._state, pool)))
            for pool, each in queue.pools.items()
        )

    def _part_of(self, amount, branch, is_bold):
        """Of an amount for all pools: the whole, or what the branch does not use in the others."""
        if is_bold or not self._is_one_of_several or not amount:
            return amount
        elsewhere = (pod for pod in charged(self._state, branch) if self._state.pool_of(pod) != self._pool)
        return max(amount - self._amount(total(elsewhere)), 0)

    def _size(self, state):
        return self._amount(capacity(state))

    def _amount(self, amounts):
        return with_cards(amounts)[self._resource]
