"""Adds DRA's devices to what nodes offer and pods request, so that the limits need know nothing of DRA."""

from collections import Counter
from dataclasses import replace

from tests.checker.dra_objects import resource_of, without_devices
from tests.checker.dra_room import devices_on


def follow_devices(state, obj, old, new):
    """A watcher. A waiting pod has devices only where a bind was cut short."""
    if not state.device_classes:
        return
    if obj["kind"] in ("Node", "ResourceSlice"):
        state.nodes |= {name: _stocked(state, node) for name, node in state.nodes.items()}
    elif obj["kind"] in ("Pod", "ResourceClaim"):
        for name, pod in state.pods.items():
            own = filter(None, map(state.resource_claims.get, pod.resource_claims))
            grants = (g for each in own if name in each.reserved_for for g in each.grants)
            state.pods[name] = pod._replace(devices=tuple(grants))
        state.pods |= recharged(state).pods


def recharged(state):
    """A ResourceClaim's oldest bound user pays for it."""
    if not state.resource_claims:
        return state
    users = [pod for pod in state.pods.values() if pod.resource_claims]
    bound = [pod for pod in users if pod.takes_room]
    bound.sort(key=lambda pod: (not state.is_charged(pod), pod.started_at, pod.name))
    charged = _each_once(state, bound, set())
    waiting = {}
    for pod in (pod for pod in users if pod.waits):
        waiting.setdefault(pod.group or pod.name, []).append(pod)
    for pods in waiting.values():
        charged += charged_beside(state, pods)
    return replace(state, pods=state.pods | {pod.name: pod for pod in charged})


def charged_beside(state, pods):
    """These pods, which start together, charged for what no pod that is staying pays for."""
    if not any(pod.resource_claims for pod in pods):
        return pods
    staying = (pod for pod in state.pods.values() if state.is_charged(pod) and not state.is_leaving(pod))
    paid = {name for pod in staying for name in pod.resource_claims}
    return _each_once(state, pods, paid)


def _each_once(state, pods, paid):
    charged = []
    for pod in pods:
        amounts = Counter()
        for name in pod.resource_claims:
            if name not in paid and name in state.resource_claims:
                amounts += _charge(state.resource_claims[name], pod)
        paid = paid | set(pod.resource_claims)
        charged.append(pod._replace(request=without_devices(pod.request) | amounts))
    return charged


def _charge(resource_claim, pod):
    """One for each result. Before there are any, the least that it can come to."""
    if grants := [grant for grant in pod.devices if grant.resource_claim == resource_claim.name]:
        return Counter(resource_of(resource_claim.option(grant.request).device_class) for grant in grants)
    least = (min(request, key=lambda option: option.count or 1) for request in resource_claim.requests)
    return sum((Counter({resource_of(o.device_class): o.count or 1}) for o in least), Counter())


def _stocked(state, node):
    offered = Counter(
        resource_of(name)
        for name, selector in state.device_classes.items()
        for device in devices_on(state, node.name)
        if selector <= device.attributes
    )
    return node._replace(allocatable=without_devices(node.allocatable) | offered)
