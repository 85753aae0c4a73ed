"""What a node's status says about its device plugin and its devices."""

from app.devices.cards import Inventory
from app.devices.health import healthy_total
from app.ledger.node_state import NodeState
from app.ledger.records import Offer


def plugin_away(state: NodeState, inventory: Inventory) -> str:
    """Empty while the plugin is connected to the kubelet."""
    allocatable = state.claimed.offer.node.allocatable
    # A count that the plugin patched in outlasts it, and then only its pods show which resource it served.
    in_use = (name for name in sorted(inventory.unserved) if state.claimed.idle.get(name, 0) < 0)
    lost = [name for name in in_use if allocatable.get(name) == 0] if inventory.live else [inventory.resource]
    lost = [name for name in lost if name not in state.claimed.offer.served]  # DRA has taken over
    return f"the device plugin is away, or has no healthy device: {lost[0]} reads 0" if lost else ""


def unhealthy_devices(offer: Offer, inventory: Inventory) -> str:
    """Empty if the kubelet misses none."""
    resource = inventory.resource
    allocatable = offer.node.allocatable.get(resource, 0)
    if offer.unnamed_loss:
        return (
            f"{resource}: {allocatable} allocatable, but the healthy cards add up to "
            f"{healthy_total(inventory)}; the dead card is not named, so the node takes no GPU pods"
        )
    if allocatable and (missing := offer.node.unhealthy.get(resource)):
        return (
            f"{resource}: capacity {allocatable + missing}, allocatable {allocatable}; a device is unhealthy"
        )
    return ""
