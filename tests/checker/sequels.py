"""What must, and must not, follow an eviction while nothing else changes."""

from tests.checker.grounds import borrows, must_yield, new_place
from tests.checker.log import Bound, Changed, Evicted, FirstTried, Rest


def stranded_moves(log):
    """The time and name of each moved pod whose replacement comes, and does not start."""
    for position, (at, eviction) in enumerate(log):
        for victim in _victims(eviction):
            if new_place(eviction, victim) and _is_stranded(victim, _undisturbed(log[position + 1 :])):
                yield at, victim.name


def reversals(log):
    """Whenever a job takes room back from the very pod for which it was reclaimed: the time and both."""
    for position, (_, first) in enumerate(log):
        losers = {victim.job for victim in _reclaimed(first)}
        for at, second in _undisturbed(log[position + 1 :]) if losers else ():
            for victim in _reclaimed(second):
                taker = second.before.pods[second.preemptors[0].pod]
                if taker.job in losers and any(place.pod == victim.name for place in first.preemptors):
                    yield at, taker.name, victim.name


def _victims(entry):
    is_for_a_pod = isinstance(entry, Evicted) and entry.preemptors
    return [entry.before.pods[name] for name in entry.victims] if is_for_a_pod else []


def _reclaimed(entry):
    return [
        victim
        for victim in _victims(entry)
        if victim.queue != (taker := entry.before.pods[entry.preemptors[0].pod]).queue
        if not (victim.is_filler or new_place(entry, victim) or borrows(entry.before, victim))
        if not (victim.name in entry.as_overdue or must_yield(entry.before, victim, taker))
    ]


def _undisturbed(entries):
    for at, entry in entries:
        if isinstance(entry, Changed) or (isinstance(entry, FirstTried) and not entry.replaces):
            return
        yield at, entry


def _is_stranded(victim, afterwards):
    """A controller's pods are interchangeable, so a fellow that was waiting may take the place."""
    has_come = False
    for _, entry in afterwards:
        match entry:
            case FirstTried(_, replaces) if replaces == victim.name:
                has_come = True
            case Bound(pods) if any((pod.job, pod.request) == (victim.job, victim.request) for pod in pods):
                return False
            case Rest():
                return has_come
    return False
