"""From a request's bytes to records, or to a message that names what is wrong."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from app.ledger.reader import UNREADABLE, Reader
from app.ledger.records import Task
from app.model.documents import BadDocument, check_depth
from app.model.shared import Json
from app.service.extender import Extender
from app.web.lenient import Budget, TooMuch
from app.web.manifests import Pod
from app.web.wire import MOST_NODES, Args

Model = TypeVar("Model", bound=BaseModel)

_LARGEST_UNCHECKED_POD = 2**19  # bytes; only the models bound the work of reading one
_SAID_PLAINLY = {
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "string_type": "must be text",
    "missing": "is missing",
}


class Question(NamedTuple):
    task: Task
    names: list[str]
    nodes: Mapping[str, Json] | None  # if they were sent whole
    as_sent: Mapping[str, Json]


def checked(model: type[Model], given: object) -> Model:
    check_depth(given)
    try:
        return model.model_validate(given, context=Budget())
    except TooMuch as error:
        raise BadDocument(str(error)) from None
    except ValidationError as failure:
        raise BadDocument("; ".join(map(_describe, failure.errors()[:3]))) from None


def tidied(model: BaseModel) -> Json:
    return model.model_dump(by_alias=True, exclude_unset=True)


def task_of(pod: Pod, extender: Extender) -> Task:
    manifest = tidied(pod)
    # The API server would fill these in.
    if named := extender.scheduler.ledger.catalog.priority_classes.get(pod.spec.priority_class_name):
        policy = "PreemptLowerPriority" if named.preempts else "Never"
        manifest["spec"] = {"priority": named.value, "preemptionPolicy": policy} | manifest["spec"]
    try:
        return extender.reader.strict_task(manifest)
    except UNREADABLE as error:
        raise BadDocument(f"the pod cannot be read: {error}") from error


def read_question(body: Any, extender: Extender) -> Question:
    if question := _from_the_scheduler(body, extender):
        return question
    args = checked(Args, body)
    task = task_of(args.pod, extender)
    if args.nodes is not None and args.node_names is None:
        nodes = {node.metadata.name: tidied(node) for node in args.nodes.items}
        sent = _as_sent(body) or {}
        return Question(
            task, list(nodes), nodes, {name: sent.get(name, node) for name, node in nodes.items()}
        )
    names = extender.node_names() if args.node_names is None else args.node_names
    return Question(task, list(dict.fromkeys(names)), None, {})


def _from_the_scheduler(body: Any, extender: Extender) -> Question | None:
    """Skips the models, which would cost more than the answer, for a pod that reads as ours does."""
    try:
        if len(pod := orjson.dumps(body["Pod"])) > _LARGEST_UNCHECKED_POD:
            return None
        task = _read_again(pod, extender.reader)
        known = extender.scheduler.ledger.tasks.get(task.uid)
        if known is None or not known.asks_as(task) or task.node or known.node:
            return None
        names, nodes = body["NodeNames"], None
        if names is None and (nodes := _as_sent(body)):
            names = list(nodes)
            check_depth(body)
        "".join(names)  # the quickest proof that all are strings
        return (
            Question(known, names, nodes, nodes or {})
            if isinstance(names, list) and len(names) <= MOST_NODES
            else None
        )
    except UNREADABLE:
        return None


@lru_cache(maxsize=4)
def _read_again(pod: bytes, reader: Reader) -> Task:
    """Prioritize brings the same pod as the filter call before it."""
    return reader.strict_task(orjson.loads(pod))


def _as_sent(body: Any) -> dict[str, Json] | None:
    """kube-scheduler goes on to score the nodes that we return, so they must come back whole."""
    try:
        return {node["metadata"]["name"] + "": node for node in body["Nodes"]["items"]}
    except UNREADABLE:
        return None


def _describe(error: Mapping[str, Any]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    field = path.lstrip(".")[:200] or "the body"
    plain = _SAID_PLAINLY.get(error["type"])
    return f"{field} {plain}" if plain else f"{field}: {error['msg'].removeprefix('Value error, ')}"
