"""Promise 2: no reclaim takes devices from a queue that is within its written deserved."""

from tests.checker.counting import devices
from tests.checker.grounds import branches_at_stake, reclaimed, standings_at
from tests.checker.log import Evicted


def lost_deserved(log):
    for at, eviction in log.of(Evicted):
        victims = reclaimed(eviction) if eviction.preemptors else []
        at_stake = {
            b: lists for pod in victims if devices([pod]) for b, lists in branches_at_stake(eviction, pod)
        }
        for branch, lists in at_stake.items():
            standings, lists = standings_at(eviction), [pods for pods in lists if devices(pods)]
            # Berth does not say in which order its victims go, so any may be the last.
            if all(standings.within_deserved(branch, victims, last) for last in lists):
                names = ", ".join(pod.name for pods in lists for pod in pods)
                yield at, f"a queue loses what it deserves: {branch} loses {names}"
