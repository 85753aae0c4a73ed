"""The slow part of planning, for jobs that found no free room: preempt, reclaim, or reserve.

A round is a generator, so that its caller can answer verbs between one job and the next.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import partial

from app.ledger.holds import HoldKind
from app.ledger.jobs import Job, JobKey
from app.ledger.records import Shape, Task
from app.policy.batch.attempts import Pauses
from app.policy.batch.parts import Parts
from app.policy.batch.planner import Planner
from app.policy.batch.pledges import ticket
from app.policy.batch.preemption import Balance, Cause, Eviction, Preemption, Victim
from app.policy.batch.reservations import Reservations

_PAUSE_PER_NODE = 0.004  # after a search in vain; it keeps searching to a small part of the time
_UNRESERVABLE_FOR = 5


class Rounds:
    def __init__(
        self, parts: Parts, planner: Planner, preemption: Preemption, reservations: Reservations
    ) -> None:
        self._parts, self._ledger = parts, parts.ledger
        self._planner, self._preemption = planner, preemption
        self._reservations = reservations
        self._in_vain = Pauses()
        self._short_since: dict[JobKey, float] = {}
        self._asked_for_offer: set[str] = set()

    def run(self, clock: Callable[[], float]) -> Iterator[None]:
        parts, ledger, now = self._parts, self._ledger, clock()
        self._in_vain.expire(now)
        self._preemption.expire(now)
        self._preemption.adopt_nominations(now)
        self._asked_for_offer = {uid for uid in self._asked_for_offer if uid in ledger.tasks}
        if parts.settings.evict_short_gangs_after is not None:
            self._end_short_gangs(parts.settings.evict_short_gangs_after, now)
        queues = [
            name
            for name, line in ledger.jobs.lines.items()
            if name in ledger.catalog.queues and not parts.attempts.refused.isdisjoint(line.jobs)
        ]
        if not queues:
            return
        if balance := self._preemption.balance():
            queues.sort(key=partial(parts.order.of_queue, dues=balance.dues))
        tried: set[Hashable] = set()
        for queue in queues:
            yield
            for job in parts.order.jobs(queue, among=parts.attempts.refused):
                unhelped: set[Shape] = set()
                for task in self._stranded(job):
                    if task.shape in unhelped and task.uid not in job.holds:
                        continue
                    yield
                    now = clock()
                    self._planner.plan_if_due(now)  # free room comes first
                    if not self._is_stranded(job, task, now):
                        continue
                    if self._help(job, task, balance, tried, now):
                        balance = self._preemption.balance()
                    elif not self._preemption.is_paused(job, task):
                        unhelped.add(task.shape)

    def _stranded(self, job: Job) -> list[Task]:
        """One pod that stands for the gang, or each pod by itself."""
        parked = filter(self._parts.attempts.is_parked, job.in_order)
        return [task for task in [next(parked, None)] if task] if job.is_forming else list(parked)

    def _is_stranded(self, job: Job, task: Task, now: float) -> bool:
        parts = self._parts
        if self._ledger.jobs.by_key.get(job.key) is not job or job.pending.get(task.uid) is not task:
            return False
        holds = job.holds.values() if job.is_forming else filter(None, [job.holds.get(task.uid)])
        if job.key in parts.attempts.backoff or any(hold.kind is not HoldKind.RESERVATION for hold in holds):
            return False
        return not parts.admission.refusal(job, now) and (
            not job.is_forming or parts.gangs.could_complete(job)
        )

    def _help(self, job: Job, task: Task, balance: Balance | None, tried: set[Hashable], now: float) -> bool:
        preemption, key = self._preemption, ticket(job, task)
        if balance and balance.dues.by_queue.keys() != self._ledger.catalog.queues.keys():
            return True  # the queues changed during the round
        member = task.pod.member
        special = job.is_forming or job.holds or task.shape.rules.unjudged or preemption.is_paused(job, task)
        alike = key if special else (job.queue, job.priority, task.shape, member.preemptable, member.preempts)
        if alike not in tried and alike not in self._in_vain:
            before = preemption.nodes_tried
            if proposal := preemption.propose(job, task, balance):
                if proposal.victims and not self._may_cost_pods(job, proposal.seated):
                    return False
                preemption.carry_out(job, task, proposal, now)
                return True
            tried.add(alike)
            if preemption.nodes_tried > before:
                self._in_vain.start(alike, now + _PAUSE_PER_NODE * (preemption.nodes_tried - before))
        if ("reserve", key) not in self._in_vain and self._reservations.is_due(job, task, now):
            if self._reservations.reserve(job, task, now):
                return True
            self._in_vain.start(("reserve", key), now + _UNRESERVABLE_FOR)
        return False

    def _may_cost_pods(self, job: Job, seated: list[Task]) -> bool:
        """Only once the scheduler has refused each pod for room alone: a missing volume must cost nobody."""
        attempts = self._parts.attempts
        tasks = [job.pending[seat.uid] for seat in seated]
        unknown = [
            t
            for t in tasks
            if t.shape.rules.unjudged and attempts.last_offer(t) is None and not attempts.lacks_resources(t)
        ]
        # These were refused before we started, so we have not seen which nodes they are offered.
        for task in unknown:
            if task.uid not in self._asked_for_offer:
                self._asked_for_offer.add(task.uid)
                attempts.wake(task)
        return not unknown and all(map(attempts.is_parked, tasks))

    def _end_short_gangs(self, after: float, now: float) -> None:
        ledger = self._ledger
        groups = (job for jobs in ledger.jobs.groups.values() for job in jobs.values())
        short = [job for job in groups if job.placed and job.is_forming and not job.holds]
        self._short_since = {job.key: self._short_since.get(job.key, now) for job in short}
        for job in short:
            if now - self._short_since[job.key] >= after and self._parts.settings.evictions:
                self._short_since[job.key] = now
                why = f"gang {job.name} has been below its minimum of {job.minimum} for {after:g} s"
                evictable = (t for t in job.placed.values() if self._preemption.may_end(job, t))
                if victims := [Victim(task, Cause.SHORT_GANG, why) for task in evictable]:
                    for victim in victims:
                        ledger.mark_evicting(victim.task.uid, True)
                    self._preemption.orders.append(Eviction(job.key, [], victims))
