"""What the wiring adds to a node's cost: the links between its cards, and the racks that are still whole."""

from functools import lru_cache

import numpy as np

from app.devices.cards import Links
from app.ledger.ledger import Ledger
from app.ledger.records import Shape
from app.ledger.room import Room
from app.placement.cards import obstacle
from app.placement.links import best_link
from app.placement.packing.fleet import Array, Fleet
from app.placement.packing.kinds import WHOLE

_NVLINK = 100  # the least score of one, in HAMi's units; PCIe paths score below it
_WORST_LINKS = 8 * WHOLE  # so that NVLink outweighs a tighter fit


def wants_links(shape: Shape) -> bool:
    return any(need.cards > 1 for ask in shape.wish.asks for need in ask.needs)


def link_cost(shape: Shape, room: Room) -> float:
    """Negative: what the best set of free cards gains over a node whose links are unknown."""
    inventory = room.offer.inventory
    if not (inventory and inventory.links and (ask := shape.wish.ask_in(inventory.dialect)) and ask.needs):
        return 0
    need = max(ask.needs, key=lambda need: need.cards)
    cards = enumerate(zip(inventory.cards, room.use, strict=True))
    fitting = tuple(at for at, (card, use) in cards if obstacle(card, use, need, ask) is None)
    return _gain(inventory.links, fitting, need.cards)


@lru_cache(maxsize=4096)
def _gain(links: Links, fitting: tuple[int, ...], size: int) -> float:
    score = best_link(links, fitting, size)
    if max(map(max, links)) == 1:  # it only tells which cards share a NUMA node
        score *= _NVLINK / 10
    return -_WORST_LINKS * score / (score + _NVLINK)


class WholeDomains:
    """For each place in the fleet, at how many of the cluster's levels its domain has all its GPUs free."""

    def __init__(self, ledger: Ledger, fleet: Fleet) -> None:
        self._levels, self._fleet = ledger.levels, fleet
        self._numbered_at = (-1, -1)
        self._domains: list[Array] = []  # for each level, the number of each node's domain; 0 for none

    def count(self) -> Array | None:
        fleet = self._fleet
        if self._numbered_at != (stamp := (self._levels.revision, fleet.layout)):
            self._numbered_at, self._domains = stamp, []
            for division in map(self._levels.of, self._levels.ladder):
                numbers: dict[str | None, int] = {name: at for at, name in enumerate(division.domains, 1)}
                self._domains.append(
                    np.array([numbers.get(division.domain_of.get(n), 0) for n in fleet.names], np.intp)
                )
        if not self._domains:
            return None
        nodes = fleet.nodes()
        is_whole = [(np.bincount(d, nodes.free < nodes.cards)[d] == 0) & (d > 0) for d in self._domains]
        return np.asarray(np.sum(is_whole, axis=0))
