"""What an eviction costs, in GPU seconds: the work that stops, and the wait for the slowest victim."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from app.ledger.records import Task
from app.ledger.time_limits import ends_at
from app.placement.packing.served import whole_cards, whole_resource
from app.planner.search.rule import Price
from app.planner.view import View

_LOST_PER_DEVICE = 1800  # the work since the last checkpoint, and the restart
_LONGEST_WAIT = 600  # or a long grace period would be a shield
_WITHOUT_DEVICES = 0.01


class Cost(NamedTuple):
    """Of one victim. All that follows its wait only breaks ties."""

    rank: float
    stopped: float
    wait: float
    distance: int = 0  # the nearest relatives pay first
    priority: int = -(2**31)
    is_large: bool = False  # a pod that needs a whole node would be slow to return
    age: float = 0


def price(costs: Sequence[Cost], wanted: float, shared_by: int) -> Price:
    if not costs:
        return Price()
    ranks, stopped, waits, distances, priorities, large, ages = zip(*costs, strict=True)
    harm = sum(stopped) / shared_by * _LOST_PER_DEVICE + wanted * max(waits)
    ties = (max(distances), max(priorities), sum(large) / shared_by, len(costs) / shared_by, max(ages))
    return Price(max(ranks), round(harm, 3), ties)


def cost_of(view: View, victim: Task, rank: float, wait: float, reclaimed_by: str | None) -> Cost:
    ledger, pod = view.ledger, victim.pod
    if hold := ledger.holds.get(pod.uid):
        # A hold loses no work, but whoever was evicted for it has then gone in vain.
        has_evicted = (plan := view.plans.get(hold.plan)) and plan.has_evicted
        return Cost(rank, devices(view, [victim]) if has_evicted else 0, wait)
    if pod.uid in ledger.leaving:
        return Cost(rank, 0, wait)  # it loses its work anyway
    stopped, priority, queue = (
        devices(view, [victim]),
        ledger.jobs.priority_of(victim),
        ledger.jobs.queue_of(victim),
    )
    distance = len(ledger.catalog.tree.apart(reclaimed_by, queue)[0]) - 1 if reclaimed_by else 0
    if reclaimed_by is None or ledger.catalog.tree.inherited(queue).yield_after:
        return Cost(rank, stopped, wait, distance, priority, False, -max(pod.started, pod.created))
    # The youngest loses least. But of a borrower's pods, the oldest would have stayed the longest.
    age = pod.started
    if ledger.catalog.tree.inherited(queue).shortest_first:  # there the limits tell that better
        age = -ends_at(victim) if pod.member.time_limit else -inf
    return Cost(rank, stopped, wait, distance, priority, _fills_its_node(view, victim), age)


def devices(view: View, tasks: Iterable[Task]) -> float:
    return sum(view.usage.devices(task) or _WITHOUT_DEVICES for task in tasks)


def expected_wait(view: View, victim: Task, *, in_full: bool = False) -> float:
    """Seconds until it has gone. Most pods exit early, but one that is there after ten minutes will not."""
    pod = victim.pod
    if pod.uid in view.ledger.holds:
        return 0
    left = max(pod.deleted_at - view.now, 0) if pod.terminating else view.ledger.grace_of(victim)
    return left if in_full or lingers(view, victim) else min(left, _LONGEST_WAIT)


def lingers(view: View, task: Task) -> bool:
    pod = task.pod
    return pod.terminating and pod.grace - max(pod.deleted_at - view.now, 0) >= _LONGEST_WAIT


def _fills_its_node(view: View, task: Task) -> bool:
    state = view.ledger.nodes.get(task.node)
    if state and state.offer and task.as_served and (resource := whole_resource(state.offer)):
        return 1 < whole_cards(state.empty, resource)[2] <= task.shape.request.get(resource, 0)
    inventory = state.offer.inventory if state and state.offer else None
    if not (state and inventory):
        return False
    cards = len(inventory.cards) or state.empty.idle.get(inventory.resource, 0)
    return (
        1
        < cards
        <= (task.shape.request.get(inventory.resource, 0) if inventory.kubelet_picks else len(task.cards))
    )
