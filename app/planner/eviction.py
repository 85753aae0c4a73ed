"""Whether a workload could start by evicting, and whom."""

from collections.abc import Hashable, Iterator
from itertools import islice

from app.planner.plans.plan import Phase
from app.planner.policy.balance import parts_of
from app.planner.policy.claimant import claimant_of
from app.planner.policy.disruption import may_evict
from app.planner.policy.min_resources import not_admitted
from app.planner.policy.overdue import shielding_the_overdue
from app.planner.policy.passing import giving_way
from app.planner.policy.preemption import Preemption
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.least_harm import least_harm
from app.planner.search.pauses import Search
from app.planner.search.signature import signature
from app.planner.search.victims import make_room
from app.planner.search.workload import Workload
from app.planner.view import View

_MOST_RIVALS = 64  # waiting jobs of each other queue


def starting_point(view: View, workload: Workload) -> Draft:
    passed = (*giving_way(view, workload), *shielding_the_overdue(view, workload))
    return view.draft(workload.key, *(plan.key for plan in passed))


def by_eviction(
    view: View, workload: Workload, rule: Preemption, draft: Draft | None = None
) -> Search[Draft | Failure]:
    own, first = view.plans.get(workload.key), workload.root.pods[0].pod
    has_victims = (own and own.phase is Phase.EVICTING) or (
        first.waiting and (first.waiting.nominated or first.waiting.meant_for)
    )
    if not has_victims and next(rule.nodes(), None) is None:
        return Failure(0, None)
    draft = draft or starting_point(view, workload)
    if refusal := not_admitted(view, draft, workload):
        return Failure(0, None, refusal)
    outcome = yield from least_harm(view, draft, workload, rule)
    if isinstance(outcome, Draft) and (yield from would_lose_the_room(view, workload, outcome)):
        return Failure(0, None)
    return outcome


def would_lose_the_room(view: View, workload: Workload, draft: Draft) -> Search[bool]:
    """Whether its victims would go in vain, because another queue's waiting workload would reclaim the room.

    That is new only if the workload takes its queue above its entitlement, where it was not before.
    """
    job = workload.job
    if not draft.to_evict() or len(view.ledger.jobs.lines) == 1:
        return False
    vacated = view.draft(workload.key)
    for task in draft.removed.values():  # its victims, and the holds that it passes
        vacated.remove(task)
    gains, now = parts_of(view, job.queue, draft.placed.values()), claimant_of(view, workload).now
    after = now._replace(draft=vacated).after(gains)
    branches = view.ledger.catalog.tree.path(job.queue)
    if not any(after.borrows(branch, gains) and not now.borrows(branch, gains) for branch in branches):
        return False
    nodes = {task.node for task in draft.placed.values()}
    for rival in _rivals(view, workload):
        with view.faults.blaming(rival.job):
            rule = Preemption(view, rival, evicts=may_evict(view, rival.job))
            if may_evict(view, rival.job) and rule.claimant.could_reclaim(job, gains, vacated):
                theirs = yield from make_room(view, vacated, rival, rule)
                if isinstance(theirs, Draft) and any(task.node in nodes for task in theirs.placed.values()):
                    return True
        yield
    return False


def _rivals(view: View, workload: Workload) -> Iterator[Workload]:
    """One of each signature, among other queues' workloads that have no room yet."""
    seen: set[Hashable] = set()
    for queue, line in list(view.ledger.jobs.lines.items()):
        if queue == workload.job.queue:
            continue
        for job in list(islice(line.jobs.values(), _MOST_RIVALS)):
            if job.pending and not job.has_room and not view.admission.forbidden(job):
                rival = view.workload_of(job, job.first)
                if (
                    rival.root.pods
                    and rival.root.is_complete
                    and (alike := signature(view, rival)) not in seen
                ):
                    seen.add(alike)
                    yield rival
