"""The devices that one node can reach. A set of them is a mask, with one bit for each position."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app.dra.lineup import Lineup, Names, digest
from app.dra.memory import SearchMemory
from app.dra.selectors import Selectors
from app.dra.slices import Attribute, Device, DeviceId, Slice, TaintRule
from app.dra.specs import DeviceClass, Option, resource_of
from app.model.node import Node, Taint
from app.model.shared import Frozen, shared

_MOST_MATCHES = 64


@dataclass(frozen=True, slots=True)
class Pool:
    """The slices of its highest generation."""

    key: tuple[str, str]
    devices: Mapping[str, Device]
    counters: Mapping[str, int]
    nodes: frozenset[str]  # those that it names; "" stands for a selector, or all
    is_complete: bool = True
    problem: str = ""  # why none of its devices is given out

    @property
    def spans_nodes(self) -> bool:
        """What is taken of it on one node is then missing on others."""
        return "" in self.nodes or (len(self.nodes) > 1 and bool(self.counters))


def pool_of(slices: Collection[Slice]) -> Pool:
    generation = max(each.generation for each in slices)
    current = [each for each in slices if each.generation == generation]
    devices = [device for each in current for device in each.devices]
    repeated = [name for name, count in Counter(d.id.name for d in devices).items() if count > 1]
    return Pool(
        current[0].pool,
        {device.id.name: device for device in devices},
        {name: amount for each in current for name, amount in each.counters.items()},
        frozenset([device.reach.node for device in devices] or [each.reach.node for each in current]),
        all(each.slices_in_pool == len(current) for each in current),
        f"it lists device {min(repeated)} twice" if repeated else "",
    )


class Match(NamedTuple):
    selected: int
    usable: int  # those of them that are large enough, and whose taints are tolerated
    error: str = ""  # of a selector, on some device


class Knowledge(NamedTuple):
    """What the stocks of one cluster have worked out for each other."""

    selectors: Selectors
    searches: SearchMemory


@dataclass(frozen=True, slots=True)
class Stock:
    devices: tuple[Device, ...]  # the least capable first
    pools: Mapping[tuple[str, str], Pool]
    classes: Mapping[str, int]  # the devices of each
    positions: Mapping[DeviceId, int] = field(compare=False)
    unknown: int = field(compare=False)  # those with a field that Berth does not know
    is_plain: bool = field(compare=False)  # each device is simply free or taken
    lineup: Lineup = field(compare=False, repr=False)
    layout: int = field(compare=False)  # equal for stocks that differ only in names and in their lineups
    knowledge: Knowledge = field(compare=False, repr=False)
    revision: int = 0  # it changes when verdicts arrive that this node was judged without
    _matches: dict[Option, Match] = field(default_factory=dict, compare=False, repr=False)

    def __hash__(self) -> int:
        return len(self.devices)

    def match(self, option: Option) -> Match:
        if (found := self._matches.get(option)) is None:
            if len(self._matches) >= _MOST_MATCHES:
                del self._matches[next(iter(self._matches))]
            selectors = self.knowledge.selectors
            misses, (selected, error) = selectors.misses, selectors.accepted(option.selectors, self.lineup)
            if selectors.misses != misses:
                return Match(0, 0)
            usable = selected and selected & mask_of(_suits(option, device) for device in self.devices)
            found = self._matches[option] = shared(Match(selected, usable, error))
        return found

    def likeness(self, readings: Mapping[Names, Sequence[str]]) -> Hashable:
        """Equal for stocks in which options with only those selectors match the same positions."""
        said = self.knowledge.selectors.said(readings, self.lineup)
        return self.layout, self.lineup.look(frozenset()), said

    def pattern(self, attribute: str) -> tuple[int, ...]:
        """Which of its devices agree in that attribute. Those that lack it have 0."""
        ranks: dict[Attribute | None, int] = {None: 0}
        return tuple([ranks.setdefault(each.attribute(attribute), len(ranks)) for each in self.devices])

    def amounts(self) -> Frozen[int]:
        """As Queues count them."""
        return Frozen({resource_of(name): mask.bit_count() for name, mask in self.classes.items()})


def stock_of(
    node: Node,
    pools: Iterable[Pool],
    classes: Mapping[str, DeviceClass],
    rules: Iterable[TaintRule],
    knowledge: Knowledge,
    revision: int,
) -> Stock | None:
    reached: dict[tuple[str, str], Pool] = {}
    devices: list[Device] = []
    for pool in sorted(pools, key=lambda pool: pool.key):
        near = [device for device in pool.devices.values() if device.reach.includes(node)]
        if near or node.name in pool.nodes:
            reached[pool.key] = pool
            devices += () if pool.problem else near
    if not reached:
        return None
    devices.sort(key=lambda device: (device.size, len(device.id.name), device.id.name))
    selectors = knowledge.selectors
    lineup = selectors.line_up(node.name, tuple(devices))
    by_class = {name: selectors.accepted(each.selectors, lineup)[0] for name, each in sorted(classes.items())}
    for rule in rules:
        named = mask_of(map(rule.names, devices))
        named &= by_class.get(rule.device_class, 0) if rule.device_class else -1
        for at in positions_in(named and named & selectors.accepted(rule.selectors, lineup)[0]):
            devices[at] = replace(devices[at], taints=(*devices[at].taints, rule.taint))
    places = {key: at for at, key in enumerate(reached)}
    layout = (
        [(places[each.id[:2]], each.counters, each.taints, each.unknown_field) for each in devices],
        [(pool.counters, pool.is_complete, bool(pool.problem)) for pool in reached.values()],
    )
    return Stock(
        tuple(devices),
        reached,
        {name: mask for name, mask in by_class.items() if mask},
        {device.id: at for at, device in enumerate(devices)},
        mask_of(bool(device.unknown_field) for device in devices),
        not any(device.is_shared or device.counters for device in devices),
        lineup,
        digest(layout),
        knowledge,
        revision,
    )


NO_STOCK = Stock((), {}, {}, {}, 0, True, Lineup("", (), 0), 0, Knowledge(Selectors(), SearchMemory()))


def mask_of(flags: Iterable[bool]) -> int:
    return sum(1 << at for at, flag in enumerate(flags) if flag)


def positions_in(mask: int) -> Iterator[int]:
    return (at for at in range(mask.bit_length()) if mask >> at & 1)


def untolerated(option: Option, device: Device) -> Taint | None:
    hard = (taint for taint in device.taints if taint.effect in ("NoSchedule", "NoExecute"))
    return next((t for t in hard if not any(each.covers(t) for each in option.tolerations)), None)


def consumed_by(option: Option, device: Device) -> dict[str, int] | None:
    """Of each of its capacities. None if the device could not give what is asked even if it were idle."""
    asked = dict(option.capacity)
    consumed = {
        name: capacity.consumed_by(asked.pop(name, None)) for name, capacity in device.capacity.items()
    }
    fitting = {name: n for name, n in consumed.items() if n is not None and n <= device.capacity[name].value}
    return None if asked or len(fitting) < len(consumed) else fitting


def _suits(option: Option, device: Device) -> bool:
    if device.taints and untolerated(option, device):
        return False
    return not option.capacity or consumed_by(option, device) is not None
