"""What really happened at the gate in a history."""

from tests.checker.log import Admitted, Evicted, ExplainedAtGate, Note

_REASONS = ("over capability", "in pool", "podGroupNumber", "minResources", "collects for")


def gate_features(entry):
    match entry:
        case Admitted(names, state):
            pods = [state.pods[name] for name in names]
            return {
                "gate: a gang passes": any(map(state.is_in_gang, pods)),
                "gate: subgroups pass": any(state.group_of(pod).policies for pod in pods),
                "gate: a pod with devices passes": any(pod.resource_claims for pod in pods),
                "gate: another gate stays": any(len(pod.gates) > 1 for pod in pods),
            }
        case Evicted(_, preemptors, _, state):
            return {
                "gate: an eviction for a pod that passed": any(
                    state.pods[p.pod].admitted_at for p in preemptors
                )
            }
        case ExplainedAtGate(_, explanation):
            return {f"gate: kept, {reason}": reason in explanation.summary for reason in _REASONS}
        case Note("a patch fails" | "a crash at the gate" as kind):
            return {f"gate: {kind}": True}
    return {}
