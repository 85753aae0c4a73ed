"""Integers, booleans and times, read as strictly as the Go programs that wrote them."""

import re
from datetime import UTC, datetime

YEAR_9999 = 253_370_764_800  # later times cannot be written in every zone

_INT = re.compile(r"[+-]?[0-9]{1,20}")
_RFC3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


def go_int(text: str | None) -> int | None:
    # Python's int() also takes blanks, underscores and the digits of other scripts.
    return int(text) if text and _INT.fullmatch(text) and abs(int(text)) < 2**63 else None


def canonical_int(text: str) -> int | None:
    """As tolerations compare them: with no plus sign and no leading zero."""
    number = go_int(text)
    return number if str(number) == text else None


def go_bool(text: str | None) -> bool | None:
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    return False if text in ("0", "f", "F", "false", "False", "FALSE") else None


def read_time(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if text and _RFC3339.fullmatch(text) else None
    except ValueError:
        return None


def write_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
