"""A Job's first pod ties the rest to its required domain, so it begins only where all of them could follow.

They could if a gang of them could reserve there: once the pods that will end have ended, and those that it
may evict have gone.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from math import inf

from app.ledger.holds import HoldKind
from app.ledger.job import Job
from app.ledger.node_state import NodeState
from app.ledger.pod_sets import WHOLE_GANG, asked_by, template_of
from app.ledger.records import Task
from app.model.topology import Level
from app.placement.constraints import node_groups_of
from app.placement.fit import barred, barred_for_good
from app.placement.neighbours import APART
from app.placement.refusal import Reason, Refusal
from app.placement.tallies import bound_members
from app.planner.moves import Moving, find_moves, has_movable_pods
from app.planner.policy.filling import pods_at_once
from app.planner.policy.reservation import AwaitEnd
from app.planner.search.failure import Failure
from app.planner.search.pauses import finish_or
from app.planner.search.survey import Survey
from app.planner.search.unmade import fellow_of
from app.planner.search.victims import make_room
from app.planner.search.workload import PodSet, Workload, single
from app.planner.view import View
from app.quota.limits import over_quota
from app.quota.used import NO_DEMAND, Emptied
from app.workloads.outline import MOST_PODS


def first_domain(view: View, task: Task) -> "FirstDomain | None":
    """None unless the pod would choose a required domain for a Job that must run whole."""
    pod = task.pod
    if not pod.member.topology or not (size := pods_at_once(view, task)):
        return None
    asked, job = asked_by(pod), view.ledger.jobs.of(task)
    wishes = (wish for key in (WHOLE_GANG, template_of(pod)) if key for wish in asked.get(key, ()))
    levels = [wish.level for wish in wishes if wish.required]
    if not levels or _has_begun(view, job, task):
        return None
    known = view.remembered()
    found: FirstDomain | None = known.get(key := ("first domain", task.uid, task.shape, size))
    if found is None or found.changes_at <= view.now:
        found = known[key] = FirstDomain(view, job, task, size, levels)
    return found


def _has_begun(view: View, job: Job, task: Task) -> bool:
    has_room = any(not hold.kind.waits for hold in job.holds.values())
    return has_room or bool(bound_members(view.ledger, task.pod.member.owner))


def _settled_on(state: NodeState) -> Iterator[Task]:
    """The pods that run there, or are about to."""
    yield from state.claims.values()
    yield from (hold.task for hold in state.holds.values() if hold.kind is not HoldKind.RESERVATION)


class FirstDomain:
    """Good until anything changes. A domain is judged when it is first asked about."""

    def __init__(self, view: View, job: Job, task: Task, size: int, levels: list[Level]) -> None:
        self._view, self._job, self._task, self._size = view, job, task, size
        self._division = view.ledger.levels.of(*levels)
        self._groups = node_groups_of(task, view.ledger)
        self._survey = Survey(view.draft(), single(job, task))
        self._is_open: dict[str, bool] = {}
        self.changes_at = inf

    def refusal(self, node: str) -> Refusal | None:
        if (domain := self._division.domain_of.get(node)) is None:
            return None  # the required level itself refuses it
        if domain not in self._is_open:
            self._is_open[domain] = self._could_follow(self._division.domains[domain]) or self._is_a_sweep
        return None if self._is_open[domain] else Refusal(Reason.DOMAIN_TOO_SMALL, self._division.name)

    @cached_property
    def workload(self) -> Workload:
        # Without their controller they belong to no Job, so a search for them does not come back here.
        first = replace(self._task, pod=replace(self._task.pod, controller=None))
        pods = (first, *(fellow_of(first, number) for number in range(1, min(self._size, MOST_PODS))))
        return Workload(first.uid, self._job, PodSet("", pods, len(pods)))

    def _could_follow(self, nodes: Mapping[str, None]) -> bool:
        """Counting nearly always tells. It takes a search to know whether several services may all go."""
        view, ledger = self._view, self._view.ledger
        states = [state for state in self._within_limits(nodes) if not barred(self._task.shape, state)]

        def has_room_beside(stays: Callable[[Task], bool]) -> bool:
            staying = ((state.empty, list(filter(stays, _settled_on(state)))) for state in states)
            rooms = (room.plus(tasks) if tasks else room for room, tasks in staying)
            return self._are_enough(self._survey.places_in(self._task.shape, room) for room in rooms)

        if has_room_beside(lambda task: ledger.jobs.never_ends(task) or task.uid in ledger.stuck):
            return True
        if not has_room_beside(lambda _: False):
            return False
        rule = AwaitEnd(view, self.workload)
        may_fit = has_room_beside(lambda task: not rule.may_take(task))
        if may_fit:
            start = view.draft(*self._job.holds, *(plan.key for plan in view.plans.collecting()))
            search = make_room(view, start, self.workload, rule, quota=False, within=nodes)
            may_fit = not isinstance(finish_or(search, start), Failure)
        self.changes_at = min(self.changes_at, rule.changes_at)
        return may_fit or not self._cleared_by_moves.isdisjoint(nodes)

    @cached_property
    def _cleared_by_moves(self) -> set[str]:
        if not has_movable_pods(self._view):
            return set()
        rule = Moving(self._view, self.workload, any_pod=False)
        found = finish_or(find_moves(self._view, self.workload, rule), None)
        self.changes_at = min(self.changes_at, rule.disruption.changes_at)
        return {task.node for task in found[0].placed.values()} if found else set()

    @cached_property
    def _is_a_sweep(self) -> bool:
        """No domain could hold it even if empty and in good repair, so its pods can only work in turns."""
        return not any(
            self._are_enough(map(self._places_in_good_repair, self._within_limits(nodes)))
            for nodes in self._division.domains.values()
        )

    def _places_in_good_repair(self, state: NodeState) -> float:
        room = state.empty
        shape = self._task.shape.on(room.offer)
        if barred_for_good(shape, room.offer):
            return 0
        if (unhealthy := room.offer.node.unhealthy).keys().isdisjoint(shape.request):
            return self._survey.places_in(shape, room)
        checked = ((name, n) for name, n in shape.request.items() if n and name not in room.offer.unchecked)
        return min(((room.idle.get(name, 0) + unhealthy.get(name, 0)) // n for name, n in checked), default=0)

    def _are_enough(self, places_by_node: Iterable[float]) -> bool:
        places = (min(count, self._most_on_a_node) for count in places_by_node)
        return any(count >= self._size for count in accumulate(places))

    @cached_property
    def _most_on_a_node(self) -> float:
        """Its pods may keep each other off a node, by anti-affinity or by a host port."""
        if (near := self._view.placer.neighbours(self._task)) is None:
            return inf
        own = (limit for limit in near.limits if limit.constraint.counts_itself)
        apart = (limit for limit in own if limit.constraint.refusal.reason in APART)
        return 1 if any(limit.tally.division.width == 1 for limit in apart) else inf

    def _within_limits(self, nodes: Iterable[str]) -> Iterator[NodeState]:
        """Those on which its queue may have all of it."""
        for state in filter(None, map(self._view.ledger.nodes.get, nodes)):
            is_in_pool = state.offer and self._view.usage.pool_of(state.name) in self._pools
            if is_in_pool and (self._groups is None or self._groups.allows(state.empty.offer.node)):
                yield state

    @cached_property
    def _pools(self) -> list[str]:
        usage, queue = self._view.usage, self._view.queue(self._job)
        usage.catch_up()
        demand, emptied = NO_DEMAND.with_pod(self._task, usage, self._size), Emptied(usage, {})
        return [
            p for p in usage.pool_names if not over_quota(emptied, queue, demand.all_in(p), may_grow=True)
        ]
