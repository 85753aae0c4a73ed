"""Who must wait before trying again, and why."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from app.ledger.job import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.planner.plans.timers import Timers
from app.planner.settings import Settings

_MOST_DOUBLINGS = 3
_SPARED_FOR = 30
_MOST_STUCK = 3


class Setback(NamedTuple):
    reason: str
    in_a_row: int
    denied: bool  # by the API server, so no room would help
    may_start: bool  # it only must not evict or reserve


class Backoffs:
    """Keyed by a job, or by a workload where the fault is that of its own pods."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        self.may_not_evict: Timers[str] = Timers()  # pods whose last victims have not led to a bind
        self.spared: Timers[str] = Timers()  # victims whose eviction the API server refused
        self._waiting: Timers[Hashable] = Timers()
        self._remembered: Timers[Hashable] = Timers()
        self._setbacks: dict[Hashable, Setback] = {}
        self._got_stuck: dict[
            Hashable, Counter[JobKey]
        ] = {}  # by preemptor: how often victims of each job did
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if self._setbacks and old and not new and old.pod.member.group:
            job = self._ledger.jobs.by_key.get(old.pod.member.group)
            if not (job and (job.pending or job.placed)):  # a new gang of that name starts afresh
                self._setbacks.pop(old.pod.member.group, None)
                self._waiting.cancel(old.pod.member.group)
        if self._got_stuck and old and old.pending and not (new and new.pending):
            self._got_stuck.pop(old.uid, None)
            if not ((job := self._ledger.jobs.by_key.get(job_key(old))) and job.pending):
                self._got_stuck.pop(job_key(old), None)

    def victims_got_stuck(self, preemptor: Hashable, victims: Iterable[Task]) -> None:
        self._got_stuck.setdefault(preemptor, Counter()).update(dict.fromkeys(map(job_key, victims), 1))

    def hopeless_victims(self, preemptor: Hashable) -> set[JobKey]:
        """Jobs whose pods keep getting stuck. Each would be replaced, and the next evicted in vain."""
        return {job for job, times in self._got_stuck.get(preemptor, {}).items() if times >= _MOST_STUCK}

    def back_off(
        self,
        key: Hashable,
        reason: str,
        now: float,
        *,
        denied: bool = False,
        may_start: bool = False,
        grace: int = 0,
    ) -> None:
        """Each setback in a row doubles the wait. The first `grace` of them cost none."""
        if key in self._waiting:
            return
        in_a_row = self._setbacks[key].in_a_row + 1 if key in self._setbacks else 1
        self._setbacks[key] = Setback(reason, in_a_row, denied, may_start)
        if in_a_row > grace:
            doublings = min(in_a_row - grace - 1, _MOST_DOUBLINGS)
            self._waiting.start(key, now + self._settings.backoff * 2**doublings)
        longest = self._settings.backoff * 2**_MOST_DOUBLINGS
        self._remembered.start(key, now + longest + self._settings.eviction_backoff)

    def spare(self, uid: str, now: float) -> None:
        self.spared.start(uid, now + _SPARED_FOR)

    def succeeded(self, *keys: Hashable) -> None:
        for key in keys:
            if key not in self._waiting:
                self._setbacks.pop(key, None)

    def current(self, *keys: Hashable) -> Setback | None:
        return next((self._setbacks[key] for key in keys if key in self._waiting), None)

    def keeps_from_free_room(self, *keys: Hashable) -> bool:
        return any(key in self._waiting and not self._setbacks[key].may_start for key in keys)

    def last(self, *keys: Hashable) -> Setback | None:
        return self.current(*keys) or next(filter(None, map(self._setbacks.get, keys)), None)

    def expire(self, now: float) -> bool:
        """Whether somebody may try again."""
        ended = [timers.expire(now) for timers in (self._waiting, self.may_not_evict, self.spared)]
        forgotten = [self._setbacks.pop(key, None) for key in self._remembered.expire(now)]
        return any(ended) or any(forgotten)

    def next_deadline(self) -> float:
        return min(self._waiting.next, self._remembered.next, self.may_not_evict.next, self.spared.next)
