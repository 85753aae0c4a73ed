"""Evicts the rest of a gang that stays below its minimum, if the operator has asked for that."""

from math import inf

from app.ledger.job import Job, JobKey
from app.ledger.records import Task
from app.placement.fit import could_ever_fit
from app.placement.pins import leaders_pins
from app.planner.context import Context
from app.planner.dead_ends import stranded
from app.planner.effects import Cause, Evict, Victim
from app.planner.policy.disruption import Disruption
from app.planner.short_evictions import CALM, MOST_IN_A_ROW


class EndShortGangs:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger, self._evictions = context, context.ledger, context.short_evictions
        self._due: dict[JobKey, float] = {}
        self._whole_since: dict[Job, float] = {}  # of gangs that have been evicted

    def next_deadline(self) -> float:
        return min(self._due.values(), default=inf)

    def run(self) -> list[Evict]:
        context = self._context
        if (after := context.settings.evict_short_gangs_after) is None or not context.settings.evictions:
            return []
        groups = (job for jobs in self._ledger.jobs.groups.values() for job in jobs.values())
        gangs = [job for job in groups if job.is_gang and (job.placed or job.pending)]
        self._forgive(gangs)
        short = list(filter(self._may_be_evicted, gangs))
        self._due = {job.key: self._due.get(job.key, context.now + after) for job in short}
        orders = []
        for job in short:
            if context.now >= self._due[job.key]:
                self._due[job.key] = context.now + after
                with context.faults.blaming(job):
                    orders += self._evict(job, after)
        return orders

    def _forgive(self, gangs: list[Job]) -> None:
        """A moment of being whole is not enough, since one member may fail each time that it starts."""
        now = self._context.now
        for job, since in self._whole_since.items():
            if now >= since + CALM:
                self._evictions.set(job, 0)
        self._evictions.follow(gangs, now)
        whole = (job for job in gangs if job.placed and not job.is_forming and self._evictions.of(job))
        self._whole_since = {job: self._whole_since.get(job, now) for job in whole}

    def _may_be_evicted(self, job: Job) -> bool:
        if not job.is_short or job.has_room or (job.expected and job.key in self._context.expected.until):
            return False
        return self._evictions.of(job) < MOST_IN_A_ROW

    def _evict(self, job: Job, after: float) -> list[Evict]:
        stuck = stranded(self._context, job)
        if stuck and not (stuck.could_move or self._is_in_the_way(job)):
            return []  # it is better off waiting for its node
        if not (members := self._evictable(job)):
            return []
        why = f"gang {job.name} has been below its minimum of {job.minimum} for {after:g} s"
        if stuck:
            why += f", and cannot be made whole in {', '.join(stuck.domains)}"
        self._evictions.set(job, self._evictions.of(job) + 1)
        for task in members:
            self._ledger.mark_evicting(task.uid, True)
        # These would tie the next leader to the domain of the last.
        pinned = [t for t in job.pending.values() if not t.pod.is_expected and leaders_pins(t, t.shape)]
        return [Evict([], [Victim(task, Cause.SHORT_GANG, why) for task in (*members, *pinned)])]

    def _is_in_the_way(self, job: Job) -> bool:
        """Whether another job waits that could use its nodes."""
        lines, nodes = self._ledger.jobs.lines, {task.node for task in job.placed.values()}
        for queue, line in lines.items():
            own = job.shapes if queue == job.queue else {}
            for shape in (shape for shape, pods in line.shapes.items() if pods > own.get(shape, 0)):
                if any(could_ever_fit(shape, self._ledger.nodes[name]) for name in nodes):
                    return True
        return False

    def _evictable(self, job: Job) -> list[Task]:
        """All of it goes or none, since a member that stays would keep the others where they were."""
        disruption = Disruption(self._context, lambda task: not disruption.protection(task))
        staying = (task for task in job.placed.values() if task.uid not in self._ledger.leaving)
        members = [task for task in staying if not disruption.protection(task)]
        return disruption.in_full(self._context.draft(), members) or []
