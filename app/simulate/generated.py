"""A made-up cluster and workload, for when no trace is at hand."""

import random

from app.simulate.trace import WHOLE, Trace, TraceNode, TracePod

_NODES = {
    TraceNode(96_000, 393_216, 8, "A100"): 70,
    TraceNode(64_000, 262_144, 4, "V100"): 40,
    TraceNode(48_000, 196_608, 2, "T4"): 90,
}
# (cards, share): how often
_ASKS = {(0, 0): 12, (1, 150): 6, (1, 250): 8, (1, 350): 7, (1, 500): 9, (1, 650): 7, (1, 800): 8}
_ASKS |= {(1, WHOLE): 38, (2, WHOLE): 2, (4, WHOLE): 2, (8, WHOLE): 1}


def generated_trace(pods: int = 1200) -> Trace:
    rng = random.Random(0)

    def pod(cards: int, share: int) -> TracePod:
        cores = max(1, round(rng.choice((4, 8, 12, 16)) * (cards * share / WHOLE or 1)))
        return TracePod(cores * 1000, cores * rng.choice((2048, 4096)), cards, share)

    nodes = [node for node, count in _NODES.items() for _ in range(count)]
    return Trace(nodes, [pod(*ask) for ask in rng.choices(list(_ASKS), list(_ASKS.values()), k=pods)])
