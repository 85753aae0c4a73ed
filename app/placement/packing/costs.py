"""What it costs to put one shape of pod on each node. Lower is better; infinity means that it cannot fit."""

from typing import NamedTuple

import numpy as np

from app.ledger.records import Shape
from app.model.quantity import CPU, MEMORY
from app.model.strategy import Strategy
from app.placement.packing.fleet import GIB, Array, Nodes
from app.placement.packing.kinds import WHOLE, Share, allows, is_uncounted, shares_of
from app.placement.packing.value import Valuation

_FULLER_FIRST = 0.005  # between equal losses, the node with the least GPU left
_TIE_BREAK = 0.01  # and then the one with the least CPU and memory left
_REPLICAS = 1e5
_UNCOUNTED = 1e6
_NEVER = Share(1, WHOLE + 1, 0)


class _Taking(NamedTuple):
    """Two ways to take a pod's cards, one in each row: gaps before free cards, and free cards before gaps."""

    lost: Array  # of usable GPU; infinite where it cannot be done
    free_taken: Array


class Costing:
    def __init__(self, shape: Shape, valuation: Valuation) -> None:
        self._valuation = valuation
        self._asks = shape.wish.wants_gpus
        self._cpu, self._memory = shape.request.get(CPU, 0) / 1000, shape.request.get(MEMORY, 0) / GIB
        served = [shares_of(shape.wish, k.family) if allows(shape.wish, k) else [] for k in valuation.kinds]
        # A node whose own kind will not do may have others, as gaps.
        fewest = min((shares[0].cards for shares in served if shares), default=1)
        by_kind = [shares or [_NEVER._replace(cards=fewest)] for shares in served]
        # The kubelet may pick several replicas of one card.
        self._replicas = np.array(
            [shape.wish.widest > 1 and bool(k.counted and k.counted.replicas_of) for k in valuation.kinds]
        )
        # The largest container decides the cards; the others only add to the loss.
        self._cards, self._share_memory, self._share_cores = np.array([shares[0] for shares in by_kind]).T
        # A node's second kind of whole device is not in the arrays, so only `fit` can rule such a node out.
        self._uncounted = np.array([is_uncounted(shape.wish, kind.family) for kind in valuation.kinds])
        others = [sum(share.cards * share.size for share in shares[1:]) for shares in by_kind]
        self._others = valuation.size * others
        self._gpu = valuation.size * [sum(s.cards * s.size for s in shares) for shares in by_kind]
        every = np.arange(len(by_kind))
        self._free_card_loss = self._loss(every, np.full_like(every, WHOLE), np.full_like(every, WHOLE))

    def costs(self, nodes: Nodes, strategy: Strategy) -> Array:
        costs = self._counted_costs(nodes, strategy)
        if self._replicas.any():
            costs = costs + _REPLICAS * self._replicas[nodes.kind]
        return np.where(self._uncounted[nodes.kind], _UNCOUNTED, costs) if self._uncounted.any() else costs

    def _counted_costs(self, nodes: Nodes, strategy: Strategy) -> Array:
        cpu, memory = nodes.cpu - self._cpu, nodes.memory - self._memory
        taking = self._take(nodes)
        fits = (cpu > -1e-9) & (memory > -1e-9) & (taking.lost[0] < np.inf)
        if not fits.all():  # in a full cluster, most of the work would be for nothing
            costs = np.full(len(fits), np.inf)
            if (at := fits.nonzero()[0]).size:
                fitting = Nodes(*(column[..., at] for column in nodes))
                taking = _Taking(taking.lost[:, at], taking.free_taken[:, at])
                costs[at] = self._of_fitting(fitting, cpu[at], memory[at], taking, strategy)
            return costs
        return self._of_fitting(nodes, cpu, memory, taking, strategy)

    def places(self, nodes: Nodes) -> Array:
        """How many such pods each node could take, at most."""
        places = np.minimum(nodes.cpu / max(self._cpu, 1e-9), nodes.memory / max(self._memory, 1e-9))
        places = np.where(
            (nodes.cpu == 0) & (self._cpu == 0) | (nodes.memory == 0) & (self._memory == 0), np.inf, places
        )
        if self._asks:
            slices = nodes.free * self._slices(nodes.kind, WHOLE, WHOLE)
            slices += self._slices(nodes.gap_kind, nodes.gap_memory, nodes.gap_cores).sum(axis=0)
            places = np.minimum(
                places, np.where(self._uncounted[nodes.kind], np.inf, slices / self._cards[nodes.kind])
            )
        return np.asarray(np.floor(np.minimum(places, 1e6) + 1e-6))

    def _slices(self, kind: Array, memory: Array | int, cores: Array | int) -> Array:
        share_memory, share_cores = self._share_memory[kind], self._share_cores[kind]
        by_memory = np.where(share_memory > 0, memory // np.maximum(share_memory, 1), WHOLE)
        return np.asarray(
            np.minimum(by_memory, np.where(share_cores > 0, cores // np.maximum(share_cores, 1), WHOLE))
        )

    def prefers_free_cards(self, node: Nodes) -> bool:
        taking = self._take(node)
        if not np.isfinite(taking.lost).all() or taking.free_taken[0, 0] == taking.free_taken[1, 0]:
            return False
        after = self._after(node, node.cpu - self._cpu, node.memory - self._memory, taking)
        return bool(after[1, 0] > after[0, 0] + _TIE_BREAK)

    def _of_fitting(
        self, nodes: Nodes, cpu: Array, memory: Array, taking: _Taking, strategy: Strategy
    ) -> Array:
        size = self._valuation.size
        in_gaps = (np.minimum(nodes.gap_memory, nodes.gap_cores) * size[nodes.gap_kind]).sum(axis=0)
        gpu_left = nodes.free * WHOLE * size[nodes.kind] + in_gaps - self._asks * self._gpu[nodes.kind]
        rest_left = cpu / np.maximum(nodes.all_cpu, 1) + memory / np.maximum(nodes.all_memory, 1)
        if strategy is Strategy.FILL:
            usable = self._valuation.usable(nodes)
            before = self._valuation.value(nodes, nodes.cpu, nodes.memory, usable[None], nodes.free[None])[0]
            after = self._after(nodes, cpu, memory, taking, usable).max(axis=0)
            costs: Array = before - after + _FULLER_FIRST * gpu_left + _TIE_BREAK * rest_left
            return costs
        all_gpu = np.maximum(nodes.cards * WHOLE * size[nodes.kind], 1)
        costs = gpu_left / all_gpu + rest_left / WHOLE
        if strategy is Strategy.SPREAD:
            costs = np.negative(costs if self._asks else rest_left)
        return costs

    def _after(
        self, nodes: Nodes, cpu: Array, memory: Array, taking: _Taking, usable: Array | None = None
    ) -> Array:
        usable = self._valuation.usable(nodes) if usable is None else usable
        ways = 1 if (taking.free_taken[0] == taking.free_taken[-1]).all() else 2
        left = np.maximum(usable - taking.lost[:ways], 0)
        return self._valuation.value(nodes, cpu, memory, left, nodes.free - taking.free_taken[:ways])

    def _take(self, nodes: Nodes) -> _Taking:
        if not self._asks:
            return _Taking(np.zeros((1, len(nodes.free))), np.zeros((1, len(nodes.free))))
        wanted, free_loss = self._cards[nodes.kind], self._free_card_loss[nodes.kind]
        gap_loss = self._loss(nodes.gap_kind, nodes.gap_memory, nodes.gap_cores)
        free = np.where(free_loss < np.inf, np.minimum(nodes.free, wanted), 0)
        gaps = np.minimum((gap_loss < np.inf).sum(axis=0), wanted)
        free_taken = np.stack((np.minimum(wanted - gaps, free), free))
        most = self._cards.max()
        cheapest = gap_loss.min(axis=0)[None] if most == 1 else np.sort(gap_loss, axis=0)[:most]
        chosen = np.arange(len(cheapest))[:, None] < (wanted - free_taken)[:, None]
        lost = np.where(chosen, cheapest, 0).sum(axis=1) + np.where(free > 0, free_loss, 0) * free_taken
        return _Taking(np.where(free + gaps >= wanted, lost + self._others[nodes.kind], np.inf), free_taken)

    def _loss(self, kind: Array, memory: Array, cores: Array) -> Array:
        memory_left, cores_left = memory - self._share_memory[kind], cores - self._share_cores[kind]
        after = self._valuation.of_gaps(kind, np.maximum(memory_left, 0), np.maximum(cores_left, 0))
        fits = (memory_left >= 0) & (cores_left >= 0)
        return np.where(fits, self._valuation.of_gaps(kind, memory, cores) - after, np.inf)
