"""What is kept for pods that are not bound yet. Holds are the only thing that a restart loses."""

from collections.abc import Hashable, Mapping
from enum import StrEnum
from typing import NamedTuple

from app.ledger.records import Task
from app.model.membership import GroupKey


class HoldKind(StrEnum):
    TENTATIVE = "tentative"  # we named this node, and expect the bind
    TURN = "turn"  # room is short, and this pod is next
    GANG = "gang"  # the whole gang fits, and its binds are on their way
    PREEMPTOR = "preemptor"  # victims are leaving
    RESERVATION = "reservation"  # a large job has waited too long, and freed room collects for it
    REPLACEMENT = "replacement"  # for the pod that a controller is about to make in this one's place

    @property
    def waits(self) -> bool:
        """Held before the room is free. Until it is, the node counts as overfull."""
        return self is HoldKind.PREEMPTOR or self is HoldKind.RESERVATION


class Hold(NamedTuple):
    task: Task  # with the node and cards that are held
    kind: HoldKind
    plan: Hashable  # the key of the plan that it belongs to
    # The pod has evicted for a place that its affinity allows only while no pod of its kind runs anywhere.
    is_first: bool = False

    @property
    def guards_its_rules(self) -> bool:
        """It keeps out the pods that would break its spread or affinity, which a bound pod does not."""
        return self.is_first or bool(self.task.pod.rules.spread)


class QuotaHold(NamedTuple):
    """Part of a queue's limits, beyond what the plan's holds on nodes come to."""

    queue: str
    amounts: Mapping[str, int]  # in the units of `quota.charges`
    group: GroupKey | None  # a group that has not started also keeps its place under podGroupNumber
    up_to: str = ""  # the highest queue whose limits it counts against; empty for all its ancestors
    pool: str | None = None
    keeps_room: bool = False  # it is for a group's minResources, and no other queue may take that much either
