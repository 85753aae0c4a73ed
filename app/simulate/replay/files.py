"""The replay's CSV files: jobs and queues to read, and the log to write."""

import csv
import re
from collections.abc import Container, Iterable
from pathlib import Path

from app.model.documents import BadDocument
from app.simulate.replay.history import History, Job, Run
from app.simulate.sheet import Row, read_rows

_MOST_GPUS = 65_535  # a Queue's greatest weight
_MOST_SECONDS = 10**10
_TIMES = ("submit", "duration")
_DECIMAL = re.compile(r"\+?[0-9]{1,20}(?:([.,])[0-9]{1,20})?(?:[eE][+-]?[0-9]{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"\+?[1-9][0-9]{0,2}[.,][0-9]{3}")


def read_history(jobs: Path, queues: Path) -> History:
    rows = list(read_rows(jobs, (*_TIMES, "gpus", "queue"), names="queue"))
    if not rows:
        raise BadDocument(f"{jobs} lists no job")
    teams = _read_teams(queues, {row.cells["queue"] for row in rows})
    history = History([], teams)
    marks, capacity = {column: _decimal_marks(rows, column) for column in (*_TIMES, "limit")}, history.gpus
    for row in rows:
        submit, duration = (_seconds(row, column, marks[column]) for column in _TIMES)
        gpus, team = _gpus(row), _team(row)
        if team not in teams:
            raise BadDocument(f"{row.where}: the queue {team[:80]!r} is not in {queues}")
        if gpus > capacity:
            raise BadDocument(
                f"{row.where}: a job of {gpus} GPUs could never fit; all queues together have {capacity}"
            )
        limit = _seconds(row, "limit", marks["limit"]) if row.cells.get("limit") else 0
        history.jobs.append(Job(submit, duration, gpus, team, limit))
    return history


def write_log(runs: Iterable[Run], file: Path) -> None:
    with file.open("w", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(Run._fields)
        for run in runs:
            times = (f"{time:.6f}".rstrip("0").rstrip(".") for time in (run.start, run.end))
            writer.writerow((run.job, *times, " ".join(f"{node}:{gpus}" for node, gpus in run.nodes)))


def _read_teams(file: Path, with_jobs: Container[str]) -> dict[str, int]:
    teams: dict[str, int] = {}
    for row in read_rows(file, ("queue", "gpus"), names="queue"):
        if row.cells["queue"] not in with_jobs:
            if row.cells["queue"].startswith("#"):  # a comment after all
                continue
            row.refuse_totals(row.cells["queue"])
        if (team := _team(row)) in teams:
            raise BadDocument(f"{row.where}: the queue {team[:80]!r} is listed twice")
        teams[team] = _gpus(row)
    if not teams:
        raise BadDocument(f"{file} lists no queue")
    return teams


def _team(row: Row) -> str:
    if not row.cells["queue"]:
        raise BadDocument(f"{row.where}: queue is empty")
    return row.cells["queue"]


def _gpus(row: Row) -> int:
    if not (gpus := row.number("gpus", _MOST_GPUS)):
        raise BadDocument(f"{row.where}: gpus is 0, but must be at least 1")
    return gpus


def _decimal_marks(rows: Iterable[Row], column: str) -> set[str]:
    """Those that some cell uses beyond doubt: 0.5 shows that 1.234 in its column is no thousand."""
    cells = (row.cells.get(column, "") for row in rows)
    plain = (_DECIMAL.fullmatch(text) for text in cells if not _MAYBE_THOUSANDS.fullmatch(text))
    return {match[1] for match in plain if match and match[1]}


def _seconds(row: Row, column: str, marks: Container[str]) -> float:
    text = row.cells[column]
    match = _DECIMAL.fullmatch(text)
    if not match or (_MAYBE_THOUSANDS.fullmatch(text) and match[1] not in marks):
        raise BadDocument(
            f"{row.where}: {column} is {text[:40]!r}; write seconds, 0 or more, with no thousands separator"
        )
    if (seconds := float(text.replace(",", "."))) > _MOST_SECONDS:
        raise BadDocument(f"{row.where}: {column} is {text}, which is over 300 years; write seconds")
    return seconds
