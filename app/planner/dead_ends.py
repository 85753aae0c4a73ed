"""Gangs that no wait will help: those that are stranded in their domain, and those that could never fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from app.ledger.job import Job
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.model.pod import Waiting
from app.placement.constraints import constraints_of
from app.placement.pins import leaders_pins, without
from app.placement.refusal import Reason
from app.planner.policy.reservation import AwaitEnd
from app.planner.search.draft import Draft
from app.planner.search.pauses import finish
from app.planner.search.rule import Rule
from app.planner.search.victims import make_room, out_of_reach
from app.planner.search.workload import Workload, gang
from app.planner.view import View

_TIES = (Reason.OTHER_DOMAIN, Reason.POD_AFFINITY)
_MOST_SEARCHED = 256  # pods. Reports do not pause, so a larger gang is judged by totals alone


class Stranded(NamedTuple):
    """A gang whose bound members keep it in a domain that has no room for the rest, and will have none."""

    domains: list[str]  # such as "rack a"
    could_move: bool  # all of it would fit in others


def stranded(view: View, job: Job) -> Stranded | None:
    if not job.is_short or job.has_room or not job.could_reach_minimum(len(job.pending)):
        return None
    known = view.remembered()
    if (key := ("stranded", job)) not in known:
        known[key] = _stranded(view, job)
    found: Stranded | None = known[key]
    return found


def never_fits(view: View, job: Job) -> bool:
    """Whether the gang would not start on an empty cluster, though each of its pods alone would."""
    if job.placed or job.holds or not job.is_forming or len(job.pending) < job.missing:
        return False
    ledger = view.ledger
    stamp = (ledger.offers.position, ledger.levels.revision, ledger.catalog.tree, job.group, dict(job.shapes))
    if job not in view.fit_verdicts or view.fit_verdicts[job][0] != stamp:
        view.fit_verdicts[job] = stamp, _never_fits(view, gang(job, job.in_order))
    return view.fit_verdicts[job][1]


def _never_fits(view: View, workload: Workload) -> bool:
    job = workload.job
    if not workload.root.is_complete or not all(map(view.placer.fits_ever, job.shapes)):
        return False
    if view.admission.outgrows_cluster(job) or out_of_reach(view, workload, view.least_demand(workload)):
        return True
    return len(job.pending) <= _MOST_SEARCHED and not _fits(view, view.draft(), workload, _Anybody(view))


class _Anybody(Rule):
    nodes_compared = 1

    def usable(self, task: Task) -> None:
        return None

    def nodes(self) -> Iterator[str]:
        return iter(list(self._ledger.nodes))

    def may_take(self, task: Task) -> bool:
        return True


def _stranded(view: View, job: Job) -> Stranded | None:
    rest = gang(job, job.in_order)
    if not rest.root.is_complete or not (domains := _domains_of(view, rest)):
        return None
    plan = view.plans.get(job.key)
    if plan and plan.holds and not plan.stalled:
        return None  # room is collecting for the rest
    draft = view.draft(*(plan.key for plan in view.plans.collecting()))
    if _fits(view, draft, rest, AwaitEnd(view, rest)):
        return None
    if len(job.placed) + len(job.pending) > _MOST_SEARCHED:
        return Stranded(domains, could_move=True)
    for task in job.placed.values():
        draft.remove(task)
    whole = _anew(view, job)
    return Stranded(domains, _fits(view, draft, whole, AwaitEnd(view, whole)))


def _fits(view: View, draft: Draft, workload: Workload, rule: Rule) -> bool:
    return isinstance(finish(make_room(view, draft, workload, rule, quota=False)), Draft)


def _domains_of(view: View, rest: Workload) -> list[str]:
    """Those to which its bound members tie the others, by a required level or by affinity."""
    ledger, domains = view.ledger, set[str]()
    constraints = {each for task in rest.root.needed for each in constraints_of(task, ledger)}
    for counted in (each.counted for each in constraints if each.refusal.reason in _TIES):
        division = counted.division(ledger)
        for task in rest.job.placed.values():
            if task.node in division.domain_of and counted.matches(task.pod, ledger):
                domains.add(f"{division.name} {division.domain_of[task.node]}")
    return sorted(domains)


def _anew(view: View, job: Job) -> Workload:
    """The gang as its controller would make it again."""
    assert isinstance(job.key, GroupKey)
    key = job.key._replace(run=f"{job.key.run}/anew")
    twin = view.ledger.jobs.imagine(key)
    twin.set_group(job.group and replace(job.group, key=key))
    for task in (*job.placed.values(), *job.pending.values()):
        shape = task.asked or (replace(task.shape, dra=None) if task.node else task.shape)
        member = task.pod.member._replace(group=key, bound_as=None)
        pod = replace(task.pod, uid=f"{task.uid}/anew", member=member, waiting=Waiting())
        twin.add(twin.pending, Task(pod, without(shape, leaders_pins(task, shape))))
    for task in job.finished.values():
        twin.add(twin.finished, task)
    twin.queue = job.queue
    return gang(twin, twin.in_order)
