"""An explanation as lines of text, for `berth explain` and for curl alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from app.report.words import count, printable, some

MOST_ROWS = 5  # of each table, unless all are asked for
MOST_NODES = 20  # that are fetched for those rows, since nodes with one verdict share a row
_MOST_NAMES = 3  # in such a row

Answer = Mapping[str, Any]


def explanation_lines(found: Answer, *, every_row: bool, hint: str) -> list[str]:
    """`hint` says how to ask for every row. No line has a character that could act on a terminal."""
    return [printable(line.rstrip()) for line in _Page(every_row, hint).lines(found)]


class _Page:
    def __init__(self, every_row: bool, hint: str) -> None:
        self._every_row, self._hint = every_row, hint

    def lines(self, found: Answer) -> Iterator[str]:
        workloads = found.get("workloads", ())
        for at, workload in enumerate(workloads):
            yield from [""] * bool(at)
            yield from self._workload(workload)
        if not workloads:
            yield from _words(found["pod"], found)
            yield from self._victims(found)
        if len(workloads) <= 1:
            moves = [(m["pod"], m["node"], m["to"], "yes" if m["movable"] else "no") for m in found["moves"]]
            yield from self._table(("MOVE", "FROM", "TO", "MOVABLE"), moves, len(moves))
            yield from self._nodes(found)
        if skipped := [(f"{each['kind']} {each['name']}", each["why"]) for each in found.get("skipped", ())]:
            yield from _aligned(("ALSO IN THE FILE", ""), skipped)

    def _workload(self, workload: Answer) -> Iterator[str]:
        yield from _words(f"{workload['kind']} {workload['name']}", workload)
        places = [
            (p["pod"], p["node"], ", ".join(p["cards"]), "bound" * p["bound"]) for p in workload["placements"]
        ]
        yield from self._table(("POD", "NODE", "CARDS", ""), places, workload["placed"])
        yield from self._victims(workload)

    def _victims(self, answer: Answer) -> Iterator[str]:
        victims = [(victim["pod"], victim["node"], victim["why"]) for victim in answer["evicts"]]
        return self._table(("EVICTS", "NODE", "WHY"), victims, len(victims))

    def _table(self, headings: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> Iterator[str]:
        shown = rows if self._every_row else rows[:MOST_ROWS]
        yield from _aligned(headings, shown)
        if total > len(shown):
            yield f"and {total - len(shown)} more; {self._hint} lists them"

    def _nodes(self, found: Answer) -> Iterator[str]:
        fits = "yes" if found["schedulable"] else "not yet"
        if self._every_row:
            rows = [(n["name"], fits if n["fits"] else "no", n["message"]) for n in found["nodes"]]
            yield from _aligned(("NODE", "FITS", "WHY"), rows)
            return
        alike: dict[str, list[str]] = {}
        for node in found["nodes"]:
            alike.setdefault(node["brief"], []).append(node["name"])
        if alike and len(found["nodes"]) < found["relevantNodeCount"]:
            # The last verdict may go on among the nodes that were not fetched, so its count is not known.
            del alike[found["nodes"][-1]["brief"]][_MOST_NAMES:]
        shown = list(alike.items())[:MOST_ROWS]
        yield from _aligned(("NODE", "WHY NOT"), [(some(names, _MOST_NAMES), why) for why, names in shown])
        if (more := found["relevantNodeCount"] - sum(len(names) for _, names in shown)) > 0:
            yield f"and {count(more, 'more node')}; {self._hint} lists all {found['nodeCount']}"


def _words(title: str, answer: Answer) -> Iterator[str]:
    yield title
    yield from answer["verdict"]
    if answer["fix"]:
        yield f"What to do: {answer['fix']}"
    if answer["details"]:
        yield ""
        yield from answer["details"]


def _aligned(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A table after an empty line, or nothing if it has no rows."""
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    yield ""
    for row in (headings, *rows):
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
