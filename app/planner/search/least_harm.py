"""Betters the greedy choice of victims, which looks at one pod at a time."""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import inf

from app.ledger.records import Shape, Task
from app.placement.constraints import Constraint, constraints_of
from app.placement.fit import barred, misfit
from app.placement.neighbours import APART
from app.planner.search.cheaper_sets import CheaperSets, by_kind
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.place import SMALL, place
from app.planner.search.rule import Price, Rule
from app.planner.search.sparing import give_back
from app.planner.search.victims import make_room, without_leaving
from app.planner.search.workload import Workload
from app.planner.view import View

_FEW_NODES = 16
_MOST_STEPS, _MOST_PLACEMENTS = 1500, 150


def least_harm(view: View, start: Draft, workload: Workload, rule: Rule) -> Search[Draft | Failure]:
    """A fork on which the workload is whole, with victims that the rule permits."""
    outcome = yield from make_room(view, start, workload, rule)
    if isinstance(outcome, Failure) and (confined := rule.confine(start)):
        again = yield from make_room(view, confined, workload, rule)
        outcome = again if isinstance(again, Draft) else outcome
    if isinstance(outcome, Draft) and not outcome.victims:
        return outcome
    # A cheaper set might lie in a domain that is too small for the job's later pods.
    job = workload.job
    has_chosen_domain = (
        isinstance(outcome, Draft) and job.has_topology and len(job.pending) > len(outcome.placed)
    )
    if len(view.ledger.nodes) <= _FEW_NODES and len(workload.root.pods) <= SMALL and not has_chosen_domain:
        base = yield from without_leaving(start, rule)
        outcome = yield from _AllSets(view, base, workload, rule, outcome).search()
    if isinstance(outcome, Draft) and _leaves_room_unused(outcome):
        outcome = yield from _into_freed_room(view, start, workload, rule, outcome)
    return outcome


def _leaves_room_unused(draft: Draft) -> bool:
    freed = {task.node for task in draft.victims.values()}
    outside = {task.shape for task in draft.placed.values() if task.node not in freed}
    return any(draft.fits(shape, node) for shape in outside for node in freed)


def _into_freed_room(view: View, start: Draft, workload: Workload, rule: Rule, found: Draft) -> Search[Draft]:
    """Its pods go first to the nodes that its victims free anyway, so that others can have the idle ones."""
    draft = yield from without_leaving(start, rule)
    for victim in found.victims.values():
        draft.take(victim)
    outcome = yield from place(view, draft, workload, usable=rule.usable)
    if isinstance(outcome, Draft):
        outcome = yield from give_back(view, outcome, workload, rule)
    return outcome if isinstance(outcome, Draft) and rule.permits(outcome) else found


class _AllSets:
    """On a small cluster, tries the sets of victims themselves, and asks `place` about each."""

    def __init__(
        self, view: View, base: Draft, workload: Workload, rule: Rule, best: Draft | Failure
    ) -> None:
        self._view, self._base, self._workload, self._rule, self._best = view, base, workload, rule, best
        self._shapes = Counter(task.shape for task in workload.root.pods if not base.has_place(task.uid))
        self._missing = workload.root.lacks(base.has_place)[0]
        self._places: dict[Hashable, float] = {}
        self._placements = _MOST_PLACEMENTS
        bound = (
            rule.price(self._new_victims(best))._replace(ties=()) if isinstance(best, Draft) else Price(inf)
        )
        self._sets = CheaperSets(rule, self._could_do, self._try_out, bound, _MOST_STEPS, self._complete)

    def search(self) -> Search[Draft | Failure]:
        ledger, base = self._view.ledger, self._base
        tenants = (task for state in ledger.nodes.values() for task in state.tenants())
        candidates = [task for task in tenants if task.uid not in base.removed and self._rule.may_take(task)]
        constraints = {each for task in self._workload.root.pods for each in constraints_of(task, ledger)}
        if isinstance(self._best, Failure) and (yield from self._is_hopeless(candidates, constraints)):
            return self._best
        yield from self._sets.among(by_kind(base, candidates, self._rule, labels=bool(constraints)))
        return self._best

    def _is_hopeless(self, candidates: Sequence[Task], constraints: set[Constraint]) -> Search[bool]:
        """If it cannot start without all of them, fewer will not do, unless a rule needs some to stay."""
        if not self._could_do(candidates):
            return True
        company = (each.counted for each in constraints if each.refusal.reason not in APART)
        if any(counted.matches(task.pod, self._view.ledger) for counted in company for task in candidates):
            return False
        return (yield from self._place(self._without(candidates))) is None

    def _complete(self, chosen: list[Task]) -> list[Task]:
        return (self._are_present(chosen) and self._rule.in_full(self._base, chosen)) or chosen

    def _try_out(self, chosen: Sequence[Task]) -> Search[bool]:
        victims = self._rule.in_full(self._base, chosen) if self._are_present(chosen) else None
        if victims is None:
            return False
        self._placements -= 1
        if self._placements <= 0:
            self._sets.steps = 0
        draft = self._without(victims)
        found = yield from self._place(draft)
        if found and not self._rule.permits(found):
            confined = self._rule.confine(draft)
            found = (yield from self._place(confined)) if confined else None
        if found is None:
            return False
        # A victim must be needed for room or for a limit, and not only to earn a ground against another.
        found = yield from give_back(self._view, found, self._workload, self._rule)
        if not self._rule.permits(found):
            return False
        self._best, self._sets.bound = found, self._rule.price(self._new_victims(found))._replace(ties=())
        return True

    def _without(self, victims: Sequence[Task]) -> Draft:
        draft = self._base.fork()
        for victim in victims:
            draft.take(victim)
        return draft

    def _place(self, draft: Draft) -> Search[Draft | None]:
        outcome = yield from place(self._view, draft, self._workload, usable=self._rule.usable)
        return outcome if isinstance(outcome, Draft) else None

    def _could_do(self, victims: Sequence[Task]) -> bool:
        nodes = [name for name, state in self._view.ledger.nodes.items() if state.offer]
        places = (
            min(n, sum(self._places_on(node, shape, victims) for node in nodes))
            for shape, n in self._shapes.items()
        )
        return sum(places) >= self._missing

    def _places_on(self, node: str, shape: Shape, victims: Sequence[Task]) -> float:
        going = frozenset(task.uid for task in victims if task.node == node or task.devices)
        if (key := (node, shape, going)) not in self._places:
            state = self._view.ledger.nodes[node]
            room = state.room_without(going | self._base.removed.keys())
            fits = not (barred(shape, state) or misfit(shape, room))
            self._places[key] = max(self._view.placer.scores.places_in(shape, room), 1) if fits else 0
        return self._places[key]

    def _are_present(self, tasks: Sequence[Task]) -> bool:
        """The cluster may have changed during a pause."""
        return all(map(self._base.has_tenant, tasks))

    def _new_victims(self, draft: Draft) -> list[Task]:
        return [task for uid, task in draft.victims.items() if uid not in self._base.victims]
