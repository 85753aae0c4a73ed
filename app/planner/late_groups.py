"""A pod waits a moment for a group that may be on its way, or it would start alone.

Its owner may be seen after it. Even a plain Job, which is no gang, says how many pods will follow the first.
And Volcano's controller gives a plain workload's pods their group only after they are made.
"""

from math import inf

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal
from app.planner.settings import Settings
from app.planner.timers import Timers
from app.workloads.gangs import MISPLACED, was_wished_a_gang
from app.workloads.table import BY_RESOURCE

PATIENCE = 10


class LateGroups:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._awaits_volcano = ledger, settings.own_podless_groups
        self.until: Timers[str] = Timers()  # by UID
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if not (new and new.pending and self._may_wait(new)):
            if old:
                self.until.cancel(old.uid)
        elif old is None:
            self.until.start(new.uid, new.pod.created + PATIENCE)

    def waits(self, task: Task) -> Refusal | None:
        pod, member, owners = task.pod, task.pod.member, self._ledger.owners
        is_new = task.uid in self.until
        if member.kin and not member.group:
            owner = f"{BY_RESOURCE[member.kin.kind].name} {member.kin.owner}"
            if member.kin.must_be_gang:
                return Refusal(Reason.NO_OWNER, owner)
            if is_new and owners.is_unseen(pod):
                return Refusal(Reason.AWAITS_OWNER, owner)
        if is_new and pod.controller and owners.lacks_job(pod):
            return Refusal(Reason.AWAITS_OWNER, f"Job {pod.controller.name}")
        if member.group:
            return None
        outline = owners.of(pod.namespace, member.kin)[0] if member.kin else owners.job_of(pod)
        if outline and was_wished_a_gang(outline, member.kin.seat.role if member.kin else ""):
            return Refusal(Reason.BAD_OWNER, MISPLACED)
        if is_new and self._awaits_volcano and self._ledger.catalog.has_volcano_groups:
            return Refusal(Reason.AWAITS_GROUP)
        return None

    def holds_up(self, gang: Job) -> bool:
        """Until their Jobs are seen, the pods of two Jobs under one label could be taken for one gang."""
        new = (task for uid, task in gang.pending.items() if uid in self.until)
        return self.until.next < inf and any(map(self.waits, new))

    def _may_wait(self, task: Task) -> bool:
        member = task.pod.member
        may_join = not member.group and (self._awaits_volcano or member.kin)
        return bool(may_join or self._ledger.owners.lacks_job(task.pod)) and self._ledger.jobs.is_ours(task)
