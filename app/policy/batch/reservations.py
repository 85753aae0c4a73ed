"""Collects freed room for a large job that has waited too long, so that small ones cannot starve it."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from math import inf

from app.ledger.charges import MILLI, Amounts, add
from app.ledger.holds import Hold, HoldKind
from app.ledger.jobs import Job
from app.ledger.node_state import NodeState
from app.ledger.records import Task
from app.ledger.room import Room
from app.model.quantity import CPU
from app.placement.fit import misfit
from app.placement.refusal import Reason
from app.policy.batch.parts import Parts
from app.policy.batch.pledges import Pledge, ticket
from app.policy.batch.victims import cheapest_victims

_MOST_RESERVATIONS = 4  # each leaves room idle, and costs time whenever a pod ends
_RENEW_AFTER = 10  # another node may have come closer to being free


class _AnyPodEnds:
    """Terms under which the best place is the one with the fewest pods to wait for."""

    def rank(self, task: Task) -> float:
        return 0

    def in_full(self, victims: Sequence[Task]) -> list[Task]:
        return list(victims)


class Reservations:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._ledger = parts, parts.ledger
        self._position: int | None = None

    def is_due(self, job: Job, task: Task, now: float) -> bool:
        parts = self._parts
        since = job.waiting_since if job.is_forming else task.pod.created
        large = job.is_forming or (job.is_group and not job.placed) or _needs_several_cards(task)
        if not large or now - since < parts.settings.reserve_after:
            return False
        if pledge := parts.pledges.open.get(ticket(job, task)):
            return now - pledge.made >= _RENEW_AFTER or len(parts.pledges.holds_of(pledge)) < len(pledge.uids)
        reserved = parts.backfill.reserved
        return job.key not in reserved and len(reserved) < _MOST_RESERVATIONS

    def reserve(self, job: Job, task: Task, now: float) -> bool:
        """All that the job needs, or nothing: one that could never fit must not keep room idle."""
        parts, key = self._parts, ticket(job, task)
        before = parts.pledges.end(key, opens=False)
        if job.is_forming:
            seated, _, complete = parts.gangs.seat(job, self._pin)
        else:
            seated = [placed] if (placed := self._pin(task)) else []
            complete = bool(seated)
            for seat in seated:
                self._ledger.hold(Hold(seat, HoldKind.RESERVATION, inf))
        parts.usage.catch_up()
        charge: Amounts = {}
        for seat in seated:
            add(charge, parts.usage.charge(seat))
        reachable = complete and self._within_reach(job, seated, charge)
        over = reachable and parts.limits.overdraft(
            self._ledger.catalog.queues[job.queue], seated, patient=True
        )
        # When the whole cluster is full, others' guarantees say no too; that is a lack of room.
        reserved = reachable and not (over and over.reason is not Reason.GUARANTEED)
        if reserved:
            parts.pledges.make(key, Pledge(job, HoldKind.RESERVATION, [t.uid for t in seated], now), seated)
            self._ledger.jobs.dirty[job.key] = job
        else:
            parts.gangs.drop(seated)
        if reachable and not reserved:
            parts.limits.set_aside(job, task, charge)
        else:
            parts.limits.forget_set_aside(job)
        if {(t.node, *t.cards) for t in before} != {(t.node, *t.cards) for t in seated if reserved}:
            self._ledger.openings += 1
        return reserved

    def follow_freed_cards(self, now: float) -> None:
        """A card that is too little for a member may still bring its node closer than the one we wait for."""
        ledger, pledges = self._ledger, self._parts.pledges
        states = [
            ledger.nodes[name] for name in ledger.changes.since(self._position) or () if name in ledger.nodes
        ]
        for pledge in [pledge for pledge in pledges.open.values() if pledge.kind is HoldKind.RESERVATION]:
            large = [hold.task for hold in pledges.holds_of(pledge) if _needs_several_cards(hold.task)]
            closer = any(self._is_closer(task, state) for task in large for state in states if state.offer)
            if closer and not self._parts.admission.refusal(pledge.job, now):
                self.reserve(pledge.job, pledge.job.pending[large[0].uid], now)
        self._position = ledger.changes.position

    def _is_closer(self, task: Task, state: NodeState) -> bool:
        free = _free_cards(state.room)
        if not free or state.name in self._parts.placer.verdicts.of(task.shape).hopeless:
            return False
        collected = self._ledger.nodes[task.node].room_without({task.uid})
        return free > _free_cards(collected) and misfit(task.shape, collected) is not None

    def _pin(self, task: Task, first: Iterable[str] = ()) -> Task | None:
        parts, states = self._parts, self._ledger.nodes
        if placed := parts.seating.find_free(task, first):
            return placed
        offered = parts.attempts.known_usable(task)
        busy = [
            states[name]
            for name in parts.placer.verdicts.of(task.shape).failed
            if offered is None or name in offered
        ]

        def closeness(state: NodeState) -> tuple[int, ...]:
            return (_free_cards(state.room), len(state.holds), state.room.idle.get(CPU, 0))

        for state in nlargest(64, busy, key=closeness):
            # Other schedulers' pods may be there for good.
            ours = [claim for claim in state.claims.values() if self._ledger.jobs.is_ours(claim)]
            if misfit(task.shape, state.room_without({claim.uid for claim in ours})) is None:
                ending = cheapest_victims(task.shape, state, ours, (), _AnyPodEnds()) or ()
                return parts.placer.place(task, state.room_without({claim.uid for claim in ending}))
        return None

    def _within_reach(self, job: Job, seated: Sequence[Task], charge: Amounts) -> bool:
        """Whether the queue's limits would allow it if nothing else ran."""
        parts, catalog = self._parts, self._ledger.catalog
        queue, total = catalog.queues[job.queue], dict(charge)
        for task in job.placed.values() if job.is_forming else ():
            add(total, parts.usage.charge(task))
        firm = len(catalog.queues) > 1 and any(task.pod.member.preemptable is False for task in seated)
        dues = parts.shares.due_if_all_busy(queue, total) if firm else {}
        for name, amount in total.items():
            kept = MILLI * sum(
                other.guarantee.get(name, 0) for other in catalog.guaranteed if other is not queue
            )
            shared = max(parts.usage.capacity.get(name, inf) - kept, MILLI * queue.guarantee.get(name, 0))
            if amount > min(queue.capability.get(name, inf) * MILLI, dues.get(name, inf), shared):
                return False
        return True


def _needs_several_cards(task: Task) -> bool:
    return any(need.cards > 1 for ask in task.shape.wish.asks for need in ask.needs)


def _free_cards(room: Room) -> int:
    if (inventory := room.offer.inventory) is None:
        return 0
    if inventory.kubelet_picks:
        return max(room.idle.get(inventory.resource, 0), 0)
    return sum(card.usable and not use.slots for card, use in zip(inventory.cards, room.use, strict=True))
