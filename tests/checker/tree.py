"""The queues as a tree. A branch is a queue with all below it, or a parent's own pods."""

from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

ROOT = ""
_OWN = " (its own pods)"
_NOTHING = MappingProxyType({})


class Allotment(NamedTuple):
    """A queue's settings in one pool, or over all."""

    weight: int = 1
    deserved: Mapping = _NOTHING
    capability: Mapping = _NOTHING
    guarantee: Mapping = _NOTHING


class Queue(NamedTuple):
    overall: Allotment = Allotment()
    pools: Mapping = _NOTHING
    parent: str = ROOT
    priority: int = 0
    most_groups: int | None = None
    namespaces: list | None = None
    reclaimable: bool = True
    any_priority: bool = False
    closed: bool = False
    is_valid: bool = True
    is_volcanos: bool = False
    is_cluster: bool = False
    min_runtime: float | None = None  # where the rest are None, its parent's hold
    yield_after: float | None = None
    max_grace: float | None = None
    max_priority: int | None = None
    movable: bool | None = None
    default_limit: float | None = None
    max_limit: float | None = None
    shortest_first: bool | None = None
    half_life: float | None = None
    node_groups: tuple | None = None  # the required and the forbidden

    def allotment(self, pool):
        """None stands for all pools."""
        return self.overall if pool is None else self.pools.get(pool, Allotment(self.overall.weight))


class Tree:
    def __init__(self, queues):
        self._queues = dict(queues)
        self.parents = {name: self._parent(name) for name in queues}
        self.parents |= {parent + _OWN: parent for parent in self.parents.values() if parent != ROOT}
        self.limited_pools = sorted({pool for queue in queues.values() for pool in queue.pools})
        self._lines, self._guarantees = {}, {}  # a tree never changes, and the searches ask these often

    def queue(self, branch):
        """A parent's own pods have no settings, and neither has a queue that is missing."""
        return self._queues.get(branch) or Queue()

    def children(self, branch):
        return [child for child, parent in self.parents.items() if parent == branch]

    def leaf(self, queue):
        return queue + _OWN if queue + _OWN in self.parents else queue

    def teams(self):
        return [name for name, q in self._queues.items() if self.leaf(name) == name and not q.is_cluster]

    def upward(self, queue):
        """The branches in which that queue's pods count."""
        if queue not in self._lines:
            branches = self._lines[queue] = [self.leaf(queue)]
            while parent := self.parents.get(branches[-1]):
                branches.append(parent)
        return self._lines[queue]

    def contains(self, branch, queue):
        return branch in self.upward(queue)

    def apart(self, one, other):
        """The branches of the first queue below its nearest common ancestor with the other, upward."""
        return [branch for branch in self.upward(one) if not self.contains(branch, other)]

    def inherited(self, queue, field):
        values = (getattr(self.queue(branch), field) for branch in self.upward(queue))
        return next((value for value in values if value is not None), None)

    def lets_in(self, queue, namespace, home):
        """Whether a namespace may use the queue. `home` is the queue that it names itself, if any."""
        lists = [self.queue(branch).namespaces for branch in self.upward(queue)]
        if any(names is not None and namespace not in names for names in lists):
            return False
        is_invited = self.leaf(queue) == queue and lists[0] is not None
        return home is None or self.contains(home, queue) or is_invited

    def guarantee(self, branch, pool=None):
        """Its own, or the sum of its children's, or over all pools the sum of each one's: the largest."""
        if (branch, pool) not in self._guarantees:
            self._guarantees[branch, pool] = self._largest_guarantee(branch, pool)
        return self._guarantees[branch, pool]

    def _largest_guarantee(self, branch, pool):
        largest = Counter(self.queue(branch).allotment(pool).guarantee)
        largest |= sum((self.guarantee(child, pool) for child in self.children(branch)), Counter())
        if pool is None:
            largest |= sum((self.guarantee(branch, each) for each in self.limited_pools), Counter())
        return largest

    def _parent(self, name):
        above = name
        for _ in self._queues:
            if (above := self._named_parent(above)) == name:
                return ROOT  # it is in a cycle
        return self._named_parent(name)

    def _named_parent(self, name):
        parent = self.queue(name).parent
        return parent if parent in self._queues and not self._queues[parent].is_cluster else ROOT
