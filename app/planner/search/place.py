"""The one search that chooses nodes for a workload: a domain for each set of its pods, then their nodes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse, islice
from math import inf, isqrt
from random import Random

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.pod_sets import WHOLE_GANG, SetKey, asked_by, is_bound_by, sets_of
from app.ledger.records import Shape, Task
from app.placement.constraints import constraints_of
from app.placement.neighbours import OURS_ALONE
from app.planner.search.arrange import Among, Arranger, Finder
from app.planner.search.candidates import Candidates
from app.planner.search.domains import Domain, Domains, Request
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure, NearMiss, Shortage
from app.planner.search.pauses import Search
from app.planner.search.subsets import Subsets
from app.planner.search.survey import Nodes, Survey
from app.planner.search.unmade import unmade_fellows
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.used import Used

SMALL = 16  # pods; up to here, other arrangements are worth trying
_MOST_SEARCHED = 8  # domains in which they are
_MOST_SHUFFLED, _SHUFFLES = 128, 8  # pods, and the orders in which their subsets are tried
_PODS_COMPARED = 1024  # over all the domains whose victims are compared
_MOST_COMPARED, _MOST_NAMED = 32, 3


def place(
    view: View,
    draft: Draft,
    workload: Workload,
    *,
    among: Among = None,
    finder: Finder | None = None,
    used: Used | None = None,
    usable: Callable[[Task], Among] | None = None,
    within: Nodes = None,
) -> Search[Draft | Failure]:
    """A fork of the draft on which the workload is whole. Pods that have a place there keep it.

    Free room comes first, and then what `finder` makes. Limits are judged by `used`, else by the draft.
    Where a wrong guess is costly, `usable` says where the rules hold that only kube-scheduler can judge.
    """
    root, arranger = workload.root, Arranger(view, workload, among, finder, used, usable)
    job, subsets = workload.job, Subsets(arranger)
    wanted, (missing, _) = (
        subsets.in_order(WHOLE_GANG, root.first_choice(draft.has_place)),
        root.lacks(draft.has_place),
    )
    if not wanted:
        return Failure(0, None) if missing else draft
    for task in {(task.shape, task.pod.rules): task for task in wanted}.values():
        yield from view.placer.prepare(task)
    later = () if workload.is_gang or not job.has_topology else _fellows(view, job, wanted[0])
    members = {task.uid: task for task in (*root.pods, *later) if not draft.has_place(task.uid)}
    unmade = unmade_fellows(view, job, wanted[0], members.values()) if len(root.pods) == 1 else []
    request = Request(job, WHOLE_GANG, wanted, [*members.values(), *unmade], missing, within)
    return (
        yield from _Walk(arranger, subsets, Survey(draft, workload), wanted).in_best_domain(draft, request)
    )


def _fellows(view: View, job: Job, task: Task) -> Iterator[Task]:
    """The waiting pods of its job that a lone pod's choice of a domain would bind.

    Once there are far more like ones than the cluster could run, further ones change no choice.
    """
    asked, seen = asked_by(task.pod).items(), Counter[Hashable]()
    view.usage.catch_up()
    for other in (pods := view.pods_of(job)):
        is_fellow = job.is_group or any(is_bound_by(key, other.pod, wishes) for key, wishes in asked)
        if is_fellow:
            yield other
            seen[kind := (other.shape, *sets_of(other.pod, job.group))] += 1
        if not is_fellow or (seen[kind] > SMALL and _is_far_too_many(view, other.shape, seen[kind])):
            pods.skip_alike()


def _is_far_too_many(view: View, shape: Shape, pods: int) -> bool:
    capacity, charge = view.usage.capacity, view.usage.least_charge(shape)
    return any(pods * amount > 2 * capacity.get(name, inf) for name, amount in charge.items())


class _Walk:
    """Down the tree of pod sets. Every fit checks the required levels, so the walk only has to guess well."""

    def __init__(self, arranger: Arranger, subsets: Subsets, survey: Survey, wanted: Sequence[Task]) -> None:
        self._arranger, self._survey, self._workload = arranger, survey, arranger.workload
        self._subsets, size = subsets, len(wanted)
        # Each domain that the gang compares has each of its subsets compare some in turn.
        tries = _PODS_COMPARED // size
        is_nested = any(subsets.split(WHOLE_GANG, wanted))
        self._compared = min(max(isqrt(tries) if is_nested else tries, 2), _MOST_COMPARED)
        self._named = _MOST_NAMED if size <= 4 * SMALL else 1
        self._searches = _MOST_SEARCHED

    def in_best_domain(self, draft: Draft, request: Request) -> Search[Draft | Failure]:
        """The first that needs no victim, else the cheapest, and of those the narrowest."""
        finder = self._arranger.finder
        domains = Domains(draft, self._survey, request, is_gang=self._workload.is_gang, finder=finder)
        best: tuple[tuple[bool, float, float, int, tuple[float, ...]], Draft] | None = None
        failures: list[tuple[Domain, Failure]] = []
        for depth, step in enumerate(domains.steps()):
            failures, compared = [], 0
            for domain in step:
                outcome = yield from self._fill(draft, request, domains, domain)
                if isinstance(outcome, Failure):
                    failures.append((domain, outcome))
                    continue
                victims = [task for uid, task in outcome.victims.items() if uid not in draft.victims]
                if finder is None or not victims:
                    return outcome
                price = finder.price(victims)
                rank = (domain.is_too_small, price.rank, price.harm, depth, price.ties)
                best = (rank, outcome) if best is None or rank < best[0] else best
                if (compared := compared + 1) == self._compared:
                    break
        if best:
            return best[1]
        if finder or not domains.required:
            return failures[-1][1] if failures else Failure(0, request.wanted[0])
        return (yield from self._shortage(draft, request, domains, failures))

    def _shortage(
        self, draft: Draft, request: Request, domains: Domains, failures: list[tuple[Domain, Failure]]
    ) -> Search[Draft | Failure]:
        """Says how near the best domains come."""
        for domain in islice(domains.nearest(), max(self._named - len(failures), 0)):
            outcome = yield from self._fill(draft, request, domains, domain)
            if isinstance(outcome, Draft):  # room came free during a pause
                return outcome
            failures.append((domain, outcome))
        failures.sort(key=lambda pair: -pair[1].placed)
        failure = failures[0][1] if failures else Failure(0, request.wanted[0])
        levels, wanted = tuple(domains.required), len(request.wanted)
        misses = (self._near_miss(draft, domain, each, wanted) for domain, each in failures[: self._named])
        nearest = tuple(sorted(misses, key=lambda miss: -miss.room))
        shortage = Shortage(request.key.name, levels, wanted, nearest, domains.is_anchored)
        return failure._replace(shortages=(shortage, *failure.shortages))

    def _near_miss(self, draft: Draft, domain: Domain, failure: Failure, wanted: int) -> NearMiss:
        nodes = domain.nodes or ()
        if any(map(self._arranger.would_strand, islice(nodes, 1))):
            return NearMiss(domain.name, int(min(domain.room, wanted)), would_strand=True)
        is_shared = self._workload.is_gang and any(map(draft.placed_on, nodes))
        return NearMiss(domain.name, failure.placed, is_shared=is_shared)

    def _fill(
        self, start: Draft, request: Request, domains: Domains, domain: Domain
    ) -> Search[Draft | Failure]:
        """A fork with the set in that domain. A gang of unlike pods gets further tries."""
        request, root, finder = (
            request._replace(within=domain.nodes),
            self._workload.root,
            self._arranger.finder,
        )
        outcome = yield from self._greedily(start, request, domains)
        if isinstance(outcome, Draft) or request.key != WHOLE_GANG or self._are_alike:
            return outcome
        self._searches -= 1
        is_worth_more = self._searches >= 0 or domain.nodes is None
        orders = [(yield from self._choosiest_first(start, request.wanted))]
        if followers := list(
            filter(self._arranger.follows, request.wanted)
        ):  # before their company's node is full
            first, *others = [
                task for task in request.wanted if not self._arranger.follows(task)
            ] or followers[:1]
            orders.append(list({task.uid: task for task in (first, *followers, *others)}.values()))
        if len(root.pods) <= SMALL and any(task.pod.rules.affinity for task in request.wanted):
            orders.append(list(reversed(request.wanted)))  # the first to come may be the others' company
        tried = [request.wanted]
        for wanted in [*orders, *(self._shuffled(request) if is_worth_more else ())]:
            if wanted not in tried:
                tried.append(wanted)
                again = yield from self._greedily(start, request._replace(wanted=wanted), domains)
                if isinstance(again, Draft):
                    return again
        if len(root.pods) > SMALL or not is_worth_more:
            return outcome
        draft, tasks = start.fork(), sorted(request.members, key=self._arranger.order)
        if finder and not (yield from finder.clear(draft, tasks, request.within)) and not draft.removed:
            return outcome
        found = yield from self._arranger.exhaustively(
            draft, self._candidates(draft, request, domains), tasks
        )
        return draft if found else outcome

    def _choosiest_first(self, draft: Draft, wanted: Sequence[Task]) -> Search[list[Task]]:
        """A large member may have taken the only node that a choosier one could use."""
        choices: dict[Shape, float] = {}
        for shape in dict.fromkeys(task.shape for task in wanted):
            verdicts = draft.placer.verdicts.of(shape)
            choices[shape] = len(verdicts.passing) + len(verdicts.failed) * bool(self._arranger.finder) or inf
            yield
        return sorted(wanted, key=lambda task: (self._arranger.follows(task), choices[task.shape]))

    def _shuffled(self, request: Request) -> Iterator[list[Task]]:
        """Subsets of unlike sizes may fill the domains in another order."""
        subsets = list(self._subsets.split(request.key, request.wanted).values())
        if len(request.wanted) <= _MOST_SHUFFLED and len(set(map(len, subsets))) > 1 and len(subsets) > 2:
            chance = Random(0)
            for _ in range(_SHUFFLES):
                yield [task for pods in chance.sample(subsets, len(subsets)) for task in pods]

    def _greedily(self, start: Draft, request: Request, domains: Domains) -> Search[Draft | Failure]:
        """Other subgroups take the place of one that finds no room."""
        root, draft, passed_over = self._workload.root, start.fork(), set[str]()
        members, failure = self._subsets.split(request.key, request.members), None
        while request.wanted:
            draft, last, subset = yield from self._in_order(draft, request, domains, members)
            if not last and (
                request.key != WHOLE_GANG or (not root.lacks(draft.has_place)[0] and draft.keeps_rules())
            ):
                return draft
            if last and subset and len(members[subset]) == len(request.members):
                return last  # the subset is all of the set, and has counted the pods that fit
            failure = failure or last
            if request.key != WHOLE_GANG or subset is None:
                break
            passed_over.update(task.uid for task in members[subset])
            wanted = self._subsets.in_order(WHOLE_GANG, root.first_choice(draft.has_place, passed_over))
            if len(wanted) < root.lacks(draft.has_place)[0]:
                break
            request = request._replace(wanted=wanted)
        return (failure or Failure(0, None))._replace(placed=len(draft.placed) - len(start.placed))

    def _in_order(
        self,
        draft: Draft,
        request: Request,
        domains: Domains,
        members: Mapping[SetKey | None, Sequence[Task]],
    ) -> Search[tuple[Draft, Failure | None, SetKey | None]]:
        """Its subsets, and then its other pods. With a failure comes the subset that had no room, if any."""
        arranger, subsets = self._arranger, self._subsets.split(request.key, request.wanted)
        loose = subsets.pop(None, [])
        if subsets and any(map(arranger.follows, request.wanted)):
            leaders, loose = list(filterfalse(arranger.follows, loose)), list(filter(arranger.follows, loose))
            if failure := (
                yield from arranger.all_of(draft, self._candidates(draft, request, domains), leaders)
            ):
                return draft, failure, None
        for key, pods in subsets.items():
            assert key
            subset = Request(request.job, key, pods, members[key], len(pods), request.within)
            if isinstance(outcome := (yield from self.in_best_domain(draft, subset)), Failure):
                return draft, outcome, key
            draft = outcome
        first, has_spares = (
            {task.uid for task in request.wanted},
            request.key == WHOLE_GANG and self._workload.is_gang,
        )
        spare = [
            t
            for t in members.get(None, ())
            if has_spares and t.uid not in first and not draft.has_place(t.uid)
        ]
        candidates = self._candidates(draft, request, domains)
        return draft, (yield from arranger.enough_of(draft, candidates, loose, spare)), None

    @cached_property
    def _are_alike(self) -> bool:
        """No other order or arrangement could then do better."""
        root = self._workload.root
        return are_alike(self._arranger.view.ledger, root.pods) and not root.subgroups

    def _candidates(self, draft: Draft, request: Request, domains: Domains) -> Candidates:
        return Candidates(
            draft, self._survey, request.within, domains.narrowest, is_gang=self._workload.is_gang
        )


def are_alike(ledger: Ledger, pods: Sequence[Task]) -> bool:
    """In shape and in their sets, with no rule between them."""
    if len(pods) == 1:
        return True
    kinds = {(task.shape, constraints_of(task, ledger)) for task in pods}
    return len(kinds) == 1 and all(constraint.refusal.reason in OURS_ALONE for constraint in kinds.pop()[1])
