"""What `victims.make_room` needs to know of who may be taken for whom, and the rule of reservations."""

from collections.abc import Callable, Container, Iterator, Sequence
from enum import StrEnum
from math import inf, log2
from typing import NamedTuple, Protocol

from app.ledger.records import Shape, Task
from app.planner.context import Context
from app.planner.policy.precedence import borrows_from
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload
from app.quota.usage import Standing


class Cause(StrEnum):
    PREEMPTION = "preemption"
    RECLAIM = "reclaim"
    BACKFILL = "backfill"
    YIELD = "yield"
    DEFRAGMENT = "defragment"
    SHORT_GANG = "short_gang"


class Victim(NamedTuple):
    task: Task
    cause: Cause
    why: str


class Rule(Protocol):
    def nodes(self) -> Iterator[str]:
        """Where candidates may be, the most promising first."""

    def could_clear(self, draft: Draft, shape: Shape, node: str) -> bool:
        """A quick test for a node that the draft has not changed. It is never wrong when it says no."""
        return True

    def may_take(self, task: Task) -> bool: ...

    def rank(self, task: Task) -> float:
        """What it costs to take it. Minus infinity is next to nothing."""

    def tie(self, task: Task) -> tuple[float, float]:
        """Decides between sets of as many pods of equal rank. As a rule, the youngest go."""
        return 0, -task.pod.created

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        """These and all who must go with them; None if they may not go beside those that the draft took."""

    def keeps_within(self, draft: Draft) -> bool:
        """Whether it may take all those victims, for pods in just those places."""
        return True


class Patience(Rule):
    """For a reservation, which takes nobody and waits for them to end.

    A pod that has run long will probably go on, so the rank is its age, in doublings.
    """

    def __init__(self, context: Context, workload: Workload) -> None:
        self._context, self._ledger, self._workload = context, context.ledger, workload

    def nodes(self) -> Iterator[str]:
        def promise(name: str) -> tuple[float, int, str]:
            tenants = self._ledger.nodes[name].tenants()
            tenants = [task for task in tenants if task.shape.wants_devices] or tenants
            oldest = min(tenants, key=lambda task: task.pod.started)
            return (self.rank(oldest), len(tenants), name)

        busy = [name for name, state in self._ledger.nodes.items() if state.claims or state.holds]
        return iter(sorted(busy, key=promise))

    def may_take(self, task: Task) -> bool:
        """Other schedulers' pods may be there for good, and a gang's own members wait for the rest."""
        ledger = self._ledger
        if task.uid in ledger.leaving:
            return True
        if not ledger.jobs.is_ours(task) or task.uid in ledger.stuck:
            return False
        own = self._workload.is_gang and task.pod.member.group == self._workload.key
        return not own and self._context.usage.standing(task.uid) is not Standing.RESERVED

    def rank(self, task: Task) -> float:
        if task.uid in self._ledger.leaving or borrows_from(self._context, task, self._workload.job):
            return -inf
        age = 0 if task.pod.waiting else max(self._context.now - task.pod.started, 0)
        return int(log2(1 + age / max(self._context.settings.reserve_after, 1)))

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        return list(victims)


def sure_under(context: Context, rule: Rule) -> Callable[[Task], Container[str] | None]:
    """A reservation may guess at the rules that only kube-scheduler judges. An eviction may not."""
    return context.feedback.likely if isinstance(rule, Patience) else context.feedback.usable
