"""Where each service runs, so that packing does not make one node's failure its outage."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import chain

from app.ledger.counts import tally_in
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.pod import Pod


class Replicas:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._nodes: dict[Hashable, dict[str, int]] = {}  # by service: how many of its pods stay on each
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        for task, change in ((old, -1), (new, 1)):
            if task and self._counts(task):
                tally_in(self._nodes, _service_of(task.pod), task.node, change)

    def sole_node(self, task: Task) -> str | None:
        """The node that runs or is held for all of its service's other replicas, if there is one.

        A gang is one replica, as a group of a LeaderWorkerSet is.
        """
        if not task.pod.is_service:
            return None
        others = chain(self._bound_nodes(task), self._held_nodes(task))
        first = next(others, None)
        return first if all(node == first for node in others) else None

    def _bound_nodes(self, task: Task) -> Iterator[str]:
        job, itself = (
            self._ledger.jobs.of(task),
            self._ledger.tasks.get(task.uid),
        )  # bound, if it may be moved
        pods = job.placed.values() if job.is_gang else filter(None, [itself])
        own = Counter(each.node for each in pods if self._counts(each))
        return (
            node for node, count in self._nodes.get(_service_of(task.pod), {}).items() if count > own[node]
        )

    def _held_nodes(self, task: Task) -> Iterator[str]:
        job, service = self._ledger.jobs.of(task), _service_of(task.pod)
        # Only an operator's service has pods in several jobs.
        for uid, hold in (self._ledger.holds if task.pod.member.kin else job.holds).items():
            is_own = hold.task.pod.member.group == job.key if job.is_gang else uid == task.uid
            if not is_own and _service_of(hold.task.pod) == service:
                yield hold.task.node

    def _counts(self, task: Task) -> bool:
        pod = task.pod
        return bool(task.node) and pod.is_service and not pod.terminating and self._ledger.jobs.is_ours(task)


def _service_of(pod: Pod) -> Hashable:
    kin = pod.member.kin
    return (pod.namespace, kin.kind, kin.owner) if kin else pod.member.owner
