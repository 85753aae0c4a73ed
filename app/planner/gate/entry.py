"""A job as the gate sees it: gated pods are pending, and those that are through are placed."""

from collections.abc import Iterator, Mapping
from itertools import islice

from app.ledger.job import Job, task_order
from app.ledger.records import Task
from app.model.pod import GATE
from app.planner.pod_rows import PodLine, Row, Rows


def gate_state(task: Task) -> tuple[bool, bool]:
    """Whether it is through, and whether another controller's gate keeps it."""
    if (waiting := task.pod.waiting) is None:
        return False, False
    return bool(waiting.admitted) and GATE not in waiting.gates, any(gate != GATE for gate in waiting.gates)


class Entry:
    """`job` is a copy. Of like waiting pods it has only the first few, and others follow as those go."""

    def __init__(self, job: Job, real: Job | None, rows: Rows) -> None:
        self.job, self._rows = job, rows
        self._waiting: list[Row] = []
        self._depth = min(_most_at_once(real), len(rows.tasks)) + 1 if real and real.is_gang else 1
        if real and real.finished and not real.group:  # when its pods were made tells which run they are of
            self._depth = len(rows.tasks)

    @property
    def has_other_gates(self) -> bool:
        return any(gate_state(self._rows.tasks[row[0].uid])[1] for row in self._rows)

    def take(
        self, lifting: Mapping[str, None], *, other_gates: bool, all_through: bool
    ) -> tuple[list[Task], list[Task]]:
        """The waiting pods to begin with, and those that are through, all or the first few of each kind."""
        rows, waiting = self._rows, list[Task]()
        let_go = (rows.tasks[uid] for uid in rows.tasks.keys() & lifting.keys())
        through = {task.uid: task for task in let_go if gate_state(task)[1] == other_gates}
        for row in rows:
            is_through, is_kept = gate_state(rows.tasks[row[0].uid])
            if is_kept != other_gates:
                continue
            pods = (task for task in rows.pods_of(row) if task.uid not in through)
            if is_through:
                through |= {task.uid: task for task in islice(pods, None if all_through else self._depth)}
            else:
                waiting += islice(pods, self._depth)
                self._waiting.append(row)
        return waiting, sorted(through.values(), key=task_order)

    def line(self) -> PodLine:
        return PodLine(self._rows.tasks, self._waiting)

    def singles(self, line: PodLine) -> Iterator[Task]:
        """The pods that can go alone. The next like one is pending too, for the job's place in the order."""
        job = self.job
        for task in line:
            if task.uid in job.placed:
                continue
            if job.gathers(task):
                line.skip_alike()
                continue
            for each in filter(None, (task, line.next_alike())):
                if each.uid not in job.pending and each.uid not in job.placed:
                    job.add(job.pending, each)
            yield task


def _most_at_once(gang: Job) -> int:
    """No workload of the gang has more pods of one kind."""
    by_role = sum(minimum for _, minimum in gang.group.min_by_role) if gang.group else 0
    return max(gang.minimum or 0, by_role, *(policy.size for policy in gang.policies))
