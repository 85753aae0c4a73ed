"""On what ground a pod may be evicted for another. The checker is not told which, so any one will do."""

from itertools import combinations

from tests.checker.limits import capacity, in_pool, total, used
from tests.checker.mig import with_cards
from tests.checker.room import is_open_to, places_on, tenants_by_node
from tests.checker.run_times import least_run, most_run, since_start
from tests.checker.shares import due

_MORE_RUN = 4


def why_groundless(eviction, victim):
    state = eviction.before
    preemptor = state.pods[eviction.preemptors[0].pod]
    if place := new_place(eviction, victim):
        return _why_not_moved(eviction, victim, place)
    is_higher = victim.priority > preemptor.priority
    if (
        borrows(state, victim)
        and not is_higher
        and (victim.priority < preemptor.priority or victim.preemptable)
    ):
        return None
    if victim.queue == preemptor.queue:
        if is_higher:
            return "for a lower priority"
        if victim.priority == preemptor.priority and not must_yield(state, victim, preemptor):
            return "for an equal priority of its queue"
        return None
    return _why_not_reclaimed(eviction, victim, preemptor)


def borrows(state, pod):
    """A gang is taken back whole, also the members that are not in reserved room."""
    return any(member.backfills for member in (pod, *state.members(pod.group)))


def new_place(eviction, victim):
    return next((place for place in eviction.holds.kept if place.pod == victim.name), None)


def must_yield(state, victim, waiter):
    after, of_waiter = (state.tree.inherited(pod.queue, "yield_after") for pod in (victim, waiter))
    return (
        bool(after and of_waiter)
        and victim.priority <= waiter.priority
        and since_start(state, victim) >= after
        and most_run(state, victim) + 0.01 >= _MORE_RUN * least_run(state, waiter) + after
    )


def _why_not_moved(eviction, victim, place):
    state, node = eviction.before, eviction.before.nodes.get(place.node)
    if not (state.tree.inherited(victim.queue, "movable") if victim.movable is None else victim.movable):
        return "which is not movable"
    if not victim.owner or state.is_in_gang(victim):
        return "which is moved without a controller, or out of a gang"
    if node is None or node.pool != state.pool_of(victim):
        return "which is moved out of its pool"
    moves = (each for each in eviction.holds.kept if each != place and each.pod in eviction.victims)
    others = [state.pods[pod]._replace(node=where, cards=cards) for pod, where, cards, _ in moves]
    if not (
        is_open_to(state, victim, node) and places_on(victim, node, tenants_by_node(state, others)[node.name])
    ):
        return "which is moved to where it does not fit"
    return None


def _why_not_reclaimed(eviction, victim, preemptor):
    state, tree = eviction.before, eviction.before.tree
    ours, theirs = tree.apart(preemptor.queue, victim.queue), tree.apart(victim.queue, preemptor.queue)
    takes_any = any(tree.queue(branch).any_priority for branch in (*ours, preemptor.queue))
    if victim.priority > preemptor.priority and not takes_any:
        return "for a lower priority"
    for queue in map(tree.queue, (*theirs, victim.queue)):
        if not queue.reclaimable or (queue.is_volcanos and not state.reclaims_from_volcano):
            return "whose queue is not reclaimable"
    reclaimed = {name for name in eviction.victims if not borrows(state, state.pods[name])}
    for pool in (None, *filter(None, [state.pool_of(victim)])):
        staying = [pod for pod in in_pool(state, pool).without(reclaimed).pods.values() if pod.runs]
        for branch in theirs:
            left = total(pod for pod in staying if tree.contains(branch, pod.queue))
            if any(left[name] < tree.guarantee(branch, pool)[name] for name in victim.request):
                return "which takes its queue below its guarantee"
    has_guarantee = any(tree.guarantee(branch) for branch in ours)
    fellows = [state.pods[name] for name in eviction.victims if state.pods[name].job == victim.job]
    if not has_guarantee and not any(_may_be_above(eviction, pod, theirs) for pod in fellows):
        return "whose queue is within its entitlement"
    return None


def _may_be_above(eviction, victim, branches):
    """In the victim's pool and any resource, whichever of the other queues count as having work there."""
    state, tree, pool = eviction.before, eviction.before.tree, eviction.before.pool_of(victim)
    has_pools = len({node.pool for node in state.nodes.values()}) > 1
    if pool is None or (has_pools and any(any(queue.overall[1:]) for queue in state.queues.values())):
        return True  # amounts that count over all pools leave it open what is due in one
    leaves = sorted({tree.leaf(pod.queue) for pod in state.pods.values()})
    choices = [{branches[0], *busy} for size in range(len(leaves) + 1) for busy in combinations(leaves, size)]
    here = in_pool(state, pool)
    sizes = with_cards(capacity(here))
    plans = [plan for plan in eviction.holds.plans if plan.pods and set(plan.pods) <= state.pods.keys()]

    def is_above(branch, name):
        dues = (due(tree, branch, pool, name, sizes[name], busy) for busy in choices)
        taken = with_cards(used(here, branch, plans))[name]
        return taken and any(taken > each.entitlement + 1e-4 for each in dues)

    # Room that is kept for a replacement counts against its queue, as it lies in no plan.
    return eviction.holds.kept or all(any(is_above(b, name) for name in sizes) for b in branches)
