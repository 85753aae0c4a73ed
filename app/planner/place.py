"""The one search that chooses nodes for a workload."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import NamedTuple

from app.ledger.records import Shape, Task
from app.model.quantity import CPU
from app.placement.fit import barred
from app.placement.refusal import Refusal
from app.planner.context import Context
from app.planner.domains import Candidates, Domain, domains
from app.planner.draft import Draft
from app.planner.search import Search
from app.planner.workload import Workload
from app.quota.limits import Used, over_quota, over_quota_by_model
from app.quota.usage import model_of

# Makes room on the draft for a pod, given how many like it are to come and which nodes it may use.
Find = Callable[[Draft, Task, int, Callable[[str], bool]], Search[str | None]]

SMALL = 16  # pods; up to here, other arrangements are worth trying
_MOST_STEPS = 600
_MOST_BRANCHES = 6


class Failure(NamedTuple):
    placed: int  # how many of its pods had a place
    task: Task | None  # the first that had none
    refusal: Refusal | None = None  # a limit of its queue; None if room was lacking


def place(
    context: Context,
    draft: Draft,
    workload: Workload,
    *,
    among: Domain = None,
    find: Find | None = None,
    used: Used | None = None,
    sure: bool = False,
) -> Search[Draft | Failure]:
    """A fork of the draft on which the workload is whole. Pods that have a place there keep it.

    Free room comes first, and then what `find` makes. Limits are judged by `used`, else by the draft.
    Where a wrong guess would cost victims, it must be `sure` of the rules that only kube-scheduler judges.
    """
    root = workload.root
    wanted = sorted(root.first_choice(draft.has_place), key=_largest_first)
    if not wanted:
        return draft if root.is_complete else Failure(0, None)
    attempt = _Attempt(context, workload, among, None, find, used, sure)
    for attempt.domain in domains(draft, workload, wanted[0], len(wanted)):
        if isinstance(outcome := (yield from attempt.greedily(draft.fork(), wanted)), Draft):
            return outcome
    if len({task.shape for task in root.pods}) == 1:
        return outcome
    # A large member may have taken the only node that a choosier one could use.
    choices: dict[Shape, float] = {}
    for shape in dict.fromkeys(task.shape for task in wanted):
        verdicts = context.placer.verdicts.of(shape)
        choices[shape] = len(verdicts.passing) + (len(verdicts.failed) if find else 0) or inf
        yield
    choosiest_first = sorted(wanted, key=lambda task: choices[task.shape])
    if choosiest_first != wanted:
        second = yield from attempt.greedily(draft.fork(), choosiest_first)
        if isinstance(second, Draft):
            return second
    if len(root.pods) > SMALL or find:
        return outcome
    return (yield from attempt.exhaustively(draft.fork())) or outcome


@dataclass
class _Attempt:
    context: Context
    workload: Workload
    among: Domain
    domain: Domain
    find: Find | None
    used: Used | None
    sure: bool
    refusal: Refusal | None = None  # the limit that the last pod met

    def greedily(self, draft: Draft, wanted: Sequence[Task]) -> Search[Draft | Failure]:
        """The `wanted` pods in this order, and other members in place of those that find no room."""
        root, candidates = self.workload.root, Candidates(draft, self.workload)
        missing, by_role = root.lacks(draft.has_place)
        to_come, first = Counter(task.shape for task in wanted), {task.uid for task in wanted}
        spare = [task for task in root.pods if task.uid not in first and not draft.has_place(task.uid)]
        failure, hopeless = None, set()
        for task in (*wanted, *spare):
            if task.shape in hopeless or not _is_needed(task, missing, by_role):
                continue
            if placed := (yield from self._place(draft, candidates, task, to_come[task.shape])):
                draft.place(placed)
                missing, to_come[task.shape] = missing - 1, to_come[task.shape] - 1
                if by_role.get(role := task.pod.member.role):
                    by_role[role] -= 1
            else:
                failure = failure or Failure(0, task, self.refusal)
                if not (self.refusal or self.context.feedback.avoided(task) or task.shape.rules.unjudged):
                    hopeless.add(task.shape)
                if not spare:
                    failure = yield from self._count_the_rest(draft, candidates, wanted, task, failure)
                    return failure
            yield
        return (failure or Failure(0, None))._replace(placed=root.minimum - missing) if missing else draft

    def _count_the_rest(
        self, draft: Draft, candidates: Candidates, wanted: Sequence[Task], stopped_at: Task, failure: Failure
    ) -> Search[Failure]:
        """It cannot be whole any more, but its status says how many members do fit."""
        hopeless = {stopped_at.shape}
        for task in () if self.find else wanted:
            if task.shape not in hopeless and not draft.has_place(task.uid):
                if placed := next(self._options(draft, candidates, task, 1), None):
                    draft.place(placed)
                else:
                    hopeless.add(task.shape)
                yield
        root = self.workload.root
        return failure._replace(placed=root.minimum - root.lacks(draft.has_place)[0])

    def exhaustively(self, draft: Draft) -> Search[Draft | None]:
        """Depth first and bounded, over nodes that differ. The draft is changed and changed back."""
        root, steps, dead_ends = self.workload.root, iter(range(_MOST_STEPS)), set[Hashable]()
        tasks = sorted((task for task in root.pods if not draft.has_place(task.uid)), key=_largest_first)
        shapes = list(dict.fromkeys(task.shape for task in tasks))
        candidates = Candidates(draft, self.workload)

        def likeness(placed: Task) -> Hashable:
            state = draft.ledger.nodes[placed.node]
            return (draft.room(placed.node).likeness, *(barred(shape, state) for shape in shapes))

        def extend(at: int) -> Search[bool]:
            missing, by_role = root.lacks(draft.has_place)
            state = Counter((t.node, t.shape, t.pod.member.role, *t.cards) for t in draft.placed.values())
            key = (at, frozenset(state.items()))
            if not missing or missing > len(tasks) - at or key in dead_ends or next(steps, None) is None:
                return not missing
            yield
            options = self._options(draft, candidates, tasks[at], 1)
            unlike: dict[Hashable, Task] = {}
            for placed in islice(options, 8 * _MOST_BRANCHES * _is_needed(tasks[at], missing, by_role)):
                unlike.setdefault(likeness(placed), placed)
            for placed in list(unlike.values())[:_MOST_BRANCHES]:
                if not draft.fits(placed.shape, placed.node):  # the cluster changed during a pause
                    continue
                draft.place(placed)
                if (yield from extend(at + 1)):
                    return True
                draft.unplace(placed.uid)
            dead_ends.add(key)
            return (yield from extend(at + 1))

        return draft if (yield from extend(0)) else None

    def _place(self, draft: Draft, candidates: Candidates, task: Task, to_come: int) -> Search[Task | None]:
        placed = next(self._options(draft, candidates, task, to_come), None)
        if placed is None and self.find and (allows := self._allowed_nodes(draft, task)):
            node = yield from self.find(draft, task, to_come, allows)
            placed = draft.fit(task, node) if node else None
        return placed

    def _options(self, draft: Draft, candidates: Candidates, task: Task, to_come: int) -> Iterator[Task]:
        """The pod in free room, on one node after another."""
        if (allows := self._allowed_nodes(draft, task)) is None:
            return
        queue, used = self.context.queue(self.workload.job), self.used or draft
        for name in candidates(task, to_come):
            if allows(name) and (placed := draft.fit(task, name)):
                # Only now is it known which cards it would get.
                if refusal := over_quota(used, queue, draft.demand.plus(task, draft.usage.charge(placed))):
                    self.refusal = refusal
                else:
                    yield placed

    def _allowed_nodes(self, draft: Draft, task: Task) -> Callable[[str], bool] | None:
        """None if its queue's limits leave it no node."""
        queue, avoided = self.context.queue(self.workload.job), self.context.feedback.avoided(task)
        over = over_quota_by_model(self.used or draft, queue, task, draft.demand)
        if over and all(over.values()):
            self.refusal = next(iter(over.values()))
            return None
        self.refusal = None
        usable = self.context.feedback.usable(task) if self.sure else None
        within = [nodes for nodes in (self.among, self.domain, usable) if nodes is not None]

        def allows(name: str) -> bool:
            if name in avoided or any(name not in nodes for nodes in within):
                return False
            if task.shape.rules.one_per_node and self._has_twin(draft, task, name):
                return False
            state = draft.ledger.nodes.get(name)
            if over and state and state.offer and (refusal := over.get(model_of(state.offer))):
                self.refusal = refusal
                return False
            return True

        return allows

    def _has_twin(self, draft: Draft, task: Task, node: str) -> bool:
        holds = state.holds.values() if (state := draft.ledger.nodes.get(node)) else ()
        held = (h.task for h in holds if h.plan == self.workload.key and h.task.uid not in draft.removed)
        return any(other.shape == task.shape for other in (*draft.placed_on(node), *held))


def _is_needed(task: Task, missing: int, by_role: dict[str, int]) -> bool:
    return missing > sum(by_role.values()) or bool(by_role.get(task.pod.member.role))


def _largest_first(task: Task) -> tuple[float, ...]:
    needs = [need for ask in task.shape.wish.asks[:1] for need in ask.needs]
    memory = sum(need.memory + 1e6 * (need.percent or 0) for need in needs)
    return (-sum(need.cards for need in needs), -memory, -task.shape.request.get(CPU, 0))
