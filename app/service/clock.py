"""The API server's time, because Berth compares its own with the timestamps of the cluster's objects.

Until the API server has answered, this is the machine's time. After that it never goes backwards.
"""

import asyncio
import logging
import time
from math import inf

log = logging.getLogger(__name__)

_TOLERANCE = 1  # a clock that is this close is left alone, since a Date header has whole seconds
_CONVINCED_AFTER = 5  # of replies that all disagree; one API server of several may have a wrong clock
_LONGEST_STANDSTILL = 30


class ClockSetBack(Exception):
    """Berth's timers cannot follow. A restart loses only those, and its holds."""


class Clock:
    def __init__(self, machine_time: float, ticks: float) -> None:
        """Here and below, `ticks` are readings of the monotonic clock."""
        self._epoch = machine_time - ticks
        self._latest = -inf
        self._has_heard = False
        self._disagreeing_since = inf

    def read(self, ticks: float) -> float:
        """After a step back it stands still, until the API server's time has caught up."""
        self._latest = max(self._latest, self._epoch + ticks)
        return self._latest

    def lead(self, ticks: float) -> float:
        """How long it has yet to stand still."""
        return self.read(ticks) - (self._epoch + ticks)

    def observe(self, date: float, sent: float, received: float) -> None:
        """The API server wrote that `Date` at some moment between those ticks."""
        is_first = not self._has_heard
        self._has_heard = True
        if self._epoch + sent - 1 - _TOLERANCE <= date <= self._epoch + received + _TOLERANCE:
            self._disagreeing_since = inf
            return
        self._disagreeing_since = min(self._disagreeing_since, received)
        if is_first:
            self._latest = -inf  # nothing is decided before the cache has been filled
        if is_first or received - self._disagreeing_since >= _CONVINCED_AFTER:
            epoch = date + 0.5 - received
            log.warning("following the API server's clock", extra={"step": round(epoch - self._epoch)})
            self._epoch = epoch
            self._disagreeing_since = inf


CLOCK = Clock(time.time(), time.monotonic())


def now() -> float:
    return CLOCK.read(time.monotonic())


async def fail_if_set_back() -> None:
    """Standing still for long would freeze every timer, and make each new timestamp look old."""
    while (lead := CLOCK.lead(time.monotonic())) <= _LONGEST_STANDSTILL:
        await asyncio.sleep(1)
    raise ClockSetBack(f"the API server's clock was set back by {lead:.0f} s, so Berth must be started again")
