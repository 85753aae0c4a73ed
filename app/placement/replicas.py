"""Where each service runs, so that packing does not make one node's failure its outage."""

from itertools import chain

from app.ledger.counts import tally
from app.ledger.ledger import Ledger
from app.ledger.records import Task


class Replicas:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._nodes: dict[str, dict[str, int]] = {}  # by controller: how many of its pods stay on each
        ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        for task, change in ((old, -1), (new, 1)):
            if task and self._counts(task):
                owner = task.pod.member.owner
                tally(self._nodes.setdefault(owner, {}), task.node, change)
                if not self._nodes[owner]:
                    del self._nodes[owner]

    def sole_node(self, task: Task) -> str | None:
        """The node that runs or is held for all of its service's other replicas, if there is one.

        A gang's members are of no use without each other, so they are no replicas.
        """
        if not task.pod.is_service or (job := self._ledger.jobs.of(task)).is_gang:
            return None
        itself = self._ledger.tasks.get(task.uid)
        own = itself.node if itself and self._counts(itself) else None  # of a pod that may be moved
        bound = (
            node for node, pods in self._nodes.get(task.pod.member.owner, {}).items() if pods > (node == own)
        )
        held = (hold.task.node for uid, hold in job.holds.items() if uid != task.uid)
        others = chain(bound, held)
        first = next(others, None)
        return first if all(node == first for node in others) else None

    def _counts(self, task: Task) -> bool:
        pod = task.pod
        return bool(task.node) and pod.is_service and not pod.terminating and self._ledger.jobs.is_ours(task)
