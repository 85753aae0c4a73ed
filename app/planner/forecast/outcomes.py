"""How the first forecast for each pod has turned out."""

from collections import Counter
from enum import StrEnum, auto
from typing import NamedTuple

from app.ledger.records import Task
from app.planner.forecast.estimate import Wait
from app.planner.view import View

_WORTH_JUDGING = 60  # seconds. To say that a pod with room is about to start is no feat


class Start(NamedTuple):
    """In seconds since 1970."""

    expected: float
    latest: float


class Verdict(StrEnum):
    """When a pod started, as the metric spells it."""

    EARLY = auto()  # in under half the expected wait
    CLOSE = auto()  # within a factor of two
    LATE = auto()  # after twice the expected wait, but by the latest time
    PAST_LATEST = auto()


def verdict(waited: float, forecast: Wait) -> Verdict:
    if waited > forecast.latest:
        return Verdict.PAST_LATEST
    if waited > 2 * forecast.expected:
        return Verdict.LATE
    return Verdict.CLOSE if 2 * waited >= forecast.expected else Verdict.EARLY


class Outcomes:
    def __init__(self, view: View) -> None:
        self._view = view
        self._first: dict[str, tuple[float, Wait]] = {}  # by UID, with when it was made
        self.counts = Counter[Verdict]()
        view.ledger.indexes.append(self)

    def note(self, uid: str, made_at: float, wait: Wait) -> None:
        if uid not in self._first and uid in self._view.ledger.pending:
            self._first[uid] = (made_at, wait)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if (
            old
            and self._first
            and not (new and new.pod.waiting)
            and (first := self._first.pop(old.uid, None))
        ):
            waited, forecast = self._view.now - first[0], first[1]
            if new and new.node and max(waited, forecast.expected) >= _WORTH_JUDGING:
                self.counts[verdict(waited, forecast)] += 1
