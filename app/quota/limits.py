"""The amounts that a queue may not pass, however much room the nodes have. Its ancestors' count too."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

from app.dra.specs import is_class_resource
from app.ledger.job import Job, JobKey
from app.ledger.queue_tree import CLUSTER
from app.ledger.records import Task
from app.model.queue import Queue
from app.placement.refusal import Reason, Refusal
from app.quota.charges import UNIT, Amounts, add, is_device, named_devices, shared_keys, spell
from app.quota.shares import share_if_all_busy
from app.quota.usage import GRANTED, Model, Status, Usage, model_of
from app.quota.used import Demand, Granted, Used


def over_quota(used: Used, queue: Queue, more: Demand, *, may_grow: bool = False) -> Refusal | None:
    """Why the queue may not take on `more`. Being over in a resource that it does not ask for is no cause.

    If the cluster `may_grow`, the limits that follow from its size do not count.
    """
    if not _has_limits(used, queue, bool(more.non_preemptible)):
        return None
    used.usage.catch_up()
    for pool in (None, *sorted(used.usage.catalog.tree.limited_pools.intersection(more.by_pool))):
        if refusal := _Limits(used, queue, pool, may_grow, more.group).refusal(more.within(pool)):
            return refusal
    return None


def idle_for(used: Used, job: Job, resource: str) -> int:
    """What the whole cluster has left for that group, beside what others use, hold and are guaranteed."""
    usage = used.usage
    usage.catch_up()
    limits = _Limits(used, usage.catalog.tree.queue(job.queue), None, False, job.key)
    idle = usage.capacity.get(resource, 0) - used.occupied(None, resource, None)
    return idle - limits.kept_idle(resource)


class Overruns(NamedTuple):
    """The limits that one more pod meets. A percentage comes to more on a larger card, and pools differ."""

    usage: Usage
    refusals: dict[tuple[Model | None, str | None], Refusal | None]
    exactly: Callable[[str], Refusal | None] | None = None  # for a charge that only placing the pod can tell

    @property
    def everywhere(self) -> Refusal | None:
        return next(iter(self.refusals.values())) if all(self.refusals.values()) else None

    def on(self, node: str) -> Refusal | None:
        state, pool = self.usage.ledger.nodes.get(node), self.usage.pool_of(node)
        model = model_of(state.offer) if state and state.offer else None
        refusals = (self.refusals.get((m, p)) for m in (None, model) for p in (None, pool))
        return next(filter(None, refusals), None) or (self.exactly(node) if self.exactly else None)


def overruns_of(
    used: Used,
    queue: Queue,
    task: Task,
    beside: Demand,
    pools: Callable[[], Sequence[str]],
    placed_on: Callable[[str], Task | None],
) -> Overruns | None:
    """`pools` are those that it could use. None if it meets no limit."""
    if not _has_limits(used, queue, task.pod.member.preemptable is False):
        return None
    usage = used.usage
    usage.catch_up()
    usable: Sequence[str | None] = (pools() if usage.catalog.tree.limited_pools else ()) or [None]
    refusals = {
        (model, pool): over_quota(used, queue, beside.plus(task, charge, pool, usage))
        for model, charge in usage.estimates(task.shape).items()
        for pool in usable
    }

    def exactly(node: str) -> Refusal | None:
        placed = placed_on(node)
        return over_quota(used, queue, beside.with_pod(placed, usage)) if placed else None

    on_mig = any(model and model.card.instances for model, _ in refusals)  # a free instance may be larger
    if on_mig or usage.dra.varies(task.shape):
        return Overruns(usage, refusals, exactly)
    return Overruns(usage, refusals) if any(refusals.values()) else None


def _has_limits(used: Used, queue: Queue, non_preemptible: bool) -> bool:
    catalog = used.usage.catalog
    tree = catalog.tree
    if tree.guaranteed or tree.limited_pools or (non_preemptible and len(catalog.queues) > 1):
        return True
    return any(each.capability for each in tree.lineage(queue.name)) or any(
        hold.amounts for hold in used.quota_holds()
    )


class _Limits:
    """In one pool, or over all."""

    def __init__(
        self, used: Used, queue: Queue, pool: str | None, may_grow: bool, own: JobKey | None = None
    ) -> None:
        """What is kept for a group does not count against its `own` pods."""
        self._used, self._queue, self._pool, self._may_grow = used, queue, pool, may_grow
        self._tree, self._capacity = used.usage.catalog.tree, used.usage.in_pool(pool).capacity
        self._occupied_by = used.occupied
        self._where = "" if pool is None else f" in pool {pool}"
        self._held: dict[str, Amounts] = {}  # by the queue against whose limits
        self._kept: dict[str, Amounts] = {}  # of the cluster's idle room, by the branch for whose groups
        alike: dict[tuple[str, str, bool], Amounts] = {}
        self._holds = [
            h for h in used.quota_holds() if h.pool == pool and not (h.keeps_room and h.group == own)
        ]
        for hold in self._holds:
            add(alike.setdefault((hold.queue, hold.up_to, hold.keeps_room), {}), hold.amounts)
        for (name, up_to, keeps_room), amounts in alike.items():
            for each in self._tree.up_to(name, up_to):
                add(self._held.setdefault(each.name, {}), amounts)
            if keeps_room:
                for branch in (CLUSTER, *self._tree.path(name)):
                    add(self._kept.setdefault(branch, {}), amounts)

    def refusal(self, more: Demand) -> Refusal | None:
        for resource, amount in more.amounts.items():
            checks = (
                self._over_capability,
                self._takes_a_guarantee,
                self._takes_a_guarantee_later,
                self._takes_what_is_held,
            )
            if refusal := next(filter(None, (check(resource, amount) for check in checks)), None):
                return refusal
        # Joining costs nothing, but the charge passes to the queue once the pods that pay have gone.
        for resource, amount in (item for charge in more.joined for item in charge.items()):
            if refusal := self._over_capability(resource, amount, by_itself=True):
                return refusal
        return None if self._may_grow else self._borrows_for_good(more)

    def _over_capability(self, resource: str, amount: int, *, by_itself: bool = False) -> Refusal | None:
        for queue in self._tree.lineage(self._queue.name):
            if (limit := queue.allotment(self._pool).capability.get(resource)) is None:
                continue
            if amount + (0 if by_itself else self._committed(queue.name, resource)) > limit * UNIT:
                most, asked = spell(resource, limit * UNIT), spell(resource, amount)
                numbers = f"{most} {resource}{self._where}, and this needs {asked}"
                return Refusal(
                    Reason.OVER_CAPABILITY,
                    f"queue {queue.name} may use {numbers}",
                    resource,
                    queue.name,
                    self._pool,
                    is_lasting=amount > limit * UNIT,
                )
        return None

    def _committed(self, branch: str, resource: str) -> int:
        total = sum(self._used.committed(name, resource, self._pool) for name in self._tree.members(branch))
        return total + self._held.get(branch, {}).get(resource, 0)

    def _takes_a_guarantee(self, resource: str, amount: int) -> Refusal | None:
        """It leaves its siblings' guarantees, level by level, until one of its own covers all that."""
        tree, pool, kept = self._tree, self._pool, 0
        path = tree.path(self._queue.name) if tree.guaranteed else ()
        for parent, branch in reversed(list(zip((CLUSTER, *path), path, strict=False))):
            own = tree.guarantee(branch, pool).get(resource, 0) * UNIT
            if own and self._occupied(branch, resource) + amount + kept <= own:
                return None
            kept += sum(
                self._idle_guarantee(other, resource)
                for other in tree.guaranteed.get(parent, ())
                if other != branch
            )
            if parent == CLUSTER and self._may_grow:
                return None
            if parent == CLUSTER:
                total = self._occupied_by(None, resource, pool) + amount + kept
                is_over = total > self._capacity.get(resource, 0) and (
                    kept or self._is_kept_by_holds(resource, branch)
                )
            else:
                limit = tree.queue(parent).allotment(pool).capability.get(resource)
                is_over = (
                    kept
                    and limit is not None
                    and self._occupied(parent, resource) + amount + kept > limit * UNIT
                )
            if is_over:
                return Refusal(Reason.GUARANTEED, resource + self._where, resource, parent, pool)
        return None

    def _takes_a_guarantee_later(self, resource: str, amount: int) -> Refusal | None:
        """A victim seems to use its queue's guarantee while it leaves, but its room is the preemptor's.

        Whoever took the idle room that is to make up for it would keep the preemptor from starting.
        """
        if not (self._tree.guaranteed and self._used.usage.cluster.used[Status.EVICTING].get(resource)):
            return None
        later = copy(self)
        later._occupied_by = self._used.occupied_later
        return later._takes_a_guarantee(resource, amount)

    def _is_kept_by_holds(self, resource: str, branch: str) -> bool:
        """Whether a sibling's guarantee is idle, if plans that still wait do not count as using it.

        Such a plan may wait for one card or device while another is idle, so room alone does not keep that.
        """
        granted = _Limits(Granted(self._used.usage), self._queue, self._pool, self._may_grow)
        siblings = (other for other in self._tree.guaranteed.get(CLUSTER, ()) if other != branch)
        return any(granted._idle_guarantee(other, resource) for other in siblings)

    def _idle_guarantee(self, branch: str, resource: str) -> int:
        if not (own := self._tree.guarantee(branch, self._pool).get(resource, 0) * UNIT):
            return 0
        for pool in (
            self._tree.limited_pools if self._pool is None else ()
        ):  # a pool keeps no more than it has
            size = self._used.usage.in_pool(pool).capacity.get(resource, 0)
            own -= max(self._tree.guarantee(branch, pool).get(resource, 0) * UNIT - size, 0)
        own = max(own, self._tree.queue(branch).allotment(self._pool).guarantee.get(resource, 0) * UNIT)
        below = sum(self._idle_guarantee(child, resource) for child in self._tree.guaranteed.get(branch, ()))
        return max(own - self._occupied(branch, resource), below)

    def _occupied(self, branch: str, resource: str) -> int:
        return sum(self._occupied_by(name, resource, self._pool) for name in self._tree.members(branch))

    def _takes_what_is_held(self, resource: str, amount: int) -> Refusal | None:
        """It leaves idle what is kept for minResources. If less than that is idle, it need not evict more."""
        if self._may_grow or resource not in self._kept.get(CLUSTER, ()):
            return None
        size = self._capacity.get(resource, 0)
        idle_now = size - self._used.usage.cluster.used.of(resource, GRANTED) - self._used.collected(resource)
        # What a borrower leaves goes back to its lender, and not to whoever evicts it.
        returned = (
            min(self._used.returned(hold.group, resource), hold.amounts.get(resource, 0))
            for hold in self._holds
            if hold.keeps_room
        )
        kept = min(self.kept_idle(resource), idle_now + sum(returned))
        if kept > 0 and self._used.occupied(None, resource, None) + amount + kept > size:
            return Refusal(Reason.QUOTA_HELD, resource, resource)
        return None

    def kept_idle(self, resource: str) -> int:
        """For other groups' minResources, and other queues' guarantees. A group uses its guarantee first."""
        path = self._tree.path(self._queue.name)
        kept = self._kept.get(CLUSTER, {}).get(resource, 0)
        for parent in (CLUSTER, *path):
            for other in self._tree.guaranteed.get(parent, ()):
                if other not in path:
                    for_its_groups = self._kept.get(other, {}).get(resource, 0)
                    kept += max(self._idle_guarantee(other, resource) - for_its_groups, 0)
        return kept

    def _borrows_for_good(self, more: Demand) -> Refusal | None:
        """What cannot be taken back must not be borrowed."""
        used, name, pool, asked = self._used, self._queue.name, self._pool, more.non_preemptible
        if not (asked and more.protected) or len(used.usage.catalog.queues) == 1:
            return None
        named = named_devices(
            self._tree.named(name), [*asked, *_used_by_its_gang(used.usage, more.protected)]
        )
        counted = [name for name in asked if name in named] if named else used.usage.dra.once_each(asked)
        for resource in sorted(counted, key=is_device, reverse=True):
            total = used.non_preemptible(name, resource, pool) + asked[resource]
            if total > share_if_all_busy(used.usage, name, pool, resource):
                return Refusal(Reason.OVER_SHARE, resource + self._where, resource, name, pool)
        return None


def _used_by_its_gang(usage: Usage, task: Task) -> set[str]:
    """A launcher belongs to a workload with devices, and so does a pod whose devices another pays for."""
    job = usage.ledger.jobs.of(task)
    used = set(filter(is_class_resource, usage.capacity)) if shared_keys(task) else set()
    used.update(*usage.dra.unpaid(task))
    if job.is_gang:
        used.update(usage.by_job.get(job.key, ()), *map(usage.least_charge, job.shapes))
    return used
