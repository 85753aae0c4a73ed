"""Whole devices that the kubelet counts and picks, as under NVIDIA's stock plugin."""

from collections.abc import Sequence

from app.devices.cards import Ask, Inventory, Need
from app.devices.dialect import Dialect, NodeView, PodView
from app.devices.model_labels import OTHER_VENDORS_DEVICES

GPU_RESOURCES = ("nvidia.com/gpu", *OTHER_VENDORS_DEVICES)


class Whole(Dialect):
    """Any extended resource is counted. Those named here are also packed as GPUs."""

    name = "whole"

    def __init__(self, gpu_resources: Sequence[str]) -> None:
        self._names = tuple(gpu_resources)
        self.resources = frozenset(gpu_resources)

    def read_node(self, node: NodeView) -> Inventory | None:
        named = self.resources.intersection((*node.allocatable, *node.capacity))
        if not named:
            return None
        resource = max(sorted(named, key=self._names.index), key=lambda name: node.allocatable.get(name, 0))
        return Inventory(self.name, resource, live=node.allocatable.get(resource, 0) > 0, kubelet_picks=True)

    def read_ask(self, view: PodView) -> Ask:
        number = sum(amount for name, amount in view.request.items() if name in self.resources)
        return Ask(self.name, (Need(number, whole=True),))
