"""What GPU pods ask for, and whether they leave, learned from every pod that the ledger sees."""

from app.ledger.records import Shape, Task

_HALF_LIFE = 8192  # pods; an old mix fades
_MOST_SHAPES = 512
_RECENT = 1024  # starts and ends of pods


class Mix:
    def __init__(self) -> None:
        self.counts: dict[Shape, float] = {}
        self.seen = 0
        self._ends = 0.0  # their share of the recent starts and ends

    @property
    def turnover(self) -> float:
        """0 while the cluster only fills, and 1 when pods end as often as they start."""
        return min(2 * self._ends, 1)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if (ended := _has_cards(old)) != _has_cards(new):
            self._ends += (ended - self._ends) / _RECENT
        if old is None and new and new.shape.wish.wants_gpus and not new.shape.flaw:
            self.counts[new.shape] = self.counts.get(new.shape, 0) + 1
            self.seen += 1
            if self.seen % _HALF_LIFE == 0:
                self.counts = {shape: count / 2 for shape, count in self.counts.items()}
            if len(self.counts) > 2 * _MOST_SHAPES:
                self.counts = dict(self.commonest())

    def commonest(self) -> list[tuple[Shape, float]]:
        """Of two equally common shapes, the newer comes first."""
        return sorted(self.counts.items(), key=lambda item: item[1])[::-1][:_MOST_SHAPES]


def _has_cards(task: Task | None) -> bool:
    return bool(task and task.node and task.shape.wish.wants_gpus and not task.pod.finished)
