from dataclasses import dataclass
from enum import StrEnum

from app.ledger.records import Task


class HoldKind(StrEnum):
    TENTATIVE = "tentative"  # we named this node, and expect the bind
    TURN = "turn"  # room is short, and this pod is next


@dataclass(slots=True)
class Hold:
    """A claim for a pod that is not bound yet. Holds are the only thing that a restart loses."""

    task: Task  # with the node and cards that are held
    kind: HoldKind
    deadline: float
