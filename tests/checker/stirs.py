"""Watches what Berth does while nothing else happens: the plans that it makes and ends, and its writes."""

from collections import Counter

from tests.checker.log import Restless

# From one event to the next. Each is several times what a history needs that does come to rest.
_MOST_STIRS, _MOST_TURNS = 60, 600
_MOST_DOUBLINGS = 8
_LULL = 5  # seconds; a plan that waits a day for a pod to leave is rightly looked at now and then


class NoRest(Exception):
    pass


class Stirs:
    def __init__(self, api, backoff):
        self._api, self._backoff = api, backoff
        self.last = self.backed_off_until = self._turned_at = api.now
        self._plans, self._endings, self._is_restless = set(), Counter(), False
        self.reset()

    def reset(self):
        """Something has happened to which Berth may answer."""
        self._counts, self._turns = Counter(), 0

    def turn(self, plans):
        """After each step. A reservation that only moves to other nodes is still the same plan."""
        plans = {(plan.phase, frozenset(plan.pods)) for plan in plans}
        if plans != self._plans and self._is_watching():
            for _, pods in self._plans - plans:
                backoff = self._backoff * 2 ** min(self._endings[pods], _MOST_DOUBLINGS)
                self.backed_off_until = max(self.backed_off_until, self._api.now + backoff)
                self._endings[pods] += 1
            self.stir("plans are made and ended")
        if self._api.now >= self._turned_at + _LULL:
            self._turns = 0
        self._plans, self._turns, self._turned_at = plans, self._turns + 1, self._api.now
        if self._turns > _MOST_TURNS:
            raise NoRest("Berth spins")

    def stir(self, what):
        if self._is_watching():
            self.last = self._api.now
            self._counts[what] += 1
            if self._counts[what] > _MOST_STIRS:
                # The history goes on, so that the other properties can say what else is wrong.
                self._api.record(Restless(f"{what} without end"))
                self._is_restless, self.backed_off_until = True, self._api.now
                self._turns = 0

    def _is_watching(self):
        """A job whose Bindings are denied rightly goes on trying, and each try moves the others too."""
        state = self._api.state
        is_denied = state.denied and any(pod.waits and pod.job in state.denied for pod in state.pods.values())
        return not (is_denied or self._is_restless)
