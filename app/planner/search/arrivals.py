"""kube-scheduler takes a workload's pods in its own order, and judges each beside those that came before."""

from collections.abc import Callable, Collection, Hashable, Iterable

from app.ledger.records import Task
from app.model.pod_rules import Term
from app.placement.neighbours import Neighbours
from app.placement.refusal import Reason

NeighboursOf = Callable[[Task], Neighbours | None]

_AFFINITY = [Reason.POD_AFFINITY]


def refused_in_some_order(tasks: Iterable[Task], placed: Collection[Task], near: NeighboursOf) -> list[Task]:
    """Those of `tasks` that cannot count on their place among all the `placed` pods.

    Each must be allowed with all the others in place. One with affinity must also be allowed as the first
    of the pods that share that affinity, and its company must be able to come before it.
    """
    broken, as_first, affine = [], dict[Hashable, Neighbours](), list[Task]()
    for task in tasks:
        if (neighbours := near(task)) is None:
            continue
        if (terms := task.pod.rules.affinity) and terms not in as_first:
            as_first[terms] = neighbours.without([t for t in placed if t.pod.rules.affinity == terms])
        is_alone = terms and as_first[terms].refusal(task.node, _AFFINITY)
        comes_too_early = terms and _needs_a_later_member(task, neighbours, placed)
        if is_alone or comes_too_early or neighbours.without([task]).refusal(task.node):
            broken.append(task)
        elif terms:
            affine.append(task)
    if affine and len({task.pod.rules.affinity for task in placed} - {()}) > 1:
        never = {task.uid for task in _waiting_for_each_other(placed, near)}
        broken += [task for task in affine if task.uid in never]
    return broken


def affinities_met_by_nobody(placed: Collection[Task], near: NeighboursOf) -> set[tuple[Term, ...]]:
    """Those that hold only because one of the placed pods is the first of its kind."""
    first_with: dict[tuple[Term, ...], Task] = {}
    for task in placed:
        if task.pod.rules.affinity:
            first_with.setdefault(task.pod.rules.affinity, task)
    found = ((terms, near(task)) for terms, task in first_with.items())
    return {terms for terms, neighbours in found if neighbours and neighbours.without(list(placed)).is_first}


def _needs_a_later_member(task: Task, neighbours: Neighbours, placed: Collection[Task]) -> bool:
    """An expected member is made only after the real ones have started, so it is no company for them."""
    affinities = (
        each.constraint for each in neighbours.limits if each.constraint.refusal.reason in _AFFINITY
    )
    if task.pod.is_expected or all(each.counts_itself for each in affinities):
        return False
    expected = [each for each in placed if each.pod.is_expected]
    return bool(expected and neighbours.without(expected).refusal(task.node, _AFFINITY))


def _waiting_for_each_other(placed: Collection[Task], near: NeighboursOf) -> list[Task]:
    """The pods that are left once each has come whose company was there before it."""
    waiting = [(task, each) for task in placed if task.pod.rules.affinity and (each := near(task))]
    while True:
        absent, left, by_rules = [task for task, _ in waiting], [], dict[Hashable, Neighbours]()
        for task, neighbours in waiting:
            if (rules := tuple(limit.constraint for limit in neighbours.limits)) not in by_rules:
                by_rules[rules] = neighbours.without(absent)
            if by_rules[rules].refusal(task.node, _AFFINITY):
                left.append((task, neighbours))
        if len(left) == len(waiting):
            return absent
        waiting = left
