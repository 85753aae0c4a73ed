"""The decisions behind the verbs. Synchronous: nothing changes between a check and its claim."""

from collections.abc import Collection, Sequence
from itertools import islice

from app.ledger.book import Book
from app.ledger.holds import Hold, HoldKind
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.policy.fit import barred, lacks_room, unfit_to_bind
from app.policy.placer import Placer
from app.policy.planner import Planner
from app.policy.refusal import Reason, Refusal
from app.policy.settings import PolicySettings
from app.policy.verdicts import Sorted
from app.policy.victims import cheapest_victims

# The winner must lead by more than the scheduler's own resource scores can make up.
_SCORES = (10, 2, 1)


class Engine:
    def __init__(self, settings: PolicySettings) -> None:
        self.settings = settings
        self.ledger = Ledger()
        self.placer = Placer(self.ledger, settings)
        self.planner = Planner(self.ledger, self.placer, settings)

    def live(self, task: Task) -> Task | None:
        """The cluster's own record of this pod, if it is really pending. Only such a pod gets a hold."""
        known = self.ledger.tasks.get(task.uid)
        return known if known and known.pending and known.shape == task.shape else None

    def filter(self, task: Task, names: Sequence[str], now: float) -> Sorted:
        self.planner.plan_if_due(now)
        live = self.live(task)
        if live and (steered := self._steer(live, names, now)):
            return steered
        shortlist = 0 if task.shape.rules.has_preferences else self.settings.shortlist
        if shortlist and (best := list(islice(self.placer.ranked(task, set(names)), shortlist))):
            verdicts = Sorted(best, {}, {})
        else:
            verdicts = self.placer.verdicts.sort(task.shape, names)
        if live and len(verdicts.passed) == 1:  # prioritize will not be called
            self._expect(live, verdicts.passed[0], now)
        return verdicts

    def prioritize(self, task: Task, names: Sequence[str], now: float | None) -> list[tuple[str, int]]:
        """Without `now`, nothing is held."""
        hold = self.ledger.holds.get(task.uid)
        if hold and hold.kind is not HoldKind.TENTATIVE and hold.task.node in names:
            return [(hold.task.node, _SCORES[0])]
        ranked = self.placer.ranked(task, set(names))
        scores = [(name, score) for score, name in zip(_SCORES, ranked, strict=False)]
        if scores and now is not None and (live := self.live(task)):
            self._expect(live, scores[0][0], now)
        return scores

    def claim(self, task: Task, node: str) -> Task | Refusal:
        """Checks the fit again and, in the same step, claims. Also renews a claim that we assumed."""
        book = self.ledger.books.get(node)
        if book is None or book.offer is None:
            return Refusal(Reason.UNKNOWN_NODE)
        if refusal := unfit_to_bind(task.shape, book, book.offer):
            return refusal
        # A tentative hold is only our guess at a bind, and this bind is real.
        guesses = {uid for uid, hold in book.holds.items() if hold.kind is HoldKind.TENTATIVE}
        room = book.room_without({task.uid})
        hold = book.holds.get(task.uid)
        earlier = hold.task if hold else book.claims.get(task.uid)
        placed = self.placer.place(task, room, earlier.allocation if earlier else None)
        if placed is None and guesses:
            room = book.room_without({task.uid, *guesses})
            placed = self.placer.place(task, room)
        if placed is None:
            return lacks_room(task.shape, book, room) or Refusal(Reason.CARDS_BUSY)
        self.ledger.assume(placed)
        return placed

    def preempt(self, task: Task, node: str, proposed: Collection[str]) -> list[str] | None:
        """The scheduler's victims on one node, with more if the cards need it; None drops the node."""
        book = self.ledger.books.get(node)
        if book is None or barred(task.shape, book):
            return None
        leaving = [uid for uid, claim in book.claims.items() if claim.pod.terminating]
        gone = {task.uid, *proposed, *leaving}
        candidates = [
            claim
            for uid, claim in book.claims.items()
            if uid not in gone and claim.pod.priority < task.pod.priority and not self.ledger.unconfirmed(uid)
        ]
        more = cheapest_victims(task.shape, book, candidates, gone)
        # The scheduler treats a node without victims as an error.
        return None if more is None else [*proposed, *(victim.uid for victim in more)] or None

    def _steer(self, task: Task, names: Sequence[str], now: float) -> Sorted | None:
        """Sends a pod to the node that the planner holds for it. None leaves it free to go anywhere."""
        hold = self.ledger.holds.get(task.uid)
        if hold is None:
            return None
        node = hold.task.node
        if hold.kind is HoldKind.TENTATIVE or self._spoiled(hold, self.ledger.books[node]):
            self.ledger.release(task.uid)
            return None
        self.planner.start_clock(task.uid, now)
        elsewhere = Refusal(Reason.PLANNED_ELSEWHERE).message
        if node in names:
            free = (
                self.placer.verdicts.sort(task.shape, names).passed
                if task.shape.rules.has_preferences
                else []
            )
            passed = dict.fromkeys([node, *free])
            return Sorted(list(passed), {}, {name: elsewhere for name in names if name not in passed})
        if task.pod.waiting and list(names) == [task.pod.waiting.nominated]:
            return Sorted([], {names[0]: elsewhere}, {})  # the scheduler offers the others next
        unusable = {node}
        if task.shape.rules.unjudged:
            unusable |= self.placer.verdicts.sheet(task.shape).passing.difference(names)
        self.planner.not_offered(task, unusable, now)
        return None

    def _spoiled(self, hold: Hold, book: Book) -> bool:
        task = hold.task
        return bool(barred(task.shape, book) or lacks_room(task.shape, book, book.room_without({task.uid})))

    def _expect(self, task: Task, node: str, now: float) -> None:
        if placed := self.placer.place(task, self.ledger.books[node].room_without({task.uid})):
            self.ledger.hold(Hold(placed, HoldKind.TENTATIVE, now + self.settings.turn_timeout))
