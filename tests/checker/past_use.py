"""How much device time each queue and namespace has had. A restart may forget it: so a least and a most."""

from math import inf
from typing import NamedTuple

from tests.checker.counting import devices
from tests.checker.labels import name_of


class Use(NamedTuple):
    pod: str
    queue: str
    namespace: str
    half_life: float | None
    devices: float
    start: float
    end: float = inf


def follow_use(state, obj, old, new):
    """A watcher. The manual does not say what becomes of the past when a queue or a half-life changes."""
    if obj["kind"] == "Pod" and _has_room(old) != _has_room(new):
        name = name_of(obj)
        state.uses = tuple(use._replace(end=state.now) if use.pod == name else use for use in state.uses)
        if _has_room(new) and not (pod := state.pods[name]).is_filler:
            half_life = state.tree.inherited(pod.queue, "half_life")
            state.uses += (Use(name, pod.queue, pod.namespace, half_life, devices([pod]), state.now),)
    elif obj["kind"] in ("Queue", "Namespace", "PodGroup") and not all(_stands(state, u) for u in state.uses):
        state.is_past_clear = False


def used_less(state, one, other):
    """Clearly. Each is a test for the uses that count, and a weight."""
    (is_ours, our_weight), (is_theirs, their_weight) = one, other
    most = sum(_faded(state, use, -inf) for use in state.uses if is_ours(use)) / our_weight
    least = sum(_faded(state, use, state.restarted_at) for use in state.uses if is_theirs(use)) / their_weight
    return state.is_past_clear and 1.5 * most < least


def _faded(state, use, since):
    """A mean over time, in which each half-life counts half as much as the next."""
    if not use.half_life:
        return inf if since == -inf else 0
    start, end = (2 ** ((min(max(at, since), state.now) - state.now) / use.half_life) for at in use[-2:])
    return float(use.devices) * (end - start)


def _has_room(pod):
    return bool(pod) and pod.takes_room


def _stands(state, use):
    is_moved = use.pod in state.pods and state.pods[use.pod].queue != use.queue
    return not is_moved and state.tree.inherited(use.queue, "half_life") == use.half_life
