"""How long each job has run. Berth may have forgotten some of that, so there is a least and a most."""

from math import inf
from typing import NamedTuple

from tests.checker.labels import name_of


class Span(NamedTuple):
    job: str
    pod: str
    started_at: float  # as the API has it, in whole seconds
    seen_at: float
    ended_at: float = inf


def time_runs(state, obj, old, new):
    """A watcher. Berth keeps run times only while some queue has yieldAfter."""
    if obj["kind"] == "Queue" and not any(queue.yield_after for queue in state.queues.values()):
        state.remembers_from = inf
    elif obj["kind"] == "Queue":
        state.remembers_from = min(state.remembers_from, state.now)
    elif obj["kind"] == "Pod" and _running_job(old) != _running_job(new):
        name = name_of(obj)
        state.spans = tuple(
            span._replace(ended_at=min(span.ended_at, state.now)) if span.pod == name else span
            for span in state.spans
        )
        if job := _running_job(new):
            state.spans += (Span(job, name, new.started_at, state.now),)


def least_run(state, pod):
    spans = [span for span in state.spans if span.job == job_of(pod)]
    return _covered(state, [(max(span.seen_at, state.remembers_from), span.ended_at) for span in spans])


def most_run(state, pod):
    spans = [span for span in state.spans if span.job == job_of(pod)]
    rounding = sum(span.seen_at - span.started_at for span in spans)
    return _covered(state, [(span.seen_at, span.ended_at) for span in spans]) + rounding


def since_start(state, pod):
    """A gang starts with the earliest of its bound members."""
    members = state.members(pod.group) if state.is_in_gang(pod) else ()
    return state.now - min(member.started_at for member in (pod, *members) if member.takes_room)


def job_of(pod):
    return pod.group or pod.owner or pod.name


def _running_job(pod):
    return job_of(pod) if pod and pod.runs else None


def _covered(state, intervals):
    seconds, reached = 0, 0
    for start, end in sorted(intervals):
        seconds += max(min(end, state.now) - max(start, reached), 0)
        reached = max(reached, end)
    return seconds
