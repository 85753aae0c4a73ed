"""The difference between two documents, as a JSON Patch (RFC 6902)."""

from collections.abc import Iterator

from app.model.shared import Json


def patch_between(old: object, new: object, path: str = "") -> Iterator[Json]:
    """Additions are named one by one. An object or a list that lost something is replaced whole."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys():
        for key, value in new.items():
            inner = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key in old:
                yield from patch_between(old[key], value, inner)
            else:
                yield {"op": "add", "path": inner, "value": value}
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for at, item in enumerate(old):
            yield from patch_between(item, new[at], f"{path}/{at}")
        for item in new[len(old) :]:
            yield {"op": "add", "path": f"{path}/-", "value": item}
    else:
        yield {"op": "replace", "path": path, "value": new}
