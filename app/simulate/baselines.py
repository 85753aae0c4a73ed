"""The policies to compare with, as their paper defines them (Weng et al., USENIX ATC 2023)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from app.ledger.ledger import Ledger
from app.model.quantity import CPU, MEMORY
from app.placement.packing.fleet import Array
from app.simulate.trace import WHOLE, Trace, TracePod

_TYPICAL = 0.95


class Baseline:
    """Gives each node and card a whole-number score. The highest wins, and ties go to the first."""

    def __init__(self, trace: Trace, ledger: Ledger, names: Sequence[str]) -> None:
        self._ledger, self._names = ledger, names
        self._places = {name: at for at, name in enumerate(names)}
        self._models = np.array([node.model for node in trace.nodes])
        self._cpu, self._memory = np.zeros((2, len(names)), np.int64)
        self._gaps = np.zeros((len(names), max(node.cards for node in trace.nodes)), np.int64)
        self._position: int | None = None
        self._known: dict[TracePod, tuple[int | None, Array, Array]] = {}

    def choose(self, pod: TracePod) -> tuple[str, list[int]] | None:
        """A node, and the positions of cards on it."""
        for at in self._changed_since(self._position):
            room = self._ledger.nodes[self._names[at]].room
            self._cpu[at], self._memory[at] = room.idle[CPU], room.idle[MEMORY]
            self._gaps[at, : len(room.use)] = [WHOLE - use.memory for use in room.use]
        self._position = self._ledger.changes.position

        if pod not in self._known:
            self._known[pod] = (None, np.zeros_like(self._cpu), np.zeros_like(self._cpu))
        position, scores, cards = self._known[pod]
        stale = self._changed_since(position)
        scores[stale] = -1
        if len(fitting := stale[self._fits(pod, stale)]):
            scores[fitting], cards[fitting] = self._score(pod, fitting)
        self._known[pod] = (self._position, scores, cards)

        if scores[best := int(scores.argmax())] < 0:
            return None
        fitting_cards = np.flatnonzero(self._gaps[best] >= pod.share)[: pod.cards].tolist()
        return self._names[best], [int(cards[best])] if pod.cards == 1 else fitting_cards

    def _score(self, pod: TracePod, nodes: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _fits(self, pod: TracePod, nodes: Array) -> Array:
        fits: Array = (self._cpu[nodes] >= pod.cpu_milli) & (self._memory[nodes] >= pod.memory_mib * 2**20)
        fits &= (self._gaps[nodes] >= pod.share).sum(axis=1) >= pod.cards
        return fits & np.isin(self._models[nodes], pod.models) if pod.models and pod.cards else fits

    def _changed_since(self, position: int | None) -> Array:
        names = self._ledger.changes.since(position)
        return np.array([self._places[name] for name in (self._names if names is None else names)], np.intp)


class BestFit(Baseline):
    def _score(self, pod: TracePod, nodes: Array) -> tuple[Array, Array]:
        gaps = self._gaps[nodes]
        left = (self._cpu[nodes] - pod.cpu_milli) / 128_000 + (gaps.sum(axis=1) - pod.demand) / 8000
        lift = 10**9  # keeps the score of a node larger than the paper's above "does not fit"
        return np.floor(100 * (1 - left / 2)) + lift, np.where(gaps >= pod.share, gaps, WHOLE + 1).argmin(
            axis=1
        )


class Fgd(Baseline):
    """Fragmentation gradient descent. It knows the whole trace in advance."""

    def __init__(self, trace: Trace, ledger: Ledger, names: Sequence[str]) -> None:
        super().__init__(trace, ledger, names)
        typical: dict[TracePod, int] = {}
        for pod, count in Counter(pod._replace(memory_mib=0) for pod in trace.pods).most_common():
            if sum(typical.values()) < _TYPICAL * len(trace.pods):
                typical[pod] = count
        self._chance = np.array(list(typical.values())) / sum(typical.values())
        self._type_cpu, _, self._type_cards, shares = np.array([pod[:4] for pod in typical]).T
        self._allowed = np.array(
            [
                [t.cards > 0 and (not t.models or node.model in t.models) for t in typical]
                for node in trace.nodes
            ]
        )
        gap = np.arange(WHOLE + 1)[:, None]
        self._takes = (gap >= shares).astype(np.int32)  # by gap and type
        self._offers = (self._takes * gap).astype(np.int32)

    def _score(self, pod: TracePod, nodes: Array) -> tuple[Array, Array]:
        gaps, cpu = self._gaps[nodes], self._cpu[nodes]
        takes, offers = self._takes[gaps], self._offers[gaps]
        all_takes, all_offers = takes.sum(axis=1, keepdims=True), offers.sum(axis=1, keepdims=True)
        before = self._usable(nodes, cpu, all_takes, all_offers)
        fitting = gaps >= pod.share
        left = np.maximum(gaps - pod.share, 0)
        takes, offers = self._takes[left] - takes, self._offers[left] - offers
        if pod.cards != 1:
            chosen = (fitting & (fitting.cumsum(axis=1) <= pod.cards))[:, :, None]
            takes, offers = (
                (takes * chosen).sum(axis=1, keepdims=True),
                (offers * chosen).sum(axis=1, keepdims=True),
            )
        after = self._usable(nodes, cpu - pod.cpu_milli, all_takes + takes, all_offers + offers)
        gain = pod.demand + after - before  # what is not usable is fragmented
        scores = np.floor(100 / (1 + np.exp(-np.round(gain, 6) / 1000)))
        if pod.cards == 1:
            scores = np.where(fitting, scores, -1)
        return scores.max(axis=1), scores.argmax(axis=1)

    def _usable(self, nodes: Array, cpu: Array, takes: Array, offers: Array) -> Array:
        possible = self._allowed[nodes] & (cpu[:, None] >= self._type_cpu)
        usable: Array = np.einsum(
            "nct,t->nc", offers * (possible[:, None] & (takes >= self._type_cards)), self._chance
        )
        return usable
