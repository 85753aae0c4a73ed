"""A node whose GPUs DRA serves under a plain limit is packed as if a plugin offered them whole.

So in a cluster that has both, a pod goes to the node that packs best, whichever serves it there.
"""

from app.devices.cards import Inventory
from app.devices.whole import GPU_RESOURCES, Whole
from app.dra.allocator import result_for
from app.dra.specs import Option
from app.dra.stock import positions_in
from app.ledger.records import Offer, Shape
from app.ledger.room import Room
from app.placement.packing.kinds import Kind, kind_of

_ANY = Option("", "")


def whole_resource(offer: Offer) -> str:
    """Empty where counting would not do: a device that is shared can take any number of pods."""
    stock = offer.stock
    if stock is None or (offer.inventory and offer.inventory.live):
        return ""
    resource = next((name for name in GPU_RESOURCES if offer.served.get(name)), "")
    devices = () if stock.is_plain or not resource else positions_in(stock.classes[offer.served[resource]])
    return "" if any(stock.devices[at].is_shared for at in devices) else resource


def whole_cards(room: Room, resource: str) -> tuple[Kind, int, int]:
    """Their kind, how many are free, and how many there are."""
    taken = room.site.taken
    every = taken.stock.classes[room.offer.served[resource]]
    free = list(positions_in(every & ~taken.whole))
    if taken.counters:
        free = [at for at in free if not taken.obstacle(result_for(_ANY, taken.stock.devices[at]))]
    return kind_of(Inventory(Whole.name, resource, kubelet_picks=True)), len(free), every.bit_count()


def is_counted(shape: Shape, offer: Offer) -> bool:
    """Whether the node's count of whole cards is one of the devices that the pod's wish is for."""
    return shape.wish.resources == (whole_resource(offer),) and not shape.wish.instances
