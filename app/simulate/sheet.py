"""CSV files, also as a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from app.model.documents import BadDocument, decode

# 12000, 12000.0 or 1.2E+04. In 12.000 the point may separate thousands, so that is no number here.
_NUMBER = re.compile(r"\+?[0-9]{1,15}([.,]0{1,2}|([.,][0-9]{1,15})?[eE]\+?[0-9]{1,2})?")


class Row(NamedTuple):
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

    def refuse_totals(self, label: str) -> None:
        if label.lower() in ("total", "totals", "sum", "grand total"):
            raise BadDocument(f"{self.where}: this is a row of totals; delete it")


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


class Sheet:
    """The file is read only once, since it may be a pipe."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            self.lines = io.StringIO(normalize("NFC", decode(file.read_bytes())), newline=None).readlines()
        except (OSError, BadDocument) as error:
            raise BadDocument(f"{file}: {getattr(error, 'strerror', error)}") from None
        if not any(map(str.strip, self.lines)):
            raise BadDocument(f"{file} is empty")

    def header(self, names: Sequence[str]) -> Header:
        """The line that has most of these. It may stand below a title."""
        candidates = [
            Header(number, delimiter, [_heading(cell) for cell in line.split(delimiter)])
            for number, line in enumerate(self.lines[:20], 1)
            for delimiter in ",;\t|"
        ]
        return max(candidates, key=lambda found: len(set(names) & set(found.names)))

    def rows(
        self, required: Sequence[str], optional: Sequence[str] = (), names: str = "", is_quoted: bool = True
    ) -> Iterator[Row]:
        """A row that starts with a name, in the column `names`, is data even if that is "#ml" or "total"."""
        file, (start, delimiter, header) = self.file, self.header(required)
        if missing := [name for name in required if name not in header]:
            raise BadDocument(f"{file}, line {start}: the header lacks {', '.join(missing)}")
        if twice := [name for name in (*required, *optional) if header.count(name) > 1]:
            raise BadDocument(f"{file}, line {start}: the header has {twice[0]} twice")
        reader = csv.reader(
            self.lines[start:],
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in ([cell.strip() for cell in row] for row in reader):
                where = f"{file}, line {start + reader.line_num}"
                if not any(cells) or list(map(_heading, cells)) == header:
                    continue
                row = Row(where, dict(zip(header, cells, strict=False)))
                is_named = names == header[0] and all(map(row.cells.get, required))
                if cells[0].startswith("#") and not (is_named or _is_failed_formula(cells)):
                    continue
                if any(cells[len(header) :]) or len(cells) <= max(map(header.index, required)):
                    raise BadDocument(f"{where}: {len(cells)} fields, but the header has {len(header)}")
                if not is_named:
                    row.refuse_totals(cells[0])
                yield row
        except csv.Error as error:
            raise BadDocument(f"{file}, line {start + reader.line_num}: {error}") from None


def read_rows(file: Path, required: Sequence[str], names: str = "") -> Iterator[Row]:
    return Sheet(file).rows(required, names=names)


def _is_failed_formula(cells: Sequence[str]) -> bool:
    """#DIV/0!, #N/A or #### in the first cell must not pass for a comment."""
    return bool(re.fullmatch(r"#[A-Z/0]+[!?]|#N/?[AVD]|###+", cells[0])) and any(cells[1:])


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())
