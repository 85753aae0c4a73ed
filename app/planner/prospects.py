"""What would become of all of a job's waiting pods, by the searches that decide. Nothing is committed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.ledger.job import Job, JobKey
from app.ledger.pod_sets import SetKey, size_of
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.placement.refusal import Reason, Refusal
from app.planner.effects import Victim
from app.planner.eviction import by_eviction
from app.planner.free_room import free_room
from app.planner.plans.plan import Phase
from app.planner.plans.retries import Retry
from app.planner.policy.min_resources import cluster_too_full
from app.planner.policy.passing import giving_way
from app.planner.policy.preemption import Preemption
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.place import place
from app.planner.search.workload import PodSet, Workload
from app.planner.view import View
from app.quota.limits import over_quota


class Stop(NamedTuple):
    workload: Workload
    failure: Failure


class Prospect(NamedTuple):
    placed: list[Task]  # those that would start, or have room held
    victims: list[Victim]
    waits_for: list[Task]  # pods that are leaving that room already
    stop: Stop | None  # what keeps the first of the others waiting


def prospect(view: View, tasks: Sequence[Task]) -> Search[Prospect]:
    """A gang's minimum goes first, whole. Then as many of the other pods as can."""
    by_job: dict[JobKey, tuple[Job, list[Task]]] = {}
    for task in tasks:
        job = view.ledger.jobs.of(task)
        by_job.setdefault(job.key, (job, []))[1].append(task)
    trial = _Trial(view, tasks)
    for key in (*by_job, *(task.uid for task in tasks)):
        if (plan := view.plans.get(key)) and plan.phase is not Phase.READY:
            trial.draft.lift(key)
    for job, pods in by_job.values():
        for workload in _workloads(view, job, pods, trial):
            if not (yield from trial.start(workload)):
                break
    draft, holds = trial.draft, view.ledger.holds
    placed = [draft.placed.get(t.uid) or holds[t.uid].task for t in tasks if draft.has_place(t.uid)]
    leaving = [
        t for uid, t in draft.removed.items() if uid in view.ledger.leaving and draft.placed_on(t.node)
    ]
    return Prospect(placed, trial.victims, leaving, trial.stop)


def _workloads(view: View, job: Job, pods: list[Task], trial: "_Trial") -> Iterator[Workload]:
    if job.is_gathering:
        yield view.gang_of(job)
    by_subgroup: dict[SetKey | None, list[Task]] = {}
    for task in pods:
        by_subgroup.setdefault(job.subgroup_of(task), []).append(task)
    singles, further, counted = list[Task](), list[PodSet](), job.subgroups
    for key, members in by_subgroup.items():
        rest = [task for task in members if not trial.draft.has_place(task.uid)]
        if key and (lacking := size_of(key) - counted[key] - len(members) + len(rest)) > 1:
            further.append(PodSet(key.name, tuple(rest), lacking))
        else:
            singles += rest
    if singles:
        yield _singles(job, singles)
    for subgroup in further:  # beyond the gang's minimum, each still starts whole
        assert isinstance(job.key, GroupKey)
        yield Workload(job.key, job, subgroup)


def _singles(job: Job, tasks: Sequence[Task]) -> Workload:
    return Workload(tasks[0].uid, job, PodSet("", tuple(tasks), len(tasks)))


class _Trial:
    def __init__(self, view: View, tasks: Sequence[Task]) -> None:
        self._view, self._tasks, self.draft = view, tasks, view.draft()
        self.victims: list[Victim] = []
        self.stop: Stop | None = None

    def start(self, workload: Workload) -> Search[bool]:
        """Whether all of it has a place now, if need be at the cost of victims."""
        view = self._view
        if refusal := self._refusal(workload):
            self.stop = self.stop or Stop(workload, Failure(0, None, refusal))
            return False
        if isinstance(failure := (yield from self._in_free_room(workload)), Draft):
            self.draft = failure
            return True
        if (yield from self._by_eviction(workload)):
            return True
        if failure.refusal:  # it names the pod that crossed the limit, and not all that the job needs
            in_all = over_quota(self.draft, view.queue(workload.job), view.least_demand(workload))
            failure = failure._replace(refusal=in_all or failure.refusal)
        if not workload.is_gang:
            yield from self._start_some(workload, failure.placed, may_evict=True)
            rest = _singles(workload.job, [t for t in workload.root.pods if not self.draft.has_place(t.uid)])
            outcome = (yield from self._in_free_room(rest)) if self.victims else None
            if isinstance(outcome, Draft):
                self.draft = outcome  # in room that its victims leave over
                return True
            if isinstance(outcome, Failure):
                yield from self._start_some(rest, outcome.placed, may_evict=False)
        self.stop = self.stop or Stop(workload, failure)
        return False

    def _refusal(self, workload: Workload) -> Refusal | None:
        view, root = self._view, workload.root
        if refusal := view.not_admitted(self.draft, workload.job):
            return refusal
        if not (root.pods and root.is_complete):
            return Refusal(Reason.GANG_INCOMPLETE, workload.job.name)
        denial = view.retries.current((Retry.DENIED,), workload.key, workload.job.key)
        return Refusal(Reason.BINDING_DENIED, denial.reason) if denial else None

    def _in_free_room(self, workload: Workload) -> Search[Draft | Failure]:
        view, draft = self._view, self.draft.fork()
        for plan in giving_way(view, workload):
            draft.lift(plan.key)
        if refusal := cluster_too_full(view, draft, workload):
            return Failure(0, None, refusal)
        outcome = yield from place(view, draft, workload)
        if isinstance(outcome, Failure) and not draft.placed and view.ledger.quota_holds:
            borrowed = yield from free_room(view, workload)
            return borrowed if isinstance(borrowed, Draft) else outcome
        return outcome

    def _by_eviction(self, workload: Workload) -> Search[bool]:
        # Sparing a victim may move any pod of the draft, so those of earlier steps are part of the workload.
        earlier, root = [task for task in self._tasks if task.uid in self.draft.placed], workload.root
        root = root._replace(pods=(*root.pods, *earlier), minimum=root.minimum + len(earlier))
        workload = workload._replace(root=root)
        rule, draft = Preemption.of(self._view, workload), self.draft.fork()
        for plan in giving_way(self._view, workload):
            draft.lift(plan.key)
        outcome = yield from by_eviction(self._view, workload, rule, draft)
        if isinstance(outcome, Failure) or (victims := rule.verdict(outcome)) is None:
            return False
        known = {victim.task.uid: victim for victim in self.victims}
        self.draft, self.victims = outcome, [known.get(victim.task.uid, victim) for victim in victims]
        return True

    def _start_some(self, workload: Workload, fitted: int, *, may_evict: bool) -> Search[None]:
        """Pods that are in no gang start singly, so the most that can are found by halving."""
        root, start, victims = workload.root, self.draft, self.victims
        best, least, most = (start, victims), 0, root.minimum - 1
        # Mostly those that found free room are all, so one more is the best guess after them.
        guesses = iter((fitted, fitted + 1))
        while least < most:
            number = next((n for n in guesses if least < n <= most), (least + most + 1) // 2)
            some = workload._replace(root=root._replace(minimum=number))
            self.draft, self.victims = start, victims
            if isinstance(outcome := (yield from self._in_free_room(some)), Draft):
                least, best = number, (outcome, victims)
            elif may_evict and (yield from self._by_eviction(some)):
                least, best = number, (self.draft, self.victims)
            else:
                most = number - 1
        self.draft, self.victims = best
