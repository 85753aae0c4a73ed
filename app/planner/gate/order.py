"""The one order, at the gate. There jobs compete for limits, and pods that are through count as use."""

from app.ledger.job import Job
from app.planner.gate.account import GateAccount
from app.planner.policy.order import Order
from app.planner.view import View
from app.quota.charges import UNIT, add, scaled
from app.quota.shares import fullness
from app.quota.used import NO_DEMAND


class GateOrder(Order):
    def __init__(self, view: View, account: GateAccount) -> None:
        super().__init__(view)
        self._account = account

    def share_of(self, job: Job) -> float:
        through = self._account.by_job.get(job.key, NO_DEMAND).amounts
        if not (used := add(dict(self.view.usage.by_job.get(job.key, {})), through)):
            return 0
        queues = reversed(self._tree.lineage(job.queue))
        allotments = (queue.allotment(pool) for queue in queues for pool in (*queue.pools, None))
        return fullness(used, {name: n for each in allotments for name, n in scaled(each.capability).items()})

    def fullness(self, branch: str) -> tuple[float, float]:
        """Siblings compete only for an ancestor's capability, so that is what their use is a part of."""
        tree, part = self._tree, 0.0
        path = tree.path(branch.rstrip("/"))
        for ancestor in map(tree.queue, path[: path.index(branch)]):
            for pool in (None, *ancestor.pools):
                for resource, limit in ancestor.allotment(pool).capability.items():
                    use = sum(
                        self._account.committed(member, resource, pool) for member in tree.members(branch)
                    )
                    part = max(part, use / max(UNIT * limit, 1))
        return part / tree.queue(branch).weight, 0
