"""Dynamic MIG: the instances that a card could be cut into, and which of them exclude each other.

Room on such a card is a free instance, not free memory.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

PARTS = 1000  # of one card


class Placement(NamedTuple):
    """A range of memory slices, or one position in a geometry that covers the whole card."""

    start: int = 0
    size: int = 0
    geometry: str = ""
    profile: str = ""  # a geometry's position implies it

    def collides(self, other: "Placement") -> bool:
        overlap = self.start < other.start + other.size and other.start < self.start + self.size
        return overlap or self.geometry != other.geometry

    def __str__(self) -> str:
        return f"{self.geometry}-{self.start}" if self.geometry else f"{self.profile}@{self.start}"


NOWHERE = Placement()
GARBLED = Placement(profile="unreadable")  # while a pod has such a record, the plugin fails all others


class Instance(NamedTuple):
    memory: int
    cores: int  # 0 if not published
    part: int  # of PARTS; instances that can exist together add up to no more
    placement: Placement


Instances = tuple[Instance, ...]  # the smallest first


@lru_cache(maxsize=4096)
def free_instances(instances: Instances, taken: frozenset[Placement]) -> Instances:
    return tuple(each for each in instances if not any(map(each.placement.collides, taken)))


@lru_cache(maxsize=4096)
def ranked_instances(
    instances: Instances, taken: frozenset[Placement], memory: int
) -> tuple[tuple[Instance, int], ...]:
    """Those that would do, each with its loss: the smallest first, and of those the one that loses least."""
    free = free_instances(instances, taken)
    losses = [(each, _loss(each, free)) for each in free if each.memory >= memory]
    return tuple(sorted(losses, key=lambda pair: (pair[0].memory, pair[0].cores, pair[1])))


def _loss(chosen: Instance, free: Instances) -> int:
    """What it rules out. Squared, so that one large instance outweighs the small ones in its place."""
    return sum(each.part**2 for each in free if each.placement.collides(chosen.placement))


@lru_cache(maxsize=4096)
def parts_left(instances: Instances, taken: frozenset[Placement]) -> int:
    """No less than the further instances of a card in use can add up to."""
    by_slice: dict[int, float] = {}
    for each in free_instances(instances, taken):
        start, size = each.placement[:2]
        for at in range(start, start + size):
            by_slice[at] = max(by_slice.get(at, 0), each.part / size)
    return min(ceil(sum(by_slice.values())), PARTS - 1)
