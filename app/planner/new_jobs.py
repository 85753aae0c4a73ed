"""The Jobs that are meant to run whole, for the moment in which their pods are made and first tried."""

from dataclasses import dataclass
from math import inf

from app.ledger.filing import Filing
from app.ledger.job import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.planner.timers import Timers

_PATIENCE = 5  # seconds from one pod to the next; a ResourceQuota may keep the rest from ever coming


@dataclass(slots=True)
class NewJob:
    first: Task
    untried: int  # pods that kube-scheduler has neither bound nor refused, whether or not they exist


class NewJobs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.until: Timers[JobKey] = Timers()
        self.by_key: dict[JobKey, NewJob] = {}  # in the order in which they came
        self._early = Filing[str]()  # pods that came before their Job, under its UID
        ledger.indexes.append(self)
        ledger.owners.on_new = self._job_came

    def follow(self, now: float) -> None:
        for key in self.until.expire(now):
            del self.by_key[key]
            self._ledger.openings += 1  # for whoever has waited for it

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and old is None and new.pending:
            self._note_made(new)
        elif old and old.pending and not (new and new.pending):
            self._early.file(old.uid, ())
        if new and self.by_key and (job := self.by_key.get(key := job_key(new))):
            if new.pending and new.uid == job.first.uid:
                job.first = new  # its shape follows from its ResourceClaims, which come later
            job.untried -= bool(old and _is_untried(old) and not _is_untried(new))
            if job.untried <= 0:
                self.until.start(key, -inf)

    def _job_came(self, uid: str) -> None:
        for pod in list(self._early.get(uid)):
            task = self._ledger.revise(pod, self._ledger.owners.resolve)
            self._early.file(task.uid, ())
            self._note_made(task)
            self._ledger.owners.reconsider(task)

    def _note_made(self, task: Task) -> None:
        if task.pod.member.group or not self._ledger.jobs.is_ours(task):
            return
        owners = self._ledger.owners
        if owners.lacks_job(task.pod):
            self._early.file(task.uid, (task.pod.member.owner,))
        elif (outline := owners.job_of(task.pod)) and outline.runs_whole and outline.at_once > 1:
            self.by_key.setdefault(key := job_key(task), NewJob(task, outline.at_once))
            self.until.start(key, task.pod.created + _PATIENCE)


def _is_untried(task: Task) -> bool:
    return task.pending and task.pod.waiting is not None and task.pod.waiting.refusal is None
