"""JSON and YAML as people really save them, within limits that keep a bad document cheap."""

import codecs
import json
from typing import Any

import orjson
import yaml

DEEPEST = 254  # the most that orjson writes back
MOST_VALUES = 8_000_000  # 5,000 whole nodes have about 2 million
_MOST_ALIASED = 100_000  # values that YAML aliases may stand for

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TOO_DEEP = f"it is nested more than {DEEPEST} levels deep"


class BadDocument(ValueError):
    pass


def decode(data: bytes) -> str:
    """Windows PowerShell writes UTF-16, and Notepad a byte-order mark."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadDocument(f"line {line} is not UTF-8 or UTF-16 text; save it as UTF-8") from None


def read_json(data: bytes) -> Any:
    """A request's body."""
    if len(data) > MOST_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise BadDocument(f"the body holds more than {MOST_VALUES:,} values")
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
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
            _TOO_DEEP if "ecursion" in str(error) else f"it holds a bad value: {error}"
        ) from None


def read_documents(data: bytes) -> list[Any]:
    """Any number of documents, in JSON or in YAML."""
    text = decode(data).replace("\n\ufeff", "\n")  # files that were joined keep their marks
    try:
        return [orjson.loads(text)]
    except orjson.JSONDecodeError as error:
        not_json = f"this is not JSON: {error}"
    looks_like_json = text.lstrip().startswith(("{", "["))
    if looks_like_json and (documents := _json_in_a_row(text)):
        return documents
    try:
        _check_yaml(text)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except BadDocument:
        raise
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise BadDocument(
            not_json if looks_like_json else f"this is not YAML: {' '.join(str(error).split())}"
        ) from None


def _json_in_a_row(text: str) -> list[Any]:
    """As two `kubectl get` commands leave them in one file."""
    documents, decoder = [], json.JSONDecoder()
    try:
        while text := text.lstrip():
            document, end = decoder.raw_decode(text)
            documents.append(document)
            text = text[end:]
    except (ValueError, RecursionError):
        return []
    return documents


def _check_yaml(text: str) -> None:
    """Before anything is built: deep nesting overflows the C loader's stack, and aliases multiply."""
    sizes: dict[str | None, int] = {}
    open_at: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_at.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values, aliased = values + sizes.get(event.anchor, 1), aliased + sizes.get(event.anchor, 1)
            if any(anchor == event.anchor for anchor, _ in open_at):
                raise BadDocument(_TOO_DEEP)
        if len(open_at) > DEEPEST:
            raise BadDocument(_TOO_DEEP)
        if aliased > _MOST_ALIASED:
            raise BadDocument(f"its aliases stand for more than {_MOST_ALIASED:,} values")


class _Loader(yaml.CSafeLoader):
    pass


# Kubernetes keeps times as text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
