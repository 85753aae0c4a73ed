"""A JSON body, taken apart before it is parsed.

Parsing cannot be interrupted, and builds up to thirty times the body's size. So a large body is only split,
which builds next to nothing, and each pod or node in it is parsed by itself, within limits of its own.
"""

import contextlib
import re
import time
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson
from pydantic import BaseModel, ValidationError

from app.model.decoding import decode_if_sound, salvage
from app.model.documents import (
    TOO_DEEP,
    BadDocument,
    check_depth,
    count_values,
    decode_in_pieces,
    read_json,
    too_many_values,
)
from app.web.wire import MOST_NODES

Model = TypeVar("Model", bound=BaseModel)

MOST_VALUES = 8_000_000  # 5,000 whole nodes have about 2 million
MOST_IN_AN_OBJECT = 100_000
LARGEST_OBJECT = 2 * 2**20  # above what etcd stores
LONGEST_NAME = 253

_QUOTE = re.compile(rb'(?<!\\)"')

_SAID_PLAINLY = {
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "string_type": "must be text",
    "missing": "is missing",
}


class _Key(str):
    """A type that msgspec does not know, so that it asks us about each key and we can stop it."""


class _Skipped(msgspec.Struct, gc=False):
    """Any object. A list of them takes a few bytes for each."""


class Part(NamedTuple):
    path: str
    raw: msgspec.Raw

    def entries(self, what: str) -> dict[str, "Part"]:
        """Of an object, without those that are null."""
        seen = count(1)

        def counted(_: type, key: str) -> _Key:
            if next(seen) > MOST_NODES:
                raise _TooMany(f"{self._name} has more than {MOST_NODES:,} {what}")
            if len(key) > LONGEST_NAME:
                raise _TooMany(f"{self._name} has a key of more than {LONGEST_NAME} characters")
            return _Key(key)

        entries = self._split(dict[_Key, msgspec.Raw], "an object", counted)
        return {str(key): Part(_join(self.path, key), raw) for key, raw in entries.items() if raw != _NULL}

    def fields(self, *names: str) -> list["Part | None"]:
        """Whatever the case of their keys."""
        found = {key.lower(): part.raw for key, part in self.entries("keys").items()}
        return [
            Part(_join(self.path, name), found[name.lower()]) if name.lower() in found else None
            for name in names
        ]

    def objects(self) -> list["Part"]:
        """Of a list."""
        if len(self._split(list[_Skipped], "a list of objects")) > MOST_NODES:
            raise BadDocument(f"{self._name} has more than {MOST_NODES:,} items")
        items = self._split(list[msgspec.Raw], "a list")
        return [Part(f"{self.path}[{at}]", raw) for at, raw in enumerate(items)]

    def parsed(self, most: int = MOST_IN_AN_OBJECT, largest: int = LARGEST_OBJECT) -> Any:
        if len(self.raw) > largest:
            raise BadDocument(f"{self._name} is larger than {largest // 2**20} MiB")
        data = bytes(self.raw)
        if len(data) > most and count_values(data) > most:
            raise too_many_values(self._name, most)
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError as error:
            raise BadDocument(f"{self._name} is not JSON: {error}") from None

    @property
    def _name(self) -> str:
        return self.path or "the body"

    def _split(self, shape: Any, expected: str, hook: Callable[[type, Any], Any] | None = None) -> Any:
        if len(self.raw) > LARGEST_OBJECT:
            time.sleep(0.02)  # each pass holds the interpreter's lock, so let the calls that wait be answered
        try:
            return msgspec.json.decode(self.raw, type=shape, dec_hook=hook)
        except _TooMany as error:
            raise BadDocument(str(error)) from None
        except msgspec.ValidationError:
            raise BadDocument(f"{self._name} must be {expected}") from None


class _TooMany(Exception):
    """No ValueError, which msgspec would turn into an error of its own."""


_NULL = msgspec.Raw(b"null")


def whole_body(data: bytes) -> Part:
    data, utf8, values = without_bad_bookkeeping(data), bytearray(), 0
    for text in decode_in_pieces(data):
        utf8 += (piece := text.encode())
        if (values := values + count_values(piece)) > MOST_VALUES:
            raise too_many_values("the body", MOST_VALUES)
        # One text would be built in one step, at up to four bytes a character.
        if len(utf8) > LARGEST_OBJECT and not _QUOTE.search(utf8, len(utf8) - LARGEST_OBJECT):
            raise BadDocument(
                f"the body holds a text or a list that is larger than {LARGEST_OBJECT // 2**20} MiB"
            )
    if not utf8 or utf8.isspace():
        raise BadDocument("the body is empty")
    try:
        return Part("", msgspec.json.decode(utf8, type=msgspec.Raw))
    except msgspec.DecodeError as error:
        if len(utf8) <= LARGEST_OBJECT:
            read_json(data)  # for its error, which names the line
        raise BadDocument(f"the body is not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except RecursionError:
        raise BadDocument(f"the body is not JSON that Berth can read: {TOO_DEEP}") from None


def without_bad_bookkeeping(data: bytes) -> bytes:
    """A pod must not escape admission, or be refused, for what its managedFields hold."""
    if len(data) > LARGEST_OBJECT or b'"managedFields"' not in data or count_values(data) > MOST_IN_AN_OBJECT:
        return data
    if decode_if_sound(data):
        return data
    with contextlib.suppress(ValueError):
        (document,), faults = salvage(data)
        if all(fault.is_harmless for fault in faults):
            return orjson.dumps(document)
    return data


def checked(model: type[Model], given: object, path: str = "") -> Model:
    check_depth(given)
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        raise BadDocument("; ".join(_describe(error, path) for error in failure.errors()[:3])) from None


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _describe(error: Mapping[str, Any], path: str) -> str:
    path += "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    field = path.lstrip(".")[:200] or "the body"
    plain = _SAID_PLAINLY.get(error["type"])
    return f"{field} {plain}" if plain else f"{field}: {error['msg'].removeprefix('Value error, ')}"
