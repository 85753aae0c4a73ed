"""The fair order: which waiting job is served next."""

from collections.abc import Iterable, Sequence

from app.ledger.job import Job
from app.planner.context import Context
from app.quota.charges import is_device
from app.quota.shares import FairShares, fullness

Rank = tuple[float, ...]
QueueRank = tuple[tuple[float, float, float, str], ...]


def rank_of_queue(context: Context, name: str, shares: FairShares | None = None) -> QueueRank:
    """Level by level from the top, in the pools where it could start something."""
    ledger = context.ledger
    if name not in ledger.catalog.queues:
        return ()
    context.usage.catch_up()
    shares, pools = shares or context.shares.fair_shares(), context.usage.pool_names
    if len(pools) > 1 and (line := ledger.jobs.lines.get(name)):
        with_room = {pool for shape in line.shapes for pool in context.pools.for_shape(shape, name, now=True)}
        pools = sorted(with_room or context.waiting.startable(name).by_pool)
    path = ledger.catalog.tree.path(name)
    return tuple((*_rank_of_branch(context, b, pools, shares), "" if b is path[-1] else b) for b in path)


def _rank_of_branch(
    context: Context, branch: str, pools: Sequence[str], shares: FairShares
) -> tuple[float, float, float]:
    """Priority, then how much it has of its share of what is contended, then of the pools' devices."""
    queue, of_share, of_devices = context.ledger.catalog.tree.queue(branch), 0.0, 0.0
    for pool in pools:
        capacity = context.usage.books(pool).capacity
        for resource, amount in context.shares.lasting(branch, pool).items():
            if (due := shares.due(branch, pool, resource)).is_contended:
                of_share = max(of_share, amount / max(due.share, 1))
            if is_device(resource) and resource in capacity:
                of_devices = max(
                    of_devices, amount / max(capacity[resource], 1) / queue.allotment(pool).weight
                )
    return -queue.priority, of_share, of_devices


def rank_of_job(context: Context, job: Job, share: float | None = None) -> Rank:
    """Priority, then gangs that are partly running, then the least run, then dominant share, then age."""
    if share is None:
        share = fullness(used, context.usage.capacity) if (used := context.usage.by_job.get(job.key)) else 0
    yields = context.ledger.catalog.tree.inherited(job.queue).yield_after and job.pending
    run = context.run_times.of(next(iter(job.pending.values())), context.now) if yields else 0
    return (-job.priority, not job.is_broken, run, share, job.waiting_since, job.serial)


def in_order(context: Context, jobs: Iterable[Job]) -> list[Job]:
    context.usage.catch_up()
    return sorted(jobs, key=lambda job: rank_of_job(context, job))
