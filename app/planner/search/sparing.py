"""Gives back each victim that a workload can do without."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from app.ledger.records import Shape, Task
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.place import SMALL, are_alike, place
from app.planner.search.rule import Rule
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.limits import over_quota
from app.quota.used import Used


def give_back(
    view: View,
    draft: Draft,
    workload: Workload,
    rule: Rule,
    *,
    used: Used | None = None,
    among: Among = None,
) -> Search[Draft]:
    """Restores each victim that the workload can do without, if need be by moving its own pods."""
    units: dict[Hashable, list[Task]] = {}
    for task in draft.victims.values():
        hold = view.ledger.holds.get(task.uid)
        units.setdefault(hold.plan if hold else task.pod.member.group or task.uid, []).append(task)
    spare = _Sparing(view, workload, rule, used, among)
    for unit in sorted(units.values(), key=rule.price, reverse=True):
        if without := (yield from spare.all_of(draft, unit)):
            draft = without
        elif len(unit) > 1 and unit[0].uid not in view.ledger.holds:
            draft = yield from spare.part_of(draft, unit)
    return draft


class _Sparing(NamedTuple):
    view: View
    workload: Workload
    rule: Rule
    used: Used | None
    among: Among

    def all_of(self, draft: Draft, victims: Sequence[Task]) -> Search[Draft | None]:
        """The draft with these victims restored, if the workload is still whole. Else it stays as it was."""
        yield
        nodes = dict.fromkeys([*(task.node for task in victims), *draft.near(victims)])
        for task in victims:
            draft.restore(task.uid)
        before = [task for node in nodes for task in draft.placed_on(node)]
        for task in before:
            draft.unplace(task.uid)
        displaced = []
        for task in before:
            if placed := draft.fit_room(task, task.node):
                draft.place(placed)
            else:
                displaced.append(task)
        for task in draft.breaking_rules(task for task in before if task.uid in draft.placed):
            draft.unplace(task.uid)
            displaced.append(task)
        if whole := (yield from self._place_again(draft, displaced)):
            return whole
        for task in before:
            if task.uid in draft.placed:
                draft.unplace(task.uid)
        for task in victims:
            draft.take(task)
        for task in before:
            if (state := draft.ledger.nodes.get(task.node)) and state.offer:
                draft.place(task)
        return None

    def part_of(self, draft: Draft, members: Sequence[Task]) -> Search[Draft]:
        """Restores a gang's members one by one, and keeps that only if the gang then stays whole."""
        trial, needed = draft.fork(), []
        for task in sorted(members, key=lambda task: task.pod.created):
            if without := (yield from self.all_of(trial, [task])):
                trial = without
            else:
                needed.append(task)
        check = trial.fork()
        for task in needed:
            check.restore(task.uid)
        full = self.rule.in_full(check, needed)
        return trial if full is not None and len(full) == len(needed) else draft

    def _place_again(self, draft: Draft, displaced: Sequence[Task]) -> Search[Draft | None]:
        view, workload, used = self.view, self.workload, self.used
        outcome: Draft | Failure = draft
        if displaced and not all(_has_room(draft, shape) for shape in {task.shape for task in displaced}):
            outcome = Failure(0, None)
        elif displaced:
            outcome = yield from place(
                view, draft, workload, among=self.among, used=used, usable=self.rule.usable
            )
        queue = view.queue(workload.job)
        if isinstance(outcome, Draft) and not over_quota(used or outcome, queue, outcome.demand):
            return outcome
        pods = workload.root.pods
        if len(pods) > SMALL or (isinstance(outcome, Failure) and are_alike(draft.ledger, pods)):
            return None
        afresh = draft.fork()  # other members, or another arrangement, may do
        for uid in list(afresh.placed):
            afresh.unplace(uid)
        outcome = yield from place(
            view, afresh, workload, among=self.among, used=used, usable=self.rule.usable
        )
        return outcome if isinstance(outcome, Draft) else None


def _has_room(draft: Draft, shape: Shape) -> bool:
    """A quick test that spares most victims a search. It is never wrong when it says no."""
    if any(draft.changed_nodes_for(shape)):
        return True
    return draft.placer.fits_now(shape) and draft.has_unchanged(draft.placer.verdicts.of(shape).passing)
