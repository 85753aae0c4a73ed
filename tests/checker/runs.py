"""What can be remembered of a gang's run: the members that succeeded, and were then deleted."""


def remember(state, obj, old, new):
    """A watcher. The memory lasts while a member is bound, or while the same controller makes the pods."""
    if obj["kind"] != "Pod":
        return
    if new is None and old.group and old.succeeded and old.deleted_at is None:
        state.departed += (old,)
    if new and new.group != (old and old.group) and _follows_a_finished_run(state, new):
        state.departed = tuple(member for member in state.departed if member.group != new.group)
    state.departed = tuple(member for member in state.departed if _goes_on(state, member))


def _follows_a_finished_run(state, pod):
    earlier = [member for member in state.members(pod.group) if member is not pod]
    return len(earlier) >= state.group_of(pod).minimum and not any(m.name in state.pods for m in earlier)


def _goes_on(state, member):
    members = [pod for pod in state.pods.values() if pod.group == member.group]
    if any(pod.node for pod in members):
        return True
    return bool(member.owner) and all(pod.owner == member.owner for pod in members)
