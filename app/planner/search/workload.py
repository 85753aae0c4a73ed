"""What starts together: a gang that is below its minimum, a further subgroup of one, or one pod."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from app.ledger.job import Job
from app.ledger.pod_sets import SetKey, lacking_subgroups, size_of
from app.ledger.records import Task
from app.model.membership import GroupKey

WorkloadKey = GroupKey | str  # a pod's UID
HasPlace = Callable[[str], bool]


class Subgroups(NamedTuple):
    """Those of one policy that are not whole yet. Each starts whole or not at all, and `minimum` must."""

    sets: tuple["PodSet", ...]
    minimum: int

    def lacks(self, has_place: HasPlace) -> int:
        gaps = [(subgroup.lacks(has_place)[0], subgroup.minimum) for subgroup in self.sets]
        untouched = sorted(gap for gap, size in gaps if gap == size)
        further = max(self.minimum - (len(gaps) - len(untouched)), 0)
        absent = max(further - len(untouched), 0)  # at least a pod each
        return sum(gap for gap, size in gaps if gap < size) + sum(untouched[:further]) + absent


class PodSet(NamedTuple):
    """`minimum` of these pods must start, and so must the minimum of each role."""

    name: str
    pods: tuple[Task, ...]  # by task priority and age
    minimum: int
    roles: tuple["PodSet", ...] = ()
    subgroups: tuple[Subgroups, ...] = ()

    def lacks(self, has_place: HasPlace) -> tuple[int, dict[str, int]]:
        """How many more pods need a place, at least, in all and by role."""
        by_role = {role.name: missing for role in self.roles if (missing := role.lacks(has_place)[0])}
        placed = sum([has_place(task.pod.uid) for task in self.pods])
        for_subgroups = sum(policy.lacks(has_place) for policy in self.subgroups)
        return max(self.minimum - placed, sum(by_role.values()), for_subgroups), by_role

    def first_choice(self, has_place: HasPlace = lambda _: False, but: Container[str] = ()) -> list[Task]:
        """Those that would make it whole: its subgroups, the roles' minimums, and then the rest in order."""
        choice = _Choice(self, has_place, but)
        for policy in self.subgroups:
            begun = [s for s in policy.sets if any(has_place(task.uid) for task in s.pods)]
            others = [s for s in policy.sets if s not in begun and s.pods[0].uid not in but]
            others.sort(key=lambda subgroup: subgroup.minimum)
            for subgroup in (*begun, *others[: max(policy.minimum - len(begun), 0)]):
                choice.complete(subgroup)
        for pod_set in (*self.roles, self):
            choice.complete(pod_set)
        return list(choice.chosen.values())

    @property
    def needed(self) -> Sequence[Task]:
        """The same, before any has a place."""
        return self.pods if len(self.pods) == self.minimum else self.first_choice()

    @property
    def is_complete(self) -> bool:
        """Whether enough pods exist, room aside."""
        return not self.lacks(lambda _: True)[0]


class _Choice:
    def __init__(self, root: PodSet, has_place: HasPlace, but: Container[str]) -> None:
        self.chosen: dict[str, Task] = {}
        self._has_place, self._but = has_place, but
        self._subgroup_of = {t.uid: s for policy in root.subgroups for s in policy.sets for t in s.pods}

    def complete(self, pod_set: PodSet) -> list[str]:
        """Returns the pods that it has added."""
        free = {t.uid: t for t in pod_set.pods if t.uid not in self.chosen and not self._has_place(t.uid)}
        missing, added = pod_set.minimum - len(pod_set.pods) + len(free), []
        for uid, task in free.items():
            if missing <= 0:
                break
            if uid not in self.chosen and uid not in self._but:
                self.chosen[uid], subgroup = task, self._subgroup_of.get(uid, pod_set)
                along = [uid] if subgroup is pod_set else [uid, *self.complete(subgroup)]
                missing -= sum(other in free for other in along)
                added += along
        return added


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


def workload_key(job: Job, task: Task) -> WorkloadKey:
    return job.key if isinstance(job.key, GroupKey) and job.gathers(task) else task.uid


def is_whole(job: Job, tasks: Iterable[Task]) -> bool:
    """Whether exactly these must start, for the gang or its next subgroup."""
    tasks = list(tasks)
    return bool(tasks) and not job.lacks(tasks)[0] and (bool(job.policies) or len(tasks) == job.missing)


def single(job: Job, task: Task) -> Workload:
    """A pod without a group, or a gang's elastic member."""
    return Workload(task.uid, job, PodSet("", (task,), 1))


def gang(job: Job, members: Sequence[Task]) -> Workload:
    assert isinstance(job.key, GroupKey)
    missing, by_role = job.lacks()
    subgroups: tuple[Subgroups, ...] = ()
    if job.policies:
        members, subgroups = _with_subgroups(job, members if missing else list(filter(job.gathers, members)))
        missing = max(missing, 1)
    roles = (
        PodSet(role, tuple(task for task in members if task.pod.member.role == role), minimum)
        for role, minimum in by_role.items()
    )
    return Workload(job.key, job, PodSet("", tuple(members), missing, tuple(roles), subgroups))


def _with_subgroups(job: Job, members: Sequence[Task]) -> tuple[list[Task], tuple[Subgroups, ...]]:
    """Leaves out the members of subgroups of which too few pods exist."""
    counted, by_key = job.subgroups, dict[SetKey, list[Task]]()
    for task in members:
        if (key := job.subgroup_of(task)) and counted[key] < size_of(key):
            by_key.setdefault(key, []).append(task)
    short = {key: PodSet(key.name, tuple(pods), size_of(key) - counted[key]) for key, pods in by_key.items()}
    left_out = {task.uid for subgroup in short.values() if not subgroup.is_complete for task in subgroup.pods}
    lacking = lacking_subgroups(job.policies, counted)
    subgroups = (
        Subgroups(
            tuple(s for key, s in short.items() if key.policy == policy and s.is_complete), lacking[policy]
        )
        for policy in job.policies
    )
    return [task for task in members if task.uid not in left_out], tuple(subgroups)
