"""Whether a pod's ResourceClaims can be met in a room, and how well."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from app.dra.allocator import allocate, first_error, free_for
from app.dra.choice import MODEL
from app.dra.choosing import first_objection
from app.dra.demand import DeviceDemand, Want
from app.dra.resource_claims import Given
from app.dra.specs import resource_of
from app.dra.stock import Stock, positions_in
from app.ledger.records import Task
from app.ledger.room import Room
from app.placement.refusal import Reason, Refusal

# Each outweighs the next, and CPU and memory.
_NEXT_CHOICE, _SLOW_DEVICE, _LARGER_DEVICE, _DEVICE_LEFT = 1e5, 5e4, 1e3, 10.0
_MOST_REMEMBERED = 16


def devices_fit(demand: DeviceDemand, room: Room) -> bool:
    if demand.only_option and (free := free_for(demand, room.site)) is not None:
        return free.bit_count() >= (demand.only_option.number or 0)
    return _any_devices(demand, room) is not None


def in_doubt(demand: DeviceDemand, room: Room) -> bool:
    """Whether pods that a device plugin served still run, on unknown ones of the devices that it wants."""
    served, classes = room.offer.served, room.site.taken.stock.classes
    doubted = (classes.get(name, 0) for resource, name in served.items() if room.idle.get(resource, 0) < 0)
    return any(mask & classes.get(o.device_class, 0) for mask in doubted for o in demand.options())


def choose_devices(task: Task, room: Room, earlier: Task | None, *, spread: bool) -> tuple[Given, ...] | None:
    if (demand := task.taken.dra) is None or not demand.wants:
        return ()
    keys, kept = _keys_of(task), earlier.devices if earlier else ()
    # The search is bounded, so it must also try the order in which `devices_fit` found them.
    return allocate(demand, keys, room.site, kept, spread=spread) or allocate(demand, keys, room.site)


def choose_together(tasks: Sequence[Task], room: Room) -> list[Task] | None:
    """The same pods on that node, with devices that suit them all."""
    node = room.offer.node.name
    tasks = [task.on(node, task.allocation, as_served=task.served_on(room.offer)) for task in tasks]
    wants: dict[str, Want] = {}
    for task in tasks:
        assert task.taken.dra
        wants |= zip(_keys_of(task), task.taken.dra.wants, strict=True)
    demand = DeviceDemand(
        tuple(wants.values()), is_stock=all(t.taken.dra and t.taken.dra.is_stock for t in tasks)
    )
    if (found := allocate(demand, list(wants), room.site)) is None:
        return None
    given = dict(zip(wants, found, strict=True))
    return [replace(task, devices=tuple(given[key] for key in _keys_of(task))) for task in tasks]


def _keys_of(task: Task) -> list[str]:
    """One for each want. The ResourceClaim for its limits has no name until its bind, so one stands in."""
    pod, own, taken = task.pod, task.shape.dra, task.taken.dra
    keys = [ref.key for ref in pod.resource_claims or ()][: len(own.wants) if own else 0]
    has_one_more = taken is not None and len(taken.wants) > len(own.wants if own else ())
    return [*keys, f"{pod.key}/limits/{pod.uid}"] if has_one_more else keys


def why_never(demand: DeviceDemand, empty: Room) -> Refusal:
    """For a node that could not meet the demand if nothing ran there."""
    site = empty.site
    for given in (want.given for want in demand.wants):
        if given and not given.reach.includes(site.node):
            return Refusal(Reason.ALLOCATED_ELSEWHERE, given.key)
    stock = site.taken.stock
    for option in demand.options() if stock.closed and not demand.is_stock else ():
        for at in positions_in(stock.may_match(option) & stock.closed):
            return Refusal(Reason.NO_SUCH_DEVICES, f", without those {stock.why_closed[at]}")
    if error := first_error(demand, stock):
        return Refusal(Reason.SELECTOR_ERROR, error)
    for request in (request for want in demand.wants if not want.given for request in want.spec.requests):
        if request and not any(option.device_class in stock.classes for option in request):
            return Refusal(Reason.NOT_OFFERED, resource_of(request[0].device_class))
    return _against_its_choice(demand, stock) or Refusal(Reason.NO_SUCH_DEVICES)


def _against_its_choice(demand: DeviceDemand, stock: Stock) -> Refusal | None:
    if not (what := first_objection(demand, stock)):
        return None
    if what == MODEL and not any(stock.match(option).usable for option in demand.options()):
        return Refusal(Reason.OTHER_MODEL)
    who = ", which kube-scheduler's allocator ignores" if demand.is_stock else ""
    return Refusal(Reason.NO_SUCH_DEVICES, f" and its annotations' choice of {what}{who}")


def most_pods(demand: DeviceDemand, room: Room) -> float:
    """It can be too high, but never too low."""
    if demand.only_option and (free := free_for(demand, room.site)) is not None:
        return free.bit_count() // (demand.only_option.number or 1)
    return inf


def device_cost(demand: DeviceDemand | None, room: Room, *, spread: bool) -> float:
    """The earliest subrequests, then devices that are ready, the least capable, and the fullest node."""
    taken = room.site.taken
    devices = taken.stock.devices
    left = (
        len(devices)
        - taken.whole.bit_count()
        - sum(taken.fill(taken.stock.positions.get(d, 0)) for d in taken.shares)
    )
    if demand is None or not demand.wants:  # it would take CPU and memory from beside idle devices
        return 0 if spread else _DEVICE_LEFT * left
    choice = 0
    if demand.only_option and (free := free_for(demand, room.site)) is not None:
        if free.bit_count() < (demand.only_option.number or 0):
            return inf
        first = devices[(free & -free).bit_length() - 1]
        size, reluctance = first.size, first.reluctance
        if devices[-1].reluctance:  # those that it must wait for come last
            reluctance = devices[list(positions_in(free))[(demand.only_option.number or 1) - 1]].reluctance
    elif (found := _any_devices(demand, room)) is None:
        return inf
    else:
        results = [result for given in found for result in given.results]
        chosen, places = {result.request for result in results}, taken.stock.positions
        requests = (request for want in demand.wants for request in want.spec.requests)
        choice = sum(at for request in requests for at, option in enumerate(request) if option.name in chosen)
        listed = [devices[places[result.device]] for result in results if result.device in places]
        size = max((device.size for device in listed), default=0)
        reluctance = max((device.reluctance for device in listed), default=0)
    fullness = -left if spread else _LARGER_DEVICE * _doublings(size) + _DEVICE_LEFT * left
    return _NEXT_CHOICE * choice + _SLOW_DEVICE * reluctance + fullness


def _doublings(size: int) -> float:
    """About its logarithm, so that memory in bytes stays below the cost of a later subrequest."""
    return size.bit_length() + size / (1 << size.bit_length())


def _any_devices(demand: DeviceDemand, room: Room) -> tuple[Given, ...] | None:
    known = room.site.answers
    if demand not in known:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[demand] = allocate(demand, [""] * len(demand.wants), room.site)
    return known[demand]
