"""Sorts a workload's pods into the sets that each need a domain of their own."""

from collections.abc import Iterable

from app.ledger.pod_sets import AFFINE, SetKey, sets_of
from app.ledger.records import Task
from app.planner.search.arrange import Arranger


class Subsets:
    def __init__(self, arranger: Arranger) -> None:
        self._arranger, self._job = arranger, arranger.workload.job
        pods = [t for t in arranger.workload.root.pods if t.pod.rules.affinity and not arranger.follows(t)]
        numbers = {terms: at for at, terms in enumerate(dict.fromkeys(t.pod.rules.affinity for t in pods))}
        # One company is the gang's own concern. Several, as a JobSet makes them, each want their own domain.
        self._companies = {
            t.uid: SetKey(AFFINE, str(numbers[t.pod.rules.affinity])) for t in pods if len(numbers) > 1
        }
        self._below: dict[str, list[SetKey]] = {}

    def split(self, parent: SetKey, tasks: Iterable[Task]) -> dict[SetKey | None, list[Task]]:
        """By the widest set below the parent that has a level, or must start whole. None is for the rest."""
        if not (self._job.has_topology or self._companies):
            return {None: list(tasks)}
        subsets: dict[SetKey | None, list[Task]] = {}
        for task in tasks:
            subsets.setdefault(
                next((k for k in self._sets(task) if k.depth > parent.depth), None), []
            ).append(task)
        return subsets

    def in_order(self, parent: SetKey, tasks: Iterable[Task]) -> list[Task]:
        """The largest subset first, and within each the largest pod."""
        subsets = self.split(parent, sorted(tasks, key=self._arranger.order)).values()
        return [task for pods in sorted(subsets, key=len, reverse=True) for task in pods]

    def _sets(self, task: Task) -> list[SetKey]:
        if task.uid not in self._below:
            keys = [
                key for key in sets_of(task.pod, self._job.group) if key.policy or self._job.topology_of(key)
            ]
            self._below[task.uid] = [*keys, *filter(None, [self._companies.get(task.uid)])]
        return self._below[task.uid]
