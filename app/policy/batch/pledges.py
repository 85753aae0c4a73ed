"""Holds on room that is not free yet: a preemptor's, and a reservation's."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf

from app.ledger.holds import Hold, HoldKind
from app.ledger.jobs import Job
from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Task
from app.placement.fit import barred, misfit
from app.placement.placer import Placer
from app.policy.batch.admission import Admission
from app.policy.batch.attempts import Attempts
from app.policy.batch.backfill import Backfill
from app.policy.batch.limits import Limits
from app.policy.batch.seating import Seating
from app.policy.settings import PolicySettings


@dataclass
class Pledge:
    job: Job
    kind: HoldKind
    uids: list[str]
    made: float
    victims: list[str] = field(default_factory=list)


def ticket(job: Job, task: Task) -> Hashable:
    """What starts as one: a gang that is forming, or a single pod."""
    return job.key if job.is_forming else task.uid


class Grants:
    """Turns seats into the holds that let pods start."""

    def __init__(self, ledger: Ledger, attempts: Attempts, settings: PolicySettings) -> None:
        self._ledger, self._attempts, self._settings = ledger, attempts, settings

    def give(self, job: Job, seated: Collection[Task], now: float) -> None:
        kind = HoldKind.GANG if job.is_forming else HoldKind.TURN
        # A turn's own, shorter clock starts when its pod is woken or offered.
        deadline = now + (
            (job.group and kind is HoldKind.GANG and job.group.timeout) or self._settings.gang_timeout
        )
        if kind is HoldKind.GANG:  # a member that is planned again does not prolong its gang
            deadline = min([deadline, *(hold.deadline for hold in job.holds.values())])
        for task in seated:
            self._ledger.hold(Hold(task, kind, deadline))
            self._attempts.wake(job.pending[task.uid])


class Pledges:
    def __init__(
        self,
        ledger: Ledger,
        placer: Placer,
        seating: Seating,
        limits: Limits,
        admission: Admission,
        backfill: Backfill,
        attempts: Attempts,
        grants: Grants,
    ) -> None:
        self._ledger, self._placer, self._seating, self._limits = ledger, placer, seating, limits
        self._admission, self._backfill, self._attempts, self._grants = admission, backfill, attempts, grants
        self.open: dict[Hashable, Pledge] = {}

    def make(self, key: Hashable, pledge: Pledge, seated: Collection[Task]) -> None:
        for task in seated:
            self._ledger.hold(Hold(task, pledge.kind, inf))
        self.open[key] = pledge
        if pledge.kind is HoldKind.RESERVATION:
            self._backfill.reserved[pledge.job.key] = pledge.job

    def holds_of(self, pledge: Pledge) -> list[Hold]:
        return [
            hold for uid in pledge.uids if (hold := self._ledger.holds.get(uid)) and hold.kind is pledge.kind
        ]

    def end(self, key: Hashable, *, opens: bool = True) -> list[Task]:
        """Returns the places that it held."""
        if (pledge := self.open.pop(key, None)) is None:
            return []
        if pledge.kind is HoldKind.RESERVATION:
            self._backfill.reserved.pop(pledge.job.key, None)
        seated = [hold.task for hold in self.holds_of(pledge)]
        for task in seated:
            self._ledger.release(task.uid, opens=opens)
        return seated

    @contextmanager
    def reservation_lifted(self, job: Job, only: str = "") -> Iterator[None]:
        """For asking what the job, or `only` one pod of it, could do with the room that it has collected."""
        lifted = [h for uid, h in job.holds.items() if h.kind is HoldKind.RESERVATION and only in ("", uid)]
        for hold in lifted:
            self._ledger.release(hold.task.uid, opens=False)
        try:
            yield
        finally:
            for hold in lifted:
                self._ledger.hold(hold)

    def review(self, now: float) -> None:
        """Moves each pledge toward room that has come free, and lets it start once all of it has."""
        for key, pledge in list(self.open.items()):
            job, holds = pledge.job, self.holds_of(pledge)
            if not self._stands(key, pledge, holds, now):
                self.end(key)
                continue
            ready = sum(self._settle(hold, job) for hold in holds) == len(holds)
            seated = [hold.task for hold in self.holds_of(pledge)]
            whole = job.lacks(hold.task for hold in job.holds.values())[0] == 0
            if (
                ready
                and whole
                and not self._limits.overdraft(self._ledger.catalog.queues[job.queue], seated, patient=False)
            ):
                self.end(key, opens=False)
                self._grants.give(job, seated, now)
            elif pledge.kind is HoldKind.PREEMPTOR and not (whole and self._awaits_someone(pledge, seated)):
                self.end(key)

    def _stands(self, key: Hashable, pledge: Pledge, holds: Sequence[Hold], now: float) -> bool:
        job, states = pledge.job, self._ledger.nodes
        if not holds or job.lacks(job.pending.values())[0] or self._admission.refusal(job, now):
            return False
        resized = ticket(job, holds[0].task) != key or len(holds) > max(job.missing, 1)
        if resized:
            return False
        unusable = (
            self._attempts.is_blocked(job.pending[h.task.uid]) or barred(h.task.shape, states[h.task.node])
            for h in holds
        )
        return not any(unusable)

    def _awaits_someone(self, pledge: Pledge, seated: Collection[Task]) -> bool:
        ledger = self._ledger
        neighbours = (claim for task in seated for claim in ledger.nodes[task.node].claims.values())
        if any(uid in ledger.tasks for uid in pledge.victims) or any(map(ledger.is_leaving, neighbours)):
            return True
        return self._limits.frees_quota_soon(pledge.job.queue)

    def _settle(self, hold: Hold, job: Job) -> bool:
        """Whether its room is free now, here or, if that is sooner, elsewhere."""
        task, state = job.pending[hold.task.uid], self._ledger.nodes[hold.task.node]
        later = self._later_pledges(hold, state)
        placed = self._placer.place(task, state.room_without({task.uid, *later}), hold.task.allocation)
        if placed is None and self._seating.has_room(task.shape) and not self._only_lent(hold, job):
            placed = self._seating.find_free(task)
        if placed and not placed.takes_the_same_as(hold.task):
            self._ledger.release(task.uid)
            self._ledger.hold(Hold(placed, hold.kind, hold.deadline))
        return placed is not None

    def _later_pledges(self, hold: Hold, state: NodeState) -> list[str]:
        """Pledges on a node are served by priority and age, and reservations last."""

        def rank(uid: str) -> tuple[object, ...]:
            job = self._ledger.jobs.of(state.holds[uid].task)
            return (
                state.holds[uid].kind is HoldKind.RESERVATION,
                -job.priority,
                job.waiting_since,
                job.serial,
                uid,
            )

        uids = sorted((uid for uid, other in state.holds.items() if other.kind.is_pledge), key=rank)
        return uids[uids.index(hold.task.uid) + 1 :]

    def _only_lent(self, hold: Hold, job: Job) -> bool:
        """Such a member should leave free room to one that still waits for a real tenant."""
        if hold.kind is not HoldKind.RESERVATION or self._awaits_a_tenant(hold, job):
            return False
        return any(self._awaits_a_tenant(other, job) for other in job.holds.values())

    def _awaits_a_tenant(self, hold: Hold, job: Job) -> bool:
        state = self._ledger.nodes[hold.task.node]
        borrowers = (uid for uid, claim in state.claims.items() if self._backfill.borrows_from(claim, job))
        return misfit(hold.task.shape, state.room_without({hold.task.uid, *borrowers})) is not None
