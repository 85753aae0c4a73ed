from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app import __version__
from app.model.documents import BadDocument
from app.service.extender import Extender
from app.service.metrics import Metrics
from app.web.admission import admission_routes
from app.web.explanations import explanation_routes
from app.web.history import history_routes
from app.web.mutation import Mutation
from app.web.page import page_routes
from app.web.probes import probe_routes
from app.web.replies import error_reply, request_schemas
from app.web.verbs import verb_routes
from app.web.views import view_routes


def full_application(extender: Extender, metrics: Metrics, mutation: Mutation | None = None) -> FastAPI:
    app = FastAPIOffline(
        title="Berth",
        summary="A kube-scheduler extender for GPU clusters.",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # its default is on the internet
        separate_input_output_schemas=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # or each call looks for a provider
    )
    verbs = verb_routes(extender, metrics)
    # The verbs read their own requests. As plain routes they skip what FastAPI does to fill in arguments.
    for route in verbs.routes:
        if isinstance(route, APIRoute):
            app.add_route(route.path, route.endpoint, ["POST"], include_in_schema=False)
    for router in (
        verbs,
        view_routes(extender),
        explanation_routes(extender),
        history_routes(extender),
        probe_routes(extender, metrics),
        page_routes(extender),
    ):
        app.include_router(router)
    if mutation:
        app.include_router(admission_routes(mutation, extender, metrics))
    _refuse_in_json(app)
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


def admission_application(extender: Extender, metrics: Metrics, mutation: Mutation) -> FastAPI:
    """Safe to expose to the API server, and so to the cluster's network."""
    app = FastAPI(openapi_url=None)
    app.include_router(admission_routes(mutation, extender, metrics))
    _refuse_in_json(app)
    return app


def _refuse_in_json(app: FastAPI) -> None:
    for kind in (BadDocument, ClientDisconnect, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_reply(error.detail, error.status_code)
    if isinstance(error, RequestValidationError):
        return error_reply("; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()), 400)
    return error_reply(str(error), 400)
