"""Every node's verdict for a request shape, kept up to date from the log of changed nodes."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import NamedTuple

from app.ledger.book import Book
from app.ledger.ledger import Ledger
from app.ledger.records import Shape
from app.model.names import have_checksum
from app.policy.fit import barred, lacks_room
from app.policy.refusal import SIGNATURE, Reason, Refusal

_MOST_VERDICTS = 400_000  # over all shapes; about 25 MiB
_MOST_SHAPES = 2048
_WORTH_COMPARING = 200  # nodes; for fewer, finding those that are alike costs more than judging each


class Sorted(NamedTuple):
    """Nodes by verdict, with a message for each one that fails."""

    passed: list[str]
    failed: dict[str, str]
    hopeless: dict[str, str]  # no eviction would help

    def add(self, name: str, refusal: Refusal | None, message: str) -> None:
        if refusal is None:
            self.passed.append(name)
        else:
            (self.failed if refusal.resolvable else self.hopeless)[name] = message


class Sheet:
    """The verdicts of one shape. Each known node is in exactly one of the three collections."""

    __slots__ = ("_checksum", "_messages", "failed", "hopeless", "passing", "position", "shape")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.position: int | None = None
        self.passing: set[str] = set()
        self.failed: dict[str, str] = {}
        self.hopeless: dict[str, str] = {}
        self._checksum = 0  # the sum of the hashes of its nodes' names
        self._messages: dict[Refusal, tuple[bool, str]] = {}

    def redo(self, names: Collection[str], books: dict[str, Book]) -> None:
        shape, passing, failed, hopeless = self.shape, self.passing, self.failed, self.hopeless
        one_by_one = len(names) < _WORTH_COMPARING or any(
            ask.only.ids or ask.only.not_ids for ask in shape.wish.asks
        )
        alike: dict[object, Refusal | None] = {}
        for name in names:
            if name in passing or name in failed or name in hopeless:
                self._checksum -= hash(name)
            passing.discard(name)
            failed.pop(name, None)
            hopeless.pop(name, None)
            if (book := books.get(name)) is None:
                continue
            self._checksum += hash(name)
            refusal = barred(shape, book)
            if refusal is None:
                room = book.room
                if one_by_one or book.holds:
                    refusal = lacks_room(shape, book, room)
                elif (likeness := room.likeness) in alike:
                    refusal = alike[likeness]
                else:
                    refusal = alike[likeness] = lacks_room(shape, book, room)
            if refusal is None:
                passing.add(book.name)
                continue
            if refusal not in self._messages:
                self._messages[refusal] = (refusal.resolvable, refusal.message)
            resolvable, message = self._messages[refusal]
            (failed if resolvable else hopeless)[book.name] = message

    def commonest_refusal(self) -> str:
        """Among the nodes that are only full, if there are any."""
        commonest = Counter((self.failed or self.hopeless).values()).most_common(1)
        return commonest[0][0].removeprefix(SIGNATURE) if commonest else "there are no nodes"

    def sort(self, names: Sequence[str]) -> Sorted:
        known = len(self.passing) + len(self.failed) + len(self.hopeless)
        # When all nodes are offered, their hashes prove it in a third of the time that looking each up takes.
        if len(names) == known >= _WORTH_COMPARING and have_checksum(names, self._checksum):
            return Sorted(list(self.passing), self.failed.copy(), self.hopeless.copy())
        passed = list(filter(self.passing.__contains__, names))
        if len(passed) == len(names):
            return Sorted(passed, {}, {})
        refused = set(filterfalse(self.passing.__contains__, names))
        failed, hopeless = _among(self.failed, refused), _among(self.hopeless, refused)
        if len(failed) + len(hopeless) < len(refused):
            unknown = refused.difference(failed, hopeless)
            hopeless |= dict.fromkeys(unknown, Refusal(Reason.UNKNOWN_NODE).message)
        return Sorted(passed, failed, hopeless)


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
        self._sheets: OrderedDict[Shape, Sheet] = OrderedDict()

    def sheet(self, shape: Shape) -> Sheet:
        ledger = self._ledger
        sheet = self._sheets.get(shape)
        changed = ledger.changes.since(sheet.position) if sheet else None
        if sheet is None or changed is None:
            sheet = self._sheets[shape] = Sheet(shape)
            most = min(_MOST_SHAPES, _MOST_VERDICTS // (len(ledger.books) + 1) + 1)
            while len(self._sheets) > most:
                self._sheets.popitem(last=False)
            self._sheets[shape] = sheet
        if changed is None or changed:
            sheet.redo(changed or ledger.books, ledger.books)
        sheet.position = ledger.changes.position
        self._sheets.move_to_end(shape)
        return sheet

    def sort(self, shape: Shape, names: Sequence[str]) -> Sorted:
        if shape in self._sheets or len(names) * 8 >= len(self._ledger.books):
            return self.sheet(shape).sort(names)
        few = Sheet(shape)  # not worth judging the whole cluster
        few.redo(names, self._ledger.books)
        return few.sort(names)
