"""The fair order: which waiting job is served next."""

import heapq
from collections.abc import Callable, Iterable, Mapping

from app.ledger.job import Job
from app.planner.context import Context
from app.planner.search import Search
from app.quota.shares import FairShares, fullness
from app.quota.usage import LASTING

Rank = tuple[float, ...]


def rank_of_queue(context: Context, name: str, shares: FairShares | None = None) -> Rank:
    """Priority, then how much it has of its share of what is contended, then of the cluster's devices."""
    shares, queue = shares or context.shares.fair_shares(), context.ledger.catalog.queues.get(name)
    if queue is None or name not in shares.by_queue:
        return ()
    used = context.usage.accounts[name].used.total(LASTING)
    contended = {resource: amount for resource, amount in used.items() if resource in shares.contended}
    devices = {resource: amount for resource, amount in used.items() if "/" in resource}
    return (
        -queue.priority,
        fullness(contended, shares.by_queue[name]),
        fullness(devices, context.usage.capacity) / queue.weight,
    )


def rank_of_job(context: Context, job: Job) -> Rank:
    """Priority, then gangs that are partly running, then dominant share, then age."""
    used = context.usage.by_job.get(job.key)
    share = fullness(used, context.usage.capacity) if used else 0
    return (-job.priority, not job.is_broken, share, job.waiting_since, job.serial)


def in_order(context: Context, jobs: Iterable[Job]) -> list[Job]:
    context.usage.catch_up()
    return sorted(jobs, key=lambda job: rank_of_job(context, job))


def walk(
    context: Context,
    waiting: Mapping[str, Iterable[Job]],
    serve: Callable[[Job], Search[bool]],
    worth_trying: Callable[[str], Search[bool]],
) -> Search[None]:
    """Serves one job at a time and ranks it and its queue again, until `serve` has said no to each."""

    shares = context.shares.fair_shares() if len(waiting) > 1 else None  # a hold does not change them

    def rank(queue: str) -> Rank:
        return rank_of_queue(context, queue, shares) if shares else ()

    lines: dict[str, list[tuple[Rank, Job]]] = {}
    queues = sorted((rank(name), name) for name in waiting)
    while queues:
        _, name = heapq.heappop(queues)
        if not (yield from worth_trying(name)):
            continue
        context.usage.catch_up()
        if name not in lines:
            lines[name] = [(rank_of_job(context, job), job) for job in waiting[name]]
            heapq.heapify(lines[name])
        while lines[name]:
            _, job = heapq.heappop(lines[name])
            if (yield from serve(job)):
                context.usage.catch_up()
                heapq.heappush(lines[name], (rank_of_job(context, job), job))
                heapq.heappush(queues, (rank(name), name))
                break
