"""What starts together, and whether it could. A workload is the list of waiting pods that it may draw on."""

from itertools import combinations

from tests.checker.amounts import held_pods, owner, still_waiting, total, used
from tests.checker.borrowing import Standings, wanted_resources
from tests.checker.dra_charges import charged_beside, recharged
from tests.checker.gangs import (
    are_enough,
    awaits_members,
    goes_first,
    has_lost_nobody,
    has_started,
    in_subgroup_of,
    is_whole,
    is_within_deadline,
    subgroup_is_whole,
)
from tests.checker.levels import lacks_domain
from tests.checker.limits import broken_limit, broken_pool_limit, yet_to_take
from tests.checker.protections import own_protections, queue_protections
from tests.checker.room import arrange, has_room
from tests.checker.whole_jobs import chooses_domain, could_ever_be_whole, could_follow


def workload_of(state, pod):
    waiting = sorted((m for m in state.members(pod.group) if m.waits), key=lambda m: m.is_expected)
    if not is_whole(state, pod):
        return waiting
    return [pod] if subgroup_is_whole(state, pod) else in_subgroup_of(state, pod, waiting)


def waiting_workloads(state):
    """Without those that an admission policy keeps from starting, or that have no pod yet."""
    waiting = (p for p in state.pods.values() if p.waits and not p.is_expected and p.job not in state.denied)
    return list(
        {workload[0].name: workload for workload in (workload_of(state, p) for p in waiting)}.values()
    )


def ways_to_start(state, workload):
    """Each choice of pods that is enough, and has none to spare."""
    ways = {}
    for size in range(1, len(workload) + 1):
        for pods in combinations(workload, size):
            names = frozenset(pod.name for pod in pods)
            if not any(way < names for way in ways) and are_enough(state, pods):
                ways[names] = pods
    return list(ways.values())


def could_start(state, workload, plans=(), before=None):
    """Where it could start now, beside the plans that outrank it, or None.

    Whom it may pass is judged as things stood `before`, if that is given: no eviction earns it that right.
    """
    if lacks_domain(state, workload[0]):
        return None
    state = recharged(state)
    for pods in ways_to_start(state, workload):
        pods = charged_beside(state, pods)
        # Most have no room even where nothing is held, and that is the cheaper thing to find out.
        if has_room(state, pods) and (
            placed := could_place(state, pods, plans_ahead(before or state, workload, pods, plans))
        ):
            return placed
    return None


def could_place(state, pods, plans, pool=None):
    """Where just these pods could start beside all of the plans, and in that pool if one is given."""
    if not has_room(state, pods) or broken_limit(state, pods, plans):
        return None
    held = [*held_pods(state, plans), *_nominees(state, pods, plans)]

    def accepts(placed):
        return _keeps_limits(state, plans, placed) and not _strands_its_job(state, placed[0], held)

    return arrange(state, pods, held, accepts, pool)


def might_place(state, pods, held=()):
    """The same beside `held` pods, with all that the manual leaves open taken at its mildest."""

    def keeps_limits(placed):
        placed, limits = charged_beside(state, placed), (broken_limit, broken_pool_limit)
        return not any(broken(state, placed, for_certain=True) for broken in limits)

    return arrange(state, pods, held, keeps_limits, in_any_order=False)


def could_ever_start(state, names):
    """Where each workload of these pods could start once all jobs have ended."""
    emptied = state.once_jobs_end()
    workloads = (workload for workload in waiting_workloads(emptied) if workload[0].name in names)
    return filter(None, (could_start(emptied, workload) for workload in workloads))


def plans_ahead(state, workload, pods, plans):
    """The plans of others that these pods of the workload may have to respect."""
    names = {pod.name for pod in workload}
    others = [plan for plan in still_waiting(state, plans) if names.isdisjoint(plan.pods)]
    return [plan for plan in others if not must_let_pass(state, plan, pods, others)]


def must_let_pass(state, plan, pods, plans):
    if plan.phase not in ("quota", "reserved"):
        return False
    if awaits_members(state, owner(state, plan)):
        return _could_reclaim_from(state, pods, plan, plans)
    leaf = state.tree.leaf(pods[0].queue)
    return (
        _surely_comes_earlier(state, pods[0], owner(state, plan))
        or stays_within_guarantee(state, pods, plans, leaf, state.tree.queue(leaf).overall.guarantee)
        or _could_reclaim_from(state, pods, plan, plans)
        or _is_entitled_beside_an_oversize_job(state, pods, plan, plans)
    )


def _is_entitled_beside_an_oversize_job(state, pods, plan, plans):
    """Of its own queue. Only a cluster of one pool tells where that is judged."""
    held, pod, leaf = held_pods(state, [plan]), pods[0], state.tree.leaf(pods[0].queue)
    if (
        not held
        or held[0].queue != pod.queue
        or held[0].priority > pod.priority
        or goes_first(state, held[0])
    ):
        return False
    if len({node.pool for node in state.nodes.values()}) > 1 or held[0].resource_claims:
        return False
    alone = state.without({p.name for p in state.pods.values() if p.runs and p.queue == pod.queue})
    after, wanted = Standings(alone.with_pods(held), pod.queue), wanted_resources(held)
    placed = [each._replace(node=held[0].node) for each in pods]
    return (
        Standings(state, pod.queue, plans).surely_within(placed, [leaf])
        and after.surely_above(leaf, held, held, wanted)
        and after.surely_beyond_deserved(leaf, held, held, wanted)
    )


def _surely_comes_earlier(state, pod, holder):
    """In the one order, and without being of a lower priority, which could only borrow."""
    ours, theirs = _queue_priority(state, pod, holder), _queue_priority(state, holder, pod)
    if pod.priority < holder.priority and ours <= theirs:
        return False
    if goes_first(state, pod) != goes_first(state, holder):
        return goes_first(state, pod)
    if pod.queue != holder.queue:
        return ours > theirs
    has_begun = has_started(state, pod.group) and has_lost_nobody(state, pod.group)
    is_unfinished = has_begun and yet_to_take(state, pod) and is_within_deadline(state, pod, surely=True)
    return pod.priority > holder.priority or (is_unfinished and not has_started(state, holder.group))


def _could_reclaim_from(state, pods, plan, plans):
    """For certain, if the reserving workload ran. Only a cluster of one pool tells where that is judged."""
    pod, held, tree = pods[0], held_pods(state, [plan]), state.tree
    if not held or held[0].queue == pod.queue or len({node.pool for node in state.nodes.values()}) > 1:
        return False
    holder = held[0]
    if holder.job in state.budgets or (pod.job, holder.job) in state.evicted_for or holder.resource_claims:
        return False
    held = [each._replace(started_at=state.now) for each in held]
    # The pods that it waits for will have gone by then, and may be its own queue's.
    nodes = {each.node for each in held}
    running = state.without({p.name for p in state.pods.values() if p.node in nodes}).with_pods(held)
    if own_protections(running, held, pod) or queue_protections(running, holder, pod):
        return False
    before, after = Standings(state, pod.queue, plans), Standings(running, pod.queue)
    placed, wanted = [each._replace(node=holder.node) for each in pods], wanted_resources(pods)
    return before.surely_within(placed, tree.apart(pod.queue, holder.queue)) and all(
        not tree.guarantee(branch)
        and after.surely_above(branch, held, held, wanted)
        and after.surely_beyond_deserved(branch, held, held, wanted)
        for branch in tree.apart(holder.queue, pod.queue)
    )


def stays_within_guarantee(state, pods, plans, branch, guarantee):
    """Its devices decide, if it asks for any. Its own queue's plans have first call on the guarantee."""
    wanted = total(pods)
    deciding = [name for name in wanted if "/" in name or name in guarantee] or wanted
    taken = used(state, branch, plans)
    return bool(wanted) and all(taken[name] + wanted[name] <= guarantee.get(name, 0) for name in deciding)


def _keeps_limits(state, plans, placed):
    """Those that depend on where the pods are, and on which devices."""
    placed = charged_beside(state, placed)
    if any(pod.devices for pod in placed) and (
        broken_limit(state, placed, plans) or broken_limit(state, placed)
    ):
        return False
    return not broken_pool_limit(state, placed, plans)


def _strands_its_job(state, pod, held):
    """Whether a Job that is to run whole would begin where the rest might never follow."""
    if not chooses_domain(state, pod):
        return False
    present = (other for other in (*state.pods.values(), *held) if other.takes_room)
    staying = [p for p in present if p.is_service or p.is_filler or p.is_outsider or state.is_stuck(p)]
    if could_follow(state, pod, staying, keeps_limits=True):
        return False
    return could_ever_be_whole(state, pod, keeps_limits=False)


def _queue_priority(state, pod, rival):
    """Of its highest branch that is not also the rival's."""
    branches = state.tree.apart(pod.queue, rival.queue)
    return state.tree.queue(branches[-1]).priority if branches else 0


def _nominees(state, pods, plans):
    """kube-scheduler keeps room for the pods that it has nominated itself, whatever Berth says."""
    counted = {pod.name for pod in (*pods, *held_pods(state, plans))}
    return [
        other._replace(node=other.nominated)
        for other in state.pods.values()
        if other.waits and other.nominated and not other.nominated_by_berth
        if other.name not in counted and other.priority >= pods[0].priority
    ]
