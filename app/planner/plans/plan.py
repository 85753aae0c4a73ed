"""What was promised to a workload. Only the modules of this folder write these records."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from math import inf
from typing import NamedTuple, cast

from app.ledger.holds import Hold, HoldKind
from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.pod_rules import Term
from app.planner.search.workload import Workload, WorkloadKey
from app.quota.used import NO_DEMAND, Demand


class Phase(StrEnum):
    QUOTA = "quota"  # its queue's limits hold it up, and freed quota collects for it
    RESERVED = "reserved"  # freed room collects for it
    EVICTING = "evicting"  # pods are leaving its room
    READY = "ready"  # its room is free, and its binds are expected

    @property
    def collects(self) -> bool:
        return self is Phase.QUOTA or self is Phase.RESERVED


class End(StrEnum):
    """Why a plan ends, as the metric spells it."""

    STARTED = auto()
    GONE = auto()  # the workload no longer waits, or Berth no longer acts
    CHANGED = auto()  # its members have
    LIMIT = auto()  # its queue no longer lets it start
    DISPLACED = auto()  # another workload took its room
    NO_ROOM = auto()  # it lost its place in another way
    EXPIRED = auto()  # it waited until its deadline, and a new search found nothing
    STUCK = auto()  # a victim did not finish terminating
    NOT_EVICTED = auto()  # a victim's eviction was not carried out
    LAPSED = auto()  # kube-scheduler did not come to bind it
    BIND_FAILED = auto()
    FAULT = auto()  # planning its job raised an error

    @property
    def wastes_victims(self) -> bool:
        """Whether its victims went and it could not use their room, so that the next might go in vain too."""
        return self in (End.CHANGED, End.LIMIT, End.NO_ROOM, End.LAPSED, End.BIND_FAILED, End.FAULT)


class Ending(NamedTuple):
    kind: End
    reason: str = ""


@dataclass
class Reservation:
    """The record of a plan that collects room or quota."""

    since: float = inf  # when it began to collect room
    timeout: float = 0  # how long it stays on nodes where nothing ends
    progressed: set[str] = field(default_factory=set)  # the nodes where something has


@dataclass
class Eviction:
    """The record of a plan that waits for its victims."""

    victims: Collection[str] = ()  # the pods that must leave first, whoever evicted them
    proposed: Collection[str] = ()  # those of them that kube-scheduler is to evict


@dataclass
class Binds:
    """The record of a plan that is ready."""

    tentative: bool = False  # kube-scheduler chose the moment, and may yet choose another node
    latest: float = inf  # the deadline goes no further, however often its one pod is woken
    offered: set[str] = field(default_factory=set)  # pods that filter has passed
    preparing: set[str] = field(default_factory=set)  # those of them whose volumes may be in the making
    missed: set[str] = field(default_factory=set)  # pods that were not offered their node
    arrived: dict[str, None] = field(default_factory=dict)  # pods whose bind waits at the barrier


class Awaited(NamedTuple):
    """The pods that a plan waits for on one node."""

    rank: float  # of the one that will probably stay the longest
    pods: float
    until: float = 0  # when the last time limit among them ends


@dataclass(eq=False)
class Plan:
    workload: Workload
    serial: int
    _ledger: Ledger
    phase: Phase = Phase.QUOTA
    deadline: float = inf
    stalled: Ending | None = None  # how it ends, unless a new search renews it
    has_evicted: bool = False
    first_in: Collection[tuple[Term, ...]] = ()  # the affinities that it has evicted for with no company
    has_just_moved: bool = False  # from room that would not come free, and no review has passed it since
    has_begun: bool = False  # its leaders were bound on the strength of this room, so order no longer counts
    # Each is blank outside its phase.
    reservation: Reservation = field(default_factory=Reservation)
    eviction: Eviction = field(default_factory=Eviction)
    binds: Binds = field(default_factory=Binds)
    # These follow from its holds and their nodes, and are kept because a gang may have thousands.
    demand: Demand = NO_DEMAND
    awaited: dict[str, Awaited] = field(default_factory=dict)  # by node
    whole_at: int | None = None  # the revision of its job at which they were last found to be enough
    awaits_other_nodes: bool = False  # the end of a pod there leaves `awaited` as it was
    unchecked: dict[str, None] = field(default_factory=dict)  # its nodes that changed since the last review

    @property
    def key(self) -> WorkloadKey:
        return self.workload.key

    @property
    def job(self) -> Job:
        return self.workload.job

    @property
    def holds(self) -> dict[str, Hold]:
        """The ledger drops a hold whose pod or node has gone, so the plan keeps no copy."""
        return self._ledger.holds_by_plan.get(self.key, {})

    @property
    def placements(self) -> dict[str, Task]:
        return {uid: hold.task for uid, hold in self.holds.items()}

    @property
    def pods(self) -> list[str]:
        return list(self.holds) or [task.uid for task in self.workload.root.needed]

    @property
    def quota(self) -> Mapping[str, int]:
        return hold.amounts if (hold := self._ledger.quota_holds.get(self.key)) else {}

    @property
    def kind(self) -> HoldKind:
        if self.phase.collects:
            return HoldKind.RESERVATION
        if self.phase is Phase.EVICTING:
            return HoldKind.PREEMPTOR
        if self.binds.tentative:
            return HoldKind.TENTATIVE
        return HoldKind.GANG if self.workload.is_gang else HoldKind.TURN


class PlanIndex:
    """The plans, for reading."""

    def __init__(self) -> None:
        self._plans: dict[WorkloadKey, Plan] = {}
        self.waiting: dict[WorkloadKey, Plan] = {}  # those that are not ready, of which there are few
        self.revision = 0  # counts the changes to quota holds; the ledger logs those on nodes

    def __iter__(self) -> Iterator[Plan]:
        return iter(list(self._plans.values()))

    def get(self, key: object) -> Plan | None:
        return self._plans.get(cast(WorkloadKey, key))

    def of(self, job: Job, uid: str) -> Plan | None:
        """A further subgroup's plan is not that of the group's other pods."""
        is_apart = job.policies and uid in job.pending and not job.gathers(job.pending[uid])
        return self._plans.get(uid) or (None if is_apart else self.get(job.key))

    def is_live(self, plan: Plan) -> bool:
        return self._plans.get(plan.key) is plan

    def is_ready(self, key: object) -> bool:
        return (plan := self.get(key)) is not None and plan.phase is Phase.READY

    def collecting(self) -> list[Plan]:
        return [plan for plan in self.waiting.values() if plan.phase.collects]
