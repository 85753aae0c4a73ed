"""The latest forecast for all waiting pods, and when it must be made anew."""

import gc
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import inf

from app.ledger.job import job_key
from app.ledger.records import Task
from app.model.pod_rules import NO_POD_RULES
from app.model.scalars import YEAR_9999
from app.placement.refusal import Reason
from app.planner.dead_ends import never_fits
from app.planner.forecast.batches import in_batches
from app.planner.forecast.capture import Capture
from app.planner.forecast.estimate import Doubt, Wait, estimate
from app.planner.forecast.outcomes import Outcomes, Start
from app.planner.forecast.waiting import NEVER_FITS, Entry, Gated, Waiting, other_gate, until_gone
from app.planner.refusals import refusal_everywhere
from app.planner.search.pauses import Search
from app.planner.view import View

Forecast = Start | str  # or why there is none

_LEAST_REST, _LONGEST_REST, _OLDEST = 10, 50, 60  # seconds
_SECONDS_A_STEP = 12e-6  # roughly; this package reads no clock
_REST = 20  # times as long as the last one took
_WORTH_A_REST = 0.5  # seconds. A cheaper forecast is made anew whenever anything has changed
_LONG_ROW = 24
_MODELLED = (Reason.OVER_CAPABILITY, Reason.GROUP_CAP, Reason.GANG_WAITING, Reason.RESERVED)
_LARGE = 20_000  # pods


@dataclass
class _Row:
    """Like pods of one queue."""

    last: Wait
    length: int = 0
    joined: int = 0  # since the forecast was made


@dataclass
class _Made:
    at: float = -inf
    stamp: object = None
    waits: dict[str, Wait | str] = field(default_factory=dict)  # by UID
    rows: dict[Hashable, _Row] = field(default_factory=dict)
    steps: int = 0

    @property
    def rest(self) -> float:
        return min(self.steps * _SECONDS_A_STEP * _REST, _LONGEST_REST)


class Forecasts:
    def __init__(self, view: View, gated: Gated) -> None:
        self._view, self._ledger, self._gated = view, view.ledger, gated
        self._made = _Made()
        self._making: Search[None] | None = None
        self.outcomes = Outcomes(view)

    @property
    def is_due(self) -> bool:
        """For the server's loop."""
        age = self._view.now - self._made.at
        is_stale = age >= (_LONGEST_REST if self._made.stamp == self._stamp else _LEAST_REST)
        return bool(self._making) or (is_stale and self.has_rested and self._has_kept_waiting)

    @property
    def has_rested(self) -> bool:
        """Whether a new forecast would keep them all to a small part of a core."""
        return self._made.rest < _WORTH_A_REST or self._view.now - self._made.at >= self._made.rest

    def renew(self) -> Search[None]:
        """Callers that come while one is being made help to finish that."""
        self._making = self._making or self._renew()
        # With `yield from`, a caller that gives up would end it for the others too.
        for _ in self._making:
            yield

    def look(self) -> Search[None]:
        """Before `at_hand`. On a large cluster it is content with what the server's own loop has made."""
        if self._is_needed and self._is_outdated:
            yield from self.renew()

    def at_hand(self, task: Task) -> Forecast | None:
        """None if it would take a new forecast."""
        made, now = self._made, self._view.now
        if why := self._why_not_in_line(task):
            return why
        is_known = now - made.at <= _OLDEST and self._include(task)
        return _from(made.at, made.waits[task.uid], now) if is_known else None

    def of(self, task: Task) -> Search[Forecast]:
        """For a pod of Berth's that waits."""
        if why := self._why_not_in_line(task):
            return why
        for _ in range(2 if self._making else 1):  # one that is under way may have begun before the pod came
            if self._is_outdated or not self._include(task):
                yield from self.renew()
        return _from(self._made.at, self._made.waits.get(task.uid, "it no longer waits"), self._view.now)

    def if_posted(self, tasks: Sequence[Task]) -> Search[Forecast]:
        """For the first of these pods, if they were made now."""
        made = yield from self._make(tasks)
        return _from(made.at, made.waits.get(tasks[0].uid, "it would not be in line"), made.at)

    def after_leaving(self, victims: Sequence[Task]) -> Forecast:
        return _from(self._view.now, until_gone(self._view, victims), self._view.now)

    @property
    def _is_needed(self) -> bool:
        return bool(self._ledger.jobs.lines or self._gated)

    @property
    def _has_kept_waiting(self) -> bool:
        """A burst that the scheduler has yet to try may well fit, and a forecast would only slow it down."""
        waits = (task.pod.waiting for task in self._ledger.pending.values())
        return self._is_needed and (bool(self._gated) or any(w and w.refusal is not None for w in waits))

    @property
    def _stamp(self) -> object:
        return self._view.stamp, len(self._ledger.pending)

    @property
    def _is_outdated(self) -> bool:
        age = self._view.now - self._made.at
        if self._made.rest < _WORTH_A_REST:
            return age > 1 or self._made.stamp != self._stamp
        return age > _OLDEST

    def _why_not_in_line(self, task: Task) -> str:
        jobs = self._ledger.jobs
        if not jobs.is_ours(task):
            return "it waits for another scheduler"
        return "its job is set aside" if job_key(task) in jobs.set_aside else other_gate(task)

    def _include(self, task: Task) -> bool:
        """Jobs come in bursts. One that has joined a long row of like ones simply comes after those."""
        made = self._made
        if task.uid in made.waits:
            return True
        row = made.rows.get(self._likeness(task))
        if row is None or row.length < _LONG_ROW or row.joined >= row.length // 4:
            return False
        if (
            task.pod.rules is not NO_POD_RULES
            or task.pod.member.group
            or not self._view.feedback.is_unschedulable(task)
        ):
            return False
        row.joined += 1
        longer = 1 + row.joined / row.length
        made.waits[task.uid] = wait = Wait(row.last.expected * longer, row.last.latest * longer)
        self.outcomes.note(task.uid, made.at, wait)
        return True

    def _likeness(self, task: Task) -> Hashable:
        jobs = self._ledger.jobs
        queue = jobs.queue_of(task)
        is_by_limit = self._ledger.catalog.tree.inherited(queue).shortest_first
        limit = jobs.limit_of(task) if is_by_limit or self._ledger.windows.by_node else 0
        return queue, task.pod.namespace, task.pod.priority, task.shape, limit

    def _renew(self) -> Search[None]:
        try:
            self._made = made = yield from self._make(())
        finally:
            self._making = None
        for batch in in_batches(list(made.waits.items())):
            for uid, wait in batch:
                if isinstance(wait, Wait):
                    self.outcomes.note(uid, made.at, wait)
            yield

    def _make(self, posted: Sequence[Task]) -> Search[_Made]:
        """A scene has no cycles, but a garbage collection that walked a large one would stall the verbs."""
        is_large = gc.isenabled() and len(self._ledger.tasks) > _LARGE
        if is_large:
            gc.disable()
        try:
            return (yield from self._play(posted))
        finally:
            if is_large:
                gc.enable()

    def _play(self, posted: Sequence[Task]) -> Search[_Made]:
        view = self._view
        while not view.usage.catch_up(16):
            yield
        made, waiting = _Made(view.now, self._stamp), Waiting(view, posted)
        yield from waiting.gather(self._gated)
        made.waits, entries = waiting.known, waiting.entries
        asked = next((at for at, entry in enumerate(entries) if entry.is_asked_about), None)
        if entries and (asked is not None or not posted):
            capture = Capture(view, entries)
            scene = yield from capture.scene()
            waits, steps = yield from estimate(scene, None if waiting.after else asked)
            made.steps = steps + len(scene.tenants) + len(scene.nodes) + 4 * len(entries)
            for at, (entry, wait) in enumerate(zip(entries, waits, strict=True)):
                self._file(made, entry, Doubt.TOO_VARIED if at in capture.unjudged else wait)
                yield
            yield from capture.discard()
        for uid, member in waiting.after.items():
            own, gang = made.waits[uid], made.waits[member]
            if isinstance(own, Wait):
                made.waits[uid] = Wait(*map(max, own, gang)) if isinstance(gang, Wait) else gang
        return made

    def _file(self, made: _Made, entry: Entry, wait: Wait | Doubt) -> None:
        told = wait if isinstance(wait, Wait) else self._in_words(wait, entry)
        for task in entry.tasks:
            made.waits[task.uid] = told
        if isinstance(wait, Wait) and not entry.job.is_group:
            row = made.rows.setdefault(self._likeness(entry.tasks[0]), _Row(wait))
            row.last, row.length = wait, row.length + 1

    def _in_words(self, doubt: Doubt, entry: Entry) -> str:
        """The model shows only that a workload never starts. The planner may know a better reason."""
        view, task = self._view, entry.tasks[0]
        if doubt is not Doubt.NEVER:
            return str(doubt.value)
        if never_fits(view, entry.job):
            return NEVER_FITS
        refusal = refusal_everywhere(view, task) if view.placer.fits_now(task.shape) else None
        return refusal.text if refusal and refusal.reason not in _MODELLED else Doubt.NEVER.value


def _from(made_at: float, wait: Wait | str, now: float) -> Forecast:
    if isinstance(wait, str):
        return wait
    return Start(*(min(max(made_at + each, now), YEAR_9999) for each in wait))
