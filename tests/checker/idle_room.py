"""Promise 4: at rest, neither room nor quota is held for a start that is not coming."""

from tests.checker.amounts import held_pods, still_waiting
from tests.checker.borrowing import Standings
from tests.checker.grounds import borrows
from tests.checker.log import Rest
from tests.checker.protections import own_protections, queue_protections
from tests.checker.room import lacking, tenants_by_node
from tests.checker.time_limits import is_overdue, why_not_ended
from tests.checker.workloads import could_start, might_place, waiting_workloads, ways_to_start, workload_of


def idle_holds(log):
    for at, (state, (first, last), _) in log.of(Rest):
        for plan in still_waiting(state, last.plans):
            pod = state.pods[plan.pods[0]]
            if pod.job in state.denied or not any(pod.name in each.pods for each in first.plans):
                continue
            if not pod.waits:
                continue  # a late member is at a gate
            if plan.phase == "ready":
                yield at, f"room is held for a pod that is never bound: {plan}"
            elif plan.phase != "evicting" and (
                services := services_in_the_way(state, workload_of(state, pod))
            ):
                yield at, f"a plan waits for a service to end: {plan}, for one of {', '.join(services)}"
            elif plan.phase == "reserved" and _lies_on_a_service(state, plan, pod):
                yield at, f"a reservation lies on a service: {plan}"
            elif plan.phase == "reserved" and _lies_on_its_own_job(state, plan, pod):
                yield at, f"a reservation waits for a pod of its own Job: {plan}"


def is_anybody_behind_a_service(state):
    return any(services_in_the_way(state, workload) for workload in waiting_workloads(state))


def services_in_the_way(state, workload):
    """Those that it may not evict, if it can start without them and never beside them."""
    if not (staying := staying_services(state, workload[0])):
        return []
    beside, without = _with_only(state, staying), _with_only(state, ())
    if could_start(beside, workload) or not could_start(without, workload):
        return []
    return [] if any(might_place(beside, pods) for pods in ways_to_start(beside, workload)) else staying


def _lies_on_a_service(state, plan, pod):
    beside = _with_only(state, staying_services(state, pod))
    tenants = tenants_by_node(beside)
    for held in held_pods(state, [plan]):
        services = [tenant for tenant in tenants[held.node] if not state.is_stuck(tenant)]
        if lacking(held, state.nodes[held.node], services):
            return True
        tenants[held.node].append(held)
    return False


def _lies_on_its_own_job(state, plan, pod):
    """The pods of a Job that is to run whole do not end until all have started."""
    own = [p for p in state.pods.values() if p.owner == pod.owner and not (p.succeeded or p.deleted_at)]
    if pod.group or not pod.runs_whole or len(own) < pod.at_once:
        return False
    return any(
        lacking(held, state.nodes[held.node], [other for other in own if other.node == held.node])
        for held in held_pods(state, [plan])
    )


def _with_only(state, services):
    ending = (pod for pod in state.pods.values() if pod.runs and pod.name not in services)
    return state.with_pods(pod._replace(succeeded=True) for pod in ending)


def staying_services(state, pod):
    services = [other for other in state.pods.values() if other.is_service and other.runs]
    services = [service for service in services if not service.deadline]  # the kubelet ends those
    standings = Standings(state, pod.queue)
    return [service.name for service in services if not might_evict(standings, pod, service)]


def might_evict(standings, pod, service):
    """Now, or once some time has passed."""
    state = standings.state
    is_limited = service.bound_limit and not why_not_ended(state, service, pod)
    if is_limited and not own_protections(state, [service], pod) - {"minRuntime"}:
        return True
    return might_evict_now(standings, pod, service)


def might_evict_now(standings, pod, service):
    """Or at least before its time limit ends."""
    state, tree = standings.state, standings.tree
    if own_protections(state, [service], pod) - {"minRuntime"}:
        return False
    if is_overdue(state, service) and not why_not_ended(state, service, pod):
        return True
    is_movable = tree.inherited(service.queue, "movable") if service.movable is None else service.movable
    if is_movable or borrows(state, service):
        return True
    if service.queue == pod.queue:
        yields = service.priority == pod.priority and tree.inherited(pod.queue, "yield_after")
        return service.priority < pod.priority or bool(yields)
    if queue_protections(state, service, pod):
        return False
    ours, theirs = tree.apart(pod.queue, service.queue), tree.apart(service.queue, pod.queue)
    is_privileged = any(tree.guarantee(branch) or tree.queue(branch).pools for branch in ours)
    is_safe = any(standings.within_deserved(branch, [], [service]) for branch in theirs)
    return is_privileged or (not is_safe and all(standings.maybe_above(b, [], [service]) for b in theirs))
