"""The nodes' state as arrays, one row each, so that thousands can be scored at once.

The arrays only rank nodes. Whether a pod really fits is always decided in `fit`, with exact integers.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from app.ledger.book import Book
from app.ledger.ledger import Ledger
from app.ledger.room import Room
from app.model.quantity import CPU, MEMORY

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

CPU_IDLE, CPU_ALL, MEMORY_IDLE, MEMORY_ALL, CARDS_IDLE, CARDS_ALL, QUEUED, SOFT_TAINT = range(8)


class Fleet:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._position: int | None = None
        self._rows: dict[str, int] = {}
        self.names: list[str] = []
        self.columns: Floats = np.zeros((8, 0))

    def rows(self, names: Iterable[str]) -> Rows:
        return np.array([row for row in map(self._rows.get, names) if row is not None], dtype=np.intp)

    def catch_up(self) -> None:
        books = self._ledger.books
        changed = self._ledger.changes.since(self._position)
        self._position = self._ledger.changes.position
        if changed is None or len(self.names) > 2 * len(books) + 64:  # rows of nodes long gone
            self._rows, self.names, changed = {}, [], set(books)
        for name in sorted(changed - self._rows.keys()):
            self._rows[name] = len(self.names)
            self.names.append(name)
        if (missing := len(self.names) - self.columns.shape[1]) > 0:
            self.columns = np.pad(self.columns, ((0, 0), (0, missing + 64)))
        for name in changed:
            book = books.get(name)
            self.columns[:, self._rows[name]] = self._row(book) if book and book.offer else 0

    def _row(self, book: Book) -> tuple[float, ...]:
        room, node = book.room, book.empty.offer.node
        assumed = (
            self._ledger.unconfirmed(uid)
            for uid, t in book.claims.items()
            if t.allocation and not t.awaits_plugin
        )
        queued = sum(1 for _ in book.awaiting()) + sum(map(bool, assumed))
        queued += sum(hold.task.allocation is not None for hold in book.holds.values())
        return (
            room.idle.get(CPU, 0),
            node.allocatable.get(CPU, 0),
            room.idle.get(MEMORY, 0),
            node.allocatable.get(MEMORY, 0),
            idle_cards(room),
            idle_cards(book.empty),
            queued,
            any(taint.effect == "PreferNoSchedule" for taint in node.taints),
        )


def idle_cards(room: Room) -> float:
    inventory = room.offer.inventory
    if inventory is None or inventory.problem:
        return 0
    if inventory.kubelet_picks:
        return max(room.idle.get(inventory.resource, 0), 0)
    return sum(
        max(0.0, min(1 - use.memory / (card.memory or 1), 1 - use.cores / (card.cores or 1)))
        for card, use in zip(inventory.cards, room.use, strict=True)
        if card.usable and not use.whole
    )
