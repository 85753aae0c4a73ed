"""Which geometry an idle MIG card gets. Its first pod fixes that for all who follow."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from app.devices.cards import Card, Need
from app.devices.mig import Instance
from app.ledger.ledger import Ledger
from app.ledger.records import Task

_MOST_PODS = 256


class Waiting(NamedTuple):
    """The other pods that have no place yet."""

    ledger: Ledger
    task: Task
    dialect: str
    has_place: Callable[[str], bool]

    def best_first(self, card: Card, options: Sequence[Instance]) -> list[Instance]:
        """Its own gang must fit. Then the pod gets no more than it needs, and leaves most to the others."""
        group = self.task.pod.member.group
        job = self.ledger.jobs.by_key.get(group) if group else None
        fellows = self._asked(job.pending.values() if job else (), card)
        others = self._asked(self.ledger.pending.values(), card)

        def rank(chosen: Instance) -> tuple[int, ...]:
            geometry = chosen.placement.geometry
            left = [i.memory for i in card.instances if i.placement.geometry == geometry and i != chosen]
            (served, spent), (others_served, others_spent) = _served(fellows, left), _served(others, left)
            largest = max(left, default=0)
            return (-served, chosen.memory, spent, -others_served, others_spent, -largest, -len(left))

        return sorted(options, key=rank)

    def _asked(self, tasks: Iterable[Task], card: Card) -> list[int]:
        needs: list[Need] = []
        for task in islice(tasks, _MOST_PODS):
            ask = task.shape.wish.ask_in(self.dialect)
            is_waiting = task.uid != self.task.uid and not (task.shape.flaw or self.has_place(task.uid))
            if ask and ask.only.allows(card) and is_waiting:
                needs += ask.needs
        return sorted(need.least_instance(card) for need in needs)


def _served(asked: Sequence[int], sizes: Sequence[int]) -> tuple[int, int]:
    """How many get an instance, and the memory of those instances. Both lists are in rising order."""
    count = spent = 0
    for size in sizes:
        if count < len(asked) and asked[count] <= size:
            count, spent = count + 1, spent + size
    return count, spent
