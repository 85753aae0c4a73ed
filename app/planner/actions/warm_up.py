"""Does in small steps what the next question to a cache would otherwise do in one."""

from app.planner.search.pauses import Search
from app.planner.view import View

_NODES_AT_ONCE = 32
_FEW_CHANGES = 64


class WarmUp:
    def __init__(self, view: View) -> None:
        self._view, self._ledger = view, view.ledger
        self._changes_at = self._offers_at = 0

    @property
    def is_due(self) -> bool:
        ledger = self._ledger
        return (
            ledger.changes.position - self._changes_at > _FEW_CHANGES
            or self._offers_at != ledger.offers.position
            or ledger.dra.is_behind
        )

    def run(self) -> Search[None]:
        view, ledger = self._view, self._ledger
        yield from ledger.dra.catch_up()
        changed, self._changes_at = ledger.changes.since(self._changes_at), ledger.changes.position
        offers_changed, self._offers_at = self._offers_at != ledger.offers.position, ledger.offers.position
        for count, name in enumerate(list(ledger.nodes if changed is None else changed), 1):
            if offers_changed and (state := ledger.nodes.get(name)) and state.offer:
                _ = state.room.signature, state.empty.signature
            if count % _NODES_AT_ONCE == 0:
                yield
        while not view.usage.catch_up(_NODES_AT_ONCE):
            yield
        if not offers_changed:
            return
        for shape in [s for line in ledger.jobs.lines.values() for s in line.shapes]:
            view.placer.fits_ever(shape)
            yield
