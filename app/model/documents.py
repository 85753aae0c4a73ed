"""JSON and YAML as people really save them."""

import codecs
from typing import Any

import orjson
import yaml

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        text = decode(data)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BadDocument(f"the body is not JSON: {error}" if text.strip() else "the body is empty") from None


def read_documents(data: bytes) -> list[Any]:
    """JSON, or any number of YAML documents."""
    text = decode(data)
    try:
        return [orjson.loads(text)]
    except orjson.JSONDecodeError as error:
        not_json = error
    try:
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[")):
            raise BadDocument(f"this is not JSON: {not_json}") from None
        raise BadDocument(f"this is not YAML: {' '.join(str(error).split())}") from None


class _Loader(yaml.SafeLoader):
    pass


# Kubernetes keeps times as text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
