"""Keeps a pending task in its gang for each member that is expected, so that every search places it too.

It is no pod. The ledger does not list it, kube-scheduler never asks about it, and no bind waits for it.
"""

from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from math import inf

from app.ledger.counts import tally
from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.planner.expected.likeness import expected_pod
from app.planner.expected.roster import Roster, SeatKey
from app.planner.faults import Faults
from app.planner.late_groups import PATIENCE
from app.planner.settings import Settings
from app.planner.timers import Timers

_MOST_IN_A_NAMESPACE = 10_000  # they take memory, and one small object can ask for any number
_AFTER_A_SUCCESS = 60  # seconds; an owner that has failed or is suspended makes no more
_LOOK_AGAIN = 1  # seconds, for members whose devices cannot be judged yet


@dataclass
class _Gang:
    roster: Roster
    models: dict[SeatKey, Task] = field(default_factory=dict)
    members: dict[SeatKey, list[Task]] = field(default_factory=dict)


class ExpectedMembers:
    def __init__(self, ledger: Ledger, faults: Faults, settings: Settings) -> None:
        self._ledger, self._faults, self._timeout = ledger, faults, settings.late_members_timeout
        self.until: Timers[GroupKey] = Timers()  # for gangs whose leaders are bound
        self._gangs: dict[GroupKey, _Gang] = {}
        self._changed: dict[GroupKey, None] = {}
        self._unseen: Timers[GroupKey] = Timers()  # gangs whose owner may be on its way
        self._flawed: Timers[GroupKey] = Timers()
        self._in_namespace: dict[str, int] = {}
        self._left_out: dict[str, dict[GroupKey, None]] = {}  # by a namespace that expects too many
        ledger.indexes.append(self)
        ledger.owners.on_change = self._changed.setdefault

    @property
    def next_deadline(self) -> float:
        return -inf if self._changed else min(self.until.next, self._unseen.next)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        for task in (old, new):
            if task and (key := task.pod.member.group) and (task.pod.member.kin or key in self._gangs):
                self._changed[key] = None

    def follow(self, now: float) -> None:
        for timers in (self.until, self._unseen, self._flawed):
            for key in timers.expire(now):
                self._changed[key] = None
        while self._changed:
            key, _ = self._changed.popitem()
            job = self._ledger.jobs.by_key.get(key) or Job(key, self._ledger.catalog)
            with self._faults.blaming(job):
                self._update(key, job, now)

    def _update(self, key: GroupKey, job: Job, now: float) -> None:
        gang = self._gangs.setdefault(key, _Gang(Roster(self._ledger, key)))
        roster = gang.roster
        roster.update(job)
        self.until.cancel(key)
        wanted = self._wanted(key, job, roster, now) if roster.late else {}
        had = sum(map(len, gang.members.values()))
        if sum(wanted.values()) - had + self._in_namespace.get(key.namespace, 0) > _MOST_IN_A_NAMESPACE:
            self._left_out.setdefault(key.namespace, {})[key] = None
            wanted = {}
        for seat in dict.fromkeys(chain(gang.members, wanted)):
            self._fill(key, gang, seat, wanted.get(seat, 0))
        if had and not gang.members:
            self._changed.update(self._left_out.pop(key.namespace, {}))
        if any(model.shape.flaw for model in gang.models.values()):
            self._flawed.start(key, now + _LOOK_AGAIN)

        first = min((roster.late[seat].late.stage for seat in gang.members), default=None)
        is_incomplete = first is not None and first <= roster.first_stage(job.pending.values())
        if job.has_incomplete_stage != is_incomplete:
            job.has_incomplete_stage = is_incomplete
            if job.pending:
                self._ledger.jobs.touch(job.first)
        if not roster.late:
            del self._gangs[key]

    def _wanted(self, key: GroupKey, job: Job, roster: Roster, now: float) -> dict[SeatKey, int]:
        """They are expected while an earlier stage has yet to start, and for a time after the last bind."""
        if now < (until := self._deadline(job)):
            self.until.start(key, until)
            roster.pass_over_gated()
        unbound, wanted = roster.unbound, dict[SeatKey, int]()
        if not job.placed and now < (seen_by := self._owner_expected_until(unbound)):
            self._unseen.start(key, seen_by)  # a guess at its members might bind a leader in vain
            return wanted
        after = -inf if now < until else roster.first_stage(unbound)
        lacking, _ = job.lacks(task for task in unbound if task.uid not in job.placed)
        for seat, (late, _) in roster.late.items():
            if late.stage > after and roster.model(seat) and (number := min(roster.vacancies(seat), lacking)):
                wanted[seat] = number
                lacking -= number
        return wanted

    def _deadline(self, job: Job) -> float:
        """A first role may be short, and the next is made just as it succeeds."""
        bound = (task.pod for task in job.placed.values() if not task.pod.waiting)
        deadlines = [pod.started + self._timeout for pod in bound]
        for pod in (task.pod for task in job.finished.values() if task.pod.phase == "Succeeded"):
            ended = pod.end.at if pod.end and pod.end.at else inf
            deadlines.append(min(pod.started + self._timeout, ended + _AFTER_A_SUCCESS))
        return max(deadlines, default=-inf)

    def _owner_expected_until(self, tasks: list[Task]) -> float:
        pods = (task.pod for task in tasks)
        orphans = (
            pod for pod in pods if pod.member.kin and self._ledger.owners.lacks(pod.namespace, pod.member.kin)
        )
        return max((pod.created for pod in orphans), default=-inf) + PATIENCE

    def _fill(self, key: GroupKey, gang: _Gang, seat: SeatKey, number: int) -> None:
        """Members that are as they were stay, and with them the room that is held for them."""
        ledger, name = self._ledger, "/".join(map(str, (*key, seat.implied, *seat.seat)))
        before, old = gang.models.pop(seat, None), gang.members.pop(seat, [])
        model = self._model(key, gang.roster, seat) if number else None
        if model and before and _says(model) == _says(before):
            model = before
        new = old[:number] if model is before else []
        unchanged = len(new)
        if model:
            new += [_copy(model, name, at) for at in range(unchanged, number)]
            gang.models[seat], gang.members[seat] = model, new
        for pair in zip_longest(old[unchanged:], new[unchanged:]):
            ledger.expect(*pair)
        if len(new) != len(old):
            tally(self._in_namespace, key.namespace, len(new) - len(old))
        if model and model.shape.dra:
            ledger.dra.chores.use(name, key.namespace, model.shape.dra.selectors)
        elif before and before.shape.dra:
            ledger.dra.chores.drop(name, key.namespace)

    def _model(self, key: GroupKey, roster: Roster, seat: SeatKey) -> Task:
        like, shape = roster.likeness(seat)
        pod = expected_pod(key, seat.seat, like.pod, roster.earliest.pod)
        return replace(self._ledger.resolve(Task(pod, replace(shape, dra=None))), pod=pod)


def _says(model: Task) -> object:
    """All but the name, age and labels, in which the real pods of one seat differ too."""
    pod = model.pod
    return model.shape, pod.rules, pod.member, pod.waiting, pod.priority


def _copy(model: Task, name: str, at: int) -> Task:
    pod, uid = model.pod, f"{name}/{at}"
    refs = pod.claims_of_a_copy(uid)
    return replace(model, pod=replace(pod, uid=uid, name=f"{pod.name}-{at}", resource_claims=refs))
