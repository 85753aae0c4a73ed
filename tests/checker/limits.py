"""Whether a queue may start some pods, however much room the nodes have."""

from collections import Counter
from math import inf

from tests.checker.gangs import has_started
from tests.checker.room import tenants_by_node
from tests.checker.state import UNREACHABLE


def broken_limit(state, pods, plans=()):
    """For the pods of one workload, beside what `plans` hold for others."""
    limits = (_closed, _capability, _guarantees, _non_preemptible_share, _group_number, _min_resources)
    return next(filter(None, (limit(state, pods, plans) for limit in limits)), None)


def total(pods):
    amounts = Counter()
    for pod in pods:
        for name, amount in pod.request.items():
            amounts[name] += amount
    return amounts


def charged(state, queue):
    """The pods that count against a queue."""

    def is_written_off(pod):
        node = state.nodes.get(pod.node)
        return state.is_stuck(pod) and (node is None or UNREACHABLE in node.taints)

    return [p for p in state.pods.values() if p.queue == queue and p.takes_room and not is_written_off(p)]


def held_pods(state, plans):
    places = (place for plan in plans for place in plan.places)
    return [state.pods[pod]._replace(node=node, cards=cards) for pod, node, cards in places]


def owner(state, plan):
    """One pod that stands for the plan's workload."""
    return state.pods[plan.pods[0]]


def used(state, queue, plans=()):
    """Holds count on top of the pods that they wait for."""
    return total(charged(state, queue)) + _held(state, [p for p in plans if owner(state, p).queue == queue])


def capacity(state):
    """A node that takes no pods counts only as far as queues still use it."""
    amounts = Counter()
    for node in state.nodes.values():
        amounts.update(node.allocatable if node.takes_pods else {})
    pods = (pod for queue in state.queues for pod in charged(state, queue))
    return amounts + total(p for p in pods if p.node in state.nodes and not state.nodes[p.node].takes_pods)


def yet_to_take(state, pod):
    """Of its group's minResources. A group of which a member has succeeded is past its peak."""
    members = state.members(pod.group)
    if any(member.succeeded for member in members):
        return Counter()
    return Counter(state.group_of(pod).min_resources) - total(member for member in members if member.runs)


def _held(state, plans):
    return sum((Counter(plan.quota) for plan in plans), total(held_pods(state, plans)))


def _closed(state, pods, plans):
    return state.queues[pods[0].queue].closed and "the queue is closed"


def _capability(state, pods, plans):
    queue, wanted = pods[0].queue, total(pods)
    for name, most in state.queues[queue].capability.items():
        if wanted[name] and used(state, queue, plans)[name] + wanted[name] > most:
            return f"the capability of {most} {name}"
    # Without a capability, a group's minResources are collected out of what the cluster has.
    own_plans = [plan for plan in plans if owner(state, plan).queue == queue]
    for name in {name for plan in own_plans for name in plan.quota if wanted[name]}:
        held = _idle_and_held(state, name, plans)[1][queue]
        held += sum(plan.quota.get(name, 0) for plan in own_plans)
        if used(state, queue)[name] + held + wanted[name] > capacity(state)[name]:
            return f"the {name} that is collected for another job"
    return None


def _guarantees(state, pods, plans):
    ours = pods[0].queue
    for name, amount in total(pods).items():
        owed = {
            key: q.guarantee[name] for key, q in state.queues.items() if key != ours and name in q.guarantee
        }
        if not owed or used(state, ours, plans)[name] + amount <= state.queues[ours].guarantee.get(name, 0):
            continue
        idle, held = _idle_and_held(state, name, plans)
        kept = sum(max(owed[queue] - used(state, queue)[name] - held[queue], 0) for queue in owed)
        if kept and amount + kept > idle:
            return f"other queues' guarantees of {name}"
    return None


def _idle_and_held(state, name, plans):
    """What is idle beside the holds, and by queue what those take: only room that is really idle."""
    tenants, held = tenants_by_node(state), Counter()
    nodes = (node for node in state.nodes.values() if node.takes_pods)
    idle = Counter({n.name: n.allocatable.get(name, 0) - total(tenants[n.name])[name] for n in nodes})
    for pod in held_pods(state, plans):
        taken = min(pod.request.get(name, 0), idle[pod.node])
        idle[pod.node] -= taken
        held[pod.queue] += taken
    return idle.total(), held


def _non_preemptible_share(state, pods, plans):
    if pods[0].preemptable is not False or len(state.queues) == 1:
        return None

    def is_alike(pod):
        return pod.queue == pods[0].queue and pod.preemptable is False

    taken = total(pod for pod in state.pods.values() if pod.runs and is_alike(pod))
    taken += _held(state, [plan for plan in plans if is_alike(owner(state, plan))])
    for name, amount in total(pods).items():
        if taken[name] + amount > _share_if_all_are_busy(state, pods[0].queue, name) + 1e-6:
            return f"the queue's share of {name}, for pods that are not preemptable"
    return None


def _share_if_all_are_busy(state, queue, name):
    """Each queue gets its weight times one level, within its guarantee and capability."""

    def share(queue, level):
        return min(max(queue.weight * level, queue.guarantee.get(name, 0)), queue.capability.get(name, inf))

    def given(level):
        return sum(share(each, level) for each in state.queues.values())

    low, high = 0, (whole := capacity(state)[name])
    if given(0) > whole:
        return share(state.queues[queue], 0) * whole / given(0)
    while high - low > 1e-8:
        middle = (low + high) / 2
        low, high = (middle, high) if given(middle) <= whole else (low, middle)
    return share(state.queues[queue], low)


def _admitted_groups(state, queue, plans):
    """One pod of each group that runs or has a plan."""
    pods = (*(pod for pod in state.pods.values() if pod.runs), *(owner(state, plan) for plan in plans))
    return {pod.group: pod for pod in pods if pod.group and pod.queue == queue}


def _group_number(state, pods, plans):
    pod = pods[0]
    most = state.queues[pod.queue].most_groups
    if most is None or not pod.group or has_started(state, pod.group):
        return None
    others = _admitted_groups(state, pod.queue, plans).keys() - {pod.group}
    return len(others) >= most and f"the podGroupNumber of {most}"


def _min_resources(state, pods, plans):
    pod = pods[0]
    wanted = state.group_of(pod).min_resources
    if not wanted or has_started(state, pod.group):
        return None
    taken = total(other for other in charged(state, pod.queue) if other.priority >= pod.priority)
    for other in _admitted_groups(state, pod.queue, plans).values():
        if other.priority >= pod.priority and other.group != pod.group:
            own = [plan for plan in plans if owner(state, plan).group == other.group]
            taken += yet_to_take(state, other) - _held(state, own)
    taken += _held(state, [plan for plan in plans if owner(state, plan).queue == pod.queue])
    for name, amount in wanted.items():
        ceiling = min(state.queues[pod.queue].capability.get(name, inf), capacity(state)[name])
        if taken[name] + amount > ceiling:
            return f"its minResources of {amount} {name}"
    return None
