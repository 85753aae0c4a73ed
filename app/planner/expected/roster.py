"""The seats of one gang: which of them its pods have taken, and which its owners will fill later."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import inf
from typing import NamedTuple

from app.ledger.job import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.model.kin import Kin, Seat
from app.model.membership import GroupKey
from app.planner.expected.likeness import read_template, shape_as_admitted, shape_of
from app.workloads.gangs import Late, gang_key, late_members


class SeatKey(NamedTuple):
    implied: GroupKey | None  # a declared gang may span several of those that its pods' owners imply
    seat: Seat


class LateSeat(NamedTuple):
    late: Late
    template: Task | None  # as its owner describes the pod


class Roster:
    def __init__(self, ledger: Ledger, key: GroupKey) -> None:
        self._ledger, self._namespace = ledger, key.namespace
        self.late: dict[SeatKey, LateSeat] = {}  # by stage
        self.pods: dict[SeatKey, list[Task]] = {}
        self._leaders: dict[tuple[GroupKey | None, str, str], Task] = {}  # by role and replica
        self._earliest: Task | None = None
        self._owners: object = None  # as they were when the late seats were read

    def update(self, job: Job) -> None:
        """Only a gang that is below its minimum lacks anybody."""
        by_kin: dict[Kin | None, list[Task]] = {}
        if job.is_forming:
            for task in self._counting(job):
                by_kin.setdefault(task.pod.member.kin, []).append(task)
        self.pods, self._leaders, kins = {}, {}, dict[GroupKey | None, Kin]()
        self._earliest = None
        for kin, tasks in by_kin.items():
            implied, seat = self._implied(kin) if kin else None, kin.seat if kin else Seat()
            self.pods.setdefault(SeatKey(implied, seat), []).extend(tasks)
            if kin and seat.is_leader:  # one that states the size leads a whole gang, and not only its role
                self._leaders[implied, "" if kin.size else seat.role, seat.replica] = tasks[0]
            if kin and implied:
                kins[implied] = kin
        owners = {implied: self._ledger.owners.of(self._namespace, kin) for implied, kin in kins.items()}
        if owners != self._owners:
            seats = chain.from_iterable(self._read(implied, kin) for implied, kin in kins.items())
            self._owners, self.late = owners, dict(sorted(seats, key=lambda pair: pair[1].late.stage))

    def pass_over_gated(self) -> None:
        """A late member that has yet to pass a gate cannot take its room, so it is still expected."""
        for key in self.late.keys() & self.pods.keys():
            self.pods[key] = [t for t in self.pods[key] if not (t.pod.waiting and t.pod.waiting.gated)]

    @property
    def unbound(self) -> list[Task]:
        """Also those that are gated, or whose Binding is on its way."""
        return [task for tasks in self.pods.values() for task in tasks if task.pod.waiting]

    @property
    def earliest(self) -> Task:
        """The oldest pod of those that are not bound yet, or else of all."""
        if self._earliest is None:
            pods = self.unbound or chain(*self.pods.values())
            self._earliest = min(pods, key=lambda task: (task.pod.created, task.pod.name))
        return self._earliest

    def first_stage(self, tasks: Iterable[Task]) -> float:
        uids = {task.uid for task in tasks}
        seats = (key for key, pods in self.pods.items() if any(task.uid in uids for task in pods))
        return min((self.late[key].late.stage if key in self.late else 0 for key in seats), default=inf)

    def vacancies(self, key: SeatKey) -> int:
        return max(self.late[key].late.number - len(self.pods.get(key, ())), 0)

    def model(self, key: SeatKey) -> Task | None:
        """A real pod shows what admission adds to a template, such as a sidecar."""
        if pods := self.pods.get(key):
            return pods[0]
        return self.late[key].template or self._leader_of(key)

    def likeness(self, key: SeatKey) -> tuple[Task, Shape]:
        """For a seat that has a model."""
        (late, template), model = self.late[key], self.model(key)
        assert model
        if model is not template:
            return model, shape_of(model)
        leader = self._leader_of(key)
        if leader and late.has_leaders_spec:
            return model, shape_of(leader)
        return model, shape_as_admitted(self._ledger, model, self.earliest)

    def _leader_of(self, key: SeatKey) -> Task | None:
        leaders = (self._leaders.get((key.implied, role, key.seat.replica)) for role in (key.seat.role, ""))
        return next(filter(None, leaders), None)

    def _counting(self, job: Job) -> Iterator[Task]:
        """The members that count toward its minimum, or will once they are bound."""
        for task in chain(*(tasks.values() for tasks in (job.placed, job.finished, job.pending, job.others))):
            is_lost = task.pod.terminating or task.pod.phase == "Failed"
            if self._ledger.jobs.is_ours(task) and not (is_lost or task.pod.is_expected):
                yield task

    def _implied(self, kin: Kin) -> GroupKey | None:
        outline, apart = self._ledger.owners.of(self._namespace, kin)
        return gang_key(self._namespace, kin, outline, apart=apart)

    def _read(self, implied: GroupKey | None, kin: Kin) -> Iterator[tuple[SeatKey, LateSeat]]:
        outline, apart = self._ledger.owners.of(self._namespace, kin)
        for late in late_members(self._namespace, kin, outline, apart=apart):
            template = read_template(self._ledger, self._namespace, late.manifest) if late.manifest else None
            yield SeatKey(implied, late.seat), LateSeat(late, template)
