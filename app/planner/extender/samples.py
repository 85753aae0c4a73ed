"""What to do when kube-scheduler offers only a sample of the nodes, and the pod belongs on another.

Looking at every node is most of the scheduler's work on a large cluster, and a sample nearly always has a
node that packs about as well as the best. When it has none, that is a miss. The pod is then sent back with
an error, which the scheduler retries and autoscalers ignore, and is nominated for its node meanwhile.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest
from math import inf

from app.ledger.records import Task
from app.placement.liking import Liking, liking_of
from app.placement.sampled import packs_as_well
from app.planner.context import Context
from app.planner.extender.wakes import Wakes
from app.planner.free_room import free_room
from app.planner.plans.plan import Plan
from app.planner.search.draft import Draft
from app.planner.search.pauses import finish
from app.planner.search.workload import single

_OFTEN = 1 / 3  # a miss costs about as much as three nominations
_SAMPLES_REMEMBERED, _NOMINATED_BETWEEN_TRIALS = 16, 1000
# The first nomination may come too late for the next try. After the second, the scheduler has a reason.
_MOST_TRIES = 2
_MOST_SEARCHES = 4  # among ever less liked nodes, when a rule closes the best liked to a pod


class Samples:
    def __init__(self, context: Context, wakes: Wakes) -> None:
        self._context, self._ledger, self._wakes = context, context.ledger, wakes
        self._sent_back: dict[str, Counter[str]] = {}  # for each pod, how often for each node
        self.misses, self._miss_rate = 0, 0.0
        context.ledger.indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if old and not (new and new.pending):
            self._sent_back.pop(old.uid, None)

    @property
    def often_miss(self) -> bool:
        """Then it costs less to nominate each pod of a backlog beforehand."""
        return self._miss_rate > _OFTEN

    def note(self, *, missed: bool) -> None:
        self.misses += missed
        self._miss_rate += (missed - self._miss_rate) / _SAMPLES_REMEMBERED

    def note_nominated(self) -> None:
        """Such a pod shows no sample, so in time samples get another chance."""
        self._miss_rate -= self._miss_rate / _NOMINATED_BETWEEN_TRIALS

    def better_place(self, task: Task, sample: Sequence[str], passed: Sequence[str]) -> Task | None:
        """For a pod with no plan: its place on a node that the sample lacks, if that is worth a miss."""
        tries = self._sent_back[task.uid].total() if task.uid in self._sent_back else 0
        if passed and (tries >= _MOST_TRIES or not self._wakes.nominations.is_permitted):
            return None
        if not passed or self._ledger.jobs.of(task).has_topology:
            placed = self._better_liked(task, passed) or self._place(task)
        elif task.shape.rules.has_preferences:  # they go before packing
            placed = self._better_liked(task, passed)
        else:
            placed = self._better_packed(task, sample, passed)
        return placed if placed and placed.node not in passed else None

    def liked_as_well(self, task: Task, node: str, passed: Sequence[str]) -> list[str]:
        """Those among which the scheduler may choose for a pod with preferences, in place of that node."""
        liking = liking_of(task, self._context.placer)
        return [name for name in passed if liking(name) >= liking(node)]

    def send_back(self, plan: Plan, task: Task) -> bool:
        """Unless it has been sent back for its node often enough."""
        tries, node = self._sent_back.setdefault(task.uid, Counter()), plan.holds[task.uid].task.node
        if tries[node] >= _MOST_TRIES:
            return False
        tries[node] += 1
        self._context.plans.expect_again(plan)
        if not self._wakes.nominations.insists_on(task.uid):  # the rest of its gang would miss too
            for uid in plan.holds:
                if uid not in plan.binds.offered:
                    self._wakes.insist_on(uid)
        self._wakes.insist_on(task.uid)
        return True

    def _better_liked(self, task: Task, passed: Sequence[str]) -> Task | None:
        """Its place on the best liked of the nodes that it likes more than all that have passed."""
        if not task.shape.rules.has_preferences:
            return None
        liking, by_liking = liking_of(task, self._context.placer), defaultdict[Liking, set[str]](set)
        for name in self._context.placer.verdicts.of(task.shape).passing:
            by_liking[liking(name)].add(name)
        offered = max(map(liking, passed), default=(-inf, 0))
        better = nlargest(_MOST_SEARCHES, (each for each in by_liking if each > offered))
        return next(filter(None, (self._place(task, by_liking[each]) for each in better)), None)

    def _better_packed(self, task: Task, sample: Sequence[str], passed: Sequence[str]) -> Task | None:
        placer = self._context.placer
        chosen = passed[0] if len(passed) == 1 else next(placer.ranked(task, set(passed)), passed[0])
        if packs_as_well(placer, task, chosen, next(placer.ranked(task), chosen), sample):
            return None
        placed = self._place(task)  # unlike the ranking, it knows of limits and of the rules between pods
        return placed if placed and not packs_as_well(placer, task, chosen, placed.node, sample) else None

    def _place(self, task: Task, among: set[str] | None = None) -> Task | None:
        draft = finish(free_room(self._context, single(self._ledger.jobs.of(task), task), among))
        return draft.placed.get(task.uid) if isinstance(draft, Draft) else None
