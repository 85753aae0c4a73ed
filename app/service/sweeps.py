import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable

from app.planner.scheduler import Scheduler
from app.service.authority import Authority
from app.service.clock import now

_EVERY = 0.4
_AT_REST = 5  # for what time alone changes
_REST = 10  # times as long as the last sweep's own work took


async def keep_sweeping(
    scheduler: Scheduler, authority: Authority, sweep: Callable[[], Awaitable[bool]]
) -> None:
    """Calls `sweep` while this Berth acts: whenever the cluster has changed, or it asks for another call."""

    def stamp() -> Hashable:
        ledger = scheduler.ledger
        changes = (ledger.changes.position, ledger.openings, ledger.jobs.revision)
        return changes, scheduler.ask.diagnoses, now() // _AT_REST

    seen: Hashable = None
    while True:
        busy = 0.0
        if not authority.refusal() and seen != stamp():
            started, seen = time.process_time(), stamp()
            if await sweep():
                seen = None
            busy = time.process_time() - started
        await asyncio.sleep(max(_EVERY, min(busy * _REST, _AT_REST)))
