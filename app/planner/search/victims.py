"""The one search for victims: the cheapest that let a whole workload start, and none that it can spare."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import chain, count, islice
from math import inf
from typing import NamedTuple

from app.dra.specs import resource_of
from app.ledger.records import Task
from app.placement.constraints import constraints_of
from app.placement.fit import barred, misfit
from app.placement.refusal import Reason, Refusal
from app.planner.context import Context
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.node_victims import Price, cheapest_victims, price
from app.planner.search.pauses import Search
from app.planner.search.place import place
from app.planner.search.rules import Rule, sure_under
from app.planner.search.sparing import give_back
from app.planner.search.survey import Nodes
from app.planner.search.workload import Workload
from app.quota.charges import shared_keys
from app.quota.limits import over_quota
from app.quota.usage import Usage
from app.quota.used import NO_DEMAND, Demand, Emptied

_ENOUGH_OPTIONS = 100  # as in kube-scheduler


def make_room(
    context: Context,
    draft: Draft,
    workload: Workload,
    rule: Rule,
    *,
    quota: bool = True,
    not_in: Collection[str] = (),
) -> Search[Draft | Failure]:
    """A fork on which the workload is whole. Without `quota`, it need only be within reach of its limits.

    `not_in` are pools that it keeps out of.
    """
    start, among = draft, _OutsidePools(context.usage, not_in) if not_in else None
    draft, ledger = draft.fork(), context.ledger
    for uid in list(ledger.leaving):
        if uid in ledger.leaving:
            draft.remove(ledger.tasks[uid])
            yield
    emptied, finder = if_nothing_else_ran(context, workload), _Options(context, rule)
    sure = sure_under(context, rule)
    outcome = yield from place(context, draft, workload, among=among, finder=finder, used=emptied, sure=sure)
    if isinstance(outcome, Draft) and quota:
        outcome = yield from _free_quota(context, outcome, workload, rule)
        pool = outcome.refusal.pool if isinstance(outcome, Failure) and outcome.refusal else None
        if pool is not None and pool not in not_in:
            return (yield from make_room(context, start, workload, rule, not_in=[*not_in, pool]))
    for _ in range(2):  # again, if room came free meanwhile
        if isinstance(outcome, Failure):
            break
        freed = ledger.freed.position
        outcome = yield from give_back(
            context, outcome, workload, rule, used=None if quota else emptied, among=among
        )
        if ledger.freed.position == freed:
            break
    if not_in and quota and isinstance(outcome, Draft):  # those pools may yet have quota for some of its pods
        wider = yield from give_back(context, outcome.fork(), workload, rule)
        outcome = wider if len(wider.victims) < len(outcome.victims) and rule.keeps_within(wider) else outcome
    # A later victim may have been the company that an earlier pod needs.
    return Failure(0, None) if isinstance(outcome, Draft) and not outcome.keeps_rules() else outcome


@dataclass
class _OutsidePools:
    usage: Usage
    pools: Collection[str]

    def __contains__(self, node: object) -> bool:
        return self.usage.pool_of(str(node)) not in self.pools


def if_nothing_else_ran(context: Context, workload: Workload) -> Emptied:
    """Stuck pods stay, and so do the members that a gang already has."""
    ledger, usage, staying = context.ledger, context.usage, dict[str, Demand]()
    members = workload.job.placed.values() if workload.is_gang else ()
    for task in (*members, *(ledger.tasks[uid] for uid in ledger.stuck)):
        if (queue := usage.queue_of(task)) is not None:
            staying[queue] = staying.get(queue, NO_DEMAND).with_pod(task, usage)
    return Emptied(usage, staying)


def out_of_reach(context: Context, workload: Workload, demand: Demand) -> Refusal | None:
    """The limit that would still hold it up if every pod ended that can."""
    job, emptied = workload.job, if_nothing_else_ran(context, workload)
    stuck = emptied.staying.get(job.queue, NO_DEMAND).amounts
    refusal = None if job.placed else context.admission.beyond_reach(job, stuck)
    return refusal or over_quota(emptied, context.queue(job), demand)


class _Option(NamedTuple):
    price: Price
    serial: int
    node: str


class _Options:
    """For each shape, a heap of the nodes where victims would make room, topped up as it is used."""

    def __init__(self, context: Context, rule: Rule) -> None:
        self._context, self._rule = context, rule
        self._draft: Draft | None = None
        self._serials = count()
        self._heaps: dict[Hashable, tuple[list[_Option], Iterator[str]]] = {}

    def find(
        self, draft: Draft, task: Task, to_come: int, allows: Callable[[str], bool], within: Nodes
    ) -> Search[str | None]:
        if draft is not self._draft:  # another attempt, on another fork
            self._draft, self._heaps = draft, {}
        feedback, rules, constraints = (
            self._context.feedback,
            task.pod.rules,
            constraints_of(task, draft.ledger),
        )
        # Under affinity or spread, a node that will not do for this pod may do for the next.
        is_unlike = (
            feedback.usable(task) is not None or feedback.avoided(task) or rules.affinity or rules.spread
        )
        key = task.uid if is_unlike else (task.shape, constraints)
        if key not in self._heaps:
            self._heaps[key] = [], self._nodes(task, within, has_rules=bool(constraints))
        heap, untried = self._heaps[key]

        def judge(node: str) -> tuple[_Option, list[Task]] | None:
            is_allowed = (within is None or node in within) and allows(node)
            victims = self._victims(draft, task, node) if is_allowed else None
            if victims is None:
                return None
            # A gang that frees several nodes is paid for once, by all the pods that go there.
            cost, nodes = price(victims, self._rule), len({victim.node for victim in victims})
            shared_by = max(min(nodes, to_come), 1)
            cost = cost._replace(
                pods=cost.pods / shared_by, priorities=cost.priorities / shared_by, size=cost.size / shared_by
            )
            return _Option(cost, next(self._serials), node), victims

        while True:
            while len(heap) < _ENOUGH_OPTIONS and (node := next(untried, None)):
                if found := judge(node):
                    heappush(heap, found[0])
                yield
            if not heap:
                return None
            # Earlier victims may have used up a budget, or a gang's elastic members.
            known = heappop(heap)
            if (found := judge(known.node)) and (found[0].price <= known.price or not heap):
                self._take(draft, found[1], known.node)
                return known.node
            if found:
                heappush(heap, found[0])
            yield

    def price(self, victims: Collection[Task]) -> Price:
        return price(victims, self._rule)

    def promise(self, nodes: Iterable[str]) -> float:
        return min((self._places.get(name, inf) for name in nodes), default=inf)

    def clear(self, draft: Draft, tasks: Sequence[Task], within: Nodes) -> Search[bool]:
        shapes, before = {task.shape for task in tasks}, len(draft.victims)
        states = filter(None, map(draft.ledger.nodes.get, self._nodes(tasks[0], within, has_rules=False)))
        suitable = (
            s for s in states if any(not (barred(shape, s) or misfit(shape, s.empty)) for shape in shapes)
        )
        for state in islice(suitable, len(tasks)):
            for tenant in sorted(filter(self._rule.may_take, state.tenants()), key=self._rule.rank):
                for victim in self._rule.in_full(draft, [tenant]) or () if _is_present(draft, tenant) else ():
                    draft.take(victim)
            yield
        return len(draft.victims) > before

    @cached_property
    def _places(self) -> dict[str, int]:
        """Of nodes, in the rule's order."""
        return {name: at for at, name in enumerate(_each_once(self._rule.nodes()))}

    def _nodes(self, task: Task, within: Nodes, *, has_rules: bool) -> Iterator[str]:
        """Under rules, a node that has room may lack only a victim elsewhere in its domain."""
        if within is not None:
            promising = sorted(filter(self._places.__contains__, within), key=self._places.__getitem__)
            return _each_once(chain(promising, within if has_rules else ()))
        return _each_once(chain(self._rule.nodes(), self._roomy(task) if has_rules else ()))

    def _roomy(self, task: Task) -> Iterator[str]:
        yield from list(self._draft.changed_nodes if self._draft else ())
        yield from sorted(self._context.placer.verdicts.of(task.shape).passing)

    def _victims(self, draft: Draft, task: Task, node: str) -> list[Task] | None:
        state = draft.ledger.nodes.get(node)
        if state is None or barred(task.shape, state) or misfit(task.shape, state.empty):
            return None
        if not (draft.has_changed(node) or self._rule.could_clear(draft, task.shape, node)):
            return None
        return cheapest_victims(draft, task, node, self._rule)

    def _take(self, draft: Draft, victims: Sequence[Task], node: str) -> None:
        for victim in victims:
            draft.take(victim)
        for name in dict.fromkeys((node, *(victim.node for victim in victims))):
            for heap, _ in self._heaps.values():
                heappush(heap, _Option(Price(-inf, -1), next(self._serials), name))  # to be judged again


def _each_once(names: Iterator[str]) -> Iterator[str]:
    seen: set[str] = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            yield name


def _free_quota(context: Context, draft: Draft, workload: Workload, rule: Rule) -> Search[Draft | Failure]:
    """Takes further victims, wherever they run, until the queue's limits have room too."""
    ledger, queue = context.ledger, context.queue(workload.job)
    spare: list[Task] | None = None
    while refusal := over_quota(draft, queue, draft.demand):
        if refusal.reason is Reason.OVER_SHARE:  # its queue's other such pods cannot be evicted
            return Failure(len(draft.placed), None, refusal)
        if spare is None:
            spare = []
            for node in _each_once(rule.nodes()):
                spare += filter(rule.may_take, state.tenants()) if (state := ledger.nodes.get(node)) else ()
                yield
            spare.sort(key=lambda task: (rule.rank(task), bool(task.pod.member.group), -task.pod.created))
            spare.reverse()
        victims, passed_over = None, []
        while spare and not victims:
            task = spare.pop()
            ours = not refusal.queue or ledger.jobs.queue_of(task) in ledger.catalog.tree.members(
                refusal.queue
            )
            ours = ours and refusal.pool in (None, context.usage.pool_of(task.node))
            uses = refusal.resource in context.usage.charge(task) or (
                shared_keys(task) and refusal.resource in _classes_of(task)
            )
            if ours and uses and _is_present(draft, task):
                victims = rule.in_full(draft, [task])
            else:
                passed_over.append(task)
            yield
        if not victims:
            return Failure(len(draft.placed), None, refusal)
        spare += reversed(passed_over)  # they may help with the next limit
        for victim in victims:
            draft.take(victim)
    return draft


def _classes_of(task: Task) -> set[str]:
    return {resource_of(result.device_class) for given in task.devices for result in given.used}


def _is_present(draft: Draft, task: Task) -> bool:
    state = draft.ledger.nodes.get(task.node)
    return task.uid not in draft.removed and bool(
        state and (task.uid in state.claims or task.uid in state.holds)
    )
