"""What some allocations take of one node's devices."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple

from app.dra.resource_claims import Result
from app.dra.slices import Device, DeviceId
from app.dra.stock import Stock

_Counter = tuple[str, str, str]  # driver, pool and name
_UNGROUPED = frozenset([""])  # devices without a compatibility group go only with each other


class Taken(NamedTuple):
    """It is never changed in place."""

    stock: Stock
    whole: int = 0  # a mask, as in the stock
    shares: Mapping[DeviceId, Mapping[str, int]] = {}  # of shared devices
    counters: Mapping[_Counter, int] = {}
    groups: Mapping[_Counter, frozenset[str]] = {}  # by counter set, those that all its devices in use are in

    def plus(self, results: Iterable[Result]) -> "Taken":
        stock, whole, shares, counters = self.stock, self.whole, dict(self.shares), dict(self.counters)
        groups = self.groups
        for result in results:
            pool = stock.pools.get(result.device[:2])
            if result.is_admin or pool is None or (device := pool.devices.get(result.device.name)) is None:
                continue
            bit = 1 << at if (at := stock.positions.get(device.id)) is not None else 0
            for counter, amount in () if whole & bit or device.id in shares else _counters_of(device):
                counters[counter] = counters.get(counter, 0) + amount
            if pool.has_groups:
                groups = {**groups, **dict(_common_groups(device, groups))}
            if result.consumed is None or not device.is_shared:
                whole |= bit
            else:
                before = shares.get(device.id, {})
                shares[device.id] = {**before, **{k: before.get(k, 0) + n for k, n in result.consumed}}
        return Taken(stock, whole, shares, counters, groups)

    def likeness(self) -> Hashable:
        """The same without the names of devices and pools."""
        if not (self.shares or self.counters or self.groups):
            return self.whole
        places, pools = self.stock.positions, list(self.stock.pools)
        return (
            self.whole,
            frozenset((places.get(device), *used.items()) for device, used in self.shares.items()),
            frozenset((pools.index(counter[:2]), counter[2], n) for counter, n in self.counters.items()),
            frozenset((pools.index(key[:2]), key[2], groups) for key, groups in self.groups.items()),
        )

    def obstacle(self, result: Result) -> str:
        """What of that device is too short for it: the device itself, a capacity, a counter or a group."""
        if result.is_admin:
            return ""
        at = self.stock.positions.get(result.device)
        if at is None or self.whole >> at & 1:
            return "device"
        device, used = self.stock.devices[at], self.shares.get(result.device)
        if used is None:
            totals = self.stock.pools[device.id[:2]].counters
            for counter, amount in _counters_of(device):
                # A pool that lacks a counter is closed, and what it has given stands.
                if self.counters.get(counter, 0) + amount > totals.get(counter[2], inf):
                    return f"counter {counter[2]}"
            for counter_set, common in _common_groups(device, self.groups) if self.groups else ():
                if not common:
                    return f"counter set {counter_set[2]}'s compatibility group"
            return ""
        if result.consumed is None:
            return "device"
        for name, amount in result.consumed:
            if name not in device.capacity or used.get(name, 0) + amount > device.capacity[name].value:
                return f"capacity {name}"
        return ""

    def fill(self, at: int) -> float:
        """The part of that device that is taken, or of the counters that it draws on."""
        device = self.stock.devices[at]
        if self.whole >> at & 1:
            return 1
        if (used := self.shares.get(device.id)) is not None:
            return max((used.get(k, 0) / max(c.value, 1) for k, c in device.capacity.items()), default=0)
        if not (device.counters and self.counters):
            return 0
        sets = tuple({name.rpartition("/")[0] + "/" for name in device.counters})
        totals = self.stock.pools[device.id[:2]].counters
        parts = [
            self.counters.get((*device.id[:2], name), 0) / max(total, 1)
            for name, total in totals.items()
            if name.startswith(sets)
        ]
        return sum(parts) / max(len(parts), 1)


def _counters_of(device: Device) -> Iterator[tuple[_Counter, int]]:
    return (((*device.id[:2], name), amount) for name, amount in device.counters.items())


def _common_groups(
    device: Device, groups: Mapping[_Counter, frozenset[str]]
) -> Iterator[tuple[_Counter, frozenset[str]]]:
    """For each of its counter sets, what would be left of them with this device."""
    for name, own in device.groups.items():
        key, own = (*device.id[:2], name), own or _UNGROUPED
        yield key, own & groups.get(key, own)
