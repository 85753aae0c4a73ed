"""What we have learned from kube-scheduler about each waiting pod, and whom we must wake."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from app.ledger.holds import HoldKind
from app.ledger.jobs import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.placement.refusal import lacks_resources, names_unjudged_rule, waits_for_room
from app.policy.settings import PolicySettings

_LONGEST_BACKOFF = 8  # times the first


@dataclass(slots=True)
class _Avoided:
    until: float = 0
    nodes: set[str] = field(default_factory=set)


class Pauses:
    """Keys that are left alone until some time."""

    def __init__(self) -> None:
        self._until: dict[Hashable, float] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._until

    def start(self, key: Hashable, until: float) -> None:
        self._until[key] = max(until, self._until.get(key, 0))

    def cancel(self, key: Hashable) -> None:
        self._until.pop(key, None)

    def expire(self, now: float) -> list[Hashable]:
        ended = [key for key, until in self._until.items() if until <= now]
        for key in ended:
            del self._until[key]
        return ended


class Attempts:
    def __init__(self, ledger: Ledger, settings: PolicySettings) -> None:
        self._ledger, self._settings = ledger, settings
        self.to_wake: dict[str, None] = {}  # UIDs, in order
        self.nominated: dict[str, Task] = {}
        self.refused: set[JobKey] = set()  # waiting jobs of which some pod was refused
        self.backoff = Pauses()  # by job
        self._lapses: dict[Hashable, int] = {}
        self._avoided: dict[str, _Avoided] = {}
        self._outdated: set[str] = set()  # the pod has reached filter since its condition was written
        self._preempting: set[str] = set()
        self._offers: dict[str, frozenset[str]] = {}
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        waiting = new.pod.waiting if new and new.pending else None
        if new and waiting:
            if waiting.refusal is not None:
                self.refused.add(job_key(new))
            if waiting.nominated and self._ledger.jobs.is_ours(new):
                self.nominated[new.uid] = new
            else:
                self.nominated.pop(new.uid, None)
            if old and old.pod.waiting and old.pod.waiting.refusal != waiting.refusal:
                self._refused_anew(new)
        elif old and not old.node:
            for by_uid in (self.to_wake, self.nominated, self._avoided, self._offers):
                by_uid.pop(old.uid, None)
            self._outdated.discard(old.uid)
            self._preempting.discard(old.uid)
            if self.refused or self._lapses:
                job = self._ledger.jobs.by_key.get(key := job_key(old))
                if not (job and job.pending):
                    self.refused.discard(key)
                if new or not job:
                    self._lapses.pop(key, None)

    def is_parked(self, task: Task) -> bool:
        """It was refused for room, or by us, and the scheduler may not try it again unless it is woken."""
        waiting = task.pod.waiting
        return bool(waiting and (waits_for_room(waiting.refusal) or task.uid in self._preempting))

    def is_blocked(self, task: Task) -> bool:
        """The scheduler refuses it for something that room will not mend."""
        refusal = task.pod.waiting and task.pod.waiting.refusal
        return bool(refusal) and task.uid not in self._outdated and not self.is_parked(task)

    def wake(self, task: Task) -> None:
        if task.pod.waiting and task.pod.waiting.refusal is not None:
            self.to_wake[task.uid] = None

    def start_clock(self, uid: str, now: float) -> None:
        """The pod was woken or offered, so from now on it is the scheduler that we wait for."""
        self.to_wake.pop(uid, None)
        if (hold := self._ledger.holds.get(uid)) and hold.kind is HoldKind.TURN:
            hold.deadline = now + self._settings.turn_timeout

    def offered(self, task: Task, names: Collection[str]) -> None:
        if self.is_blocked(task):
            self._outdated.add(task.uid)
            self._ledger.jobs.touch(task)
        if (avoided := self._avoided.get(task.uid)) and not avoided.nodes.isdisjoint(names):
            avoided.nodes.difference_update(names)
            self._ledger.jobs.touch(task)
        if task.shape.rules.unjudged:
            self._offers[task.uid] = frozenset(names)

    def last_offer(self, task: Task) -> frozenset[str] | None:
        """Known only for pods with rules that we cannot judge."""
        return self._offers.get(task.uid)

    def lacks_resources(self, task: Task) -> bool:
        return lacks_resources(task.pod.waiting.refusal if task.pod.waiting else None)

    def known_usable(self, task: Task) -> frozenset[str] | None:
        """Where those rules hold. None if we cannot tell, because the scheduler also left out full nodes."""
        if not self.lacks_resources(task):
            return self._offers.get(task.uid)
        # It checks no volume on a full node, so a conflict on some other node may well hold there too.
        conflict = task.shape.rules.unjudged and names_unjudged_rule(
            task.pod.waiting and task.pod.waiting.refusal
        )
        return self._offers.get(task.uid, frozenset()) if conflict else None

    def preempting(self, task: Task) -> None:
        self._preempting.add(task.uid)
        self.refused.add(job_key(task))
        self._ledger.jobs.touch(task)

    def avoid(self, task: Task, nodes: Collection[str], now: float) -> None:
        """The scheduler knows something about these nodes that we do not."""
        avoided = self._avoided.setdefault(task.uid, _Avoided())
        avoided.until = now + self._settings.turn_timeout
        avoided.nodes.update(nodes)

    def avoided(self, task: Task) -> Collection[str]:
        return avoided.nodes if (avoided := self._avoided.get(task.uid)) else ()

    def lapsed(self, task: Task, now: float) -> None:
        """Each lapse in a row doubles the job's back-off."""
        self._outdated.discard(task.uid)
        if (key := job_key(task)) not in self.backoff:
            self._lapses[key] = times = min(2 * self._lapses.get(key, 0) or 1, _LONGEST_BACKOFF)
            self.backoff.start(key, now + self._settings.backoff * times)

    def expire(self, now: float) -> bool:
        """Whether some pod may now be planned that could not be before."""
        ended = [uid for uid, avoided in self._avoided.items() if avoided.until <= now]
        for uid in ended:
            del self._avoided[uid]
        return bool(self.backoff.expire(now) or ended)

    def _refused_anew(self, task: Task) -> None:
        self._outdated.discard(task.uid)
        hold = self._ledger.holds.get(task.uid)
        if hold and hold.kind in (HoldKind.TURN, HoldKind.GANG):
            self.wake(task)  # the refusal was on its way while we planned
