"""Who gets free room first, where a queue has shortestFirst or usageHalfLife."""

from tests.checker.amounts import capacity, charged
from tests.checker.borrowing import Standings
from tests.checker.counting import devices, is_of_a_card
from tests.checker.log import BindRefused, Bound, Changed, Evicted, FirstTried, Held
from tests.checker.past_use import used_less
from tests.checker.run_times import job_of
from tests.checker.time_limits import counting_limit
from tests.checker.workloads import could_start, waiting_workloads

_NOTICE = 1  # seconds
_BACKOFF = 8  # kube-scheduler's longest, after a bind that a restart has cut off
_LONGEST_HANDICAP = 7 * 86_400
_SMALL = 3600  # device seconds, up to which each puts a job back by a second or more


def passed_over(log):
    for at, loser, winner, why in contests(log):
        if why := why(loser, winner):
            yield at, f"a job goes before one {why}: {winner.name}, before {loser.name}"


def contests(log):
    """Whenever a job begins in free room that another could have had: the time, both, and their order."""
    tried_at, excused, served, promised = {}, set(), set(), set()
    for at, entry in log:
        match entry:
            case FirstTried(pod):
                tried_at[pod] = at
            case BindRefused(pod):
                excused.add(pod)
            case Changed(what) if what.startswith("restart"):
                tried_at = dict.fromkeys(tried_at, at + _BACKOFF)
            case Evicted(_, preemptors):
                promised |= {place.pod for place in preemptors}
            case Held(holds):
                # Whoever has had its room, and did not start, may be backing off.
                excused |= served
                served = _served(holds.plans) | {place.pod for place in holds.tentative}
                promised |= served
            case Bound((winner, *_) as pods, state, plans) if _has_an_order(state):
                if winner.name in promised or winner.backfills or not _is_plain(state, winner):
                    continue
                busy = excused | promised | _served(plans) | {pod.name for pod in pods}
                others = [plan for plan in plans if winner.name not in plan.pods]
                for workload in waiting_workloads(state):
                    is_known = all(tried_at.get(pod.name, at) <= at - _NOTICE for pod in workload)
                    is_due = is_known and busy.isdisjoint(pod.name for pod in workload)
                    if is_due and _has_lost(state, workload, pods, others):
                        yield at, workload[0], winner, Order(state, others).why_earlier


def _served(plans):
    return {pod for plan in plans if plan.phase in ("ready", "evicting") for pod in plan.pods}


def _has_an_order(state):
    return any(queue.shortest_first or queue.half_life for queue in state.queues.values())


def _is_plain(state, pod):
    """It has nothing yet, and no other rule gives it a head start or a handicap."""
    has_begun = any(other.node and other.job == pod.job for other in state.pods.values())
    was_evicted = any(pod.job in pair for pair in state.evicted_for)
    is_special = pod.owner_kind or pod.job in state.denied or state.tree.inherited(pod.queue, "yield_after")
    return not (has_begun or was_evicted or is_special)


def _has_lost(state, workload, winners, plans):
    if workload[0].job == winners[0].job or not _is_plain(state, workload[0]):
        return False
    if state.awaits_group(workload[0]):
        return False  # it may not start yet
    return could_start(state, workload, plans) and not could_start(state.with_pods(winners), workload)


class Order:
    def __init__(self, state, plans):
        self._state, self._tree, self._plans = state, state.tree, plans

    def why_earlier(self, pod, other):
        """Why the first pod's job surely comes before the other's, if it does."""
        if pod.queue != other.queue:
            return "whose queue has used less" if self._has_lighter_queue(pod, other) else None
        if pod.priority != other.priority:
            return None
        if pod.namespace != other.namespace and self._tree.inherited(pod.queue, "half_life"):
            ours, theirs = (self._of_namespace(each) for each in (pod, other))
            return "whose namespace has used less" if used_less(self._state, ours, theirs) else None
        return self._why_sooner(pod, other) if self._tree.inherited(pod.queue, "shortest_first") else None

    def _why_sooner(self, pod, other):
        ours, theirs = self._waiting_pods(pod), self._waiting_pods(other)
        later_by = max(p.created_at for p in ours) - min(p.created_at for p in theirs)
        most = max(self._limits(ours)) * float(devices(ours) or 1)
        least = min(self._limits(theirs)) * float(devices([other])) if devices([other]) else 0
        if later_by < -_LONGEST_HANDICAP:
            return "that has waited a week longer"
        if later_by <= 0 and most <= least and (later_by < 0 or most < least):
            return "that is no younger and no larger"
        return "that is much shorter" if most + max(later_by, 0) < min(least, _SMALL) else None

    def _waiting_pods(self, pod):
        return [p for p in self._state.pods.values() if not p.node and job_of(p) == job_of(pod)]

    def _limits(self, pods):
        return [counting_limit(self._state, pod) for pod in pods]

    def _of_namespace(self, pod):
        return (lambda use: (use.queue, use.namespace) == (pod.queue, pod.namespace)), 1

    def _has_lighter_queue(self, pod, other):
        """Only for a branch that runs nothing, and so is surely below its share."""
        state, tree = self._state, self._tree
        ours, theirs = tree.apart(pod.queue, other.queue)[-1], tree.apart(other.queue, pod.queue)[-1]
        pools = {node.pool for node in state.nodes.values()}
        if (
            not (parent := tree.parents.get(ours))
            or not tree.inherited(parent, "half_life")
            or len(pools) > 1
        ):
            return False
        if tree.queue(ours).priority != tree.queue(theirs).priority or charged(state, ours):
            return False
        if any(
            tree.contains(ours, state.pods[name].queue) for name in _served(self._plans) & state.pods.keys()
        ):
            return False
        standings, (pool,) = Standings(state, pod.queue), pools
        if not all(
            standings.shares(pool, name).least(ours) for name in filter(is_of_a_card, capacity(state))
        ):
            return False
        return used_less(state, self._of_branch(ours), self._of_branch(theirs))

    def _of_branch(self, branch):
        return (lambda use: self._tree.contains(branch, use.queue)), self._tree.queue(branch).overall.weight
