"""What starts together: a gang that is below its minimum, or one pod."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.ledger.job import Job
from app.ledger.records import Task
from app.model.membership import GroupKey

WorkloadKey = GroupKey | str  # a pod's UID


class PodSet(NamedTuple):
    """`minimum` of these pods must start, and so must the minimum of each child."""

    name: str
    pods: tuple[Task, ...]  # by task priority and age
    minimum: int
    children: tuple["PodSet", ...] = ()  # roles
    preferred: str = ""  # a node label whose value its pods should share

    def lacks(self, has_place: Callable[[str], bool]) -> tuple[int, dict[str, int]]:
        """How many more pods need a place, in all and by role."""
        by_role = {role.name: missing for role in self.children if (missing := role.lacks(has_place)[0])}
        placed = sum([has_place(task.pod.uid) for task in self.pods])
        return max(self.minimum - placed, sum(by_role.values())), by_role

    def first_choice(self, has_place: Callable[[str], bool] = lambda _: False) -> list[Task]:
        """Those that would make it whole: the roles' minimums, and then the rest in order."""
        chosen = {task.uid: task for role in self.children for task in role.first_choice(has_place)}
        missing = self.lacks(has_place)[0]
        for task in self.pods:
            if len(chosen) < missing and not has_place(task.uid):
                chosen.setdefault(task.uid, task)
        return list(chosen.values())

    @property
    def is_complete(self) -> bool:
        """Whether enough pods exist, room aside."""
        return not self.lacks(lambda _: True)[0]


class Workload(NamedTuple):
    key: WorkloadKey
    job: Job
    root: PodSet

    @property
    def is_gang(self) -> bool:
        return isinstance(self.key, GroupKey)

    @property
    def name(self) -> str:
        return f"gang {self.key}" if self.is_gang else self.root.pods[0].pod.key


def workload_key(job: Job, uid: str) -> WorkloadKey:
    return job.key if isinstance(job.key, GroupKey) and job.is_forming else uid


def single(job: Job, task: Task) -> Workload:
    """A pod without a group, or a gang's elastic member."""
    return Workload(task.uid, job, PodSet("", (task,), 1))


def gang(job: Job, members: Sequence[Task], preferred: str) -> Workload:
    assert isinstance(job.key, GroupKey)
    missing, by_role = job.lacks()
    roles = (
        PodSet(role, tuple(task for task in members if task.pod.member.role == role), minimum)
        for role, minimum in by_role.items()
    )
    return Workload(job.key, job, PodSet("", tuple(members), missing, tuple(roles), preferred))
