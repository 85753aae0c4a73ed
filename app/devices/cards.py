"""Cards, asks and allocations, in terms that every dialect shares.

Card memory is in the dialect's own unit; cores are percent of a card, or compute units where a need says so.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from app.devices.mig import NOWHERE, Instance, Instances, Placement
from app.model.strategy import Strategy

UNLIMITED = 1_000_000

Links = tuple[tuple[int, ...], ...]  # how close each pair of cards is, by position; higher is closer


class Stage(IntEnum):
    """When a container runs, in the order in which cards are chosen."""

    SIDECAR = 0
    REGULAR = 1
    INIT = 2  # alone but for the sidecars, and before the regular ones


class Card(NamedTuple):
    id: str
    memory: int = 0
    cores: int = 0
    slots: int = UNLIMITED
    healthy: bool = True
    model: str = ""
    mode: str = ""
    driver_index: int | None = None  # where it is known for certain
    closed: str = ""  # why a healthy card takes no pods
    numa: int = 0
    instances: Instances = ()  # all that it could be cut into, in dynamic MIG mode

    @property
    def usable(self) -> bool:
        return self.healthy and not self.closed

    @property
    def pair(self) -> int | None:
        """Its module, on hardware where cards 0 and 1 make one, 2 and 3 the next, and so on."""
        return None if self.driver_index is None else self.driver_index // 2


class Counted(NamedTuple):
    """Devices of one resource name, of which only the node's labels tell anything."""

    resource: str
    model: str = ""
    replicas_of: int = 0  # if they are only time slices or MPS shares: of how many real ones
    mps: bool = False

    @property
    def is_mig(self) -> bool:
        return "/mig-" in self.resource or "-MIG-" in self.model


class Meters(NamedTuple):
    """The resources under which queues count what pods are really given of cards."""

    number: str
    memory: str
    cores: str
    by_fraction: bool = False  # `number` is in cards, although the node advertises slots
    cores_in_units: bool = False  # cards count compute units, while `cores` is in percent


@dataclass(frozen=True, slots=True)
class Inventory:
    """The cards of one node, as its device plugin publishes them."""

    dialect: str
    resource: str  # what a pod asks for to get a card here
    cards: tuple[Card, ...] = ()
    mode: str = ""
    live: bool = True  # the plugin is connected to the kubelet
    kubelet_picks: bool = False  # devices are only counted: we can neither choose one nor learn which
    unmetered: frozenset[str] = frozenset()  # resources that pods name but the node does not total
    problem: str = ""  # why no card can be given out
    disabled: bool = False
    meters: Meters | None = None  # None where a pod gets just what it requests
    unserved: frozenset[str] = frozenset()  # the node advertises them, but no pod can have them there
    links: Links = ()
    remark: str = ""  # worth telling an operator, but no obstacle
    counted: tuple[Counted, ...] = ()

    @property
    def cuts_cards(self) -> bool:
        return any(card.instances for card in self.cards)

    @property
    def picked_by_kubelet(self) -> list[Counted]:
        return [each for each in self.counted if self.kubelet_picks or each.resource != self.resource]

    def position(self, card_id: str) -> int | None:
        return next((at for at, card in enumerate(self.cards) if card.id == card_id), None)

    def position_of_foreign(self, card_id: str) -> int | None:
        """Where the card that another dialect calls `card_id` is, if that is certain."""
        if not card_id.isdecimal():
            return self.position(card_id)
        if len(self.cards) == 1 and card_id == "0":
            return 0
        return next((at for at, card in enumerate(self.cards) if str(card.driver_index) == card_id), None)


class Need(NamedTuple):
    """What one container wants of each of `cards` distinct cards."""

    cards: int = 1
    memory: int = 0
    percent: int | None = None  # of the card's memory; replaces `memory`
    cores: int = 0
    whole: bool = False  # the card has no other tenant, now or later
    container: int = 0
    stage: Stage = Stage.REGULAR
    in_units: bool = False  # `cores` is a percentage, and is booked as so many of the card's compute units

    def cores_of(self, total: int) -> int:
        """What it takes of a card that has so many."""
        return max(total * self.cores // 100, 1) if self.in_units and total else self.cores

    def memory_on(self, card: Card) -> int:
        if self.whole:
            return card.memory
        return self.memory if self.percent is None else card.memory * self.percent // 100

    def least_instance(self, card: Card) -> int:
        """The memory that a MIG instance must have. None has quite all of the card's."""
        memory = self.memory_on(card)
        return min(memory, card.instances[-1].memory) if self.percent == 100 else memory


class CardFilter(NamedTuple):
    """Models match as upper-case substrings, ids exactly."""

    models: tuple[str, ...] = ()
    not_models: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    not_ids: tuple[str, ...] = ()
    modes: tuple[str, ...] | None = None

    def allows(self, card: Card) -> bool:
        return self is ANY_CARD or (
            self.allows_model(card.model)
            and (not self.ids or card.id in self.ids)
            and card.id not in self.not_ids
            and (self.modes is None or card.mode in self.modes)
        )

    def allows_model(self, model: str) -> bool:
        model = model.upper()
        wanted = not self.models or any(part in model for part in self.models)
        return wanted and not any(part in model for part in self.not_models)


ANY_CARD = CardFilter()


@dataclass(frozen=True, slots=True)
class Ask:
    """A pod's wish for cards, as one dialect reads it."""

    dialect: str
    needs: tuple[Need, ...]
    mode: str = ""  # must equal the inventory's
    only: CardFilter = ANY_CARD
    group: str = ""
    apart: bool = False  # share no card with another pod of `group`
    containers: int = 1  # how many the pod has, for plugins that go by position
    flaw: str = ""  # why the plugin would mis-serve the pod, and the fix
    meters: Meters | None = None
    flaw_spares_one_card: bool = False  # the flaw does not apply on a node with a single card
    one_numa: bool = False  # a container's cards all belong to one NUMA node
    repeats_cards: bool = False  # a container's MIG instances may be on one card
    unshared: bool = False  # only cards that nobody uses, though others may join later
    in_pairs: bool = False  # a container's several cards are whole pairs
    one_size_a_card: bool = False  # containers that ask for different amounts share no card
    node_policy: Strategy | None = None
    card_policy: Strategy | None = None

    def flaw_on(self, inventory: Inventory) -> str:
        return "" if self.flaw_spares_one_card and len(inventory.cards) == 1 else self.flaw


class Grant(NamedTuple):
    """One container's part of one card."""

    card: str
    memory: int = 0
    cores: int = 0
    whole: bool = False
    container: int = 0
    stage: Stage = Stage.REGULAR
    placement: Placement = NOWHERE


@dataclass(frozen=True, slots=True)
class Allocation:
    dialect: str
    grants: tuple[Grant, ...] | None  # None: the pod has cards, but nobody can tell which
    awaiting_since: float | None = None  # set until the plugin has served the pod; 0 if not known
    portable: bool = True  # its card indices mean the same to other dialects


class Use(NamedTuple):
    """What is taken of one card."""

    memory: int = 0
    cores: int = 0
    slots: int = 0
    whole: bool = False
    groups: frozenset[str] = frozenset()
    placements: frozenset[Placement] = frozenset()

    def plus(self, other: "Use") -> "Use":
        return Use(
            self.memory + other.memory,
            self.cores + other.cores,
            self.slots + other.slots,
            self.whole or other.whole,
            self.groups | other.groups if other.groups else self.groups,
            self.placements | other.placements if other.placements else self.placements,
        )


UNUSED = Use()


def use_of(grants: Iterable[Grant], cards: Sequence[Card] = ()) -> dict[str, Use]:
    """The most that one pod takes of each of its cards at any one time. `cards` tell which are MIG."""
    grants = sorted(grants, key=lambda grant: grant.stage)
    taken: dict[str, Use] = {}
    sidecars: dict[str, Use] = {}
    for grant in grants:
        use, before = Use(grant.memory, grant.cores, 1, grant.whole), taken.get(grant.card, UNUSED)
        if grant.stage is Stage.INIT:
            early = sidecars.get(grant.card, UNUSED).plus(use)
            use = Use(
                max(before.memory, early.memory),
                max(before.cores, early.cores),
                max(before.slots, early.slots),
            )
        else:
            use = before.plus(use)
        taken[grant.card] = use
        if grant.stage is Stage.SIDECAR:
            sidecars[grant.card] = use
    for card in cards:
        if card.instances and card.id in taken:
            taken[card.id] = _use_of_instances([grant for grant in grants if grant.card == card.id], card)
    return taken


def _use_of_instances(grants: Sequence[Grant], card: Card) -> Use:
    """An instance lasts as long as its pod, and counts once however many containers have it."""
    offered, use = {instance.placement: instance for instance in card.instances}, UNUSED
    for placement, grant in {grant.placement: grant for grant in grants}.items():
        if instance := offered.get(placement):
            memory, cores = instance.memory, instance.cores or grant.cores
        elif placement.size and not placement.geometry:  # its profile is no longer offered
            memory, cores = grant.memory, grant.cores
        else:  # nobody can tell how the card is cut
            return Use(card.memory, card.cores, 1, whole=True)
        use = use.plus(Use(memory, cores, 1, placements=frozenset([placement])))
    return use


def grant_of(need: Need, card: Card) -> Grant:
    cores = need.cores_of(card.cores)
    return Grant(card.id, need.memory_on(card), cores, need.whole, need.container, need.stage)


def grant_of_instance(need: Need, card: Card, instance: Instance) -> Grant:
    """As the pod's record has it: beside a geometry's position stands what was asked."""
    grant = grant_of(need, card)._replace(placement=instance.placement)
    if instance.placement.geometry:
        return grant
    return grant._replace(memory=instance.memory, cores=instance.cores)


def least_grant(need: Need, card: Card) -> Grant:
    """On an idle card."""
    instance = next((each for each in card.instances if each.memory >= need.least_instance(card)), None)
    return grant_of_instance(need, card, instance) if instance else grant_of(need, card)
