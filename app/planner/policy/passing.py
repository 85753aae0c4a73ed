"""When a plan that only collects room or quota must let another workload pass."""

from app.planner.plans.plan import Phase, Plan
from app.planner.plans.retries import Retry
from app.planner.policy.balance import Balance, Ground, Part
from app.planner.policy.claimant import Claimant, claimant_of
from app.planner.policy.disruption import Disruption, may_evict
from app.planner.policy.lending import has_borrowed
from app.planner.policy.min_resources import claimant_with_minimum, draws_on_its_remainder, passed_remainders
from app.planner.policy.order import Standing, standing
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import Amounts, add
from app.quota.remainders import Remainder
from app.quota.used import Demand


def outranked(view: View, workload: Workload) -> list[Plan]:
    """The collecting plans that it may displace, to wait in their place. They come later in the order."""
    return [plan for plan in _rivals(view, workload) if _outranks(view, workload, plan)]


def giving_way(view: View, workload: Workload) -> list[Plan | Remainder]:
    """The waiting plans, and the groups' remainders, whose holds do not keep it from starting now."""
    plans = (*_plans_giving_way(view, workload), *_begun_giving_way(view, workload))
    return [*plans, *passed_remainders(view, workload)]


def _begun_giving_way(view: View, workload: Workload) -> list[Plan]:
    """A gang whose leaders are bound has started, so only one who could evict it may have its room."""
    begun = [plan for plan in _rivals(view, workload) if plan.has_begun]
    if not (begun and may_evict(view, workload.job)):
        return []
    claimant = claimant_with_minimum(view, workload)
    return [
        p for p in begun if _could_evict(view, workload, claimant, p) and not _would_be_protected(view, p)
    ]


def _plans_giving_way(view: View, workload: Workload) -> list[Plan]:
    own = view.plans.get(workload.key)
    if own and not own.phase.collects:  # pods were evicted for it, or its room was free
        others = [plan for plan in view.plans.collecting() if not plan.has_begun]
        if any(uid in view.ledger.tasks for uid in own.eviction.victims):
            return others  # or it would start in the room of another's victims
        nodes = {task.node for task in own.placements.values()}
        evicting = (
            plan
            for plan in view.plans.waiting.values()
            if plan.phase is Phase.EVICTING and any(hold.task.node in nodes for hold in plan.holds.values())
        )
        return [*others, *(p for p in evicting if place_in_line(view, p) > place_in_line(view, own))]
    if not (rivals := [plan for plan in _rivals(view, workload) if not plan.has_begun]):
        return []
    was_given = own and own.has_begun and not view.least_demand(workload).has_more_devices(own.demand)
    if was_given or draws_on_its_remainder(view, workload):  # it only takes what is being kept for it
        return rivals
    claimant = claimant_with_minimum(view, workload)
    return [
        plan
        for plan in rivals
        if _outranks(view, workload, plan)
        or _could_evict(view, workload, claimant, plan)
        or _keeps_its_queue_from_its_due(view, workload, claimant, plan)
        or (own is not None and _wins_a_standoff(view, own, plan))
    ]


def _wins_a_standoff(view: View, own: Plan, other: Plan) -> bool:
    """Two queues may collect their parent's quota. If neither outranks the other, the priority decides."""
    is_higher = own.phase is other.phase is Phase.QUOTA and own.job.priority > other.job.priority
    return is_higher and not _outranks(view, other.workload, own)


def place_in_line(view: View, plan: Plan) -> tuple[bool, bool, Standing, int]:
    """Where the holds of several plans lie on the same room, that of the least counts first."""
    has_room = plan.phase is Phase.READY or plan.has_begun
    return plan.phase.collects, not has_room, standing(view, plan.workload.job), plan.serial


def _rivals(view: View, workload: Workload) -> list[Plan]:
    if view.retries.last((Retry.DENIED,), workload.key, workload.job.key):
        return []  # each try would only disturb them
    return [plan for plan in view.plans.collecting() if plan.key != workload.key]


def _outranks(view: View, workload: Workload, plan: Plan) -> bool:
    job, other, tree = workload.job, plan.workload.job, view.ledger.catalog.tree
    if plan.has_begun or standing(view, job) >= standing(view, other):
        return False
    if not job.is_group and has_borrowed(view, job, other):
        return False  # a Job that is being filled has a head start, but must not get it from a loan
    if job.priority > other.priority or job.is_broken:
        return True
    if job.priority == other.priority and not _could_starve(view, workload, plan):
        return True
    # A lower priority only borrows, or a gang that is larger than its share would starve.
    ours, theirs = tree.apart(job.queue, other.queue)
    if not (ours and theirs):
        return False
    is_higher = tree.queue(ours[0]).priority > tree.queue(theirs[0]).priority
    return is_higher or claimant_of(view, workload).is_guaranteed_against(other.queue)


def _could_starve(view: View, workload: Workload, plan: Plan) -> bool:
    """Whether newcomers like this one could keep another queue's reservation from its entitlement for ever.

    A queue goes first only until it has caught up on its share. But shares count the whole pool, so one
    that taints or selectors keep off some nodes may never catch up, and never be a borrower either.
    """
    job, other, tree = workload.job, plan.workload.job, view.ledger.catalog.tree
    if job.queue == other.queue or job.waiting_since <= plan.reservation.since:
        return False
    shapes, by_pool = {task.shape for task in workload.root.pods}, plan.demand.by_pool
    if not any(view.pools.is_confined(shape, job.queue, pool) for shape in shapes for pool in by_pool):
        return False
    gains = [Part(other.queue, pool, _with_minimum(plan, demand)) for pool, demand in by_pool.items()]
    after = Balance(view, view.shares.fair_shares(), None).after(gains)
    theirs = tree.apart(job.queue, other.queue)[1]
    return all(after.is_within(Ground.ENTITLEMENT, branch, gains) for branch in theirs)


def _could_evict(view: View, workload: Workload, claimant: Claimant, plan: Plan) -> bool:
    """Room is not kept idle for a workload that would lose it to this one as soon as it had started."""
    job, other = workload.job, plan.workload.job
    if job.queue == other.queue:
        return job.priority > other.priority and may_evict(view, job) and not _would_be_protected(view, plan)
    if claimant.is_guaranteed_against(other.queue):
        return True
    if not (claimant.has_ground(Ground.ENTITLEMENT) and may_evict(view, job)):
        return False
    by_pool = plan.demand.by_pool or dict.fromkeys(view.pools_for(plan.workload), plan.demand)
    parts = [Part(other.queue, pool, _with_minimum(plan, demand)) for pool, demand in by_pool.items()]
    # Holds make no borrower of a gang that runs already.
    is_borrower = claimant.could_reclaim(other, parts, counts_holds=not plan.has_begun)
    return is_borrower and not _would_be_protected(view, plan)


def _keeps_its_queue_from_its_due(view: View, workload: Workload, claimant: Claimant, plan: Plan) -> bool:
    """A job that is larger than its queue's entitlement may wait for days, and keep that idle."""
    job, other = workload.job, plan.workload.job
    if job.queue != other.queue or job.priority < other.priority or other.is_broken:
        return False
    pools = plan.demand.by_pool or view.pools_for(plan.workload)
    needed = _with_minimum(plan, plan.demand)
    return claimant.has_ground(Ground.ENTITLEMENT) and not claimant.now.covers(job.queue, pools, needed)


def _with_minimum(plan: Plan, demand: Demand) -> Amounts:
    """A reservation also collects what its group's minResources has beyond its pods."""
    return add(dict(demand.amounts), plan.quota if plan.phase is Phase.RESERVED else {})


def _would_be_protected(view: View, plan: Plan) -> bool:
    if view.ledger.catalog.tree.inherited(plan.workload.job.queue).min_runtime:
        return True
    leaders = plan.workload.job.placed.values() if plan.has_begun else ()
    return any(map(Disruption(view).protection, (*plan.workload.root.needed, *leaders)))
