"""Nobody is evicted for room that a maintenance window will have closed when the victims have gone."""

from collections.abc import Container
from dataclasses import dataclass

from app.ledger.records import Task
from app.model.pod import USUAL_GRACE
from app.planner.policy.harm import expected_wait
from app.planner.view import View


@dataclass
class OpenLongEnough:
    """Those of some nodes on which the pod could still start after the slowest pod there had left."""

    view: View
    task: Task
    among: Container[str] | None

    def __contains__(self, node: object) -> bool:
        view, name = self.view, str(node)
        if self.among is not None and name not in self.among:
            return False
        if name not in view.ledger.windows.by_node:
            return True
        waits = (
            expected_wait(view, other, in_full=True) for other in view.ledger.nodes[name].claims.values()
        )
        ready_at = view.now + max(waits, default=USUAL_GRACE) + view.settings.turn_timeout
        return ready_at <= view.ledger.windows.closes_at(self.task, name)
