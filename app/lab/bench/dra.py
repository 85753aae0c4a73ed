"""Dynamic Resource Allocation on a real control plane: pods per second, and the cost of a new selector."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from app.lab.bench.bursts import pods_per_second
from app.lab.bench.large_cluster import Caller
from app.lab.bench.results import Result, interleaved
from app.lab.bench.throughput import STOCK, ratio
from app.lab.berth import Berth
from app.lab.dra_audit import overfilled
from app.lab.dra_cluster import clear_dra, serves_dra
from app.lab.dra_objects import (
    NVIDIA,
    RESOURCE_CLAIM,
    SLICE,
    a_request,
    a_resource_claim,
    attribute,
    dra_pod,
    driver_classes,
    nvidia_slice,
    results_of,
)
from app.lab.errors import LabError
from app.lab.lab import Lab
from app.lab.objects import Json, a_node, a_pod, card_uuid
from app.lab.waiting import wait_until

_CARDS = 8
_LONGEST_MS = 250


def throughput(folder: Path, rounds: int, nodes: int = 200, pods: int = 1000) -> Iterator[Result]:
    with Lab(folder, kubelets=False) as lab:
        names = _add_nodes(lab, nodes)
        runs = {name: partial(_burst, lab, names, pods, stock) for name, stock in STOCK.items()}
        runs["berth"] = partial(_burst, lab, names, pods, None)
        best = {name: max(rates) for name, rates in interleaved(runs, rounds).items()}
    for baseline in STOCK:
        yield ratio(f"DRA pods/s on {nodes} nodes / {baseline}", best["berth"], best[baseline], 0.8)


def _burst(lab: Lab, nodes: list[str], count: int, profile: Json | None) -> float:
    """The ResourceClaims are made first, so that the controller's speed is no part of the rate."""
    cluster, names = lab.cluster, [f"pod-{number}" for number in range(count)]
    slices = [nvidia_slice(node, _CARDS) for node in nodes]
    cluster.create_all([*driver_classes(), *slices, *map(a_resource_claim, names)])
    rate = pods_per_second(lab, [dra_pod(name, resource_claims=[name]) for name in names], profile=profile)
    written = cluster.items(RESOURCE_CLAIM)
    if not all(map(results_of, written)) or (not profile and any(overfilled(cluster.items(SLICE), written))):
        raise LabError("the pods were bound, but not each with a device of its own")
    clear_dra(cluster)
    return rate


def selectors(folder: Path, rounds: int, nodes: int = 5000) -> Iterator[Result]:
    with Lab(folder, kubelets=False) as lab:
        names = _add_nodes(lab, nodes)
        lab.cluster.create_all([*driver_classes(), *(nvidia_slice(name, _CARDS) for name in names)])
        berth = lab.start_berth()
        # Each round has its own texts. The very first also pays for loading the CEL library.
        seen: dict[str, list[tuple[float, float]]] = {"memory": [], "uuid": []}
        for at in range(rounds):
            by_memory = f"device.capacity['{NVIDIA}'].memory.isGreaterThan(quantity('{at + 1}Mi'))"
            by_uuid = f"{attribute('uuid')}.lowerAscii() == '{card_uuid(names[-1 - at], 0).lower()}'"
            seen["memory"].append(_judge(lab, berth, f"memory-{at}", by_memory, names))
            seen["uuid"].append(_judge(lab, berth, f"uuid-{at}", by_uuid, [names[-1 - at]]))
    for name, costs in seen.items():
        stall, seconds = min(costs)
        label = f"longest stall in ms, new {name} selector, {nodes * _CARDS:,} devices"
        figures = f"judged in {seconds:.2f} s; {costs[0][0]:.0f} ms in the first round"
        yield Result(label, stall, figures, at_most=_LONGEST_MS)


def _judge(lab: Lab, berth: Berth, name: str, selector: str, fitting: list[str]) -> tuple[float, float]:
    """The slowest answer about another pod, in ms, and the seconds until filter passed the right nodes."""

    def ask() -> float:
        started = time.monotonic()
        lab.cluster.create(a_resource_claim(name, a_request("gpu", selector)))
        pod = lab.cluster.create(dra_pod(name, resource_claims=[name]))

        def is_judged() -> bool:
            return sorted(berth.filter(pod, dry_run=True).get("NodeNames") or ()) == fitting

        wait_until(is_judged, f"filter to pass the nodes that match {selector}", timeout=120)
        return time.monotonic() - started

    caller, other = Caller(berth.port), {"Pod": a_pod("other"), "NodeNames": fitting[:1]}
    caller.timed("/filter?dryRun=true", other)
    stalls = []
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        while not asking.done():
            stalls.append(caller.timed("/filter?dryRun=true", other)[1])
    lab.cluster.delete("Pod", name)
    return max(stalls), asking.result()


def _add_nodes(lab: Lab, count: int) -> list[str]:
    if not serves_dra(lab.cluster):
        raise LabError("this benchmark needs Kubernetes 1.34 or newer")
    names = [f"node-{number:04}" for number in range(count)]
    lab.cluster.create_all(map(a_node, names))
    return names
