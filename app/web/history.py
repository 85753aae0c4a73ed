"""The routes that say what has run, and who has used how much."""

import re
from collections.abc import Awaitable
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from app.history.answers import HistoryAnswer, RunQuery, UsageAnswer
from app.history.periods import Period, read_moment
from app.service.clock import now
from app.service.extender import Extender
from app.service.history import NoHistory
from app.web.replies import json_reply

_MOST_RUNS = 5000
_FOR_EVER = 2**62
_MOMENT = "In RFC 3339, a date in UTC, or how long ago, such as 12h or 30d."


async def _period(
    since: Annotated[str, Query(description=_MOMENT)] = "",
    until: Annotated[str, Query(description="Likewise.")] = "",
) -> Period:
    period = Period(_moment("since", since, 0), _moment("until", until, _FOR_EVER))
    if period.end < period.start:
        raise HTTPException(400, f"until {until!r} is before since {since!r}")
    return period


def _moment(parameter: str, text: str, otherwise: int) -> int:
    try:
        return read_moment(text, now()) if text else otherwise
    except ValueError as error:
        raise HTTPException(400, f"{parameter}: {error}") from None


def _place(after: str) -> tuple[int, str] | None:
    if found := re.fullmatch(r"(?s)(-?[0-9]{1,12})_(.*)", after):
        return int(found[1]), found[2]
    if after:
        raise HTTPException(400, f"after: {after[:100]!r} is not the `next` of an answer")
    return None


async def _reply(answer: Awaitable[object]) -> Response:
    try:
        return json_reply(await answer)
    except NoHistory as error:
        raise HTTPException(503, str(error)) from None


Asked = Annotated[Period, Depends(_period)]


def history_routes(extender: Extender) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Views"])

    @router.get("/history", response_model=HistoryAnswer)
    async def runs(
        period: Asked,
        namespace: str = "",
        queue: Annotated[str, Query(description="With the queues below it.")] = "",
        limit: Annotated[int, Query(ge=1, le=_MOST_RUNS)] = 1000,
        order: Annotated[Literal["newest", "oldest"], Query(description="Which start first.")] = "newest",
        after: Annotated[str, Query(description="The `next` of the page before.")] = "",
    ) -> Response:
        """A row for each run that was going in that period: who, where, how much, and why it ended."""
        below = extender.scheduler.ledger.catalog.tree.members(queue) if queue else ()
        queues = tuple(dict.fromkeys([queue, *below])) if queue else ()
        query = RunQuery(period, namespace, queues, limit, order == "oldest", _place(after))
        return await _reply(extender.history.runs(query))

    @router.get("/usage", response_model=UsageAnswer)
    async def usage(period: Asked, by: Literal["queue", "namespace", "pool"] = "queue") -> Response:
        """The device hours of that period. A part of a card counts as that fraction."""
        return await _reply(extender.history.usage(period, by))

    return router
