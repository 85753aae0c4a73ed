"""The devices that one node can reach. A set of them is a mask, with one bit for each position."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app.dra.cards import NO_CARDS, Cards, Worth, cards_of, describe
from app.dra.choice import Choice
from app.dra.closed import Closed, Experience, closed_devices
from app.dra.lineup import Lineup, Names, digest
from app.dra.memory import SearchMemory
from app.dra.pools import Pool
from app.dra.selectors import Selectors
from app.dra.slices import Device, DeviceId, TaintRule
from app.dra.specs import DeviceClass, Option, resource_of, serving_classes
from app.model.node import Node, Taint
from app.model.shared import shared

_MOST_MATCHES = 64


class Match(NamedTuple):
    selected: int
    usable: int  # those of them that are large enough, whose taints are tolerated, and that the pod wants
    error: str = ""  # of a selector, on some device
    unwanted: int = 0  # those that would be usable but for the pod's choice of cards


class Knowledge(NamedTuple):
    """What the stocks of one cluster have worked out for each other."""

    selectors: Selectors
    searches: SearchMemory


@dataclass(frozen=True, slots=True)
class Stock:
    devices: tuple[Device, ...]  # in the order in which they are given
    pools: Mapping[tuple[str, str], Pool]
    classes: Mapping[str, int]  # the devices of each
    positions: Mapping[DeviceId, int] = field(compare=False)
    closed: int  # those that Berth gives to nobody
    is_plain: bool = field(compare=False)  # each device is simply free or taken
    lineup: Lineup = field(compare=False, repr=False)
    layout: int = field(compare=False)  # equal for stocks that differ only in names and in their lineups
    knowledge: Knowledge = field(compare=False, repr=False)
    revision: int = 0  # it changes when verdicts arrive that this node was judged without
    why_closed: Mapping[int, Closed] = field(default_factory=dict)  # by position
    unread: int = field(default=0, compare=False)  # those with an attribute of a kind that is not known
    cards: Cards = NO_CARDS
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
            unwanted = usable & self.unwanted(option.choice) if option.choice else 0
            found = self._matches[option] = shared(Match(selected, usable & ~unwanted, error, unwanted))
        return found

    def objection(self, choice: Choice | None, at: int) -> str:
        """What of the device at that position goes against the choice, which has a say only on cards."""
        card = self.cards.of(at)
        return choice.objection(describe(self.devices[at], card)) if choice and card else ""

    def unwanted(self, choice: Choice) -> int:
        return mask_of(bool(self.objection(choice, at)) for at in range(len(self.devices)))

    def may_match(self, option: Option) -> int:
        """Those that its selectors accept, or may have rejected only for what Berth cannot read."""
        match = self.match(option)
        return match.selected | self.unread & (
            -1 if match.error else self.classes.get(option.device_class, 0)
        )

    def likeness(self, readings: Mapping[Names, Sequence[str]]) -> Hashable:
        """Equal for stocks in which options with only those selectors match the same positions."""
        said = self.knowledge.selectors.said(readings, self.lineup)
        return self.layout, self.lineup.look(frozenset()), said

    def pattern(self, attribute: str) -> tuple[frozenset[int], ...]:
        """Which of its devices have which values of that attribute, by numbers that stand for those."""
        ranks: dict[Hashable, int] = {}
        found = (device.attribute(attribute) for device in self.devices)
        values = (sorted(each.members, key=repr) if each else () for each in found)
        return tuple([frozenset([ranks.setdefault(value, len(ranks)) for value in each]) for each in values])

    def worth(self, at: int, consumed: Iterable[tuple[str, int]] | None) -> Worth:
        """Of the device at that position, or of a share of it."""
        worth, device = self.cards.worths[at], self.devices[at]
        if not device.is_shared:
            return worth
        return worth.shared_by(consumed, {name: each.value for name, each in device.capacity.items()})


def stock_of(
    node: Node,
    pools: Iterable[Pool],
    classes: Mapping[str, DeviceClass],
    rules: Iterable[TaintRule],
    knowledge: Knowledge,
    revision: int,
    experience: Experience,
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
    if failures := experience.failures:
        devices = [
            replace(each, failures=failures[each.id]) if each.id in failures else each for each in devices
        ]
    devices.sort(key=lambda device: (device.reluctance, device.size, len(device.id.name), device.id.name))
    selectors = knowledge.selectors
    lineup = selectors.line_up(node.name, tuple(devices))
    by_class = {name: selectors.accepted(each.selectors, lineup)[0] for name, each in sorted(classes.items())}
    doubted: dict[int, str] = {}
    for rule in rules:
        named = mask_of(map(rule.names, devices))
        named &= by_class.get(rule.device_class, 0) if rule.device_class else -1
        for at in positions_in(named and named & selectors.accepted(rule.selectors, lineup)[0]):
            if rule.unknown_field:
                doubted[at] = rule.unknown_field
            else:
                devices[at] = replace(devices[at], taints=(*devices[at].taints, rule.taint))
    why_closed = closed_devices(node, devices, reached, doubted, experience)
    closed = sum(1 << at for at in why_closed)
    places, serving = {key: at for at, key in enumerate(reached)}, serving_classes(classes)
    layout = (
        [(places[each.id[:2]], each.counters, each.taints, each.reluctance) for each in devices],
        [(pool.counters, pool.is_complete, bool(pool.problem)) for pool in reached.values()],
        [[(name, sorted(groups)) for name, groups in each.groups.items()] for each in devices if each.groups],
        closed,
    )
    return Stock(
        tuple(devices),
        reached,
        {name: mask for name, mask in by_class.items() if mask},
        {device.id: at for at, device in enumerate(devices)},
        closed,
        not any(device.is_shared or device.counters for device in devices),
        lineup,
        digest(layout),
        knowledge,
        revision,
        why_closed,
        closed and mask_of(not all(each.kind for each in device.attributes.values()) for device in devices),
        cards_of(
            devices,
            reached,
            {resource_of(name): mask for name, mask in by_class.items() if mask},
            {
                each: by_class[name]
                for each, name in serving.items()
                if each == classes[name].extended_resource
            },
        ),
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
