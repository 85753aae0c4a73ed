"""A bounded search through sets of candidates, for one that is cheaper than the greedy choice."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain

from app.ledger.records import Task
from app.planner.search.draft import Draft
from app.planner.search.pauses import Search
from app.planner.search.rule import Price, Rule

_STEPS_AT_ONCE = 16


@dataclass
class CheaperSets:
    """A depth-first search, which leaves a branch that costs as much as the best or cannot be enough."""

    rule: Rule
    could_do: Callable[[Sequence[Task]], bool]  # a quick test, which is never wrong when it says no
    try_out: Callable[
        [Sequence[Task]], Search[bool]
    ]  # it lowers `bound`, and says if no more victims are needed
    bound: Price
    steps: int
    complete: Callable[[list[Task]], list[Task]] = list  # adds those who must go with them

    def among(self, kinds: Sequence[Sequence[Task]], chosen: Sequence[Task] = ()) -> Search[None]:
        if chosen and self.could_do(chosen) and (yield from self.try_out(chosen)):
            return
        taken = {task.uid for task in chosen}
        left = [[task for task in kind if task.uid not in taken] for kind in kinds]
        for at, kind in enumerate(left):
            if self.steps <= 0 or not self.could_do([*chosen, *chain(*left[at:])]):
                return
            for count in range(1, len(kind) + 1):
                self.steps -= 1
                if self.steps % _STEPS_AT_ONCE == 0:
                    yield
                more = self.complete([*chosen, *kind[:count]])
                if self.rule.price(more) >= self.bound:
                    break
                yield from self.among(left[at + 1 :], more)


def by_kind(draft: Draft, tasks: Sequence[Task], rule: Rule, *, labels: bool = False) -> list[list[Task]]:
    """The cheapest first. Pods of a kind differ only in what breaks ties, so a set takes the first ones."""
    ledger, kinds = draft.ledger, dict[Hashable, list[Task]]()
    prices = {task.uid: rule.price([task]) for task in tasks}
    for task in sorted(tasks, key=lambda task: prices[task.uid]):
        pod = task.pod
        job = (pod.member.group, pod.member.role, task.uid in ledger.holds and task.uid)
        limits = (ledger.jobs.queue_of(task), pod.member.backfill, ledger.catalog.budgets_of(pod))
        room = (task.node, task.shape, task.seats, task.devices)
        kind = (room, job, limits, prices[task.uid][:2], labels and (pod.labels, pod.rules))
        kinds.setdefault(kind, []).append(task)
    return list(kinds.values())
