"""The policy to compare with: the oldest job that fits starts. Nothing is reserved, and nobody evicted."""

import heapq
from collections import deque
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from app.simulate.replay.history import Job, Machine

_Places = list[tuple[int, int]]  # nodes, with the GPUs taken on each


class _Line(NamedTuple):
    """Jobs that ask for the same, so that only the first can be next."""

    jobs: deque[tuple[float, int]]
    nodes: list[int]  # those that they may use


def first_fit(jobs: Sequence[Job], machines: Sequence[Machine]) -> list[float | None]:
    """Each job's delay, or None if it never starts. The model counts GPUs, and no CPU."""
    free = [machine.gpus for machine in machines]
    delays: list[float | None] = [None] * len(jobs)
    coming = deque(sorted((job.submit, number) for number, job in enumerate(jobs)))
    lines: dict[object, _Line] = {}
    running: list[tuple[float, _Places]] = []
    while coming or running:
        now = min(coming[0][0] if coming else inf, running[0][0] if running else inf)
        while running and running[0][0] <= now:
            for node, taken in heapq.heappop(running)[1]:
                free[node] += taken
        while coming and coming[0][0] <= now:
            job = jobs[coming[0][1]]
            if (ask := (job.gpus, job.split, job.resource, job.pool)) not in lines:
                lines[ask] = _Line(deque(), [at for at, each in enumerate(machines) if each.suits(job)])
            lines[ask].jobs.append(coming.popleft())
        hopeful = [line for line in lines.values() if line.jobs]
        while hopeful:
            line = min(hopeful, key=lambda line: line.jobs[0])
            job = jobs[line.jobs[0][1]]
            if places := _take(free, line.nodes, job.sizes):
                delays[line.jobs.popleft()[1]] = now - job.submit
                heapq.heappush(running, (now + job.duration, places))
            if not (places and line.jobs):
                hopeful = [other for other in hopeful if other is not line]
    return delays


def _take(free: list[int], nodes: Sequence[int], sizes: Sequence[int]) -> _Places:
    """Each pod goes to the fullest node that has room for it. Empty if some pod has none."""
    left, places = free.copy(), []
    for size in sizes:
        fitting = [node for node in nodes if left[node] >= size]
        if not fitting:
            return []
        node = min(fitting, key=left.__getitem__)
        left[node] -= size
        places.append((node, size))
    free[:] = left
    return places
