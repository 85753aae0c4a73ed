"""Several policies and seeds, side by side."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing import Array as SharedArray
from multiprocessing import Pool
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from app.simulate.simulator import Outcome, churn, fill
from app.simulate.trace import Trace

_progress: Any = None  # shared with the parent: how far each run is


class Run(NamedTuple):
    trace: Trace
    policy: str
    seed: int
    load: int
    departures: bool


def compare(runs: Sequence[Run], show_progress: Callable[[float], None]) -> dict[str, Outcome]:
    """Each policy's mean over its runs, which use every core."""
    progress = SharedArray("d", len(runs), lock=False)
    with Pool(min(len(runs), os.cpu_count() or 1), _share, (progress,)) as pool:
        outcomes = pool.starmap_async(_run, enumerate(runs), chunksize=1)
        while not outcomes.ready():
            outcomes.wait(0.2)
            show_progress(fmean(progress))
        by_run = list(zip(runs, outcomes.get(), strict=True))
    policies = dict.fromkeys(run.policy for run in runs)
    return {name: _mean([outcome for run, outcome in by_run if run.policy == name]) for name in policies}


def plot(outcomes: Mapping[str, Outcome], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, outcome in outcomes.items():
        start = max(outcome.allocation) * 0.6  # until then the policies are alike
        loads = [load for load in outcome.allocation if load >= start]
        label = f"{name} ({outcome.allocation[loads[-1]]:.2f}%)"
        axes.plot(loads, [outcome.allocation[load] for load in loads], "-o", markevery=[-1], label=label)
    axes.set(xlabel="GPU asked for, % of capacity", ylabel="GPU allocated, % of capacity")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(file, dpi=110, metadata={"Software": None} if file.suffix == ".png" else None)


def _share(progress: Any) -> None:
    global _progress
    _progress = progress


def _run(number: int, run: Run) -> Outcome:
    def report(part: float) -> None:
        _progress[number] = part

    return (churn if run.departures else fill)(run.trace, run.policy, run.seed, run.load, report)


def _mean(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        {load: fmean(o.allocation[load] for o in outcomes) for load in outcomes[0].allocation},
        _mean_of_known(o.multi_gpu for o in outcomes),
        _mean_of_known(o.first_refusal for o in outcomes),
    )


def _mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
