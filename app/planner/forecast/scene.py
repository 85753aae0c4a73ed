"""The cluster at one moment, as the model knows it. Times are in seconds from that moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.model.past import PastRun

Vector = tuple[int, ...]  # an amount of each resource that some waiting pod asks for


class Need(NamedTuple):
    """What one pod takes of a node."""

    amounts: Vector
    cards: int = 0  # only where cards are shared; whole ones are among the amounts
    part: float = 0  # of each of those


class Node(NamedTuple):
    pool: int
    idle: Vector
    cards: tuple[float, ...]  # the idle part of each shared card
    suits: frozenset[int]  # the kinds of pods that would fit if it were empty
    window: tuple[float, float] | None = None  # of maintenance


class Seat(NamedTuple):
    """A pod on a node."""

    node: int
    need: Need
    cards: tuple[int, ...] = ()  # by position


class Traits(NamedTuple):
    """What matters about a workload both while it waits and while it runs."""

    queue: int
    priority: int = 0
    limit: float = 0  # 0 for none
    is_service: bool = False  # it does not end by itself
    is_protected: bool = False  # nobody may evict it
    is_group: bool = False  # it counts against a podGroupNumber


class Tenant(NamedTuple):
    """A running pod, or a gang, whose pods end together."""

    traits: Traits
    seats: Sequence[Seat]
    age: float  # negative for one that starts in the model
    leaves_in: float | None = None  # if it is on its way out


class Pods(NamedTuple):
    """The like pods of a workload."""

    kind: int
    need: Need
    number: int = 1


class Waiter(NamedTuple):
    """A waiting workload."""

    traits: Traits
    pods: tuple[Pods, ...]  # the largest first
    reserves: bool = False  # it is large, so freed room collects for it
    evicts: bool = True
    was_refused: bool = False  # the planner has tried, so it does not start before something has changed
    clearance: float = 0  # it must start so long before a maintenance window


class Queue(NamedTuple):
    priority: tuple[int, ...]  # negated, level by level from the top
    entitlements: Mapping[int, int]  # by pool, in its main resource
    is_reclaimable: bool = True
    past: Sequence[PastRun] = ()


@dataclass(frozen=True, eq=False)
class Cap:
    """The most that some queues may have together."""

    queues: frozenset[int]
    pool: int | None  # None for all
    resource: int | None  # None for a number of groups
    most: int


class Scene(NamedTuple):
    nodes: Sequence[Node]
    tenants: Sequence[Tenant]
    waiters: Sequence[Waiter]  # those of one queue are in its order
    waited: Sequence[float]  # by each of them, so far
    queues: Sequence[Queue]
    main_resources: Sequence[int]  # by pool: the one by which queues take turns there
    caps: Sequence[Cap] = ()
    reserve_after: float = 60
