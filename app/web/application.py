from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.model.documents import BadDocument
from app.service.extender import Extender
from app.service.metrics import Metrics
from app.web.page import page_routes
from app.web.probes import probe_routes
from app.web.replies import error_reply, request_schemas
from app.web.verbs import verb_routes
from app.web.views import view_routes


def full_application(extender: Extender, metrics: Metrics) -> FastAPI:
    app = FastAPI(
        title="Berth",
        summary="A kube-scheduler extender for GPU clusters.",
        version=version("kube-berth"),
        redoc_url=None,
        separate_input_output_schemas=False,
    )
    verbs = verb_routes(extender, metrics)
    # The verbs read their own requests. As plain routes they skip what FastAPI does to fill in arguments.
    for route in verbs.routes:
        if isinstance(route, APIRoute):
            app.add_route(route.path, route.endpoint, ["POST"], include_in_schema=False)
    for router in (
        verbs,
        view_routes(extender),
        probe_routes(extender, metrics),
        page_routes(extender),
    ):
        app.include_router(router)
    for kind in (BadDocument, ClientDisconnect, HTTPException):
        app.add_exception_handler(kind, _refuse)
    generate = app.openapi

    def with_request_schemas() -> dict[str, Any]:
        (described := generate())["components"]["schemas"].update(request_schemas())
        return described

    vars(app)["openapi"] = with_request_schemas
    return app


def probe_application(extender: Extender, metrics: Metrics) -> FastAPI:
    """Safe to expose to the kubelet and to Prometheus."""
    app = FastAPI(openapi_url=None)
    app.include_router(probe_routes(extender, metrics))
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_reply(error.detail, error.status_code)
    return error_reply(str(error), 400)
