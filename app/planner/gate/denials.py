"""When to try again to lift gates whose patches were denied.

A policy that denies one pod's patch mostly denies those of its whole namespace. So a few pods of each
namespace are tried, less and less often, and the rest follow once one has got through.
"""

from itertools import islice

from app.planner.timers import Timers

_FIRST_WAIT, _LONGEST_WAIT = 2, 30
_TRIED_AT_ONCE = 4


class Denials:
    def __init__(self) -> None:
        self.next_try: Timers[str] = Timers()  # by namespace
        self._pods: dict[str, dict[str, None]] = {}  # the UIDs in each; the first are tried next
        self._waits: dict[str, float] = {}

    def denied(self, namespace: str, uid: str, now: float) -> None:
        pods = self._pods.setdefault(namespace, {})
        pods.pop(uid, None)
        pods[uid] = None
        if namespace not in self.next_try:
            self._wait(namespace, now)

    def ended(self, namespace: str, uid: str, *, lifted: bool) -> list[str]:
        """For a pod that is no longer at the gate. Returns those that are now worth trying at once."""
        pods = self._pods.get(namespace, {})
        if uid not in pods:
            return []
        del pods[uid]
        if lifted or not pods:
            del self._pods[namespace], self._waits[namespace]
            self.next_try.cancel(namespace)
        return list(pods) if lifted else []

    def due(self, now: float) -> list[str]:
        uids: list[str] = []
        for namespace in self.next_try.expire(now):
            uids += islice(self._pods[namespace], _TRIED_AT_ONCE)
            self._wait(namespace, now)
        return uids

    def _wait(self, namespace: str, now: float) -> None:
        wait = self._waits[namespace] = min(2 * self._waits.get(namespace, _FIRST_WAIT / 2), _LONGEST_WAIT)
        self.next_try.start(namespace, now + wait)
