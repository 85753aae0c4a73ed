"""Pools, racks and nodes with their devices, as the page draws them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from typing_extensions import TypedDict

from app.ledger.node_state import NodeState
from app.model.node import Node
from app.planner.scheduler import Scheduler, Search
from app.report.nodes import problems
from app.report.overview import UNUSABLE, card_use
from app.report.window import Listing, Window

_MOST_BARS, _MOST_COUNTED = 64, 4096
_MOST_POOLS = 100


@dataclass(slots=True)
class Tally:
    """Devices are cards, or the MIG instances and replicas that stand for them."""

    nodes: int = 0
    closedNodes: int = 0  # cordoned or not ready
    devices: int = 0
    used: float = 0  # in devices, of those in service
    free: int = 0  # in service, and with no tenant
    out: int = 0  # unusable, or on a closed node

    def add(self, bars: list[float], is_open: bool) -> None:
        serving = [bar for bar in bars if bar != UNUSABLE] if is_open else []
        self.nodes += 1
        self.closedNodes += not is_open
        self.devices += len(bars)
        self.used += sum(serving)
        self.free += serving.count(0)
        self.out += len(bars) - len(serving)


class Floor(TypedDict):
    cluster: Tally
    pools: dict[str, Tally]  # the largest, by their devices
    poolCount: int
    level: str  # what a rack is called here; empty if the cluster has no topology
    racks: dict[str, dict[str, Tally]]  # by pool, for the nodes that are listed
    plainNodes: int  # those without devices that were left out
    nodes: Listing


class _Spot(NamedTuple):
    is_plain: bool
    pool: str
    rack: str
    name: str


def floor(scheduler: Scheduler, window: Window, pool: str) -> Search[Floor]:
    """Nodes without devices are listed only for a search, or for their pool."""
    ledger, cluster, spots, plain = scheduler.ledger, Tally(), [], 0
    division = ledger.levels.of(ladder[0]) if (ladder := ledger.levels.ladder) else None
    pools, racks = defaultdict[str, Tally](Tally), defaultdict[tuple[str, str], Tally](Tally)
    for state in list(ledger.managed()):
        yield
        if state.offer is None:
            continue
        node, bars = state.offer.node, _bars(state)
        rack = division.domain_of.get(node.name, "") if division else ""
        spot = _Spot(not bars, scheduler.ask.pool_of(node.name) or "", rack, node.name)
        for tally in (cluster, pools[spot.pool], racks[spot.pool, rack]):
            tally.add(bars, node.ready and not node.cordoned)
        if spot.is_plain and not (window.words or pool):
            plain += 1
        elif pool in ("", spot.pool) and (
            not window.words or window.matches(node.name, spot.pool, rack, *_marks(node), *_models(state))
        ):
            spots.append(spot)
    tiles, shown_racks = [], defaultdict[str, dict[str, Tally]](dict)
    spots.sort(key=lambda spot: (spot.is_plain, -pools[spot.pool].devices, spot))
    for spot in window.cut(spots):
        yield
        if (found := ledger.nodes.get(spot.name)) and found.offer:
            tiles.append(_tile(found, spot))
            shown_racks[spot.pool][spot.rack] = racks[spot.pool, spot.rack]
    return {
        "cluster": cluster,
        "pools": dict(sorted(pools.items(), key=lambda item: (-item[1].devices, item[0]))[:_MOST_POOLS]),
        "poolCount": len(pools),
        "level": division.name if division else "",
        "racks": shown_racks,
        "plainNodes": plain,
        "nodes": window.listing(cluster.nodes - plain, len(spots), tiles),
    }


def _tile(state: NodeState, spot: _Spot) -> dict[str, object]:
    bars = _bars(state)
    return {
        "name": spot.name,
        "pool": spot.pool,
        "rack": spot.rack,
        "models": _models(state),
        "bars": [round(bar, 3) for bar in bars[:_MOST_BARS]],
        "devices": len(bars),
        "marks": _marks(state.claimed.offer.node),
        "problems": sum(1 for _ in problems(state)),
        "holds": len(state.holds),
    }


def _bars(state: NodeState) -> list[float]:
    """With the devices that the kubelet has stopped counting."""
    offer = state.claimed.offer
    counted = offer.inventory.picked_by_kubelet if offer.inventory else ()
    lost = sum(offer.node.unhealthy.get(each.resource, 0) for each in counted)
    return card_use(state, _MOST_COUNTED) + [UNUSABLE] * min(lost, _MOST_COUNTED)


def _marks(node: Node) -> list[str]:
    return ["cordoned"] * node.cordoned + ["NotReady"] * (not node.ready)


def _models(state: NodeState) -> Counter[str]:
    offer, models = state.claimed.offer, Counter[str]()
    if inventory := offer.inventory:
        models.update(card.model or inventory.resource for card in inventory.cards)
        for each in inventory.picked_by_kubelet:
            name = each.resource.rpartition("/")[2] if "/mig-" in each.resource else each.model
            number = offer.node.allocatable.get(each.resource, 0) + offer.node.unhealthy.get(each.resource, 0)
            models[name or each.resource] += number
    models.update(card.model or "DRA device" for card in (offer.stock.cards.cards if offer.stock else ()))
    return +models
