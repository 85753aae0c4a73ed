"""`berth history` and `berth usage`."""

import csv
import json
import re
import sys
import time
from collections.abc import AsyncIterator, Sequence
from enum import StrEnum
from typing import Annotated
from urllib.parse import urlencode

from app.cli.names import check_names
from app.cli.options import fail, namespace_option, note, option
from app.cli.session import run_session
from app.cli.source_flags import Output, SourceFlags, with_source_flags_and_csv
from app.cli.sources import Session, ask
from app.cli.tables import aligned, print_lines
from app.history.periods import read_moment
from app.model.duration import spell_duration
from app.model.scalars import read_time
from app.model.shared import Json
from app.report.words import count, printable, some

_PAGE, _IN_A_TABLE = 2000, 50
_HEADINGS = ("NAMESPACE", "NAME", "QUEUE", "POOL", "PODS", "GPUS", "START", "WAITED", "RAN", "OUTCOME", "WHY")
_COLUMNS = (
    *("job", "namespace", "name", "queue", "pool", "priority", "pods", "gpus", "cpu", "limit"),
    *("submit", "start", "end", "duration", "outcome", "reason", "why", "wait", "owner", "nodes", "id"),
)
# A spreadsheet would take these for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(r"[=+\-@\t\r']|([0-9][0-9.,/:-]*(e[+-]?[0-9]+)?|true|false)\Z", re.IGNORECASE)


class By(StrEnum):
    QUEUE = "queue"
    NAMESPACE = "namespace"
    POOL = "pool"


Since = Annotated[
    str,
    option("--since", "The start: a time in RFC 3339, a date in UTC, or an age such as 30d.", metavar="WHEN"),
]
Until = Annotated[str, option("--until", "The end, written like --since.", metavar="WHEN")]


@with_source_flags_and_csv
def history(
    flags: SourceFlags,
    namespace: Annotated[str, namespace_option()] = "",
    queue: Annotated[str, option("--queue", "Only this queue and those below it.", metavar="NAME")] = "",
    since: Since = "",
    until: Until = "",
    limit: Annotated[
        int | None,
        option("--limit", f"Only the latest runs; 0 is all. A table has {_IN_A_TABLE}.", min=0, metavar="N"),
    ] = None,
) -> None:
    """Show each run of a job: who, where, how much, how long it waited, and why it ended."""
    query = {"namespace": namespace, "queue": queue, **_period(since, until)}
    most = _IN_A_TABLE if limit is None and flags.output is Output.TABLE else limit or 0
    show = {Output.TABLE: _runs_as_a_table, Output.JSON: _runs_as_json, Output.CSV: _runs_as_csv}[
        flags.output
    ]
    run_session(flags, lambda session: show(_pages(session, query, most)))


@with_source_flags_and_csv
def usage(
    flags: SourceFlags,
    by: Annotated[By, option("--by", "What the rows are of.")] = By.QUEUE,
    since: Since = "",
    until: Until = "",
) -> None:
    """Show the device hours of each queue, namespace or pool. A part of a card counts as that fraction."""
    query = urlencode({"by": by.value, **_period(since, until)})
    answer = run_session(flags, lambda session: ask(session.source, f"/api/usage?{query}"))
    rows = [(row[by], row["resource"], row["deviceHours"]) for row in answer["rows"]]
    if flags.output is Output.JSON:
        print(json.dumps(answer, indent=2))
    elif flags.output is Output.CSV:
        _write_csv([(by.value, "resource", "deviceHours"), *rows])
        note("\n".join(_what_is_known(answer)))
    else:
        rows.sort(key=lambda row: -row[2])
        hours = _in_one_column([row[2] for row in rows])
        shown = [(name, resource, cell) for (name, resource, _), cell in zip(rows, hours, strict=True)]
        table = aligned(shown, (by.upper(), "RESOURCE", "DEVICE HOURS")) if rows else ["No device was used."]
        print_lines([*table, "", *_what_is_known(answer)])


def _period(since: str, until: str) -> Json:
    """The server reads them again, by the cluster's clock."""
    for flag, text in (("--since", since), ("--until", until)):
        try:
            read_moment(text or "0", time.time())
        except ValueError as error:
            fail(f"{flag}: {error}", 2)
    return {"since": since, "until": until}


async def _pages(session: Session, query: Json, most: int) -> AsyncIterator[Json]:
    """The oldest run first. All of them come page by page, so that a long history needs little memory."""
    query, latest = query | {"order": "newest" if most else "oldest"}, list[Json]()
    while True:
        size = min(most - len(latest), _PAGE) if most else _PAGE
        page = await ask(session.source, f"/api/history?{urlencode(query | {'limit': size})}")
        if not (page["runs"] or "after" in query):
            await check_names(session.source, query["namespace"], query["queue"])
        if not most:
            yield page
        elif len(latest := latest + page["runs"]) == most or not page["next"]:
            yield page | {"runs": latest[::-1]}
            return
        if not page["next"]:
            return
        query["after"] = page["next"]


async def _runs_as_a_table(pages: AsyncIterator[Json]) -> None:
    rows = []
    async for page in pages:
        rows += [_table_row(run) for run in page["runs"]]
    more = [f"These are the latest {count(len(rows), 'run')}; --limit 0 lists all."] * bool(page["next"])
    print_lines(
        [*(aligned(rows, _HEADINGS) if rows else ["Nothing has run."]), "", *more, *_what_is_known(page)]
    )


def _table_row(run: Json) -> Sequence[object]:
    ran = ("" if run["endIsExact"] else ">") + spell_duration(run["duration"])
    why = "" if run["outcome"] in ("succeeded", "deleted") else run["why"]
    who = (run["namespace"], run["name"], run["queue"], run["pool"], run["pods"], f"{run['gpus']:g}")
    return (*who, run["start"], spell_duration(run["wait"]), ran, run["outcome"], why)


async def _runs_as_json(pages: AsyncIterator[Json]) -> None:
    """One document like the route's, with a line for each run."""
    is_first, separator = True, ""
    async for page in pages:
        if is_first:
            known = {key: value for key, value in page.items() if key not in ("runs", "next")}
            print(json.dumps(known, indent=2).removesuffix("\n}"), '  "runs": [', sep=",\n", end="")
        for run in page["runs"]:
            print(f"{separator}\n    {json.dumps(run)}", end="")
            separator = ","
        is_first = False
    print("\n  ]\n}")


async def _runs_as_csv(pages: AsyncIterator[Json]) -> None:
    heading = [_COLUMNS]
    async for page in pages:
        _write_csv([*heading, *map(_csv_row, page["runs"])])
        heading = []
    note("\n".join(_what_is_known(page)))


def _csv_row(run: Json) -> Sequence[object]:
    times = {key: run[key] and int(read_time(run[key]) or 0) for key in ("submit", "start", "end")}
    cells = run | times | {"nodes": " ".join(run["nodes"])}
    return [cells[column] for column in _COLUMNS]


def _write_csv(rows: Sequence[Sequence[object]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    """Text stays text, in a spreadsheet and in a terminal."""
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").removesuffix(".")
    if isinstance(value, str):
        return "'" * bool(_NOT_TEXT.match(value)) + (value if value.isprintable() else printable(value))
    return value


def _in_one_column(hours: Sequence[float]) -> list[str]:
    """All have as many decimals as the largest needs, and their points line up."""
    largest = max(hours, default=0)
    places = 1 if largest >= 10 else 2 if largest >= 0.1 else 4
    least = 10**-places
    cells = [f"<{least:.{places}f}" if 0 < each < least else f"{each:,.{places}f}" for each in hours]
    width = max(map(len, cells), default=0)
    return [cell.rjust(width) for cell in cells]


def _what_is_known(answer: Json) -> list[str]:
    lines = [f"Known from {answer['since']} to {answer['until']}."]
    if answer["store"] == "memory":
        lines[0] += " Berth has no --history, so it forgets this when it restarts."
    if gaps := [f"{gap['start']} to {gap['end']}" for gap in reversed(answer["gaps"])]:
        lines.append(f"{count(len(gaps), 'gap')}, in which runs may be missing or cut short: {some(gaps)}.")
    if answer.get("omits"):
        lines.append(f"Left out: {answer['omits']}.")
    if answer["problem"]:
        lines.append(f"The store is behind: {answer['problem']}.")
    return lines
