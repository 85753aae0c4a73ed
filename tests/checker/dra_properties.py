"""DRA's part of safety. The API server accepts any allocation, so each is judged as it is written."""

from tests.checker.dra_room import devices_on, has_its_models, ways_to_meet
from tests.checker.log import Allocated, Bound


def unsafe_devices(log):
    written = {}
    for at, entry in log.of(Allocated, Bound):
        if isinstance(entry, Allocated):
            written[entry.resource_claim] = entry
            if why := _why_wrong(*entry):
                yield at, f"{why}: {entry}"
            continue
        for pod in entry.pods:
            if not has_its_models(pod, devices_on(entry.before, pod.node)):
                yield at, f"a pod is bound with a model that it excludes: {pod.name}"
            for name in pod.resource_claims:
                if not any(grant.resource_claim == name for grant in pod.devices):
                    yield at, f"a pod is bound without its devices: {pod.name}, {name}"
                elif not _reaches(pod.node, written[name]):
                    yield at, f"a pod is bound out of its devices' reach: {pod.name} on {pod.node}, {name}"


def _why_wrong(name, node, grants, state):
    resource_claim, devices = state.resource_claims[name], devices_on(state, node)
    taken = {grant for other in state.resource_claims.values() for grant in other.grants}
    if grants not in ways_to_meet(state, resource_claim, devices, set()):
        return "an allocation does not meet its ResourceClaim"
    if grants not in ways_to_meet(state, resource_claim, devices, taken):
        return "a device is given twice, or overfilled"
    return None


def _reaches(node, allocated):
    names = {device.name for device in devices_on(allocated.before, node)}
    return all(grant.device in names for grant in allocated.grants)
