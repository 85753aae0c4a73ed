"""Compares what the kubelet counts with the cards that a plugin lists."""

from app.devices.cards import UNLIMITED, Inventory
from app.model.quantity import Resources


def healthy_total(inventory: Inventory) -> int:
    """What the kubelet should count: a plugin advertises its cards' slots, or else their memory."""
    healthy = (card for card in inventory.cards if card.healthy)
    return sum(card.memory if card.slots == UNLIMITED else card.slots for card in healthy)


def has_unnamed_loss(inventory: Inventory, allocatable: Resources) -> bool:
    """Whether a card has died that is still listed as healthy, so that any card could be the dead one."""
    if any(card.mode == "mig" for card in inventory.cards):  # its instances are advertised, not its slots
        return False
    return 0 < allocatable.get(inventory.resource, 0) < healthy_total(inventory)
