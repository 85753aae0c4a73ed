"""A group's members that have ended, filed so that those of its present run are quick to find."""

from collections import Counter
from collections.abc import Iterable

from sortedcontainers import SortedList

from app.model.pod import Pod

CLOCK_SKEW = 5  # seconds by which a kubelet's clock may be ahead of the API server's


class Ended:
    def __init__(self) -> None:
        self.succeeded = Counter[str]()  # by role
        self._owned: dict[str, Counter[str]] = {}  # those that have succeeded, by controller and role
        self._bare: SortedList[tuple[float, str]] = SortedList()  # the same without one: start and role
        self._lives: SortedList[tuple[float, float, float]] = SortedList()  # of all: end, start and creation

    def count(self, pod: Pod, change: int) -> None:
        """`change` is 1 or -1."""
        file = SortedList.add if change > 0 else SortedList.remove
        if pod.end:
            file(self._lives, (pod.end.at, pod.started, pod.created))
        if pod.phase != "Succeeded":
            return
        self.succeeded[pod.member.role] += change
        if not (owner := pod.member.maker):
            file(self._bare, (pod.started, pod.member.role))
        elif roles := self._owned.get(owner, Counter()) + Counter({pod.member.role: change}):
            self._owned[owner] = roles
        else:
            del self._owned[owner]

    def succeeded_under(self, owners: Iterable[str]) -> Counter[str]:
        """By role."""
        return sum((self._owned[owner] for owner in owners if owner in self._owned), Counter())

    def succeeded_since(self, time: float) -> Counter[str]:
        """The same for the pods without a controller that started then or later."""
        return Counter(role for _, role in self._bare.irange((time, "")))

    def run_began(self, made: float) -> float:
        """When the first was made of those that ran at that time, or beside one that did."""
        began = running_since = made
        for end, started, created in reversed(self._lives):
            if running_since >= end - CLOCK_SKEW:  # not `began`: a run may have waited beside the last
                break
            running_since, began = min(running_since, started), min(began, created)
        return began
