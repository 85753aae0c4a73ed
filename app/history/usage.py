"""Device time. Whole days come from sums, so a long period costs little more than a short one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, case, func, literal, select

from app.history.database import upsert
from app.history.periods import DAY, Period
from app.history.schema import DAYS, STAYS
from app.history.stays import Stay

GPUS = ""  # beside the resources: a pod's cards, whatever they are called

# Device seconds, by the values of the columns that were asked for, the resource, and the start of the step.
Use = defaultdict[tuple[tuple[str, ...], str, int], float]
_KEY = ("queue", "namespace", "pool")


class Sums:
    """Changes to the sums by day, which are written together with the stays that cause them."""

    def __init__(self, kept_since: int) -> None:
        self._kept_since = kept_since
        self._periods = Counter[tuple[tuple[str, ...], str, float, int, int]]()  # a gang's pods are alike

    def follow(self, old: Stay | None, new: Stay) -> None:
        if old and old.end is not None:  # its end may have been a guess
            self._add(old, old.end, -1)
        elif old and old.charged_since != new.charged_since:
            self._add(old, new.charged_since, 1)
        if new.end is not None:
            self._add(new, new.end, 1)

    def write(self, connection: Connection) -> None:
        use = Use(float)
        for (key, devices, gpus, start, end), times in self._periods.items():
            if times and start < end:
                spread = _spread(start // DAY, end // DAY, times, start * times, end * times, DAY)
                _charge(use, key, devices, gpus, spread)
        rows = [
            {**dict(zip(_KEY, key, strict=True)), "resource": resource, "day": day, "seconds": seconds}
            for (key, resource, day), seconds in use.items()
        ]
        upsert(connection, DAYS, rows, add="seconds")

    def _add(self, stay: Stay, end: int, times: int) -> None:
        start = max(stay.charged_since, self._kept_since)
        self._periods[(stay.queue, stay.namespace, stay.pool), stay.devices, stay.gpus, start, end] += times


def use_in(
    connection: Connection, period: Period, running_until: int, by: Sequence[str], step: int = 0
) -> Use:
    """Without a `step`, all is under the step 0. Any but a day reads every stay of the period."""
    use, (since, until) = Use(float), period
    # The sums of the last day hold nothing later than the last end, so they serve before that day is over.
    has_later = connection.scalar(select(STAYS.c.end).where(STAYS.c.end > until).limit(1)) is not None
    first_day, after_days = _day_from(since), until // DAY * DAY if has_later else _day_from(until)
    if step in (0, DAY) and first_day < after_days:
        _add_days(use, connection, Period(first_day, after_days), by, step)
        edges = [Period(since, first_day), Period(after_days, until)]
    else:
        edges = [period]
    for edge in edges:
        _add_stays(use, connection, edge, STAYS.c.end > edge.start, by, step)
    _add_stays(use, connection, Period(since, min(until, running_until)), STAYS.c.end.is_(None), by, step)
    return use


def _day_from(time: int) -> int:
    """The first that begins then or later."""
    return -(-time // DAY) * DAY


def _add_days(use: Use, connection: Connection, days: Period, by: Sequence[str], step: int) -> None:
    keys = [*(DAYS.c[name] for name in by), DAYS.c.resource, *([DAYS.c.day] if step else [])]
    within = (DAYS.c.day >= days.start, DAYS.c.day < days.end)
    for seconds, *key in connection.execute(
        select(func.sum(DAYS.c.seconds), *keys).where(*within).group_by(*keys)
    ):
        use[tuple(key[: len(by)]), key[len(by)], key[-1] if step else 0] += seconds


def _add_stays(
    use: Use, connection: Connection, period: Period, which: ColumnElement[bool], by: Sequence[str], step: int
) -> None:
    """SQL adds up the stays that have the same devices, and begin and end in the same steps."""
    since, until = period
    if since >= until:
        return
    start = case((STAYS.c.charged_since > since, STAYS.c.charged_since), else_=since)
    end = case((STAYS.c.end < until, STAYS.c.end), else_=until)
    steps: list[Any] = [start // step, end // step] if step else [literal(0), literal(0)]
    columns: list[ColumnElement[Any]] = [*(STAYS.c[name] for name in by), STAYS.c.devices, STAYS.c.gpus]
    columns += [steps[0].label("first"), steps[1].label("last"), start.label("start"), end.label("end")]
    cut = select(*columns).where(which, STAYS.c.charged_since < until, STAYS.c.gpus > 0).subquery()
    keys = list(cut.c)[:-2]
    sums = select(*keys, func.count(), func.sum(cut.c.start), func.sum(cut.c.end)).group_by(*keys)
    for *key, devices, gpus, first, last, stays, starts, ends in connection.execute(sums):
        _charge(use, tuple(key), devices, gpus, _spread(first, last, stays, int(starts), int(ends), step))


def _spread(
    first: int, last: int, stays: int, starts: int, ends: int, step: int
) -> Iterator[tuple[int, int]]:
    """Their seconds in each step from `first` to `last`, given the sums of their starts and of their ends."""
    for number in range(first, last + 1):
        began = starts if number == first else stays * number * step
        ended = ends if number == last else stays * (number + 1) * step
        if ended != began:
            yield number * step, ended - began


def _charge(
    use: Use, key: tuple[str, ...], devices: str, gpus: float, spread: Iterable[tuple[int, int]]
) -> None:
    if not gpus:
        return
    for at, seconds in spread:
        for resource, amount in (*_amounts(devices), (GPUS, gpus)):
            use[key, resource, at] += amount * seconds


@lru_cache(maxsize=1024)
def _amounts(devices: str) -> tuple[tuple[str, float], ...]:
    return tuple(orjson.loads(devices).items())
