"""Which pools a waiting pod could use."""

from functools import partial
from operator import attrgetter

from cachetools import LRUCache

from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Shape
from app.model.queue import NodeGroups
from app.placement.any_node import AnyNode
from app.placement.placer import Placer
from app.quota.usage import Usage

_MOST_KEPT = 256


class Pools:
    def __init__(self, ledger: Ledger, usage: Usage, placer: Placer) -> None:
        self._ledger, self._usage, self._placer = ledger, usage, placer
        self._parts: LRUCache[tuple[str, NodeGroups | None, bool], AnyNode] = LRUCache(_MOST_KEPT)

    def for_shape(self, shape: Shape, queue: str, *, now: bool = False) -> list[str]:
        """Those with a node that it would fit if that were empty, or that it fits `now`, holds aside."""
        self._usage.catch_up()
        pools, groups = self._usage.pool_names, self._ledger.catalog.tree.inherited(queue).node_groups
        if not (self._placer.fits_beside_claims if now else self._placer.fits_ever)(shape):
            return []
        if len(pools) == 1 and groups is None:
            return pools
        return [pool for pool in pools if self._part(pool, groups, now).fits(shape)]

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
