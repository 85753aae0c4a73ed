"""Whether a queue may start some pods, however much room the nodes have. Its ancestors' limits count too."""

from collections import Counter
from itertools import chain
from math import inf

from tests.checker.amounts import (
    capacity,
    charged,
    held_by,
    held_pods,
    in_pool,
    owner,
    plans_of,
    total,
    used,
)
from tests.checker.borrowing import Standings
from tests.checker.counting import counted, devices
from tests.checker.dra_charges import allocated_for
from tests.checker.gangs import has_lost_nobody, has_started, is_within_deadline
from tests.checker.log import Plan
from tests.checker.mig import with_cards
from tests.checker.room import tenants_by_node
from tests.checker.shares import Shares
from tests.checker.time_limits import unfit_limit
from tests.checker.tree import ROOT


def broken_limit(state, pods, plans=(), *, for_certain=False):
    """For the pods of one workload, beside what `plans` hold for others.

    Where the manual leaves a limit open, it is taken at its strictest, or `for_certain` at its mildest.
    """
    state = state.without_fillers() if for_certain else state
    limit = limit_beyond_eviction(state, pods, plans, for_certain)
    if limit or for_certain:
        return limit or _broken_amount(state, pods, plans)
    plans = [*plans, *remainders(state, pods[0], plans)]
    return _broken_amount(state, pods, plans) or _too_little_idle(state, pods, plans)


def broken_pool_limit(state, placed, plans=(), *, for_certain=False):
    """The same for each pool's own limits, once the pods have nodes."""
    state = state.without_fillers() if for_certain else state
    for pool in state.tree.limited_pools:
        if pods := [pod for pod in placed if state.pool_of(pod) == pool]:
            limit = _broken_amount(in_pool(state, pool), pods, plans, pool)
            if limit := limit or _non_preemptible_share(state, pods, plans, pool, for_certain):
                return f"{limit}, in pool {pool}"
    return None


def limit_beyond_eviction(state, pods, plans, for_certain=False):
    """The limits for which nobody is promised an eviction."""
    found = (limit(state, pods, plans, for_certain) for limit in (_group_number, _min_resources))
    found = chain([barred(state, pods, plans)], found)
    return next(filter(None, found), None) or _non_preemptible_share(state, pods, plans, None, for_certain)


def yet_to_take(state, pod):
    """Of its group's minResources. A group of which a member has succeeded is past its peak."""
    members = state.members(pod.group)
    if any(member.succeeded for member in members):
        return Counter()
    return Counter(state.group_of(pod).min_resources) - total(member for member in members if member.runs)


def open_capacity(state, queue, name):
    """What the cluster has, less what the capabilities for its pools keep from the queue."""
    tree, size = state.tree, capacity(state)[name]
    for pool in tree.limited_pools:
        limits = (tree.queue(each).allotment(pool).capability.get(name, inf) for each in tree.upward(queue))
        size -= max(capacity(in_pool(state, pool))[name] - min(limits, default=inf), 0)
    return size


def remainders(state, pod, plans):
    """What may be kept for the minResources of groups other than the pod's, each as a plan with no places."""
    found = []
    for group, member in _admitted_groups(state, ROOT, plans).items():
        own = [plan for plan in plans if owner(state, plan).group == group]
        is_kept = is_within_deadline(state, member) or any(
            plan.phase in ("ready", "evicting") for plan in own
        )
        if group != pod.group and is_kept and (left := yet_to_take(state, member) - held_by(state, own)):
            found.append(Plan("reserved", (member.name,), (), left, inf))
    return found


def _too_little_idle(state, pods, plans):
    """In the whole cluster, for the rest of its own minResources and beside what is kept for others'."""
    kept = sum((Counter(plan.quota) for plan in plans if plan.phase == "reserved"), Counter())
    asked = total(pods)
    wanted = (
        asked if has_started(state, pods[0].group) else asked | Counter(state.group_of(pods[0]).min_resources)
    )
    for name, amount in wanted.items():
        if kept[name] or amount > asked[name]:
            needed = amount + kept[name]
            is_short = idle_and_held(state, name, plans)[0] < needed
            if is_short or _takes_a_guarantee(state, pods[0].queue, name, needed, plans, None):
                return f"the idle {name}, beside minResources"
    return None


def barred(state, pods, plans):
    if pods[0].is_shut_out:
        return "a queue's namespaces, or the queue that its own is confined to"
    most = state.tree.inherited(pods[0].queue, "max_priority")
    if most is not None and pods[0].priority > most:
        return "a queue's maxPriority"
    if pods[0].queue not in state.queues:
        return "a queue that does not exist"
    for queue in map(state.tree.queue, state.tree.upward(pods[0].queue)):
        if queue.closed or not queue.is_valid:
            return "a queue that is closed or invalid"
    return next(filter(None, (unfit_limit(state, pod) for pod in pods)), None)


def _broken_amount(state, pods, plans, pool=None):
    return _capability(state, pods, plans, pool) or _guarantees(state, pods, plans, pool)


def _capability(state, pods, plans, pool):
    wanted, allocated = total(pods), allocated_for(state, pods)
    for branch in state.tree.upward(pods[0].queue):
        for name, most in state.tree.queue(branch).allotment(pool).capability.items():
            if wanted[name] and used(state, branch, plans)[name] + wanted[name] > most:
                return f"the capability of {most} {name}"
            if any(amounts[name] > most for amounts in allocated):
                return f"the capability of {most} {name}, which a shared ResourceClaim alone is above"
        # Without a capability, a group's minResources are collected out of what the cluster has.
        own_plans = plans_of(state, branch, plans)
        for name in {name for plan in own_plans for name in plan.quota if wanted[name]}:
            held = idle_and_held(state, name, plans)[1][branch]
            held += sum(plan.quota.get(name, 0) for plan in own_plans)
            if used(state, branch)[name] + held + wanted[name] > capacity(state)[name]:
                return f"the {name} that is collected for another job"
    return None


def _guarantees(state, pods, plans, pool):
    guaranteed = state.tree.guarantee(ROOT, pool)
    for name, amount in total(pods).items():
        if guaranteed[name] and _takes_a_guarantee(state, pods[0].queue, name, amount, plans, pool):
            return f"other queues' guarantees of {name}"
    return None


def _takes_a_guarantee(state, queue, name, amount, plans, pool):
    """A guarantee is kept free. So after the start, all that is guaranteed and unused must still be there.

    That holds for the cluster, and under each ancestor's capability. A start that only uses up what was
    kept for it changes nothing for the others, even where too little is left for them.
    """
    tree, line = state.tree, state.tree.upward(queue)
    idle, held = idle_and_held(state, name, plans)

    def kept_for(branch, starting):
        """A parent's guarantee is for its children, so the two are not added up."""
        if branch in line:
            unused = tree.guarantee(branch, pool)[name] - used(state, branch, plans)[name] - starting
        else:
            unused = _keepable(state, branch, pool, name) - used(state, branch)[name] - held[branch]
        return max(unused, kept_within(branch, starting))

    def kept_within(parent, starting):
        return sum(kept_for(child, starting) for child in tree.children(parent))

    for parent in (*line[1:], ROOT):
        before, after = kept_within(parent, 0), kept_within(parent, amount)
        most = tree.queue(parent).allotment(pool).capability.get(name, inf)
        room = idle if parent == ROOT else most - used(state, parent, plans)[name]
        if after and after + amount > max(before, room):
            return True
    return False


def _keepable(state, branch, pool, name):
    """Its guarantee, of which no pool can keep more than it has."""
    tree = state.tree
    lacking = sum(
        max(tree.guarantee(branch, each)[name] - capacity(in_pool(state, each))[name], 0)
        for each in (tree.limited_pools if pool is None else ())
    )
    written = tree.queue(branch).allotment(pool).guarantee.get(name, 0)
    return max(tree.guarantee(branch, pool)[name] - lacking, written)


def idle_and_held(state, name, plans):
    """What is idle beside the holds, and by branch what those take: only room that is really idle."""
    tenants, held = tenants_by_node(state), Counter()
    nodes = (node for node in state.nodes.values() if node.takes_pods)
    idle = Counter({n.name: n.offered.get(name, 0) - total(tenants[n.name])[name] for n in nodes})
    for pod in held_pods(state, plans):
        taken = min(pod.charge.get(name, 0), idle[pod.node])
        idle[pod.node] -= taken
        held.update(dict.fromkeys(state.tree.upward(pod.queue), taken))
    return idle.total(), held


def _non_preemptible_share(state, pods, plans, pool, for_certain):
    if pods[0].preemptable is not False or len(state.queues) == 1:
        return None

    def is_alike(pod):
        return pod.queue == pods[0].queue and pod.preemptable is False

    here, leaf = in_pool(state, pool), state.tree.leaf(pods[0].queue)
    taken = total([*pods, *(pod for pod in here.pods.values() if pod.runs and is_alike(pod))])
    taken = with_cards(taken + held_by(here, [plan for plan in plans if is_alike(owner(state, plan))]))
    surely, perhaps = counted(state, leaf, pool, pods)
    if pods[0].resource_claims and not devices(pods):
        surely = set()  # it has devices that another pod pays for, so its CPU may not count
    for name in sorted(surely if for_certain else perhaps):
        share = Shares(state, pool, name).if_all_were_busy(leaf, most=for_certain)
        if taken[name] > max(share, _deserved(state, leaf, pool, name, for_certain)):
            return f"the queue's share of {name}, for pods that are not preemptable"
    return None


def _deserved(state, leaf, pool, name, at_most):
    """What a queue deserves is not borrowed."""
    queue = state.tree.queue(leaf)
    if at_most:
        pools = queue.pools if pool is None else [pool]
        in_pools = sum(queue.allotment(each).deserved.get(name, 0) for each in pools)
        return max(in_pools, queue.overall.deserved.get(name, 0))
    return Standings(state, leaf).safe(leaf, pool, name) if name in queue.allotment(pool).deserved else 0


def _admitted_groups(state, branch, plans):
    """One pod of each group that runs or has a plan."""
    pods = (*(pod for pod in state.pods.values() if pod.runs), *(owner(state, plan) for plan in plans))
    return {p.group: p for p in pods if p.group and (branch == ROOT or state.tree.contains(branch, p.queue))}


def _group_number(state, pods, plans, for_certain):
    pod = pods[0]
    if not pod.group or has_started(state, pod.group):
        return None
    for branch in state.tree.upward(pod.queue):
        most = state.tree.queue(branch).most_groups
        if most is not None and len(_admitted_groups(state, branch, plans).keys() - {pod.group}) >= most:
            return f"the podGroupNumber of {most}"
    return None


def _min_resources(state, pods, plans, for_certain):
    pod = pods[0]
    wanted = state.group_of(pod).min_resources
    if not wanted or has_started(state, pod.group):
        return None
    for branch in state.tree.upward(pod.queue):
        taken = _beyond_preemption(state, branch, pod, plans, for_certain)
        for name, amount in wanted.items():
            size = open_capacity(state, branch, name) if branch == pod.queue else inf
            if taken[name] + amount > min(state.tree.queue(branch).overall.capability.get(name, inf), size):
                return f"its minResources of {amount} {name}"
    return None


def _beyond_preemption(state, branch, pod, plans, for_certain):
    """What the branch uses or has promised, but for the lower priorities of the pod's own queue."""

    def stays(other):
        return other.priority >= pod.priority or other.queue != pod.queue

    taken = total(filter(stays, charged(state, branch)))
    for other in _admitted_groups(state, branch, plans).values():
        is_kept = is_within_deadline(state, other, surely=for_certain) or not has_started(state, other.group)
        if for_certain:
            is_kept = is_kept and has_lost_nobody(state, other.group)
        if stays(other) and other.group != pod.group and is_kept:
            own = [plan for plan in plans if owner(state, plan).group == other.group]
            taken += yet_to_take(state, other) - held_by(state, own)
    return taken + held_by(state, plans_of(state, branch, plans))
