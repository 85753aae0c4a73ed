"""What really happened to the jobs that have owners."""

from tests.checker.gangs import awaits_members, has_started, is_starting, is_whole
from tests.checker.grounds import reclaimed
from tests.checker.handing_over import has_a_choice, to_fit_in_a_domain
from tests.checker.log import Bound, Changed, Evicted, Held, Note, Rest, RolesApart
from tests.checker.min_resources import with_remainders
from tests.checker.state import KUEUE_ADMITTED


def owner_features(entry):
    return {
        f"owners: {name}": occurred for name, occurred in (_features(entry) | _beside_gangs(entry)).items()
    }


def _beside_gangs(entry):
    """Of the rules for jobs that have no inferred gang."""
    match entry:
        case Bound((pod, *_), state):
            group = state.group_of(pod)
            return {
                "a native gang starts": group.is_native and group.minimum > 1,
                "a native group starts in a domain": group.is_native and group.tier,
                "a slice starts": pod.replica_level and not is_starting(state, pod) and not pod.group,
                "a start beside what is kept for minResources": any(
                    member.group != pod.group for member in with_remainders(state)
                ),
                "a replica has a choice of nodes": has_a_choice(state, pod),
                "a Job is filled while another waits": pod.runs_whole
                and not pod.group
                and any(p.waits and p.runs_whole and p.owner != pod.owner for p in state.pods.values()),
                "a Job's first pod chooses a domain": to_fit_in_a_domain(state, pod),
            }
        case Evicted(_, (place, *_), names, state):
            return {
                "a native group is evicted whole": any(
                    state.group_of(state.pods[n]).goes_whole for n in names
                ),
                "a reclaim for a job that Kueue admitted": KUEUE_ADMITTED in state.pods[place.pod].labels
                and any(KUEUE_ADMITTED in pod.labels for pod in reclaimed(entry)),
            }
    return {}


def _features(entry):
    match entry:
        case Bound((pod, *_) as pods, state) if pod.owner_kind:
            return _of_start(state, pod, [other for other in pods if other.group == pod.group])
        case Bound((pod, *_), state):
            return {"the room of late members is lent": pod.backfills and _is_anybody_awaited(state)}
        case Evicted(_, preemptors, names, state):
            victims, takers = [state.pods[name] for name in names], [state.pods[p.pod] for p in preemptors]
            return {
                "an inferred gang is evicted": any(state.group_of(pod).is_inferred for pod in victims),
                "a lone leader is evicted": takers and any(is_starting(state, pod) for pod in victims),
                "a lone leader is evicted as a short gang": not takers and is_starting(state, victims[0]),
                "an eviction for an inferred gang": any(state.group_of(pod).is_inferred for pod in takers),
                "an eviction for members that are yet to be made": any(pod.is_expected for pod in takers),
                "late members evict a borrower": any(pod.backfills for pod in victims)
                and any(pod.comes_late and not pod.is_expected for pod in takers),
            }
        case Held(holds, state):
            places = (place for plan in holds.plans if plan.phase == "reserved" for place in plan.places)
            held = [pod for place in places if (pod := state.pods.get(place.pod)) and pod.is_expected]
            return {
                "a reservation before the leader's bind": any(not has_started(state, p.group) for p in held)
            }
        case Rest(state):
            expected = [
                pod for pod in state.pods.values() if pod.is_expected and has_started(state, pod.group)
            ]
            return {
                "a rest within the deadline": _is_anybody_awaited(state),
                "a rest after the deadline": any(not awaits_members(state, pod) for pod in expected),
            }
        case RolesApart():
            return {"roles that could never run together start in turn": True}
        case Changed(what):
            return {"an owner is seen after its pods": what.startswith("the owner")}
        case Note("an owner starts again", text):
            return {f"a {text.split()[0]} starts again": True}
    return {}


def _is_anybody_awaited(state):
    return any(pod.is_expected and awaits_members(state, pod) for pod in state.pods.values())


def _of_start(state, pod, together):
    kind, group, members = pod.owner_kind, state.group_of(pod), state.members(pod.group)
    expected = [member for member in members if member.is_expected]
    is_first = pod.group and not has_started(state, pod.group)
    leads, others = is_first and expected, [p for p in state.pods.values() if p.job == pod.job]
    return {
        f"a {kind} starts whole": is_first and group.is_inferred and len(together) > 1 and not expected,
        f"a {kind} starts pod by pod": not pod.group,
        f"the leader of a {kind} starts alone": leads,
        f"the leader of a {kind} takes a domain": leads and pod.replica_level,
        "a leader is unlike its workers": leads and expected[0].request != pod.request,
        "the leader of a declared gang starts alone": leads and not group.is_inferred,
        "a leader with devices of DRA starts alone": leads and expected[0].resource_claims,
        "a leader from the gate starts alone": leads and pod.admitted_at,
        "a late member starts before the next is made": pod.comes_late and expected,
        "late members make their gang whole": pod.comes_late and is_whole(state, pod, together),
        "late members start after the deadline": pod.comes_late
        and not is_whole(state, pod)
        and not awaits_members(state, pod),
        "an elastic worker starts": group.is_inferred and not is_first and is_whole(state, pod),
        "a role starts once another is complete": is_first
        and any(other.succeeded and other.group != pod.group for other in others),
        f"a second gang of one {kind}'s template starts": is_first
        and any(other.runs and other.group != pod.group for other in others),
        "two Jobs run under one gang label": is_first
        and not group.is_inferred
        and any(other.runs and other.group != pod.group for other in others),
    }
