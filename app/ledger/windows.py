"""The nodes' maintenance windows that have not ended, and which of them a pod would run into."""

from math import inf

from sortedcontainers import SortedList

from app.ledger.records import Task
from app.ledger.time_limits import TimeLimits
from app.model.maintenance import Window

WITHOUT_LIMIT = 24 * 3600  # so long before a window, a pod with no time limit is kept off


class Windows:
    def __init__(self, time_limits: TimeLimits) -> None:
        self._time_limits = time_limits
        self.by_node: dict[str, Window] = {}
        self._starts: SortedList[float] = SortedList()
        self._ends: SortedList[tuple[float, str]] = SortedList()
        self._now = 0.0

    def put(self, node: str, window: Window | None) -> None:
        if old := self.by_node.pop(node, None):
            self._starts.remove(old.start)
            self._ends.remove((old.end, node))
        if window and window.end > self._now:
            self.by_node[node] = window
            self._starts.add(window.start)
            self._ends.add((window.end, node))

    def expire(self, now: float) -> list[str]:
        """The nodes whose window has just ended."""
        self._now, ended = now, []
        while self.next_end <= now:
            ended.append(self._ends[0][1])
            self.put(ended[-1], None)
        return ended

    @property
    def next_end(self) -> float:
        return self._ends[0][0] if self._ends else inf

    def closes_at(self, task: Task, node: str) -> float:
        """The last moment at which the pod could start on that node before its window."""
        window = self.by_node.get(node)
        return window.start - self.time_needed(task) if window else inf

    def last_in_the_way(self, task: Task) -> float | None:
        """The start of the last window that the pod would run into if it started now."""
        count = self._starts.bisect_left(self._now + self.time_needed(task))
        return self._starts[count - 1] if count else None

    def time_needed(self, task: Task) -> float:
        """A DaemonSet's pod can go nowhere else, and the maintenance itself may need it, as for a driver."""
        pod = task.pod
        if pod.member.preemptable or (pod.controller and pod.controller.kind == "DaemonSet"):
            return -inf
        # A limit that counts for nothing earns the pod no place, but does show that it will run for days.
        return self._time_limits.trusted(task) or max(pod.member.time_limit, WITHOUT_LIMIT)
