"""Room in one domain for the pods that a plain Job is about to make, beside the first of their set."""

from collections.abc import Collection
from typing import NamedTuple

from app.ledger.holds import Hold, HoldKind
from app.ledger.job import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.pod_sets import SetKey
from app.ledger.records import Task
from app.planner.search.unmade import widest_set
from app.planner.timers import Timers

_FOR_THE_NEXT_POD = 15  # a Job that was refused a pod tries again after a pause that doubles


class DomainKey(NamedTuple):
    """In place of a plan's."""

    job: JobKey
    pod_set: SetKey | None


def domain_key(task: Task) -> DomainKey:
    return DomainKey(job_key(task), widest_set(task))


class KeptDomains:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.until: Timers[DomainKey] = Timers()
        self.first: dict[DomainKey, Task] = {}  # the pod that has chosen each

    def follow(self) -> None:
        """Before room is given out."""
        for key, first in list(self.first.items()):
            outline, holds = self._ledger.owners.job_of(first.pod), self._ledger.holds_by_plan.get(key)
            is_awaited = outline and holds and not outline.is_suspended and len(holds) < outline.at_once
            if not (is_awaited and key in self.until):
                self.release(key)

    def keep(self, first: Task, fellows: Collection[Task], now: float) -> None:
        self.first[key := domain_key(first)] = first
        self.until.start(key, now + _FOR_THE_NEXT_POD)
        for task in fellows:
            self._ledger.hold(Hold(task, HoldKind.REPLACEMENT, key))

    def holds(self, key: DomainKey) -> list[Hold]:
        return list(self._ledger.holds_by_plan.get(key, {}).values())

    def give_away(self, hold: Hold, to: Task, now: float) -> None:
        """A large Job takes long to make, but each pod comes soon after the last."""
        self._ledger.release(hold.task.uid, opens=not to.takes_the_same_as(hold.task))
        self.until.start(key := domain_key(to), now + _FOR_THE_NEXT_POD)
        if key not in self._ledger.holds_by_plan:
            self.release(key)

    def release(self, key: DomainKey) -> None:
        for hold in self.holds(key):
            self._ledger.release(hold.task.uid)
        self.first.pop(key, None)
        self.until.cancel(key)

    def release_all(self) -> None:
        for key in list(self.first):
            self.release(key)
