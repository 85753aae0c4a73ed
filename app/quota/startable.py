"""Which waiting jobs would start if there were room."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from app.ledger.job import Job, JobKey
from app.ledger.ledger import Ledger
from app.ledger.pod_sets import WHOLE_GANG
from app.ledger.records import Shape
from app.model.membership import GroupKey
from app.model.queue import Queue
from app.model.topology import Level
from app.quota.admission import Admission
from app.quota.charges import Amounts, add, capacity_of
from app.quota.usage import Usage

_MOST_LEVELS = 256  # any pod can name a new one


class Entry(NamedTuple):
    """One job's pending pods."""

    queue: str
    shapes: Mapping[Shape, int]
    is_startable: bool


class WaitingJobs:
    def __init__(self, ledger: Ledger, usage: Usage, admission: Admission) -> None:
        self._ledger, self._usage, self._admission = ledger, usage, admission
        self._entries: dict[JobKey, Entry] = {}
        self._needing_nodes: dict[JobKey, None] = {}  # groups with a topology or minResources
        self._position: int | None = None
        self._tree: object = None
        self._nodes_at: object = None
        self._capping: list[Queue] = []  # that have a podGroupNumber
        self._capped: set[str] = set()  # and have reached it
        self._largest: LRUCache[tuple[Level, int, int], Amounts] = LRUCache(_MOST_LEVELS)

    def changes(self) -> Iterator[tuple[Entry, int]]:
        """Since the last call: the entries that no longer hold with -1, and the new ones with 1."""
        jobs, changed = self._ledger.jobs, self._changed()
        self._position = None  # should one job raise, the next call looks at all
        for key in changed:
            job = jobs.by_key.get(key)
            new = (
                Entry(job.queue, job.shapes.copy(), self._is_startable(job)) if job and job.pending else None
            )
            self._needing_nodes.pop(key, None)
            if old := self._entries.pop(key, None):
                yield old, -1
            if job and new:
                self._entries[key] = new
                if job.is_group and (job.has_topology or (job.group and job.group.min_resources)):
                    self._needing_nodes[key] = None
                yield new, 1
        self._position = jobs.changes.position

    def _changed(self) -> Iterable[JobKey]:
        ledger, tree = self._ledger, self._ledger.catalog.tree
        logged = ledger.jobs.changes.since(self._position) if self._tree is tree else None
        if self._tree is not tree:
            self._tree = tree
            self._capping = [q for q in ledger.catalog.queues.values() if q.most_groups is not None]
        if self._capping and (logged is None or any(isinstance(key, GroupKey) for key in logged)):
            before, self._capped = self._capped, {q.name for q in self._capping if self._has_its_groups(q)}
            logged = logged if before == self._capped else None
        if logged is None:
            logged = [*self._entries, *(key for line in ledger.jobs.lines.values() for key in line.jobs)]
        changed = dict.fromkeys(logged)
        # Whether a group's minResources could ever fit depends on the capacity.
        nodes = (ledger.offers.position, ledger.levels.revision)
        if self._nodes_at != (nodes, capacity := tuple(self._usage.capacity.values())):
            self._nodes_at = nodes, capacity
            changed |= self._needing_nodes
        return changed

    def _is_startable(self, job: Job) -> bool:
        if job.is_forming and (len(job.pending) < job.missing or self._outgrows_its_level(job)):
            return False
        lineage = self._ledger.catalog.tree.lineage(job.queue) if self._capping else ()
        is_capped = job.is_group and not job.placed and any(each.name in self._capped for each in lineage)
        return not (is_capped or self._admission.forbidden(job))

    def _has_its_groups(self, queue: Queue) -> bool:
        members = self._ledger.catalog.tree.members(queue.name)
        groups = (job for name in members for job in self._ledger.jobs.groups.get(name, {}).values())
        return sum(bool(job.placed) for job in groups) >= (queue.most_groups or 0)

    def _outgrows_its_level(self, job: Job) -> bool:
        levels = (
            [wish.level for wish in job.topology_of(WHOLE_GANG) if wish.required] if job.has_topology else []
        )
        charges = [self._usage.least_charge(shape) for shape in job.shapes] if levels else []
        return any(
            job.missing * min(charge.get(name, 0) for charge in charges) > amount
            for level in levels
            for name, amount in self._largest_domain(level).items()
        )

    def _largest_domain(self, level: Level) -> Amounts:
        """Of each resource, the most that any domain has."""
        ledger = self._ledger
        if (key := (level, ledger.offers.position, ledger.levels.revision)) not in self._largest:
            most = self._largest[key] = {}
            for nodes in ledger.levels.of(level).domains.values():
                total: Amounts = {}
                for name in nodes:
                    add(total, capacity_of(ledger.nodes[name].empty.offer))
                most |= {name: amount for name, amount in total.items() if amount > most.get(name, 0)}
        return self._largest[key]
