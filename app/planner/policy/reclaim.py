"""What a workload may take from other queues.

`ground_for` is the one rule. A finished draft must meet it, and must not let a victim meet it in return.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from math import inf

from app.ledger.job import Job
from app.ledger.records import Task
from app.model.quantity import PODS
from app.planner.policy.balance import Balance, Ground, Part, parts_of
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import UNIT, Amounts, add, is_device
from app.quota.used import Demand

RECLAIM = (Ground.ENTITLEMENT, Ground.SHARE, Ground.GUARANTEE)


def ground_for(
    after: Balance, gains: Sequence[Part], lost: Sequence[Part], grounds: Collection[Ground]
) -> Ground | None:
    """On which of these grounds one queue may have its `gains` at the cost of another's workloads in one pool."""
    ours, theirs = after.view.ledger.catalog.tree.apart(gains[0].queue, lost[0].queue)
    wanted = {name for part in gains for name in part.amounts}
    for ground in (ground for ground in Ground if ground in grounds):
        if ground is Ground.GUARANTEE:
            if any(after.is_within(ground, branch, gains) for branch in ours):
                return ground
        elif all(after.is_within(ground, branch, gains) for branch in ours):
            for_pool = _deserves_pool(after, ours, lost[0].pool or "", wanted, ground)
            if all(_can_spare(after, ground, branch, lost, wanted, for_pool) for branch in theirs):
                return ground
    return None


def _can_spare(
    after: Balance, ground: Ground, branch: str, lost: Sequence[Part], wanted: Collection[str], for_pool: bool
) -> bool:
    pool, has = lost[0].pool or "", {name for part in lost for name in part.amounts}
    for name in after.borrowed_in(branch, pool, has, wanted):
        excess = after.excess(ground, branch, pool, name, for_pool=for_pool)
        strands = after.counts_stranded(branch, name)
        largest = max(part.amounts.get(name, 0) + strands * part.stranded.get(name, 0) for part in lost)
        # A large pod or a whole gang may bring it below its entitlement, if it was above until that one went.
        if excess >= 0 if ground is Ground.SHARE else excess + largest > 0:
            return True
    return False


def _deserves_pool(
    balance: Balance, ours: Sequence[str], pool: str, wanted: Collection[str], ground: Ground
) -> bool:
    if ground is not Ground.ENTITLEMENT or pool not in balance.view.ledger.catalog.tree.limited_pools:
        return False
    return any(balance.shares.due(branch, pool, name).names_pool for branch in ours for name in wanted)


class Reclaim:
    """For one workload. Its filter keeps its answers, so it is good for one search."""

    def __init__(self, view: View, workload: Workload) -> None:
        self._view, self._workload, self._own = view, workload, workload.job.queue
        self._tree = view.ledger.catalog.tree
        self._grounds: dict[tuple[str, str | None], list[Ground]] = {}
        self._most_to_spare: dict[Hashable, float] = {}
        self._own_grounds: dict[str, list[Ground]] = {}

    @cached_property
    def wanted(self) -> Amounts:
        """The least that it comes to. Of several DRA classes that would do, each that some node has counts."""
        view, wanted = self._view, Amounts()
        for shape in dict.fromkeys(task.shape for task in self._workload.root.pods):
            if shape.dra and shape.dra.class_varies:
                wanted |= {
                    name: UNIT * n for name, n in shape.dra.either().items() if name in view.usage.capacity
                }
        wanted |= view.least_demand(self._workload).amounts
        wanted.pop(PODS, None)
        return wanted

    @cached_property
    def pools(self) -> list[str]:
        return self._view.pools_for(self._workload)

    @cached_property
    def now(self) -> Balance:
        """Without the workload's own holds."""
        view = self._view
        shares = (
            view.shares.fair_shares() if self._is_demand else view.shares.if_asked(self._own, self.wanted)
        )
        return Balance(view, shares, view.draft(self._workload.key))

    # The judge.

    def judge(
        self,
        draft: Draft,
        gains: Sequence[Part],
        victims: Sequence[Task],
        grounds_of: Callable[[Task], Collection[Ground] | None],
    ) -> dict[str, Ground] | None:
        """By queue, the ground on which these victims go beside those that the draft took. None if they may not.

        `grounds_of` gives those that a victim is open to, or None if it needs none.
        """
        lost = [(parts, tasks) for tasks in self._by_workload(victims) for parts in [self._parts(tasks)]]
        after = self.now._replace(draft=draft).after(gains, [part for parts, _ in lost for part in parts])
        by_pool: dict[tuple[str, str | None], tuple[list[Part], set[Ground]]] = {}
        judged = [(parts, tasks) for parts, tasks in lost if parts and grounds_of(tasks[0]) is not None]
        for parts, tasks in judged:
            for part in parts:
                in_pool, grounds = by_pool.setdefault((part.queue, part.pool), ([], set(Ground)))
                in_pool.append(part)
                grounds.intersection_update(grounds_of(tasks[0]) or ())
                if not all(
                    after.keeps_guarantee(b, part) for b in self._tree.apart(self._own, part.queue)[1]
                ):
                    return None
        found = {
            key: ground_for(after, gains, *each) for key, each in by_pool.items() if key[1] in self.pools
        }
        verdict = {}
        for parts, _ in judged:
            # A gang that goes whole need be a borrower in only one of its pools.
            ground = next(filter(None, (found.get((part.queue, part.pool)) for part in parts)), None)
            if ground is None:
                return None
            verdict[parts[0].queue] = ground
        returning = [tasks for _, tasks in judged]
        return None if self._could_be_taken_back(after, gains, returning) else verdict

    def _could_be_taken_back(
        self, after: Balance, gains: Sequence[Part], victims: Sequence[list[Task]]
    ) -> bool:
        view, tried = self._view, set[Hashable]()
        for tasks in victims:
            job = view.ledger.jobs.of(tasks[0])
            is_elastic = job.is_gang and len(job.placed) > (job.minimum or 0)
            for returning in [[task] for task in tasks] if is_elastic else [tasks]:
                parts = self._parts(returning)
                amounts: Amounts = {}
                for part in parts:
                    add(amounts, part.amounts)
                for gain in gains:
                    if (key := (job.queue, parts[0].pool, gain.pool, *amounts.items())) in tried:
                        continue
                    tried.add(key)
                    balance = after
                    if all(part.pool != gain.pool for part in parts):
                        if gain.pool not in view.pools.for_shape(tasks[0].asked or tasks[0].shape, job.queue):
                            continue
                        balance = after._replace(shares=view.shares.if_asked(job.queue, amounts))
                    back = [Part(job.queue, gain.pool, amounts)]
                    if ground_for(
                        balance.after(back, gains), back, [gain], (Ground.ENTITLEMENT, Ground.SHARE)
                    ):
                        return True
        return False

    def expected_gains(self, draft: Draft, pool: str | None) -> list[Part]:
        """For a draft that is not finished: what it has placed, and the least that is yet to come in that pool."""
        gains = {name: demand.amounts for name, demand in draft.demand.by_pool.items() if demand.amounts}
        if len(draft.placed) < self._workload.root.minimum and pool in self.pools and pool:
            is_all = len(self.pools) == 1 or not draft.placed
            gains[pool] = (
                self._least_in_a_pool if is_all else add(dict(gains.get(pool, {})), self._least_in_a_pool)
            )
        return [Part(self._own, name, amounts) for name, amounts in gains.items()]

    def admits(self, demand: Demand) -> bool:
        """Whether pods in just these pools leave its queue some ground."""
        gains = [Part(self._own, pool, each.amounts) for pool, each in demand.by_pool.items() if each.amounts]
        return bool(self._grounds_with(gains))

    def could_take_from(
        self, job: Job, demand: Demand, pools: Sequence[str], draft: Draft | None = None
    ) -> bool:
        """Whether its entitlement would let it reclaim from that job's waiting workload, once that ran."""
        if self.kept_by(job.queue) or not self.reaches(job.queue, job.priority):
            return False
        now = self.now._replace(draft=draft) if draft else self.now
        for pool in (pool for pool in pools if pool in self.pools):
            gains = [Part(self._own, pool, self.wanted)]
            lost = [Part(job.queue, pool, (demand.within(pool) if demand.by_pool else demand).amounts)]
            if ground_for(now.after(gains), gains, lost, [Ground.ENTITLEMENT]):
                return True
        return False

    # The filter. It says yes too often, and is cheap.

    def own_grounds(self, pool: str) -> list[Ground]:
        """Those that the workload's own queue gives it, whatever its ancestors have."""
        if pool not in self._own_grounds:
            self._own_grounds[pool] = self._grounds_with([Part(self._own, pool, self._least_in_a_pool)])
        return self._own_grounds[pool]

    def grounds(self, queue: str, pool: str | None) -> list[Ground]:
        """Those on which that queue may have something to give up there."""
        if (queue, pool) not in self._grounds:
            found = self._grounds[queue, pool] = []
            if (
                pool
                and pool in self.pools
                and queue != self._own
                and queue in self._view.ledger.catalog.queues
            ):
                both_yield = all(self._tree.inherited(name).yield_after for name in (queue, self._own))
                for ground in (*self.own_grounds(pool), *[Ground.YIELD] * both_yield):
                    if any(self.excess(ground, queue, pool, name) > 0 for name in self.wanted):
                        found.append(ground)
        return self._grounds[queue, pool]

    def excess(self, ground: Ground, queue: str, pool: str, resource: str) -> float:
        """The most that the queue and its ancestors all have to spare."""
        ours, theirs = self._tree.apart(self._own, queue)
        now, for_pool = self.now, _deserves_pool(self.now, ours, pool, self.wanted, ground)
        if ground is Ground.GUARANTEE:
            return now.excess(ground, theirs[-1], pool, resource, for_pool=False)
        if resource not in self._tree.named(theirs[-1]) and not now.judged_by(theirs[-1], pool, [resource]):
            return -inf
        return min(now.excess(ground, branch, pool, resource, for_pool=for_pool) for branch in theirs)

    def most_to_spare(self, ground: Ground, queue: str, pool: str, resource: str) -> float:
        """The same as a bound. There is none if another resource may be what makes the queue a borrower."""
        if (key := (ground, queue, pool, resource)) not in self._most_to_spare:
            others = (name for name in self.wanted if name != resource)
            named = self._tree.named(self._tree.path(queue)[-1])
            is_only = not any(is_device(name) or name in named for name in others)
            self._most_to_spare[key] = self.excess(ground, queue, pool, resource) if is_only else inf
        return self._most_to_spare[key]

    def borrowers(self) -> Iterator[tuple[str, str]]:
        """The queues from which it may take something, with the pool."""
        if len(self._view.ledger.catalog.queues) == 1:
            return
        for pool in self.pools:
            if self.own_grounds(pool) or self._tree.inherited(self._own).yield_after:
                for queue in self._above_entitlement(pool):
                    if not self.kept_by(queue) and self.grounds(queue, pool):
                        yield queue, pool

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

    def _above_entitlement(self, pool: str) -> list[str]:
        """With a guarantee to fill, every queue that has anything. Many workloads ask the same."""
        accounts = self._view.usage.books(pool).accounts
        if Ground.GUARANTEE in self.own_grounds(pool):
            return sorted(name for name, account in accounts.items() if any(account.used))
        known = self._view.remembered() if self._is_demand else {}
        if (key := ("above entitlement", pool, *self.wanted)) not in known:
            now = self.now._replace(draft=self._view.draft())
            known[key] = [
                name
                for name, account in sorted(accounts.items())
                if any(account.used)
                for leaf in self._tree.path(name)[-1:]
                if any(
                    now.excess(Ground.ENTITLEMENT, leaf, pool, resource, for_pool=True) > 0
                    for resource in self.wanted
                    if resource in self._tree.named(leaf) or now.judged_by(leaf, pool, [resource])
                )
            ]
        return list(known[key])

    def _grounds_with(self, gains: Sequence[Part]) -> list[Ground]:
        after, path = self.now.after(gains), self._tree.path(self._own)
        grounds = [g for g in (Ground.ENTITLEMENT, Ground.SHARE) if after.is_within(g, path[-1], gains)]
        if self._tree.guaranteed and any(after.is_within(Ground.GUARANTEE, branch, gains) for branch in path):
            grounds.append(Ground.GUARANTEE)
        return grounds

    @cached_property
    def _is_demand(self) -> bool:
        """A pod that was only posted, or is gated, is in no queue's demand yet."""
        pod = self._workload.root.pods[0].pod
        return pod.uid in self._view.ledger.pending and not (pod.waiting and pod.waiting.gated)

    @cached_property
    def _least_in_a_pool(self) -> Mapping[str, int]:
        """A gang that can use several pools need take only one pod's room in each."""
        if len(self.pools) == 1 or not self._workload.is_gang:
            return self.wanted
        charges = [self._view.usage.least_charge(shape) for shape in self._workload.job.shapes]
        return {
            name: min((each[name] for each in charges if name in each), default=0) for name in self.wanted
        }

    def _by_workload(self, victims: Sequence[Task]) -> list[list[Task]]:
        ledger, found = self._view.ledger, dict[Hashable, list[Task]]()
        for task in victims:
            hold, group = ledger.holds.get(task.uid), task.pod.member.group
            is_member = group and ledger.jobs.of(task).is_gang
            found.setdefault(hold.plan if hold else group if is_member else task.uid, []).append(task)
        return list(found.values())

    def _parts(self, tasks: Sequence[Task]) -> list[Part]:
        queue = self._view.usage.queue_of(tasks[0])
        return [] if queue is None else parts_of(self._view, queue, tasks)
