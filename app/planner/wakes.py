"""kube-scheduler leaves a refused pod alone for five minutes, unless the pod changes. So we change it.

On a large cluster the same patch nominates the pod's node, which spares the scheduler a look at all others.
"""

from collections.abc import Iterator
from itertools import islice

from app.ledger.holds import HoldKind
from app.ledger.records import Task
from app.placement.refusal import SIGNATURE
from app.planner.context import Context
from app.planner.effects import Outcome, Wake
from app.planner.plans import Phase
from app.planner.timers import Timers

_MOST_IN_FLIGHT = 32
_RETRY_AFTER = 1


class Wakes:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger
        self.may_nominate = context.settings.nominate
        self.in_flight: set[str] = set()
        self.again: Timers[str] = Timers()
        self._due: dict[str, bool] = {}  # by UID: whether the scheduler is to try the pod again
        self._outdated: dict[str, int] = {}  # the version that we patched; the next patch needs a newer one
        self._nominated: dict[str, str] = {}  # by us
        self._unheard: set[str] = set()  # woken, but the scheduler may have ignored it
        self._jolting: set[str] = set()
        context.ledger.indexes.append(self)

    @property
    def nominates(self) -> bool:
        return self.may_nominate and len(self._ledger.nodes) >= self._context.settings.nominate_from

    @property
    def is_due(self) -> bool:
        context = self._context
        queued = context.plans.granted or context.feedback.to_ask or any(map(self._can_patch, self._due))
        return bool(queued) and len(self.in_flight) < _MOST_IN_FLIGHT

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and new.pending and (waiting := new.pod.waiting):
            if waiting.nominated_by_us and self._ledger.jobs.is_ours(new):
                self._nominated[new.uid] = waiting.nominated
            else:
                self._nominated.pop(new.uid, None)
            if (
                old
                and old.pod.waiting
                and old.pod.waiting.refusal != waiting.refusal
                and self._held_for(new.uid)
            ):
                self.wake(new.uid)  # the refusal was on its way while we planned
        elif old and not old.node:
            for by_uid in (self._due, self._outdated, self._nominated):
                by_uid.pop(old.uid, None)
            self.offered(old.uid)

    def wake(self, uid: str) -> None:
        task = self._ledger.pending.get(uid)
        if task and task.pod.waiting and task.pod.waiting.refusal is not None:
            self._due[uid] = True

    def nominate(self, uid: str) -> None:
        self._due.setdefault(uid, False)

    def offered(self, uid: str) -> None:
        """The scheduler is trying the pod right now."""
        self._context.plans.granted.pop(uid, None)
        self._due.pop(uid, None)
        self._unheard.discard(uid)
        self._jolting.discard(uid)
        self.again.cancel(uid)

    def is_patching(self, uid: str) -> bool:
        return uid in self.in_flight or uid in self._due

    def wake_later(self, uid: str) -> None:
        self.again.start(uid, self._context.now + _RETRY_AFTER)

    def effects(self) -> Iterator[Wake]:
        self._collect()
        for uid in list(islice(filter(self._can_patch, self._due), _MOST_IN_FLIGHT - len(self.in_flight))):
            if uid in self._due and (wake := self._patch(self._ledger.pending[uid], self._due.pop(uid))):
                self.in_flight.add(uid)
                self._outdated[uid] = wake.task.pod.version
                yield wake

    def done(self, wake: Wake, outcome: Outcome) -> None:
        uid = wake.task.uid
        self.in_flight.discard(uid)
        if not outcome.error or uid not in self._ledger.pending:
            return
        if outcome.denied and wake.nominate is not None:
            self.may_nominate = False
            self._outdated.pop(uid, None)
        else:  # mostly a conflict, and then the pod's next version ends this wait
            self.wake_later(uid)
        self._due[uid] = wake.retry or self._due.get(uid, False)

    def _collect(self) -> None:
        context = self._context
        for queued in (context.plans.granted, context.feedback.to_ask):
            for uid in queued:
                self.wake(uid)
            queued.clear()
        for uid in self.again.expire(context.now):
            self._outdated.pop(uid, None)
            if self._held_for(uid):
                self.wake(uid)
                if uid in self._unheard and self.may_nominate:
                    self._jolting.add(uid)
        for uid, node in self._nominated.items() if self.may_nominate else ():
            if self._node_for(uid) != node:  # a stale nomination keeps other pods off the node
                self.nominate(uid)

    def _can_patch(self, uid: str) -> bool:
        task = self._ledger.pending.get(uid)
        return task is not None and uid not in self.in_flight and self._outdated.get(uid) != task.pod.version

    def _patch(self, task: Task, retry: bool) -> Wake | None:
        context, uid, waiting = self._context, task.uid, task.pod.waiting
        assert waiting
        node, ours = self._node_for(uid), self._nominated.get(uid, "")
        theirs = waiting.nominated and not ours
        nominate = node if self.nominates and not task.shape.rules.has_preferences else ""
        if uid in self._jolting and not theirs:
            # A pod that only the scheduler's own checks refused is deaf to a patch. It is tried again when a
            # nomination is taken away, so we make one and then clear it.
            nominate = "" if ours else node
            if nominate:
                self._due[uid] = True
            else:
                self._jolting.discard(uid)
        elif retry and node and SIGNATURE not in (waiting.refusal or "") and uid not in self._unheard:
            self._unheard.add(uid)
            self.wake_later(uid)
        if (
            retry
            and (plan := context.plans.of(self._ledger.jobs.of(task), uid))
            and plan.phase is Phase.READY
        ):
            context.plans.expect(plan, task, context.now, offered=False)
        if theirs or nominate == ours or not self.may_nominate:
            return Wake(task, True) if retry else None
        return Wake(task, retry, nominate)

    def _node_for(self, uid: str) -> str:
        hold = self._ledger.holds.get(uid)
        return hold.task.node if hold and not hold.kind.waits else ""

    def _held_for(self, uid: str) -> bool:
        hold = self._ledger.holds.get(uid)
        return hold is not None and hold.kind in (HoldKind.TURN, HoldKind.GANG)
