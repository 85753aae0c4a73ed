"""The properties. Each reads a log, and yields the time and a sentence for each fault."""

from itertools import combinations, zip_longest
from math import inf

from app.builders.objects import GPU
from tests.checker.amounts import charged, held_pods
from tests.checker.borrowing import Standings
from tests.checker.claims import unmet_claims
from tests.checker.deserved import lost_deserved
from tests.checker.dra_charges import charged_beside
from tests.checker.dra_properties import unsafe_devices
from tests.checker.gangs import (
    are_enough,
    awaits_members,
    is_broken_up,
    is_short,
    is_starting,
    subgroup_is_short,
)
from tests.checker.gate_properties import (
    needless_waits,
    starved_at_gate,
    unsafe_admissions,
    wrong_explanations,
)
from tests.checker.grounds import new_place, reclaimed, why_groundless
from tests.checker.handing_over import cramped_jobs, crowded_services, split_jobs, stranded_jobs
from tests.checker.harm import grace_due, needless_harm, wait_for
from tests.checker.idle_room import idle_holds
from tests.checker.late_members import held_followers, lacks_room, lost_room, needless_splits, overdue_holds
from tests.checker.levels import broken_level, ties
from tests.checker.limit_properties import leaked_claims, unserved_limits
from tests.checker.limits import broken_limit, broken_pool_limit
from tests.checker.log import (
    BindRefused,
    Bound,
    Changed,
    Crashed,
    Drained,
    Evicted,
    Filtered,
    FirstTried,
    Held,
    Place,
    Rest,
    Restless,
)
from tests.checker.min_resources import taken_remainders
from tests.checker.precedence import passed_short_gangs
from tests.checker.room import broken_rule, is_open_to, places_on, tenants_by_node
from tests.checker.run_times import since_start
from tests.checker.sequels import reversals, stranded_moves
from tests.checker.simulation import STREAM
from tests.checker.time_limits import closes_at, once_victims_left
from tests.checker.time_order import passed_over
from tests.checker.time_properties import (
    broken_windows,
    lingering_overdue,
    missed_backfills,
    overlong_backfills,
    wrong_limits,
)
from tests.checker.vendors import VENDORS, kind_of
from tests.checker.workloads import (
    could_ever_start,
    could_start,
    waiting_workloads,
    ways_to_start,
    workload_of,
)

_KEPT_FOR = 15  # seconds
_KEPT_FOR_A_MOVE = 75  # while the pod leaves, and a minute more
_NEXT_ROUND = 1  # a plan that needs a search is judged again in a round, and not at once


def gets_what_it_deserves(log):
    """Promise 1. Within its entitlement a workload starts, or explain names what protects the borrower."""
    return unmet_claims(log)


def keeps_what_it_deserves(log):
    """Promise 2. No reclaim takes devices from a queue within its written deserved."""
    return lost_deserved(log)


def least_harm(log):
    """Promise 3, of which `thrift` is the other half. No permitted set of victims does less harm."""
    return needless_harm(log)


def no_idle_room(log):
    """Promise 4. Nothing is held for a start that is not coming."""
    yield from idle_holds(log)
    yield from overdue_holds(log)
    yield from stranded_jobs(log)


def no_worse_than_stock(log):
    """Promise 7, beside `progress`. Services are not on one node, and Jobs are filled in turn."""
    yield from crowded_services(log)
    yield from split_jobs(log)
    yield from cramped_jobs(log)


def late_members_keep_room(log):
    """Until the deadline their room goes only to borrowers, and to workloads that could evict their gang."""
    yield from lost_room(log)
    yield from taken_remainders(log)


def time_limits(log):
    """A pod is bound with its limit, and past that makes way. `safety` judges for whom it may."""
    yield from wrong_limits(log)
    yield from lingering_overdue(log)


def backfill(log):
    """Reserved room is open to what ends before the reservation could start, and to nothing longer."""
    yield from missed_backfills(log)
    yield from overlong_backfills(log)


def windows(log):
    """No pod starts, evicts or holds room where it would run into a maintenance window."""
    return broken_windows(log)


def order(log):
    """Free room goes by past use and by size, where a queue says so."""
    return passed_over(log)


def safety(log):
    """Nothing is overbooked, no limit or required rule is broken, and no gang starts short."""
    for at, bound in log.of(Bound):
        yield from ((at, fault) for fault in _unsafe_bindings(bound))
    yield from needless_splits(log)
    yield from unsafe_devices(log)
    yield from unserved_limits(log)
    yield from unsafe_admissions(log)
    for at, eviction in log.of(Evicted):
        for victim in eviction.victims:
            if why := _why_protected(eviction, eviction.before.pods[victim]):
                yield at, f"a protected pod is evicted: {victim}, {why}"
        for victim, grace in zip(eviction.victims, eviction.graces, strict=False):
            if grace != (due := grace_due(eviction.before, eviction.before.pods[victim])):
                yield at, f"a victim gets the wrong grace period: {victim}, {grace} s for {due} s"


def _unsafe_bindings(bound):
    state, workloads = bound.before, {}
    for pod in bound.pods:
        workloads.setdefault(pod.group or pod.name, []).append(pod)
    for name, pods in workloads.items():
        pods = charged_beside(state, pods)
        limit = broken_limit(state, pods, for_certain=True)
        if limit := limit or broken_pool_limit(state, pods, for_certain=True):
            yield f"a limit is broken: {name} starts against {limit}"
        if not are_enough(state, pods):
            followers = held_followers(bound, pods)
            if not are_enough(state, [*pods, *followers]):
                yield f"a gang starts short: {name}"
            elif lacks_room(bound, state, pods, followers):
                yield f"a leader starts with no room for its gang: {name}"
        for pod in pods:
            if (node := state.nodes.get(pod.node)) is None:
                yield f"a node is gone: {pod.name} is bound to {pod.node}"
            elif rule := broken_rule(pod, node):
                yield f"a rule is broken: {pod.name} on {pod.node}, {rule}"
            elif not is_open_to(state, pod, node):
                yield f"a queue's affinity is broken: {pod.name} on {pod.node}"
            elif pod.backfills and not pod.bound_limit and state.tree.inherited(pod.queue, "min_runtime"):
                yield f"room is lent to a queue with minRuntime: {pod.name}"
            elif level := broken_level(ties(state, pod), pod.node, state.present()):
                yield f"a level is broken: {pod.name} on {pod.node}, {level}"
            elif state.awaits_group(pod):
                yield f"a pod starts before its group could come: {pod.name}"
            elif not any(
                sorted(place.cards) == sorted(pod.cards)
                for place in places_on(pod, node, tenants_by_node(state)[pod.node])
            ):
                yield f"a node is overbooked: {Place(pod.name, pod.node, pod.cards)}"
            state = state.with_pods([pod])


def _why_protected(eviction, victim):
    state = eviction.before
    after = state.without(eviction.victims)
    running = [pod for pod in map(state.pods.get, eviction.victims) if pod.runs]
    if victim.preemptable is False:
        return "which is not preemptable"
    if victim.runs and since_start(state, victim) < (state.tree.inherited(victim.queue, "min_runtime") or 0):
        return "within its minRuntime"
    if victim.runs and sum(pod.job == victim.job for pod in running) > state.budgets.get(victim.job, inf):
        return "beyond its disruption budget"
    was_bound_whole = not any(member.joined_late for member in state.members(victim.group))
    if victim.runs and was_bound_whole and is_broken_up(after, victim):
        return "which leaves the rest of its gang short"
    if victim.runs and subgroup_is_short(after, victim):
        return "which leaves the rest of its subgroup short"
    if not eviction.preemptors:
        if awaits_members(state, victim, surely=True) and is_starting(state, victim):
            return "whose gang's members may yet come"
        return None if is_short(state, victim) else "whose gang is not short"
    preemptor = state.pods[eviction.preemptors[0].pod]
    if not preemptor.preempts:
        return "for a pod with preemptionPolicy Never"
    if state.awaits_group(preemptor):
        return "for a pod whose group may yet come"
    return why_groundless(eviction, victim)


def progress(log):
    """A workload that could start in free room has started, unless a plan that outranks it holds that."""
    for at, rest in log.of(Rest):
        for workload in waiting_workloads(rest.state):
            # At any one moment, a plan may have just lapsed.
            ways = [could_start(rest.state, workload, holds.plans) for holds in rest.samples]
            if all(ways):
                yield at, f"a workload waits beside free room: {_places(ways[-1])}"
    yield from needless_waits(log)
    for at, gang, pods in passed_short_gangs(log):
        yield at, f"another queue passes a short gang: {_places(pods)}, before {gang}"


def thrift(log):
    """Every eviction leads to its workload's start, and no victim could have been spared."""
    for position, (at, eviction) in enumerate(log):
        if isinstance(eviction, Evicted) and eviction.preemptors:
            preemptor = eviction.before.pods[eviction.preemptors[0].pod]
            # Where a subgroup's size is one, a fellow may have a plan of its own.
            plans = (p for p in eviction.holds.plans if p.places and preemptor.name not in p.pods)
            served = {name for plan in plans for name in plan.pods}
            workload = [pod for pod in workload_of(eviction.before, preemptor) if pod.name not in served]
            if _was_in_vain(eviction, workload, log[position + 1 :]):
                yield at, f"an eviction is in vain: {preemptor.name} does not start"
            if not eviction.is_interrupted:
                yield from ((at, fault) for fault in _needless_victims(eviction, workload))
    for at, moved in stranded_moves(log):
        yield at, f"a moved pod's replacement does not start: {moved}"


def _was_in_vain(eviction, workload, afterwards):
    """Whether the cluster came to rest without the workload, although nothing changed meanwhile."""
    names = {pod.name for pod in workload}
    for _, entry in afterwards:
        match entry:
            case Bound(pods) if any(pod.name in names for pod in pods):
                return False
            case Changed():
                return False
            case FirstTried(pod, replaces) if pod not in names and replaces not in eviction.victims:
                return False  # new work; that the victims come back was to be expected
            case Rest(state):
                return not _has_closed(eviction, state.now)
    return False


def _has_closed(eviction, until):
    """A victim may take longer than its grace period. `windows` judges whether there was time for that."""
    state = eviction.before
    places = (place for place in eviction.preemptors if place.node in state.nodes)
    return any(state.now < closes_at(state, state.pods[p.pod], state.nodes[p.node]) < until for p in places)


def _needless_victims(eviction, workload):
    before = once_victims_left(eviction.before.with_pods(eviction.kept))
    # A long wait for a pod that is leaving may do more harm than one more victim.
    leaving = {name for name, p in before.pods.items() if before.is_leaving(p) and not wait_for(before, p)}
    victims = [before.pods[name] for name in eviction.victims]
    for job in dict.fromkeys(victim.job for victim in victims):
        own = [victim for victim in victims if victim.job == job]
        for spared in (pods for size in range(len(own), 0, -1) for pods in combinations(own, size)):
            names = [pod.name for pod in spared]
            state = before.without(leaving | set(eviction.victims).difference(names))
            state = state.without([f"after {name}" for name in names])
            if any(is_broken_up(state, victim) for victim in own if victim.name not in names):
                continue  # a gang loses its elastic members, or all
            if any(subgroup_is_short(state, victim) for victim in own if victim.name not in names):
                continue
            placed = could_start(state, workload, eviction.holds.plans, before)
            if placed and _has_the_same_right(eviction, placed, names):
                yield f"a victim could be spared: {', '.join(names)}, with {_places(placed)}"
                return


def _has_the_same_right(eviction, placed, spared):
    """The right to reclaim is judged in each pool, so it may not hold for a placement in other pools."""
    state = eviction.before
    chosen = {state.pool_of(place) for place in eviction.preemptors}
    return all(pod.name in spared for pod in reclaimed(eviction)) or {*map(state.pool_of, placed)} == chosen


def termination(log):
    """Promise 5. With no new events, plans, evictions and writes stop."""
    for at, restless in log.of(Restless):
        yield at, restless.why
    for at, taker, victim in reversals(log):
        yield at, f"a reclaim goes back and forth: {taker} evicts {victim}"


def agreement(log):
    """Bind accepts what filter passed, and explain agrees with both."""
    yield from wrong_explanations(log)
    for at, refused in log.of(BindRefused):
        # While a bind is late, or waits at a barrier, a workload that outranks it may take its room.
        if refused.straight_after_filter:
            yield at, f"bind refuses what filter passed: {refused.pod} on {refused.node}, {refused.why}"
    for at, (pod, offered, passed, explanation, barred) in log.of(Filtered):
        schedulable, fits, summary = explanation
        if passed and not (schedulable and set(passed) <= set(fits)):
            yield at, f"explain refuses what filter passed: {pod} on {', '.join(passed)}. {summary}"
        # Filter may be keeping the pod for a node that kube-scheduler did not offer this time.
        if offered and not passed and schedulable and set(fits) <= set(offered):
            yield at, f"filter refuses what explain passed: {pod}. {summary}"
        if wrong := [node for node in fits if node in barred]:
            yield at, f"explain passes what a rule between pods forbids: {pod} on {', '.join(wrong)}"


def liveness(log):
    """Nothing is held without a live plan. When pods keep ending, all that could ever fit starts."""
    for at, (holds, state) in log.of(Held):
        planned = {place for plan in holds.plans for place in plan.places}
        for place in holds.room:
            if place not in planned:
                yield at, f"room is held without a plan: {place}"
        for key in holds.unplanned_quota:
            yield at, f"quota is held without a plan: {key}"
        for plan in holds.plans:
            if why := _why_dead(state, plan):
                yield at, f"a plan {why}: {plan}"
    yield from _overstays(log)
    yield from starved_at_gate(log)
    yield from leaked_claims(log)
    for at, rest in log.of(Rest):
        yield from ((at, fault) for fault in _leftovers(rest))
    for at, (state, waiting, newcomers) in log.of(Drained):
        for placed in could_ever_start(state, waiting):
            if not (newcomers and _may_be_kept_out(state, placed, newcomers)):
                yield at, f"a workload starves: {_places(placed)}"


def _may_be_kept_out(state, placed, newcomers):
    """A job that is larger than its entitlement gives way to entitled newcomers of no lower priority.

    Other newcomers get ahead only by the order: of a team that is entitled to nothing, and of a team or a
    job whose services keep running. In their own queue they may also be shorter, or have used less.
    """
    pod, tree, emptied = placed[0], state.tree, state.once_jobs_end()
    has_replicas = any(other.runs and other.job == pod.job for other in emptied.pods.values())
    by_past_use = tree.inherited(pod.queue, "half_life") and pod.namespace != "default"
    is_later = has_replicas or by_past_use or tree.inherited(pod.queue, "shortest_first")
    if is_later and pod.queue == "default" and pod.priority <= 0:
        return True
    branches, standings = (
        tree.apart(pod.queue, "default") or [tree.leaf(pod.queue)],
        Standings(emptied, pod.queue),
    )
    device = VENDORS[kind].number if (kind := kind_of(pod)) else GPU
    has_nothing = any(standings.shares(state.pool_of(pod), device).least(each) == 0 for each in branches)
    has_services = any(charged(emptied, each) for each in tree.apart(pod.queue, "default"))
    if (pod.priority > 0 or newcomers == "meek") and not (has_services or has_nothing):
        return False
    if has_services and _would_shut_out_newcomers(emptied, placed):
        return True
    by_pool = (
        [each for each in placed if state.pool_of(each) == pool] for pool in {*map(state.pool_of, placed)}
    )
    return not all(standings.surely_within(pods, branches) for pods in by_pool)


def _would_shut_out_newcomers(emptied, placed):
    """Whether it needs the only room that they could have, and that they are entitled to as well.

    Their team then runs nothing whenever that room is free, and so goes before one that runs services.
    """
    newcomers = [pod for pod in emptied.pods.values() if pod.job.startswith(STREAM) and pod.waits][:1]
    start = newcomers and could_start(emptied, newcomers)
    taken = emptied.with_pods(pod._replace(started_at=emptied.now) for pod in placed)
    if not start or could_start(taken, newcomers):
        return False
    return Standings(emptied, "default").surely_within(start, emptied.tree.apart("default", placed[0].queue))


def _why_dead(state, plan):
    state = state.with_pods(pod._replace(gates=()) for pod in state.pods.values() if pod.may_have_room_held)
    waiting = [state.pods[name] for name in plan.pods if name in state.pods and state.pods[name].waits]
    if not state.now - (_NEXT_ROUND if plan.phase != "ready" else 0) <= plan.deadline < inf:
        return "has no deadline ahead"
    if not waiting or not ways_to_start(state, workload_of(state, waiting[0])):
        return "is for a workload that lacks pods"
    if any(p.node not in state.nodes or state.pods.get(p.pod) not in waiting for p in plan.places):
        return "holds room for a pod that does not wait, or on a node that is gone"
    return None


def _overstays(log):
    since, evictions = {}, [eviction for _, eviction in log.of(Evicted)]
    moved = {name for each in evictions for name in each.victims if new_place(each, each.before.pods[name])}
    for at, held in log.of(Held):
        allowed = dict(_tolerated(*held, moved))
        since = {fault: since.get(fault, at) for fault in allowed}
        yield from ((at, fault) for fault, seconds in allowed.items() if at - since[fault] >= seconds)


def _tolerated(holds, state, moved):
    """Each fault, and the seconds after which it is one."""
    for place in holds.kept:
        seconds = _KEPT_FOR_A_MOVE if place.pod in moved else _KEPT_FOR
        # Room for the rest of a Job is called after its first pod, and is kept anew with each that comes.
        first = state.pods.get(place.pod.rpartition("/")[0])
        newest = [pod.name for pod in state.pods.values() if first and pod.owner == first.owner][-1:]
        yield (
            f"room is kept too long for a replacement: {' after '.join([str(place), *newest])}",
            seconds + _NEXT_ROUND,
        )
    for plan in holds.plans:
        if not _why_dead(state, plan) and (why := _why_misplaced(state, plan)):
            yield f"a plan {why}: {plan}", _NEXT_ROUND if plan.phase in ("quota", "reserved") else 0


def _why_misplaced(state, plan):
    waiting = [state.pods[name] for name in plan.pods if name in state.pods]
    if all(any(not domains for *_, domains in ties(state, pod)) for pod in waiting):
        return "is for a level that has no domain"
    others = state.present()
    for pod in held_pods(state, [plan]):
        if broken_level(ties(state, pod), pod.node, others):
            return "holds room outside its domain"
        others.append(pod)
    return None


def _leftovers(rest):
    first, last = rest.samples
    for place in last.tentative:
        if place in first.tentative and rest.state.pods[place.pod].job not in rest.state.denied:
            yield f"a tentative hold stays: {place}"
    held = {(place.pod, place.node) for place in (*last.room, *last.tentative)}
    for pod in rest.state.pods.values():
        if pod.waits and pod.nominated and pod.nominated_by_berth and (pod.name, pod.nominated) not in held:
            yield f"a nomination outlasts its hold: {pod.name} on {pod.nominated}"


def determinism(log, replayed, difference):
    """The same history gives the same decisions, with any hash seed, and whether or not anybody looked."""
    for ours, theirs in zip_longest(log.trace(), replayed, fillvalue="nothing"):
        if ours != theirs:
            yield log[-1][0], f"decisions differ {difference}: '{ours.strip()}' against '{theirs.strip()}'"
            return


def no_crash(log):
    for at, crashed in log.of(Crashed):
        yield at, crashed.traceback.splitlines()[-1]


def _places(pods):
    return ", ".join(str(Place(pod.name, pod.node, pod.cards, pod.devices)) for pod in pods)


# Those that one log is enough for.
PROPERTIES = (
    gets_what_it_deserves,
    keeps_what_it_deserves,
    least_harm,
    no_idle_room,
    late_members_keep_room,
    no_worse_than_stock,
    termination,
    time_limits,
    backfill,
    windows,
    order,
    safety,
    progress,
    thrift,
    agreement,
    liveness,
    no_crash,
)
