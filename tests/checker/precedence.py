"""A gang that runs below its minimum is served before all other queues."""

from tests.checker.amounts import in_pool
from tests.checker.borrowing import Standings
from tests.checker.gangs import goes_first
from tests.checker.log import BindRefused, Bound, Evicted, FirstTried, Held, Holds
from tests.checker.protections import queue_protections
from tests.checker.workloads import could_start, stays_within_guarantee, waiting_workloads

_NOTICE = 1  # seconds; far less than the wait for an ordinary reservation


def passed_short_gangs(log):
    """Whenever pods of another queue took room that such a gang needs: the time, gang and pods."""
    tried_at, excused, holds, promised = {}, set(), Holds(), set()
    for at, entry in log:
        match entry:
            case FirstTried(pod):
                tried_at[pod] = at
            case BindRefused(pod):
                excused.add(pod)
            case Evicted(_, preemptors):
                promised |= {place.pod for place in preemptors}  # victims may be gone before a plan is seen
            case Held():
                # Whoever has had its room, or victims, and did not start may be backing off.
                excused |= _served(holds) - _served(entry.holds)
                holds = entry.holds
                promised |= _served(holds) | {place.pod for place in holds.tentative}
            case Bound(pods, before):
                for workload in waiting_workloads(before):
                    is_known = all(tried_at.get(pod.name, at) <= at - _NOTICE for pod in workload)
                    if (
                        is_known
                        and goes_first(before, workload[0])
                        and excused.isdisjoint(p.name for p in workload)
                    ):
                        rivals = [pod for pod in pods if pod.name not in promised]
                        if rivals := _passing(before, workload, rivals, holds.plans):
                            yield at, workload[0].group, rivals


def _served(holds):
    return {pod for plan in holds.plans if plan.phase in ("ready", "evicting") for pod in plan.pods}


def _is_guaranteed(state, pod, rival):
    return any(
        stays_within_guarantee(in_pool(state, pool), [pod], (), branch, state.tree.guarantee(branch, pool))
        for branch in state.tree.apart(pod.queue, rival.queue)
        for pool in (None, state.pool_of(pod))
    )


def _might_reclaim(state, pod, workload):
    """From the gang, once that ran. Keeping the pod out would then only end in the gang's eviction."""
    member = workload[0]
    if not pod.preempts or member.preemptable is False or queue_protections(state, member, pod):
        return False
    running = [each._replace(node=pod.node) for each in workload]
    standings = Standings(state.with_pods(running), pod.queue)
    return all(standings.maybe_above(b, [], running) for b in state.tree.apart(member.queue, pod.queue))


def _passing(state, workload, pods, plans):
    """Those of `pods` beside which it cannot start: now, or else not even once all other jobs have ended."""
    member = workload[0]
    rivals = [
        pod
        for pod in pods
        if pod.queue != member.queue and not goes_first(state, pod)
        if not any(other.backfills for other in pods if other.job == pod.job)
        if not _is_guaranteed(state, pod, member) and not _might_reclaim(state, pod, workload)
    ]
    if not rivals:
        return []
    ending = (p for p in state.pods.values() if p.runs and not p.is_service and p.group != member.group)
    emptied = state.without({p.name for p in ending})
    for before in (state, emptied):
        if could_start(before, workload, plans):
            return [] if could_start(before.with_pods(rivals), workload) else rivals
    return []
