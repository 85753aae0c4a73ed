"""The cheapest pods to remove from one node so that another really fits, down to the card."""

from collections.abc import Sequence
from itertools import chain
from math import inf

from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.placement.fit import misfit
from app.placement.neighbours import APART, OURS_ALONE, Neighbours
from app.placement.tallies import Tally
from app.planner.search.cheaper_sets import CheaperSets, by_kind
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search, finish
from app.planner.search.rule import Price, Rule

_MOST_STEPS = 200


def cheapest_victims(draft: Draft, task: Task, node: str, rule: Rule) -> list[Task] | None:
    """Whom to remove besides those that the draft has, or None if no permitted choice would do."""
    victims = _on_its_node(draft, task, node, rule)
    if victims is not None or not ((task.shape.dra or task.shape.limits) and draft.elsewhere(node)):
        return victims
    # Pods on other nodes may have devices that this one reaches. Those that need not go are given back later.
    far, draft = [], draft.fork()
    for tenant in filter(rule.may_take, draft.elsewhere(node)):
        if draft.has_tenant(tenant):
            for victim in rule.in_full(draft, [tenant]) or ():
                draft.take(victim)
                far.append(victim)
            if (victims := _on_its_node(draft, task, node, rule)) is not None:
                return [*far, *victims]
    return None


def _on_its_node(draft: Draft, task: Task, node: str, rule: Rule) -> list[Task] | None:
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
    affine = [limit.tally for limit in neighbours.limits if limit.least > 0]
    for needed in ([], affine) if affine else ([],):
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
            key=lambda task: (task.uid not in chosen, task.node != node, rule.price([task])),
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
    shape = shape.on(state.empty.offer)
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
        if shape.wants_devices and not all(task.taken.wants_devices for task in allowed):
            with_plain = cleared.plus(task for task in allowed if not task.taken.wants_devices)
            with_cards = [task for task in allowed if task.taken.wants_devices]
            if not misfit(shape, with_plain) and (best := _best(draft, shape, with_plain, with_cards, rule)):
                return best
        if best := _best(draft, shape, cleared, allowed, rule):
            return best
    return None


def _best(
    draft: Draft, shape: Shape, cleared: Room, removed: Sequence[Task], rule: Rule
) -> list[Task] | None:
    """Of `removed`. Reprieving can miss the best set, or find a forbidden one, so others are tried too."""
    checked = (name for name in shape.request if name not in cleared.offer.unchecked)
    # By totals: how much of each resource the pods that stay may have.
    slack = {name: cleared.idle.get(name, 0) - shape.request[name] for name in checked}
    could_stay = (all(t.shape.request.get(name, 0) <= n for name, n in slack.items()) for t in removed)
    if not any(could_stay):
        return rule.in_full(draft, removed)
    short = {name: sum([t.shape.request.get(name, 0) for t in removed]) - n for name, n in slack.items()}
    short = {name: amount for name, amount in short.items() if amount > 0}

    def covers(victims: Sequence[Task]) -> bool:
        return all(sum([t.shape.request.get(name, 0) for t in victims]) >= n for name, n in short.items())

    def is_enough(victims: Sequence[Task]) -> bool:
        leaving = {victim.uid for victim in victims}
        return misfit(shape, cleared.plus(task for task in removed if task.uid not in leaving)) is None

    best: list[Task] | None = None

    def try_out(victims: Sequence[Task]) -> Search[bool]:
        nonlocal best
        yield
        if not is_enough(victims):
            return False
        if (full := rule.in_full(draft, victims)) and (price := rule.price(full)) < sets.bound:
            best, sets.bound = full, price
        return True

    kinds = by_kind(draft, removed, rule)
    cheapest = kinds[0][:1]
    if covers(cheapest) and is_enough(cheapest) and rule.in_full(draft, cheapest) == cheapest:
        return cheapest
    best = rule.in_full(draft, _reprieve(shape, cleared, kinds, rule))
    sets = CheaperSets(rule, covers, try_out, rule.price(best) if best else Price(inf), _MOST_STEPS)
    finish(sets.among(kinds))
    return best


def _reprieve(shape: Shape, room: Room, kinds: Sequence[Sequence[Task]], rule: Rule) -> list[Task]:
    """Puts back all that can stay: first the members of gangs, then those that cost most, then the small."""

    def order(kind: Sequence[Task]) -> tuple[object, ...]:
        task, price = kind[0], rule.price(kind[:1])
        devices = sum(len(given.used) for given in task.devices) if shape.dra else 0
        size = [task.shape.request.get(name, 0) for name in (*shape.wish.resources, *shape.request)]
        return (price.rank == -inf, task.pod.member.group is None, -price.harm, devices, size)

    victims = []
    costliest_first = [kind[::-1] for kind in reversed(kinds)]
    for task in chain(*sorted(costliest_first, key=order)):
        with_it = room.plus([task])
        if misfit(shape, with_it):
            victims.append(task)
        else:
            room = with_it
    return victims
