"""Gives freed room to the pods that wait for it, in order, as holds."""

from collections.abc import Collection

from app.ledger.holds import Hold, HoldKind
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.policy.placer import Placer
from app.policy.refusal import waits_for_room
from app.policy.settings import PolicySettings


class Planner:
    def __init__(self, ledger: Ledger, placer: Placer, settings: PolicySettings) -> None:
        self._ledger = ledger
        self._placer = placer
        self._settings = settings
        self._parked: dict[str, Task] = {}
        self._backoff_until: dict[str, float] = {}
        self._avoid: dict[str, tuple[float, set[str]]] = {}
        self._planned_at = -1
        self.to_wake: dict[str, None] = {}  # pod UIDs, in order
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old:
            self._parked.pop(old.uid, None)
        waiting = (
            new and new.pending and new.pod.scheduler in self._settings.scheduler_names and new.pod.waiting
        )
        if new and waiting and waits_for_room(waiting.refusal):
            self._parked[new.uid] = new
            self._planned_at = -1

    def plan_if_due(self, now: float) -> None:
        ledger = self._ledger
        if self._planned_at == ledger.openings:
            return
        self._planned_at = ledger.openings
        for task in sorted(self._parked.values(), key=lambda t: (-t.pod.priority, t.pod.created, t.pod.key)):
            if task.uid in ledger.holds or task.uid in self._backoff_until:
                continue
            passing = self._placer.verdicts.sheet(task.shape).passing
            if task.uid in self._avoid:
                passing = passing - self._avoid[task.uid][1]
            if passing and (placed := self._placer.best(task, passing)):
                ledger.hold(Hold(placed, HoldKind.TURN, now + self._settings.backoff))
                self.to_wake[task.uid] = None

    def start_clock(self, uid: str, now: float) -> None:
        """The pod was woken or offered, so from now on it is the scheduler that we wait for."""
        self.to_wake.pop(uid, None)
        if hold := self._ledger.holds.get(uid):
            hold.deadline = now + self._settings.turn_timeout

    def not_offered(self, task: Task, nodes: Collection[str], now: float) -> None:
        """The scheduler knows something about these nodes that we do not."""
        self._ledger.release(task.uid)
        _, avoided = self._avoid.get(task.uid, (0, set()))
        self._avoid[task.uid] = (now + self._settings.turn_timeout, avoided.union(nodes))

    def expire(self, now: float) -> None:
        for uid, hold in list(self._ledger.holds.items()):
            if hold.deadline <= now:
                self._ledger.release(uid)
                if hold.kind is not HoldKind.TENTATIVE:
                    self._backoff_until[uid] = now + self._settings.backoff
        before = len(self._backoff_until) + len(self._avoid)
        self._backoff_until = {uid: until for uid, until in self._backoff_until.items() if until > now}
        self._avoid = {uid: entry for uid, entry in self._avoid.items() if entry[0] > now}
        if len(self._backoff_until) + len(self._avoid) < before:
            self._planned_at = -1
        self._ledger.mark_stuck(now, self._settings.handover_timeout)
