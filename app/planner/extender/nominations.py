"""What each pod's `status.nominatedNodeName` should say.

kube-scheduler offers a nominated pod that node alone, which on a large cluster spares it most of its work.
It also keeps the pod's room there from others, so a nomination must not outlast its hold.
"""

from collections.abc import Iterator

from app.ledger.holds import HoldKind
from app.ledger.records import Task
from app.placement.refusal import SIGNATURE
from app.planner.context import Context

_ASK_AGAIN_AFTER = 20  # whether the API server takes our nominations


class Nominations:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger
        self._forbidden_until = 0.0
        self._ours: dict[str, str] = {}
        self._theirs: dict[str, str] = {}  # made by kube-scheduler's own preemption
        self._adopted: set[str] = set()  # those of theirs that a plan of ours stood behind
        self._jolts: dict[str, bool] = {}  # whether it has yet to be carried out
        context.ledger.indexes.append(self)

    @property
    def is_on(self) -> bool:
        """Whether pods are nominated to save the scheduler time."""
        settings = self._context.settings
        return settings.nominate and self._is_permitted and len(self._ledger.nodes) >= settings.nominate_from

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old and old.pod.waiting and old.pod.waiting.nominated:
            self._ours.pop(old.uid, None)
            self._theirs.pop(old.uid, None)
        waiting = new.pod.waiting if new and new.pending and self._ledger.jobs.is_ours(new) else None
        if new and waiting and waiting.nominated:
            (self._ours if waiting.nominated_by_us else self._theirs)[new.uid] = waiting.nominated
        elif old:
            self._adopted.discard(old.uid)

    def forbidden(self) -> None:
        self._forbidden_until = self._context.now + _ASK_AGAIN_AFTER
        self._jolts.clear()

    def outdated(self) -> Iterator[str]:
        if self._is_permitted:
            yield from [uid for uid, node in self._ours.items() if self._free_place(uid) != node]
            yield from list(filter(self._is_superseded, self._theirs))

    def change_for(self, task: Task) -> str | None:
        """A node, or nothing to clear the nomination. None leaves it as it is."""
        uid, node = task.uid, self._free_place(task.uid)
        if not self._is_permitted or (uid in self._theirs and not self._is_superseded(uid)):
            return None
        present = self._ours.get(uid) or self._theirs.get(uid, "")
        if self._jolts.get(uid):
            wanted = "" if present else node
            self._jolts[uid] = bool(wanted)
        else:
            wanted = node if self.is_on and not task.shape.rules.has_preferences else ""
        return None if wanted == present else wanted

    # A pod that only the scheduler's own checks refused is deaf to a patch, and if it asks for a resource
    # that nodes do not advertise, also to a node's new GPUs. It is tried again when a nomination is taken
    # away. So we jolt it: we make one, and clear it.

    def may_go_unheard(self, task: Task) -> bool:
        offer = self._ledger.nodes[self._free_place(task.uid)].empty.offer
        unadvertised = any(name not in offer.node.allocatable for name in task.shape.request)
        refusal = (task.pod.waiting and task.pod.waiting.refusal) or ""
        return unadvertised and SIGNATURE not in refusal and task.uid not in self._jolts

    def unheard(self, uid: str) -> None:
        if self.may_go_unheard(self._ledger.pending[uid]):
            self._jolts[uid] = self._is_permitted

    def is_jolting(self, uid: str) -> bool:
        return self._jolts.get(uid, False)

    def offered(self, uid: str) -> None:
        self._jolts.pop(uid, None)

    @property
    def _is_permitted(self) -> bool:
        return self._context.now >= self._forbidden_until

    def _free_place(self, uid: str) -> str:
        hold = self._ledger.holds.get(uid)
        return hold.task.node if hold and not hold.kind.waits else ""

    def _is_superseded(self, uid: str) -> bool:
        """The scheduler would wait there for ever, and keep others waiting, when its plan has moved on."""
        ledger, node, hold = self._ledger, self._theirs[uid], self._ledger.holds.get(uid)
        if hold and hold.task.node == node and hold.kind is not HoldKind.RESERVATION:
            self._adopted.add(uid)
            return False
        known = uid in self._adopted or self._context.feedback.has_preempted(uid)
        return known or any(ledger.tasks[stuck].node == node for stuck in ledger.stuck)
