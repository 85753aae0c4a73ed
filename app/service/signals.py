import asyncio
from collections.abc import Callable

from app.ledger.records import Task

_RECHECK = 0.25  # for what changes with time alone, such as a hand-over becoming stuck


class Signals:
    """Lets a call wait for the ledger to change on one node, or for one pod."""

    def __init__(self) -> None:
        self._waiting: dict[str, set[asyncio.Future[None]]] = {}

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if self._waiting:
            for task in filter(None, (old, new)):
                self.pulse(task.uid)
                self.pulse(task.node)

    def pulse(self, key: str) -> None:
        for future in self._waiting.get(key, ()):
            _wake(future)

    async def until(self, key: str, condition: Callable[[], object], timeout: float) -> bool:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while not condition():
            if (remaining := deadline - loop.time()) <= 0:
                return False
            future: asyncio.Future[None] = loop.create_future()
            timer = loop.call_later(min(remaining, _RECHECK), _wake, future)
            self._waiting.setdefault(key, set()).add(future)
            try:
                await future
            finally:
                timer.cancel()
                self._waiting[key].discard(future)
                if not self._waiting[key]:
                    del self._waiting[key]
        return True


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
