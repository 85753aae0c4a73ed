"""Which pools a waiting pod could use."""

from collections.abc import Hashable
from functools import partial
from operator import attrgetter

from cachetools import LRUCache

from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Shape
from app.model.queue import NodeGroups
from app.placement.any_node import AnyNode
from app.placement.fit import barred_for_good
from app.placement.node_rules import node_rules
from app.placement.placer import Placer
from app.quota.charges import capacity_of, is_device
from app.quota.usage import Usage

_MOST_KEPT = 256


class Pools:
    def __init__(self, ledger: Ledger, usage: Usage, placer: Placer) -> None:
        self._ledger, self._usage, self._placer = ledger, usage, placer
        self._parts: LRUCache[tuple[str, NodeGroups | None, bool], AnyNode] = LRUCache(_MOST_KEPT)
        self._closed: LRUCache[Hashable, tuple[int, str]] = LRUCache(_MOST_KEPT)  # when, and one such node

    def for_shape(self, shape: Shape, queue: str, *, now: bool = False) -> list[str]:
        """Those with a node that it would fit if that were empty, or that it fits `now`, holds aside."""
        self._usage.catch_up()
        pools, groups = self._usage.pool_names, self._ledger.catalog.tree.inherited(queue).node_groups
        if not (self._placer.fits_beside_claims if now else self._placer.fits_ever)(shape):
            return []
        if len(pools) == 1 and groups is None:
            return pools
        return [pool for pool in pools if self._part(pool, groups, now).fits(shape)]

    def is_confined(self, shape: Shape, queue: str, pool: str | None) -> bool:
        """Whether the pool's shares count a node that a taint, a selector or the like keeps the pod off."""
        ledger, groups = self._ledger, self._ledger.catalog.tree.inherited(queue).node_groups

        def is_closed(name: str) -> bool:
            offer = ledger.nodes[name].offer if name in ledger.nodes else None
            if not (offer and self._usage.takes_pods(name) and self._usage.pool_of(name) == pool):
                return False
            if not barred_for_good(shape, offer) and (groups is None or groups.allows(offer.node)):
                return False
            return not shape.asks_for_devices or any(map(is_device, capacity_of(offer)))

        key = (node_rules(shape), shape.volumes, shape.asks_for_devices, groups, pool)
        position, node = self._closed.get(key, (None, ""))
        if not (node and is_closed(node)):
            changed = None if node else ledger.offers.since(position)
            node = next(filter(is_closed, ledger.nodes if changed is None else changed), "")
        self._closed[key] = ledger.offers.position, node
        return bool(node)

    def _part(self, pool: str, groups: NodeGroups | None, now: bool) -> AnyNode:
        if (key := (pool, groups, now)) not in self._parts:
            ledger, includes = self._ledger, partial(self._includes, pool, groups)
            log, room = (ledger.changes, "claimed") if now else (ledger.offers, "empty")
            self._parts[key] = AnyNode(ledger, log, attrgetter(room), includes)
        return self._parts[key]

    def _includes(self, pool: str, groups: NodeGroups | None, state: NodeState) -> bool:
        return self._usage.pool_of(state.name) == pool and (
            groups is None or groups.allows(state.empty.offer.node)
        )
