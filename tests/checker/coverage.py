"""What really happened in a history. A property says nothing about what never occurs."""

from tests.checker.limits import has_started
from tests.checker.log import Bound, Changed, Evicted, Held, Note, Rest
from tests.checker.workloads import is_short, is_whole


def features(log):
    return {name for _, entry in log for name, occurred in _features(entry).items() if occurred}


def _features(entry):
    match entry:
        case Bound(pods, state):
            pod, group = pods[0], state.group_of(pods[0])
            return {
                "a gang starts": len(pods) > 1 and pod.group,
                "a gang of unlike members starts": pod.group and pod.request != pods[-1].request,
                "a gang with roles starts": group.roles,
                "a group with minResources starts": group.min_resources,
                "an elastic member starts": has_started(state, pod.group) and is_whole(state, pod),
                "a short gang is made whole": is_short(state, pod),
                "a card is shared": any(set(pod.cards) & set(p.cards) for p in state.pods.values() if p.runs),
                "a non-preemptable pod starts": pod.preemptable is False,
                "a taint is tolerated": pod.node in state.nodes and state.nodes[pod.node].taints,
                "a selector is met": pod.selector,
                "a backfill": any(pod.backfills for pod in pods),
            }
        case Evicted(_, (), _):
            return {"a short gang is evicted": True}
        case Evicted(by, preemptors, names, state):
            victims, queue = [state.pods[name] for name in names], state.pods[preemptors[0].pod].queue
            return {
                f"an eviction by {by}": True,
                "an eviction for a gang": len(preemptors) > 1,
                "an eviction of a gang": any(not is_whole(state.without(names), v) for v in victims),
                "an eviction from a shared card": any(victim.cards for victim in victims),
                "an eviction under a budget": any(victim.job in state.budgets for victim in victims),
                "an eviction of a backfill": any(victim.backfills for victim in victims),
                "a reclaim": any(victim.queue != queue and not victim.backfills for victim in victims),
            }
        case Held(holds):
            return {f"a plan in phase {plan.phase}": True for plan in holds.plans}
        case Rest(_, samples):
            return {"a plan stands at rest": samples[-1].plans}
        case Changed(what):
            return {
                "a stuck pod": "is stuck" in what,
                "a stuck pod on a lost node": "stuck on a lost node" in what,
                "a restart": what.startswith("restart"),
            }
        case Note(kind, text):
            return {
                "a denied Binding": kind == "denied",
                "a replacement": kind == "replacement",
                "a pod lingers": kind == "gone",
                "a nomination by Berth": kind == "Berth nominates",
                "a refusal for capability": "over capability" in text,
                "a refusal for a guarantee": "guaranteed to other" in text,
                "a refusal for podGroupNumber": "podGroupNumber" in text,
                "a refusal for minResources": "minResources" in text,
            }
    return {}
