"""A pod's time limit, what that counts for, and what it permits: a start before a window, or an eviction."""

import re
from dataclasses import replace
from math import inf

from tests.checker.labels import name_of
from tests.checker.run_times import job_of

TIME_LIMIT = "kube-berth.io/time-limit"
BOUND_LIMIT = "kube-berth.io/bound-limit"
KUEUE_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
MAINTENANCE = "kube-berth.io/maintenance"

_SECONDS = {"s": 1, "m": 60, "h": 3600}
_KEPT_OFF = 24 * 3600  # before a window, if no limit counts
_REMEMBERED_FOR = 3600
_USUAL_GRACE, _TO_BIND = 30, 10


def seconds_of(duration):
    """Of a Go duration in whole hours, minutes and seconds. Any other text is 0."""
    if not re.fullmatch(r"(\d+[hms])+", duration):
        return 0
    return sum(int(number) * _SECONDS[unit] for number, unit in re.findall(r"(\d+)(.)", duration))


def read_pod(pod, obj):
    notes, labels = obj["metadata"]["annotations"], obj["metadata"]["labels"]
    stated = deadline = obj["spec"].get("activeDeadlineSeconds")
    if TIME_LIMIT in notes:
        stated = seconds_of(notes[TIME_LIMIT])
    elif KUEUE_LIMIT in labels and not deadline:
        stated = seconds_of(f"{labels[KUEUE_LIMIT]}s")
    return pod._replace(
        stated_limit=stated, deadline=deadline, written_limit=float(notes.get(BOUND_LIMIT, 0))
    )


def limit_of(state, pod):
    """The one that it would be bound with now, or 0."""
    of_queue = (state.tree.inherited(pod.queue, field) for field in ("default_limit", "max_limit"))
    return pod.stated_limit or min(filter(None, of_queue), default=0)


def unfit_limit(state, pod):
    """What keeps its job waiting."""
    if pod.stated_limit == 0:
        return "a time limit that is invalid"
    if not (most := state.tree.inherited(pod.queue, "max_limit")):
        return None
    gates = state.pods.get(pod.name, pod).gates  # at the gate, its job is those that wait there too
    unbound = (other for other in state.pods.values() if not other.node and other.gates in ((), gates))
    fellows = (other for other in unbound if job_of(other) == job_of(pod))
    return "a queue's maxTimeLimit" if any((p.stated_limit or 0) > most for p in (pod, *fellows)) else None


def enforced(state, pod, limit):
    """After how long Berth or the kubelet could end a pod that has this limit."""
    if not limit or pod.preemptable is False or pod.job in state.budgets:
        return pod.deadline or inf
    return max(limit, state.tree.inherited(pod.queue, "min_runtime") or 0)


def counting_limit(state, pod):
    """For order, backfill and windows."""
    return inf if was_ended(state, pod) else enforced(state, pod, limit_of(state, pod))


# Overdue pods.


def is_overdue(state, pod):
    return pod.runs and bool(pod.bound_limit) and state.now >= pod.started_at + pod.bound_limit


def why_not_ended(state, pod, waiter):
    """Why the waiter could not evict the pod for being overdue, whatever its queue and its protections."""
    if pod.priority > waiter.priority:
        return "for a lower priority"
    if (pod.owner and pod.owner == waiter.owner) or job_of(pod) == job_of(waiter):
        return "for a pod of its own controller"
    if was_ended(state, waiter):
        return "for a job that was ended so itself"
    return None if waiter.preempts else "for a pod with preemptionPolicy Never"


def surely_could_end(state, pod, waiter):
    """The Jobs of one JobSet, or the groups of one LeaderWorkerSet, may count as one controller."""
    return pod.job != waiter.job and not why_not_ended(state, pod, waiter)


def ends_for(state, pod, limit, waiter):
    """After how long the waiter could count on the room of a pod that has this limit."""
    return (pod.deadline or inf) if why_not_ended(state, pod, waiter) else enforced(state, pod, limit)


def was_ended(state, pod):
    return job_of(pod) in state.ended


def remember_ended(state, obj, old, new):
    """A watcher. A job has its word back when it makes a pod, an hour after the last one stopped."""
    if not (state.ended and obj["kind"] == "Pod" and (job := job_of(new or old)) in state.ended):
        return
    if old and old.runs and not (new and new.runs):
        state.ended[job] = state.now
    elif not old and state.pods[name_of(obj)].created_at > state.ended[job] + _REMEMBERED_FOR:
        del state.ended[job]


# Windows.


def closes_at(state, pod, node):
    """The last moment at which the pod may start there, before a window that has not ended."""
    if not node.window or node.window.end <= state.now or pod.preemptable or pod.is_daemon:
        return inf
    limit = counting_limit(state, pod)
    return node.window.start - (limit if limit < inf else max(pod.stated_limit or 0, _KEPT_OFF))


def is_closed(state, pod, node):
    return state.now > closes_at(state, pod, node)


def once_victims_left(state):
    """With each window so much sooner that a pod which may start before it surely has the time to evict."""
    if not (nodes := [node for node in state.nodes.values() if node.window]):
        return state
    needed = max([_USUAL_GRACE, *(pod.grace for pod in state.present())]) + _TO_BIND
    sooner = {n.name: n._replace(window=n.window._replace(start=n.window.start - needed)) for n in nodes}
    return replace(state, nodes=state.nodes | sooner)


def last_turn(state):
    """When time alone last changed what Berth may do: a limit or a window ended, or a node closed."""
    pods, nodes = state.pods.values(), [node for node in state.nodes.values() if node.window]
    moments = [pod.started_at + pod.bound_limit for pod in pods if pod.runs and pod.bound_limit]
    moments += [node.window.end for node in nodes]
    moments += [closes_at(state, pod, node) for node in nodes for pod in pods if not pod.node]
    return max((moment for moment in moments if moment <= state.now), default=-inf)
