"""Promise 7, where packing or taking turns would do worse than the stock scheduler."""

from dataclasses import replace

from tests.checker.idle_room import staying_services
from tests.checker.log import BindRefused, Bound, Changed, Evicted, FirstTried, Held, Rest
from tests.checker.room import arrange
from tests.checker.whole_jobs import chooses_domain, could_ever_be_whole, could_follow, without_pod_rules
from tests.checker.workloads import could_place, could_start

_NOTICE = 1  # seconds


def crowded_services(log):
    """Whenever a replica joins all the others on their one node, although another has free room for it."""
    planned, suspects = set(), []
    for at, entry in log:
        match entry:
            case Held(holds):
                planned |= {name for plan in holds.plans if plan.phase != "ready" for name in plan.pods}
            case Evicted(_, preemptors):
                planned |= {place.pod for place in preemptors}
            case Bound((pod,), before, plans) if pod.name not in planned and has_a_choice(before, pod):
                if _nodes_of(before, pod) == {pod.node} and all(plan.phase == "ready" for plan in plans):
                    suspects.append((at, pod))
            case Changed() | Rest():
                yield from ((at, f"a service is on one node: {p.name} on {p.node}") for at, p in suspects)
                suspects = []
        if isinstance(entry, Bound):
            # A fellow may have had room on another node already, and its bind was late.
            for fellow in entry.pods:
                suspects = [(at, p) for at, p in suspects if p.owner != fellow.owner or p.node == fellow.node]


def has_a_choice(state, pod):
    """Whether it is a further replica, and has room beyond the one node of the others. No rival waits."""
    if not pod.is_service or pod.group or len(nodes := _nodes_of(state, pod)) != 1:
        return False
    if any(other.waits and other.owner != pod.owner for other in state.pods.values()):
        return False
    (name,) = nodes
    if name not in state.nodes:
        return False
    closed = replace(
        state, nodes=state.nodes | {name: state.nodes[name]._replace(taints=frozenset({"full"}))}
    )
    return not pod.spread and could_place(closed, [state.pods[pod.name]], ())


def split_jobs(log):
    """Whenever an Indexed Job begins in room that another needs to be filled, and both are left short.

    Bindings need not come in the order in which room was given, so only the outcome at rest tells.
    """
    tried_at, excused, suspects = {}, set(), []
    for at, entry in log:
        match entry:
            case FirstTried(pod):
                tried_at[pod] = at
            case BindRefused(pod):
                excused.add(pod)
            case Held(holds):
                excused |= {name for plan in holds.plans if plan.phase != "ready" for name in plan.pods}
            case Evicted(_, preemptors):
                excused |= {place.pod for place in preemptors}
            case Bound((pod, *_), state) if pod.name not in excused:
                known = (
                    other for other in half_filled(state, pod) if tried_at.get(other.name, at) <= at - _NOTICE
                )
                suspects += [(at, pod, other) for other in known if other.name not in excused]
            case Changed():
                suspects = []
            case Rest(state):
                waiting = [pod for pod in state.pods.values() if pod.waits]
                for when, pod, other in suspects:
                    if any(p.name == other.name for p in waiting) and any(
                        p.owner == pod.owner for p in waiting
                    ):
                        yield when, f"a Job begins before another is filled: {pod.name}, before {other.name}"
                suspects = []


def cramped_jobs(log):
    """Whenever a Job's first pod takes too small a domain of its required level, and another would do."""
    planned = set()
    for at, entry in log:
        match entry:
            case Held(holds):
                planned |= {name for plan in holds.plans for name in plan.pods}
            case Evicted(_, preemptors):
                planned |= {place.pod for place in preemptors}
            case Bound((pod,), state) if pod.name not in planned and (pods := to_fit_in_a_domain(state, pod)):
                if not arrange(state.with_pods([*pods, pod]), pods[1:], in_any_order=False):
                    yield at, f"a Job begins in a domain that is too small: {pod.name} on {pod.node}"


def stranded_jobs(log):
    """Whenever a Job that is to run whole begins where the rest cannot follow, as was plain all along."""
    begun, granted = set(), {}
    for at, entry in log:
        match entry:
            case Held(holds, state):
                plans = (plan for plan in holds.plans if plan.phase in ("ready", "evicting"))
                places = (*holds.tentative, *(place for plan in plans for place in plan.places))
                granted = {place[:2]: granted.get(place[:2], state) for place in places}
            case Bound((pod, *_), state) if pod.owner not in begun:
                begun.add(pod.owner)
                if all(_is_stranded(then, pod) for then in (state, granted.get((pod.name, pod.node), state))):
                    yield at, f"a Job begins where it can never be whole: {pod.name} on {pod.node}"


def _is_stranded(state, pod):
    """Beside the services that it may not evict. One that no domain or quota could hold is a sweep."""
    if pod.name not in state.pods or not chooses_domain(state, pod):
        return False
    pod, staying = without_pod_rules(pod), staying_services(state, pod)
    if could_follow(state, pod, [without_pod_rules(state.pods[name]) for name in staying]):
        return False
    return could_ever_be_whole(state, pod)


def to_fit_in_a_domain(state, pod):
    """All that its Job is to run, if it is the first, they would fit, and no other job wants the room."""
    if not (pod.at_once and pod.level) or pod.group or pod.resource_claims:
        return []
    others = [other for other in state.pods.values() if other.name != pod.name]
    if any(other.node if other.owner == pod.owner else other.waits for other in others):
        return []
    first = state.pods[pod.name]
    pods = [first, *(first._replace(name=f"{pod.name}/{at}") for at in range(1, pod.at_once))]
    return pods if could_place(state.with_pods(pods), pods, ()) else []


def half_filled(state, pod):
    """If its own Job has not begun: the pods that could start, of those of its standing that have."""
    if not pod.runs_whole or pod.group or _nodes_of(state, pod):
        return []
    return [
        other
        for other in state.pods.values()
        if other.waits and other.runs_whole and not other.group and other.job not in state.denied
        if (other.queue, other.priority, other.namespace) == (pod.queue, pod.priority, pod.namespace)
        if (other.request, other.selector) == (pod.request, pod.selector)
        if _nodes_of(state, other) and could_start(state, [other]) and _could_fit_whole(state, other)
    ]


def _could_fit_whole(state, pod):
    own = [p._replace(node="", cards=(), devices=()) for p in state.pods.values() if p.owner == pod.owner]
    staying = {name: p for name, p in state.pods.items() if p.is_service or state.is_stuck(p)}
    return could_place(replace(state, pods=staying).with_pods(own), own, ())


def _nodes_of(state, pod):
    return {other.node for other in state.pods.values() if other.owner == pod.owner and other.runs}
