"""What the searches for each demand have found, and what they may still cost.

A search is bounded on one node, but a cluster has thousands. So the backtracking of all the searches for one
demand comes out of one allowance. When that is spent, only what takes little backtracking is found.
Even that is slow with very many requests, so such a demand is then refused on most nodes without a search.
"""

from collections.abc import Hashable

from cachetools import LRUCache

from app.dra.specs import Option

Outcome = tuple[tuple[tuple[Option, int], ...], ...] | None  # for each want, its devices by their positions

_MOST_DEMANDS, _MOST_STATES = 64, 512
_FREE_TRIES = 24  # in each search, after its first dead end; those that it does not use are saved up
_MOST_SAVED = 3000
# A search that gives up adds its options beyond the first few to a debt. Each refusal pays off a little.
_FREE_OPTIONS, _MOST_DEBT, _REPAID = 16, 512, 1 / 16


class Effort:
    def __init__(self) -> None:
        self.outcomes = LRUCache[Hashable, Outcome](_MOST_STATES)  # by the likeness of a node
        self.errors = LRUCache[Hashable, str](_MOST_STATES)
        self._saved, self._debt = float(_MOST_SAVED), 0.0

    def may_search(self) -> bool:
        self._debt = max(self._debt - _REPAID, 0)
        return self._debt < _MOST_DEBT

    @property
    def allowance(self) -> float:
        return _FREE_TRIES + self._saved

    def spend(self, tries: float, options_given_up: int) -> None:
        self._debt += max(options_given_up - _FREE_OPTIONS, 0)
        self._saved = min(max(self.allowance - tries, 0), _MOST_SAVED)


class SearchMemory:
    def __init__(self) -> None:
        self._efforts = LRUCache[Hashable, Effort](_MOST_DEMANDS)

    def of(self, demand: Hashable) -> Effort:
        if (effort := self._efforts.get(demand)) is None:
            effort = self._efforts[demand] = Effort()
        return effort
