"""The judge of what a workload may take from other queues.

`ground_for` is the one rule. A draft must meet it, and must not let a victim meet it in return.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from app.ledger.records import Task
from app.planner.policy.balance import Balance, Ground, Part, keeps_from_devices, parts_of
from app.quota.charges import Amounts, add

RECLAIM = (Ground.ENTITLEMENT, Ground.SHARE, Ground.GUARANTEE)


class Loss(NamedTuple):
    """One of the workloads that would go."""

    queue: str
    tasks: Sequence[Task]
    grounds: Collection[Ground] | None  # that it is open to; None if it goes for another cause


def judge(before: Balance, gains: Sequence[Part], losses: Sequence[Loss]) -> dict[str, Ground] | None:
    """The ground on which each queue bears its losses. None if one has none, or could take the room back."""
    view, tree = before.view, before.view.ledger.catalog.tree
    parts = [parts_of(view, loss.queue, loss.tasks) for loss in losses]
    after = before.after(gains, [part for each in parts for part in each])
    reclaimed = [(loss, each) for loss, each in zip(losses, parts, strict=True) if loss.grounds]
    by_pool: dict[tuple[str, str | None], tuple[list[Part], list[Part], set[Ground]]] = {}
    for loss, its_parts in reclaimed:
        theirs = tree.apart(gains[0].queue, loss.queue)[1]
        for part in its_parts:
            if tree.guaranteed and not all(after.keeps_guarantee(branch, part) for branch in theirs):
                return None
            running, held, grounds = by_pool.setdefault((loss.queue, part.pool), ([], [], set(Ground)))
            (held if loss.tasks[0].uid in view.ledger.holds else running).append(part)
            grounds.intersection_update(loss.grounds or ())
    # A hold may yet lapse, or be taken, so it is no reason to evict its queue's running pods.
    found = {
        key: ground_for(after._replace(counts_holds=not running), gains, running or held, grounds)
        for key, (running, held, grounds) in by_pool.items()
    }
    verdict = {}
    for loss, its_parts in reclaimed:
        # A gang that goes whole need be a borrower in only one of its pools.
        ground = next(filter(None, (found[loss.queue, part.pool] for part in its_parts)), None)
        if ground is None:
            return None
        verdict[loss.queue] = ground
    return None if _could_take_it_back(after, gains, [loss for loss, _ in reclaimed]) else verdict


def ground_for(
    after: Balance, gains: Sequence[Part], lost: Sequence[Part], grounds: Collection[Ground]
) -> Ground | None:
    """On which of these grounds one queue may have its `gains`, for another's workloads in one pool."""
    ours, theirs = after.view.ledger.catalog.tree.apart(gains[0].queue, lost[0].queue)
    wanted = {name for part in gains for name in part.amounts}
    for ground in (ground for ground in Ground if ground in grounds):
        if ground is Ground.GUARANTEE:
            if any(after.is_within(ground, branch, gains) for branch in ours):
                return ground
        elif all(after.is_within(ground, branch, gains) for branch in ours):
            for_pool = after.deserves_pool(ground, ours, lost[0].pool or "", wanted)
            if all(_can_spare(after, ground, branch, lost, wanted, for_pool) for branch in theirs):
                return ground
    return None


def _can_spare(
    after: Balance, ground: Ground, branch: str, lost: Sequence[Part], wanted: Collection[str], for_pool: bool
) -> bool:
    pool, has = lost[0].pool or "", {name for part in lost for name in part.amounts}
    is_scarce = keeps_from_devices(has, wanted)
    for name in after.borrowed_in(branch, pool, has, wanted):
        excess = after.excess(ground, branch, pool, name, for_pool=for_pool, is_scarce=is_scarce)
        strands = after.counts_stranded(branch, name)
        largest = max(part.amounts.get(name, 0) + strands * part.stranded.get(name, 0) for part in lost)
        # A large pod or a whole gang may bring it below its entitlement, if it was above until that one went.
        if excess >= 0 if ground is Ground.SHARE else excess + largest > 0:
            return True
    return False


def _could_take_it_back(after: Balance, gains: Sequence[Part], losses: Sequence[Loss]) -> bool:
    """Whether any victim, once it has come back, would have a ground against the workload."""
    view, tried = after.view, set[Hashable]()
    for queue, tasks, _ in losses:
        job, usage = tasks[0].pod.member.group and view.ledger.jobs.of(tasks[0]), view.usage
        is_elastic = job and (job.is_gang or job.goes_whole) and len(job.placed) > job.bound_minimum
        amounts: Amounts = {}
        for task in [min(tasks, key=usage.devices)] if is_elastic else tasks:
            add(amounts, usage.charge(task))
        if (key := (queue, usage.pool_of(tasks[0].node), *amounts.items())) in tried:
            continue
        tried.add(key)
        for gain in gains:
            balance, back = after, [Part(queue, gain.pool, amounts)]
            if all(usage.pool_of(task.node) != gain.pool for task in tasks):
                shape = view.ledger.dra.limits.anew(tasks[0], tasks[0].asked or tasks[0].shape)
                if gain.pool not in view.pools.for_shape(shape, queue):
                    continue
                balance = after._replace(shares=view.shares.if_asked(queue, amounts))  # it is new there
            if ground_for(balance.after(back, gains), back, [gain], (Ground.ENTITLEMENT, Ground.SHARE)):
                return True
    return False
