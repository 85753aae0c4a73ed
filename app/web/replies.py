"""Replies, and how routes that read their own bodies appear in `/docs`."""

import json
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel

SCHEMAS: dict[str, Any] = {}


def json_reply(content: object, status: int = 200) -> Response:
    try:
        body = orjson.dumps(content)
    except TypeError:  # a sum beyond 64 bits, or half a surrogate pair
        body = json.dumps(content, default=str).encode()
    return Response(body, status, media_type="application/json")


def error_reply(message: str, status: int) -> Response:
    return json_reply({"Error": message}, status)


def takes(model: type[BaseModel], example: object, *media: str, dry_run: bool = False) -> dict[str, Any]:
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    SCHEMAS.update(schema.pop("$defs", {}))
    content = {kind: {"schema": schema, "example": example} for kind in ("application/json", *media)}
    described: dict[str, Any] = {"requestBody": {"required": True, "content": content}}
    if dry_run:
        about = "Change nothing, ignore the shortlist, and give each node's numbers."
        described["parameters"] = [
            {"name": "dryRun", "in": "query", "description": about, "schema": {"type": "boolean"}}
        ]
    return described
