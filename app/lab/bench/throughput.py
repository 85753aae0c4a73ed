"""Pods per second through a real kube-scheduler."""

import random
from collections.abc import Iterator
from pathlib import Path

from app.lab.bench.bursts import pods_per_second
from app.lab.bench.results import Result, interleaved
from app.lab.lab import Lab
from app.lab.objects import GPU, Json, a_pod, vgpu_node, vgpu_pod, whole_node
from app.lab.scheduler import DEFAULT_SCHEDULER
from app.lab.scheduler_profile import scheduler_profile


def mixed_pods(count: int) -> list[Json]:
    rng = random.Random(0)
    sizes = [(rng.choice((1, 1, 1, 2, 4)), rng.choice((2, 4, 6))) for _ in range(count)]
    return [
        a_pod(f"pod-{number}", {GPU: cards, "cpu": cards * cores, "memory": f"{cards * cores * 4}Gi"})
        for number, (cards, cores) in enumerate(sizes)
    ]


def against_no_extender(folder: Path, rounds: int) -> Iterator[Result]:
    stock = DEFAULT_SCHEDULER | {"percentageOfNodesToScore": 100, "profiles": [{"schedulerName": "berth"}]}
    tuned: Json = scheduler_profile("") | {"extenders": []}
    pods = mixed_pods(1000)
    with Lab(folder, kubelets=False) as lab:
        lab.cluster.create_all(whole_node(f"node-{number:04}") for number in range(1000))
        runs = {
            "stock": lambda: pods_per_second(lab, pods, profile=stock),
            "berth": lambda: pods_per_second(lab, pods),
            "tuned": lambda: pods_per_second(lab, pods, profile=tuned),
            "shortlist": lambda: pods_per_second(lab, pods, "--shortlist=1"),
        }
        best = {name: max(rates) for name, rates in interleaved(runs, rounds).items()}
    for name, label, target in (("berth", "pods/s", 0.6), ("shortlist", "pods/s, --shortlist 1", 0.85)):
        for baseline, what in (("stock", "no extender"), ("tuned", "Berth's profile with no extender")):
            figures = f"{best[name]:.0f} / {best[baseline]:.0f} pods/s"
            floor = target if baseline == "stock" else None
            yield Result(f"{label} / {what}", best[name] / best[baseline], figures, at_least=floor)


def slow_plugin(folder: Path, rounds: int) -> Iterator[Result]:
    pods = [vgpu_pod(f"pod-{number}", memory=2000 * (1 + number % 4)) for number in range(400)]
    with Lab(folder) as lab:
        lab.cluster.create_all(vgpu_node(f"node-{number:03}", cards=8) for number in range(200))

        def burst(delay: float) -> float:
            lab.kubelets.plugin_delay = delay
            return pods_per_second(lab, pods)

        seen = interleaved({"slow": lambda: burst(0.5), "instant": lambda: burst(0)}, rounds)
    slow, instant = max(seen["slow"]), max(seen["instant"])
    yield Result("pods/s, 500 ms plugin / instant", slow / instant, f"{slow:.0f} / {instant:.0f} pods/s", 0.4)
