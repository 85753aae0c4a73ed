"""Durations as Go writes them, such as 90s or 1h30m."""

import re
from fractions import Fraction

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6}
_NANOSECONDS |= {"s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_PART = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([^0-9.]*)")
_MOST_CHARACTERS = 100


def read_duration(text: str) -> float:
    """In seconds. Unlike Go, it refuses a negative one."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"a duration has at most {_MOST_CHARACTERS} characters")
    body = text[1:] if text.startswith(("+", "-")) else text
    if body == "0":
        return 0.0
    parts = _PART.findall(body)
    if not parts or "".join(number + unit for number, unit in parts) != body:
        raise ValueError(f"{text!r} is not a duration such as 90s, 10m or 1h30m")
    for number, unit in parts:
        if unit not in _NANOSECONDS:
            cause = f"the unknown unit {unit!r}" if unit else f"no unit after {number}"
            raise ValueError(f"{text!r} has {cause}; use h, m, s, ms, us or ns, as in 48h or 1h30m")
    total = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in parts)
    if total and text.startswith("-"):
        raise ValueError(f"{text!r} is negative")
    if total >= 2**63:
        raise ValueError(f"{text!r} is too long: a duration ends at about 292 years")
    return total / 10**9


def spell_duration(seconds: float) -> str:
    """To the second."""
    minutes, left = divmod(round(seconds), 60)
    return (
        "".join(f"{n}{unit}" for n, unit in zip((*divmod(minutes, 60), left), "hms", strict=True) if n)
        or "0s"
    )
