"""Queues, as `/api/queues` shows them and as their status reads."""

from collections.abc import Iterator, Mapping

from typing_extensions import TypedDict

from app.ledger.charges import MILLI, in_units, spell
from app.model.quantity import PODS
from app.model.queue import Queue
from app.model.shared import Json
from app.policy.batch.shares import Dues, fullness
from app.policy.engine import Engine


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


def queue_reports(engine: Engine) -> list[QueueReport]:
    """Also the queues that waiting pods name, but that do not exist."""
    dues, ledger = engine.parts.shares.dues(), engine.ledger
    queues = {name: Queue(name) for name in ledger.jobs.lines} | ledger.catalog.queues
    return [_report(engine, queue, dues) for _, queue in sorted(queues.items())]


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


def _report(engine: Engine, queue: Queue, dues: Dues) -> QueueReport:
    parts, line = engine.parts, engine.ledger.jobs.lines.get(queue.name)
    claimed, due = parts.usage.accounts[queue.name].claimed, dues.by_queue.get(queue.name)
    return {
        "name": queue.name,
        "api": queue.api or None,
        "state": "Missing"
        if due is None
        else "Invalid"
        if queue.problem
        else "Closed"
        if queue.closed
        else "Open",
        "weight": queue.weight,
        "priority": queue.priority,
        "reclaimable": queue.is_reclaimable(engine.settings.reclaim_from_volcano),
        "podGroupNumber": queue.most_groups,
        "namespaces": None if queue.namespaces is None else list(queue.namespaces),
        "capability": queue.capability,
        "guarantee": queue.guarantee,
        "allocated": _shown(claimed),
        "share": _shown(due or {}),
        "waiting": _shown(parts.shares.waiting(queue.name)),
        "fullness": round(fullness(claimed, due or {}), 3),
        "runningPods": claimed.get(PODS, 0) // MILLI,
        "pendingPods": line.shapes.total() if line else 0,
        "runningGroups": parts.admission.running_groups(queue.name),
        "problems": ["pods name this queue, but it does not exist"]
        if due is None
        else list(_problems(engine, queue)),
    }


def _shown(amounts: Mapping[str, int]) -> dict[str, float]:
    return {name: in_units(milli) for name, milli in sorted(amounts.items()) if milli and name != PODS}


def _problems(engine: Engine, queue: Queue) -> Iterator[str]:
    if queue.problem:
        yield queue.problem
    yield from (f"Berth does not honour {field}" for field in queue.unhonoured)
    for name, amount in queue.guarantee.items():
        if amount > queue.capability.get(name, amount):
            yield f"the guarantee of {name} is above the capability"
        promised = MILLI * sum(other.guarantee.get(name, 0) for other in engine.ledger.catalog.guaranteed)
        if promised > engine.parts.usage.capacity.get(name, 0):
            yield f"the queues are guaranteed more {name} than the cluster has"
