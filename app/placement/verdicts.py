"""Every node's verdict for a request shape, kept up to date from the log of changed nodes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

from cachetools import LRUCache

from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Shape
from app.model.names import have_checksum
from app.placement.fit import barred, judge, lacks_room
from app.placement.refusal import SIGNATURE, Reason, Refusal
from app.placement.relevance import Cause, cause_of, excluded_by, leading_cause

_MOST_VERDICTS = 400_000  # over all shapes; about 25 MiB
_SEARCHES_AT_ONCE = 8  # nodes
_WORTH_COMPARING = 200  # nodes; for fewer, finding those that are alike costs more than judging each


class FilterResult(NamedTuple):
    """Nodes by verdict, with a message for each one that fails."""

    passed: list[str]
    failed: dict[str, str]
    hopeless: dict[str, str]  # no eviction would help

    def add(self, name: str, refusal: Refusal | None, message: str) -> None:
        if refusal is None:
            self.passed.append(name)
        else:
            (self.failed if refusal.resolvable else self.hopeless)[name] = message


def refuse_all(names: Sequence[str], refusal: Refusal) -> FilterResult:
    messages = dict.fromkeys(names, refusal.message)
    return FilterResult([], messages, {}) if refusal.resolvable else FilterResult([], {}, messages)


class ShapeVerdicts:
    """The verdicts of one shape. Each known node is in exactly one of the three collections."""

    __slots__ = (
        "_causes",
        "_checksum",
        "_leading",
        "_messages",
        "_states",
        "failed",
        "hopeless",
        "passing",
        "position",
        "shape",
    )

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.position: int | None = None
        self.passing: set[str] = set()
        self.failed: dict[str, str] = {}
        self.hopeless: dict[str, str] = {}
        self._checksum = 0  # the sum of the hashes of its nodes' names
        self._messages: dict[Refusal, tuple[bool, str]] = {}
        self._states: dict[str, NodeState] = {}
        self._causes: dict[str, Cause] = {}  # of hopeless nodes, once a report has asked
        self._leading = ""

    @property
    def size(self) -> int:
        return len(self.passing) + len(self.failed) + len(self.hopeless)

    def redo(
        self, names: Collection[str], states: dict[str, NodeState], alike: dict[object, Refusal | None]
    ) -> None:
        """`alike` has the verdicts that are known already, by the signature of the room."""
        shape, passing, failed, hopeless = self.shape, self.passing, self.failed, self.hopeless
        one_by_one = shape.names_cards or (len(names) < _WORTH_COMPARING and not _takes_a_search(shape))
        self._states, self._leading = states, ""
        for name in names if self._causes else ():
            self._causes.pop(name, None)
        for name in names:
            if name in passing or name in failed or name in hopeless:
                self._checksum -= hash(name)
            passing.discard(name)
            failed.pop(name, None)
            hopeless.pop(name, None)
            if (state := states.get(name)) is None:
                continue
            self._checksum += hash(name)
            refusal = barred(shape, state)
            if refusal is None:
                room = state.room
                if one_by_one or state.holds:
                    refusal = lacks_room(shape, state, room)
                elif (signature := room.signature) in alike:
                    refusal = alike[signature]
                else:
                    refusal = alike[signature] = lacks_room(shape, state, room)
            if refusal is None:
                passing.add(state.name)
                continue
            if refusal not in self._messages:
                self._messages[refusal] = (refusal.resolvable, refusal.message)
            resolvable, message = self._messages[refusal]
            (failed if resolvable else hopeless)[state.name] = message

    def commonest_refusal(self) -> str:
        """Among the nodes that matter most, which are those that are only full if there are any."""
        if self.failed:
            counts = Counter(self.failed.values())
            return max(sorted(counts), key=counts.__getitem__).removeprefix(SIGNATURE)
        if not self._leading:
            self._find_causes()
            self._leading = leading_cause(self._causes) if self._causes else "there are no nodes"
        return self._leading

    def _find_causes(self) -> None:
        shape, alike = self.shape, dict[object, Cause]()
        for name in self.hopeless.keys() - self._causes.keys():
            state, signature = self._states.get(name), object()
            if state and state.offer and not shape.names_cards:
                signature = (self.hopeless[name], state.empty.signature, excluded_by(shape, state.offer))
            if signature not in alike and (refusal := judge(shape, state)):
                alike[signature] = cause_of(shape, state, refusal)
            if signature in alike:
                self._causes[name] = alike[signature]

    def sort(self, names: Sequence[str]) -> FilterResult:
        # When all nodes are offered, their hashes prove it in a third of the time that looking each up takes.
        if len(names) == self.size >= _WORTH_COMPARING and have_checksum(names, self._checksum):
            return FilterResult(list(self.passing), self.failed.copy(), self.hopeless.copy())
        passed = list(filter(self.passing.__contains__, names))
        if len(passed) == len(names):
            return FilterResult(passed, {}, {})
        refused = set(filterfalse(self.passing.__contains__, names))
        failed, hopeless = _among(self.failed, refused), _among(self.hopeless, refused)
        if len(failed) + len(hopeless) < len(refused):
            unknown = refused.difference(failed, hopeless)
            hopeless |= dict.fromkeys(unknown, Refusal(Reason.UNKNOWN_NODE).message)
        return FilterResult(passed, failed, hopeless)


def _takes_a_search(shape: Shape) -> bool:
    """Several containers' cards are searched for on each node, which can take a millisecond or more."""
    return any(len(ask.needs) > 1 for ask in shape.wish.asks)


def _among(messages: dict[str, str], names: set[str]) -> dict[str, str]:
    if len(messages) > 2 * len(names):
        return {name: messages[name] for name in names if name in messages}
    chosen = messages.copy()  # ten times quicker than building it
    for name in filterfalse(names.__contains__, messages):
        del chosen[name]
    return chosen


class Verdicts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_shape: LRUCache[Shape, ShapeVerdicts] = LRUCache(
            _MOST_VERDICTS, lambda verdicts: max(verdicts.size, _WORTH_COMPARING)
        )

    def of(self, shape: Shape) -> ShapeVerdicts:
        ledger, verdicts = self._ledger, self._by_shape.get(shape)
        changed = ledger.changes.since(verdicts.position) if verdicts else None
        if verdicts is None or changed is None:
            verdicts, changed = ShapeVerdicts(shape), ledger.nodes
        verdicts.position = ledger.changes.position
        if changed:
            verdicts.redo(changed, ledger.nodes, {})
            self._by_shape[shape] = verdicts  # again, because its size may have changed
        return verdicts

    def prepare(self, shape: Shape) -> Iterator[None]:
        """Does the work of `of` with pauses, for a shape that is costly to judge."""
        if not _takes_a_search(shape):
            return
        ledger, known = self._ledger, self._by_shape.get(shape)
        changed = ledger.changes.since(known.position) if known else None
        names, position = list(ledger.nodes if changed is None else changed), ledger.changes.position
        verdicts = ShapeVerdicts(shape) if known is None or changed is None else known
        alike: dict[object, Refusal | None] = {}
        for first in range(0, len(names), _SEARCHES_AT_ONCE):
            if first:
                yield
            verdicts.redo(names[first : first + _SEARCHES_AT_ONCE], ledger.nodes, alike)
        verdicts.position = max(verdicts.position or 0, position)  # a verb may have gone further meanwhile
        self._by_shape[shape] = verdicts

    def sort(self, shape: Shape, names: Sequence[str]) -> FilterResult:
        if shape in self._by_shape or len(names) * 8 >= len(self._ledger.nodes):
            return self.of(shape).sort(names)
        few = ShapeVerdicts(shape)  # not worth judging the whole cluster
        few.redo(names, self._ledger.nodes, {})
        return few.sort(names)
