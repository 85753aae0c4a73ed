"""One node as `/api/nodes` shows it."""

from collections.abc import Callable, Iterable
from typing import NotRequired

from typing_extensions import TypedDict

from app.devices.cards import Card, Use
from app.devices.memory_units import memory_unit
from app.ledger.holds import Hold
from app.ledger.node_state import NodeState
from app.ledger.records import Offer, Task
from app.ledger.room import footprint
from app.model.queue import DEFAULT_POOL
from app.model.scalars import write_time
from app.report import dra_cards
from app.report.availability import Availability
from app.report.card_use import has_gpus
from app.report.expected import name_of
from app.report.natural import in_order, natural
from app.report.node_problems import problems


class Amounts(TypedDict):
    """CPU is in millicores and memory in bytes. `used` counts claims, not holds."""

    allocatable: int
    used: int
    idle: int
    unmetered: bool  # only the cards limit it, so `allocatable` and `idle` say nothing


class Fill(TypedDict):
    total: int
    used: int


class Memory(Fill):
    unit: str  # MiB, GiB, or "units" where only the plugin knows


class CardReport(TypedDict):
    id: str
    healthy: bool
    model: str
    memory: Memory
    cores: Fill
    pods: list[str]
    instances: list[str]  # of MIG, in use


class CountedReport(TypedDict):
    """Devices that the kubelet picks. Their amounts are in `resources`."""

    resource: str
    model: str
    replicasOf: int
    pods: list[str]


class Expected(TypedDict):
    gang: str  # with its namespace
    until: str | None  # null until its leader is bound


class HoldReport(TypedDict):
    pod: str  # or words, for a member that is yet to be made
    kind: str
    cards: list[str]
    expected: NotRequired[Expected]  # only for such a member


class Maintenance(TypedDict):
    start: str
    end: str


class TaintReport(TypedDict):
    taint: str  # as kubectl spells it
    keepsGpuPodsOff: bool


class NodeReport(TypedDict):
    name: str
    pool: str
    labels: dict[str, str]
    cordoned: bool
    ready: bool
    closures: list[str]  # any of NotReady, cordoned, "in maintenance" and "out of service"
    taints: list[TaintReport]  # without Kubernetes' own for a cordon or a node that is not ready
    lostDevices: int  # no longer offered, though its capacity or its pods still count them
    maintenance: NotRequired[Maintenance]  # unless it has ended
    dialect: str | None
    gpuResource: str | None
    gpuPods: list[str]
    resources: dict[str, Amounts]
    cards: list[CardReport]
    counted: list[CountedReport]
    holds: list[HoldReport]
    problems: list[str]


def node_report(
    state: NodeState,
    availability: Availability,
    pool: str = DEFAULT_POOL,
    deadline: Callable[[Task], str | None] = lambda _: None,
) -> NodeReport:
    """`deadline` says until when a member is expected."""
    room = state.claimed
    inventory, node = room.offer.inventory, room.offer.node
    tenants: dict[int, list[str]] = {}
    for task in state.claims.values():
        if inventory and task.shape.wish.resources and not (taken := footprint(task, inventory)).doubtful:
            for at in taken.cards:
                tenants.setdefault(at, []).append(task.pod.key)
    report: NodeReport = {
        "name": state.name,
        "pool": pool,
        "labels": dict(node.labels),
        "cordoned": node.cordoned,
        "ready": node.ready,
        "closures": list(availability.closures),
        "taints": taint_reports(availability),
        "lostDevices": availability.lost,
        "dialect": dialect_of(room.offer),
        "gpuResource": inventory.resource if inventory else None,
        "gpuPods": _names(task for task in state.claims.values() if has_gpus(task, room.offer)),
        "resources": {
            name: _amounts(
                node.allocatable.get(name, 0), idle, bool(inventory and name in inventory.unmetered)
            )
            for name, idle in sorted(room.idle.items())
        },
        "cards": [
            _card(card, room.sure[at], tenants.get(at, []), memory_unit(dialect_of(room.offer), card))
            for at, card in enumerate(inventory.cards if inventory else ())
        ],
        "counted": [
            {
                "resource": each.resource,
                "model": each.model,
                "replicasOf": each.replicas_of,
                "pods": _names(task for task in state.claims.values() if each.resource in task.shape.request),
            }
            for each in (inventory.picked_by_kubelet if inventory else ())
        ],
        "holds": sorted(
            (_hold(hold, deadline) for hold in state.holds.values()), key=lambda hold: natural(hold["pod"])
        ),
        "problems": [problem.text for problem in problems(state)],
    }
    if window := availability.window:
        report["maintenance"] = Maintenance(start=write_time(window.start), end=write_time(window.end))
    if stock := room.offer.stock:
        for name, (total, idle) in dra_cards.class_amounts(state).items():
            report["resources"][name] = _amounts(total, idle)
        report["gpuResource"] = report["gpuResource"] or dra_cards.gpu_resource(stock)
        report["cards"] += map(_dra_card, dra_cards.card_uses(state))
    return report


def taint_reports(availability: Availability) -> list[TaintReport]:
    return [
        TaintReport(taint=str(taint), keepsGpuPodsOff=taint in availability.untolerated)
        for taint in availability.taints
    ]


def _names(tasks: Iterable[Task]) -> list[str]:
    return in_order(task.pod.key for task in tasks)


def _hold(hold: Hold, deadline: Callable[[Task], str | None]) -> HoldReport:
    task = hold.task
    report = HoldReport(pod=name_of(task), kind=hold.kind.value, cards=task.cards)
    if task.pod.is_expected:
        report["expected"] = Expected(gang=str(task.pod.member.group), until=deadline(task))
    return report


def dialect_of(offer: Offer) -> str | None:
    return offer.inventory.dialect if offer.inventory else "dra" if offer.stock else None


def _amounts(total: int, idle: int, unmetered: bool = False) -> Amounts:
    return {"allocatable": total, "used": total - idle, "idle": idle, "unmetered": unmetered}


def _card(card: Card, use: Use, pods: list[str], unit: str) -> CardReport:
    return {
        "id": card.id,
        "healthy": card.healthy,
        "model": card.model,
        "memory": {"total": card.memory, "used": max(use.memory, card.memory * use.whole), "unit": unit},
        "cores": {"total": card.cores, "used": use.cores},
        "pods": in_order(pods),
        "instances": [str(placement) for placement in sorted(use.placements)],
    }


def _dra_card(use: dra_cards.CardUse) -> CardReport:
    return {
        "id": use.card.id.name,
        "healthy": use.is_healthy,
        "model": use.card.model,
        "memory": {"total": use.memory[0], "used": use.memory[1], "unit": "MiB"},
        "cores": {"total": use.cores[0], "used": use.cores[1]},
        "pods": use.holders,
        "instances": use.instances,
    }
