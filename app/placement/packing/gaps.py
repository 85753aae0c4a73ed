"""What a gap on a card will end up holding, if it may wait for pods that fit."""

from collections.abc import Iterable, Mapping

import numpy as np

from app.placement.packing.fleet import Array
from app.placement.packing.kinds import WHOLE, Share

_FINEST = 10  # smaller shares count as this, which bounds the work
_NO_LIMIT = 1e6


def gap_values(chances: Mapping[Share, float], impatience: float) -> tuple[Array, Array]:
    """By the memory that is left, and by the cores. A gap is worth the lesser of the two.

    `impatience` is how much a pod that does not fit counts against a gap, beside one that does.
    """
    if not chances:
        return np.arange(WHOLE + 1.0), np.arange(WHOLE + 1.0)
    by_memory = [(max(s.memory, _FINEST), s.size, p) for s, p in chances.items()]
    by_cores = [(s.cores and max(s.cores, _FINEST), s.size, p) for s, p in chances.items()]
    return _along(by_memory, impatience), _along(by_cores, impatience)


def _along(pods: Iterable[tuple[int, int, float]], impatience: float) -> Array:
    """Each pod takes some of this one dimension, is worth its size, and comes with some chance."""
    chance, worth = np.zeros(WHOLE + 1), np.zeros(WHOLE + 1)
    for taken, size, likelihood in pods:
        chance[taken] += likelihood
        worth[taken] += likelihood * size
    fitting = np.cumsum(chance)
    divisor = np.maximum(fitting - chance[0] + impatience * (1 - fitting), 1 / _NO_LIMIT)
    first = np.cumsum(worth)
    sizes = np.flatnonzero(chance[1:]) + 1

    values = np.zeros(2 * WHOLE + 1)  # the first WHOLE stand for negative gaps
    step = int(sizes[0]) if len(sizes) else WHOLE + 1  # gaps closer than this do not depend on each other
    for start in range(0, WHOLE + 1, step):
        gaps = np.arange(start, min(start + step, WHOLE + 1))
        later = values[WHOLE + gaps[:, None] - sizes] @ chance[sizes]
        values[WHOLE + gaps] = (first[gaps] + later) / divisor[gaps]
    return values[WHOLE:]
