"""What a history had of time limits, windows, backfill by limits, and the two orders."""

from tests.checker.log import Bound, Changed, Evicted, Held, Note, Rest
from tests.checker.time_limits import is_overdue, was_ended
from tests.checker.time_order import contests
from tests.checker.time_properties import loans_by_limit


def time_features(log):
    found = {name for _, entry in log for name, occurred in _features(entry).items() if occurred}
    found |= {"a backfill by its limit" for _ in loans_by_limit(log)}
    found |= {
        f"room goes to a job {why}"
        for _, loser, winner, order in contests(log)
        if (why := order(winner, loser))
    }
    return {f"time: {name}" for name in found}


def _features(entry):
    match entry:
        case Bound((pod, *_), state):
            window = pod.node in state.nodes and state.nodes[pod.node].window
            is_ahead = window and state.now < window.end
            return {
                "a start with a limit of its own": pod.stated_limit,
                "a start with its queue's limit": pod.bound_limit and not pod.stated_limit,
                "a start of a job that was ended": was_ended(state, pod),
                "a start with a limit before a window": is_ahead and pod.bound_limit and not pod.preemptable,
                "a start within a window": is_ahead and state.now >= window.start,
                "a start after a window": window and not is_ahead,
            }
        case Evicted(_, (place, *_), _, state):
            overdue, queue = [state.pods[name] for name in entry.as_overdue], state.pods[place.pod].queue
            return {
                "an overdue pod goes for its own queue": any(pod.queue == queue for pod in overdue),
                "an overdue pod goes for a reservation": any(pod.queue != queue for pod in overdue),
                "an overdue gang goes": any(map(state.is_in_gang, overdue)),
                "an overdue service goes": any(pod.is_service for pod in overdue),
                "an eviction before a window": place.node in state.nodes and state.nodes[place.node].window,
            }
        case Held(holds, state):
            nodes = (
                state.nodes.get(p.node)
                for plan in holds.plans
                if plan.phase == "reserved"
                for p in plan.places
            )
            return {"a reservation before a window": any(node and node.window for node in nodes)}
        case Rest(state):
            pods = state.pods.values()
            return {
                "an overdue pod stays while others wait": any(is_overdue(state, pod) for pod in pods)
                and any(pod.waits for pod in pods)
            }
        case Changed(what):
            return {"the kubelet ends a pod": what.startswith("the kubelet ends")}
        case Note("refused", text):
            return {f"a refusal for {word}": word in text for word in ("maintenance", "maxTimeLimit")}
    return {}
