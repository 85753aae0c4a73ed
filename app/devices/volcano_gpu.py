"""Volcano's first plugin: `gpu-number` for whole cards, or `gpu-memory` for a part of one."""

from app.devices.cards import Allocation, Ask, Card, Grant, Inventory, Need
from app.devices.dialect import Dialect, Handover, NodeView, PodView
from app.devices.indexed import MOST_CARDS, equal_cards, one_asker_flaw
from app.model.scalars import go_int
from app.model.shared import shared

NUMBER = "volcano.sh/gpu-number"
MEMORY = "volcano.sh/gpu-memory"
_UNHEALTHY = "volcano.sh/gpu-unhealthy-ids"
_INDEX = "volcano.sh/gpu-index"
_TIME = "volcano.sh/predicate-time"
_ASSIGNED = "volcano.sh/gpu-assigned"


class VolcanoGpu(Dialect):
    name = "volcano-gpu"
    resources = frozenset({NUMBER, MEMORY})

    def read_node(self, node: NodeView) -> Inventory | None:
        # Capacity, because allocatable shrinks without saying which card went.
        totals = node.allocatable | node.capacity
        if NUMBER not in totals and MEMORY not in totals:
            return None
        count, memory = totals.get(NUMBER, 0), totals.get(MEMORY, 0)
        mode, resource = ("share", MEMORY) if memory > 0 else ("number", NUMBER)
        problem = ""
        if count > MOST_CARDS:
            problem = f"{NUMBER} is {count}, more cards than a node can have"
        elif memory > 0 and count <= 0:
            problem = f"{MEMORY} is advertised without {NUMBER}, so the size of a card is unknown"
        cards: tuple[Card, ...] = ()
        if not problem:
            cards = equal_cards(count, memory, node.annotations.get(_UNHEALTHY, ""))
        live = node.allocatable.get(resource, 0) > 0
        unserved = self.resources - {resource}
        return Inventory(self.name, resource, cards, mode, live, problem=problem, unserved=shared(unserved))

    def read_ask(self, view: PodView) -> Ask:
        if memory := view.request.get(MEMORY):
            return Ask(self.name, (Need(memory=memory),), "share", flaw=one_asker_flaw(view, MEMORY))
        need = Need(view.request[NUMBER], whole=True)
        return Ask(self.name, (need,), "number", flaw=one_asker_flaw(view, NUMBER))

    def read_allocation(self, view: PodView, ask: Ask) -> Allocation:
        (need,) = ask.needs
        indices = decode_indices(view.annotations.get(_INDEX, ""))
        grants = indices and tuple(
            Grant(str(i), need.memory, whole=need.whole) for i in dict.fromkeys(indices)
        )
        # The plugin skips a terminating pod, but the kubelet's call for it would take the next pod's cards.
        awaiting = view.annotations.get(_ASSIGNED, "false") == "false" and view.pod.phase == "Pending"
        since = (go_int(view.annotations.get(_TIME)) or 0) / 1e9
        return Allocation(self.name, grants or None, since if awaiting else None)

    def annotations(self, handover: Handover) -> dict[str, str]:
        indices = sorted(int(grant.card) for grant in handover.grants)
        return {_INDEX: ",".join(map(str, indices)), _TIME: str(handover.now_ns), _ASSIGNED: "false"}


def decode_indices(text: str) -> list[int] | None:
    """One bad token voids the list, as it does for the plugin."""
    tokens = [go_int(token) for token in text.split(",")]
    indices = [index for index in tokens if index is not None and index >= 0]
    return indices if len(indices) == len(tokens) else None
