"""`berth simulate --jobs`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text

from app.cli.options import fail, note, printable
from app.model.duration import read_duration

if TYPE_CHECKING:
    from app.simulate.replay.history import History
    from app.simulate.replay.summary import Delays, Summary
    from app.simulate.replay.timeline import Options

_GENERATED = "generated"


def read_options(
    yield_after: str | None,
    min_runtime: str | None,
    reserve_after: str | None,
    evictions: bool,
    shortest_first: bool,
) -> "Options":
    from app.simulate.replay.timeline import Options

    for flag, text in (("--yield-after", yield_after), ("--min-runtime", min_runtime)):
        if text is not None:
            _duration(flag, text)
            if not evictions:
                fail(f"{flag} has no effect with --no-evictions", 2)
    options = Options(yield_after, min_runtime, None, evictions, shortest_first or None)
    if reserve_after is None:
        return options
    unit = "s" if reserve_after.lstrip("+-").replace(".", "", 1).isdecimal() else ""
    return options._replace(reserve_after=_duration("--reserve-after", reserve_after + unit))


def run(
    jobs: str, queues: Path | None, options: "Options", log: Path | None, plot: Path | None, as_json: bool
) -> None:
    from app.simulate.replay.cluster import ReplayError
    from app.simulate.replay.files import write_log
    from app.simulate.replay.summary import summarize
    from app.simulate.replay.timeline import replay

    history = _read(jobs, queues)
    if log:
        _check_log(log, [Path(jobs), queues] if queues else [], plot)
    try:
        with _progress(history) as report:
            result = replay(history, options, report)
    except ReplayError as error:
        fail(f"the replay has no result: {error}")
    summary = summarize(history, result)
    if as_json:
        print(json.dumps(asdict(summary)))
    else:
        _print(summary)
    if log:
        with _writing(log):
            write_log(result.runs, log)
    if plot:
        from app.simulate.replay.plot import plot as draw

        teams = [(printable(t.queue) + " (worse off)" * t.worse_off, t) for t in summary.teams if t.jobs]
        with _writing(plot):
            draw([*teams, *_totals(summary)], plot)


def _duration(flag: str, text: str) -> float:
    try:
        return read_duration(text)
    except ValueError as error:
        fail(f"{flag}: {error}", 2)


def _read(jobs: str, queues: Path | None) -> "History":
    from app.model.documents import BadDocument
    from app.simulate.replay.files import read_history
    from app.simulate.replay.generated import generated_history

    if jobs == _GENERATED:
        if queues:
            fail(f"--jobs {_GENERATED} has its own queues; leave out --queues", 2)
        return generated_history()
    if not queues:
        fail(f"--jobs needs --queues, unless it is `{_GENERATED}`", 2)
    try:
        return read_history(Path(jobs), queues)
    except BadDocument as error:
        fail(error)


def _check_log(file: Path, inputs: list[Path], plot: Path | None) -> None:
    """Before the replay, which may take minutes."""
    with _writing(file):
        if not file.parent.is_dir():
            fail(f"--log {file}: there is no folder {file.parent}", 2)
        if file.is_dir():
            fail(f"--log {file}: that is a folder", 2)
        if file.exists() and any(map(file.samefile, inputs)):
            fail(f"--log {file} would overwrite what is being replayed", 2)
        if file == plot:
            fail("--log and --plot name the same file", 2)


@contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}")


@contextmanager
def _progress(history: "History") -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    console, total, shown_at = Console(stderr=True), len(history.jobs), monotonic()
    title, is_live = f"replaying {total:,} jobs on {history.gpus:,} GPUs", console.is_interactive
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not is_live
    ) as progress:
        bar = progress.add_task(title, total=total)
        if not is_live:
            note(title)

        def report(ended: int) -> None:
            nonlocal shown_at
            if monotonic() - shown_at >= (0.2 if is_live else 10):
                shown_at = monotonic()
                progress.update(bar, completed=ended, refresh=True)
                if not is_live:
                    note(f"{ended:,} of {total:,} jobs have ended")

        yield report


def _totals(summary: "Summary") -> list[tuple[str, "Delays"]]:
    return [("all jobs", summary.all_jobs), ("8 GPUs or more", summary.large_jobs)]


def _print(summary: "Summary") -> None:
    def cells(delays: "Delays") -> list[str]:
        means = (delays.berth, delays.alone, delays.first_fit)
        return [f"{delays.jobs:,}", *("-" if mean is None else f"{mean:,.1f}" for mean in means)]

    numbers = (
        Column(name, justify="right", no_wrap=True)
        for name in ("GPUs", "jobs", "Berth", "alone", "first fit")
    )
    table = Table(Column("team", overflow="fold"), *numbers, Column(no_wrap=True), box=None, pad_edge=False)
    for team in summary.teams:
        mark = Text("worse off" * team.worse_off, "red")
        table.add_row(Text(printable(team.queue)), f"{team.gpus:,}", *cells(team), mark)
    table.add_row()
    for name, delays in _totals(summary):
        table.add_row(name, "", *cells(delays), style="bold")
    print("Mean delay in minutes")
    Console(highlight=False).print(table)
    print(f"\nteams worse off than alone: {summary.teams_worse_off}")
    print(f"evictions: {summary.evictions:,}")
    print(f"lost work: {summary.lost_percent:.2f}%, and {summary.restart_percent:.2f}% for restarts")
    print(f"CPU seconds: {summary.cpu_seconds:.1f}")
    if summary.all_jobs.alone is None:
        print("A team has no figure for alone if one of its jobs is larger than its own cluster.")
