"""minResources counts as if all of it ran: a group starts only if it could, and keeps only what it would."""

from collections.abc import Callable, Mapping
from functools import cached_property

from app.ledger.job import Job
from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal
from app.planner.policy.balance import Balance, Part
from app.planner.policy.claimant import Claimant, claimant_of
from app.planner.policy.disruption import Disruption, may_evict
from app.planner.policy.lending import borrowers_of
from app.planner.policy.reclaim import RECLAIM, ground_for
from app.planner.search.draft import Draft
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.admission import is_running
from app.quota.charges import Amounts, add, is_device
from app.quota.limits import idle_for
from app.quota.remainders import Remainder
from app.quota.used import NO_DEMAND, Demand, Emptied


def not_admitted(view: View, draft: Draft, workload: Workload) -> Refusal | None:
    """What keeps its job from starting, beside the room and the quota for the workload's own pods."""
    return view.not_admitted(draft, workload.job) or cluster_too_full(view, draft, workload)


def cluster_too_full(view: View, draft: Draft, workload: Workload) -> Refusal | None:
    """For a group whose first pods ask for less than its minResources. The later ones may evict."""
    for name, amount in _beyond_its_pods(view, workload).items():
        short = amount - idle_for(draft, workload.job, name)
        if short > 0 and short > _could_take(view, workload, name):
            return Refusal(Reason.CLUSTER_TOO_FULL, name)
    return None


def claimant_with_minimum(view: View, workload: Workload) -> Claimant:
    """Where it stands against others with all that it is going to keep."""
    return _WholeGroup(view, workload) if _beyond_its_pods(view, workload) else claimant_of(view, workload)


def _beyond_its_pods(view: View, workload: Workload) -> Amounts:
    """For a group that has yet to start: those of its minResources of which its first pods ask for less."""
    job = workload.job
    if not (job.group and job.group.min_resources and workload.root.pods) or is_running(job):
        return {}
    asked = view.least_demand(workload).amounts
    return {name: n for name, n in view.admission.minimum_of(job).items() if n > asked.get(name, 0)}


def could_have_minimum(view: View, workload: Workload, may_take: Callable[[Task], bool]) -> bool:
    """Once every pod has ended that will. Otherwise nothing is collected for it."""
    job = workload.job
    if not (minimum := view.admission.minimum_of(job)):
        return True
    jobs, tasks = view.ledger.jobs, view.ledger.tasks.values() if view.usage.services else ()
    services = [task for task in tasks if task.node and jobs.never_ends(task) and jobs.payer_of(task)]
    emptied = _emptied_but_for(view, [task for task in services if not may_take(task)])
    if view.admission.beyond_reach(job, emptied.staying.get(job.queue, NO_DEMAND).amounts):
        return False
    # Its first pods alone may have a ground against a service that the whole group has not.
    beside_all = _emptied_but_for(view, services)
    return all(
        amount <= idle_for(emptied, job, name)
        and amount <= idle_for(beside_all, job, name) + _could_take(view, workload, name)
        for name, amount in minimum.items()
    )


def _emptied_but_for(view: View, tasks: list[Task]) -> Emptied:
    staying: dict[str, Demand] = {}
    for task in tasks:
        queue = view.ledger.jobs.payer_of(task) or ""
        staying[queue] = staying.get(queue, NO_DEMAND).with_pod(task, view.usage)
    return Emptied(view.usage, staying)


def draws_on_its_remainder(view: View, workload: Workload) -> bool:
    """Whether it takes only what is being kept for it, of its devices and all else that its group names."""
    job = workload.job
    if not (job.placed and (own := view.remainders.of(job))):
        return False
    minimum, left = view.admission.minimum_of(job), own.hold.amounts
    asked = view.least_demand(workload).amounts
    has_devices = any(map(is_device, asked))
    named = [name for name in asked if name in minimum]
    return any(map(is_device, named)) == has_devices and all(asked[n] <= left.get(n, 0) for n in named)


def passed_remainders(view: View, workload: Workload) -> list[Remainder]:
    """Those that do not keep it from starting now."""
    remainders, plan = view.remainders.all(), view.plans.get(workload.key)
    if not remainders or (plan and not plan.phase.collects):  # its victims must not have gone in vain
        return remainders
    later = []
    if draws_on_its_remainder(view, workload):  # or two groups could keep each other out
        later = remainders[[each.job for each in remainders].index(workload.job) :]
    return [each for each in remainders if each in later or _could_evict(view, workload, each)]


def _could_evict(view: View, workload: Workload, remainder: Remainder) -> bool:
    """Had the group's other pods been running."""
    job, other = workload.job, remainder.job
    if not may_evict(view, job) or any(map(Disruption(view).protection, other.placed.values())):
        return False
    if job.queue == other.queue:
        return job.priority > other.priority
    claimant = claimant_with_minimum(view, workload)
    if not claimant.may_reclaim_from(other):
        return False
    lost = {name: min(n, claimant.wanted.get(name, 0)) for name, n in remainder.hold.amounts.items()}
    for pool in claimant.pools:
        gains, losses = [Part(job.queue, pool, claimant.wanted)], [Part(other.queue, pool, add({}, lost))]
        after = claimant.now._replace(gains=[*_as_running(view, pool, but=job), *gains], losses=losses)
        # Holds make no borrower of a group that runs already.
        if ground_for(after._replace(counts_holds=not other.placed), gains, losses, RECLAIM):
            return True
    return False


def _as_running(view: View, pool: str, but: Job) -> list[Part]:
    """minResources names no pool, so each is judged as if all remainders were in it."""
    others = (each for each in view.remainders.all() if each.job is not but)
    return [Part(each.job.queue, pool, each.hold.amounts) for each in others]


def _could_take(view: View, workload: Workload, resource: str) -> float:
    """What its later pods may evict: its borrowers, its queue's lower priorities, and others' excess."""
    job, usage = workload.job, view.usage
    if not may_evict(view, job):
        return 0
    has: dict[str, int] = {}  # by queue
    for task in borrowers_of(view, job):
        add(has, {view.ledger.jobs.queue_of(task): usage.charge(task).get(resource, 0)})
    tiers = usage.account(job.queue, None).tiers
    lower = sum(tier.amounts.get(resource, 0) for priority, tier in tiers.items() if priority < job.priority)
    # A borrower may also be among the others that it could take, and counts once.
    taken = {job.queue: lower, **_WholeGroup(view, workload).reclaimable(resource)}
    return sum(max(has.get(queue, 0), taken.get(queue, 0)) for queue in has | taken)


class _WholeGroup(Claimant):
    """A group that has not started, as if it asked for all of its minResources at once."""

    @cached_property
    def wanted(self) -> Amounts:
        return self._view.admission.minimum_of(self._workload.job)

    @cached_property
    def pools(self) -> list[str]:
        usage, devices = self._view.usage, set(filter(is_device, self.wanted))
        return [pool for pool in usage.pool_names if devices.issubset(usage.in_pool(pool).capacity)]

    @cached_property
    def now(self) -> Balance:
        view, job = self._view, self._workload.job
        promised = (part for pool in self.pools for part in _as_running(view, pool, but=job))
        own = [part for part in promised if part.queue == job.queue]
        return Balance(view, view.shares.if_asked(job.queue, self.wanted), None, own)

    @property
    def _least_in_a_pool(self) -> Mapping[str, int]:
        return self.wanted

    def reclaimable(self, resource: str) -> dict[str, float]:
        """By queue, at most."""
        found: dict[str, float] = {}
        for queue, pool in self.borrowers:
            excess = max(self._excess(ground, queue, pool, resource) for ground in self.spare(queue, pool))
            found[queue] = found.get(queue, 0) + max(excess, 0)
        for queue in found:
            tiers = self._view.usage.account(queue, None).tiers
            reached = (tier for priority, tier in tiers.items() if self.reaches(queue, priority))
            found[queue] = min(found[queue], sum(tier.amounts.get(resource, 0) for tier in reached))
        return found
