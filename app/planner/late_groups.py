"""A pod waits a moment for a group that may be on its way, or it would start alone.

Its owner may be seen after it. Even a plain Job, which is no gang, says how many pods will follow the first.
And Volcano's controller gives a plain workload's pods their group only after they are made.
"""

from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal
from app.planner.settings import Settings
from app.planner.timers import Timers
from app.workloads.table import BY_RESOURCE

PATIENCE = 10


class LateGroups:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._awaits_volcano = ledger, settings.own_podless_groups
        self.until: Timers[str] = Timers()  # by UID
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and new.pending and not new.pod.member.group:
            if old is None and self._may_wait(new):
                self.until.start(new.uid, new.pod.created + PATIENCE)
        elif old:
            self.until.cancel(old.uid)

    def waits(self, task: Task) -> Refusal | None:
        member = task.pod.member
        if member.kin and not member.group:
            owner = f"{BY_RESOURCE[member.kin.kind].name} {member.kin.owner}"
            if member.kin.must_be_gang:
                return Refusal(Reason.NO_OWNER, owner)
            if task.uid in self.until and self._ledger.owners.is_unseen(task.pod):
                return Refusal(Reason.AWAITS_OWNER, owner)
        if task.uid in self.until and task.pod.controller and self._ledger.owners.lacks_job(task.pod):
            return Refusal(Reason.AWAITS_OWNER, f"Job {task.pod.controller.name}")
        if not member.group and (outline := self._ledger.owners.job_of(task.pod)) and outline.refusal:
            return Refusal(Reason.BAD_OWNER, outline.refusal)
        if self._awaits_volcano and self._ledger.catalog.has_volcano_groups and task.uid in self.until:
            return Refusal(Reason.AWAITS_GROUP)
        return None

    def _may_wait(self, task: Task) -> bool:
        is_unsure = self._awaits_volcano or task.pod.member.kin or self._ledger.owners.lacks_job(task.pod)
        return bool(is_unsure) and self._ledger.jobs.is_ours(task)
