"""Promise 1: at rest, no workload waits within its entitlement for room that others have borrowed."""

from itertools import islice
from typing import NamedTuple

from tests.checker.dra_charges import charged_beside
from tests.checker.levels import lacks_domain
from tests.checker.log import Rest
from tests.checker.victim_sets import VictimSets, is_plain
from tests.checker.workloads import could_start, plans_ahead, waiting_workloads, ways_to_start

_ENOUGH = 50  # sets of victims to look at for their protections


class Claim(NamedTuple):
    """Of a workload that would fit in free and borrowed room."""

    pods: list
    victims: list
    protections: set  # of any of the borrowers that would do; empty if these victims have none


def unmet_claims(log):
    for at, rest in log.of(Rest):
        for summary, (pods, victims, protections) in claims(rest):
            names = ", ".join(pod.name for pod in pods)
            room = f"{names} would fit without {', '.join(victim.name for victim in victims)}"
            if not protections:
                whose = "fillers" if all(victim.is_filler for victim in victims) else "borrowed room"
                yield at, f"an entitled workload waits beside {whose}: {room}"
            elif summary and not any(word in summary for word in protections):
                words = " or ".join(sorted(protections))
                yield (
                    at,
                    f"explain does not name what protects the borrower: {room}, but for {words}. {summary}",
                )


def claims(rest):
    """Each with what explain says of its workload."""
    state = rest.state
    # A job whose Bindings are denied takes room for each try, so the others are never sure of theirs.
    if not is_plain(state) or any(pod.waits and pod.job in state.denied for pod in state.pods.values()):
        return
    plans = rest.samples[-1].plans
    served = {name for plan in plans if plan.phase in ("ready", "evicting") for name in plan.pods}
    for workload in waiting_workloads(state):
        if not served.isdisjoint(pod.name for pod in workload) or lacks_domain(state, workload[0]):
            continue
        if could_start(state, workload, plans):
            continue  # free room is enough, which is judged as progress
        ways = (charged_beside(state, list(pods)) for pods in ways_to_start(state, workload))
        found = (_claim(state, pods, plans_ahead(state, workload, pods, plans)) for pods in ways)
        if found := sorted(filter(None, found), key=lambda claim: bool(claim.protections)):
            words = found[0].protections and set().union(*(claim.protections for claim in found))
            yield rest.summaries.get(workload[0].name), found[0]._replace(protections=words)


def _claim(state, pods, plans):
    sets = VictimSets(state, pods, plans)
    for victims, _ in sets.that_would_do(from_own_queue=False):
        return Claim(pods, victims, set())
    found = [
        victims for victims, _ in islice(sets.that_would_do(from_own_queue=False, protected=True), _ENOUGH)
    ]
    # Fillers are owed to everybody, so only the pods of other queues are protected borrowers.
    found = [victims for victims in found if not all(victim.is_filler for victim in victims)]
    return found and Claim(pods, found[0], set().union(*map(sets.protections, found)))
