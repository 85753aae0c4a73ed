"""The numbers behind one node's verdict: which resource, which card, how much is missing, who has it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from typing_extensions import TypedDict

from app.devices.cards import Ask, Card, Inventory, Need, Use
from app.ledger.node_state import NodeState
from app.ledger.records import Task
from app.ledger.room import Room, footprint
from app.model.quantity import show
from app.placement.cards import Obstacle, cards_fit, obstacle
from app.placement.constraints import Constraint
from app.placement.fit import judge
from app.placement.neighbours import Neighbours
from app.placement.refusal import Reason, Refusal
from app.planner.scheduler import Scheduler
from app.report.words import count, shortened, some

_ABOUT_ROOM = frozenset(
    {Reason.SHORT, Reason.NODE_TOO_SMALL, Reason.CARDS_BUSY, Reason.NO_SUCH_CARDS, Reason.DOUBT, Reason.HELD}
)


class Shortfall(TypedDict):
    resource: str
    card: str | None
    wanted: int
    idle: int
    short: int
    holders: list[str]
    message: str


class Detail(NamedTuple):
    refusal: Refusal | None
    text: str
    shortfalls: list[Shortfall]


class Examiner:
    """One pod's verdict on any node, with its queue's limits and the room that it may borrow."""

    def __init__(self, scheduler: Scheduler, task: Task) -> None:
        self._task, self._ledger, self._placer = task, scheduler.ledger, scheduler.placer
        self._judged: tuple[object, Neighbours | None] = (None, None)
        self._in_the_way: dict[tuple[Constraint, str], str] = {}
        self._limits = scheduler.ask.limits(task)

    def detail(self, state: NodeState | None) -> Detail:
        detail, granted = _in_detail(self._task, state), self._limits.granted
        if state and granted and granted.node == state.name:
            if detail.refusal is None:
                return detail
            lent = "as backfill, in room that is reserved for a larger job"
            return Detail(
                None, f"the pod fits {lent if granted.pod.member.backfill else 'ahead of a waiting job'}", []
            )
        if not detail.refusal and state and (broken := self._broken_rule(state.name)):
            return broken
        if not detail.refusal and state and (over := self._limits.on(state.name)):
            return Detail(over, over.text, [])
        return detail

    def _broken_rule(self, node: str) -> Detail | None:
        stamp = (self._ledger.changes.position, self._ledger.catalog.revision)
        if self._judged[0] != stamp:  # the nodes are judged over many pauses
            self._judged = stamp, self._placer.neighbours(self._task)
        for limit, domain in self._judged[1].broken(node) if self._judged[1] else ():
            refusal = limit.refusal(node)
            assert refusal
            if domain is None or limit.count(domain) <= limit.most:
                return Detail(refusal, refusal.text, [])
            if (key := (limit.constraint, domain)) not in self._in_the_way:
                others = (task for task in limit.tally.within(domain) if task.uid != self._task.uid)
                self._in_the_way[key] = some(
                    sorted(t.pod.key + " (held)" * (t.uid in self._ledger.holds) for t in others)
                )
            return Detail(refusal, f"{refusal.text}: {self._in_the_way[key]}", [])
        return None


def _in_detail(task: Task, state: NodeState | None) -> Detail:
    refusal = judge(task.shape, state, task.uid)
    if refusal is None or state is None or state.offer is None:
        return Detail(refusal, refusal.text if refusal else "the pod fits", [])
    shortfalls = list(_shortfalls(task, state)) if refusal.reason in _ABOUT_ROOM else []
    facts = "; ".join(
        filter(None, [shortened(_fact(task, state, refusal)), *(s["message"] for s in shortfalls)])
    )
    return Detail(refusal, f"{refusal.text}: {facts}" if facts else refusal.text, shortfalls)


def _fact(task: Task, state: NodeState, refusal: Refusal) -> str:
    offer, rules = state.empty.offer, task.shape.rules
    inventory = offer.inventory
    match refusal.reason:
        case Reason.TAINTED:
            return str(rules.untolerated(offer.node))
        case Reason.SELECTOR:
            return ", ".join(str(r) for r in rules.selector.requirements if not r.met_by(offer.node.labels))
        case Reason.AFFINITY:
            return " or ".join(map(str, rules.affinity or ()))
        case Reason.UNREADABLE_NODE:
            return offer.problem
        case Reason.PLUGIN_PROBLEM if inventory:
            return inventory.problem
        case Reason.OTHER_PLUGIN if inventory:
            return f"it offers {inventory.resource}"
        case Reason.DOUBT if inventory:
            askers = (claim for claim in state.claims.values() if claim.shape.wish.resources)
            return some(sorted(claim.pod.key for claim in askers if footprint(claim, inventory).doubtful))
    return ""


def _shortfalls(task: Task, state: NodeState) -> Iterator[Shortfall]:
    room = state.room_without({task.uid})
    for name, wanted in task.shape.request.items():
        idle = room.idle.get(name, 0)
        if wanted > idle and name not in room.offer.unchecked:
            holders = _holders(task, state, partial(_requests, name))
            numbers = (
                f"{show(name, wanted)} wanted, {show(name, idle)} idle, {show(name, wanted - idle)} short"
            )
            yield _shortfall(name, None, wanted, idle, holders, f"{name}: {numbers}")
    inventory = room.offer.inventory
    if inventory and not inventory.kubelet_picks and (ask := task.shape.wish.ask_in(inventory.dialect)):
        yield from _card_shortfalls(task, state, room, inventory, ask)


def _card_shortfalls(
    task: Task, state: NodeState, room: Room, inventory: Inventory, ask: Ask
) -> Iterator[Shortfall]:
    explained = False
    for need in ask.needs:
        blocked = {
            at: found
            for at, card in enumerate(inventory.cards)
            if (found := obstacle(card, room.use[at], need, ask))
        }
        fitting = len(inventory.cards) - len(blocked)
        if fitting >= need.cards:
            continue
        explained = True
        if need.cards > 1 or not blocked:
            text = f"{count(need.cards, 'card')} wanted, {fitting} would do"
            yield _shortfall("cards", None, need.cards, fitting, [], text)
        for at, found in blocked.items():
            card = inventory.cards[at]

            def is_tenant(other: Task, at: int = at) -> bool:
                return bool(other.shape.wish.resources) and at in footprint(other, inventory).cards

            resource, wanted, idle, text = _on_card(found, card, room.use[at], need)
            holders = _holders(task, state, is_tenant)
            yield _shortfall(resource, card.id, wanted, idle, holders, f"card {card.id}: {text}")
    if not explained and not cards_fit(ask, inventory, room.use):
        how = "within one NUMA node" if ask.one_numa else "for all its containers together"
        holders = _holders(task, state, lambda other: bool(other.shape.wish.resources))
        yield _shortfall("cards", None, 1, 0, holders, f"the cards have no room {how}")


def _on_card(found: Obstacle, card: Card, use: Use, need: Need) -> tuple[str, int, int, str]:
    if amounts := {
        Obstacle.MEMORY: (need.memory_on(card), card.memory - use.memory),
        Obstacle.CORES: (max(need.cores, 1), card.cores - use.cores),
        Obstacle.SLOTS: (1, card.slots - use.slots),
    }.get(found):
        wanted, idle = amounts
        text = f"{found.value} {wanted} wanted, {idle} idle, {wanted - idle} short"
        return f"card {found.value}", wanted, idle, text
    words = {
        Obstacle.UNUSABLE: card.closed if card.healthy else "unhealthy",
        Obstacle.NOT_SELECTED: f"the pod's selectors exclude it ({card.model})",
        Obstacle.TAKEN: "taken whole",
        Obstacle.SHARED: "the pod needs it empty",
        Obstacle.SIBLING: "a pod of the same group is on it",
    }
    return "cards", 1, 0, words[found]


def _requests(resource: str, task: Task) -> bool:
    return resource in task.shape.request


def _holders(task: Task, state: NodeState, takes: Callable[[Task], bool]) -> list[str]:
    claims = sorted(claim.pod.key for claim in state.claims.values() if takes(claim))
    held = (hold for uid, hold in state.holds.items() if uid != task.uid and takes(hold.task))
    return claims + sorted(f"{hold.task.pod.key} ({hold.kind} hold)" for hold in held)


def _shortfall(
    resource: str, card: str | None, wanted: int, idle: int, holders: list[str], text: str
) -> Shortfall:
    return {
        "resource": resource,
        "card": card,
        "wanted": wanted,
        "idle": idle,
        "short": wanted - idle,
        "holders": holders,
        "message": f"{text}, held by {some(holders)}" if holders else text,
    }
