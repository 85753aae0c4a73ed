"""Puts pods on the nodes of one domain: greedily, or by a bounded search for a small gang."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Protocol

from app.ledger.records import Task
from app.model.quantity import CPU
from app.placement.constraints import constraints_of, kind_of_pod, unjudged
from app.placement.fit import barred
from app.placement.refusal import Reason, Refusal
from app.planner.search.candidates import Candidates
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.reshuffle import place_anew, reshuffled
from app.planner.search.rule import Price
from app.planner.search.survey import Nodes
from app.planner.search.workload import Workload
from app.planner.view import DomainChoice, View
from app.quota.limits import over_quota
from app.quota.used import Used

Among = Container[str] | None  # None is the whole cluster

_MOST_STEPS = 600
_MOST_BRANCHES = 6
_ALL_BUT_SKEW = frozenset(Reason) - {Reason.SKEW}  # later members may even a spread out


class Finder(Protocol):
    """Makes room where there is none."""

    def find(
        self, draft: Draft, task: Task, to_come: int, allows: Callable[[str], bool], within: Nodes
    ) -> Search[str | None]:
        """The node that it has cleared on the draft. `to_come` is how many like this pod are left."""

    def promise(self, nodes: Iterable[str]) -> float:
        """Lower for nodes whose victims are likely to be cheaper."""

    def clear(self, draft: Draft, tasks: Sequence[Task], within: Nodes) -> Search[bool]:
        """Takes all that it may from as many nodes as these pods could need. False if that is nobody."""

    def price(self, victims: Collection[Task]) -> Price: ...


@dataclass
class Arranger:
    view: View
    workload: Workload
    among: Among
    finder: Finder | None
    used: Used | None
    usable: Callable[[Task], Among] | None
    # What the last pod met.
    _refusal: Refusal | None = None
    _rule: Refusal | None = None
    _reshuffled_in_vain: set[Hashable] = field(default_factory=set)

    def would_strand(self, node: str) -> Refusal | None:
        return self._first_domain.refusal(node) if self._first_domain else None

    @cached_property
    def _first_domain(self) -> DomainChoice | None:
        return self.view.first_domain(self.workload.root.pods[0])

    def all_of(self, draft: Draft, candidates: Candidates, wanted: Sequence[Task]) -> Search[Failure | None]:
        """In this order. It goes on after a failure, since its status says how many members do fit."""
        to_come, failure, hopeless, count = Counter(task.shape for task in wanted), None, set[Hashable](), 0
        for task in wanted:
            if hopeless and kind_of_pod(task, draft.ledger) in hopeless:
                continue
            if placed := (yield from self._place(draft, candidates, task, to_come[task.shape])):
                draft.place(placed)
                count, to_come[task.shape] = count + 1, to_come[task.shape] - 1
            else:
                failure = failure or Failure(0, task, self._refusal, self._rule)
                hopeless.add(kind_of_pod(task, draft.ledger))
                if self.finder:
                    break
            yield
        return failure and failure._replace(placed=count)

    def enough_of(
        self, draft: Draft, candidates: Candidates, wanted: Sequence[Task], spare: Sequence[Task]
    ) -> Search[Failure | None]:
        """The same, with `spare` members in place of those that find no room."""
        if not spare:
            return (yield from self.all_of(draft, candidates, wanted))
        (missing, by_role), feedback = self.workload.root.lacks(draft.has_place), self.view.feedback
        to_come, failure, hopeless = Counter(task.shape for task in wanted), None, set[Hashable]()
        for task in (*wanted, *spare):
            if not _is_needed(task, missing, by_role) or (
                hopeless and kind_of_pod(task, draft.ledger) in hopeless
            ):
                continue
            if placed := (yield from self._place(draft, candidates, task, to_come[task.shape])):
                draft.place(placed)
                missing, to_come[task.shape] = missing - 1, to_come[task.shape] - 1
                if by_role.get(role := task.pod.member.role):
                    by_role[role] -= 1
            else:
                failure = failure or Failure(0, task, self._refusal, self._rule)
                if not (self._refusal or feedback.avoided(task) or unjudged(task, draft.ledger)):
                    hopeless.add(kind_of_pod(task, draft.ledger))
            yield
        return (failure or Failure(0, None)) if missing else None

    def exhaustively(self, draft: Draft, candidates: Candidates, tasks: Sequence[Task]) -> Search[bool]:
        """Depth first and bounded, over nodes that differ. The draft is changed and changed back."""
        root, steps, dead_ends = self.workload.root, iter(range(_MOST_STEPS)), set[Hashable]()
        shapes, ledger, job = (
            list(dict.fromkeys(task.shape for task in tasks)),
            draft.ledger,
            self.workload.job,
        )
        kinds = {t.uid: (kind_of_pod(t, ledger), t.pod.member.role, job.subgroup_of(t)) for t in root.pods}
        numbers = {uid: list(kinds.values()).index(kind) for uid, kind in kinds.items()}
        counted = dict.fromkeys(c.counted for task in tasks for c in constraints_of(task, ledger))
        divisions = [draft.placer.tallies.of(each).division.domain_of for each in counted]

        def signature(node: str) -> Hashable:
            bars = (barred(shape, ledger.nodes[node]) for shape in shapes)
            room = node if any(shape.names_cards for shape in shapes) else draft.room(node).signature
            return (room, *bars, *(domain_of.get(node) for domain_of in divisions))

        def extend(at: int) -> Search[bool]:
            missing, by_role = root.lacks(draft.has_place)
            state = Counter((t.node, numbers.get(uid), *t.seats) for uid, t in draft.placed.items())
            key = (at, frozenset(state.items()))
            if not missing or missing > len(tasks) - at or key in dead_ends or next(steps, None) is None:
                return not missing and draft.keeps_rules()
            yield
            is_needed = bool(root.subgroups) or _is_needed(tasks[at], missing, by_role)
            unlike: dict[Hashable, Task] = {}
            for placed in islice(
                self._options(draft, candidates, tasks[at], 1, _ALL_BUT_SKEW), 8 * _MOST_BRANCHES * is_needed
            ):
                unlike.setdefault(signature(placed.node), placed)
            for placed in list(unlike.values())[:_MOST_BRANCHES]:
                if not draft.fits(placed.shape, placed.node):  # the cluster changed during a pause
                    continue
                draft.place(placed)
                if (yield from extend(at + 1)):
                    return True
                draft.unplace(placed.uid)
            dead_ends.add(key)
            return (yield from extend(at + 1))

        return (yield from extend(0))

    def _place(self, draft: Draft, candidates: Candidates, task: Task, to_come: int) -> Search[Task | None]:
        placed = next(self._options(draft, candidates, task, to_come), None)
        if placed is None and (task.shape.dra or task.shape.limits) and draft.placed and not self._refusal:
            placed = self._reshuffled(draft, task)
        if placed is None and self.finder and (allows := self._allowed_nodes(draft, task)):
            node = yield from self.finder.find(draft, task, max(to_come, 1), allows, candidates.within)
            placed = draft.fit(task, node) if node else None
        return placed

    def _reshuffled(self, draft: Draft, task: Task) -> Task | None:
        allows, neighbours = self._allowed_nodes(draft, task), draft.neighbours(task)
        if not allows:
            return None
        queue = self.view.queue(self.workload.job)
        for node in dict.fromkeys(each.node for each in draft.placed.values()):
            tried = (node, task.shape, len(draft.removed), *(each.uid for each in draft.placed_on(node)))
            if tried in self._reshuffled_in_vain:
                continue
            self._reshuffled_in_vain.add(tried)
            if not allows(node) or (neighbours and neighbours.refusal(node)):
                continue
            if found := reshuffled(draft, task, node):
                *moved, placed = found
                trial = place_anew(draft.fork(), moved)
                if not over_quota(self.used or trial, queue, trial.demand.with_pod(placed, trial.usage)):
                    self._reshuffled_in_vain.remove(tried)
                    place_anew(draft, moved)
                    return placed
        return None

    def _options(
        self,
        draft: Draft,
        candidates: Candidates,
        task: Task,
        to_come: int,
        rules: Container[Reason] | None = None,
    ) -> Iterator[Task]:
        """The pod in free room, on one node after another."""
        if (allows := self._allowed_nodes(draft, task)) is None:
            return
        queue, used = self.view.queue(self.workload.job), self.used or draft
        neighbours = draft.neighbours(task)
        for name in candidates(task, to_come):
            if not allows(name):
                continue
            if neighbours and (rule := neighbours.refusal(name, rules)):
                self._rule = self._rule or rule
            elif placed := draft.fit_room(task, name):
                # Only now is it known which cards it would get.
                if refusal := over_quota(used, queue, draft.demand.with_pod(placed, draft.usage)):
                    self._refusal = refusal
                else:
                    yield placed

    def _allowed_nodes(self, draft: Draft, task: Task) -> Callable[[str], bool] | None:
        """None if its queue's limits leave it no node."""
        avoided = self.view.feedback.avoided(task)
        over = self.view.overruns(self.used or draft, self.workload.job, task, draft.demand, draft)
        self._refusal, self._rule = over.everywhere if over else None, None
        if self._refusal:
            return None
        usable = self.usable(task) if self.usable else None
        within = [nodes for nodes in (self.among, usable) if nodes is not None]
        pools = None
        if draft.admits:
            least = draft.usage.least_charge(task.shape)
            pools = [
                p
                for p in draft.usage.pool_names
                if draft.admits(draft.demand.plus(task, least, p, draft.usage))
            ]

        def allows(name: str) -> bool:
            if name in avoided or any(name not in nodes for nodes in within):
                return False
            if pools is not None and draft.usage.pool_of(name) not in pools:
                return False
            if over and (refusal := over.on(name)):
                self._refusal = refusal
                return False
            return not self.would_strand(name)

        return allows

    def order(self, task: Task) -> tuple[float, ...]:
        """The largest first, but a pod that depends on others' places after them."""
        needs = [need for ask in task.shape.wish.asks[:1] for need in ask.needs]
        memory = sum(need.memory + 1e6 * (need.percent or 0) for need in needs)
        devices = task.shape.dra.least_by_class().total() if task.shape.dra else 0
        size = (-sum(need.cards for need in needs) - devices, -memory, -task.shape.request.get(CPU, 0))
        rules = task.pod.rules
        return (self.follows(task), bool(rules.affinity or rules.spread), *size)

    def follows(self, task: Task) -> bool:
        """Whether it needs the company of pods that are unlike it."""
        constraints = constraints_of(task, self.view.ledger) if task.pod.rules.affinity else ()
        return any(c.refusal.reason is Reason.POD_AFFINITY and not c.counts_itself for c in constraints)


def _is_needed(task: Task, missing: int, by_role: dict[str, int]) -> bool:
    return missing > sum(by_role.values()) or bool(by_role.get(task.pod.member.role))
