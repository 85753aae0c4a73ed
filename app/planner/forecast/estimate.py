"""Plays several futures of a scene, and makes one forecast of them for each waiting workload."""

from collections.abc import Sequence
from enum import Enum
from functools import partial
from math import inf, sqrt
from random import Random
from typing import NamedTuple

from app.planner.forecast.batches import in_batches
from app.planner.forecast.floor import Floor
from app.planner.forecast.lengths import UNKNOWN, Lengths
from app.planner.forecast.line import Line
from app.planner.forecast.play import Play
from app.planner.forecast.scene import Scene
from app.planner.search.pauses import Search

SLACK = 120  # seconds, for victims to leave and for a bind

# Each future shifts the same chances by another of these, so that a few futures cover them evenly.
_SHIFTS = [ninths / 9 for ninths in (0, 3, 6, 1, 4, 7, 2, 5, 8)]
_FEWEST_FUTURES = 3
_ENOUGH_STEPS, _MOST_STEPS = 2000, 220_000  # over all futures; the work is counted, so that it repeats

# The expected wait is the median of the futures. The pace of the queue's line may at most halve or double
# it, and it then grows for jobs that will arrive later. The latest time is a multiple of that, and at least
# a multiple of the slowest future. If all futures agree, as with limits alone, the wait is taken as it is.
# The factors were chosen on replays, and docs/benchmarks.md has the figures.
_FOR_ARRIVALS = 1.4
_MOST_BY_PACE = 2
_LATEST_OVER_EXPECTED, _LATEST_OVER_SLOWEST, _LATEST_OVER_CERTAIN = 2.5, 1.5, 1.5


class Wait(NamedTuple):
    expected: float
    latest: float


class Doubt(Enum):
    NEVER = "it needs room or quota that services or other schedulers' pods have, and those do not end"
    NO_PAST = "the jobs before it have no time limit left to go by, and too few jobs have ended yet"
    TOO_FAR = "too many jobs must end before its turn"
    TOO_VARIED = "the waiting pods choose nodes in too many different ways to follow them all"


class Estimate(NamedTuple):
    waits: list[Wait | Doubt]  # by waiter
    steps: int


def estimate(scene: Scene, only: int | None = None) -> Search[Estimate]:
    """With `only`, the answer is right for that waiter alone."""
    yield from (line := Line(scene)).index()
    yield from (floor := Floor(scene, line)).fill()
    lengths, futures, steps, hopeless = Lengths(scene), list[list[float]](), 0, 0
    wanted = line.everyone if only is None else line.entries_of(only)
    while len(futures) < len(_SHIFTS):
        shift = _SHIFTS[len(futures)]
        chance, common_chance = partial(_shifted, Random(0), shift), (0.5 + shift) % 1
        play = Play(floor, line, partial(lengths.remaining, chance, common_chance), left_out=hopeless)
        yield from play.run(wanted, _MOST_STEPS)
        steps += play.steps
        is_spent = steps + play.steps > _MOST_STEPS
        # The planner reserves nothing for a workload that cannot start, so the model begins again without.
        if play.has_reserved_in_vain and not (futures or hopeless or is_spent) and (hopeless := play.waiting):
            continue
        futures.append(play.starts)
        has_enough = steps > _ENOUGH_STEPS and len(futures) % _FEWEST_FUTURES == 0
        if is_spent or has_enough or not lengths.has_drawn:
            break
    unstarted = Doubt.TOO_FAR if play.steps >= _MOST_STEPS else Doubt.NEVER
    return Estimate((yield from _waits(scene, futures, unstarted, lengths.has_drawn)), steps)


def _shifted(random: Random, shift: float) -> float:
    return (random.random() + shift) % 1


def _waits(
    scene: Scene, futures: Sequence[Sequence[float]], unstarted: Doubt, has_drawn: bool
) -> Search[list[Wait | Doubt]]:
    waits: list[Wait | Doubt] = [unstarted] * len(scene.waiters)
    longest: dict[int, float] = {}  # by queue, the longest that one who starts earlier has waited
    for batch in in_batches(sorted(range(len(waits)), key=futures[0].__getitem__)):
        for number in batch:
            starts = sorted(future[number] for future in futures)
            if UNKNOWN <= starts[-1] < inf:
                waits[number] = Doubt.NO_PAST
            elif starts[-1] < UNKNOWN:
                queue, waited = scene.waiters[number].traits.queue, scene.waited[number]
                is_certain = starts[0] == starts[-1] and (len(starts) > 1 or not has_drawn)
                lead = longest[queue] - waited if queue in longest else None
                waits[number] = certain(starts[0]) if is_certain else _uncertain(starts, lead)
                longest[queue] = max(longest.get(queue, 0), waited)
        yield
    return waits


def certain(wait: float) -> Wait:
    """Only jobs that come later could make it longer."""
    return Wait(wait, _LATEST_OVER_CERTAIN * wait + SLACK)


def _uncertain(starts: Sequence[float], lead: float | None) -> Wait:
    """If the head of its line came `lead` earlier, a line that keeps its pace would take that much longer.

    The model's errors are in all its futures alike, so that is worth as much as a second opinion.
    """
    expected = starts[len(starts) // 2]
    if lead is not None and expected:
        by_pace = min(max(sqrt(max(lead, 0) / expected), 1 / _MOST_BY_PACE), _MOST_BY_PACE)
        expected *= by_pace * _FOR_ARRIVALS
    return Wait(expected, max(_LATEST_OVER_EXPECTED * expected, _LATEST_OVER_SLOWEST * starts[-1]) + SLACK)
