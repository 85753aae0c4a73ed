"""What HAMi's plugins have in common, whatever the vendor. A `Row` says what is particular to one.

The node lists its cards in an annotation, the register, and advertises their slots. A pod is told its cards
in a list with one segment for each container, and the plugin serves the pod that the node's lock names.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypedDict

from app.devices import device_list
from app.devices.cards import (
    ANY_CARD,
    Allocation,
    Ask,
    Card,
    CardFilter,
    Grant,
    Inventory,
    Links,
    Meters,
    Need,
    Stage,
)
from app.devices.dialect import Container, Dialect, Handover, LockHolder, NodeLock, NodeView, PodView
from app.devices.hami_cards import numa_links, plain_card, read_register
from app.model.pod import Pod
from app.model.scalars import go_int, read_time, write_time
from app.model.shared import shared
from app.model.strategy import Strategy

_NODE = "hami.io/vgpu-node"
_BIND_TIME = "hami.io/bind-time"
_PHASE = "hami.io/bind-phase"

_MOST_MEMORY = 2**31 - 1


class Filters(NamedTuple):
    """The pod annotations that select cards."""

    ids: str
    not_ids: str
    models: str = ""
    not_models: str = ""

    def read(self, notes: Mapping[str, str]) -> CardFilter:
        if not notes:
            return ANY_CARD
        ids, not_ids, models, not_models = (device_list.comma_list(notes.get(key)) for key in self)
        only = CardFilter(tuple(map(str.upper, models)), tuple(map(str.upper, not_models)), ids, not_ids)
        return ANY_CARD if only == ANY_CARD else only


class CardRules(TypedDict, total=False):
    """The fields of an `Ask` that say which cards will do."""

    only: CardFilter
    one_numa: bool
    repeats_cards: bool
    in_pairs: bool
    one_size_a_card: bool


@dataclass(frozen=True)
class Row:
    """One plugin, or one chip of a plugin that has other names for each."""

    number: str  # the resource that counts a pod's cards, and a node's slots
    memory: str
    cores: str
    register: str
    key: str  # the KEY in hami.io/KEY-devices-allocated
    kind: str  # the second field of an entry there; the card's model if empty
    filters: Filters
    further: tuple[str, ...] = ()  # other resources that a pod may name
    chip: str = ""  # tells the rows of one dialect apart
    default_cores: int = 0
    cores_in_units: bool = False  # a pod asks for a percentage, but cards and records count compute units
    frees_init: bool = True  # the share of an init container comes back when that ends
    serves_one_container: bool = False
    slices_one_card: bool = False  # a container with several cards gets all of each, whatever it asks for
    notes_of_plugin: tuple[str, ...] = ()  # what the plugin writes on a pod, and reads back

    @cached_property
    def parts(self) -> frozenset[str]:
        """All of its resources but the number. No node advertises them."""
        return frozenset({self.memory, self.cores, *self.further})

    @cached_property
    def meters(self) -> Meters:
        return Meters(self.number, self.memory, self.cores, True, self.cores_in_units)

    @cached_property
    def record(self) -> str:
        return f"hami.io/{self.key}-devices-allocated"

    def renamed(self, rename: Callable[[str], str]) -> "Row":
        number, memory, cores = rename(self.number), rename(self.memory), rename(self.cores)
        further = tuple(map(rename, self.further))
        return replace(self, number=number, memory=memory, cores=cores, further=further)


class _Mutex(NodeLock):
    """The plugin serves whichever pod this names, and removes it afterwards."""

    key = "hami.io/mutex.lock"

    def value(self, pod: Pod, now: float) -> str:
        return f"{write_time(now)},{pod.namespace},{pod.name}"

    def holder(self, value: str) -> LockHolder | None:
        time, *owner = value.split(",")
        since = read_time(time)
        return LockHolder(since, *owner) if since is not None and len(owner) in (0, 2) else None


class HamiFamily(Dialect):
    """An ask and an inventory have their row's chip as their mode, so a pod meets only that chip's nodes."""

    lock = _Mutex()
    webhook = "vgpu.hami.io"
    needs_register = True

    def __init__(self, name: str, rows: Sequence[Row]) -> None:
        self.name = name
        self._rows = {row.chip: row for row in rows}
        self._row_of = {resource: row for row in rows for resource in (row.number, *row.parts)}
        self.resources = frozenset(self._row_of)
        self.unadvertised = self.resources.difference(row.number for row in rows)
        self.registers = {row.register: row.number for row in rows}

    def read_node(self, node: NodeView) -> Inventory | None:
        current = (inventory for inventory in self._published(node) if not _is_stale(inventory, node))
        return max(current, key=lambda inventory: inventory.live, default=None)

    def remark_on(self, node: NodeView) -> str:
        for inventory in self._published(node):
            if _is_stale(inventory, node):
                register = self._rows[inventory.mode].register
                return (
                    f"{register} is left over from HAMi, and is ignored: "
                    "the node counts whole cards; remove it"
                )
        return ""

    def _published(self, node: NodeView) -> Iterator[Inventory]:
        for row in self._rows.values():
            if (register := node.annotations.get(row.register)) is None:
                continue
            blank = self._blank(row, node)
            try:
                cards = self._cards(row, register, node)
            except ValueError as error:
                yield replace(blank, problem=f"{row.register} cannot be read: {error}")
            else:
                problem = "" if cards else f"{row.register} lists no cards"
                yield replace(blank, cards=cards, links=self._links(row, cards, node), problem=problem)

    def _blank(self, row: Row, node: NodeView) -> Inventory:
        live = node.allocatable.get(row.number, 0) > 0
        return Inventory(
            self.name, row.number, mode=row.chip, live=live, unmetered=row.parts, meters=row.meters
        )

    def _cards(self, row: Row, register: str, node: NodeView) -> tuple[Card, ...]:
        """Raises ValueError."""
        return tuple(
            card if card.cores else card._replace(closed=card.closed or "its cores are unknown")
            for card in map(plain_card, read_register(register))
        )

    def _links(self, row: Row, cards: tuple[Card, ...], node: NodeView) -> Links:
        return numa_links(cards)

    def read_ask(self, view: PodView) -> Ask:
        row, *others = (self._row_of[name] for name in view.request if name in self._row_of)
        if other := next((each for each in others if each is not row), None):
            names = " and ".join(sorted((row.number, other.number)))
            return Ask(self.name, (), row.chip, flaw=f"{names} are different chips; ask for one kind")
        init = Stage.INIT if row.frees_init else Stage.REGULAR
        staged = [
            *((c, Stage.SIDECAR if c.sidecar else init) for c in view.init_containers),
            *((c, Stage.REGULAR) for c in view.containers),
        ]
        needs = tuple(
            self._need(row, container, at, stage, view)
            for at, (container, stage) in enumerate(staged)
            if row.number in container.amounts
        )
        notes = view.annotations
        card_policies = device_list.comma_list(notes.get("hami.io/gpu-scheduler-policy"))
        return Ask(
            self.name,
            needs,
            row.chip,
            containers=len(staged),
            flaw=self._flaw(row, [container for container, _ in staged], needs, view),
            meters=row.meters,
            unshared="mutex" in card_policies,
            node_policy=_strategy(notes.get("hami.io/node-scheduler-policy", "").strip()),
            card_policy=next(filter(None, map(_strategy, card_policies)), None),
            **self._card_rules(row, needs, notes),
        )

    def _need(self, row: Row, container: Container, position: int, stage: Stage, view: PodView) -> Need:
        amounts = container.amounts
        memory = amounts.get(row.memory, 0)
        cores = 0 if row.cores in container.zeroes else min(amounts.get(row.cores, row.default_cores), 100)
        percent = None if memory else 100
        return Need(amounts[row.number], memory, percent, cores, False, position, stage, row.cores_in_units)

    def _card_rules(self, row: Row, needs: Sequence[Need], notes: Mapping[str, str]) -> CardRules:
        return {"only": row.filters.read(notes)}

    def _flaw(self, row: Row, containers: Sequence[Container], needs: Sequence[Need], view: PodView) -> str:
        if any(row.number not in c.amounts and not row.parts.isdisjoint(c.amounts) for c in containers):
            return f"a container asks for part of a GPU, but for no card; add '{row.number}: 1' to its limits"
        if any(need.memory > _MOST_MEMORY for need in needs):
            return f"{row.memory} is a number of MiB; write 4000, not 4Gi"
        if row.cores_in_units and any(
            row.cores in c.zeroes or c.amounts.get(row.cores, 0) > 100
            for c in containers
            if row.number in c.amounts
        ):
            return f"{row.cores} is a percentage of one card, from 1 to 100"
        if row.serves_one_container and len(needs) > 1:
            return f"several containers ask for {row.number}, and its plugin fails the second; ask in one"
        if row.slices_one_card and any(n.cards > 1 and n.memory and n.cores < 100 for n in needs):
            return (
                f"its plugin slices only a single card; ask for '{row.number}: 1', "
                f"or leave out {row.memory} and {row.cores}"
            )
        return ""

    def read_allocation(self, view: PodView, ask: Ask) -> Allocation | None:
        notes, key = view.annotations, self._rows[ask.mode].record
        if key not in notes or notes.get(_NODE, view.node) != view.node:  # or cloned from another pod
            return None
        record = device_list.decode(notes[key])
        grants = self._with_placements(_grants_in(record, ask), notes)
        lasting = tuple(
            grant
            for grant in grants
            if grant.stage is not Stage.INIT or not view.initialised or grant.placement.size
        )
        awaits = notes.get(_PHASE) == "allocating" and view.pod.phase == "Pending"
        since = float(go_int(notes.get(_BIND_TIME)) or 0) if awaits else None
        return Allocation(self.name, lasting if grants and record.intact else None, since)

    def _with_placements(self, grants: tuple[Grant, ...], notes: Mapping[str, str]) -> tuple[Grant, ...]:
        return grants

    def annotations(self, handover: Handover) -> dict[str, str]:
        row = self._rows[handover.inventory.mode]
        models = {} if row.kind else {card.id: card.model for card in handover.inventory.cards}
        segments = device_list.encode_segments(
            handover.grants, handover.ask.containers, lambda card: models.get(card, row.kind)
        )
        devices = "".join(f"{segment};" for segment in segments)
        seconds = str(handover.now_ns // 10**9)
        return {
            **dict.fromkeys(row.notes_of_plugin, ""),
            _NODE: handover.node,
            "hami.io/vgpu-time": seconds,
            _BIND_TIME: seconds,
            _PHASE: "allocating",
            row.record: devices,
            f"hami.io/{row.key}-devices-to-allocate": devices,
        }

    def labels(self, node: str) -> dict[str, str]:
        """HAMi's monitor finds a node's pods by this. A longer name is no valid label."""
        return {_NODE: node} if len(node) <= 63 else {}


def _is_stale(inventory: Inventory, node: NodeView) -> bool:
    """Nothing removes the register when HAMi gives way to the vendor's own plugin."""
    cards = inventory.cards
    sliced = any(card.slots > 1 for card in cards) and not any(card.mode == "mig" for card in cards)
    return sliced and node.capacity.get(inventory.resource) == len(cards)


def _grants_in(record: device_list.DeviceList, ask: Ask) -> tuple[Grant, ...]:
    """Versions differ in their empty segments, so the others are paired with the containers that ask."""
    segments = [entries for segment in record.segments if (entries := [e for e in segment if e.card])]
    needs = (
        ask.needs if len(segments) >= len(ask.needs) else [n for n in ask.needs if n.stage is Stage.REGULAR]
    )
    owners = (
        [(n.container, n.stage) for n in needs]
        if len(needs) == len(segments)
        else [(0, Stage.REGULAR)] * len(segments)
    )
    return tuple(
        Grant(shared(entry.card), entry.memory, entry.cores, container=container, stage=stage)
        for (container, stage), segment in zip(owners, segments, strict=True)
        for entry in segment
    )


def _strategy(name: str) -> Strategy | None:
    return Strategy(name) if name in (Strategy.BINPACK, Strategy.SPREAD) else None
