"""The protocol of the FGD paper: pods arrive one by one, and one that fits nowhere is dropped."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from app.devices.cards import Allocation, Grant
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.model.strategy import Strategy
from app.planner.scheduler import Scheduler, Settings
from app.simulate.baselines import BestFit, Fgd
from app.simulate.manifests import node_manifest, pod_manifest
from app.simulate.trace import Trace, TracePod

_BASELINES = {"best-fit": BestFit, "fgd": Fgd}

# With departures, in multiples of the arrivals that first fill the cluster: about 20,000 to 32,000 on openb.
_SETTLED, _END = 2.4, 3.85


class Outcome(NamedTuple):
    allocation: dict[int, float]  # percent of GPU capacity, by the percent that has been asked for
    multi_gpu: float | None  # percent placed of what multi-GPU pods asked for, up to a load of 100%
    first_refusal: float | None  # the load at which a GPU pod first found no place


class Replay:
    """One cluster, filling up."""

    def __init__(self, trace: Trace, policy: str) -> None:
        strategy = Strategy.FILL if policy in _BASELINES else Strategy(policy)
        self._scheduler = Scheduler(Settings(node_policy=strategy, card_policy=strategy))
        self._ledger, self._reader = self._scheduler.ledger, Reader()
        names = [f"node-{number:06}" for number in range(len(trace.nodes))]
        for name, node in zip(names, trace.nodes, strict=True):
            self._ledger.put_node(self._reader.offer(node_manifest(name, node)))
        self._baseline = _BASELINES[policy](trace, self._ledger, names) if policy in _BASELINES else None
        self._templates: dict[TracePod, Task] = {}

    def offer(self, uid: str, pod: TracePod) -> bool:
        if pod not in self._templates:
            self._templates[pod] = self._reader.strict_task(pod_manifest("pod", pod))
        template = self._templates[pod]
        task = replace(template, pod=replace(template.pod, uid=uid))
        self._ledger.put_pod(task)
        claim = self._by_baseline(task, pod) if self._baseline else self._scheduler.best_place(task)
        if claim:
            self._ledger.put_pod(claim)
        else:
            self._ledger.drop_pod(uid)
        return claim is not None

    def remove(self, uid: str) -> None:
        self._ledger.drop_pod(uid)

    def _by_baseline(self, task: Task, pod: TracePod) -> Task | None:
        if not (choice := self._baseline and self._baseline.choose(pod)):
            return None
        name, positions = choice
        inventory = self._ledger.nodes[name].empty.offer.inventory
        if not (inventory and positions):
            return task.on(name, None)
        grants = tuple(Grant(inventory.cards[at].id, pod.share) for at in positions)
        return task.on(name, Allocation(inventory.dialect, grants))


def arrivals(trace: Trace, seed: int, load: int) -> Trace:
    """The nodes and pods shuffled, with pods drawn again or dropped until they ask for `load` percent."""
    rng = random.Random(seed)
    nodes, pods = rng.sample(trace.nodes, len(trace.nodes)), rng.sample(trace.pods, len(trace.pods))
    spare = trace.capacity * load / 100 - sum(pod.demand for pod in pods)
    if spare < 0:
        while spare < 0:
            spare += pods.pop().demand
    else:
        while (pod := rng.choice(trace.pods)).share <= spare:
            pods.append(pod)
            spare -= pod.demand
    return Trace(nodes, pods)


def fill(trace: Trace, policy: str, seed: int, load: int, report: Callable[[float], None]) -> Outcome:
    """`report` is told how far along the run is, from 0 to 1."""
    nodes, pods = arrivals(trace, seed, load)
    replay, capacity = Replay(Trace(nodes, trace.pods), policy), trace.capacity
    steps: dict[int, list[float]] = defaultdict(list)
    asked = allocated = 0
    multi_gpu, first_refusal = _MultiGpu(), None
    for number, pod in enumerate(pods):
        placed = replay.offer(str(number), pod)
        asked += pod.demand
        allocated += pod.demand * placed
        steps[round(100 * asked / capacity)].append(100 * allocated / capacity)
        if asked <= capacity:
            multi_gpu.count(pod, placed)
        if pod.cards and not placed and first_refusal is None:
            first_refusal = 100 * asked / capacity
        report(number / len(pods))
    curve = {0: 0.0}
    for percent in range(1, load + 1):  # in a small cluster, one pod can jump several points
        before = max((p for p in steps if p < percent), default=None)
        curve[percent] = fmean(steps.get(percent) or ([0] if before is None else steps[before][-1:]))
    return Outcome(curve, multi_gpu.percent, first_refusal)


def churn(trace: Trace, policy: str, seed: int, load: int, report: Callable[[float], None]) -> Outcome:
    """Demand is held at `load` percent by removing earlier pods at random, placed or not."""
    nodes, pods = arrivals(trace, seed, load)
    replay, capacity = Replay(Trace(nodes, trace.pods), policy), trace.capacity
    rng, filling = random.Random(f"departures {seed}"), max(len(pods), 1)
    present: list[tuple[str, int, bool]] = []
    asked = allocated = 0
    samples, multi_gpu = [], _MultiGpu()
    for number in range(round(filling * _END)):
        pod = pods[number] if number < len(pods) else rng.choice(trace.pods)
        while present and asked + pod.demand > capacity * load / 100:
            uid, demand, was_placed = present.pop(rng.randrange(len(present)))
            replay.remove(uid)
            asked, allocated = asked - demand, allocated - demand * was_placed
        placed = replay.offer(str(number), pod)
        present.append((str(number), pod.demand, placed))
        asked, allocated = asked + pod.demand, allocated + pod.demand * placed
        if number >= filling * _SETTLED:
            samples.append(100 * allocated / capacity)
            multi_gpu.count(pod, placed)
        report(number / (filling * _END))
    return Outcome({load: fmean(samples)}, multi_gpu.percent, None)


class _MultiGpu:
    def __init__(self) -> None:
        self._asked = self._placed = 0

    def count(self, pod: TracePod, placed: bool) -> None:
        if pod.cards > 1:
            self._asked += pod.demand
            self._placed += pod.demand * placed

    @property
    def percent(self) -> float | None:
        return 100 * self._placed / self._asked if self._asked else None
