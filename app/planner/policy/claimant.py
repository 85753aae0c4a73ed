"""Where a waiting workload stands against the other queues. It is the cheap filter before the judge."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from math import ceil, inf

from app.ledger.job import Job
from app.ledger.records import Task
from app.model.quantity import PODS
from app.planner.policy.balance import Balance, Ground, Part, keeps_from_devices
from app.planner.policy.reclaim import ground_for
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import UNIT, Amounts, add, is_device
from app.quota.used import Demand

_MAY_TAKE_MORE = (Ground.ENTITLEMENT, Ground.YIELD)  # than the excess, if the last victim is large


def claimant_of(view: View, workload: Workload) -> "Claimant":
    """Like workloads share one until anything changes, since nearly every decision asks about it."""
    job, pods, plan = workload.job, workload.root.pods, view.plans.get(workload.key)
    if len(pods) != 1 or not _is_demand(view, workload) or (plan and not plan.phase.collects):
        return Claimant(view, workload)
    known = view.remembered()
    if (
        key := ("claimant", job.queue, job.priority, pods[0].shape, pods[0].pod.member.by_kueue)
    ) not in known:
        known[key] = Claimant(view, workload)
    found: Claimant = known[key]
    return found


def _is_demand(view: View, workload: Workload) -> bool:
    """A pod that was only posted, or is gated, is in no queue's demand yet."""
    pods = (task.pod for task in workload.root.pods)
    known = (pod for pod in pods if pod.is_expected or pod.uid in view.ledger.pending)
    return any(not (pod.waiting and pod.waiting.gated) for pod in known)


class Claimant:
    """It keeps its answers, and so is good for one search. They say yes too often, and never no."""

    def __init__(self, view: View, workload: Workload) -> None:
        self._view, self._workload, self._own = view, workload, workload.job.queue
        self._tree = view.ledger.catalog.tree
        self._own_grounds: dict[str, list[Ground]] = {}
        self._hoped: dict[str, list[Ground]] = {}
        self._spare: dict[tuple[str, str | None], dict[Ground, float]] = {}

    @cached_property
    def wanted(self) -> Amounts:
        """The least that it comes to. Of several DRA classes that would do, each that a node has counts."""
        capacity, wanted = self._view.usage.capacity, Amounts()
        for shape in dict.fromkeys(task.shape for task in self._workload.root.pods):
            wanted |= {name: n for name, n in self._view.usage.dra.either(shape).items() if name in capacity}
        wanted |= self._view.least_demand(self._workload).amounts
        wanted.pop(PODS, None)
        return wanted

    @cached_property
    def pools(self) -> list[str]:
        return self._view.pools_for(self._workload)

    @cached_property
    def now(self) -> Balance:
        """Without its own holds."""
        view, key, is_demand = self._view, self._workload.key, _is_demand(self._view, self._workload)
        shares = view.shares.fair_shares() if is_demand else view.shares.if_asked(self._own, self.wanted)
        counts = (plan := view.plans.get(key)) and not plan.phase.collects
        return Balance(view, shares, view.draft(key) if counts else None)

    def own_grounds(self, pool: str) -> list[Ground]:
        """Those that its own queue gives it, whatever that queue's ancestors have."""
        if pool not in self._own_grounds:
            self._own_grounds[pool] = self._grounds_with([Part(self._own, pool, self._least_in_a_pool)])
        return self._own_grounds[pool]

    def has_ground(self, ground: Ground) -> bool:
        return any(ground in self.own_grounds(pool) for pool in self.pools)

    def is_guaranteed_against(self, queue: str) -> bool:
        """Whether it stays within a guarantee that is not that queue's too."""
        if not (self._tree.guaranteed and self.has_ground(Ground.GUARANTEE)):
            return False
        ours = self._tree.apart(self._own, queue)[0]
        gains = ([Part(self._own, pool, self._least_in_a_pool)] for pool in self.pools)
        return any(self.now.after(g).is_within(Ground.GUARANTEE, branch, g) for g in gains for branch in ours)

    def admits(self, demand: Demand) -> bool:
        """Whether pods in just these pools leave its queue some ground."""
        gains = [Part(self._own, pool, each.amounts) for pool, each in demand.by_pool.items() if each.amounts]
        return bool(self._grounds_with(gains))

    def hoped_grounds(self, pool: str) -> list[Ground]:
        """Those that it would have, if its queue's lower priorities went too."""
        if pool not in self._hoped:
            gains, lower = (
                [Part(self._own, pool, self._least_in_a_pool)],
                [Part(self._own, pool, self._lower)],
            )
            self._hoped[pool] = self._grounds_with(gains, lower) if self._lower else self.own_grounds(pool)
        return self._hoped[pool]

    def expected_gains(self, draft: Draft, pool: str | None) -> list[Part]:
        """What a draft has placed and, unless it is finished, the least that is yet to come in that pool.

        Where later victims may be of its own queue or department, they pay for the later pods.
        """
        gains = {name: demand.amounts for name, demand in draft.demand.by_pool.items() if demand.amounts}
        if pool and len(draft.placed) < self._workload.root.minimum:
            is_pod_by_pod = len(self.pools) > 1 or self._lower or len(self._tree.path(self._own)) > 1
            gains[pool] = add(dict(gains.get(pool, {})), self._least_pod) if is_pod_by_pod else self.wanted
        return [Part(self._own, name, amounts) for name, amounts in gains.items()]

    @cached_property
    def borrowers(self) -> list[tuple[str, str]]:
        """The queues from which it may take something, each with the pool."""
        if len(self._view.ledger.catalog.queues) == 1:
            return []
        found = []
        for pool in self.pools:
            suspects = self._suspects(pool)
            if suspects and (self.hoped_grounds(pool) or self._tree.inherited(self._own).yield_after):
                found += [(q, pool) for q in suspects if not self.kept_by(q) and self.spare(q, pool)]
        return found

    @property
    def reaches_any(self) -> bool:
        """Whether any other queue has pods of a priority that it may take. A long line shares the answer."""
        known, accounts = self._view.remembered(), self._view.usage.accounts
        if (key := ("reaches any", self._own, self._workload.job.priority)) not in known:
            tiers = ((q, p) for q, account in accounts.items() if q != self._own for p in account.tiers)
            known[key] = any(self.reaches(*tier) for tier in tiers)
        return bool(known[key])

    def spare(self, queue: str, pool: str | None) -> Mapping[Ground, float]:
        """The grounds on which that queue has an excess there, each with at most how many of its devices."""
        if (queue, pool) not in self._spare:
            found = self._spare[queue, pool] = {}
            if pool is None or pool not in self.pools or queue == self._own:
                return found
            if queue not in self._view.ledger.catalog.queues:
                return found
            for ground in (*self.hoped_grounds(pool), *[Ground.YIELD] * self._must_yield(queue, pool)):
                excess = {name: self._excess(ground, queue, pool, name) for name in self.wanted}
                if above := [name for name, amount in excess.items() if amount > 0]:
                    named = self._tree.named(self._tree.path(queue)[-1])
                    is_bound = self._device and named.isdisjoint(set(above) - {self._device})
                    found[ground] = excess[self._device] / UNIT if is_bound else inf
        return self._spare[queue, pool]

    def grounds_against(self, task: Task) -> list[Ground]:
        """Those of `spare` on which this pod of another queue is not too large to go."""
        spare = self.spare(self._view.ledger.jobs.queue_of(task), self._view.usage.pool_of(task.node))
        return [
            ground
            for ground, excess in spare.items()
            if ground in _MAY_TAKE_MORE or self._least_loss(task) <= max(excess, 0)
        ]

    def most_devices(self, ground: Ground, tasks: Sequence[Task], resource: str) -> int:
        """How many whole devices it could take from these pods, which are one queue's on one node."""
        by_job, first = Counter[Hashable](), tasks[0]
        for task in tasks:
            by_job[task.pod.member.group or task.uid] += task.shape.request[resource]
        most = self.spare(self._view.ledger.jobs.queue_of(first), self._view.usage.pool_of(first.node))[
            ground
        ]
        if ground in _MAY_TAKE_MORE and 0 < most < inf:
            most = ceil(most) - 1 + max(by_job.values())
        return int(min(by_job.total(), max(most, 0)))

    def _least_loss(self, task: Task) -> float:
        """In devices, to its queue in the pod's pool. A gang with no member to spare goes whole."""
        usage, job = self._view.usage, task.pod.member.group and self._view.ledger.jobs.of(task)
        goes_whole = job and job.is_gang and len(job.placed) == job.bound_minimum and not job.finished
        if job and goes_whole and len(usage.pool_names) == 1:
            return usage.by_job.get(job.key, {}).get(self._device, 0) / UNIT
        return usage.charge(task).get(self._device, 0) / UNIT

    def kept_by(self, queue: str) -> str:
        """The queue or ancestor that is not reclaimable, if there is one."""
        from_volcano = self._view.settings.reclaim_from_volcano
        branches = (queue, *self._tree.apart(self._own, queue)[1])
        return next((b for b in branches if not self._tree.queue(b).is_reclaimable(from_volcano)), "")

    def reaches(self, queue: str, priority: int) -> bool:
        """Whether it may take that queue's pods of that priority."""
        if priority <= self._workload.job.priority:
            return True
        branches = (self._own, *self._tree.apart(self._own, queue)[0])
        return any(self._tree.queue(branch).reclaim_any_priority for branch in branches)

    def defers_to_kueue(self, queue: str, task: Task) -> bool:
        """Kueue has chosen between the jobs that it admitted. Only a written quota overrules it."""
        if not (task.pod.member.by_kueue and self._is_by_kueue):
            return False
        branches = map(self._tree.queue, (self._own, *self._tree.apart(self._own, queue)[0]))
        allotments = (each.allotment(pool) for each in branches for pool in (None, *each.pools))
        return not any(any(each.deserved.values()) or any(each.guarantee.values()) for each in allotments)

    @cached_property
    def _is_by_kueue(self) -> bool:
        return any(task.pod.member.by_kueue for task in self._workload.root.pods)

    def may_reclaim_from(self, job: Job) -> bool:
        """Whether nothing but their quotas would keep it from another queue's job."""
        member = next(chain(job.placed.values(), job.pending.values()), None)
        if member and self.defers_to_kueue(job.queue, member):
            return False
        return not self.kept_by(job.queue) and self.reaches(job.queue, job.priority)

    def could_reclaim(
        self, job: Job, parts: Sequence[Part], draft: Draft | None = None, *, counts_holds: bool = True
    ) -> bool:
        """Whether its entitlement would let it evict that job's waiting workload, once that had a part."""
        if not self.may_reclaim_from(job):
            return False
        now = self.now._replace(draft=draft) if draft else self.now
        for part in (part for part in parts if part.pool in self.pools):
            gains = [Part(self._own, part.pool, self.wanted)]
            after = now.after(gains)._replace(counts_holds=counts_holds)
            if ground_for(after, gains, [part], [Ground.ENTITLEMENT]):
                return True
        return False

    def _must_yield(self, queue: str, pool: str) -> bool:
        """Not a queue that would reclaim the room at once, because only it is within its share."""
        if not all(self._tree.inherited(name).yield_after for name in (queue, self._own)):
            return False
        theirs, ours = ([Part(name, pool, self.wanted)] for name in (queue, self._own))
        return not ground_for(self.now, theirs, ours, [Ground.SHARE])

    def _excess(self, ground: Ground, queue: str, pool: str, resource: str) -> float:
        """What the queue and its ancestors all have beyond their own."""
        ours, theirs = self._tree.apart(self._own, queue)
        for_pool = self.now.deserves_pool(ground, ours, pool, self.wanted)
        branches = theirs[-1:] if ground is Ground.GUARANTEE else theirs
        excess = partial(self.now.excess, for_pool=for_pool, is_scarce=self._may_be_kept_out_by(queue))
        return min(excess(ground, branch, pool, resource) for branch in branches)

    def _may_be_kept_out_by(self, queue: str) -> bool:
        return queue in self._view.usage.without_devices and keeps_from_devices((), self.wanted)

    def _suspects(self, pool: str) -> list[str]:
        """The reclaimable queues above their entitlement, which many ask for. For a guarantee, all."""
        view, now = self._view, self.now._replace(draft=None)
        accounts = view.usage.in_pool(pool).accounts
        if self._tree.guaranteed and Ground.GUARANTEE in self.hoped_grounds(pool):
            return sorted(accounts)
        known = view.remembered()
        if (key := ("above entitlement", now.shares, pool, *self.wanted)) not in known:
            from_volcano = view.settings.reclaim_from_volcano
            reclaimable = (q for q in sorted(accounts) if self._tree.queue(q).is_reclaimable(from_volcano))
            leaves = {queue: self._tree.path(queue)[-1] for queue in reclaimable}
            excess = partial(now.excess, Ground.ENTITLEMENT, for_pool=True)
            known[key] = [
                queue
                for queue, leaf in leaves.items()
                if any(
                    excess(leaf, pool, r, is_scarce=self._may_be_kept_out_by(queue)) > 0 for r in self.wanted
                )
            ]
        return list(known[key])

    def _grounds_with(self, gains: Sequence[Part], losses: Sequence[Part] = ()) -> list[Ground]:
        after, path = self.now.after(gains, losses), self._tree.path(self._own)
        grounds = [g for g in (Ground.ENTITLEMENT, Ground.SHARE) if after.is_within(g, path[-1], gains)]
        if self._tree.guaranteed and any(after.is_within(Ground.GUARANTEE, branch, gains) for branch in path):
            grounds.append(Ground.GUARANTEE)
        return grounds

    @cached_property
    def _device(self) -> str:
        """The kind of device that it wants. Empty if it wants none, or several."""
        devices = list(filter(is_device, self._view.usage.dra.once_each(self.wanted)))
        return devices[0] if len(devices) == 1 else ""

    @cached_property
    def _lower(self) -> Amounts:
        """What its own queue's lower priorities have."""
        lower: Amounts = {}
        for priority, tier in self._view.usage.account(self._own, None).tiers.items():
            if priority < self._workload.job.priority:
                add(lower, tier.amounts)
        return lower

    @property
    def _least_in_a_pool(self) -> Mapping[str, int]:
        """A gang that can use several pools need take only one pod's room in each."""
        return self.wanted if len(self.pools) == 1 else self._least_pod

    @cached_property
    def _least_pod(self) -> Mapping[str, int]:
        if not self._workload.is_gang:
            return self.wanted
        charges = [self._view.usage.least_charge(shape) for shape in self._workload.job.shapes]
        return {
            name: min((each[name] for each in charges if name in each), default=0) for name in self.wanted
        }
