"""Reserved room is open to a workload whose time limit ends before the reservation could start."""

from collections.abc import Iterable

from app.ledger.records import Task
from app.planner.plans.plan import Plan
from app.planner.policy.overdue import time_left
from app.planner.view import View


def ends_in_time(view: View, pods: Iterable[Task], reservation: Plan) -> bool:
    """A pod that has no limit may end at any moment, so only limits show that the start is far off."""
    spare = max((awaited.until for awaited in reservation.awaited.values()), default=0) - view.now
    return spare > 0 and all(
        view.ledger.time_limits.trusted(task) and time_left(view, task, reservation.job) <= spare
        for task in pods
    )
