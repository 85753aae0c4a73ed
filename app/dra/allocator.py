"""Finds devices on one node for all of a pod's ResourceClaims together."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from app.dra.choosing import objection_to
from app.dra.closed import Closed
from app.dra.demand import DeviceDemand, Want
from app.dra.memory import Outcome
from app.dra.resource_claims import MOST_RESULTS, Given, Result
from app.dra.slices import Device, DeviceId, Reach
from app.dra.specs import Constraint, Option
from app.dra.stock import NO_STOCK, Stock, consumed_by, positions_in
from app.dra.taken import Taken
from app.model.node import Node
from app.model.rules import AffinityTerm
from app.model.selector import Selector

_MOST_TRIES = 2000  # devices, over one search, which is exponential
_COMPARISONS_IN_A_TRY = 64  # for a constraint, which take about as long

_Results = tuple[Result, ...]


class Site(NamedTuple):
    """One node's devices, and the allocations that count there."""

    node: Node
    taken: Taken
    given: Mapping[str, Given]  # by ResourceClaim
    answers: dict[DeviceDemand, tuple[Given, ...] | None]  # for a caller to remember them in


def site_of(node: Node, stock: Stock | None, given: Mapping[str, Given]) -> Site:
    results = (result for each in given.values() for result in each.results)
    return Site(node, Taken(stock or NO_STOCK).plus(results), given, {})


def free_for(demand: DeviceDemand, site: Site) -> int | None:
    """The devices that would do, as a mask, if counting them settles whether it fits."""
    stock, option = site.taken.stock, demand.only_option
    if option is None or not stock.is_plain or (option.number or 0) > MOST_RESULTS:
        return None
    return usable(demand, option, stock) & ~site.taken.whole


def usable(demand: DeviceDemand, option: Option, stock: Stock) -> int:
    """kube-scheduler's own allocator may know what Berth does not, and has the last word."""
    match = stock.match(option)
    if not demand.is_stock:
        return match.usable & ~stock.closed
    # It knows nothing of a pod's choice of cards, so there must be no wrong one for it to take.
    is_safe = not (option.choice and (match.unwanted or stock.unread & stock.unwanted(option.choice)))
    return match.usable | stock.unread if is_safe else 0


def allocate(
    demand: DeviceDemand,
    keys: Sequence[str],
    site: Site,
    earlier: Sequence[Given] = (),
    *,
    spread: bool = False,
) -> tuple[Given, ...] | None:
    """One for each of the ResourceClaims called `keys`. It keeps what it was given `earlier`, if it can."""
    settled = [want.given or site.given.get(want.shared_as) for want in demand.wants]
    taken = site.taken
    if taken.stock.closed and _closed_among_given(demand, taken.stock):
        return None
    if demand.drops_choice:
        return None
    for want, given in zip(demand.wants, settled, strict=True):
        if given and demand.choosy_options and objection_to(given, want, taken.stock):
            return None
        # kube-scheduler's own allocator knows nothing of holds, so what it has given stands.
        is_final = want.given and demand.is_stock
        if given and not (given.reach.includes(site.node) and (is_final or _is_free(given, site, want))):
            return None
        if given and given.key not in site.given:
            taken = taken.plus(given.results)
    open_wants = [want for want, given in zip(demand.wants, settled, strict=True) if not given]
    before = {given.key: given.results for given in earlier}
    kept = [before.get(key) for key, given in zip(keys, settled, strict=True) if not given]
    found = _if_still_free(demand, open_wants, kept, taken)
    if found is None:
        found = _find(demand, tuple(at for at, given in enumerate(settled) if not given), taken, spread)
    if found is None:
        return None
    chosen = iter(found)
    return tuple(
        given or Given(key, results := next(chosen), _reach(results, site))
        for key, given in zip(keys, settled, strict=True)
    )


def _find(
    demand: DeviceDemand, unsettled: tuple[int, ...], taken: Taken, spread: bool
) -> tuple[_Results, ...] | None:
    """Devices for the wants at those places. Nodes that are alike in all that matters share one search."""
    if not unsettled:
        return ()
    stock, (selectors, searches) = taken.stock, taken.stock.knowledge
    # Idle nodes have an allowance of their own, since their verdict is whether the pod could ever start.
    effort = searches.of((demand, unsettled, spread, bool(taken.whole or taken.shares)))
    state = (
        stock.likeness(demand.readings),
        tuple(map(stock.pattern, demand.constrained)),
        taken.likeness(),
        tuple(stock.match(option).unwanted for option in demand.choosy_options),
    )
    if state in effort.outcomes:
        outcome = effort.outcomes[state]
    elif not effort.may_search():
        return None
    else:
        search = _Search(demand, [demand.wants[at] for at in unsettled], taken, spread, effort.allowance)
        misses, outcome = selectors.misses, search.run()
        effort.spend(search.backtracked, len(search.options) if outcome is None and search.gives_up else 0)
        if selectors.misses == misses:
            effort.outcomes[state] = outcome
    if outcome is None:
        return None
    return tuple(tuple(result_for(option, stock.devices[at]) for option, at in picks) for picks in outcome)


def first_error(demand: DeviceDemand, stock: Stock) -> str:
    """Of any of its selectors, on any of these devices."""
    selectors, searches = stock.knowledge
    errors, state = searches.of(demand).errors, stock.likeness(demand.readings)
    if (error := errors.get(state)) is None:
        misses = selectors.misses
        error = next(filter(None, (stock.match(option).error for option in demand.options())), "")
        if selectors.misses == misses:
            errors[state] = error
    return error


def first_closed(demand: DeviceDemand, stock: Stock) -> Closed | None:
    """Why Berth keeps from the pod some device that it has, or that might do."""
    if demand.is_stock or not stock.closed:
        return None
    wanted = (
        at for option in demand.options() for at in positions_in(stock.may_match(option) & stock.closed)
    )
    return _closed_among_given(demand, stock) or next((stock.why_closed[at] for at in wanted), None)


def _closed_among_given(demand: DeviceDemand, stock: Stock) -> Closed | None:
    """What closes a device may hold for each pod that uses it, and not only for its allocation."""
    for want in () if demand.is_stock else demand.wants:
        for result in want.given.results if want.given else ():
            closed = stock.why_closed.get(stock.positions.get(result.device, -1))
            if closed and not closed.serves_sharers:
                return closed
    return None


def _is_free(given: Given, site: Site, want: Want) -> bool:
    """A shared ResourceClaim's devices may be held for a preemptor, or planned on top of others."""
    others = {key: each for key, each in site.given.items() if key != given.key}
    taken = site_of(site.node, site.taken.stock, others).taken
    for result in given.results:
        is_unlisted = want.given and result.device not in taken.stock.positions
        if not is_unlisted and taken.obstacle(result):
            return False
        taken = taken.plus([result])
    return True


def _if_still_free(
    demand: DeviceDemand, wants: Sequence[Want], kept: Sequence[_Results | None], taken: Taken
) -> tuple[_Results, ...] | None:
    """What was chosen earlier, perhaps so that a fellow member would fit."""
    stock, found = taken.stock, []
    for want, results in zip(wants, kept, strict=True):
        picks: list[_Pick] = []
        for result in results or ():
            option, at = want.spec.option(result.request), stock.positions.get(result.device)
            if (
                option is None
                or option.number is None
                or at is None
                or not usable(demand, option, stock) >> at & 1
            ):
                return None
            pick = _Pick(option, stock.devices[at], result_for(option, stock.devices[at]))
            if (
                pick.result != result
                or taken.obstacle(result)
                or not _goes_with(pick, picks, want.spec.constraints)
            ):
                return None
            picks.append(pick)
            taken = taken.plus([result])
        if results is None:
            return None
        found.append(results)
    return tuple(found)


def _reach(results: _Results, site: Site) -> Reach:
    stock = site.taken.stock
    devices = [stock.devices[stock.positions[result.device]] for result in results]
    if any(device.reach.node or device.binds_to_node for device in devices):
        return Reach(site.node.name)
    terms = [term for device in devices for term in device.reach.terms or ()]  # a slice has one at most
    labels, fields = (
        Selector(tuple(dict.fromkeys(each for term in terms for each in term[part].requirements)))
        for part in range(2)
    )
    return Reach(terms=(AffinityTerm(labels, fields),) if terms else None)


def result_for(option: Option, device: Device) -> Result:
    consumed = consumed_by(option, device) if device.is_shared else None
    shares = None if consumed is None else tuple(sorted(consumed.items()))
    return Result(option.name, device.id, option.device_class, option.is_admin, shares, device.handling)


class _Pick(NamedTuple):
    option: Option
    device: Device
    result: Result


class _Search:
    """It backtracks, because an early request must leave a later one its only device."""

    def __init__(
        self, demand: DeviceDemand, wants: Sequence[Want], taken: Taken, spread: bool, allowance: float
    ) -> None:
        self._demand, self._wants, self._taken, self._spread = demand, wants, taken, spread
        self.options = list(dict.fromkeys(option for want in wants for option in want.spec.options()))
        self._has_admin = any(option.is_admin for option in self.options)
        self._masks: dict[Option, int] = {}
        self._kinds: dict[DeviceId, Hashable] = {}
        self._tries_left, self._allowance = float(_MOST_TRIES), allowance
        self._left_at_dead_end: float | None = None  # the tries, at the first

    def run(self) -> Outcome:
        """It keeps a stack of its own, since a gang's ResourceClaims could outnumber Python's frames."""
        wants, places = self._wants, self._taken.stock.positions
        if not self._could_meet(wants, self._taken):
            return None
        ways, chosen = [self._requests(wants[0], 0, (), self._taken)], list[tuple[_Pick, ...]]()
        while ways:
            if (way := next(ways[-1], None)) is None:
                ways.pop()
                continue
            chosen[len(ways) - 1 :] = [way[0]]
            if len(chosen) == len(wants):
                return tuple(tuple((p.option, places[p.device.id]) for p in picks) for picks in chosen)
            ways.append(self._requests(wants[len(ways)], 0, (), way[1]))
        return None

    @property
    def backtracked(self) -> float:
        """Its tries since the first dead end."""
        return 0 if self._left_at_dead_end is None else self._left_at_dead_end - self._tries_left

    @property
    def gives_up(self) -> bool:
        return self._tries_left < 0 or self.backtracked > self._allowance

    def _could_meet(self, wants: Sequence[Want], taken: Taken) -> bool:
        """By counting, which spares most hopeless searches."""
        needed = pool = 0
        for request in (request for want in wants for request in want.spec.requests):
            masks = [self._open(option, taken) for option in request]
            if all(mask.bit_count() < (o.number or 1) for o, mask in zip(request, masks, strict=True)):
                return False
            if taken.stock.is_plain and not request[0].is_admin:
                needed += min(option.number or 1 for option in request)
                for mask in masks:
                    pool |= mask
        return pool.bit_count() >= needed

    def _usable(self, option: Option) -> int:
        if (mask := self._masks.get(option)) is None:
            mask = self._masks[option] = usable(self._demand, option, self._taken.stock)
        return mask

    def _open(self, option: Option, taken: Taken) -> int:
        return self._usable(option) & ~(0 if option.is_admin else taken.whole)

    def _requests(
        self, want: Want, at: int, picks: tuple[_Pick, ...], taken: Taken
    ) -> Iterator[tuple[tuple[_Pick, ...], Taken]]:
        if at == len(want.spec.requests):
            yield picks, taken
            return
        for option in want.spec.requests[at]:
            if self.gives_up:
                return
            if self._open(option, taken).bit_count() < (option.number or 1):
                continue
            candidates = self._candidates(option, taken)
            number = option.number or _all_of(option, taken.stock, len(candidates))
            if number and len(picks) + number <= MOST_RESULTS:
                for more, after in self._devices(want, candidates, number, picks, taken):
                    yield from self._requests(want, at + 1, more, after)

    def _candidates(self, option: Option, taken: Taken) -> list[_Pick]:
        """The least capable first, and of those the fullest, so that whole cards stay free."""
        devices, sign = taken.stock.devices, 1 if self._spread else -1

        ordered = sorted(
            positions_in(self._open(option, taken)),
            key=lambda at: (devices[at].reluctance, devices[at].size, sign * taken.fill(at)),
        )
        picks = (_Pick(option, devices[at], result_for(option, devices[at])) for at in ordered)
        self._tries_left -= 1 + len(ordered) // 4
        return [pick for pick in picks if not taken.obstacle(pick.result)]

    def _devices(
        self, want: Want, candidates: Sequence[_Pick], number: int, picks: tuple[_Pick, ...], taken: Taken
    ) -> Iterator[tuple[tuple[_Pick, ...], Taken]]:
        if number == 0:
            yield picks, taken
            return
        constraints, tried = want.spec.constraints, set[Hashable]()
        for at, pick in enumerate(candidates[: max(len(candidates) - number + 1, 0)]):
            if self.gives_up:
                return
            self._tries_left -= len(constraints) * (1 + len(picks)) / _COMPARISONS_IN_A_TRY
            if taken.obstacle(pick.result) or not _goes_with(pick, picks, constraints):
                continue
            if (signature := self._likeness(pick.device, taken)) in tried:
                continue
            tried.add(signature)
            rest = candidates[at + 1 :]
            rest = [each for each in rest if _goes_with(each, [pick], constraints)] if constraints else rest
            self._tries_left -= (
                1 + len(rest) // 16 + len(constraints) * len(candidates) / _COMPARISONS_IN_A_TRY
            )
            yield from self._devices(want, rest, number - 1, (*picks, pick), taken.plus([pick.result]))
            if self._left_at_dead_end is None:
                self._left_at_dead_end = self._tries_left

    def _likeness(self, device: Device, taken: Taken) -> Hashable:
        """Where one device has led nowhere, so would another that no request can tell from it."""
        if device.counters or self._has_admin:
            return device.id
        if device.id not in self._kinds:
            at = taken.stock.positions[device.id]
            masks = dict.fromkeys(map(self._usable, self.options))
            values = tuple(map(device.attribute, self._demand.constrained))
            self._kinds[device.id] = tuple(mask >> at & 1 for mask in masks), values
        shares = device.is_shared and (device.capacity, frozenset(taken.shares.get(device.id, {}).items()))
        return self._kinds[device.id], shares


def _all_of(option: Option, stock: Stock, available: int) -> int:
    """How many devices "All" comes to, or 0 if it cannot be had."""
    match = stock.match(option)
    if match.error or any(pool.gap or pool.problem for pool in stock.pools.values()):
        return 0
    large_enough = (
        at
        for at in positions_in(stock.may_match(option))
        if consumed_by(option, stock.devices[at]) is not None
    )
    return available if available == sum(1 for _ in large_enough) else 0


def _goes_with(pick: _Pick, others: Sequence[_Pick], constraints: Sequence[Constraint]) -> bool:
    """Beside others of the same ResourceClaim."""
    if not pick.device.is_shared and any(other.device is pick.device for other in others):
        return False
    for requests, name, is_distinct in constraints:
        if not pick.option.is_among(requests):
            continue
        if (own := pick.device.attribute(name)) is None:
            return False
        covered = (other.device.attribute(name) for other in others if other.option.is_among(requests))
        # Only kube-scheduler's allocator gives a device whose attribute is of an unknown kind.
        theirs = [each.members for each in covered if each and each.kind]
        if own.kind and not _agrees(own.members, theirs, is_distinct=is_distinct):
            return False
    return True


def _agrees(own: frozenset[Hashable], others: Sequence[frozenset[Hashable]], *, is_distinct: bool) -> bool:
    """Distinct devices have no value in common, and matching ones have one that all of them share."""
    return all(map(own.isdisjoint, others)) if is_distinct else bool(own.intersection(*others))
