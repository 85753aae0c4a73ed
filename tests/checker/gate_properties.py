"""What must hold at the gate. Each yields the time and a sentence for each fault."""

from dataclasses import replace

from tests.checker.dra_charges import charged_beside
from tests.checker.gangs import is_whole, subgroup_is_whole
from tests.checker.gate_limits import surely_admits, surely_broken
from tests.checker.limits import barred
from tests.checker.log import Admitted, Drained, ExplainedAtGate, Rest
from tests.checker.workloads import could_ever_start, waiting_workloads, ways_to_start


def unsafe_admissions(log):
    for at, (names, state, earlier) in log.of(Admitted):
        faults = list(_unsafe(names, state))
        if faults and earlier and earlier.pods.keys() >= set(names):
            # Berth may have decided just before the pause, when no further pod was bound or deleted.
            jobs = {earlier.pods[name].job for name in names}
            gone = [
                p.name
                for p in earlier.pods.values()
                if p.is_at_gate and p.job in jobs and p.name not in state.pods
            ]
            faults = faults if any(_unsafe([*names, *gone], earlier)) else []
        yield from ((at, fault) for fault in faults)


def _unsafe(names, state):
    pods = [state.pods[name] for name in names]
    for pod in pods:
        if not pod.is_at_gate:
            yield f"a gate that is not Berth's is patched: {pod.name}"
        if state.awaits_group(pod):
            yield f"a pod is let through before its group could come: {pod.name}"
        if not _is_enough(state, pod, names):
            yield f"a gang is let through in part: {pod.name}"
    for pod in pods:
        if limit := surely_broken(state, [pod]):
            yield f"a pod is let through beyond a limit: {pod.name}, against {limit}"
        state = state.with_pods([pod.let_through(state.now)])


def _is_enough(state, pod, names):
    unbound = (member for member in state.members(pod.group) if not member.node)
    through = [member for member in unbound if member.name in names or not member.is_at_gate]
    return is_whole(state, pod, through) and subgroup_is_whole(state, pod, through)


def needless_waits(log):
    for at, (state, *_) in log.of(Rest):
        ways = list(_ways_at_gate(state))
        for pods in ways:
            if surely_admits(state, pods) and not any(_may_collect(state, other, pods) for other in ways):
                yield at, f"a workload stays gated within its limits: {', '.join(pod.name for pod in pods)}"


def starved_at_gate(log):
    """Pods that wait beyond the gate for a node that never comes keep their quota, as they should."""
    for at, (state, waiting, _) in log.of(Drained):
        lasting = state.without({p.name for p in state.pods.values() if p.waits and p.name not in waiting})
        lasting = lasting.once_jobs_end()
        ways = list(_ways_at_gate(lasting))
        for placed in could_ever_start(state.without_our_gate(), waiting):
            pods = _yet_to_pass(state, [state.pods[pod.name] for pod in placed])
            is_admitted = pods and surely_admits(lasting, charged_beside(lasting, pods))
            if is_admitted and not any(_may_collect(lasting, other, pods) for other in ways):
                yield at, f"a workload starves at the gate: {', '.join(pod.name for pod in pods)}"


def wrong_explanations(log):
    for at, (pod, (schedulable, _, summary)) in log.of(ExplainedAtGate):
        if schedulable or "it waits at the gate" not in summary:
            yield at, f"explain does not say why a pod stays gated: {pod}. {summary}"


def _ways_at_gate(state):
    """The gated pods of each way in which a workload could start."""
    opened = replace(state.without_our_gate(), denied=frozenset())
    for workload in waiting_workloads(opened):
        for way in ways_to_start(opened, workload):
            if pods := _yet_to_pass(state, way):
                yield charged_beside(state, pods)


def _yet_to_pass(state, way):
    """A leader is let through only if there is quota for the members that are made after it."""
    gated = [pod for pod in way if state.pods[pod.name].is_at_gate]
    return gated and [*gated, *(pod for pod in way if pod.is_expected)]


def _may_collect(state, rival, pods):
    """Whether quota that `pods` could have may be collecting for the rival, which then comes before them."""
    first, pod, tree = rival[0], pods[0], state.tree
    if surely_admits(state, rival) or barred(state, rival, ()):
        return False
    if first.queue == pod.queue and (
        first.priority < pod.priority or (first.job == pod.job and len(pods) > 1)
    ):
        return False
    alone = replace(state, pods={name: other for name, other in state.pods.items() if state.is_stuck(other)})
    shared = (tree.queue(branch) for branch in tree.upward(pod.queue) if tree.contains(branch, first.queue))
    return any(queue.overall.capability or queue.pools for queue in shared) and not surely_broken(
        alone, rival
    )
