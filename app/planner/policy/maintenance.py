"""Nobody is evicted for room that a maintenance window will have closed when the victims have gone."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from app.ledger.records import Task
from app.model.pod import USUAL_GRACE
from app.placement.fit import could_ever_fit
from app.planner.policy.harm import expected_wait
from app.planner.view import View


def is_shut_out(view: View, task: Task) -> bool:
    """Whether windows have closed every node that could ever take the pod."""
    windows, known = view.ledger.windows, view.remembered()
    if (last := windows.last_in_the_way(task) if windows.by_node else None) is None:
        return False
    if (key := ("shut out", task.shape, last)) not in known:
        nodes = (
            state for name, state in view.ledger.nodes.items() if windows.closes_at(task, name) >= view.now
        )
        known[key] = not any(could_ever_fit(task.shape, state) for state in nodes)
    return bool(known[key])


def stays_open(view: View, places: Iterable[Task], victims: Iterable[Task]) -> bool:
    """Whether these placed pods could still start once the slowest victim, on whichever node, has gone."""
    windows = view.ledger.windows
    if not windows.by_node:
        return True
    ready_at = _ready_at(view, victims)
    return all(ready_at <= windows.closes_at(task, task.node) for task in places)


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
        ready_at = _ready_at(view, view.ledger.nodes[name].claims.values())
        return ready_at <= view.ledger.windows.closes_at(self.task, name)


def _ready_at(view: View, leaving: Iterable[Task]) -> float:
    waits = (expected_wait(view, task, in_full=True) for task in leaving)
    return view.now + max(waits, default=USUAL_GRACE) + view.settings.turn_timeout
