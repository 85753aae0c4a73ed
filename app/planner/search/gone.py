"""What a pod's removal takes out of the sums by queue, budget and gang."""

from collections.abc import Hashable
from enum import IntEnum, auto
from itertools import product

from app.ledger.records import Task
from app.quota.charges import Charge
from app.quota.usage import GRANTED, LASTING, STAYING, Status, Usage


class Gone(IntEnum):
    """Sums over what a draft has removed. Each is keyed as its comment says."""

    COMMITTED = auto()  # (queue or None for all, pool or None for all), resource
    NON_PREEMPTIBLE = auto()  # the same
    STAYING = auto()  # the same: what would be there once the leaving pods have gone
    AWAITED = auto()  # the same: what holds need no longer wait for
    LASTING = auto()  # (branch, pool or None for all), resource: what would have stayed
    STRANDED = auto()  # the same: what those pods strand
    HELD = auto()  # the same: what those have that do not run yet
    WAITING = auto()  # None, resource: holds that wait for their room
    LENT = auto()  # the lender's mark, resource
    UNDER_BUDGET = auto()  # namespace, budget: running pods
    MEMBERS = auto()  # group, role: running pods


Sums = dict[tuple[Gone, Hashable, str], int]


def sums_of(usage: Usage, task: Task, charge: Charge) -> Sums:
    """`charge` is what its queue no longer pays without it."""
    queue, status, member = usage.queue_of(task), usage.status(task.uid), task.pod.member
    sums: Sums = {}
    pools, frees_room = {None, usage.pool_of(task.node)}, usage.takes_pods(task.node)
    is_protected = member.preemptable is False and status not in (Status.LEAVING, Status.STUCK)
    for pool, (resource, amount) in product(pools, charge.items()):
        sums[Gone.COMMITTED, (queue, pool), resource] = amount
        if frees_room:
            sums[Gone.COMMITTED, (None, pool), resource] = amount
        if status in STAYING and usage.catalog.tree.guaranteed:  # nothing else asks
            for payer in (queue, None) if frees_room else (queue,):
                sums[Gone.STAYING, (payer, pool), resource] = amount
        if frees_room and member.backfill and status in GRANTED:
            sums[Gone.LENT, member.backfill, resource] = amount
        if frees_room and status not in GRANTED:
            sums[Gone.WAITING, None, resource] = amount
        if is_protected:
            sums[Gone.NON_PREEMPTIBLE, (queue, pool), resource] = amount
    if queue is not None and status in LASTING:
        parts = {Gone.LASTING: charge, Gone.STRANDED: usage.stranded(task)}
        if status is not Status.RUNNING:
            parts[Gone.HELD] = charge
        for whose, (what, amounts) in product(product(usage.catalog.tree.path(queue), pools), parts.items()):
            sums.update({(what, whose, resource): amount for resource, amount in amounts.items()})
    if status is Status.RUNNING:
        for budget in usage.catalog.budgets_of(task.pod):
            sums[Gone.UNDER_BUDGET, budget.namespace, budget.name] = budget.charges(task.pod)
        if member.group:
            sums[Gone.MEMBERS, member.group, member.role] = 1
    return sums
