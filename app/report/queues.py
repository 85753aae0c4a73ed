"""Queues, as `/api/queues` shows them and as their status reads."""

from collections.abc import Iterator, Mapping

from typing_extensions import TypedDict

from app.model.quantity import PODS
from app.model.queue import Queue
from app.model.shared import Json
from app.planner.scheduler import Scheduler
from app.quota.charges import MILLI, in_units, spell
from app.quota.shares import fullness


class QueueReport(TypedDict):
    """Amounts are in the units of `/api/nodes`."""

    name: str
    api: str | None  # null if no object defines it
    state: str
    weight: int
    priority: int
    reclaimable: bool
    podGroupNumber: int | None
    namespaces: list[str] | None
    capability: dict[str, int]
    guarantee: dict[str, int]
    allocated: dict[str, float]
    share: dict[str, float]  # what it is due, given what every queue wants now
    waiting: dict[str, float]
    fullness: float  # the largest part that it has of its share
    runningPods: int
    pendingPods: int
    runningGroups: int
    problems: list[str]


def queue_reports(scheduler: Scheduler) -> list[QueueReport]:
    """Also the queues that waiting pods name, but that do not exist."""
    shares, ledger = scheduler.ask.fair_shares().by_queue, scheduler.ledger
    queues = {name: Queue(name) for name in ledger.jobs.lines} | ledger.catalog.queues
    return [_report(scheduler, queue, shares.get(name)) for name, queue in sorted(queues.items())]


def queue_status(report: QueueReport) -> Json:
    def spelled(amounts: Mapping[str, float]) -> dict[str, str]:
        return {name: spell(name, round(amount * MILLI)) for name, amount in amounts.items()}

    return {
        "state": report["state"],
        "allocated": spelled(report["allocated"]),
        "share": spelled(report["share"]),
        "runningPods": report["runningPods"],
        "pendingPods": report["pendingPods"],
        "runningGroups": report["runningGroups"],
        "problems": report["problems"],
    }


def _report(scheduler: Scheduler, queue: Queue, share: Mapping[str, int] | None) -> QueueReport:
    use, line = scheduler.ask.use(queue.name), scheduler.ledger.jobs.lines.get(queue.name)
    return {
        "name": queue.name,
        "api": queue.api or None,
        "state": "Missing" if share is None else _state(queue),
        "weight": queue.weight,
        "priority": queue.priority,
        "reclaimable": queue.is_reclaimable(scheduler.settings.reclaim_from_volcano),
        "podGroupNumber": queue.most_groups,
        "namespaces": None if queue.namespaces is None else list(queue.namespaces),
        "capability": queue.capability,
        "guarantee": queue.guarantee,
        "allocated": _shown(use.claimed),
        "share": _shown(share or {}),
        "waiting": _shown(use.waiting),
        "fullness": round(fullness(use.claimed, share or {}), 3),
        "runningPods": use.claimed.get(PODS, 0) // MILLI,
        "pendingPods": line.shapes.total() if line else 0,
        "runningGroups": use.running_groups,
        "problems": ["pods name this queue, but it does not exist"]
        if share is None
        else list(_problems(scheduler, queue)),
    }


def _state(queue: Queue) -> str:
    return "Invalid" if queue.problem else "Closed" if queue.closed else "Open"


def _shown(amounts: Mapping[str, int]) -> dict[str, float]:
    return {name: in_units(milli) for name, milli in sorted(amounts.items()) if milli and name != PODS}


def _problems(scheduler: Scheduler, queue: Queue) -> Iterator[str]:
    if queue.problem:
        yield queue.problem
    yield from (f"Berth does not honour {field}" for field in queue.unhonoured)
    for name, amount in queue.guarantee.items():
        if amount > queue.capability.get(name, amount):
            yield f"the guarantee of {name} is above the capability"
        promised = MILLI * sum(other.guarantee.get(name, 0) for other in scheduler.ledger.catalog.guaranteed)
        if promised > scheduler.ask.capacity().get(name, 0):
            yield f"the queues are guaranteed more {name} than the cluster has"
