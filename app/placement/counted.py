"""A pod's constraints on devices that have no identity. What cannot be honoured is refused."""

from app.devices.cards import ANY_CARD, Counted, Inventory
from app.devices.registry import Wish
from app.placement.refusal import Reason, Refusal


def unsuited(wish: Wish, inventory: Inventory) -> Refusal | None:
    for counted in inventory.counted:
        if wish.names(counted.resource) and (refusal := objection(wish, counted)):
            return refusal
    return None


def objection(wish: Wish, counted: Counted) -> Refusal | None:
    only = wish.only
    if counted.replicas_of and wish.widest > (1 if counted.mps else counted.replicas_of):
        return Refusal(Reason.REPLICAS, counted.resource)
    if wish.one_numa and wish.widest > 1:
        return Refusal(Reason.NO_CARD_CHOICE, "NUMA node")
    if only is ANY_CARD:
        return None
    if only.ids or only.not_ids:
        return Refusal(Reason.NO_CARD_CHOICE, "UUID")
    if only.modes is not None and not ("mig" in only.modes and counted.is_mig):
        return Refusal(Reason.NO_CARD_CHOICE, "mode")
    if (only.models or only.not_models) and not counted.model:
        return Refusal(Reason.UNKNOWN_MODEL)
    # The wish has hyphens for blanks, as NVIDIA's label has. AMD's has underscores.
    return None if only.allows_model(counted.model.replace("_", "-")) else Refusal(Reason.OTHER_MODEL)
