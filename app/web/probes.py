from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from app.service.extender import Extender
from app.service.history_metrics import history_metrics
from app.service.metrics import Metrics


def probe_routes(extender: Extender, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["Probes"], default_response_class=PlainTextResponse)

    @router.get("/healthz")
    async def healthz() -> str:
        """The process is alive."""
        return "ok\n"

    @router.get("/readyz")
    async def readyz() -> Response:
        """The kinds that every pod needs are synced and fresh. Otherwise 503, and nothing is bound.

        Any other kind that is stale gets a line below the `ok`, and stops only what needs it.
        """
        if reason := extender.unready():
            return PlainTextResponse(f"{reason}\n", 503)
        stale = extender.runtime.cache.stale_in_effect() if extender.runtime else {}
        return PlainTextResponse("".join(f"{line}\n" for line in ("ok", *stale.values())))

    @router.get("/metrics")
    async def prometheus() -> Response:
        return Response(
            await metrics.render() + history_metrics(extender.history), media_type=CONTENT_TYPE_LATEST
        )

    return router
