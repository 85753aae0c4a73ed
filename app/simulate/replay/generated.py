"""A made-up day of five teams, for when no history is at hand."""

import random
from math import log

from app.simulate.replay.history import History, Job

_HOUR = 3600
_SPAN = 24 * _HOUR
_LOAD = 0.8
# Each team's GPUs, and how often its jobs have each size.
_TEAMS = {
    "language": (48, {1: 16, 4: 4, 8: 5, 16: 1}),
    "vision": (32, {1: 24, 2: 4, 4: 3, 8: 2, 12: 1}),
    "speech": (16, {1: 24, 2: 4, 4: 2, 8: 1}),
    "ranking": (16, {1: 15, 2: 3, 4: 1}),
    "students": (8, {1: 9, 2: 1}),
}


def generated_history() -> History:
    """Jobs come in bursts. Half end within 20 minutes, and a few run for hours."""
    rng, jobs = random.Random(0), []
    for team, (gpus, sizes) in _TEAMS.items():
        work = _LOAD * gpus * _SPAN
        while work > 0:
            submit = rng.randrange(_SPAN)
            for size in rng.choices(list(sizes), list(sizes.values()), k=rng.randint(1, 20)):
                submit += rng.randrange(120)
                duration = min(round(rng.lognormvariate(log(1200), 2.4)) + 10, 8 * _HOUR)
                jobs.append(Job(submit, duration, size, team))
                work -= size * duration
    return History(sorted(jobs), {team: gpus for team, (gpus, _) in _TEAMS.items()})
