"""The numbers in a sheet of jobs."""

import re
from collections.abc import Sequence

from app.model.documents import BadDocument
from app.simulate.sheet import Row

MOST_GPUS = 65_535  # a Queue's greatest weight

_MOST_SECONDS = 10**10
_LONGEST_LIMIT = 9 * 10**9  # a Go duration ends at about 292 years
_MOST_CORES = 10**8
_DECIMAL = re.compile(r"\+?[0-9]{1,20}(?:([.,])[0-9]{1,20})?(?:[eE][+-]?[0-9]{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"\+?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Decimals:
    """An empty cell of an optional column is 0."""

    def __init__(self, rows: Sequence[Row], mark: str = "") -> None:
        """`mark` is the decimal mark, if the file's format has settled it."""
        self._rows, self._mark = rows, mark
        self._marks: dict[str, set[str]] = {}  # by column

    def seconds(self, row: Row, column: str) -> float:
        if (seconds := self._read(row, column, "seconds")) > _MOST_SECONDS:
            text = row.cells[column]
            raise BadDocument(f"{row.where}: {column} is {text}, which is over 300 years; write seconds")
        return seconds

    def limit(self, row: Row) -> float:
        return self._amount(row, "limit", "seconds", _LONGEST_LIMIT) if row.cells.get("limit") else 0

    def cpu(self, row: Row) -> float:
        return self._amount(row, "cpu", "cores", _MOST_CORES) if row.cells.get("cpu") else 0

    def gpus(self, row: Row) -> float:
        return self._amount(row, "gpus", "GPUs", MOST_GPUS)

    def _amount(self, row: Row, column: str, unit: str, most: int) -> float:
        if (amount := self._read(row, column, unit)) > most:
            raise BadDocument(f"{row.where}: {column} is {row.cells[column]}, but can be at most {most}")
        return amount

    def _read(self, row: Row, column: str, unit: str) -> float:
        text = row.cells[column]
        match = _DECIMAL.fullmatch(text)
        if not match or (_MAYBE_THOUSANDS.fullmatch(text) and match[1] not in self._marks_of(column)):
            advice = f"write {unit}, 0 or more, with no thousands separator"
            raise BadDocument(f"{row.where}: {column} is {text[:40]!r}; {advice}")
        return float(text.replace(",", "."))

    def _marks_of(self, column: str) -> set[str]:
        """Those that some cell uses beyond doubt: 0.5 shows that 1.234 in its column is no thousand."""
        if column not in self._marks:
            cells = (row.cells.get(column, "") for row in self._rows)
            plain = (_DECIMAL.fullmatch(text) for text in cells if not _MAYBE_THOUSANDS.fullmatch(text))
            self._marks[column] = {self._mark, *(match[1] for match in plain if match and match[1])}
        return self._marks[column]


def read_priority(row: Row) -> int:
    text = row.cells.get("priority") or "0"
    digits = text.removeprefix("-")
    try:
        size = Row(row.where, {"priority": digits}).number("priority", 2**31)
    except BadDocument:
        raise BadDocument(
            f"{row.where}: priority is {text[:40]!r}; write a pod's priority as a whole number, such as -10"
        ) from None
    return size if digits == text else -size


def read_pods(row: Row) -> int:
    return row.number("pods", MOST_GPUS) if row.cells.get("pods") else 0
