"""What an eviction costs, in GPU seconds: the work that stops, and the workload's wait for the slowest victim."""

from collections.abc import Iterable

from app.ledger.records import Task
from app.planner.view import View

LOST_PER_DEVICE = 1800  # the work since the last checkpoint, and the restart
_LONGEST_WAIT = 600  # or a long grace period would be a shield
_WITHOUT_DEVICES = 0.01


def harm(stopped: float, wanted: float, wait: float) -> float:
    return stopped * LOST_PER_DEVICE + wanted * wait


def devices(view: View, tasks: Iterable[Task]) -> float:
    return sum(view.usage.devices(task) or _WITHOUT_DEVICES for task in tasks)


def devices_stopped(view: View, victim: Task) -> float:
    """A hold loses no work, and a pod that is leaving loses its work anyway."""
    is_running = victim.uid not in view.ledger.holds and victim.uid not in view.ledger.leaving
    return devices(view, [victim]) if is_running else 0


def expected_wait(view: View, victim: Task) -> float:
    """Seconds until it has gone. Most pods exit early, but one that is still there after ten minutes will not."""
    pod = victim.pod
    if victim.uid in view.ledger.holds:
        return 0
    if not pod.terminating:
        return min(view.ledger.grace_of(victim), _LONGEST_WAIT)
    left = max(pod.deleted_at - view.now, 0)
    has_lingered = pod.grace - left >= _LONGEST_WAIT
    return left if has_lingered else min(left, _LONGEST_WAIT)
