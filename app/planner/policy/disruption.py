"""What no eviction may do, whatever its cause: take a shielded pod, break a gang, or pass a budget."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import inf

from app.ledger.holds import Hold, HoldKind
from app.ledger.job import Job
from app.ledger.pod_sets import SetKey, size_of
from app.ledger.records import Task
from app.planner.context import Context
from app.planner.search.draft import Draft, Gone


class Disruption:
    """Good for one search."""

    def __init__(self, context: Context, may_go: Callable[[Task], bool] = bool) -> None:
        """`may_go` says so of a gang's member whom another would take along."""
        self._context, self._ledger, self._may_go = context, context.ledger, may_go
        self.changes_at = inf  # when time alone would allow a pod that was refused
        self._starts: dict[Job, float] = {}
        self._counted: dict[Job, Counter[str]] = {}
        self._whole: dict[Job, list[Task] | None] = {}
        self._under_way: Counter[tuple[object, str]] | None = None

    def is_protected(self, task: Task) -> bool:
        context, member, tree = self._context, task.pod.member, self._ledger.catalog.tree
        spared = task.uid in context.backoffs.spared or self._ledger.is_binding(task)
        if member.preemptable is False or member.critical or spared or task.pod.terminating:
            return True
        if (
            tree.anywhere.min_runtime
            and task.uid not in self._ledger.holds
            and self._ledger.jobs.is_ours(task)
        ):
            least = tree.inherited(self._ledger.jobs.queue_of(task)).min_runtime
            if least and not self.has_passed(self.started(task) + least):
                return True
        return bool(self._ledger.census.awaiting) and self._is_company(task)

    def started(self, task: Task) -> float:
        """A gang starts once, however many of its members are replaced."""
        if (job := self.gang_of(task)) is None:
            return task.pod.started
        if job not in self._starts:
            self._starts[job] = min((member.pod.started for member in job.placed.values()), default=inf)
        return min(self._starts[job], task.pod.started)

    def has_passed(self, moment: float) -> bool:
        if moment > self._context.now:
            self.changes_at = min(self.changes_at, moment)
        return moment <= self._context.now

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        """These and all who must go with them; None if they may not go beside those that the draft took."""
        chosen = {task.uid: task for task in victims}
        gangs: dict[Job, list[Task]] = {}
        for task in victims:
            if hold := self._ledger.holds.get(task.uid):
                chosen |= self._whole_plan(hold)
            elif (job := self.gang_of(task)) is not None:
                gangs.setdefault(job, []).append(task)
        for job, members in gangs.items():
            if job.policies:
                members = self._with_their_subgroups(draft, job, members)
                if not all(map(self._may_go, members)):
                    return None
                chosen |= {task.uid: task for task in members}
            if not self._survives(draft, job, members):
                if (whole := self._whole_gang(job)) is None:
                    return None
                chosen |= {task.uid: task for task in whole}
        full = [task for uid, task in chosen.items() if uid not in draft.removed]
        return full if self._within_budgets(draft, full) else None

    def gang_of(self, task: Task) -> Job | None:
        job = task.pod.member.group and self._ledger.jobs.by_key.get(task.pod.member.group)
        return job if job and job.is_gang else None

    def _whole_plan(self, hold: Hold) -> dict[str, Task]:
        return {uid: other.task for uid, other in self._ledger.holds_by_plan[hold.plan].items()}

    def _survives(self, draft: Draft, job: Job, members: Sequence[Task]) -> bool:
        """A gang gives up its elastic members, or everything."""
        if job not in self._counted:
            self._counted[job] = job.counted_in_this_run
        staying, under_way = self._counted[job].copy(), self._evictions_under_way()
        staying.subtract(task.pod.member.role for task in members if task.uid not in draft.removed)
        for role in staying:
            staying[role] -= draft.gone(Gone.MEMBERS, job.key, role) + under_way[job.key, role]
        return not job.lacks_with(staying, self._subgroups_left(draft, job, members))[0]

    def _subgroups_left(self, draft: Draft, job: Job, members: Sequence[Task]) -> Counter[SetKey]:
        if not job.policies:
            return Counter()
        going = {task.uid for task in members} | draft.removed.keys() | self._ledger.evicting.keys()
        return job.subgroups - Counter(
            filter(None, (job.subgroup_of(t) for t in job.placed.values() if t.uid in going))
        )

    def _with_their_subgroups(self, draft: Draft, job: Job, members: Sequence[Task]) -> list[Task]:
        """One that would fall below its size goes whole."""
        left = self._subgroups_left(draft, job, members)
        broken = {key for key in map(job.subgroup_of, members) if key and left[key] < size_of(key)}
        others = (
            t
            for t in job.placed.values()
            if t.uid not in self._ledger.leaving and job.subgroup_of(t) in broken
        )
        return list({task.uid: task for task in (*members, *others)}.values())

    def _whole_gang(self, job: Job) -> list[Task] | None:
        if job not in self._whole:
            members = [task for task in job.placed.values() if task.uid not in self._ledger.leaving]
            held = self._ledger.holds_by_plan.get(job.key, {}).values()  # of no use without the others
            members += [hold.task for hold in held if hold.kind is not HoldKind.RESERVATION]
            allowed = all(map(self._may_go, members))
            self._whole[job] = members if allowed else None
        return self._whole[job]

    def _evictions_under_way(self) -> Counter[tuple[object, str]]:
        """Those that neither a gang's count nor a budget's status shows yet."""
        if self._under_way is None:
            self._under_way = Counter()
            for pod in (self._ledger.tasks[uid].pod for uid in self._ledger.evicting):
                self._under_way[pod.member.group, pod.member.role] += 1
                self._under_way.update((b.namespace, b.name) for b in self._ledger.catalog.budgets_of(pod))
        return self._under_way

    def _within_budgets(self, draft: Draft, victims: Sequence[Task]) -> bool:
        ledger = self._ledger
        covered = [ledger.catalog.budgets_of(task.pod) for task in victims if task.uid not in ledger.holds]
        if not any(covered):
            return True
        if any(len(budgets) > 1 for budgets in covered):
            return False  # the Eviction API refuses such a pod
        under_way = self._evictions_under_way()
        return all(
            count + draft.gone(Gone.UNDER_BUDGET, b.namespace, b.name) + under_way[b.namespace, b.name]
            <= b.allowed
            for b, count in Counter(budgets[0] for budgets in covered if budgets).items()
        )

    def _is_company(self, task: Task) -> bool:
        """To a pod for which others were evicted. Without it, they would have gone in vain."""
        terms = set(self._ledger.census.awaiting.selecting(task.pod))
        plans = (p for p in (self._context.plans if terms else ()) if p.cost_pods and task.uid not in p.holds)
        return any(not terms.isdisjoint(h.task.pod.rules.affinity) for p in plans for h in p.holds.values())
