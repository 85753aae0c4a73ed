"""What each queue's pending pods ask for, in all and in each pool that they could use."""

from collections import Counter
from typing import NamedTuple

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.pod_sets import WHOLE_GANG
from app.ledger.records import Shape
from app.model.queue import Queue
from app.model.topology import Level
from app.quota.admission import Admission
from app.quota.charges import Amounts, add, capacity_of
from app.quota.pools import Pools
from app.quota.usage import CLAIMED, Usage


class Startable(NamedTuple):
    by_pool: dict[str, Amounts]
    confined: dict[str, Amounts]  # the part that could use no other pool


class Waiting:
    def __init__(self, ledger: Ledger, usage: Usage, admission: Admission, pools: Pools) -> None:
        self._ledger, self._usage, self._admission, self._pools = ledger, usage, admission, pools
        self._startable: dict[str, tuple[object, Startable]] = {}
        self._all: dict[str, tuple[object, Amounts]] = {}
        self._largest: tuple[object, dict[Level, Amounts]] = (None, {})

    def in_all(self, queue: str) -> Amounts:
        jobs = self._ledger.jobs
        if queue not in jobs.lines:
            self._all.pop(queue, None)
            return {}
        self._usage.catch_up()
        stamp = (jobs.revisions[queue], self._ledger.offers.position)
        if queue not in self._all or self._all[queue][0] != stamp:
            self._all[queue] = (stamp, self._total(jobs.lines[queue].shapes))
        return self._all[queue][1]

    def is_short(self) -> bool:
        """Whether there is less room than the pending pods ask for, in the cluster or in some pool."""
        usage, wanted = self._usage, dict[str | None, Amounts]()
        for queue in self._ledger.jobs.lines:
            add(wanted.setdefault(None, {}), self.in_all(queue))
            for pool, amounts in self.startable(queue).confined.items() if len(usage.pool_names) > 1 else ():
                add(wanted.setdefault(pool, {}), amounts)
        return any(
            name in sums.capacity and amount + sums.cluster.used.of(name, CLAIMED) > sums.capacity[name]
            for sums, amounts in ((usage.in_pool(pool), amounts) for pool, amounts in wanted.items())
            for name, amount in amounts.items()
        )

    def startable(self, queue: str) -> Startable:
        """Pods that room would not start must not take a share from other queues."""
        ledger = self._ledger
        if queue not in ledger.jobs.lines or queue not in ledger.catalog.queues:
            self._startable.pop(queue, None)
            return Startable({}, {})
        self._usage.catch_up()
        # Whether a group's minResources could ever fit depends on the capacity.
        capacity = tuple(self._usage.capacity.values()) if ledger.jobs.groups.get(queue) else ()
        capped = [self._has_its_groups(each) for each in ledger.catalog.tree.lineage(queue)[1:]]
        revisions = (ledger.jobs.revisions[queue], ledger.offers.position, ledger.levels.revision, capped)
        if self._startable.get(queue, (None,))[0] != (stamp := (revisions, ledger.catalog.tree, capacity)):
            found = Startable({}, {})
            for shape, count in self._startable_shapes(queue).items():
                pools, charge = self._pools.for_shape(shape, queue), self._usage.wanted(shape)
                for pool in pools:
                    add(found.by_pool.setdefault(pool, {}), charge, count)
                if len(pools) == 1:
                    add(found.confined.setdefault(pools[0], {}), charge, count)
            self._startable[queue] = (stamp, found)
        return self._startable[queue][1]

    def _startable_shapes(self, queue: str) -> Counter[Shape]:
        ledger, admission = self._ledger, self._admission
        line, lineage = ledger.jobs.lines[queue], ledger.catalog.tree.lineage(queue)
        if any(each.closed or each.problem for each in lineage):
            return Counter()
        shapes, groups = line.shapes.copy(), ledger.jobs.groups.get(queue, {})
        capped = bool(groups) and any(self._has_its_groups(each) for each in lineage)
        for job in (line.jobs if groups else line.barred).values():
            hopeless = job.is_forming and (len(job.pending) < job.missing or self._outgrows_its_level(job))
            if hopeless or admission.forbidden(job) or (capped and job.is_group and not job.placed):
                shapes.subtract(job.shapes)
        return +shapes

    def _has_its_groups(self, queue: Queue) -> bool:
        if queue.most_groups is None:
            return False
        groups = (
            self._ledger.jobs.groups.get(name, {}) for name in self._ledger.catalog.tree.members(queue.name)
        )
        return sum(bool(job.placed) for jobs in groups for job in jobs.values()) >= queue.most_groups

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
        if self._largest[0] != (stamp := (ledger.offers.position, ledger.levels.revision)):
            self._largest = stamp, {}
        if level not in self._largest[1]:
            most = self._largest[1][level] = {}
            for nodes in ledger.levels.of(level).domains.values():
                total: Amounts = {}
                for name in nodes:
                    add(total, capacity_of(ledger.nodes[name].empty.offer))
                most |= {name: amount for name, amount in total.items() if amount > most.get(name, 0)}
        return self._largest[1][level]

    def _total(self, counts: Counter[Shape]) -> Amounts:
        total: Amounts = {}
        for shape, count in counts.items():
            add(total, self._usage.wanted(shape), count)
        return total
