"""Whether a job may start pods at all: its group and queue exist, and the queue lets it in."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

from cachetools import LRUCache

from app.ledger.holds import HoldKind, QuotaHold
from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.duration import spell_duration
from app.model.membership import GroupKey
from app.model.queue import Queue
from app.placement.refusal import Reason, Refusal
from app.quota.charges import UNIT, Amounts, add, scaled
from app.quota.usage import Usage

_MOST_QUEUES = 8192  # those that are deleted must not stay for ever


class Ahead(NamedTuple):
    """What goes first to groups that have not started either."""

    amounts: Mapping[str, int]
    groups: int


NOBODY = Ahead({}, 0)


class _Running(NamedTuple):
    stamp: tuple[int, ...]
    groups: int
    promised: dict[int, Amounts]  # by priority: minResources that they have yet to take, and what others hold


def is_running(job: Job) -> bool:
    return bool(job.placed) or job.has_room


def _is_bound(job: Job) -> bool:
    return bool(job.placed)


def _stays(job: Job) -> bool:
    return any(task.pod.is_service for task in job.placed.values())


def _has_bound_member(job: Job) -> bool:
    """The gate also counts a pod as placed that it has only let through."""
    return any(task.node for task in job.placed.values())


def _first_bound(job: Job) -> Task | None:
    """The member that started the group, if it is still there. It alone records the group's minResources."""
    records = ((task, task.pod.member.bound_as) for task in job.placed.values())
    return next((task for task, record in records if record and record.min_resources), None)


class Admission:
    def __init__(self, ledger: Ledger, usage: Usage, late_members_timeout: float) -> None:
        self._ledger, self._usage, self._timeout = ledger, usage, late_members_timeout
        self._running: LRUCache[object, _Running] = LRUCache(_MOST_QUEUES)
        self.now = -inf
        self.expiries = 0  # counts the times at which some group's `deadline` has passed

    @property
    def stamp(self) -> tuple[int, ...]:
        """Differs whenever what some group has yet to take may have changed."""
        ledger = self._ledger
        return ledger.changes.position, ledger.jobs.revision, ledger.catalog.revision, self.expiries

    def forbidden(self, job: Job) -> Refusal | None:
        """What no pod's end will mend."""
        if job.minimum is not None and not (job.group and job.group.problem):
            for level, required in job.topology if job.is_group and job.has_topology else ():
                if required and (problem := self._ledger.levels.of(level).problem):
                    return Refusal(Reason.NO_DOMAIN, problem)
        if (refusal := self.closed_to(job)) or job.placed:
            return refusal
        refusal = self.beyond_reach(job, {})
        return refusal and (self.cluster_too_small(job) or refusal)

    def closed_to(self, job: Job) -> Refusal | None:
        """What no new node will mend either."""
        if job.key in self._ledger.jobs.set_aside:
            return Refusal(Reason.SET_ASIDE)
        if job.minimum is None:
            why = self._ledger.native_groups.why_unknown(job.key) if isinstance(job.key, GroupKey) else ""
            return Refusal(Reason.NO_NATIVE_GROUP, why) if why else Refusal(Reason.NO_GROUP, job.name)
        if job.group and job.group.problem:
            return Refusal(Reason.BAD_OWNER if job.is_inferred else Reason.BAD_GROUP, job.group.problem)
        if not (lineage := self._ledger.catalog.tree.lineage(job.named_queue)):
            return Refusal(Reason.NO_QUEUE, job.named_queue)
        if job.is_barred:
            return self._why_barred(job)
        for queue in lineage:
            if queue.problem:
                whose = "" if queue is lineage[0] else f"its ancestor {queue.name}: "
                return Refusal(Reason.BAD_QUEUE, whose + queue.problem)
            if queue.closed:
                return Refusal(Reason.QUEUE_CLOSED, queue.name)
            if queue.most_groups == 0 and job.is_group and not job.placed:
                return Refusal(Reason.GROUP_CAP, queue.name, queue=queue.name)
        return None

    def _why_barred(self, job: Job) -> Refusal:
        catalog, namespace, named = self._ledger.catalog, job.key.namespace, job.named_queue
        if excluding := catalog.tree.excluding(named, namespace):
            return Refusal(Reason.QUEUE_FORBIDDEN, excluding.name)
        if not catalog.may_use(catalog.tree, namespace, named):
            return Refusal(Reason.QUEUE_FORBIDDEN, f"{named}, since it is confined to queue {job.queue}")
        longest = catalog.tree.inherited(named).max_time_limit
        if longest and job.longest_limit > longest:
            asked, allowed = spell_duration(job.longest_limit), spell_duration(longest)
            return Refusal(Reason.OVER_MAX_TIME_LIMIT, f"{asked}, and queue {named} allows {allowed}")
        most = catalog.tree.inherited(named).max_priority
        return Refusal(Reason.OVER_MAX_PRIORITY, f"{job.highest_priority}, and queue {named} allows {most}")

    def must_wait(self, job: Job, holds: Sequence[QuotaHold]) -> Refusal | None:
        """For a group that has not started: podGroupNumber and minResources, beside what is held of them."""
        if not job.is_group or is_running(job):
            return self.refusal_at_bind(job)
        for queue in self._limiting(job):
            amounts, groups = Amounts(), 0
            for hold in (
                hold for hold in holds if queue in self._ledger.catalog.tree.up_to(hold.queue, hold.up_to)
            ):
                group = self._ledger.jobs.by_key.get(hold.group) if hold.group else None
                if group is None or not (group is job or is_running(group)):
                    add(amounts, (group and self.minimum_of(group)) or hold.amounts)
                    groups += group is not None
            if refusal := self._beside(job, queue, is_running, Ahead(amounts, groups)):
                return refusal
        return None

    def must_wait_beside(self, job: Job, ahead: Ahead, *, may_grow: bool = False) -> Refusal | None:
        """If the cluster `may_grow`, only the limits that are written in its queues count."""
        limiting = () if is_running(job) else self._limiting(job)
        refusals = (self._beside(job, queue, is_running, ahead, may_grow=may_grow) for queue in limiting)
        return next(filter(None, refusals), None)

    def with_group(self, ahead: Ahead, job: Job) -> Ahead:
        return Ahead(add(dict(ahead.amounts), self.minimum_of(job)), ahead.groups + (not job.pending))

    def cluster_too_small(self, job: Job) -> Refusal | None:
        """For its minResources, though its queue's capabilities would allow them."""
        if job.placed or not (minimum := self.minimum_of(job)):
            return None
        lineage = self._ledger.catalog.tree.lineage(job.queue)
        if any(self._lacks_minimum(job, queue, {}, may_grow=True) for queue in lineage):
            return None
        lacking = (name for name, amount in minimum.items() if amount > self._usage.capacity.get(name, 0))
        return next((Refusal(Reason.CLUSTER_TOO_SMALL, name) for name in lacking), None)

    def outgrows_cluster(self, job: Job) -> bool:
        """Whether only further nodes could let the group start, to judge by totals alone."""
        if self.cluster_too_small(job):
            return True
        if job.placed or not (job.is_forming and job.pending):
            return False
        usage, asked = self._usage, Amounts()
        usage.catch_up()
        charges = {usage.least_charge(shape) for shape in job.shapes}
        for shape, pods in job.shapes.items():
            add(asked, usage.least_charge(shape), pods)
        spare = max(len(job.pending) - job.missing, 0)
        return any(
            amount - spare * max(charge.get(name, 0) for charge in charges) > usage.capacity[name]
            for name, amount in asked.items()
            if name in usage.capacity and not usage.unsummable[name]
        )

    def refusal_at_bind(self, job: Job) -> Refusal | None:
        """The same limits by bound pods alone, which may have changed since the group was given its holds."""
        limiting = self._limiting(job) if job.is_group and not job.placed else ()
        return next(filter(None, (self._beside(job, queue, _is_bound, NOBODY) for queue in limiting)), None)

    def has_limits(self, job: Job) -> bool:
        """Whether anything but room could hold it up, and could be collected for it."""
        lineage = self._ledger.catalog.tree.lineage(job.queue)
        is_kept = any(task.pod.member.preemptable is False for task in islice(job.pending.values(), 1))
        return is_kept or any(
            queue.capability or queue.pools or queue.most_groups is not None for queue in lineage
        )

    def running_groups(self, queue: str, counts: Callable[[Job], bool] = is_running) -> int:
        return sum(self._running_in(name, counts).groups for name in self._ledger.catalog.tree.members(queue))

    def is_capped_by_services(self, job: Job) -> bool:
        """Whether groups that never end fill a podGroupNumber. Nobody is evicted for that limit."""
        if job.placed or not job.is_group:
            return False
        return any(
            queue.most_groups is not None and self.running_groups(queue.name, _stays) >= queue.most_groups
            for queue in self._ledger.catalog.tree.lineage(job.queue)
        )

    def minimum_of(self, job: Job) -> Amounts:
        """Leaves out what minResources states in other units than queues count in."""
        if not (job.group and job.group.min_resources):
            return {}
        self._usage.catch_up()
        wanted = scaled(job.group.min_resources)
        return {name: n for name, n in wanted.items() if n and not self._usage.unsummable[name]}

    def yet_to_take(self, job: Job) -> Amounts:
        """Of its minResources, until its deadline. Raising them after the start gains nothing."""
        if job.finished or not (minimum := self.minimum_of(job)):
            return {}
        has = self._usage.by_job.get(job.key, {}) if job.placed else {}
        if any(n > has.get(name, 0) for name, n in minimum.items()) and _has_bound_member(job):
            record = (first := _first_bound(job)) and first.pod.member.bound_as
            if not record or self.deadline(job) <= self.now:
                return {}
            at_start = scaled(dict(record.min_resources))
            minimum = {name: min(n, at_start.get(name, 0)) for name, n in minimum.items()}
        return {name: n for name, n in add(minimum, has, -1).items() if n > 0}

    def deadline(self, job: Job) -> float:
        """By when the rest of a group must have come. Its clock starts when the API server shows a bind."""
        first = _first_bound(job)
        return first.pod.started + self._timeout if first and first.pod.waiting is None else inf

    def beyond_reach(self, job: Job, taken: Mapping[str, int]) -> Refusal | None:
        """Whether its minResources cannot be had beside what its queue has `taken` for good."""
        lineage = self._ledger.catalog.tree.lineage(job.queue) if self.minimum_of(job) else ()
        return next(filter(None, (self._lacks_minimum(job, queue, taken) for queue in lineage)), None)

    def _limiting(self, job: Job) -> list[Queue]:
        lineage, has_minimum = self._ledger.catalog.tree.lineage(job.queue), bool(self.minimum_of(job))
        return [
            q
            for q in lineage
            if q.most_groups is not None or (has_minimum and (q.capability or q is lineage[0]))
        ]

    def _lacks_minimum(
        self, job: Job, queue: Queue, taken: Mapping[str, int], *, may_grow: bool = False
    ) -> Refusal | None:
        for name, amount in self.minimum_of(job).items():
            if amount + taken.get(name, 0) > self._most(queue, name, may_grow or queue.name != job.queue):
                return Refusal(Reason.MIN_RESOURCES, name, queue=queue.name)
        return None

    def _most(self, queue: Queue, resource: str, may_grow: bool) -> float:
        """That the queue could ever have."""
        most, usage = queue.capability.get(resource, inf) * UNIT, self._usage
        if may_grow:
            return most
        size: float = usage.capacity.get(resource, 0)
        lineage = self._ledger.catalog.tree.lineage(queue.name)
        for pool in self._ledger.catalog.tree.limited_pools:
            allowed = min(each.allotment(pool).capability.get(resource, inf) for each in lineage) * UNIT
            size -= max(usage.in_pool(pool).capacity.get(resource, 0) - allowed, 0)
        return min(most, size)

    def _beside(
        self, job: Job, queue: Queue, counts: Callable[[Job], bool], ahead: Ahead, *, may_grow: bool = False
    ) -> Refusal | None:
        taken, groups = dict(ahead.amounts), ahead.groups
        for name in self._ledger.catalog.tree.members(queue.name):
            running, tiers = self._running_in(name, counts), self._usage.account(name, None).tiers
            groups += running.groups
            for priority, amounts in (
                *((p, tier.amounts) for p, tier in tiers.items()),
                *running.promised.items(),
            ):
                if priority >= job.priority or name != job.queue:  # the others can be preempted
                    add(taken, amounts)
        if queue.most_groups is not None and groups >= queue.most_groups:
            return Refusal(Reason.GROUP_CAP, queue.name, queue=queue.name)
        return self._lacks_minimum(job, queue, taken, may_grow=may_grow)

    def _running_in(self, queue: str, counts: Callable[[Job], bool]) -> _Running:
        ledger, key = self._ledger, (queue, counts)
        self._usage.catch_up()
        stamp = (
            ledger.changes.position,
            ledger.jobs.revisions[queue],
            ledger.catalog.revision,
            self.expiries,
        )
        if key not in self._running or self._running[key].stamp != stamp:
            running = list(filter(counts, ledger.jobs.groups.get(queue, {}).values()))
            promised: dict[int, Amounts] = {}
            for job in running:
                add(promised.setdefault(job.priority, {}), self.yet_to_take(job))
            for hold in ledger.holds.values() if counts is is_running else ():
                job = ledger.jobs.of(hold.task)
                if job.queue == queue and hold.kind is not HoldKind.RESERVATION and not self.minimum_of(job):
                    add(promised.setdefault(job.priority, {}), self._usage.charge(hold.task))
            self._running[key] = _Running(stamp, len(running), promised)
        return self._running[key]
