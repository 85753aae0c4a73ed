"""Periods of time, and how people write their bounds."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from app.model.duration import read_duration
from app.model.scalars import YEAR_9999, read_time

HOUR, DAY = 3600, 86_400

_DAYS = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)([dw])(.*)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


class Period(NamedTuple):
    start: int
    end: int


def gaps_in(whole: Period, watches: Iterable[Period]) -> list[Period]:
    gaps, known_until = [], whole.start
    for start, end in [*sorted(watches), Period(whole.end, whole.end)]:
        if min(start, whole.end) > known_until:
            gaps.append(Period(known_until, min(start, whole.end)))
        known_until = max(known_until, end)
    return gaps


def read_span(text: str) -> float:
    """A Go duration, which may also begin with days or weeks."""
    with suppress(ValueError):
        if found := _DAYS.fullmatch(text):
            return float(found[1]) * DAY * (7 if found[2] == "w" else 1) + read_duration(found[3] or "0")
        return read_duration(text)
    raise ValueError(f"{text[:100]!r} is not a duration such as 12h or 30d")


def read_moment(text: str, now: float) -> int:
    """A time, a date in UTC, or how long ago."""
    # A + that was not escaped in a URL arrives as a blank.
    spelled = f"{text}T00:00:00Z" if _DATE.fullmatch(text) else re.sub(r" (?=\d\d:\d\d$)", "+", text).upper()
    if (time := read_time(spelled)) is None:
        try:
            time = now - read_span(text)
        except ValueError:
            forms = "a duration such as 30d, a date, nor a time with its zone, such as 2026-12-01T08:00:00Z"
            raise ValueError(f"{text[:100]!r} is neither {forms}") from None
    return int(min(max(time, 0), YEAR_9999))
