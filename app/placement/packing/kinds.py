"""Cards and requests on one scale: thousandths of a card."""

from typing import NamedTuple

from app.devices.cards import Card, Inventory, Need, Use
from app.devices.registry import Wish

WHOLE = 1000


class Family(NamedTuple):
    """Cards on which a request comes to the same share."""

    dialect: str
    mode: str
    resource: str
    memory: int = 0
    cores: int = 0

    @property
    def pool(self) -> tuple[str, str, str]:
        """Cards that the same pods compete for."""
        return self[:3]


class Kind(NamedTuple):
    family: Family
    model: str = ""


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
    size = (card.memory, card.cores) if card else ()
    family = Family(inventory.dialect, inventory.mode, inventory.resource, *size)
    return Kind(family, card.model if card else "")


def gap_of(card: Card, use: Use) -> tuple[int, int] | None:
    """The memory and cores that are left; None if the card takes no further pod."""
    if use.whole or use.slots >= card.slots or use.memory > card.memory or 0 < card.cores <= use.cores:
        return None
    memory = WHOLE * (card.memory - use.memory) // card.memory if card.memory else WHOLE
    return memory, WHOLE * (card.cores - use.cores) // card.cores if card.cores else WHOLE


def share_of(need: Need, family: Family) -> Share:
    if need.whole:
        return Share(min(need.cards, WHOLE), WHOLE, WHOLE if family.cores else 0)
    memory = need.memory_on(Card("", family.memory))
    return Share(
        min(need.cards, WHOLE),
        min(WHOLE * memory // max(family.memory, 1), WHOLE + 1),
        min(WHOLE * need.cores // family.cores, WHOLE + 1) if family.cores else 0,
    )


def shares_of(wish: Wish, family: Family) -> list[Share]:
    """One for each asking container, the largest first; none if such cards cannot serve the pod."""
    ask = wish.ask_in(family.dialect)
    if ask is None or ask.mode != family.mode or family.resource not in wish.resources:
        return []
    shares = sorted((share_of(need, family) for need in ask.needs), key=lambda s: -s.cards * s.size)
    return shares if all(share.size <= WHOLE for share in shares) else []


def is_uncounted(wish: Wish, family: Family) -> bool:
    ask = wish.ask_in(family.dialect)
    return (
        ask is not None
        and ask.mode == family.mode
        and not family.memory
        and wish.resources != (family.resource,)
    )


def allows(wish: Wish, kind: Kind) -> bool:
    ask = wish.ask_in(kind.family.dialect)
    return ask is not None and ask.only.allows_model(kind.model)
