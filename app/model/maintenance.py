"""A node's maintenance window."""

from typing import NamedTuple

from app.model.scalars import YEAR_9999, read_time, write_time

MAINTENANCE = "kube-berth.io/maintenance"

_EXAMPLE = "2030-01-31T08:00:00Z"


class Window(NamedTuple):
    start: float
    end: float

    def __str__(self) -> str:
        return f"from {write_time(self.start)} to {write_time(self.end)}"


def read_window(text: str) -> Window:
    if text.count("/") != 1:
        raise ValueError(f"{text[:80]!r} is not START/END, with times such as {_EXAMPLE}")
    window = Window._make(_moment(part.strip()) for part in text.split("/"))
    if window.end <= window.start:
        raise ValueError(f"{text[:80]!r} does not end after its start")
    return window


def _moment(text: str) -> float:
    if (moment := read_time(text)) is None:
        raise ValueError(f"{text[:40]!r} is not an RFC 3339 time with its zone, such as {_EXAMPLE}")
    return min(max(moment, 0), YEAR_9999)
