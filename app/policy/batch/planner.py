"""Gives free room to the jobs that wait for it, in the fair order, as holds.

It runs before filter answers, so it looks only at what has changed: every job after room has opened,
and otherwise only the jobs that changed themselves.
"""

from collections.abc import Hashable, Iterator, Mapping

from app.ledger.holds import HoldKind
from app.ledger.jobs import Job, JobKey
from app.ledger.records import Shape, Task
from app.policy.batch.parts import Parts
from app.policy.batch.reservations import Reservations

_RECHECK = 1  # for what time alone changes, such as a group's admission


class Planner:
    def __init__(self, parts: Parts, reservations: Reservations) -> None:
        self._reservations = reservations
        self._parts, self._ledger = parts, parts.ledger
        self._planned_at = -1
        self._recheck_at = 0.0
        self._contended = False
        self._incomplete: dict[JobKey, Job] = {}  # gangs that keep their holds while a member has none

    def plan_if_due(self, now: float) -> None:
        ledger, jobs = self._ledger, self._ledger.jobs
        if self._planned_at == ledger.openings and not jobs.dirty:
            return
        dirty = list(jobs.dirty.values())
        to_mend, self._incomplete = jobs.dirty | self._incomplete, {}
        for job in to_mend.values():
            if job.holds:
                self._mend(job, now)
        if self._parts.pledges.open:
            self._reservations.follow_freed_cards(now)
            self._let_higher_priorities_pass(now)
            self._parts.pledges.review(now)
        was_contended, self._contended = self._contended, self._is_contended()
        everyone = self._planned_at != ledger.openings or self._contended > was_contended
        if everyone and (jobs.waiting_teams or self._contended or self._parts.attempts.refused):
            waiting = {name: line.jobs for name, line in jobs.lines.items()}
        else:
            waiting = {}
            for job in filter(self._wants_room, dirty):
                waiting.setdefault(job.queue, {})[job.key] = job
        self._walk(waiting, now)
        jobs.dirty.clear()
        self._planned_at = ledger.openings

    def expire(self, now: float) -> None:
        ledger, attempts = self._ledger, self._parts.attempts
        for hold in [hold for hold in ledger.holds.values() if hold.deadline <= now]:
            ledger.release(hold.task.uid)
            if hold.kind is not HoldKind.TENTATIVE:
                attempts.lapsed(hold.task, now)
        if attempts.expire(now):
            self._planned_at = -1
        if now >= self._recheck_at:
            self._recheck_at = now + _RECHECK
            overdue = now - self._parts.settings.reserve_after
            for line in ledger.jobs.lines.values():
                for job in line.jobs.values():
                    if (
                        job.group
                        and job.group.min_resources
                        and 0 <= overdue - job.group.created < 5 * _RECHECK
                    ):
                        ledger.jobs.dirty[job.key] = job

    def _let_higher_priorities_pass(self, now: float) -> None:
        """Or a reservation would start ahead of them, only to be evicted."""
        for job in list(self._parts.backfill.reserved.values()):
            line = self._ledger.jobs.lines.get(job.queue)
            higher = {key: j for key, j in line.jobs.items() if j.priority > job.priority} if line else {}
            if higher:
                with self._parts.pledges.reservation_lifted(job):
                    self._walk({job.queue: higher}, now)

    def _is_contended(self) -> bool:
        """Pods that the scheduler has not tried yet go in its order, unless fairness is at stake."""
        lines = self._ledger.jobs.lines
        rivals = len(lines) > 1 or self._ledger.jobs.waiting_teams > 1
        return rivals and self._parts.shares.is_short()

    def _mend(self, job: Job, now: float) -> None:
        """Ends the holds that can no longer lead to a start."""
        parts = self._parts
        holds = [hold for hold in job.holds.values() if hold.kind in (HoldKind.GANG, HoldKind.TURN)]
        if not holds:
            return
        blocked = [hold for hold in holds if parts.attempts.is_blocked(job.pending[hold.task.uid])]
        if job.is_forming and (blocked or any(hold.kind is HoldKind.TURN for hold in holds)):
            blocked = holds
        for hold in holds if parts.admission.refusal(job, now) else blocked:
            self._ledger.release(hold.task.uid)
        if not (job.is_forming and job.holds and job.lacks(hold.task for hold in job.holds.values())[0]):
            return
        if self._start_gang(job, now):
            return
        if any(map(parts.attempts.avoided, job.pending.values())):
            self._incomplete[job.key] = job
        else:
            for hold in holds:
                self._ledger.release(hold.task.uid)

    def _wants_room(self, job: Job) -> bool:
        if len(job.holds) >= len(job.pending) or job.key in self._parts.attempts.backoff:
            return False
        if job.is_forming:
            return not job.holds and job.could_reach_minimum(len(job.pending))
        return self._contended or job.key in self._parts.attempts.refused

    def _walk(self, waiting: Mapping[str, Mapping[JobKey, Job]], now: float) -> None:
        parts, lines = self._parts, self._ledger.jobs.lines
        known = [name for name in waiting if name in self._ledger.catalog.queues]
        if not known:
            return
        lendable = parts.seating.could_borrow({shape for name in known for shape in lines[name].shapes})
        next_pods: dict[JobKey, Iterator[Task]] = {}
        seatless: set[Hashable] = set()
        roomless: set[Shape] = set()  # a walk only ever takes room

        def worth_trying(queue: str) -> bool:
            for shape in set(lines[queue].shapes) - roomless:
                if shape in lendable or parts.seating.has_room(shape):
                    return True
                roomless.add(shape)
            return False

        def serve(job: Job) -> bool:
            if job.key not in next_pods:
                if not self._wants_room(job) or parts.admission.refusal(job, now):
                    return False
                if job.is_forming:
                    return self._start_gang(job, now)
                next_pods[job.key] = filter(self._may_have_turn, job.in_order)
            for task in next_pods[job.key]:
                borrower = (job.priority, task.pod.member.preemptable, parts.backfill.could_lend_to(task))
                alike = (job.queue, task.shape, borrower)
                if alike not in seatless and (placed := parts.seating.find(task)):
                    parts.grants.give(job, [placed], now)
                    return True
                if not parts.attempts.avoided(task):
                    seatless.add(alike)
            return False

        hopeful = {
            name: filter(self._may_fit, waiting[name].values()) for name in known if worth_trying(name)
        }
        parts.order.walk(hopeful, serve, worth_trying)

    def _may_fit(self, job: Job) -> bool:
        """Rules out most gangs in a full cluster, before they are ranked."""
        return not job.is_forming or bool(self._parts.backfill.reserved) or self._parts.gangs.may_fit(job)

    def _may_have_turn(self, task: Task) -> bool:
        attempts = self._parts.attempts
        untried = self._contended and not attempts.is_blocked(task)
        return task.uid not in self._ledger.holds and (untried or attempts.is_parked(task))

    def _start_gang(self, job: Job, now: float) -> bool:
        parts = self._parts
        if not (self._may_fit(job) and parts.gangs.could_complete(job)):
            return False
        trial = parts.gangs.seat(job)
        if trial.complete:
            parts.grants.give(job, trial.seated, now)
        else:
            parts.gangs.drop(trial.seated)
        return trial.complete
