from dataclasses import dataclass

from app.service.cache import Cache
from app.service.leadership import Leadership

READ_ONLY = "Berth runs with --read-only"


@dataclass(frozen=True)
class Authority:
    """Whether this process may change the cluster now. Each method returns why not, or nothing."""

    cache: Cache
    leadership: Leadership | None = None
    read_only: bool = False

    def refusal(self) -> str:
        if self.read_only:
            return READ_ONLY
        return self.cache.unready() or (self.leadership.refusal() if self.leadership else "")

    def stands_by(self) -> str:
        """A refusal that will not pass when the API server answers again."""
        return self.leadership.refusal() if self.leadership and not self.leadership.is_named else ""

    async def confirm(self) -> str:
        """For the moment before a Binding or an eviction."""
        return self.refusal() or (await self.leadership.confirm() if self.leadership else "")
