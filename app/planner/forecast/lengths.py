"""How long runs will last, drawn from those that have ended.

An evicted run counts as one that has ended: its job goes to the back of the line, and leaves its room.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from operator import attrgetter

from app.model.past import PastRun
from app.planner.forecast.scene import Scene, Traits

UNKNOWN = 1e12  # the length of a run that will end, but of which nothing tells when

_FEWEST, _FEWEST_WITH_LIMITS = 3, 10  # past runs to go by
_RECENT = 15
_OF_ALL_QUEUES = 200
_LEAST_AGE = 60
_FAR_LONGER = 2  # times the longest past run


class Lengths:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._like: dict[tuple[int, float, bool], list[float]] = {}
        self.has_drawn = False  # else every future is the same

    def remaining(
        self, chance: Callable[[], float], common_chance: float, traits: Traits, age: float
    ) -> float:
        """Of a run that has lasted for `age`. `chance` gives numbers from 0 up to 1.

        `common_chance` is one such number for all runs of a future that have far outlasted the past ones.
        Nothing shows that those end one by one. If each drew its own, one of many would always end at once.
        """
        if traits.is_service:
            return inf
        limit = traits.limit if age < traits.limit else 0  # an overdue job's says nothing any more
        if (lengths := self._like.get(key := (traits.queue, limit, age <= 0))) is None:
            lengths = self._like[key] = self._lengths_like(*key)
        if not lengths:
            return limit - age if limit else UNKNOWN
        self.has_drawn = True
        shorter = bisect_right(lengths, age) if age > 0 else 0
        # One that runs already has a further chance: to last longer than any that was seen.
        drawn, beyond = divmod(shorter + chance() * (len(lengths) - shorter + (age > 0)), 1)
        if drawn < len(lengths):
            return lengths[int(drawn)] - age
        if age > _FAR_LONGER * lengths[-1]:
            beyond = common_chance
        longest = max(lengths[-1], age)
        if limit:
            return longest + beyond * (limit - longest) - age
        # A job that has run long will probably go on: one in four lasts twice as long.
        return max(longest, _LEAST_AGE) / float((1 - beyond) ** 0.5) - age

    def _lengths_like(self, queue: int, limit: float, is_new: bool) -> list[float]:
        """In ascending order. Jobs come in bursts of like ones, so a new one is like those just before it."""
        own = sorted(self._scene.queues[queue].past, key=attrgetter("start"))
        lengths = _for_limit(own, limit) or _for_limit(self._of_all_queues, limit)
        return sorted(lengths[-_RECENT:] if is_new else lengths)

    @cached_property
    def _of_all_queues(self) -> list[PastRun]:
        pasts = [queue.past for queue in self._scene.queues if queue.past][:_OF_ALL_QUEUES]
        latest = (run for past in pasts for run in past[-(_OF_ALL_QUEUES // len(pasts)) :])
        return sorted(latest, key=attrgetter("start"))


def _for_limit(past: Sequence[PastRun], limit: float) -> list[float]:
    """Runs with the same limit say most. Others show which part of its limit a run tends to take."""
    same = [max(run.end - run.start, 0) for run in past if run.limit == limit]
    if not limit:
        lengths = same if len(same) >= _FEWEST else [max(run.end - run.start, 0) for run in past]
        return lengths if len(lengths) >= _FEWEST else []
    scaled = [max(run.end - run.start, 0) * limit / run.limit for run in past if run.limit]
    if len(scaled) < _FEWEST_WITH_LIMITS:
        return []
    return [min(length, limit) for length in (same if len(same) >= _FEWEST else scaled)]
