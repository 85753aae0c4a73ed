"""Reading an owner's fields. A tenant wrote them, and in a posted file no API server has checked them."""

from collections.abc import Iterator, Mapping
from typing import Any

from app.model.documents import BadDocument
from app.model.shared import Json

_MOST_ROLES = 500


def field(obj: object, *path: str) -> Any:
    """Keys match in any case, as they do for a pod."""
    for name in path:
        if not isinstance(obj, dict):
            return None
        if name in obj:
            obj = obj[name]
        else:
            lower = name.lower()
            obj = next((value for key, value in obj.items() if str(key).lower() == lower), None)
    return obj


def mapping(obj: object, *path: str) -> Json:
    found = field(obj, *path)
    return found if isinstance(found, dict) else {}


def listed(obj: object, *path: str) -> list[Any]:
    found = field(obj, *path)
    return found if isinstance(found, list) else []


def named(parent: object, key: str, name_key: str = "name") -> Iterator[tuple[str, Json]]:
    if not isinstance(items := field(parent, key), list):
        raise BadDocument(f"{key} must be a list")
    if len(items) > _MOST_ROLES:
        raise BadDocument(f"{key} has more than {_MOST_ROLES} entries")
    return ((str(field(each, name_key) or at), each) for at, each in enumerate(items))


def number(parent: object, key: str, default: int = 1) -> int:
    return default if (given := field(parent, key)) is None else whole(given, key)


def whole(given: object, key: str) -> int:
    text = str(given).removesuffix(".0")  # as some programs write JSON
    if not (text.isascii() and text.isdecimal() and len(text) <= 10):
        raise BadDocument(f"{key} must be a whole number, not {text[:40]!r}")
    return int(text)


def template_at(parent: object, key: str = "template") -> Json:
    if not isinstance(template := field(parent, key), dict):
        raise BadDocument(f"it has no {key}")
    return template


def name_of(obj: Json) -> str:
    return str(field(obj, "metadata", "name") or "unnamed")[:253]


def kind_of(obj: Json) -> str:
    return str(field(obj, "kind") or "Pod")


def controller_of(metadata: Json) -> Json:
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            return dict(owner)
    return {}


def under(domain: str, labels: Mapping[str, str]) -> dict[str, str]:
    return {f"{domain}/{key}": value for key, value in labels.items()}


def marked(template: Json, labels: Mapping[str, str] = {}, notes: Mapping[str, str] = {}) -> Json:
    """A copy with more labels and annotations. What is malformed stays so, for the pod's reader to name."""
    metadata = dict(mapping(template, "metadata"))
    for key, more in (("labels", labels), ("annotations", notes)):
        if more and isinstance(own := field(metadata, key) or {}, dict):
            metadata[key] = {**own, **more}
    return {"metadata": metadata, "spec": field(template, "spec")}
