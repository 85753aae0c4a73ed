"""The cheapest pods to remove from one node so that another really fits, down to the card."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import islice
from math import comb, inf
from operator import itemgetter
from typing import NamedTuple

from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.placement.fit import misfit
from app.placement.neighbours import APART, OURS_ALONE, Neighbours
from app.placement.tallies import Tally
from app.planner.search.draft import Draft
from app.planner.search.rules import Rule

_MOST_COMBINATIONS = 300  # of one size
_MOST_JUDGED = 32  # sets that would do; each may take a large gang along


class Price(NamedTuple):
    """Lowest priority, then fewest, and then as the rule breaks ties."""

    highest_priority: float = -inf
    pods: float = 0
    priorities: float = 0
    size: float = 0
    age: float = 0
    holds: int = 0


def price(victims: Collection[Task], rule: Rule) -> Price:
    running = [(rank, *rule.tie(task)) for task in victims if (rank := rule.rank(task)) > -inf]
    if not running:
        return Price(holds=len(victims))
    ranks, sizes, ages = zip(*running, strict=True)
    return Price(max(ranks), len(ranks), sum(ranks), sum(sizes), sum(ages), len(victims) - len(ranks))


def cheapest_victims(draft: Draft, task: Task, node: str, rule: Rule) -> list[Task] | None:
    """Whom to remove besides those that the draft has, or None if no permitted choice would do."""
    if (neighbours := draft.neighbours(task)) is None:
        return _for_room(draft, task.shape, node, rule)
    if (in_the_way := _in_the_way(draft, neighbours, node, rule)) is None:
        return None
    if (
        all(limit.constraint.refusal.reason in (*APART, *OURS_ALONE) for limit in neighbours.limits)
        and not in_the_way
    ):
        return _for_room(draft, task.shape, node, rule)  # no victim could break these
    if in_the_way:
        draft = draft.fork()
        for victim in in_the_way:
            draft.take(victim)
    company = [limit.tally for limit in neighbours.limits if limit.least > 0]
    for needed in ([], company) if company else ([],):
        more = _for_room(draft, task.shape, node, rule, needed)
        if more is not None and not neighbours.without([*in_the_way, *more]).refusal(node):
            return [*in_the_way, *more]
    return None


def _in_the_way(draft: Draft, neighbours: Neighbours, node: str, rule: Rule) -> list[Task] | None:
    """Those whose presence, on the node or near it, keeps the pod out whatever the room."""
    chosen: dict[str, Task] = {}
    for limit, domain in neighbours.broken(node):
        if domain is None or limit.count(domain) <= limit.most:
            return None
        present = [task for task in limit.tally.within(domain) if task.uid not in draft.removed]
        cheapest = sorted(
            filter(rule.may_take, present),
            key=lambda task: (task.uid not in chosen, task.node != node, price([task], rule)),
        )
        if len(cheapest) < (excess := int(limit.count(domain) - limit.most)):
            return None
        chosen |= {task.uid: task for task in cheapest[:excess]}
    return rule.in_full(draft, list(chosen.values())) if chosen else []


def _for_room(
    draft: Draft, shape: Shape, node: str, rule: Rule, needed: Sequence[Tally] = ()
) -> list[Task] | None:
    """Those that count in a `needed` tally stay."""
    if misfit(shape, draft.room(node)) is None:
        return []
    state = draft.ledger.nodes[node]
    present = [task for task in state.tenants() if task.uid not in draft.removed]
    takeable = (t for t in present if rule.may_take(t) and not (needed and any(n.matches(t) for n in needed)))
    ranks = {task.uid: rule.rank(task) for task in takeable}
    for ceiling in sorted(set(ranks.values())):
        allowed = [task for task in present if ranks.get(task.uid, inf) <= ceiling]
        staying = (task for task in present if ranks.get(task.uid, inf) > ceiling)
        cleared = state.empty.plus((*staying, *draft.placed_on(node))).beside(draft.elsewhere(node))
        if misfit(shape, cleared):
            continue
        # Pods without cards are rarely in the way, and many.
        if shape.wants_devices and not all(task.shape.wants_devices for task in allowed):
            with_plain = cleared.plus(task for task in allowed if not task.shape.wants_devices)
            with_cards = [task for task in allowed if task.shape.wants_devices]
            if not misfit(shape, with_plain) and (best := _best(draft, shape, with_plain, with_cards, rule)):
                return best
        if best := _best(draft, shape, cleared, allowed, rule):
            return best
    return None


def _best(
    draft: Draft, shape: Shape, cleared: Room, removed: Sequence[Task], rule: Rule
) -> list[Task] | None:
    """Reprieving can miss the best set, or find a forbidden one, so small cases are searched in full."""
    as_it_is = cleared.plus(removed)
    checked = (name for name in shape.request if name not in cleared.offer.unchecked)
    short = {name: n for name in checked if (n := shape.request[name] - as_it_is.idle.get(name, 0)) > 0}

    def covers(victims: Sequence[Task]) -> bool:
        """By totals alone, which is quick and rules out most sets."""
        return all(
            sum([task.shape.request.get(name, 0) for task in victims]) >= n for name, n in short.items()
        )

    def is_enough(victims: Sequence[Task]) -> bool:
        leaving = {victim.uid for victim in victims}
        return misfit(shape, cleared.plus(task for task in removed if task.uid not in leaving)) is None

    # Mostly one will do, and then no set is cheaper.
    by_price = sorted(removed, key=lambda task: price([task], rule))
    if len({rule.rank(task) for task in removed}) == 1 and not any(task.pod.waiting for task in removed):
        one = next(([task] for task in by_price if covers([task]) and is_enough([task])), None)
        if one and (full := rule.in_full(draft, one)) and len(full) == 1:
            return full
    greedy = _reprieve(shape, cleared, removed, rule)
    best = rule.in_full(draft, greedy)
    interchangeable = len({(task.shape, *task.seats) for task in removed}) == 1
    if len(greedy) == len(removed) or (best and len(best) == len(greedy) and interchangeable):
        return best
    lowest = price(best, rule) if best else Price(inf)

    sets = _small_sets(draft, by_price, rule, len(best) if best else len(removed))

    def sufficient() -> Iterator[Sequence[Task]]:
        for floor, victims in sorted(
            ((price(each, rule), each) for each in sets if covers(each)), key=itemgetter(0)
        ):
            if floor >= lowest:
                return
            if is_enough(victims):
                yield victims

    for victims in islice(sufficient(), _MOST_JUDGED):
        if (full := rule.in_full(draft, victims)) and (cost := price(full, rule)) < lowest:
            best, lowest = full, cost
    return best


def _small_sets(draft: Draft, tasks: Sequence[Task], rule: Rule, most: int) -> Iterator[tuple[Task, ...]]:
    """The smallest first. Of pods that differ only in age, a set takes the first of `tasks`."""
    ledger, kinds = draft.ledger, dict[Hashable, list[Task]]()
    for task in tasks:
        job = task.pod.member.group or (task.uid in ledger.holds and task.uid)
        kind = (
            task.shape,
            *task.seats,
            rule.rank(task),
            ledger.jobs.queue_of(task),
            job,
            ledger.catalog.budgets_of(task.pod),
        )
        kinds.setdefault(kind, []).append(task)
    groups = list(kinds.values())
    for size in range(1, min(most, len(tasks)) + 1):
        if min(comb(len(tasks), size), comb(len(groups) + size - 1, size)) <= _MOST_COMBINATIONS:
            yield from _choices(groups, size)


def _choices(groups: Sequence[Sequence[Task]], size: int) -> Iterator[tuple[Task, ...]]:
    if size == 0:
        yield ()
    elif size <= sum(map(len, groups)):
        for count in range(min(size, len(groups[0])), -1, -1):
            yield from ((*groups[0][:count], *rest) for rest in _choices(groups[1:], size - count))


def _reprieve(shape: Shape, room: Room, removed: Sequence[Task], rule: Rule) -> list[Task]:
    """Puts back all that can stay: the small first, and of those the ones that cost most."""

    def order(task: Task) -> tuple[object, ...]:
        size = [task.shape.request.get(name, 0) for name in (*shape.wish.resources, *shape.request)]
        rank = rule.rank(task)
        size.insert(0, sum(len(given.used) for given in task.devices) if shape.dra else 0)
        return (rank == -inf, size, -rank, task.pod.member.group is None, -rule.tie(task)[1], task.uid)

    victims = []
    for task in sorted(removed, key=order):
        with_it = room.plus([task])
        if misfit(shape, with_it):
            victims.append(task)
        else:
            room = with_it
    return victims
