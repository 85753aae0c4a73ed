"""A queue's quota, as the rows that `berth queues` and the page show: one for each resource that matters.

An idle queue's entitlement has to be worked out for that queue alone, so metrics and statuses do without.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from typing_extensions import TypedDict

from app.model.quantity import CPU, MEMORY, Resources
from app.model.queue import Allotment, Queue
from app.model.shared import Frozen
from app.planner.scheduler import Scheduler
from app.quota.charges import UNIT, Amounts, in_units, is_device
from app.report.natural import natural
from app.report.queues import QueueReport

_JOBS_ASKED_ABOUT = 8  # of each queue; a limit that holds a queue up holds up most of its jobs


class QuotaRow(TypedDict):
    pool: str | None  # null for the sum over several pools
    resource: str
    allocated: float
    waiting: float
    share: float
    entitlement: float | None  # once it has work in the pool; null if its quota is not counted in this
    deserved: int | None  # these three as written. In a cluster of one pool, overall amounts count here.
    guarantee: int | None
    capability: int | None
    isShort: bool  # its waiting pods run out of this first


class QueueWithQuota(QueueReport):
    quota: list[QuotaRow]


class _Limit(NamedTuple):
    pool: str | None
    resource: str


def with_quota(scheduler: Scheduler, report: QueueReport) -> QueueWithQuota:
    queue = scheduler.ledger.catalog.queues.get(report["name"])
    return {**report, "quota": list(_rows(scheduler, queue, report["share"])) if queue else []}


def _rows(scheduler: Scheduler, queue: Queue, overall_share: Mapping[str, float]) -> Iterator[QuotaRow]:
    pools, met = sorted({*scheduler.ask.pools, *queue.pools}, key=natural), set(_limits_met(scheduler, queue))
    if len(pools) == 1 and pools == scheduler.ask.pools:
        given = _combined(queue.allotment(pools[0]), queue.allotment(None))
        yield from _in_pool(scheduler, queue, pools[0], given, {limit.resource for limit in met})
        return
    for pool in pools:
        refused = {limit.resource for limit in met if limit.pool == pool}
        yield from _in_pool(scheduler, queue, pool, queue.allotment(pool), refused)
    use, given = scheduler.ask.use(queue.name), queue.allotment(None)
    short = {limit.resource for limit in met if limit.pool is None}
    short = short or _first_to_run_out(use.claimed, use.waiting, _ceilings(given))
    for name in _in_order(_named(given) | short):
        share = overall_share.get(name, 0)
        entitled = _entitlement_in_all(scheduler, queue, name)
        yield _row(None, name, given, use.claimed, use.waiting, share, entitled, name in short)


def _entitlement_in_all(scheduler: Scheduler, queue: Queue, resource: str) -> float | None:
    """Each pool offers it what the others leave of an overall `deserved`, so their rows do not add up."""
    ask, name = scheduler.ask, queue.name
    if resource not in queue.deserved or any(
        resource in each.deserved or resource in each.guarantee for each in queue.pools.values()
    ):
        return None
    deserved = max(queue.deserved[resource], queue.guarantee.get(resource, 0))
    within_reach = sum(
        max(ask.entitlement(name, pool).get(resource, 0), ask.use(name, pool).claimed.get(resource, 0))
        for pool in ask.pools
    )
    return in_units(min(UNIT * deserved, UNIT * queue.capability.get(resource, deserved), within_reach))


def _in_pool(
    scheduler: Scheduler, queue: Queue, pool: str, given: Allotment, refused: set[str]
) -> Iterator[QuotaRow]:
    ask = scheduler.ask
    use, dues = ask.use(queue.name, pool), ask.due(queue.name, pool)
    entitlement = ask.entitlement(queue.name, pool)
    work = {name: n for name, n in (use.waiting | use.claimed).items() if name in ask.offered(pool)}
    counted = ask.judged_by(queue.name, pool, work or ask.capacity(pool))

    ceilings = _ceilings(given)
    for name in counted:
        # Idle room may be borrowed, so an entitlement is a ceiling only for what is contended.
        if name in dues and dues[name].is_contended:
            ceilings[name] = min(dues[name].entitlement, ceilings.get(name, dues[name].entitlement))
    short = refused or _first_to_run_out(use.claimed, use.waiting, ceilings)

    usual = set(filter(is_device, counted))
    if not usual and (work or not any(map(is_device, ask.capacity()))):
        usual = {CPU, MEMORY}.intersection(counted)
    for name in _in_order(usual | _named(given) | short):
        share = in_units(dues[name].share) if name in dues else 0
        is_counted = name in counted or name in given.deserved or name in given.guarantee
        entitled = in_units(entitlement.get(name, 0)) if is_counted else None
        yield _row(pool, name, given, use.claimed, use.waiting, share, entitled, name in short)


def _row(
    pool: str | None,
    resource: str,
    given: Allotment,
    allocated: Amounts,
    waiting: Amounts,
    share: float,
    entitlement: float | None,
    is_short: bool,
) -> QuotaRow:
    return {
        "pool": pool,
        "resource": resource,
        "allocated": in_units(allocated.get(resource, 0)),
        "waiting": in_units(waiting.get(resource, 0)),
        "share": share,
        "entitlement": entitlement,
        "deserved": given.deserved.get(resource),
        "guarantee": given.guarantee.get(resource),
        "capability": given.capability.get(resource),
        "isShort": is_short,
    }


def _limits_met(scheduler: Scheduler, queue: Queue) -> Iterator[_Limit]:
    """By the planner's own refusals, which also know of ancestors and of other queues' guarantees."""
    line = scheduler.ledger.jobs.lines.get(queue.name)
    if line is None:
        return
    for job in islice(line.jobs.values(), _JOBS_ASKED_ABOUT):
        failure = scheduler.ask.last_failure(job)
        for refusal in filter(None, (scheduler.ask.refusal(job.in_order[0]), failure and failure.refusal)):
            if refusal.resource:
                yield _Limit(refusal.pool, refusal.resource)


def _first_to_run_out(allocated: Amounts, waiting: Amounts, ceilings: Amounts) -> set[str]:
    """The resources of which the least part of what waits fits under the ceiling, unless all of it does."""
    fitting = {
        name: max(ceiling - allocated.get(name, 0), 0) / waiting[name]
        for name, ceiling in ceilings.items()
        if waiting.get(name)
    }
    least = min(fitting.values(), default=1)
    return {name for name, part in fitting.items() if part == least and part < 1}


def _ceilings(given: Allotment) -> Amounts:
    return {name: amount * UNIT for name, amount in given.capability.items()}


def _combined(local: Allotment, overall: Allotment) -> Allotment:
    return local._replace(
        deserved=Frozen(overall.deserved | local.deserved),
        guarantee=_merged(max, local.guarantee, overall.guarantee),
        capability=_merged(min, local.capability, overall.capability),
    )


def _merged(choose: Callable[[int, int], int], one: Resources, other: Resources) -> Resources:
    return Frozen({name: choose(one.get(name, amount), amount) for name, amount in (one | other).items()})


def _named(given: Allotment) -> set[str]:
    return {*given.deserved, *given.guarantee, *given.capability}


def _in_order(resources: Collection[str]) -> list[str]:
    return sorted(resources, key=lambda name: (not is_device(name), name))
