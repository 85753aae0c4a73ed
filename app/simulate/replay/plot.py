"""Each team's mean delay, as bars."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from app.simulate.replay.summary import Delays

_POLICIES = {
    "berth": ("Berth", "#1f6fb2"),
    "alone": ("alone", "#b8b8b8"),
    "first_fit": ("first fit", "#e8a33d"),
    "actual": ("actual", "#4d9a5b"),
}
_ROW = 0.81  # the height of one row's bars together
_LONGEST_LABEL = 40


def plot(rows: Sequence[tuple[str, Delays]], file: Path) -> None:
    figure = Figure(figsize=(8, min(1.2 + 0.5 * len(rows), 200)), layout="constrained")
    axes = figure.subplots()
    shown = [name for name in _POLICIES if any(getattr(delays, name) is not None for _, delays in rows)]
    for offset, policy in enumerate(shown):
        (label, colour), height = _POLICIES[policy], _ROW / len(shown)
        means = [getattr(delays, policy) for _, delays in rows]
        places = [at + (offset + 0.5) * height - _ROW / 2 for at in range(len(rows))]
        bars = axes.barh(places, [mean or 0 for mean in means], height, label=label, color=colour)
        axes.bar_label(
            bars, ["-" if mean is None else f"{mean:,.1f}" for mean in means], padding=2, fontsize=7
        )
    names = [name if len(name) <= _LONGEST_LABEL else f"{name[:19]}…{name[-20:]}" for name, _ in rows]
    axes.set_yticks(range(len(rows)), names, parse_math=False)  # a name may hold dollar signs
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="mean delay in minutes, on a log scale", ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlim(0, max(2 * axes.get_xlim()[1], 10))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(shown), frameon=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, dpi=110, metadata={"Software": None} if file.suffix == ".png" else None)
