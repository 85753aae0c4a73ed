"""Keeps the forecasts fresh, in small steps between the verbs."""

import asyncio
from collections.abc import Callable

from app.planner.scheduler import Scheduler
from app.service.pacing import run_paced

_EVERY = 1


async def keep_forecasting(scheduler: Scheduler, unready: Callable[[], str]) -> None:
    """Also on a replica that does not act, since any may be asked."""
    forecasts = scheduler.ask.forecasts
    while True:
        await asyncio.sleep(_EVERY)
        if forecasts.is_due and not unready():
            await run_paced(forecasts.renew())
