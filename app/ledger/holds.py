from dataclasses import dataclass
from enum import StrEnum

from app.ledger.records import Task


class HoldKind(StrEnum):
    TENTATIVE = "tentative"  # we named this node, and expect the bind
    TURN = "turn"  # room is short, and this pod is next
    GANG = "gang"  # the whole gang fits, and its binds are on their way
    PREEMPTOR = "preemptor"  # victims are leaving
    RESERVATION = "reservation"  # a large job has waited too long, and freed room collects for it

    @property
    def is_pledge(self) -> bool:
        """Held before the room is free. Until it is, the node counts as overfull."""
        return self in (HoldKind.PREEMPTOR, HoldKind.RESERVATION)


@dataclass(slots=True)
class Hold:
    """A claim for a pod that is not bound yet. Holds are the only thing that a restart loses."""

    task: Task  # with the node and cards that are held
    kind: HoldKind
    deadline: float
    arrived: bool = False  # its bind waits at the gang's barrier
