"""The one order. Free room, reservations, the slow round and the gate all serve jobs by their standing."""

from collections.abc import Collection
from itertools import pairwise
from math import inf
from typing import NamedTuple

from app.ledger.job import Job, JobKey
from app.ledger.queue_tree import CLUSTER
from app.planner.policy.filling import awaits_nodes, whole_job
from app.planner.policy.shortest_first import handicap
from app.planner.view import View
from app.quota.charges import is_device, named_devices
from app.quota.shares import fullness

QueueRank = tuple[float, ...]

_BROKEN, _BEGUN, _NEW = range(3)
_LEAST_HEAD_START = 2  # creation times are in whole seconds


class JobRank(NamedTuple):
    """A job's place within its queue. The least goes first."""

    progress: int  # pods that run already may idle, or never end, until the rest have started
    priority: int  # negated
    past_use: float  # of its namespace, only in a queue with usageHalfLife
    run_time: float  # only in a queue with yieldAfter
    share: float
    waiting_since: float  # later for a long job, in a queue with shortestFirst
    serial: int


class Standing(NamedTuple):
    """A job's place among all. It depends on no rival and on no plan that waits, so there can be no cycle."""

    is_whole: bool  # else it is a gang that has lost a member, which goes before all queues
    queue: QueueRank
    job: JobRank


class Order:
    """It keeps each queue's rank until `reconsider` is called."""

    def __init__(self, view: View) -> None:
        self.view, self._tree = view, view.ledger.catalog.tree
        self._shares = view.shares.fair_shares()  # giving out room changes no share
        self._queues: dict[str, QueueRank] = {}
        self._branches: dict[str, QueueRank] = {}
        self._past_use: dict[tuple[str, str], float] = {}  # by queue and namespace
        self._first_to_grow: dict[str, JobKey | None] = {}  # by queue

    def standing(self, queue: str, rank: JobRank) -> Standing:
        return Standing(rank.progress != _BROKEN, self.of_queue(queue), rank)

    def of_job(self, job: Job) -> JobRank:
        view, progress, run_time = self.view, _NEW, 0.0
        if job.is_broken:
            progress = _BROKEN
        elif job.placed and view.admission.yet_to_take(job):
            progress = _BEGUN
        if yield_after := job.pending and self._tree.inherited(job.queue).yield_after:
            run_time = view.past.run_times.of(next(iter(job.pending.values())), view.now)
        share, since = self.share_of(job), job.waiting_since
        outline = view.ledger.owners.job_of(job.first.pod) if job.pending and not job.is_group else None
        if outline and outline.runs_whole:
            # Such Jobs go by their own age, begun or not, so that filling does not change their order.
            # Their pods gain no more than the wait for a reservation, so they pass none that was there first.
            since = max(outline.created, since - view.settings.reserve_after)
            if share and whole_job(view, job.first):  # what it has is of no use yet
                share, since = 0, outline.created - max(view.settings.reserve_after, _LEAST_HEAD_START)
                if yield_after and run_time < yield_after:
                    run_time = 0
            elif awaits_nodes(view, job) and self._oldest_awaiting_nodes(job.queue) not in (None, job.key):
                share = inf
        if job.pending and self._tree.inherited(job.queue).shortest_first:
            since += handicap(view, job)
        return JobRank(progress, -job.priority, self.past_use(job), run_time, share, since, job.serial)

    def past_use(self, job: Job) -> float:
        if not self._tree.inherited(job.queue).usage_half_life:
            return 0
        if (key := (job.queue, job.key.namespace)) not in self._past_use:
            self._past_use[key] = self.view.past.use.of_namespace(*key)
        return self._past_use[key]

    def of_queue(self, name: str) -> QueueRank:
        """Level by level from the top: its priority, and then how little it has."""
        if name not in self._queues:
            path, rank = self._tree.path(name), list[float]()
            if len(self.view.ledger.catalog.queues) > 1:
                for parent, branch in pairwise((CLUSTER, *path)):
                    if branch not in self._branches:
                        self._branches[branch] = self._of_branch(branch, parent)
                    rank += self._branches[branch]
            # A shallow queue must not go first for that alone.
            rank += (0, 0, 0, 0, 0) * (self._tree.depth - len(path))
            self._queues[name] = (*rank, self._last_served(name))
        return self._queues[name]

    def _last_served(self, queue: str) -> float:
        """Tied queues take turns. By their jobs' ranks, one with either setting would lose every tie."""
        anywhere = self._tree.anywhere
        is_skewed = anywhere.shortest_first or anywhere.usage_half_life
        return self.view.past.use.changed_at(queue) if is_skewed else 0

    def _of_branch(self, branch: str, parent: str) -> QueueRank:
        """Past use puts no queue that has its share before one that lacks it, and would only reclaim."""
        queue, (of_share, of_devices), past_use = self._tree.queue(branch), self.fullness(branch), 0.0
        if self._tree.inherited(parent).usage_half_life:
            past_use = self.view.past.use.of_branch(branch) / queue.weight
        return -queue.priority, of_share >= 1, past_use, of_share, of_devices

    def reconsider(self) -> None:
        """After some job has been given room."""
        self._queues.clear()
        self._branches.clear()

    def share_of(self, job: Job) -> float:
        """The job's dominant share of the cluster."""
        usage = self.view.usage
        usage.catch_up()
        return fullness(usage.by_job[job.key], usage.capacity) if job.key in usage.by_job else 0

    def fullness(self, branch: str) -> tuple[float, float]:
        """How much the branch has of its share of what is contended, and then of the devices by weight."""
        of_share = of_devices = 0.0
        once_each = self.view.usage.dra.once_each
        for pool in self._pools_for(branch):
            capacity, use = self.view.usage.in_pool(pool).capacity, self.view.shares.in_use(branch, pool)
            weight = self._tree.queue(branch).allotment(pool).weight
            # Room that it got beyond a share of nothing would be reclaimed at once.
            dues = (self._shares.due(branch, pool, name) for name in once_each(capacity) if is_device(name))
            if any(due.is_contended and not due.share for due in dues):
                of_share = max(of_share, 1)
            for name in named_devices(self._tree.named(branch), use) or once_each(use):
                due = self._shares.due(branch, pool, name)
                if due.is_contended:
                    of_share = max(of_share, use[name] / max(due.share, 1))
                if is_device(name) and name in capacity:
                    of_devices = max(of_devices, use[name] / max(capacity[name], 1) / weight)
        return of_share, of_devices

    def _oldest_awaiting_nodes(self, queue: str) -> JobKey | None:
        """Of such Jobs only this one takes turns with the rest, or nodes that arrive would fill none."""
        if queue not in self._first_to_grow:
            ledger = self.view.ledger
            waiting = ledger.jobs.lines[queue].jobs.values() if queue in ledger.jobs.lines else ()
            ages = {
                job.key: (outline.created, job.serial)
                for job in waiting
                if awaits_nodes(self.view, job) and (outline := ledger.owners.job_of(job.first.pod))
            }
            self._first_to_grow[queue] = min(ages, key=ages.__getitem__, default=None)
        return self._first_to_grow[queue]

    def _pools_for(self, branch: str) -> Collection[str]:
        """What a queue has in one pool must not cost it its turn in another, where it could start a pod."""
        view, lines = self.view, self.view.ledger.jobs.lines
        view.usage.catch_up()
        if len(view.usage.pool_names) == 1:
            return view.usage.pool_names
        waiting = [queue for queue in self._tree.members(branch) if queue in lines]
        with_room = {pool for queue in waiting for pool in self._pools_with_room(queue)}
        return with_room or {pool for queue in waiting for pool in view.waiting.startable(queue)}

    def _pools_with_room(self, queue: str) -> list[str]:
        known, pools = self.view.remembered(), self.view.pools
        if (key := ("pools with room", queue)) not in known:
            shapes = self.view.ledger.jobs.lines[queue].shapes
            known[key] = [pool for shape in shapes for pool in pools.for_shape(shape, queue, now=True)]
        return list(known[key])


def current_order(view: View) -> Order:
    """One that is shared until anything changes."""
    known = view.remembered()
    if "order" not in known:
        known["order"] = Order(view)
    order: Order = known["order"]
    return order


def standing(view: View, job: Job) -> Standing:
    known = view.remembered()
    if (key := ("standing", job)) not in known:
        order = current_order(view)
        known[key] = order.standing(job.queue, order.of_job(job))
    found: Standing = known[key]
    return found
