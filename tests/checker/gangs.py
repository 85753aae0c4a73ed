"""When a gang, and each of Volcano's subgroups in it, has enough members."""

from collections import Counter
from math import inf

from tests.checker.labels import matches

LATE_MEMBERS_TIMEOUT = 900


def has_started(state, group):
    return any(member.runs for member in state.members(group))


def is_whole(state, pod, starting=()):
    """Whether the pod's gang has its minimum, of pods, roles and subgroups, once `starting` run too."""
    group = state.group_of(pod)
    if group.minimum <= 1 and not any(policy.least for policy in group.policies):
        return True
    counted = _counted(state, pod, starting)
    if len(counted) < group.minimum or not Counter(m.role for m in counted) >= Counter(group.roles):
        return False
    sizes = Counter(filter(None, (subgroup_of(state, member) for member in counted if group.policies)))
    whole = Counter(policy.name for (policy, _), size in sizes.items() if size >= policy.size)
    return all(whole[policy.name] >= policy.least for policy in group.policies)


def is_short(state, pod):
    """Whether the pod's gang runs, but below its minimum."""
    return has_started(state, pod.group) and not is_whole(state, pod)


def is_broken_up(state, pod):
    """Whether an eviction may not leave its gang as it is in this state."""
    return is_short(state, pod) or (state.group_of(pod).goes_whole and has_started(state, pod.group))


def is_starting(state, pod):
    """Whether members of its gang are yet to be made."""
    return any(member.is_expected for member in state.members(pod.group))


def awaits_members(state, pod, *, surely=False):
    """Whether its gang's leader is bound, and there is still time for the members that come late."""
    lacks_some = any(member.comes_late and not member.node for member in state.members(pod.group))
    return lacks_some and is_short(state, pod) and is_within_deadline(state, pod, surely=surely)


def has_lost_nobody(state, group):
    """Of the pods that its job has ever run. A group's minResources are kept only while the first is left."""
    running = [member for member in state.members(group) if member.runs]
    spans = (span for span in state.spans if span.job == group)
    return all(span.ended_at == inf for span in spans) and not any(member.joined_late for member in running)


def is_within_deadline(state, pod, *, surely=False):
    """Where members were bound at different times, the clock may run from any of them."""
    if not (starts := [member.started_at for member in state.members(pod.group) if member.takes_room]):
        return False
    return state.now < (min(starts) if surely else max(starts) + 1) + LATE_MEMBERS_TIMEOUT


def goes_first(state, pod):
    """Whether its gang has lost a member, and either keeps devices idle or waits for none."""
    members = state.members(pod.group)
    if any(member.joined_late and member.runs for member in members):
        return False
    with_devices = [m for m in members if m.resource_claims or any("/" in name for name in m.request)]
    return is_short(state, pod) and (
        any(member.runs for member in with_devices) or not any(member.waits for member in with_devices)
    )


def subgroup_of(state, pod):
    """Its policy and the values that set it apart, or None."""
    for policy in state.group_of(pod).policies:
        values = tuple(pod.labels.get(key) for key in policy.keys)
        if None not in values if policy.selector is None else matches(policy.selector, pod.labels):
            return policy, values
    return None


def in_subgroup_of(state, pod, pods):
    subgroup = subgroup_of(state, pod)
    return [other for other in pods if other.group == pod.group and subgroup_of(state, other) == subgroup]


def subgroup_is_whole(state, pod, starting=()):
    if not (subgroup := subgroup_of(state, pod)):
        return True
    return len(in_subgroup_of(state, pod, _counted(state, pod, starting))) >= subgroup[0].size


def subgroup_is_short(state, pod):
    if subgroup_is_whole(state, pod):
        return False
    return any(member.runs for member in in_subgroup_of(state, pod, state.members(pod.group)))


def are_enough(state, pods):
    """Whether these members of one gang may start together."""
    return is_whole(state, pods[0], pods) and all(subgroup_is_whole(state, pod, pods) for pod in pods)


def _counted(state, pod, starting):
    """In Kubernetes' own PodGroup, members that have succeeded count only where it could not do without."""
    members, group = state.members(pod.group), state.group_of(pod)
    if group.is_native and sum(member.runs or member.waits for member in members) >= group.minimum:
        members = [member for member in members if not member.succeeded]
    return [*(member for member in members if member.runs or member.succeeded), *starting]
