"""Volcano's controller gives a plain workload's pods their group only after they are made."""

from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.planner.settings import Settings
from app.planner.timers import Timers

_PATIENCE = 10


class LateGroups:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self.until: Timers[str] = Timers()  # by UID
        if settings.own_podless_groups:
            ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and new.pending and not new.pod.member.group:
            if old is None and self._ledger.jobs.is_ours(new):
                self.until.start(new.uid, new.pod.created + _PATIENCE)
        elif old:
            self.until.cancel(old.uid)

    def waits(self, task: Task) -> bool:
        return self._ledger.catalog.has_volcano_groups and task.uid in self.until
