"""The numbers behind one node's verdict: which resource, which card, how much is missing, who has it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from typing_extensions import TypedDict

from app.devices.cards import UNUSED, Ask, Card, Inventory, Need, Use
from app.devices.memory_units import memory_unit
from app.ledger.holds import Hold
from app.ledger.node_state import NodeState
from app.ledger.records import Task
from app.ledger.room import Room, footprint
from app.model.quantity import spoken, told_apart
from app.placement.cards import Obstacle, cards_fit, obstacle
from app.placement.constraints import Constraint
from app.placement.dra import devices_fit
from app.placement.fit import barred, judge, misfit
from app.placement.neighbours import Neighbours
from app.placement.refusal import Reason, Refusal
from app.placement.relevance import Cause, Relevance, cause_of, largest_piece
from app.planner.scheduler import Scheduler
from app.report.dra import lacks
from app.report.expected import name_of
from app.report.natural import in_order, natural
from app.report.words import count, shortened, some

FITS = "the pod fits"

_MOST_CARDS = 2  # in a brief account of a node
_ABOUT_ROOM = frozenset(
    {Reason.SHORT, Reason.NODE_TOO_SMALL, Reason.CARDS_BUSY, Reason.NO_SUCH_CARDS, Reason.DOUBT, Reason.HELD}
    | {Reason.DEVICES_BUSY, Reason.NO_SUCH_DEVICES}
)
_HELD_BY_ITS_GANG = "the room is held for other members of its own gang"


class Shortfall(TypedDict):
    resource: str
    card: str | None
    wanted: int
    idle: int
    short: int
    holders: list[str]
    holderCount: int  # a paged answer lists only the first holders
    message: str


class Detail(NamedTuple):
    refusal: Refusal | None
    text: str
    shortfalls: list[Shortfall]
    fact: str = ""  # such as the taint, or the pods in the way

    @property
    def lead(self) -> str:
        """`text` without its facts."""
        facts = "; ".join(filter(None, [self.fact, *(each["message"] for each in self.shortfalls)]))
        return self.text.removesuffix(f": {facts}")

    @property
    def in_brief(self) -> str:
        """The facts of `text` that decide: one resource, or the first cards. Empty if it has none."""
        subject = self.refusal.subject if self.refusal else ""
        leading = [each for each in self.shortfalls if each["resource"] == subject] or self.shortfalls
        shown = leading[: _MOST_CARDS if any(each["card"] for each in leading) else 1]
        rest = [each for each in self.shortfalls if each not in shown]
        facts = [self.fact, *(each["message"] for each in shown)]
        if cards := {each["card"] for each in rest if each["card"]}:
            facts.append(f"{count(len(cards), 'more card')} would not do")
        if others := list(dict.fromkeys(each["resource"] for each in rest if not each["card"])):
            facts.append(f"also too little {some(others)}")
        return "; ".join(filter(None, facts))


class Closeness(NamedTuple):
    """A verdict without its details. These sort closest first."""

    is_refused: bool
    relevance: Relevance
    missing: float  # the part of the request
    natural_name: str
    node: str
    cause: Cause | None
    refusal: Refusal | None = None


class _Gap(NamedTuple):
    resource: str
    card: str | None
    wanted: int
    idle: int
    text: str
    holders: Callable[[], list[str]] = list  # looked up only for nodes that are shown


class Examiner:
    """One pod's verdict on any node, with its queue's limits and the room that it may borrow."""

    def __init__(self, scheduler: Scheduler, task: Task) -> None:
        self._task, self._ledger, self._placer = task, scheduler.ledger, scheduler.placer
        self._judged: tuple[object, Neighbours | None] = (None, None)
        self._in_the_way: dict[tuple[Constraint, str], str] = {}
        self._limits = scheduler.ask.limits(task)
        job = scheduler.ledger.jobs.of(task)
        self._fellows = set(job.holds) if job.gathers(task) else set()

    def standing(self, name: str) -> Closeness:
        state = self._ledger.nodes.get(name)
        refusal = judge(self._task.shape, state, self._task.uid)
        if state and (overruled := self._overruled(state, refusal)):
            refusal = overruled.refusal
        if refusal is None:
            return Closeness(False, Relevance.FULL, 0, natural(name), name, None)
        cause = cause_of(self._task.shape, state, refusal)
        if self._is_held_by_fellows(state, refusal):
            cause = cause._replace(text=_HELD_BY_ITS_GANG)
        gaps = _gaps(self._task, state, refusal) if state else ()
        missing = min(((gap.wanted - gap.idle) / max(gap.wanted, 1) for gap in gaps), default=inf)
        return Closeness(True, cause.relevance, missing, natural(name), name, cause, refusal)

    def detail(self, state: NodeState | None) -> Detail:
        refusal = judge(self._task.shape, state, self._task.uid)
        if state and (overruled := self._overruled(state, refusal)):
            return overruled
        if refusal is None or state is None or state.offer is None:
            return Detail(refusal, refusal.text if refusal else FITS, [])
        lead = _HELD_BY_ITS_GANG if self._is_held_by_fellows(state, refusal) else refusal.text
        shortfalls = list(map(_shortfall, _gaps(self._task, state, refusal)))
        fact = shortened(_fact(self._task, state, refusal))
        facts = "; ".join(filter(None, [fact, *(each["message"] for each in shortfalls)]))
        return Detail(refusal, f"{lead}: {facts}" if facts else lead, shortfalls, fact)

    def _is_held_by_fellows(self, state: NodeState | None, refusal: Refusal) -> bool:
        return (
            refusal.reason is Reason.HELD
            and state is not None
            and fits_without(self._task, state, self._fellows & state.holds.keys())
        )

    def _overruled(self, state: NodeState, refusal: Refusal | None) -> Detail | None:
        """By what is not the node's own: borrowed room, rules between pods, and the queue's limits."""
        if (granted := self._limits.granted) and granted.node == state.name:
            lent = "as backfill, in room that is reserved for a larger job"
            how = lent if granted.pod.member.backfill else "ahead of a waiting job"
            return Detail(None, f"the pod fits {how}", []) if refusal else None
        if refusal:
            return None
        if broken := self._broken_rule(state.name):
            return broken
        return Detail(over, over.text, []) if (over := self._limits.on(state.name)) else None

    def _broken_rule(self, node: str) -> Detail | None:
        stamp = (self._ledger.changes.position, self._ledger.catalog.revision)
        if self._judged[0] != stamp:  # the nodes are judged over many pauses
            self._judged = stamp, self._placer.neighbours(self._task)
        for limit, domain in self._judged[1].broken(node) if self._judged[1] else ():
            refusal = limit.refusal(node)
            assert refusal
            if refusal.reason is Reason.MAINTENANCE:
                window = str(self._ledger.windows.by_node.get(node, ""))
                return Detail(refusal, f"{refusal.text}: {window}", [], window)
            if domain is None or limit.count(domain) <= limit.most:
                return Detail(refusal, refusal.text, [])
            if (key := (limit.constraint, domain)) not in self._in_the_way:
                others = (task for task in limit.tally.within(domain) if task.uid != self._task.uid)
                self._in_the_way[key] = some(
                    in_order(name_of(t) + " (held)" * (t.uid in self._ledger.holds) for t in others)
                )
            return Detail(refusal, f"{refusal.text}: {self._in_the_way[key]}", [], self._in_the_way[key])
        return None


def fits_without(task: Task, state: NodeState, holds: Collection[str]) -> bool:
    """Whether it would fit if those holds were lifted."""
    if not holds or barred(task.shape, state):
        return False
    return misfit(task.shape, state.room_without({task.uid, *holds})) is None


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
        case Reason.FEATURE:
            return ", ".join(rules.undeclared(offer.node))
        case Reason.VOLUME if topology := task.shape.volumes.excluding(offer.node):
            return topology.text
        case Reason.STUCK if state.unserved:
            return state.unserved.pod.key
        case Reason.UNREADABLE_NODE:
            return offer.problem
        case Reason.PLUGIN_PROBLEM if inventory:
            return inventory.problem
        case Reason.OTHER_PLUGIN if inventory:
            return f"it offers {inventory.resource}"
        case Reason.UNSERVED_PLUGIN:
            return next(
                f"it has {each.register}" for each in offer.withheld if each.resource == refusal.subject
            )
        case Reason.DOUBT if offer.served and task.shape.on(offer).dra:
            by_plugin = (
                t for t in state.claims.values() if not offer.served.keys().isdisjoint(t.taken.request)
            )
            return some(in_order(claim.pod.key for claim in by_plugin))
        case Reason.DOUBT if inventory:
            askers = (claim for claim in state.claims.values() if claim.shape.wish.resources)
            return some(in_order(claim.pod.key for claim in askers if footprint(claim, inventory).doubtful))
    return ""


def _gaps(task: Task, state: NodeState, refusal: Refusal) -> Iterator[_Gap]:
    """Where the pod could never fit, only what an empty node would lack too, and nobody is blamed."""
    if refusal.reason not in _ABOUT_ROOM:
        return
    room, is_hopeless = state.room_without({task.uid}), not refusal.resolvable
    task = replace(task, shape=task.shape.on(room.offer))
    for name, wanted in task.shape.request.items():
        # A hold may lie on top of the pods that it waits for. Only claims make a deficit.
        idle = max(room.idle.get(name, 0), min(state.claimed.idle.get(name, 0), 0))
        if wanted <= idle or name in room.offer.unchecked:
            continue
        if wanted > (total := state.empty.idle.get(name, 0)):
            more, less = told_apart(name, wanted, total)
            yield _Gap(name, None, wanted, idle, f"{name}: {more} wanted, {less} in all")
        elif not is_hopeless:
            text = f"{name}: {spoken(name, wanted)} wanted, "
            text += f"{spoken(name, max(idle, 0))} idle, {spoken(name, wanted - idle)} short"
            yield _Gap(
                name, None, wanted, idle, text, partial(_holders, task, state, partial(_requests, name))
            )
    inventory = room.offer.inventory
    if inventory and not inventory.kubelet_picks and (ask := task.shape.wish.ask_in(inventory.dialect)):
        if not is_hopeless:
            yield from _card_gaps(task, state, room, inventory, ask)
        elif not cards_fit(ask, inventory, state.empty.use):
            yield from _lasting_card_gaps(room, inventory, ask)
    if task.shape.dra and not devices_fit(task.shape.dra, state.empty if is_hopeless else room):
        for lack in lacks(task.shape.dra, state, room, task.uid):
            holders = partial(_names, [] if is_hopeless else lack.holders)
            yield _Gap(lack.resource, None, lack.wanted, lack.idle, lack.text, holders)


def _names(tasks: list[Task]) -> list[str]:
    return in_order(name_of(task) + " (held)" * bool(task.pod.waiting) for task in tasks)


def _card_gaps(task: Task, state: NodeState, room: Room, inventory: Inventory, ask: Ask) -> Iterator[_Gap]:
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
            yield _Gap("cards", None, need.cards, fitting, text)
        for at, found in blocked.items():
            card = inventory.cards[at]
            if lasting := _lasting_gap(card, room.use[at], need, ask):
                yield lasting
                continue

            def is_tenant(other: Task, at: int = at) -> bool:
                return bool(other.shape.wish.resources) and at in footprint(other, inventory).cards

            resource, wanted, idle, text = _on_card(found, card, room.use[at], need, ask)
            holders = partial(_holders, task, state, is_tenant)
            yield _Gap(resource, card.id, wanted, idle, f"card {card.id}: {text}", holders)
    if not explained and not cards_fit(ask, inventory, room.use):
        holders = partial(_holders, task, state, lambda other: bool(other.shape.wish.resources))
        yield _no_arrangement(ask)._replace(holders=holders)


def _lasting_card_gaps(room: Room, inventory: Inventory, ask: Ask) -> list[_Gap]:
    """For cards that would not do if they were empty."""
    gaps = []
    for need in ask.needs:
        found = (
            _lasting_gap(card, use, need, ask) for card, use in zip(inventory.cards, room.use, strict=True)
        )
        lasting = list(filter(None, found))
        if (fitting := len(inventory.cards) - len(lasting)) < need.cards:
            text = f"{count(need.cards, 'card')} wanted, {fitting} would do"
            gaps += [_Gap("cards", None, need.cards, fitting, text)] * (
                need.cards > 1 or not lasting
            ) + lasting
    return gaps or [_no_arrangement(ask)]


def _lasting_gap(card: Card, use: Use, need: Need, ask: Ask) -> _Gap | None:
    if (found := obstacle(card, UNUSED, need, ask)) is None:
        return None
    resource, wanted, idle, text = _on_card(found, card, use, need, ask)
    unit = memory_unit(ask.dialect, card)
    if found is Obstacle.MEMORY:
        text = f"memory {wanted} {unit} wanted, {card.memory} in all"
    elif found is Obstacle.NOT_SELECTED and ask.only.modes and card.mode not in ask.only.modes:
        text = f"the pod asks for the mode {' or '.join(ask.only.modes)}, and its mode is {card.mode}"
    elif found is Obstacle.INSTANCE:
        largest = f"its largest MIG instance has {largest_piece(card)}"
        text = f"memory {need.memory_on(card)} {unit} wanted, and {largest}"
    return _Gap(resource, card.id, wanted, idle, f"card {card.id}: {text}")


def _no_arrangement(ask: Ask) -> _Gap:
    how = "within one NUMA node" if ask.one_numa else "for all its containers together"
    if ask.in_pairs:
        how = "in whole pairs"
    elif ask.one_size_a_card:
        how += ", since those of different sizes cannot share one"
    return _Gap("cards", None, 1, 0, f"the cards have no room {how}")


def _on_card(found: Obstacle, card: Card, use: Use, need: Need, ask: Ask) -> tuple[str, int, int, str]:
    unit = memory_unit(ask.dialect, card)
    if amounts := {
        Obstacle.MEMORY: (need.memory_on(card), card.memory - use.memory),
        Obstacle.CORES: (max(need.cores_of(card.cores), 1), card.cores - use.cores),
        Obstacle.SLOTS: (1, card.slots - use.slots),
    }.get(found):
        wanted, idle = amounts[0], max(amounts[1], 0)  # a hold may lie on top of claims
        asked = f"{wanted} {unit}" if found is Obstacle.MEMORY else wanted
        text = f"{found.value} {asked} wanted, {idle} idle, {wanted - idle} short"
        return f"card {found.value}", wanted, idle, text
    words = {
        Obstacle.UNUSABLE: card.closed if card.healthy else "unhealthy",
        Obstacle.NOT_SELECTED: f"the pod's selectors exclude it ({card.model})",
        Obstacle.INSTANCE: f"no MIG instance with {need.memory_on(card)} {unit} of memory is free",
        Obstacle.TAKEN: "taken whole",
        Obstacle.SHARED: "the pod needs it empty",
        Obstacle.SIBLING: "a pod of the same group is on it",
    }
    return "cards", 1, 0, words[found]


def _requests(resource: str, task: Task) -> bool:
    return resource in task.shape.request


def _holders(task: Task, state: NodeState, takes: Callable[[Task], bool]) -> list[str]:
    claims = in_order(claim.pod.key for claim in state.claims.values() if takes(claim))
    held = (hold for uid, hold in state.holds.items() if uid != task.uid and takes(hold.task))
    return claims + in_order(f"{name_of(hold.task)} ({_whose(hold, task)}{hold.kind} hold)" for hold in held)


def _whose(hold: Hold, task: Task) -> str:
    group = task.pod.member.group
    return "its own gang's " if group and group == hold.task.pod.member.group else ""


def _shortfall(gap: _Gap) -> Shortfall:
    holders = gap.holders()
    return {
        "resource": gap.resource,
        "card": gap.card,
        "wanted": gap.wanted,
        "idle": gap.idle,
        "short": gap.wanted - gap.idle,
        "holders": holders,
        "holderCount": len(holders),
        "message": f"{gap.text}, held by {some(holders)}" if holders else gap.text,
    }
