"""What starts together, and whether it could. A workload is the list of waiting pods that it may draw on."""

from functools import partial
from itertools import combinations

from tests.checker.dra_charges import charged_beside, recharged
from tests.checker.gangs import are_enough, has_started, in_subgroup_of, is_short, is_whole, subgroup_is_whole
from tests.checker.levels import lacks_domain
from tests.checker.limits import broken_limit, broken_pool_limit, held_pods, owner, total, used, yet_to_take
from tests.checker.room import arrange


def workload_of(state, pod):
    waiting = [member for member in state.members(pod.group) if member.waits]
    if not is_whole(state, pod):
        return waiting
    return [pod] if subgroup_is_whole(state, pod) else in_subgroup_of(state, pod, waiting)


def waiting_workloads(state):
    """Without those that an admission policy keeps from starting."""
    waiting = (pod for pod in state.pods.values() if pod.waits and pod.job not in state.denied)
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


def could_start(state, workload, plans=()):
    """Where it could start now, beside the plans that outrank it, or None."""
    if lacks_domain(state, workload[0]):
        return None
    state, names = recharged(state), {pod.name for pod in workload}
    others = [plan for plan in _still_waiting(state, plans) if names.isdisjoint(plan.pods)]
    for pods in ways_to_start(state, workload):
        pods = charged_beside(state, pods)
        ahead = [plan for plan in others if not must_let_pass(state, plan, pods, others)]
        if broken_limit(state, pods, ahead):
            continue
        held = [*held_pods(state, ahead), *_nominees(state, pods, ahead)]
        if placed := arrange(state, pods, held, partial(_keeps_limits, state, ahead)):
            return placed
    return None


def could_ever_start(state, names):
    """Where each workload of these pods could start once all running pods have ended. Stuck ones stay."""
    emptied = state.with_pods(pod._replace(succeeded=True) for pod in state.pods.values() if pod.runs)
    workloads = (workload for workload in waiting_workloads(emptied) if workload[0].name in names)
    return filter(None, (could_start(emptied, workload) for workload in workloads))


def must_let_pass(state, plan, pods, plans):
    if plan.phase not in ("quota", "reserved"):
        return False
    pod, holder = pods[0], owner(state, plan)
    if pod.queue != holder.queue and is_short(state, pod) != is_short(state, holder):
        return is_short(state, pod)
    leaf = state.tree.leaf(pod.queue)
    is_unfinished = has_started(state, pod.group) and (is_short(state, pod) or yet_to_take(state, pod))
    return (
        (pod.queue == holder.queue and pod.priority > holder.priority)
        or _queue_priority(state, pod, holder) > _queue_priority(state, holder, pod)
        or (is_unfinished and pod.priority >= holder.priority)
        or stays_within_guarantee(state, pods, plans, leaf, state.tree.queue(leaf).overall.guarantee)
    )


def stays_within_guarantee(state, pods, plans, branch, guarantee):
    """Its devices decide, if it asks for any. Its own queue's plans have first call on the guarantee."""
    wanted = total(pods)
    deciding = [name for name in wanted if "/" in name or name in guarantee] or wanted
    taken = used(state, branch, plans)
    return all(taken[name] + wanted[name] <= guarantee.get(name, 0) for name in deciding)


def _keeps_limits(state, plans, placed):
    """Those that depend on where the pods are, and on which devices."""
    placed = charged_beside(state, placed)
    if any(pod.devices for pod in placed) and (
        broken_limit(state, placed, plans) or broken_limit(state, placed)
    ):
        return False
    return not broken_pool_limit(state, placed, plans)


def _queue_priority(state, pod, rival):
    """Of its highest branch that is not also the rival's."""
    branches = state.tree.apart(pod.queue, rival.queue)
    return state.tree.queue(branches[-1]).priority if branches else 0


def _still_waiting(state, plans):
    """In the middle of a step, a plan may still name a pod that has just been bound or deleted."""
    waiting = {name for name, pod in state.pods.items() if pod.waits}
    for plan in plans:
        if pods := tuple(name for name in plan.pods if name in waiting):
            yield plan._replace(pods=pods, places=[place for place in plan.places if place.pod in waiting])


def _nominees(state, pods, plans):
    """kube-scheduler keeps room for the pods that it has nominated itself, whatever Berth says."""
    counted = {pod.name for pod in (*pods, *held_pods(state, plans))}
    return [
        other._replace(node=other.nominated)
        for other in state.pods.values()
        if other.waits and other.nominated and not other.nominated_by_berth
        if other.name not in counted and other.priority >= pods[0].priority
    ]
