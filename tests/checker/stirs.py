"""Watches what Berth does while nothing else happens: the plans that it makes and ends, and its writes."""

from collections import Counter

# On the way from one event to rest. Each is several times what any history needs that does come to rest.
_MOST_STIRS, _MOST_TURNS = 60, 400
_MOST_DOUBLINGS = 8


class NoRest(Exception):
    pass


class Stirs:
    def __init__(self, state, backoff):
        self._state, self._backoff = state, backoff
        self.last = self.backed_off_until = state.now
        self._plans, self._endings = set(), Counter()
        self.reset()

    def reset(self):
        """Something has happened to which Berth may answer."""
        self._counts, self._turns = Counter(), 0

    def turn(self, plans):
        """After each step. A reservation that only moves to other nodes is still the same plan."""
        now, plans = self._state.now, {(plan.phase, frozenset(plan.pods)) for plan in plans}
        for _, pods in self._plans - plans:
            if not self._is_denial_about():
                self._endings[pods] += 1
                backoff = self._backoff * 2 ** min(self._endings[pods] - 1, _MOST_DOUBLINGS)
                self.backed_off_until = max(self.backed_off_until, now + backoff)
        if plans != self._plans:
            self._plans = plans
            self.stir("plans are made and ended")
        self._turns += 1
        if self._turns > _MOST_TURNS:
            raise NoRest("Berth spins")

    def stir(self, what):
        if not self._is_denial_about():
            self.last = self._state.now
            self._counts[what] += 1
            if self._counts[what] > _MOST_STIRS:
                raise NoRest(f"{what} without end")

    def _is_denial_about(self):
        """A job whose Bindings are denied rightly goes on trying, and each try moves the others too."""
        state = self._state
        return state.denied and any(pod.waits and pod.job in state.denied for pod in state.pods.values())
