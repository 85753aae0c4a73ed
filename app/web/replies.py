"""Replies, and how routes that read their own bodies appear in `/docs`."""

import json
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

_REFERENCE = "#/components/schemas/{model}"
_REQUESTS: list[type[BaseModel]] = []
_DRY_RUN = {
    "name": "dryRun",
    "in": "query",
    "description": "Change nothing, ignore the shortlist, and give each node's numbers. "
    "Without it the call is real, as kube-scheduler's are: it holds room, or binds the pod.",
    "schema": {"type": "boolean"},
    "example": True,  # the page fills this in, so that trying a verb out changes nothing
}


def json_reply(content: object, status: int = 200) -> Response:
    try:
        body = orjson.dumps(content)
    except TypeError:  # a sum beyond 64 bits, or half a surrogate pair
        body = json.dumps(content, default=str).encode()
    return Response(body, status, media_type="application/json")


def error_reply(message: str, status: int) -> Response:
    return json_reply({"Error": message}, status)


def takes(model: type[BaseModel], example: object, *media: str, dry_run: bool = False) -> dict[str, Any]:
    _REQUESTS.append(model)
    schema = {"$ref": _REFERENCE.format(model=model.__name__)}
    content = {kind: {"schema": schema, "example": example} for kind in ("application/json", *media)}
    described: dict[str, Any] = {"requestBody": {"required": True, "content": content}}
    if dry_run:
        described["parameters"] = [_DRY_RUN]
    return described


def request_schemas() -> dict[str, Any]:
    _, schema = models_json_schema([(model, "validation") for model in _REQUESTS], ref_template=_REFERENCE)
    return dict(schema["$defs"])
