"""What can be remembered of a gang's run: the members that succeeded, and were then deleted."""

from tests.checker.gangs import is_whole, subgroup_is_whole


def remember(state, obj, old, new):
    """A watcher. The memory lasts while a member is left, or while the same controller makes the pods."""
    if obj["kind"] != "Pod":
        return
    if new is None and old.group and old.succeeded and old.deleted_at is None:
        state.departed += (old,)
    if new and new.group != (old and old.group) and _begins_a_run(state, new):
        state.departed = tuple(member for member in state.departed if member.group != new.group)
    state.departed = tuple(member for member in state.departed if _goes_on(state, member))


def _begins_a_run(state, pod):
    if state.group_of(pod).is_inferred:
        return False  # its controller says when
    earlier = [m for m in state.members(pod.group) if m.name != pod.name and not m.is_expected]
    if not pod.owner and not any(m.node and not m.deleted_at for m in earlier if m.name in state.pods):
        return True  # nothing ties it to the members that have gone, or are leaving
    if any(member.name in state.pods for member in earlier):
        return False
    return is_whole(state, pod) and all(subgroup_is_whole(state, member) for member in earlier)


def _goes_on(state, member):
    members = [pod for pod in state.pods.values() if pod.group == member.group and not pod.is_expected]
    if state.group_of(member).is_inferred or any(pod.node for pod in members):
        return True
    return bool(member.owner or members) and all(pod.owner == member.owner for pod in members)
