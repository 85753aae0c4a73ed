"""The one table of what must wait before it is tried again, and until when."""

from collections.abc import Hashable
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.planner.settings import Settings
from app.planner.timers import Timers

_MOST_DOUBLINGS = 3
_SHORT_SEARCH = 300  # pauses; a search that takes no more is repeated whenever anything has changed
_REST_PER_PAUSE, _LONGEST_REST = 0.004, 60


class Retry(Enum):
    """What is put off. Each comment begins with whose wait it is."""

    START = auto()  # a job or pod that was given room and did not get bound: taking free room
    DENIED = auto()  # the same, after the API server has denied its Binding
    PLAN = auto()  # a job whose plan ended without a start: reserving and evicting
    FAULT = auto()  # a job whose planning raised an error: being looked at
    EVICT = auto()  # a workload whose victims went in vain: evicting
    STUCK = auto()  # a workload: evicting from a job whose pods keep getting stuck
    TAKE_BACK = auto()  # an evicted job: reclaiming from the workload that it was evicted for
    VICTIM = auto()  # a pod whose eviction the API server refused: being evicted
    SHIELD = auto()  # a search that time alone will give a further victim: nothing, it only ends
    SEARCH = auto()  # a search that failed at some cost: being repeated


class _Schedule(NamedTuple):
    seconds: float
    doubles: bool = False  # with each setback in a row
    free: int = 0  # so many setbacks in a row cost no wait


class Backoff(NamedTuple):
    kind: Retry
    reason: str
    until: float
    in_a_row: int = 1


_Key = tuple[Retry, Hashable, Hashable]  # the kind, whose wait it is, and what it is about


class Retries:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self._schedules = {
            Retry.START: _Schedule(settings.backoff, doubles=True),
            Retry.DENIED: _Schedule(settings.backoff, doubles=True),
            Retry.PLAN: _Schedule(settings.backoff, doubles=True),
            Retry.FAULT: _Schedule(settings.backoff, doubles=True),
            Retry.EVICT: _Schedule(settings.eviction_backoff),
            Retry.STUCK: _Schedule(inf, free=2),
            Retry.TAKE_BACK: _Schedule(3600),
            Retry.VICTIM: _Schedule(30),
        }
        self._memory = settings.backoff * 2**_MOST_DOUBLINGS + settings.eviction_backoff
        self._table: dict[Hashable, dict[_Key, Backoff]] = {}  # by whose wait it is
        self._running: Timers[_Key] = Timers()
        self._forgetting: Timers[_Key] = Timers()  # until then, a further setback is one in a row
        self._tree: object = None
        self.revision = 0  # counts the waits that have ended, and so may let a search find more
        self.rested = 0  # the same for those that only put a search off
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        """A workload that no longer waits starts afresh, and so does a new gang of the same name."""
        if not (self._table and old) or (new and new.pending):
            return
        if old.pending:
            self.cancel(old.uid, Retry.START, Retry.DENIED, Retry.EVICT, Retry.STUCK)
        if group := old.pod.member.group:
            job = self._ledger.jobs.by_key.get(group)
            if not (job and job.pending):
                self.cancel(group, Retry.EVICT, Retry.STUCK)
            if not (job and (job.pending or job.placed)):
                self.cancel(group, Retry.START, Retry.DENIED, Retry.PLAN)

    # Writing.

    def back_off(
        self,
        kind: Retry,
        whose: Hashable,
        now: float,
        reason: str = "",
        *,
        about: Hashable = None,
        free: int = 0,
    ) -> None:
        """Notes one more setback, unless the wait for the last one still runs."""
        key, schedule = (kind, whose, about), self._schedules[kind]
        if key in self._running:
            return
        last = self._table.get(whose, {}).get(key)
        in_a_row = last.in_a_row + 1 if last else 1
        paid = in_a_row - max(free, schedule.free)
        seconds = (
            schedule.seconds * 2 ** min(paid - 1, _MOST_DOUBLINGS) if schedule.doubles else schedule.seconds
        )
        self._start(key, Backoff(kind, reason, now + seconds if paid > 0 else -inf, in_a_row))
        if schedule.doubles:
            self._forgetting.start(key, now + self._memory)

    def rest(self, search: Hashable, pauses: int, now: float) -> None:
        """Work is counted in pauses rather than timed, so that the same history gives the same decisions."""
        if pauses > _SHORT_SEARCH:
            until = now + min(pauses * _REST_PER_PAUSE, _LONGEST_REST)
            self._start((Retry.SEARCH, search, None), Backoff(Retry.SEARCH, "", until))

    def retry_at(self, search: Hashable, until: float) -> None:
        if until < inf:
            self._start((Retry.SHIELD, search, None), Backoff(Retry.SHIELD, "", until))

    def succeeded(self, whose: Hashable) -> None:
        """The next setback is the first again. A wait that another of the job's pods has caused goes on."""
        for key in [key for key in self._table.get(whose, ()) if key not in self._running]:
            self._drop(key)

    def cancel(self, whose: Hashable, *kinds: Retry) -> None:
        for key in [key for key in self._table.get(whose, ()) if key[0] in kinds]:
            self._drop(key)

    def expire(self, now: float) -> None:
        for key in self._running.expire(now):
            kind = key[0]
            if key not in self._forgetting:
                self._drop(key)
            if kind is Retry.SEARCH or kind is Retry.PLAN:
                self.rested += 1
            else:
                self.revision += 1
            if kind is Retry.START or kind is Retry.DENIED:
                self._ledger.openings += 1
        for key in self._forgetting.expire(now):
            self._drop(key)

    def follow_quotas(self) -> None:
        """Under new quotas, a victim may rightly take its room back."""
        if self._tree is not self._ledger.catalog.tree:
            self._tree = self._ledger.catalog.tree
            for whose in list(self._table):
                self.cancel(whose, Retry.TAKE_BACK)

    # Reading.

    def current(self, kinds: tuple[Retry, ...], *whose: Hashable) -> Backoff | None:
        """The first such wait that runs."""
        for owner in whose:
            for key, backoff in self._table.get(owner, {}).items():
                if key[0] in kinds and key in self._running:
                    return backoff
        return None

    def last(self, kinds: tuple[Retry, ...], *whose: Hashable) -> Backoff | None:
        """The first of these kinds whose wait runs, or else the latest such setback that is remembered."""
        entries = (entry for owner in whose for entry in self._table.get(owner, {}).items())
        known = {key: backoff for key, backoff in entries if key[0] in kinds}
        if running := [key for key in known if key in self._running]:
            return known[min(running, key=lambda key: kinds.index(key[0]))]
        return max(known.values(), key=lambda backoff: backoff.until, default=None)

    def about(self, kind: Retry, whose: Hashable) -> frozenset[Hashable]:
        """What its running waits of that kind are about."""
        return frozenset(
            key[2] for key in self._table.get(whose, ()) if key[0] is kind and key in self._running
        )

    def knows(self, whose: Hashable) -> bool:
        return whose in self._table

    @property
    def next_deadline(self) -> float:
        return self._running.next

    def _start(self, key: _Key, backoff: Backoff) -> None:
        self._table.setdefault(key[1], {})[key] = backoff
        if backoff.until > -inf:
            self._running.start(key, backoff.until)

    def _drop(self, key: _Key) -> None:
        self._running.cancel(key)
        self._forgetting.cancel(key)
        entries = self._table[key[1]]
        del entries[key]
        if not entries:
            del self._table[key[1]]


NO_FREE_ROOM = (Retry.START, Retry.DENIED)
NO_NEW_PLAN = (Retry.DENIED, Retry.START, Retry.PLAN)
