"""Finds the pod in a manifest: people post the file that they would apply."""

from collections.abc import Iterable, Iterator
from typing import Any

from app.ledger.snapshot import objects_in
from app.model.documents import BadDocument, check_depth
from app.model.shared import Json
from app.report.words import some

_PATHS = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"), ("template",))


def only_pod(documents: list[Any]) -> Json:
    check_depth(documents)
    objects = list(objects_in(documents))
    pods = [(obj, pod) for obj in objects if (pod := pod_in(obj))]
    if len(pods) > 1:
        raise BadDocument(
            f"the body holds several workloads ({some(list(_names(o for o, _ in pods)))}); post one"
        )
    if not pods:
        raise BadDocument(
            f"the body holds no pod and no pod template, only {some(list(_names(objects))) or 'blanks'}"
        )
    return pods[0][1]


def pod_in(obj: Json) -> Json | None:
    """The object itself, or the pod that a Deployment, Job, CronJob or the like would make."""
    for path in _PATHS:
        template: Any = obj
        for key in path:
            template = _field(template, key)
        if isinstance(template, dict):
            own, inner = _field(obj, "metadata"), _field(template, "metadata")
            inherited = {key: _field(own, key) for key in ("name", "namespace")}
            return {
                "metadata": inherited | (inner if isinstance(inner, dict) else {}),
                "spec": _field(template, "spec"),
            }
    return obj if str(_field(obj, "kind") or "pod").lower() == "pod" else None


def _field(obj: object, name: str) -> Any:
    items = obj.items() if isinstance(obj, dict) else ()
    return next((value for key, value in items if str(key).lower() == name.lower()), None)


def _names(objects: Iterable[Json]) -> Iterator[str]:
    return (
        f"{_field(obj, 'kind') or 'Pod'} {_field(_field(obj, 'metadata'), 'name') or ''}".strip()
        for obj in objects
    )
