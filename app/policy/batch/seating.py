"""Finds one pod a place that is free now, within its queue's limits."""

from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator, Sequence

from app.ledger.holds import HoldKind
from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Shape, Task
from app.ledger.usage import Model, Usage, model_of
from app.placement.fit import barred, judge, lacks_room, misfit
from app.placement.placer import Placer
from app.placement.refusal import Reason, Refusal
from app.placement.verdicts import FilterResult
from app.policy.batch.attempts import Attempts
from app.policy.batch.backfill import Backfill, marked
from app.policy.batch.limits import Limits

Overruns = dict[Model | None, Refusal | None]

_MOST_SHAPES = 20_000


class Seating:
    def __init__(
        self,
        ledger: Ledger,
        usage: Usage,
        placer: Placer,
        limits: Limits,
        backfill: Backfill,
        attempts: Attempts,
    ) -> None:
        self._ledger, self._usage, self._placer = ledger, usage, placer
        self._limits, self._backfill, self._attempts = limits, backfill, attempts
        self._witnesses: OrderedDict[Shape, tuple[int, str]] = OrderedDict()

    def has_room(self, shape: Shape) -> bool:
        """A shape that fitted nowhere is tried again only on the nodes that have changed since."""
        changes, states = self._ledger.changes, self._ledger.nodes
        position, witness = self._witnesses.get(shape, (None, ""))
        if position != changes.position:
            changed = None if witness else changes.since(position)
            if changed is not None and len(changed) < 64:
                witness = next((name for name in changed if judge(shape, states.get(name)) is None), "")
            elif not witness or judge(shape, states.get(witness)):
                witness = next(iter(self._placer.verdicts.of(shape).passing), "")
            self._witnesses[shape] = (changes.position, witness)
            if len(self._witnesses) > _MOST_SHAPES:
                self._witnesses.popitem(last=False)
        return bool(witness)

    def find(self, task: Task, first: Iterable[str] = (), among: Container[str] | None = None) -> Task | None:
        """On the first of `first` that fits, else on the best node, else in reserved room."""
        return self._find(task, first, among, self.over_limits(task), borrow=True)

    def find_free(self, task: Task, first: Iterable[str] = ()) -> Task | None:
        """For a pledge, which borrows nothing, and meets its queue's limits only when it starts."""
        return self._find(task, first, None, {}, borrow=False)

    def _find(
        self, task: Task, first: Iterable[str], among: Container[str] | None, over: Overruns, *, borrow: bool
    ) -> Task | None:
        if over and all(over.values()):
            return None
        avoided = self._attempts.avoided(task)

        def allowed(state: NodeState) -> bool:
            limited = over and state.offer and over.get(model_of(state.offer))
            return state.name not in avoided and (among is None or state.name in among) and not limited

        for name in self._candidates(task, first):
            state = self._ledger.nodes[name]
            if (
                allowed(state)
                and not barred(task.shape, state)
                and (placed := self._placer.place(task, state.room_without({task.uid})))
            ):
                return placed
        borrowed = self.borrowed(task) if borrow else ()
        return next((placed for placed in borrowed if allowed(self._ledger.nodes[placed.node])), None)

    def on(self, task: Task, state: NodeState, *, for_real: bool = False) -> Task | Refusal:
        """On this very node, with the cards that it has there already if they are still free."""
        earlier = hold.task if (hold := state.holds.get(task.uid)) else state.claims.get(task.uid)
        room = state.room_without({task.uid})
        if placed := self._placer.place(task, room, earlier.allocation if earlier else None):
            return placed
        # A tentative hold is only our guess at a bind. A pledge on top of a hold comes after it.
        weaker = {
            uid
            for uid, other in state.holds.items()
            if (for_real and other.kind is HoldKind.TENTATIVE) or (earlier and other.kind.is_pledge)
        }
        borrowed = next((placed for placed in self.borrowed(task) if placed.node == state.name), None)
        if weaker and not borrowed:
            room = state.room_without({task.uid, *weaker})
            placed = self._placer.place(task, room, earlier.allocation if earlier else None)
        return borrowed or placed or lacks_room(task.shape, state, room) or Refusal(Reason.CARDS_BUSY)

    def borrowed(self, task: Task) -> Iterator[Task]:
        for state, room, lender in self._backfill.rooms(task) if self._backfill.reserved else ():
            if not barred(task.shape, state) and (placed := self._placer.place(task, room)):
                yield marked(placed, lender)

    def could_borrow(self, shapes: Iterable[Shape]) -> set[Shape]:
        rooms = [room for _, room, _ in self._backfill.rooms(None)] if self._backfill.reserved else []
        return (
            {shape for shape in shapes if any(misfit(shape, room) is None for room in rooms)}
            if rooms
            else set()
        )

    def over_limits(self, task: Task) -> Overruns:
        """By model of node, since a percentage comes to more on a larger card. Empty if no limit is met."""
        jobs = self._ledger.jobs
        queue = self._ledger.catalog.queues.get(jobs.queue_of(task))
        if (
            queue is None
            or (task.pod.scheduler and not jobs.is_ours(task))
            or not self._limits.apply_to(queue, task)
        ):
            return {}
        self._usage.catch_up()
        charges = self._usage.estimates(task.shape)
        refusals = {model: self._limits.refusal(queue, task, charge) for model, charge in charges.items()}
        if None in refusals:  # it asks for no card, so every node is alike
            refusals |= dict.fromkeys(self._usage.models, refusals[None])
        return refusals if any(refusals.values()) else {}

    def within_limits(self, verdicts: FilterResult, over: Overruns) -> FilterResult:
        kept = FilterResult([], verdicts.failed, verdicts.hopeless)
        for name in verdicts.passed:
            refusal = over.get(model_of(self._ledger.nodes[name].empty.offer))
            kept.add(name, refusal, refusal.message if refusal else "")
        return kept

    def _candidates(self, task: Task, first: Iterable[str]) -> Iterator[str]:
        yield from first
        if self.has_room(task.shape):
            passing = self._placer.verdicts.of(task.shape).passing
            yield from list(passing) if len(passing) == 1 else self._placer.ranked(task)


def refuse_all(names: Sequence[str], refusal: Refusal) -> FilterResult:
    messages = dict.fromkeys(names, refusal.message)
    return FilterResult([], messages, {}) if refusal.resolvable else FilterResult([], {}, messages)
