"""Waiting for a condition instead of for a time."""

import time
from collections.abc import Callable
from typing import TypeVar

from app.lab.errors import LabError

T = TypeVar("T")


def wait_until(probe: Callable[[], T | None], what: str | Callable[[], str], timeout: float = 30) -> T:
    """The first true value of `probe`. A callable `what` is read on time-out, so it can say what was seen."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
