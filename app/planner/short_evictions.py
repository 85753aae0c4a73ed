"""How often in a row each gang has been evicted for being short, so that this comes to an end.

A gang goes by its name here, since its job may restart under a new run. Each bind writes the count on the
pod, where a Berth that starts later finds it.
"""

from collections.abc import Hashable

from cachetools import LRUCache

from app.ledger.job import Job

MOST_IN_A_ROW = 3
CALM = 3600  # a gang that has been whole for so long starts afresh, and so does a name that nobody has used

_MOST_GANGS = 10_000


class ShortEvictions:
    def __init__(self) -> None:
        self._counts: LRUCache[Hashable, int] = LRUCache(_MOST_GANGS)
        self._last_seen: dict[Hashable, float] = {}

    def of(self, job: Job) -> int:
        if (count := self._counts.get(_name(job))) is not None:
            return count
        record = next((task.pod.member.bound_as for task in job.placed.values()), None)
        return record.short_evictions if record else 0

    def set(self, job: Job, count: int) -> None:
        self._counts[_name(job)] = count

    def follow(self, gangs: list[Job], now: float) -> None:
        """`gangs` are all that have pods. Their counts are kept, for when those pods are replaced."""
        for job in filter(self.of, gangs):
            self.set(job, self.of(job))
        present = set(map(_name, gangs)) if self._counts else set()
        self._last_seen = {
            name: now if name in present else self._last_seen.get(name, now) for name in self._counts
        }
        for name in [name for name, at in self._last_seen.items() if now >= at + CALM]:
            del self._counts[name]


def _name(job: Job) -> Hashable:
    return job.key[:3]
