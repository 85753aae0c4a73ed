"""The API server's JSON, which holds more than orjson takes.

It passes a device's opaque parameters and any object's managedFields on as they were given, and a CRD may
keep fields of any depth. So anybody who may write one object can put half a surrogate pair, bytes that are
not UTF-8, or thousands of levels into everybody's list.

What comes out of here can always be encoded again. An object that had to lose a value for that is marked.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from app.model.shared import Json

MARK = "kube-berth.io/unreadable"  # a key of the object itself, whose value says why
DEEPEST = 254  # the most that orjson writes
# What a reader raises on a field of the wrong type, form or size.
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)

_MARGIN = 8  # levels, since a part of an object may be written again inside another
_MOST_STEPS = 8  # into an object; below that, a value with any fault in it is lost whole
_BOOKKEEPING = "metadata.managedFields"
_NOT_BLANK = re.compile(r"\S")
_OUT_OF_RANGE = object()


class Fault(NamedTuple):
    why: str

    @property
    def is_harmless(self) -> bool:
        """Whether all that was lost is the API server's bookkeeping, which nothing in Berth reads."""
        return self.why.startswith(f"{_BOOKKEEPING} ")


def fault_in(obj: Json) -> Fault | None:
    return Fault(str(obj[MARK])[:500]) if MARK in obj else None


def fault_from(error: Exception) -> Fault:
    """Of a reader. Only a ValueError says by itself what is wrong."""
    return Fault((str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}")[:500])


def problem_in(obj: Json) -> str:
    """Why the object cannot be taken at its word; empty if it can."""
    return fault.why if (fault := fault_in(obj)) and not fault.is_harmless else ""


def decode_if_sound(data: bytes) -> Any:
    """None if it needs `salvage`."""
    try:
        document = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return document if can_be_written(document) else None


class Salvage(NamedTuple):
    documents: list[Any]
    faults: list[Fault]


def salvage(data: bytes) -> Salvage:
    """Any number of documents in a row. Raises ValueError for what is not JSON at all."""
    faults: list[Fault] = []
    try:
        text = _without_depths(data).decode(errors="surrogateescape")
        return Salvage([_with_sound_objects(each, faults) for each in _documents(text)], faults)
    except RecursionError:  # brackets within a text that never ends were not counted
        raise ValueError("it is not JSON") from None


def decode_whole(data: bytes) -> Any:
    """One object, a list or an event."""
    if (document := decode_if_sound(data)) is None:
        (document,) = salvage(data).documents
    return document


def _without_depths(data: bytes) -> bytes:
    """Blanks out what no parser could follow. What is left of it is still too deep, and so is noticed."""
    import numpy as np  # here, since commands that only print would start more slowly

    plain = np.frombuffer(data.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    outside_texts = ~np.logical_xor.accumulate(plain == ord('"'))
    opens = ((plain == ord("[")) | (plain == ord("{"))) & outside_texts
    closes = ((plain == ord("]")) | (plain == ord("}"))) & outside_texts
    levels_around = np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32) - opens
    blanked = np.where(levels_around > DEEPEST + _MARGIN, np.uint8(ord(" ")), np.frombuffer(data, np.uint8))
    return blanked.tobytes()


def _documents(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(parse_int=_number, parse_float=_number, parse_constant=orjson.loads), 0
    while start := _NOT_BLANK.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        yield document


def _number(text: str) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _OUT_OF_RANGE


def _with_sound_objects(value: Any, faults: list[Fault], steps: int = 0) -> Any:
    """Looks through the lists, events and reviews in which objects come."""
    is_object = isinstance(value, dict) and isinstance(value.get("metadata"), dict) and "items" not in value
    if can_be_written(value):
        return value
    if is_object or steps == _MOST_STEPS or not isinstance(value, dict | list):
        lost: list[Fault] = []
        value = _mended(value, (), lost)
        faults += lost
        return value | {MARK: min(lost, key=lambda fault: fault.is_harmless).why} if is_object else value
    if isinstance(value, list):
        return [_with_sound_objects(item, faults, steps + 1) for item in value]
    return {
        _mended(key, (), faults): _with_sound_objects(item, faults, steps + 1) for key, item in value.items()
    }


def _mended(value: Any, path: tuple[str, ...], lost: list[Fault]) -> Any:
    if can_be_written(value, len(path)):
        return value
    place = "".join(path).removeprefix(".")
    if len(path) < _MOST_STEPS and place != _BOOKKEEPING:
        if isinstance(value, list):
            return [_mended(item, (*path, f"[{at}]"), lost) for at, item in enumerate(value)]
        if isinstance(value, dict):
            named = ((_mended(key, path, lost), item) for key, item in value.items())
            return {key: _mended(item, (*path, f".{key[:40]}"), lost) for key, item in named}
    lost.append(Fault(f"{place or 'it'} {_what_is_wrong(value, len(path))}"))
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def can_be_written(value: Any, levels_above: int = 0) -> bool:
    return not _what_is_wrong(value, levels_above)


def _what_is_wrong(value: Any, levels_above: int) -> str:
    for _ in range(levels_above + _MARGIN if isinstance(value, dict | list) else 0):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        if "ecursion" in str(error):
            return f"is nested more than {DEEPEST - _MARGIN} levels deep"
        return "holds text that is not Unicode" if "UTF-8" in str(error) else "holds too large a number"
    return ""
