"""Traces in the openb format, as published and as a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from app.model.documents import BadDocument, decode

WHOLE = 1000

# 12000, 12000.0 or 1.2E+04. In 12.000 the point may separate thousands, so that is no number here.
_NUMBER = re.compile(r"\+?[0-9]{1,15}([.,]0{1,2}|([.,][0-9]{1,15})?[eE]\+?[0-9]{1,2})?")
_MOST_CARDS = 64


class TraceNode(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int
    model: str


class TracePod(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int
    share: int  # thousandths of each card
    models: tuple[str, ...] = ()

    @property
    def demand(self) -> int:
        return self.cards * self.share


class Trace(NamedTuple):
    nodes: list[TraceNode]
    pods: list[TracePod]

    @property
    def capacity(self) -> int:
        return WHOLE * sum(node.cards for node in self.nodes)


class _Row(NamedTuple):
    where: str
    cells: dict[str, str]

    def number(self, column: str, most: int = 10**15) -> int:
        text = self.cells[column]
        value = Fraction(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
        if value is None or value.denominator != 1:
            raise BadDocument(
                f"{self.where}: {column} is {text[:40]!r}; write a whole number, with no separators"
            )
        if value > most:
            raise BadDocument(f"{self.where}: {column} is {text}, but can be at most {most}")
        return int(value)


def read_trace(nodes: Path, pods: Path) -> Trace:
    trace = Trace(
        [_node(row) for row in _rows(nodes, ("cpu_milli", "memory_mib", "gpu"))],
        [_pod(row) for row in _rows(pods, ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"))],
    )
    if not trace.capacity:
        raise BadDocument(f"{nodes} lists no node with a GPU")
    if not any(pod.demand for pod in trace.pods):
        raise BadDocument(f"{pods} lists no pod that asks for a GPU")
    return trace


def _node(row: _Row) -> TraceNode:
    model = row.cells.get("model", "").upper()
    return TraceNode(row.number("cpu_milli"), row.number("memory_mib"), row.number("gpu", _MOST_CARDS), model)


def _pod(row: _Row) -> TracePod:
    cards = row.number("num_gpu", WHOLE)
    share = row.number("gpu_milli", WHOLE) if cards else 0
    if cards and not share:
        raise BadDocument(f"{row.where}: num_gpu is {cards}, but gpu_milli is 0")
    models = {model.strip() for model in row.cells.get("gpu_spec", "").upper().split("|")} - {"", "NAN"}
    return TracePod(row.number("cpu_milli"), row.number("memory_mib"), cards, share, tuple(sorted(models)))


def _rows(file: Path, required: Sequence[str]) -> Iterator[_Row]:
    try:
        lines = io.StringIO(decode(file.read_bytes()), newline=None).readlines()
    except (OSError, BadDocument) as error:
        raise BadDocument(f"{file}: {getattr(error, 'strerror', error)}") from None
    start, delimiter, header = _find_header(file, lines, required)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in ([cell.strip() for cell in row] for row in reader):
            where = f"{file}, line {start + reader.line_num}"
            if not any(cells) or cells[0].startswith("#") or list(map(_heading, cells)) == header:
                continue
            if any(cells[len(header) :]) or len(cells) <= max(map(header.index, required)):
                raise BadDocument(f"{where}: {len(cells)} fields, but the header has {len(header)}")
            row = _Row(where, dict(zip(header, cells, strict=False)))
            if cells[0].lower() in ("total", "totals", "sum"):
                raise BadDocument(f"{where}: this is a row of totals; delete it")
            yield row
    except csv.Error as error:
        raise BadDocument(f"{file}, line {start + reader.line_num}: {error}") from None


def _find_header(file: Path, lines: Sequence[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """It may stand below a title. Returns its line number, its delimiter and its names."""
    candidates = [
        (number, delimiter, [_heading(cell) for cell in line.split(delimiter)])
        for number, line in enumerate(lines[:20], 1)
        for delimiter in ",;\t|"
    ]
    best = max(candidates, key=lambda found: len(set(required) & set(found[2])), default=(1, ",", []))
    if missing := [name for name in required if name not in best[2]]:
        raise BadDocument(f"{file}, line {best[0]}: the header lacks {', '.join(missing)}")
    if twice := [name for name in required if best[2].count(name) > 1]:
        raise BadDocument(f"{file}, line {best[0]}: the header has {twice[0]} twice")
    return best


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())
