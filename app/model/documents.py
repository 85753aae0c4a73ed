"""JSON and YAML as people really save them, within limits that keep a bad document cheap."""

import codecs
import json
import sys
from collections.abc import Iterator
from typing import Any

import orjson
import yaml

from app.model.decoding import DEEPEST, can_be_written, salvage

TOO_DEEP = f"it is nested more than {DEEPEST} levels deep"

_CHUNK = 2**20
_MOST_ALIASED = 100_000  # values that YAML aliases may stand for
_CHARACTERS_A_VALUE = 32  # so that a long text counts as many
_MOST_TAGS = 100  # libyaml compares each %TAG directive with all before it


class BadDocument(ValueError):
    pass


def decode(data: bytes) -> str:
    return "".join(decode_in_pieces(data))


def decode_in_pieces(data: bytes) -> Iterator[str]:
    """Windows PowerShell writes UTF-16, and Notepad a byte-order mark."""
    chunks, line = (data[at : at + _CHUNK] for at in range(0, len(data), _CHUNK)), 1
    try:
        for text in codecs.iterdecode(chunks, json.detect_encoding(data)):
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise BadDocument(f"line {line} is not UTF-8 or UTF-16 text; save it as UTF-8") from None


def count_values(data: bytes) -> int:
    """Of JSON, without parsing it. Never too few: commas and brackets within texts count as well."""
    return sum(map(data.count, (b",", b"[", b"{")))


def too_many_values(what: str, most: int) -> BadDocument:
    return BadDocument(f"{what} holds more than {most:,} values")


def read_json(data: bytes) -> Any:
    """A small request's body."""
    text = decode(data)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BadDocument(f"the body is not JSON: {error}" if text.strip() else "the body is empty") from None


def check_depth(document: Any) -> None:
    try:
        orjson.dumps(document, default=str, option=orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise BadDocument(
            TOO_DEEP if "ecursion" in str(error) else f"it holds a bad value: {error}"
        ) from None


def read_documents(data: bytes, most_values: int = sys.maxsize, *, marks_faults: bool = False) -> list[Any]:
    """Any number of documents, in JSON or in YAML.

    If it `marks_faults`, as for a whole cluster's objects, one that cannot be decoded spoils only itself.
    """
    if len(data) > most_values and count_values(data) > most_values:
        raise too_many_values("it", most_values)
    text = decode(data).replace("\n\ufeff", "\n")  # files that were joined keep their marks
    not_json = TOO_DEEP
    try:
        if can_be_written(document := orjson.loads(text)):
            return [document]
    except orjson.JSONDecodeError as error:
        not_json = f"this is not JSON: {error}"
    looks_like_json = text.lstrip().startswith(("{", "["))
    if looks_like_json and (documents := _json_in_a_row(text, marks_faults=marks_faults)):
        return documents
    try:
        _check_yaml(text, most_values)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except BadDocument:
        raise
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise BadDocument(
            not_json if looks_like_json else f"this is not YAML: {' '.join(str(error).split())}"
        ) from None


def _json_in_a_row(text: str, *, marks_faults: bool) -> list[Any]:
    """As two `kubectl get` commands leave them in one file."""
    try:
        documents, faults = salvage(text.encode())
    except ValueError:
        return []
    if not marks_faults and (harm := next((fault for fault in faults if not fault.is_harmless), None)):
        raise BadDocument(harm.why)
    return documents


def _check_yaml(text: str, most_values: int) -> None:
    """Before anything is built: deep nesting overflows the C loader's stack, and aliases multiply."""
    if text.count("%TAG") > _MOST_TAGS:
        raise BadDocument(f"it has more than {_MOST_TAGS} %TAG directives")
    sizes: dict[str | None, int] = {}
    open_at: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_A_VALUE
            values += sizes[event.anchor] - 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_at.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values, aliased = values + sizes.get(event.anchor, 1), aliased + sizes.get(event.anchor, 1)
            if any(anchor == event.anchor for anchor, _ in open_at):
                raise BadDocument(TOO_DEEP)
        if len(open_at) > DEEPEST:
            raise BadDocument(TOO_DEEP)
        if aliased > _MOST_ALIASED:
            raise BadDocument(f"its aliases stand for more than {_MOST_ALIASED:,} values")
        if values > most_values:
            raise too_many_values("it", most_values)


class _Loader(yaml.CSafeLoader):
    pass


def _integer(loader: _Loader, node: yaml.ScalarNode) -> object:
    return node.value if ":" in node.value else loader.construct_yaml_int(node)


def _float(loader: _Loader, node: yaml.ScalarNode) -> object:
    return node.value if ":" in node.value else loader.construct_yaml_float(node)


# Kubernetes keeps times as text, and 12:30 too. As a number in base 60, a long one would take minutes.
_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
_Loader.add_constructor("tag:yaml.org,2002:float", _float)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
