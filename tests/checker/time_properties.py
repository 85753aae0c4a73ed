"""What must hold of limits, overdue pods, backfill and windows. Each yields a time and a sentence."""

from math import inf

from tests.checker.amounts import held_pods, owner, still_waiting
from tests.checker.borrowing import Standings
from tests.checker.dra_charges import charged_beside
from tests.checker.harm import grace_due
from tests.checker.idle_room import might_evict_now
from tests.checker.levels import lacks_domain
from tests.checker.log import Bound, Evicted, Held, Rest
from tests.checker.protections import queue_protections
from tests.checker.room import lacking
from tests.checker.time_limits import (
    closes_at,
    counting_limit,
    ends_for,
    is_closed,
    is_overdue,
    limit_of,
    surely_could_end,
    why_not_ended,
)
from tests.checker.victim_sets import OverdueSets, is_plain
from tests.checker.workloads import could_start, plans_ahead, waiting_workloads, ways_to_start

_ROUNDING = 1  # a pod's start is in whole seconds


def wrong_limits(log):
    for at, (pods, _, _) in log.of(Bound):
        for pod in (pod for pod in pods if pod.written_limit != pod.bound_limit):
            yield (
                at,
                f"a Binding has the wrong limit: {pod.name}, {pod.written_limit:g} s for {pod.bound_limit} s",
            )


# Windows.


def broken_windows(log):
    for at, entry in log.of(Bound, Evicted, Rest):
        yield from ((at, fault) for fault in _window_faults(entry))


def _window_faults(entry):
    match entry:
        case Bound(pods, state):
            for pod in pods:
                if pod.node in state.nodes and is_closed(state, pod, state.nodes[pod.node]):
                    yield f"a pod runs into a window: {pod.name} on {pod.node}"
        case Evicted(_, places, victims, state) if not entry.is_interrupted:
            graces = (grace_due(state, pod) for pod in map(state.pods.get, victims) if pod.runs)
            gone_at = state.now + max(graces, default=0)
            for place in (place for place in places if place.node in state.nodes):
                if gone_at > closes_at(state, state.pods[place.pod], state.nodes[place.node]):
                    yield f"an eviction is for a place that a window closes: {place}"
        case Rest(state, (_, last)):
            for pod in held_pods(state, still_waiting(state, last.plans)):
                if is_closed(state, pod, state.nodes[pod.node]):
                    yield f"room is held on a node that a window has closed: {pod.name} on {pod.node}"


# Overdue pods.


def lingering_overdue(log):
    for at, rest in log.of(Rest):
        for pods, victims in overdue_claims(rest):
            names = (", ".join(pod.name for pod in each) for each in (pods, victims))
            yield at, "a workload waits for overdue pods: {} would fit without {}".format(*names)


def overdue_claims(rest):
    state, plans = rest.state, rest.samples[-1].plans
    if not any(is_overdue(state, pod) for pod in state.pods.values()) or not _is_calm(state):
        return
    phases = [{name: plan.phase for plan in holds.plans for name in plan.pods} for holds in rest.samples]
    for workload in waiting_workloads(state):
        own = [{each[pod.name] for pod in workload if pod.name in each} for each in phases]
        if own[-1] & {"ready", "evicting"} or lacks_domain(state, workload[0]):
            continue
        if could_start(state, workload, plans) or any(pod.is_expected for pod in workload):
            continue
        for pods in (charged_beside(state, list(way)) for way in ways_to_start(state, workload)):
            ahead = [p for p in plans_ahead(state, workload, pods, plans) if not _shields(state, p, pods[0])]
            sets = OverdueSets(state, pods, ahead, has_reserved=all("reserved" in each for each in own))
            victims, placed = next(sets.that_would_do(from_own_queue=True), ((), ()))
            if victims and not _might_lose_the_room(state.without([pod.name for pod in victims]), placed):
                yield pods, victims
                break


def _is_calm(state):
    return is_plain(state) and not any(pod.waits and pod.job in state.denied for pod in state.pods.values())


def _shields(state, plan, waiter):
    """Whether the reservation waits for an overdue pod that the waiter could evict, and it could not."""
    return plan.phase == "reserved" and any(
        is_overdue(state, pod)
        and pod.queue == waiter.queue
        and surely_could_end(state, pod, waiter)
        and why_not_ended(state, pod, owner(state, plan))
        for pod in surely_awaited(state, plan)
    )


def _might_lose_the_room(state, placed):
    """To another queue's reclaim, so that the victims would have gone in vain."""
    pod = placed[0]
    rivals = (other for other in state.pods.values() if other.waits and other.queue != pod.queue)
    if not any(rival.preempts and not queue_protections(state, pod, rival) for rival in rivals):
        return False
    return not Standings(state, pod.queue).surely_within(placed, state.tree.upward(pod.queue))


# Backfill.


def surely_awaited(state, plan):
    """The running pods beside each of which, alone, a pod of the reservation does not fit."""
    return [
        tenant
        for held in held_pods(state, [plan])
        for tenant in state.present()
        if tenant.runs and tenant.node == held.node and lacking(held, state.nodes[held.node], [tenant])
    ]


def missed_backfills(log):
    for at, (state, (first, last), _) in log.of(Rest):
        plans = list(still_waiting(state, last.plans))
        for plan in plans if _is_calm(state) else ():
            if plan.phase == "reserved" and any(tuple(plan.places) == each.places for each in first.plans):
                for pod in _short_enough(state, plan, [other for other in plans if other is not plan]):
                    yield at, f"a short workload is kept out of reserved room: {pod.name}, by {plan}"


def _short_enough(state, plan, others):
    """A pod of each workload that could start but for this reservation, and would end before it."""
    spare, holder = _earliest_start(state, plan) - state.now, owner(state, plan)
    for workload in waiting_workloads(state) if spare > 0 else ():
        is_short = all(pod.job != holder.job and _loan_lasts(state, pod, holder) <= spare for pod in workload)
        has_begun = any(member.takes_room for member in state.members(workload[0].group))
        if is_short and not has_begun and could_start(state, workload, others):
            yield workload[0]


def _earliest_start(state, plan):
    """By the limits of the pods that it surely waits for, and surely cannot evict."""
    holder = owner(state, plan)
    standings = Standings(state, holder.queue)
    ends = (
        pod.started_at + ends_for(state, pod, pod.bound_limit, holder)
        for pod in surely_awaited(state, plan)
        if pod.bound_limit and pod.job != holder.job and not might_evict_now(standings, holder, pod)
    )
    return max((end for end in ends if end < inf), default=0)


def _loan_lasts(state, pod, holder):
    return inf if counting_limit(state, pod) == inf else ends_for(state, pod, limit_of(state, pod), holder)


def overlong_backfills(log):
    for at, pod, spare in loans_by_limit(log):
        if spare < -_ROUNDING:
            yield at, f"a backfill could put off a reservation: {pod.name} on {pod.node}"


def loans_by_limit(log):
    """Each borrower that no lender could simply evict, and how much sooner than they it must end.

    A loan is judged as things stood when the room was given, which may be some moments before the bind.
    """
    before, given = (), {}
    for at, entry in log.of(Held, Bound):
        if isinstance(entry, Held):
            holds, state = entry
            served = (
                *holds.tentative,
                *(p for plan in holds.plans if plan.phase == "ready" for p in plan.places),
            )
            given = {p.pod: given.get(p.pod, (state, (*before, *holds.plans))) for p in served}
            before = holds.plans
            continue
        for pod in (pod for pod in entry.pods if pod.backfills):
            moments = [(entry.before, (*before, *entry.plans)), *filter(None, [given.get(pod.name)])]
            spares = [spare for state, plans in moments for spare in _spare_times(state, plans, pod)]
            if spares and max(spares) < inf:
                yield at, pod, max(spares)


def _spare_times(state, plans, pod):
    """One for each who may have lent it the room."""
    for member in state.pods.values():
        has_remainder = member.job != pod.job and state.group_of(member).min_resources
        if has_remainder and _could_take_back(state, pod, member):
            yield inf
    for plan in (plan for plan in still_waiting(state, plans) if plan.phase == "reserved"):
        holder, nodes = owner(state, plan), {place.node for place in plan.places}
        if pod.name in plan.pods:
            continue
        if _could_take_back(state, pod, holder):
            yield inf
        awaited = [other for other in state.present() if other.node in nodes or holder.anti_affinity]
        ends = [other.started_at + ends_for(state, other, other.bound_limit, holder) for other in awaited]
        # A pod that is about to be bound is waited for too.
        coming = held_pods(
            state, [p for p in still_waiting(state, plans) if p.phase in ("ready", "evicting")]
        )
        ends += [
            state.now + ends_for(state, other, limit_of(state, other), holder)
            for other in coming
            if other.node in nodes and other.name != pod.name
        ]
        yield max((end for end in ends if end < inf), default=0) - state.now - _loan_lasts(state, pod, holder)


def _could_take_back(state, pod, lender):
    is_meek = pod.priority < lender.priority or (pod.priority == lender.priority and pod.preemptable)
    is_protected = pod.preemptable is False or pod.job in state.budgets
    return (
        is_meek and lender.preempts and not (is_protected or state.tree.inherited(pod.queue, "min_runtime"))
    )
