"""Reads what `berth history` writes: a row for each run."""

from collections import Counter

from app.model.documents import BadDocument
from app.simulate.replay.cells import Decimals, read_pods, read_priority
from app.simulate.replay.history import Job
from app.simulate.replay.recorded import Listed, RecordedRun, join_runs
from app.simulate.sheet import Row, Sheet

MARKS = ("job", "outcome")  # the columns that tell it from a plain list of jobs

_REQUIRED = (*MARKS, "submit", "duration", "gpus", "queue")
_OPTIONAL = ("namespace", "name", "pool", "priority", "pods", "cpu", "limit", "start")


def read_berth_csv(sheet: Sheet) -> Listed:
    rows = [_unescaped(row) for row in sheet.rows(_REQUIRED, _OPTIONAL, names="job")]
    # With commas between the cells it is as Berth wrote it, and 1.333 is no thousand.
    decimals = Decimals(rows, "." if sheet.header(_REQUIRED).delimiter == "," else "")
    runs, left_out = [], Counter[str]()
    for row in rows:
        if not row.cells["queue"]:
            left_out["with no queue"] += 1
        elif row.cells.get("start") == "":
            left_out["with no start"] += 1
        else:
            runs.append(_run(row, decimals))
    return join_runs(runs, left_out)


def _unescaped(row: Row) -> Row:
    """An apostrophe keeps a spreadsheet from taking a name for a formula."""
    return Row(row.where, {column: text.removeprefix("'") for column, text in row.cells.items()})


def _run(row: Row, decimals: Decimals) -> RecordedRun:
    cells = row.cells
    if not cells["job"]:
        raise BadDocument(f"{row.where}: job is empty")
    namespace = cells.get("namespace") or "default"
    job = Job(
        _moment(row, "submit", decimals),
        decimals.seconds(row, "duration"),
        0,
        cells["queue"],
        limit=decimals.limit(row),
        priority=read_priority(row),
        cpu=decimals.cpu(row),
        pool=cells.get("pool", ""),
        pods=read_pods(row),
        namespace=namespace,
        name=f"{namespace}/{cells['name']}" if cells.get("name") else cells["job"],
    )
    start = _moment(row, "start", decimals) if "start" in cells else None
    is_running = cells["outcome"].lower() == "running"
    return RecordedRun(row.where, cells["job"], job, decimals.gpus(row), start, is_running)


def _moment(row: Row, column: str, decimals: Decimals) -> float:
    seconds = decimals.seconds(row, column)
    if "e" in (text := row.cells[column]).lower():
        raise BadDocument(f"{row.where}: {column} is {text}, as a spreadsheet rounds it; save all its digits")
    return seconds
