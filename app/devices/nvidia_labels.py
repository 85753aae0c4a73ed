"""What NVIDIA's resource names and node labels say of devices that have no identity in the API."""

import re
from collections.abc import Mapping

from app.devices.cards import Counted
from app.devices.dialect import NodeView
from app.devices.model_labels import LABEL_OF, NVIDIA_DOMAINS, NVIDIA_PRODUCT
from app.model.scalars import go_int
from app.model.shared import shared

STATIC_MIG = "nvidia.com/mig-"

_SHARED = ".shared"  # the plugin may advertise replicas under this suffix
_ALL_SLICES = 7


def is_static_mig(resource: str) -> bool:
    return resource.startswith(STATIC_MIG)


def weight_of(resource: str) -> float:
    """Of a static instance, in cards."""
    slices = re.search(r"([1-9])g\.", resource)
    return int(slices[1]) / _ALL_SLICES if slices else 1 / _ALL_SLICES


def static_mig_of(node: NodeView) -> list[str]:
    """The names that it offers, the one with most of its cards first."""
    offered = [name for name, count in node.allocatable.items() if count > 0 and is_static_mig(name)]
    return sorted(offered, key=lambda name: (-weight_of(name) * node.allocatable[name], name))


def read_counted(resource: str, node: NodeView) -> Counted:
    labels = node.labels
    if not resource.startswith("nvidia.com/"):
        key = NVIDIA_PRODUCT if resource.startswith(NVIDIA_DOMAINS) else LABEL_OF.get(resource, "")
        return Counted(resource, shared(labels.get(key, "")))
    base = resource.removesuffix(_SHARED)
    model = shared(labels.get(f"{base}.product") or labels.get(NVIDIA_PRODUCT, ""))
    if node.allocatable.get(resource + _SHARED):  # the labels are about that name
        return Counted(resource, model)
    devices = node.capacity.get(resource) or node.allocatable.get(resource, 0)
    strategy = labels.get(f"{base}.sharing-strategy")
    replicas, cards = _number(labels, f"{base}.replicas"), _number(labels, f"{base}.count")
    if replicas > 1:
        cards = max(devices // replicas, 1)
    elif strategy not in ("time-slicing", "mps") or not 0 < cards < devices:
        return Counted(resource, model)
    return Counted(resource, model, cards, mps=strategy == "mps")


def _number(labels: Mapping[str, str], key: str) -> int:
    return go_int(labels.get(key)) or 0
