"""Alibaba Cloud's gpushare plugin: `gpu-mem` is a part of one card."""

from collections.abc import Mapping
from dataclasses import replace

from app.devices.cards import Allocation, Ask, Grant, Inventory, Need
from app.devices.dialect import Config, Dialect, Handover, NodeView, PodView
from app.devices.indexed import MOST_CARDS, equal_cards, one_asker_flaw
from app.model.scalars import go_int

MEMORY = "aliyun.com/gpu-mem"
_COUNT = "aliyun.com/gpu-count"
_INDEX = "ALIYUN_COM_GPU_MEM_IDX"
_AMOUNT = "ALIYUN_COM_GPU_MEM_POD"
_ASSIGNED = "ALIYUN_COM_GPU_MEM_ASSIGNED"
_TIME = "ALIYUN_COM_GPU_MEM_ASSUME_TIME"


class Aliyun(Dialect):
    name = "aliyun"
    resources = frozenset({MEMORY})
    configs = (Config("kube-system", "unhealthy-gpu-", per_node=True),)

    def read_node(self, node: NodeView) -> Inventory | None:
        totals = node.allocatable | node.capacity
        if MEMORY not in totals:
            return None
        count, memory = totals.get(_COUNT, 0), totals[MEMORY]
        live = node.allocatable.get(MEMORY, 0) > 0
        if memory > 0 and not 0 < count <= MOST_CARDS:
            problem = f"{_COUNT} is {count}, so the size of a card is unknown"
            return Inventory(self.name, MEMORY, live=live, problem=problem)
        return Inventory(self.name, MEMORY, equal_cards(count, memory, "") if memory > 0 else (), live=live)

    def configured(self, inventory: Inventory, data: Mapping[str, str] | None) -> Inventory:
        total = sum(card.memory for card in inventory.cards)
        return replace(
            inventory, cards=equal_cards(len(inventory.cards), total, (data or {}).get("gpus", ""))
        )

    def read_ask(self, view: PodView) -> Ask:
        # A call that the plugin cannot match to a pod gets the only card, if there is only one.
        flaw = one_asker_flaw(view, MEMORY)
        return Ask(self.name, (Need(memory=view.request[MEMORY]),), flaw=flaw, flaw_spares_one_card=True)

    def read_allocation(self, view: PodView, ask: Ask) -> Allocation:
        notes = view.annotations
        index, amount = go_int(notes.get(_INDEX)), go_int(notes.get(_AMOUNT))
        amount = max(amount or 0, ask.needs[0].memory)
        grants = (Grant(str(index), amount),) if index is not None and index >= 0 else None
        # An unmatched call gives no sign that it is done.
        awaits = notes.get(_ASSIGNED) == "false" and view.pod.phase == "Pending" and not ask.flaw
        since = (go_int(notes.get(_TIME)) or 0) / 1e9 if awaits else None
        return Allocation(self.name, grants, since, portable=False)  # its indices are those of /dev/nvidiaN

    def annotations(self, handover: Handover) -> dict[str, str]:
        (grant,) = handover.grants
        return {
            _INDEX: grant.card,
            _AMOUNT: str(grant.memory),
            "ALIYUN_COM_GPU_MEM_DEV": str(handover.inventory.cards[0].memory),
            _ASSIGNED: "false",
            _TIME: str(handover.now_ns),
        }
