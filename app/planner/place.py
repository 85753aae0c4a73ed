"""The one search that chooses nodes for a workload: a domain for each set of its pods, then their nodes."""

from collections.abc import Iterable, Sequence
from itertools import islice
from math import inf

from app.ledger.pod_sets import WHOLE_GANG, SetKey, sets_of
from app.ledger.records import Shape, Task
from app.placement.constraints import constraints_of
from app.placement.tallies import Fellows
from app.planner.arrange import Among, Arranger, Finder
from app.planner.candidates import Candidates
from app.planner.context import Context
from app.planner.domains import Domain, Domains, Request
from app.planner.draft import Draft
from app.planner.failure import Failure, Shortage
from app.planner.search import Search
from app.planner.survey import Survey
from app.planner.workload import Workload
from app.quota.limits import Used

SMALL = 16  # pods; up to here, other arrangements are worth trying
_MOST_SEARCHED = 8  # domains in which they are
_PODS_COMPARED = 1024  # over all the domains of one level whose victims are compared
_MOST_COMPARED, _MOST_NAMED = 32, 3


def place(
    context: Context,
    draft: Draft,
    workload: Workload,
    *,
    among: Among = None,
    finder: Finder | None = None,
    used: Used | None = None,
    sure: bool = False,
) -> Search[Draft | Failure]:
    """A fork of the draft on which the workload is whole. Pods that have a place there keep it.

    Free room comes first, and then what `finder` makes. Limits are judged by `used`, else by the draft.
    Where a wrong guess would cost victims, it must be `sure` of the rules that only kube-scheduler judges.
    """
    root, arranger = workload.root, Arranger(context, workload, among, finder, used, sure)
    wanted = sorted(root.first_choice(draft.has_place), key=arranger.order)
    if not wanted:
        return Failure(0, None) if root.lacks(draft.has_place)[0] else draft
    job = workload.job
    members = [
        t
        for t in (root.pods if workload.is_gang else job.in_order if job.has_topology else wanted)
        if not draft.has_place(t.uid)
    ]
    missing = root.lacks(draft.has_place)[0]
    request = Request(
        job, WHOLE_GANG, wanted, members if workload.is_gang else members or wanted, missing, None
    )
    return (yield from _Walk(arranger, Survey(draft, workload), len(wanted)).in_best_domain(draft, request))


class _Walk:
    """Down the tree of pod sets. Every fit checks the required levels, so the walk only has to guess well."""

    def __init__(self, arranger: Arranger, survey: Survey, size: int) -> None:
        self._arranger, self._survey, self._workload = arranger, survey, arranger.workload
        self._compared = min(max(_PODS_COMPARED // size, 2), _MOST_COMPARED)
        self._named = _MOST_NAMED if size <= 4 * SMALL else 1
        self._searches = _MOST_SEARCHED

    def in_best_domain(self, draft: Draft, request: Request) -> Search[Draft | Failure]:
        """The first that needs no victim, else the cheapest, and of those the narrowest."""
        finder = self._arranger.finder
        domains = Domains(draft, self._survey, request, is_gang=self._workload.is_gang, evicts=bool(finder))
        best: tuple[tuple[float, ...], Draft] | None = None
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
                if best is None or (*price[:2], depth, *price[2:]) < best[0]:
                    best = (*price[:2], depth, *price[2:]), outcome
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
        nearest = tuple((domain.name, each.placed) for domain, each in failures[: self._named])
        levels, wanted = tuple(domains.required), len(request.wanted)
        shortage = Shortage(request.key.name, levels, wanted, nearest, domains.is_anchored)
        return failure._replace(shortages=(shortage, *failure.shortages))

    def _fill(
        self, start: Draft, request: Request, domains: Domains, domain: Domain
    ) -> Search[Draft | Failure]:
        """A fork with the set in that domain."""
        request = request._replace(within=domain.nodes)
        outcome = yield from self._greedily(start, request, domains)
        if isinstance(outcome, Draft) or request.key != WHOLE_GANG or self._are_alike(start):
            return outcome
        # A large member may have taken the only node that a choosier one could use.
        choices: dict[Shape, float] = {}
        for shape in dict.fromkeys(task.shape for task in request.wanted):
            verdicts = start.placer.verdicts.of(shape)
            choices[shape] = (
                len(verdicts.passing) + (len(verdicts.failed) if self._arranger.finder else 0) or inf
            )
            yield
        choosiest_first = sorted(
            request.wanted, key=lambda task: (self._arranger.follows(task), choices[task.shape])
        )
        if choosiest_first != request.wanted:
            second = yield from self._greedily(start, request._replace(wanted=choosiest_first), domains)
            if isinstance(second, Draft):
                return second
        self._searches -= 1
        if (
            len(self._workload.root.pods) > SMALL
            or self._arranger.finder
            or (self._searches < 0 and domain.nodes)
        ):
            return outcome
        draft, tasks = start.fork(), sorted(request.members, key=self._arranger.order)
        found = yield from self._arranger.exhaustively(
            draft, self._candidates(draft, request, domains), tasks
        )
        return draft if found else outcome

    def _greedily(self, start: Draft, request: Request, domains: Domains) -> Search[Draft | Failure]:
        """Its subsets, and then its other pods. Other subgroups take the place of one that finds no room."""
        arranger, root, is_root = self._arranger, self._workload.root, request.key == WHOLE_GANG
        draft, wanted, passed_over = start.fork(), request.wanted, set[str]()
        members, failure = self._by_subset(request.key, request.members), None
        while subsets := self._by_subset(request.key, wanted):
            loose = subsets.pop(None, [])
            if subsets and any(map(arranger.follows, wanted)):
                leaders, loose = (
                    [t for t in loose if not arranger.follows(t)],
                    list(filter(arranger.follows, loose)),
                )
                if failure := (
                    yield from arranger.all_of(draft, self._candidates(draft, request, domains), leaders)
                ):
                    break
            for key, pods in sorted(subsets.items(), key=lambda item: -len(item[1])):
                assert key
                subset = Request(request.job, key, pods, members.get(key, pods), len(pods), request.within)
                outcome = yield from self.in_best_domain(draft, subset)
                if isinstance(outcome, Failure):
                    failure = failure or outcome
                    passed_over.update(task.uid for task in subset.members)
                    break
                draft = outcome
            else:
                first = {task.uid for task in wanted}
                others = members.get(None, ()) if is_root and self._workload.is_gang else ()
                spare = [task for task in others if task.uid not in first]
                last = yield from arranger.enough_of(
                    draft, self._candidates(draft, request, domains), loose, spare
                )
                if not last and not (is_root and (root.lacks(draft.has_place)[0] or not draft.keeps_rules())):
                    return draft
                failure = failure or last
                break
            wanted = (
                sorted(root.first_choice(draft.has_place, passed_over), key=arranger.order) if is_root else []
            )
            if len(wanted) < root.lacks(draft.has_place)[0]:
                break
        placed = len(draft.placed) - len(start.placed)
        return (failure or Failure(0, None))._replace(placed=placed)

    def _by_subset(self, parent: SetKey, tasks: Iterable[Task]) -> dict[SetKey | None, list[Task]]:
        """By the widest set below the parent that has a level, or must start whole. None is for the rest."""
        job, subsets = self._workload.job, dict[SetKey | None, list[Task]]()
        if not job.has_topology:
            return {None: list(tasks)}
        for task in tasks:
            below = (key for key in sets_of(task.pod, job.group) if key.depth > parent.depth)
            subsets.setdefault(next((k for k in below if k.policy or job.topology_of(k)), None), []).append(
                task
            )
        return subsets

    def _are_alike(self, draft: Draft) -> bool:
        """No other order or arrangement could then do better."""
        return are_alike(draft, self._workload.root.pods) and not self._workload.root.subgroups

    def _candidates(self, draft: Draft, request: Request, domains: Domains) -> Candidates:
        return Candidates(
            draft, self._survey, request.within, domains.narrowest, is_gang=self._workload.is_gang
        )


def are_alike(draft: Draft, pods: Sequence[Task]) -> bool:
    """In shape and in their sets, with no rule between them."""
    if len(pods) == 1:
        return True
    kinds = {(task.shape, constraints_of(task, draft.ledger)) for task in pods}
    return len(kinds) == 1 and all(isinstance(constraint.counted, Fellows) for constraint in kinds.pop()[1])
