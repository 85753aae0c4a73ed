"""How often each promise had something to judge, and what a history had of a real cluster."""

from tests.checker.claims import claims
from tests.checker.counting import devices, is_device, with_stranded, written_deserved
from tests.checker.dra_charges import charged_beside
from tests.checker.grounds import branches_at_stake, reclaimed
from tests.checker.harm import Comparison, grace_due, is_compared
from tests.checker.idle_room import is_anybody_behind_a_service
from tests.checker.log import Bound, Evicted, Held, Note, Rest
from tests.checker.victim_sets import VictimSets, is_plain
from tests.checker.volumes import CONFLICT


def promise_features(entry):
    match entry:
        case Rest(state):
            found = [claim for _, claim in claims(entry)]
            return {
                "promise 1: a borrower is protected": any(claim.protections for claim in found),
                **{f"promise 1: protected by {word}": True for claim in found for word in claim.protections},
                "promise 4: a workload waits behind a service": is_anybody_behind_a_service(state),
                "promise 5: a rest while pods wait": any(pod.waits for pod in state.pods.values()),
            }
        case Evicted(_, (_, *_), names, state):
            return _eviction_features(entry, [state.pods[name] for name in names])
        case Held(holds, state):
            hosts = [pod.selector.get("kubernetes.io/hostname") for pod in state.pods.values() if pod.waits]
            evicting = (name for plan in holds.plans if plan.phase == "evicting" for name in plan.pods)
            return {
                "promise 5: three rivals for a reserved node": any(
                    hosts.count(place.node) >= 3 for plan in holds.plans for place in plan.places
                ),
                "real: a pod is nominated while its victims leave": any(
                    name in state.pods and state.pods[name].nominated for name in evicting
                ),
            }
        case Bound((pod, *_), _):
            return {
                "real: a service starts": pod.is_service,
                "real: a start with a volume": pod.volume_claims,
            }
        case Note("in a pause", text):
            return {f"real: {text} in a pause": True}
        case Note("refused", text):
            return {"real: a refusal for a volume": CONFLICT in text}
    return {}


def _eviction_features(eviction, victims):
    state, taken = eviction.before, reclaimed(eviction)
    at_stake = [
        (branch, pod) for pod in taken if devices([pod]) for branch, _ in branches_at_stake(eviction, pod)
    ]
    comparison = is_compared(eviction) and Comparison(eviction)
    return {
        "promise 1: an entitled workload had to reclaim": taken and is_plain(state) and _is_owed(eviction),
        "promise 2: a reclaim from a queue with a deserved": any(
            is_device(name)
            for branch, pod in at_stake
            for name in written_deserved(state.tree.queue(branch), state.pool_of(pod))
        ),
        "promise 3: an eviction is compared": comparison,
        "promise 3: a set of another harm would do": comparison and comparison.has_a_rival(),
        "real: a filler is evicted": any(victim.is_filler for victim in victims),
        "real: a victim strands its node": with_stranded(state, victims) != with_stranded(state, victims, ()),
        "real: a grace period is capped": any(grace_due(state, victim) < victim.grace for victim in victims),
        "real: an eviction after an interrupted search": eviction.is_interrupted,
    }


def _is_owed(eviction):
    """Whether promise 1 would have been broken if Berth had done nothing."""
    state = eviction.before
    pods = charged_beside(state, [state.pods[place.pod] for place in eviction.preemptors])
    return any(VictimSets(state, pods, ()).that_would_do(from_own_queue=False))
