"""The read-only page at `/`, and the one request that feeds it."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

from app.report.groups import group_report, group_statuses
from app.report.overview import longest_pending, node_tile, pending_pod
from app.report.queues import queue_reports
from app.service.clock import now
from app.service.extender import Extender
from app.service.pacing import paced
from app.web.replies import json_reply

_FILES = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def page_routes(extender: Extender) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    scheduler = extender.scheduler

    @router.get("/")
    async def index() -> Response:
        return await static("index.html")

    @router.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        content = (Path(__file__).with_name("static") / name).read_bytes()
        return Response(content, media_type=_FILES[name], headers={"Content-Security-Policy": _POLICY})

    @router.get("/api/overview")
    async def overview() -> Response:
        states = sorted(scheduler.ledger.managed(), key=lambda state: state.name)
        total, oldest = longest_pending(scheduler)
        reason = extender.inactive()
        return json_reply(
            {
                "notice": reason and f"Nothing is bound from here: {reason}.",
                "nodes": [node_tile(state) async for state in paced(states) if state.offer],
                "pendingPods": total,
                "pending": [pending_pod(scheduler, task) async for task in paced(oldest)],
                "queues": [report async for report in paced(queue_reports(scheduler))],
                "groups": [
                    group_report(scheduler, *found)
                    async for found in paced(group_statuses(scheduler, now(), search=bool(reason)))
                ],
            }
        )

    return router
