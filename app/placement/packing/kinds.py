"""Cards and requests on one scale: thousandths of a card."""

from typing import NamedTuple

from app.devices.cards import Card, Counted, Inventory, Need, Use
from app.devices.mig import Instances, parts_left
from app.devices.model_labels import LABEL_OF
from app.devices.nvidia_labels import is_static_mig
from app.devices.registry import Wish
from app.placement.counted import objection

WHOLE = 1000
STATIC = "static MIG"  # in place of a dialect: its instances are the same beside any plugin


class Family(NamedTuple):
    """Cards on which a request comes to the same share."""

    dialect: str
    mode: str
    resource: str
    memory: int = 0
    cores: int = 0
    instances: Instances = ()

    @property
    def pool(self) -> tuple[str, str, str]:
        """Cards that the same pods compete for."""
        return self[:3]


class Kind(NamedTuple):
    family: Family
    model: str = ""
    counted: Counted | None = None


NO_CARDS = Kind(Family("", "", ""))


class Share(NamedTuple):
    """Of each of `cards` cards. Shares and gaps both round down, so what really fits always seems to."""

    cards: int
    memory: int
    cores: int

    @property
    def size(self) -> int:
        return max(self.memory, self.cores, 1)


def kind_of(inventory: Inventory, card: Card | None = None) -> Kind:
    counted = next((each for each in inventory.counted if each.resource == inventory.resource), None)
    if counted and is_static_mig(counted.resource):
        return static_kind(counted)
    size = (card.memory, card.cores, card.instances) if card else ()
    family = Family(inventory.dialect, inventory.mode, inventory.resource, *size)
    return Kind(family, card.model if card else "", counted)


def static_kind(counted: Counted) -> Kind:
    return Kind(Family(STATIC, "", counted.resource), counted=counted)


def gap_of(card: Card, use: Use) -> tuple[int, int] | None:
    """The memory and cores that are left; None if the card takes no further pod."""
    if card.instances and not use.whole and use.slots < card.slots:
        left = parts_left(card.instances, use.placements) if use.slots else WHOLE
        return (left, WHOLE) if left else None
    if use.whole or use.slots >= card.slots or use.memory > card.memory or 0 < card.cores <= use.cores:
        return None
    memory = WHOLE * (card.memory - use.memory) // card.memory if card.memory else WHOLE
    return memory, WHOLE * (card.cores - use.cores) // card.cores if card.cores else WHOLE


def share_of(need: Need, family: Family) -> Share:
    if need.whole:
        return Share(min(need.cards, WHOLE), WHOLE, WHOLE if family.cores else 0)
    if family.instances:
        least = need.least_instance(Card("", family.memory, instances=family.instances))
        parts = (instance.part for instance in family.instances if instance.memory >= least)
        return Share(min(need.cards, WHOLE), min(parts, default=WHOLE + 1), 0)
    memory = need.memory_on(Card("", family.memory))
    return Share(
        min(need.cards, WHOLE),
        min(WHOLE * memory // max(family.memory, 1), WHOLE + 1),
        min(WHOLE * need.cores_of(family.cores) // family.cores, WHOLE + 1) if family.cores else 0,
    )


def shares_of(wish: Wish, family: Family) -> list[Share]:
    """One for each asking container, the largest first; none if such cards cannot serve the pod."""
    if family.dialect == STATIC:
        return [
            Share(min(count, WHOLE), WHOLE, 0) for name, count in wish.instances if name == family.resource
        ]
    ask = wish.ask_in(family.dialect)
    if ask is None or ask.mode != family.mode or family.resource not in wish.resources:
        return []
    shares = sorted((share_of(need, family) for need in ask.needs), key=lambda s: -s.cards * s.size)
    if family.instances and ask.repeats_cards:
        shares = [share._replace(cards=1) for share in shares for _ in range(share.cards)]
    return shares if all(share.size <= WHOLE for share in shares) else []


def is_uncounted(wish: Wish, family: Family) -> bool:
    if (ask := wish.ask_in(family.dialect)) is None:
        # Another vendor's whole devices may be beside the cards that a plugin shares.
        return bool(family.dialect and wish.resources) and all(name in LABEL_OF for name in wish.resources)
    return ask.mode == family.mode and not family.memory and wish.resources != (family.resource,)


def allows(wish: Wish, kind: Kind) -> bool:
    if kind.counted:
        return objection(wish, kind.counted) is None
    ask = wish.ask_in(kind.family.dialect)
    return ask is not None and ask.only.allows_model(kind.model)
