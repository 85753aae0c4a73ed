"""Makes room for jobs that have none: by displacing holds, and by ordering evictions."""

from collections import deque
from collections.abc import Collection, Hashable, Iterable
from enum import StrEnum
from typing import NamedTuple

from app.ledger.charges import Amounts, add
from app.ledger.holds import Hold, HoldKind
from app.ledger.jobs import Job, job_key
from app.ledger.records import Task
from app.placement.fit import barred
from app.policy.batch.attempts import Pauses
from app.policy.batch.hunt import Hunt
from app.policy.batch.parts import Parts
from app.policy.batch.pledges import Pledge, ticket
from app.policy.batch.protection import Protection, lenders
from app.policy.batch.shares import Dues
from app.policy.batch.victims import cheapest_victims

_SPARED_FOR = 30  # a victim whose eviction the API server refused


class Cause(StrEnum):
    PREEMPTION = "preemption"
    RECLAIM = "reclaim"
    BACKFILL = "backfill"
    SHORT_GANG = "short_gang"


class Victim(NamedTuple):
    task: Task
    cause: Cause
    why: str


class Eviction(NamedTuple):
    """All of its victims go, or none."""

    ticket: Hashable
    preemptors: list[Task]
    victims: list[Victim]


class Balance(NamedTuple):
    dues: Dues
    over: set[str]


class Proposal(NamedTuple):
    seated: list[Task]
    victims: list[Victim]
    displaced: list[Task]  # other pods' holds


class Preemption:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._ledger = parts, parts.ledger
        self.orders: deque[Eviction] = deque()
        self.no_evictions = Pauses()  # by ticket
        self._spared = Pauses()
        self.nodes_tried = 0

    def balance(self) -> Balance | None:
        if len(self._ledger.catalog.queues) == 1:
            return None
        dues = self._parts.shares.dues()
        accounts, queues = self._parts.usage.accounts, self._ledger.catalog.queues
        from_volcano = self._parts.settings.reclaim_from_volcano
        over = lenders(self._parts.usage, dues)
        return Balance(dues, {q for q in over if accounts[q].held or queues[q].is_reclaimable(from_volcano)})

    def propose(self, job: Job, task: Task, balance: Balance | None) -> Proposal | None:
        """What it would take to start this pod, or its gang. Changes nothing."""
        parts, ledger = self._parts, self._ledger
        pledge = parts.pledges.open.get(ticket(job, task))
        reserved = parts.pledges.holds_of(pledge) if pledge and pledge.kind is HoldKind.RESERVATION else []
        parts.usage.catch_up()
        terms = self._terms(job)
        terms.evicts &= not self.is_paused(job, task)
        terms.lent_nodes = [hold.task.node for hold in reserved if self._has_borrowers(hold, job)]
        if not (terms.lent_nodes or terms.may_find_prey(balance.over if balance else set())):
            return None
        with parts.pledges.reservation_lifted(job, "" if job.is_forming else task.uid):
            if balance and balance.over:
                parts.usage.catch_up()
                terms.allow_reclaim(self._wanted(job, task), *balance)
            hunt = Hunt(ledger, parts.usage, parts.placer, parts.attempts, terms)
            seated = None if hunt.is_futile else self._seat(job, task, hunt)
            self.nodes_tried += hunt.nodes_tried
        if not seated:
            return None
        taken = terms.taken.values()
        victims = [self._victim(victim, job, task) for victim in taken if victim.uid not in ledger.holds]
        return Proposal(seated, victims, [victim for victim in taken if victim.uid in ledger.holds])

    def is_paused(self, job: Job, task: Task) -> bool:
        """A round of evictions for this pod, or for its gang, has not led to a bind."""
        return any(uid in self.no_evictions for uid in (job.pending if job.is_forming else [task.uid]))

    def carry_out(self, job: Job, task: Task, proposal: Proposal, now: float) -> None:
        parts, ledger, key = self._parts, self._ledger, ticket(job, task)
        parts.pledges.end(key)
        for displaced in proposal.displaced:
            ledger.release(displaced.uid)
            self.no_evictions.cancel(displaced.uid)  # it was not for lack of victims that it did not start
        victims = [victim.task.uid for victim in proposal.victims]
        for uid in victims:
            ledger.mark_evicting(uid, True)
        pledge = Pledge(job, HoldKind.PREEMPTOR, [seat.uid for seat in proposal.seated], now, victims)
        parts.pledges.make(key, pledge, proposal.seated)
        ledger.jobs.dirty[job.key] = job
        if victims:
            for uid in pledge.uids:
                self.no_evictions.start(uid, now + parts.settings.eviction_backoff)
            self.orders.append(Eviction(key, proposal.seated, proposal.victims))

    def is_still_wanted(self, order: Eviction) -> bool:
        """Room may have come free since the order was given."""
        holds = ((seat, self._ledger.holds.get(seat.uid)) for seat in order.preemptors)
        return all(h and h.kind is HoldKind.PREEMPTOR and h.task.takes_the_same_as(seat) for seat, h in holds)

    def abandon(self, order: Eviction, evicted: Collection[str] = ()) -> None:
        """A round that cost nobody their pod may be tried again."""
        for victim in order.victims:
            if victim.task.uid not in evicted:
                self._ledger.mark_evicting(victim.task.uid, False)
        for seat in () if evicted else order.preemptors:
            self.no_evictions.cancel(seat.uid)
        pledge = self._parts.pledges.open.get(order.ticket)
        if pledge and pledge.victims == [victim.task.uid for victim in order.victims]:
            self._parts.pledges.end(order.ticket)

    def failed(self, order: Eviction, refused: Collection[str], evicted: Collection[str], now: float) -> None:
        """The API server would not evict `refused`, or did not answer."""
        self.abandon(order, evicted)
        for uid in refused:
            self._spared.start(uid, now + _SPARED_FOR)
        for seat in () if refused else order.preemptors:  # a victim may yet turn out to be leaving
            self.no_evictions.start(seat.uid, now + self._parts.settings.backoff)

    def adopt_nominations(self, now: float) -> None:
        """Holds the room that kube-scheduler's own preemption frees."""
        parts, ledger = self._parts, self._ledger
        for task in list(parts.attempts.nominated.values()):
            job = ledger.jobs.by_key.get(job_key(task))
            state = ledger.nodes.get(task.pod.waiting.nominated) if task.pod.waiting else None
            if not job or task.uid not in job.pending or task.uid in ledger.holds or job.is_forming:
                continue
            leaving = [uid for uid, claim in state.claims.items() if claim.pod.terminating] if state else []
            if not (state and leaving) or barred(task.shape, state) or parts.admission.refusal(job, now):
                continue
            if placed := parts.placer.place(task, state.room_without(leaving)):
                parts.pledges.make(
                    task.uid, Pledge(job, HoldKind.PREEMPTOR, [task.uid], now, leaving), [placed]
                )

    def amend(self, task: Task, node: str, proposed: Collection[str]) -> list[str] | None:
        """kube-scheduler's victims on one node, with more if the cards need it. None drops the node.

        It knows nothing of queues and gangs, so what would harm those is left to our own evictions.
        """
        ledger = self._ledger
        state = ledger.nodes.get(node)
        if state is None or barred(task.shape, state):
            return None
        terms = self._terms(ledger.jobs.of(task))
        leaving = {uid for uid, claim in state.claims.items() if ledger.is_leaving(claim)}

        def may_take(claim: Task) -> bool:
            same_queue = not ledger.jobs.is_ours(claim) or ledger.jobs.queue_of(claim) == terms.job.queue
            return same_queue and terms.rank(claim) < terms.job.priority and not terms.is_protected(claim)

        theirs = [state.claims[uid] for uid in proposed if uid in state.claims and uid not in leaving]
        if not all(map(may_take, theirs)) or len(terms.in_full(theirs) or ()) != len(theirs):
            return None
        terms.taken = {claim.uid: claim for claim in theirs}
        gone = {task.uid, *proposed, *leaving}
        candidates = [claim for uid, claim in state.claims.items() if uid not in gone and may_take(claim)]
        more = cheapest_victims(task.shape, state, candidates, gone, terms)
        if more is None or any(victim.node != node for victim in more):
            return None
        return [*proposed, *(victim.uid for victim in more)] or None  # no victims would be an error

    def may_end(self, job: Job, member: Task) -> bool:
        return not (self._terms(job).is_protected(member) or self._ledger.is_leaving(member))

    def expire(self, now: float) -> None:
        self.no_evictions.expire(now)
        self._spared.expire(now)

    def _terms(self, job: Job) -> Protection:
        parts = self._parts
        return Protection(self._ledger, parts.usage, parts.backfill, parts.settings, job, self._spared)

    def _has_borrowers(self, hold: Hold, job: Job) -> bool:
        claims = self._ledger.nodes[hold.task.node].claims.values()
        return any(
            claim.pod.member.backfill and self._parts.backfill.borrows_from(claim, job) for claim in claims
        )

    def _wanted(self, job: Job, task: Task) -> Amounts:
        tasks = self._parts.gangs.first_choice(job) if job.is_forming else [task]
        wanted: Amounts = {}
        for member in tasks:
            add(wanted, self._parts.usage.least_charge(member.shape))
        return wanted

    def _seat(self, job: Job, task: Task, hunt: Hunt) -> list[Task] | None:
        parts = self._parts

        def anywhere(member: Task, first: Iterable[str] = ()) -> Task | None:
            return parts.seating.find_free(member, first) or hunt.seat(member)

        if job.is_forming:
            seated, _, complete = parts.gangs.seat(job, anywhere)
        elif task.uid in self._ledger.holds:
            return None  # it has its room, and a trial hold would replace that one
        else:
            seated = [placed] if (placed := anywhere(task)) else []
            complete = bool(seated)
            for seat in seated:
                self._ledger.hold(Hold(seat, HoldKind.PREEMPTOR, 0))
        try:
            return seated if complete and hunt.free_quota(parts.limits, seated) else None
        finally:
            parts.gangs.drop(seated)

    def _victim(self, victim: Task, job: Job, task: Task) -> Victim:
        name = f"gang {job.name}" if job.is_forming else task.pod.key
        if self._parts.backfill.borrows_from(victim, job):
            return Victim(victim, Cause.BACKFILL, f"it borrowed room that was reserved for {name}")
        if (queue := self._ledger.jobs.queue_of(victim)) != job.queue:
            why = f"queue {queue} is above its share, and {name} of queue {job.queue} is within its own"
            return Victim(victim, Cause.RECLAIM, why)
        return Victim(victim, Cause.PREEMPTION, f"{name} has the higher priority {job.priority}")
