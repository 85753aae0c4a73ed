"""Whether a queue may start some pods, however much room the nodes have. Its ancestors' limits count too."""

from collections import Counter
from dataclasses import replace
from math import inf

from tests.checker.dra_charges import charged_beside
from tests.checker.gangs import has_started
from tests.checker.mig import with_cards
from tests.checker.room import tenants_by_node
from tests.checker.shares import due
from tests.checker.tree import ROOT


def broken_limit(state, pods, plans=()):
    """For the pods of one workload, beside what `plans` hold for others."""
    limits = (barred, _group_number, _min_resources, _broken_amount)
    return next(filter(None, (limit(state, pods, plans) for limit in limits)), None)


def broken_pool_limit(state, placed, plans=()):
    """The same for each pool's own limits, once the pods have nodes."""
    for pool in state.tree.limited_pools:
        pods = [pod for pod in placed if state.pool_of(pod) == pool]
        if pods and (limit := _broken_amount(in_pool(state, pool), pods, plans, pool)):
            return f"{limit}, in pool {pool}"
    return None


def in_pool(state, pool):
    """As if there were no other nodes. None stands for all pools."""
    if pool is None:
        return state
    nodes = {name: node for name, node in state.nodes.items() if node.pool == pool}
    pods = {name: pod for name, pod in state.pods.items() if pod.waits or pod.node in nodes}
    return replace(state, nodes=nodes, pods=pods)


def total(pods):
    amounts = Counter()
    for pod in pods:
        for name, amount in pod.request.items():
            amounts[name] += amount
    return amounts


def charged(state, branch):
    """The pods that count against a branch."""
    pods = filter(state.is_charged, state.pods.values())
    return [pod for pod in pods if branch == ROOT or state.tree.contains(branch, pod.queue)]


def held_pods(state, plans):
    def held(plan):
        places = (place for place in plan.places if place.node in state.nodes)
        return [state.pods[p.pod]._replace(node=p.node, cards=p.cards, devices=p.devices) for p in places]

    return [pod for plan in plans for pod in charged_beside(state, held(plan))]


def owner(state, plan):
    """One pod that stands for the plan's workload."""
    return state.pods[plan.pods[0]]


def used(state, branch, plans=()):
    """Holds count on top of the pods that they wait for."""
    return total(charged(state, branch)) + _held(state, _plans_of(state, branch, plans))


def capacity(state):
    """A node that takes no pods counts only as far as queues still use it."""
    amounts = Counter()
    for node in state.nodes.values():
        amounts.update(node.allocatable if node.takes_pods else {})
    pods = charged(state, ROOT)
    return amounts + total(p for p in pods if p.node in state.nodes and not state.nodes[p.node].takes_pods)


def yet_to_take(state, pod):
    """Of its group's minResources. A group of which a member has succeeded is past its peak."""
    members = state.members(pod.group)
    if any(member.succeeded for member in members):
        return Counter()
    return Counter(state.group_of(pod).min_resources) - total(member for member in members if member.runs)


def _held(state, plans):
    return sum((Counter(plan.quota) for plan in plans), total(held_pods(state, plans)))


def _plans_of(state, branch, plans):
    return [plan for plan in plans if state.tree.contains(branch, owner(state, plan).queue)]


def barred(state, pods, plans):
    if pods[0].queue not in state.queues:
        return "a queue that does not exist"
    for queue in map(state.tree.queue, state.tree.upward(pods[0].queue)):
        if queue.closed or not queue.is_valid:
            return "a queue that is closed or invalid"
        if queue.namespaces is not None and pods[0].namespace not in queue.namespaces:
            return "a queue's namespaces"
    return None


def _broken_amount(state, pods, plans, pool=None):
    limits = (_capability, _guarantees, _non_preemptible_share)
    return next(filter(None, (limit(state, pods, plans, pool) for limit in limits)), None)


def _capability(state, pods, plans, pool):
    wanted = total(pods)
    for branch in state.tree.upward(pods[0].queue):
        for name, most in state.tree.queue(branch).allotment(pool).capability.items():
            if wanted[name] and used(state, branch, plans)[name] + wanted[name] > most:
                return f"the capability of {most} {name}"
        # Without a capability, a group's minResources are collected out of what the cluster has.
        own_plans = _plans_of(state, branch, plans)
        for name in {name for plan in own_plans for name in plan.quota if wanted[name]}:
            held = _idle_and_held(state, name, plans)[1][branch]
            held += sum(plan.quota.get(name, 0) for plan in own_plans)
            if used(state, branch)[name] + held + wanted[name] > capacity(state)[name]:
                return f"the {name} that is collected for another job"
    return None


def _guarantees(state, pods, plans, pool):
    if not any(queue.overall.guarantee or queue.pools for queue in state.queues.values()):
        return None
    for name, amount in total(pods).items():
        if _takes_a_guarantee(state, pods[0].queue, name, amount, plans, pool):
            return f"other queues' guarantees of {name}"
    return None


def _takes_a_guarantee(state, queue, name, amount, plans, pool):
    """Level by level it must leave what its siblings are owed, until a guarantee of its own covers it all."""
    tree, kept = state.tree, 0
    idle, held = _idle_and_held(state, name, plans)

    def owed(branch):
        promised = tree.guarantee(branch, pool)[name]
        for each in tree.limited_pools if pool is None else ():  # a pool keeps no more than it has
            promised -= max(tree.guarantee(branch, each)[name] - capacity(in_pool(state, each))[name], 0)
        promised = max(promised, Counter(tree.queue(branch).allotment(pool).guarantee)[name])
        unused = promised - used(state, branch)[name] - held[branch]
        return max(unused, sum(map(owed, tree.children(branch))))

    for branch in tree.upward(queue):
        if used(state, branch, plans)[name] + amount + kept <= tree.guarantee(branch, pool)[name]:
            return False
        parent = tree.parents[branch]
        kept += sum(owed(sibling) for sibling in tree.children(parent) if sibling != branch)
        most = tree.queue(parent).allotment(pool).capability.get(name, inf)
        if kept and amount + kept > (idle if parent == ROOT else most - used(state, parent, plans)[name]):
            return True
    return False


def _idle_and_held(state, name, plans):
    """What is idle beside the holds, and by branch what those take: only room that is really idle."""
    tenants, held = tenants_by_node(state), Counter()
    nodes = (node for node in state.nodes.values() if node.takes_pods)
    idle = Counter({n.name: n.allocatable.get(name, 0) - total(tenants[n.name])[name] for n in nodes})
    for pod in held_pods(state, plans):
        taken = min(pod.request.get(name, 0), idle[pod.node])
        idle[pod.node] -= taken
        held.update(dict.fromkeys(state.tree.upward(pod.queue), taken))
    return idle.total(), held


def _non_preemptible_share(state, pods, plans, pool):
    if pods[0].preemptable is not False or len(state.queues) == 1:
        return None

    def is_alike(pod):
        return pod.queue == pods[0].queue and pod.preemptable is False

    taken = total(pod for pod in state.pods.values() if pod.runs and is_alike(pod))
    taken += _held(state, [plan for plan in plans if is_alike(owner(state, plan))])
    leaf = state.tree.leaf(pods[0].queue)
    busy = {leaf, *state.tree.teams()}
    taken, whole = with_cards(taken), with_cards(capacity(state))
    sizes = {each: with_cards(capacity(in_pool(state, each))) for each in state.tree.limited_pools}
    for name, amount in with_cards(total(pods)).items():
        if taken[name] + amount > due(state.tree, leaf, pool, name, whole[name], busy, sizes).share + 1e-6:
            return f"the queue's share of {name}, for pods that are not preemptable"
    return None


def _admitted_groups(state, branch, plans):
    """One pod of each group that runs or has a plan."""
    pods = (*(pod for pod in state.pods.values() if pod.runs), *(owner(state, plan) for plan in plans))
    return {pod.group: pod for pod in pods if pod.group and state.tree.contains(branch, pod.queue)}


def _group_number(state, pods, plans):
    pod = pods[0]
    if not pod.group or has_started(state, pod.group):
        return None
    for branch in state.tree.upward(pod.queue):
        most = state.tree.queue(branch).most_groups
        if most is not None and len(_admitted_groups(state, branch, plans).keys() - {pod.group}) >= most:
            return f"the podGroupNumber of {most}"
    return None


def _min_resources(state, pods, plans):
    pod = pods[0]
    wanted = state.group_of(pod).min_resources
    if not wanted or has_started(state, pod.group):
        return None
    for branch in state.tree.upward(pod.queue):
        taken = _beyond_preemption(state, branch, pod, plans)
        for name, amount in wanted.items():
            size = capacity(state)[name] if branch == pod.queue else inf
            if taken[name] + amount > min(state.tree.queue(branch).overall.capability.get(name, inf), size):
                return f"its minResources of {amount} {name}"
    return None


def _beyond_preemption(state, branch, pod, plans):
    """What the branch uses or has promised, but for the lower priorities of the pod's own queue."""

    def stays(other):
        return other.priority >= pod.priority or other.queue != pod.queue

    taken = total(filter(stays, charged(state, branch)))
    for other in _admitted_groups(state, branch, plans).values():
        if stays(other) and other.group != pod.group:
            own = [plan for plan in plans if owner(state, plan).group == other.group]
            taken += yet_to_take(state, other) - _held(state, own)
    return taken + _held(state, _plans_of(state, branch, plans))
