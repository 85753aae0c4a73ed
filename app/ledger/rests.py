"""A node rests after its kubelet has failed a pod's devices.

The node's status tells of a dead plugin or card up to 10 s late. Until then every pod that is bound
there fails, and so frees its room for the next. Like a hold, a rest does not survive a restart.
"""

from dataclasses import dataclass
from math import inf

from app.ledger.node_state import NodeState
from app.ledger.records import Task

FIRST_REST = 15
LONGEST_REST = 240


def calls_for_rest(state: NodeState, failed: Task, *, is_ours: bool) -> bool:
    """Whether the fault is probably the node's, for a pod whose devices its kubelet could not get."""
    inventory = state.offer and state.offer.inventory
    if not (inventory and failed.shape.wish.resources) or state.rests_after:
        return False
    # A sound plugin, too, fails a pod for which there is no room.
    offered, idle = state.empty.idle, state.claimed.idle
    if any(idle[name] < 0 for name in failed.shape.request if name in offered):
        return False
    # A sharing one also fails a pod that is being deleted, or that Berth did not give its cards.
    is_servable = is_ours and bool(failed.cards) and not failed.pod.terminating
    return inventory.kubelet_picks or is_servable


@dataclass(slots=True)
class _Rest:
    seconds: float
    until: float | None = None  # None until somebody tells the time


class Rests:
    """A node that fails again soon after a rest gets one twice as long."""

    def __init__(self) -> None:
        self._current: dict[str, _Rest] = {}
        self._recent: dict[str, _Rest] = {}

    def begin(self, node: str) -> None:
        last = self._recent.pop(node, None)
        self._current[node] = _Rest(min(2 * last.seconds, LONGEST_REST) if last else FIRST_REST)

    def cancel(self, node: str) -> None:
        self._current.pop(node, None)
        self._recent.pop(node, None)

    def expire(self, now: float) -> list[str]:
        """The nodes whose rest has just ended."""
        for node, rest in list(self._recent.items()):
            if rest.until is not None and now >= rest.until + LONGEST_REST:
                del self._recent[node]
        ended = []
        for node, rest in list(self._current.items()):
            if rest.until is None:
                rest.until = now + rest.seconds
            elif now >= rest.until:
                self._recent[node] = self._current.pop(node)
                ended.append(node)
        return ended

    @property
    def next_end(self) -> float:
        return min((rest.until for rest in self._current.values() if rest.until is not None), default=inf)
