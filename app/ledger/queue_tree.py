"""The queues as a tree. Its **branches** are the queues, and for each parent one more, for its own pods."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from app.model.membership import VOLCANO
from app.model.queue import VOLCANO_ROOT, NodeGroups, Queue

CLUSTER = ""  # the parent of the queues at the top
_DEEPEST = 32
_OWN_PODS = "/"  # no queue's name can end in it


class Inherited(NamedTuple):
    """From the nearest queue that sets each."""

    min_runtime: float = 0
    yield_after: float = 0
    movable: bool = False
    node_groups: NodeGroups | None = None
    max_grace_period: float | None = None
    max_priority: int | None = None
    default_time_limit: float = 0
    max_time_limit: float = 0
    shortest_first: bool = False
    usage_half_life: float = 0

    @property
    def time_limit(self) -> float:
        """For a pod that states none. A default may come from further up than the maximum, and exceed it."""
        return min(filter(None, (self.default_time_limit, self.max_time_limit)), default=0)


_UNSET = Inherited()


class QueueTree:
    def __init__(self, queues: Mapping[str, Queue]) -> None:
        self._queues = queues
        self.problems: dict[str, str] = {}
        self.parents = {name: self._parent_of(queue) for name, queue in sorted(queues.items())}
        self._break_cycles()
        self._limit_depth()
        self.children: dict[str, list[str]] = {CLUSTER: []}
        for name, parent in self.parents.items():
            self.children.setdefault(parent, []).append(name)
        self._lineages = {name: tuple(self._upward(name)) for name in queues}
        self._members: dict[str, list[str]] = {}
        for name, lineage in sorted(self._lineages.items()):
            for ancestor in lineage:
                self._members.setdefault(ancestor.name, []).append(name)
        for parent in [parent for parent in self.children if parent != CLUSTER]:
            self.children[parent].append(parent + _OWN_PODS)
            self._members[parent + _OWN_PODS] = [parent]
        self._paths = {name: self._path(name) for name in queues}
        self._inherited = {name: _inherit(lineage) for name, lineage in self._lineages.items()}
        self.depth = max(map(len, self._paths.values()), default=1)
        self._named: dict[str, frozenset[str]] = {}
        self._guarantees = self._sum_guarantees()
        self.guaranteed = {  # by parent
            parent: found
            for parent, children in self.children.items()
            if (found := [child for child in children if (child, None) in self._guarantees])
        }
        self.limited_pools = frozenset(pool for queue in queues.values() for pool in queue.pools)
        allotments = [queue.allotment(pool) for queue in queues.values() for pool in (None, *queue.pools)]
        # The resources that any queue's quota is written in.
        self.promised = frozenset(name for each in allotments for name in (*each.deserved, *each.guarantee))
        self.capped = frozenset(name for each in allotments for name in each.capability)
        self.anywhere = Inherited._make(
            any(column) for column in zip(_UNSET, *self._inherited.values(), strict=True)
        )

    def lineage(self, name: str) -> tuple[Queue, ...]:
        """The queue and its ancestors, from the queue upward."""
        return self._lineages.get(name, ())

    def up_to(self, name: str, highest: str) -> tuple[Queue, ...]:
        """The same, as far as `highest` if that is among them."""
        names = [queue.name for queue in self.lineage(name)]
        return self.lineage(name)[: names.index(highest) + 1 if highest in names else None]

    def members(self, branch: str) -> list[str]:
        """The queues whose pods count in it."""
        return self._members.get(branch) or [branch]

    def path(self, name: str) -> tuple[str, ...]:
        """The branches from the top down to that queue's pods."""
        return self._paths.get(name, (name,))

    def apart(self, one: str, other: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The paths of two queues, below their nearest common ancestor."""
        ours, theirs = self.path(one), self.path(other)
        if ours[0] != theirs[0]:
            return ours, theirs
        common = sum(a == b for a, b in zip(ours, theirs, strict=False))
        return ours[common:], theirs[common:]

    def queue(self, branch: str) -> Queue:
        """A parent's own pods have no settings beside the parent's, and so the weight 1."""
        return self._queues.get(branch) or Queue(branch)

    def is_team(self, branch: str) -> bool:
        """Whether it is meant to have pods, as a parent and the cluster's root are not."""
        return branch in self._queues and not self._queues[branch].is_cluster

    def excluding(self, name: str, namespace: str) -> Queue | None:
        """The nearest of the queue and its ancestors whose `namespaces` leave that one out."""
        listing = (queue for queue in self.lineage(name) if queue.namespaces is not None)
        return next((queue for queue in listing if namespace not in (queue.namespaces or ())), None)

    def is_within_reach(self, name: str, namespace: str, home: str) -> bool:
        """For a namespace that is confined to `home`. A parent's list only restricts, and invites nobody."""
        if name == home or any(queue.name == home for queue in self.lineage(name)):
            return True
        return name not in self.children and namespace in (self.queue(name).namespaces or ())

    def inherited(self, name: str) -> Inherited:
        return self._inherited.get(name, _UNSET)

    def named(self, branch: str) -> frozenset[str]:
        """The resources that its `deserved` names, else its nearest ancestor's, else those below it."""
        if branch not in self._named:
            upward = map(_deserved_names, self.lineage(branch.removesuffix(_OWN_PODS)))
            below = (name for member in self.members(branch) for name in _deserved_names(self.queue(member)))
            self._named[branch] = next(filter(None, upward), frozenset[str]()) or frozenset(below)
        return self._named[branch]

    def guarantee(self, branch: str, pool: str | None) -> Mapping[str, int]:
        """Its own, or all that those below it have if that is more. None stands for all pools."""
        return self._guarantees.get((branch, pool), {})

    def _parent_of(self, queue: Queue) -> str:
        parent = self._queues.get(queue.parent)
        if queue.parent == VOLCANO_ROOT and (queue.api == VOLCANO or parent is None or parent.is_cluster):
            return CLUSTER
        if queue.parent and parent is None:
            self.problems[queue.name] = f"its parent {queue.parent} does not exist, so it hangs from the root"
        return parent.name if parent else CLUSTER

    def _break_cycles(self) -> None:
        settled = {CLUSTER}
        for name in self.parents:
            trail: dict[str, None] = {}
            while name not in settled and name not in trail:
                trail[name], name = None, self.parents[name]
            cycle = list(trail)[list(trail).index(name) :] if name in trail else []
            for member in cycle:
                self.parents[member] = CLUSTER
                self.problems[member] = (
                    f"its parents form a cycle ({', '.join(cycle[:8])}), so it hangs from the root"
                )
            settled.update(trail)

    def _limit_depth(self) -> None:
        for name in [name for name in self.parents if any(islice(self._upward(name), _DEEPEST, None))]:
            self.parents[name] = CLUSTER
            self.problems[name] = f"it is more than {_DEEPEST} levels deep, so it hangs from the root"

    def _upward(self, name: str) -> Iterator[Queue]:
        while name != CLUSTER:
            yield self._queues[name]
            name = self.parents[name]

    def _path(self, name: str) -> tuple[str, ...]:
        own = [name + _OWN_PODS] if name in self.children else []
        return (*(queue.name for queue in reversed(self._lineages[name])), *own)

    def _sum_guarantees(self) -> dict[tuple[str, str | None], dict[str, int]]:
        """From the deepest queues upward."""
        sums: dict[str, dict[str | None, dict[str, int]]] = {}
        for name in sorted(self._queues, key=lambda name: -len(self._lineages[name])):
            queue, own = self._queues[name], sums.setdefault(name, {})
            for pool in queue.pools:
                _raise_to(own.setdefault(pool, {}), queue.pools[pool].guarantee)
            in_pools: dict[str, int] = {}
            for amounts in (amounts for pool, amounts in own.items() if pool is not None):
                _add_to(in_pools, amounts)
            _raise_to(own.setdefault(None, {}), queue.guarantee)
            _raise_to(own[None], in_pools)
            for key, amounts in own.items() if self.parents[name] != CLUSTER else ():
                _add_to(sums.setdefault(self.parents[name], {}).setdefault(key, {}), amounts)
        return {
            (name, pool): amounts for name, own in sums.items() for pool, amounts in own.items() if amounts
        }


def _deserved_names(queue: Queue) -> frozenset[str]:
    return frozenset(queue.deserved).union(*(pool.deserved for pool in queue.pools.values()))


def _add_to(total: dict[str, int], amounts: Mapping[str, int]) -> None:
    total.update({name: total.get(name, 0) + amount for name, amount in amounts.items()})


def _raise_to(total: dict[str, int], amounts: Mapping[str, int]) -> None:
    total.update({name: max(total.get(name, 0), amount) for name, amount in amounts.items()})


def _inherit(lineage: tuple[Queue, ...]) -> Inherited:
    given = {
        name: value
        for q in reversed(lineage)
        for name in Inherited._fields
        if (value := getattr(q, name)) is not None
    }
    return Inherited(**given)
