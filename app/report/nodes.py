"""One node as `/api/nodes` shows it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from typing_extensions import TypedDict

from app.devices.cards import Card, Inventory, Use
from app.ledger.node_state import NodeState
from app.ledger.room import footprint
from app.model.quantity import show
from app.report.words import some


class Trouble(StrEnum):
    UNREADABLE = "unreadable"
    DEFICIT = "deficit"
    PLUGIN = "plugin"
    CARD = "card"
    DOUBT = "doubt"
    STUCK = "stuck"


class Problem(NamedTuple):
    trouble: Trouble
    text: str


class Amounts(TypedDict):
    """CPU is in millicores and memory in bytes. `used` counts claims, not holds."""

    allocatable: int
    used: int
    idle: int


class Fill(TypedDict):
    total: int
    used: int


class CardReport(TypedDict):
    id: str
    healthy: bool
    model: str
    memory: Fill
    cores: Fill
    pods: list[str]


class HoldReport(TypedDict):
    pod: str
    kind: str
    cards: list[str]


class NodeReport(TypedDict):
    name: str
    dialect: str | None
    gpuResource: str | None
    gpuPods: list[str]
    resources: dict[str, Amounts]
    cards: list[CardReport]
    holds: list[HoldReport]
    problems: list[str]


def node_report(state: NodeState) -> NodeReport:
    room = state.claimed
    inventory, allocatable = room.offer.inventory, room.offer.node.allocatable
    tenants: dict[int, list[str]] = {}
    for task in state.claims.values():
        if inventory and task.shape.wish.resources and not (taken := footprint(task, inventory)).doubtful:
            for at in taken.cards:
                tenants.setdefault(at, []).append(task.pod.key)
    return {
        "name": state.name,
        "dialect": inventory.dialect if inventory else None,
        "gpuResource": inventory.resource if inventory else None,
        "gpuPods": sorted(task.pod.key for task in state.claims.values() if task.shape.wish.resources),
        "resources": {
            name: {"allocatable": (total := allocatable.get(name, 0)), "used": total - idle, "idle": idle}
            for name, idle in sorted(room.idle.items())
        },
        "cards": [
            _card(card, room.sure[at], tenants.get(at, []))
            for at, card in enumerate(inventory.cards if inventory else ())
        ],
        "holds": [
            {"pod": hold.task.pod.key, "kind": hold.kind.value, "cards": hold.task.cards}
            for hold in state.holds.values()
        ],
        "problems": [problem.text for problem in problems(state)],
    }


def deficits(state: NodeState) -> dict[str, int]:
    """By how much each resource is overdrawn."""
    inventory = state.claimed.offer.inventory
    unmetered = inventory.unmetered if inventory else ()
    return {name: -idle for name, idle in state.claimed.idle.items() if idle < 0 and name not in unmetered}


def problems(state: NodeState) -> Iterator[Problem]:
    offer = state.claimed.offer
    if offer.problem:
        yield Problem(Trouble.UNREADABLE, offer.problem)
    for name, deficit in sorted(deficits(state).items()):
        total = offer.node.allocatable.get(name, 0)
        yield Problem(
            Trouble.DEFICIT, f"{name}: {show(name, total + deficit)} in use, {show(name, total)} allocatable"
        )
    if offer.inventory:
        yield from _card_problems(state, offer.inventory)
        yield from _claim_problems(state, offer.inventory)
    flawed = (task for task in state.claims.values() if task.shape.flaw)
    yield from sorted(Problem(Trouble.UNREADABLE, f"{task.pod.key}: {task.shape.flaw}") for task in flawed)
    if state.unserved:
        yield Problem(
            Trouble.STUCK,
            f"the device plugin has not served {state.unserved.pod.key}, so the node takes no GPU pods",
        )


def _card(card: Card, use: Use, pods: list[str]) -> CardReport:
    return {
        "id": card.id,
        "healthy": card.healthy,
        "model": card.model,
        "memory": {"total": card.memory, "used": max(use.memory, card.memory * use.whole)},
        "cores": {"total": card.cores, "used": use.cores},
        "pods": sorted(pods),
    }


def _card_problems(state: NodeState, inventory: Inventory) -> Iterator[Problem]:
    yield from (Problem(Trouble.PLUGIN, text) for text in (inventory.problem, inventory.remark) if text)
    for card, use in zip(inventory.cards, state.claimed.sure, strict=True):
        if not card.usable:
            yield Problem(Trouble.CARD, f"card {card.id}: {card.closed if card.healthy else 'unhealthy'}")
        if use.whole and use.slots > 1:
            yield Problem(
                Trouble.DEFICIT, f"card {card.id}: one pod holds all of it, but it has {use.slots} tenants"
            )
        elif use.memory > card.memory:
            yield Problem(
                Trouble.DEFICIT, f"card {card.id}: {use.memory} of memory in use, {card.memory} in all"
            )
        elif use.cores > card.cores:
            yield Problem(Trouble.DEFICIT, f"card {card.id}: {use.cores} cores in use, {card.cores} in all")


def _claim_problems(state: NodeState, inventory: Inventory) -> Iterator[Problem]:
    for task in sorted((t for t in state.claims.values() if t.shape.wish.resources), key=lambda t: t.pod.key):
        if footprint(task, inventory).doubtful:
            yield Problem(
                Trouble.DOUBT, f"the card of {task.pod.key} is unknown, so the pod is charged on every card"
            )
        elif (
            task.allocation
            and task.allocation.dialect == inventory.dialect
            and (vanished := [card for card in task.cards if inventory.position(card) is None])
        ):
            yield Problem(
                Trouble.CARD, f"{task.pod.key} holds card {some(vanished)}, which is no longer listed"
            )
