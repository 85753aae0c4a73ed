"""Promise 3: no set of victims that is permitted does less harm than the one that Berth chose."""

from fractions import Fraction
from math import inf

from tests.checker.amounts import still_waiting
from tests.checker.counting import devices
from tests.checker.dra_charges import charged_beside
from tests.checker.grounds import new_place
from tests.checker.log import Evicted
from tests.checker.room import arrange
from tests.checker.victim_sets import VictimSets, is_plain

_LOST_PER_DEVICE = 1800  # seconds
_LONGEST_WAIT = 600
_AS_GOOD_AS_GONE = 30
_WITHOUT_A_DEVICE = Fraction(1, 100)
_ROUNDING = 1  # a deletionTimestamp is in whole seconds


def grace_due(state, pod):
    most = state.tree.inherited(pod.queue, "max_grace")
    return pod.grace if most is None else min(pod.grace, most)


def wait_for(state, leaving):
    left = leaving.deleted_at - state.now
    if left <= _AS_GOOD_AS_GONE:
        return 0
    return left if leaving.grace - left >= _LONGEST_WAIT else min(left, _LONGEST_WAIT)


def needless_harm(log):
    for at, eviction in log.of(Evicted):
        if is_compared(eviction) and (fault := next(Comparison(eviction).faults(), None)):
            yield at, fault


def is_compared(eviction):
    """A move is no loss, and kube-scheduler proposes for one node at a time."""
    state = eviction.before
    is_move = any(new_place(eviction, state.pods[name]) for name in eviction.victims)
    is_chosen = eviction.by == "Berth" and eviction.preemptors and eviction.victims and not is_move
    return is_chosen and not eviction.is_stale and not eviction.holds.kept and is_plain(state)


class Comparison:
    def __init__(self, eviction):
        self._state = state = eviction.before
        self._pods = charged_beside(state, [state.pods[place.pod] for place in eviction.preemptors])
        self._chosen = [state.pods[name] for name in eviction.victims if state.pods[name].runs]
        names = {pod.name for pod in self._pods}
        plans = [plan for plan in still_waiting(state, eviction.holds.plans) if names.isdisjoint(plan.pods)]
        self._sets = VictimSets(state, self._pods, plans)
        self._leaving = {name: wait_for(state, p) for name, p in state.pods.items() if state.is_leaving(p)}
        self._waits = sorted({0, *self._leaving.values()})
        own = [pod for pod in state.pods.values() if pod.runs and pod.queue == self._pods[0].queue]
        self._lowest = min((pod.priority for pod in own if devices([pod])), default=-inf)

    def faults(self):
        highest, harm = self._highest(self._chosen), self._harm(self._chosen, self._wait_of_chosen())
        slack = _size(self._pods) * _ROUNDING * any(self._waits)

        def is_lower(victims):
            return max(self._highest(victims), self._lowest) < highest

        def is_better(victims, wait):
            is_no_higher = self._highest(victims) <= (self._lowest if highest == -inf else highest)
            return is_lower(victims) or (is_no_higher and self._harm(victims, wait) + slack < harm)

        for wait in self._waits:
            for victims, _ in self._rivals(wait, lambda victims, wait=wait: is_better(victims, wait)):
                both = f"{_names(victims)} would do, and {_names(self._chosen)} go"
                if is_lower(victims):
                    yield f"a lower priority of the queue would do: {both}"
                elif is_better(victims, wait):
                    less = self._harm(victims, wait)
                    yield f"less harm would do: {both}; {float(less):g} against {float(harm):g}"

    def has_a_rival(self):
        """Whether some other set would do, at another harm."""
        harm = self._harm(self._chosen, 0)
        return any(self._harm(victims, 0) != harm for victims, _ in self._rivals(0, bool))

    def _rivals(self, wait, is_worth):
        return self._sets.that_would_do(from_own_queue=True, is_worth=is_worth, gone=self._gone_within(wait))

    def _gone_within(self, wait):
        return frozenset(name for name, left in self._leaving.items() if left <= wait)

    def _wait_of_chosen(self):
        """For pods that were leaving already: the shortest after which there is room at all."""
        for wait in self._waits if any(self._waits) else ():
            if arrange(
                self._state.without({*self._gone_within(wait), *(p.name for p in self._chosen)}), self._pods
            ):
                return wait
        return 0

    def _harm(self, victims, wait):
        graces = (min(grace_due(self._state, victim), _LONGEST_WAIT) for victim in victims)
        return _size(victims) * _LOST_PER_DEVICE + _size(self._pods) * max([wait, *graces])

    def _highest(self, victims):
        """The highest priority among those of the workload's own queue."""
        return max((pod.priority for pod in victims if pod.queue == self._pods[0].queue), default=-inf)


def _size(pods):
    return sum(devices([pod]) or _WITHOUT_A_DEVICE for pod in pods)


def _names(pods):
    return ", ".join(pod.name for pod in pods) or "nobody"
