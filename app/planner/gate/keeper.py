"""Follows the gated pods, walks them when anything has changed, and has the admitted ones' gates lifted."""

from collections.abc import Iterator
from math import inf

from app.ledger.job import JobKey, job_key
from app.ledger.records import Task
from app.model.pod import GATE
from app.planner.actions.runner import SLICE, Runner
from app.planner.effects import Outcome, Ungate
from app.planner.gate.denials import Denials
from app.planner.gate.entry import gate_state
from app.planner.gate.walk import GateVerdicts, Kept, Walk
from app.planner.pod_rows import PodRows
from app.planner.search.pauses import Search
from app.planner.timers import Timers
from app.planner.view import View

_LONGEST_REST = 0.4  # freed quota waits for the rest, and then for a walk
_RETRY_AFTER = 2


class Gatekeeper:
    def __init__(self, view: View) -> None:
        self._view, self._ledger = view, view.ledger
        # Our unbound pods that have the gate, or that we let through and another gate still keeps.
        self.gated: dict[JobKey, dict[str, Task]] = {}
        self._rows = PodRows(view.ledger, gate_state)
        self._verdicts = GateVerdicts()  # the latest, for reports
        self._errors: dict[str, str] = {}  # why a pod's gate could not be lifted
        self._lifting: dict[str, None] = {}  # admitted, and not yet seen without the gate
        self._to_lift: dict[str, None] = {}
        self._again: Timers[str] = Timers()
        self._denials = Denials()
        self._runner = Runner(view, _LONGEST_REST)
        self.arrivals = self.changes = 0
        self._walked: object = None
        self._looked: object = None
        self._alarm = inf
        self._ledger.indexes.append(self)
        self._ledger.job_indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old and self.gated and old.uid in self.gated.get(key := job_key(old), ()):
            del self.gated[key][old.uid]
            if not self.gated[key]:
                del self.gated[key]
            self.arrivals += 1
        waiting = new.pod.waiting if new and new.pending else None
        is_gated = waiting and waiting.gates and (GATE in waiting.gates or waiting.admitted)
        if new and is_gated and self._ledger.jobs.is_ours(new):
            self.gated.setdefault(job_key(new), {})[new.uid] = new
            self.arrivals += 1
        if old and self._lifting and not (waiting and GATE in waiting.gates):
            for kept in (self._lifting, self._to_lift, self._errors):
                kept.pop(old.uid, None)
            self._to_lift |= dict.fromkeys(
                self._denials.ended(old.pod.namespace, old.uid, lifted=bool(waiting))
            )

    @property
    def is_walking(self) -> bool:
        return self._runner.is_running

    def next_deadline(self) -> float:
        if self.is_walking or self._to_lift:
            return -inf
        return min(self._again.next, self._denials.next_try.next, self._next_walk) if self.gated else inf

    def run(self) -> Iterator[Ungate | None]:
        """One slice of a walk, if one is due."""
        now = self._view.now
        again = (*self._again.expire(now), *self._denials.due(now))
        self._to_lift |= dict.fromkeys(uid for uid in again if uid in self._lifting)
        if self.gated and not self.is_walking and now >= self._next_walk:
            self._walked = self._stamp
            self._runner.start(self._walk())
        yield from self._runner.run(SLICE)
        while self._to_lift:
            del self._to_lift[uid := next(iter(self._to_lift))]
            yield Ungate(self._ledger.pending[uid])

    def look(self) -> Search[None]:
        """Brings the verdicts up to date, and decides nothing."""
        stamp = self._stamp
        if self.gated and (stamp != self._looked or self._view.now >= self._verdicts.changes_at):
            self._verdicts = yield from Walk(self._view, self.gated, self._lifting, self._rows).run()
            self._looked = stamp

    def verdict_on(self, task: Task) -> tuple[Kept | None, str]:
        is_admitted = task.uid in self._verdicts.admitted or task.uid in self._lifting
        return None if is_admitted else self._verdicts.kept.get(job_key(task)), self._errors.get(task.uid, "")

    def done(self, effect: Ungate, outcome: Outcome) -> None:
        """A pod whose gate stays on still counts as through, or its gang would be split."""
        if outcome.error and (uid := effect.task.uid) in self._lifting:
            self._errors[uid] = outcome.error
            if outcome.denied:
                self._denials.denied(effect.task.pod.namespace, uid, self._view.now)
            else:
                self._again.start(uid, self._view.now + _RETRY_AFTER)

    def abandon(self) -> None:
        self._lifting, self._to_lift, self._errors = {}, {}, {}
        self._denials = Denials()
        self._runner.abandon()
        self._walked = None

    @property
    def _next_walk(self) -> float:
        return max(self._alarm if self._walked == self._stamp else -inf, self._runner.rests_until)

    @property
    def _stamp(self) -> object:
        return self._view.stamp, self.arrivals

    def _walk(self) -> Search[None]:
        stamp, pending, tree = self._stamp, self._ledger.pending, self._ledger.catalog.tree
        verdicts = yield from Walk(self._view, self.gated, self._lifting, self._rows).run()
        self.changes += verdicts.kept != self._verdicts.kept
        self._verdicts, self._looked, self._alarm = verdicts, stamp, verdicts.changes_at
        if tree is not self._ledger.catalog.tree:  # a limit has changed during the walk
            return
        for uid in verdicts.admitted:
            if (task := pending.get(uid)) and task.pod.waiting and GATE in task.pod.waiting.gates:
                self._lifting[uid] = self._to_lift[uid] = None
