"""The policy to compare with: the oldest job that fits starts. Nothing is reserved, and nobody evicted."""

import heapq
from collections import defaultdict, deque
from collections.abc import Sequence
from math import inf

from app.simulate.replay.history import Job, in_eights

_Places = list[tuple[int, int]]  # nodes, with the GPUs taken on each


def first_fit(jobs: Sequence[Job], gpus: int) -> list[float]:
    """Each job's delay on a cluster of that size, which must hold the largest."""
    free, delays = in_eights(gpus), [0.0] * len(jobs)
    coming = deque(sorted((job.submit, number) for number, job in enumerate(jobs)))
    lines: dict[int, deque[tuple[float, int]]] = defaultdict(deque)  # by size: only the first can be next
    running: list[tuple[float, _Places]] = []
    while coming or running:
        now = min(coming[0][0] if coming else inf, running[0][0] if running else inf)
        while running and running[0][0] <= now:
            for node, taken in heapq.heappop(running)[1]:
                free[node] += taken
        while coming and coming[0][0] <= now:
            lines[jobs[coming[0][1]].gpus].append(coming.popleft())
        hopeful = [line for line in lines.values() if line]
        while hopeful:
            line = min(hopeful, key=lambda line: line[0])
            job = jobs[line[0][1]]
            if places := _take(free, job.gpus):
                delays[line.popleft()[1]] = now - job.submit
                heapq.heappush(running, (now + job.duration, places))
            if not (places and line):
                hopeful.remove(line)
    return delays


def _take(free: list[int], gpus: int) -> _Places:
    """Each pod goes to the fullest node that has room for it. Empty if some pod has none."""
    left, places = free.copy(), []
    for size in in_eights(gpus):
        fitting = [room for room in left if room >= size]
        if not fitting:
            return []
        node = left.index(min(fitting))
        left[node] -= size
        places.append((node, size))
    free[:] = left
    return places
