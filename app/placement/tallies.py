"""How many pods of some kind each domain has, claims and holds together."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Protocol

from cachetools import LRUCache

from app.ledger.counts import tally
from app.ledger.ledger import Ledger
from app.ledger.levels import EACH_NODE, Division, division_of
from app.ledger.pod_sets import SetKey, is_bound_by, is_in
from app.ledger.records import Task
from app.model.group import Group
from app.model.membership import GroupKey
from app.model.node import Node
from app.model.pod import Pod
from app.model.pod_rules import Port, Spread, Term
from app.model.queue import NodeGroups
from app.model.rules import Rules
from app.model.selector import Selector
from app.model.topology import Level, Togetherness
from app.placement.node_rules import indexed

_MOST_TALLIES = 1024
_MANY_CHANGES = 256  # nodes; beyond them, the census finds the pods sooner
_MOST_LOOKUPS = 4  # in the census, where each new label key costs a look at every pod
_NODES_AT_ONCE = 64


class Counted(Hashable, Protocol):
    """Which pods a rule is about."""

    def matches(self, pod: Pod, ledger: Ledger) -> bool: ...

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        """All that have such a claim, and perhaps more. None if any may."""

    def division(self, ledger: Ledger) -> Division: ...


@dataclass(frozen=True)
class Selected:
    """By every one of these terms."""

    terms: tuple[Term, ...]
    key: str

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        labels = dict(pod.labels)
        return all(term.selects(pod.namespace, labels, ledger.catalog.namespaces) for term in self.terms)

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return ledger.census.nodes_selected(self.terms[0])

    def division(self, ledger: Ledger) -> Division:
        return ledger.levels.of(Level(self.key))


@dataclass(frozen=True)
class Repelling:
    """Those that have any of these terms in their own anti-affinity. All terms are over `key`."""

    terms: frozenset[Term]
    key: str

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        return not self.terms.isdisjoint(pod.rules.anti_affinity)

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return sorted({node for term in self.terms for node in ledger.census.nodes_marked(term)})

    def division(self, ledger: Ledger) -> Division:
        return ledger.levels.of(Level(self.key))


@dataclass(frozen=True)
class OnPorts:
    ports: tuple[Port, ...]

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        by_number = self._by_number
        return any(
            theirs.collides_with(p) for theirs in pod.rules.ports for p in by_number.get(theirs.number, ())
        )

    @cached_property
    def _by_number(self) -> dict[int, list[Port]]:
        found: dict[int, list[Port]] = {}
        for port in self.ports:
            found.setdefault(port.number, []).append(port)
        return found

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return [node for port in self.ports for node in ledger.census.nodes_marked(port.number)]

    def division(self, ledger: Ledger) -> Division:
        return ledger.levels.of(EACH_NODE)


@dataclass(frozen=True)
class Spreading:
    """Only nodes that have all of the pod's spread `keys`, and that its policies include, are in a domain."""

    spread: Spread
    keys: tuple[str, ...]
    rules: Rules

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        term = self.spread.term
        counts = term.selector and term.selector.requirements and not pod.terminating
        return bool(counts) and term.selects(pod.namespace, dict(pod.labels), {})

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return ledger.census.nodes_selected(self.spread.term)

    def division(self, ledger: Ledger) -> Division:
        spread, rules, keys = self.spread, indexed(self.rules), frozenset(self.keys)

        def includes(node: Node) -> bool:
            if spread.honours_affinity and not (rules.selector_allows(node) and rules.affinity_allows(node)):
                return False
            return node.labels.keys() >= keys and not (spread.honours_taints and rules.barred_by_taint(node))

        whole = ledger.levels.of(Level(spread.term.key))
        nodes = ((ledger.nodes[name].empty.offer.node, domain) for name, domain in whole.domain_of.items())
        included = {node.name: domain for node, domain in nodes if includes(node)}
        return whole if len(included) == len(whole.domain_of) else division_of(whole.name, included)


@dataclass(frozen=True)
class Fellows:
    """The members of one set of a group, or of a controller's pods."""

    job: GroupKey | str
    group: Group | None
    key: SetKey
    level: Level

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        is_member = (pod.member.group or pod.member.owner or pod.uid) == self.job and not pod.terminating
        if not (is_member and is_in(self.key, pod, self.group)):
            return False
        return is_bound_by(self.key, pod, [Togetherness(self.level, required=True)])

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return [task.node for task in bound_members(ledger, self.job)]

    def division(self, ledger: Ledger) -> Division:
        return ledger.levels.of(self.level)


class _OfNodesAlone:
    """It counts no pod. The nodes that will do are its one domain."""

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        return False

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return ()


@dataclass(frozen=True)
class InNodeGroups(_OfNodesAlone):
    groups: NodeGroups

    def division(self, ledger: Ledger) -> Division:
        offers = (state.offer for state in ledger.nodes.values() if state.offer)
        return division_of("node group", {o.node.name: "" for o in offers if self.groups.allows(o.node)})


@dataclass(frozen=True)
class OutsideWindows(_OfNodesAlone):
    last_start: float  # of the maintenance windows that the pod would run into

    def division(self, ledger: Ledger) -> Division:
        closed = {name for name, window in ledger.windows.by_node.items() if window.start <= self.last_start}
        return division_of("", {name: "" for name in ledger.nodes if name not in closed})


@dataclass(frozen=True)
class Nowhere(_OfNodesAlone):
    """For a pod that no node will do for."""

    def division(self, ledger: Ledger) -> Division:
        return division_of("", {})


def _selectors_of(counted: Counted) -> Sequence[Selector]:
    """Where there are any, it goes by a pod's namespace, by these, and by whether the pod is terminating."""
    if isinstance(counted, Spreading):
        return [counted.spread.term.selector or Selector()]
    return [term.selector or Selector() for term in counted.terms] if isinstance(counted, Selected) else []


def bound_members(ledger: Ledger, job: GroupKey | str) -> list[Task]:
    """Of a group, or those of a controller that ask for a topology."""
    if isinstance(job, GroupKey):
        return list(known.placed.values()) if (known := ledger.jobs.by_key.get(job)) else []
    claims = (task for node in ledger.census.nodes_marked(job) for task in ledger.nodes[node].claims.values())
    return [task for task in claims if task.pod.member.owner == job and not task.pod.terminating]


class Tally:
    """It follows the ledger's log of changed nodes."""

    def __init__(self, counted: Counted, ledger: Ledger) -> None:
        self.counted, self._ledger = counted, ledger
        self.division = counted.division(ledger)
        self.by_domain: dict[str, int] = {}
        self._by_node: dict[str, int] = {}
        self.position: int | None = None
        self._namespaces_at = ledger.catalog.namespaces_revision
        self._divided_at = (ledger.offers.position, ledger.levels.revision)

    @property
    def nodes(self) -> Collection[str]:
        """Those on which it counts something."""
        return self._by_node.keys()

    def matches(self, task: Task) -> bool:
        return self.counted.matches(task.pod, self._ledger) and task.is_pod

    def domain_of(self, task: Task) -> str | None:
        """None if it does not count."""
        return self.division.domain_of.get(task.node) if self.matches(task) else None

    def within(self, domain: str) -> list[Task]:
        nodes = (self._ledger.nodes[name] for name in self.division.domains[domain] if name in self._by_node)
        return [task for state in nodes for task in state.tenants() if self.matches(task)]

    @property
    def is_current(self) -> bool:
        ledger = self._ledger
        return (
            self.position == ledger.changes.position
            and self._namespaces_at == ledger.catalog.namespaces_revision
            and self._divided_at == (ledger.offers.position, ledger.levels.revision)
        )

    def follow_labels(self) -> None:
        """Of nodes and of namespaces."""
        ledger = self._ledger
        if self._divided_at != (stamp := (ledger.offers.position, ledger.levels.revision)):
            self._divided_at, self.division, self.by_domain = stamp, self.counted.division(ledger), {}
            for name, count in self._by_node.items():
                self._add(name, count)
        if self._namespaces_at != ledger.catalog.namespaces_revision:
            self._namespaces_at, self.position = ledger.catalog.namespaces_revision, None

    def nodes_to_count(self, *, looks_up: bool) -> Iterable[str]:
        ledger, changed = self._ledger, self._ledger.changes.since(self.position)
        if changed is not None and len(changed) < _MANY_CHANGES:
            return changed
        if not looks_up or (claimed := self.counted.nodes(ledger)) is None:
            return [*self._by_node, *ledger.nodes] if changed is None else changed
        held = (hold.task.node for hold in ledger.holds.values() if self.matches(hold.task))
        return dict.fromkeys(chain(self._by_node, claimed, held))

    def set_count(self, node: str, count: int) -> None:
        if change := count - self._by_node.get(node, 0):
            tally(self._by_node, node, change)
            self._add(node, change)

    def _add(self, node: str, change: int) -> None:
        if (domain := self.division.domain_of.get(node)) is not None:
            tally(self.by_domain, domain, change)


class Tallies:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._kept: LRUCache[Counted, Tally] = LRUCache(_MOST_TALLIES)

    def of(self, counted: Counted) -> Tally:
        return self.of_all([counted])[0]

    def of_all(self, all_counted: Sequence[Counted]) -> list[Tally]:
        found = list(map(self._tally, all_counted))
        if stale := [each for each in found if not each.is_current]:
            for _ in self._catch_up(stale):
                pass
        return found

    def prepare(self, all_counted: Sequence[Counted]) -> Iterator[None]:
        """Does the work of `of_all` with pauses. In a small cluster there are none."""
        found = []
        for counted in all_counted:
            is_new = counted not in self._kept
            if not (each := self._tally(counted)).is_current:
                each.follow_labels()
                found.append(each)
                if is_new and len(self._ledger.nodes) > _NODES_AT_ONCE:
                    yield
        yield from self._catch_up(found)

    def _tally(self, counted: Counted) -> Tally:
        if (found := self._kept.get(counted)) is None:
            found = self._kept[counted] = Tally(counted, self._ledger)
        return found

    def _catch_up(self, stale: Sequence[Tally]) -> Iterator[None]:
        """Those that go by labels share one look at each pod."""
        for each in stale:
            each.follow_labels()
        if by_labels := [each for each in stale if _selectors_of(each.counted)]:
            yield from self._count(by_labels, _ByLabels(by_labels).counts)
        for each in stale:
            if each not in by_labels:
                yield from self._count([each], partial(_count_matches, each))

    def _count(self, tallies: Sequence[Tally], counts: Callable[[list[Task]], list[int]]) -> Iterator[None]:
        ledger, looks_up = self._ledger, len(tallies) <= _MOST_LOOKUPS
        position, namespaces = ledger.changes.position, ledger.catalog.namespaces_revision
        names = dict.fromkeys(chain(*(each.nodes_to_count(looks_up=looks_up) for each in tallies)))
        for done, name in enumerate(names, 1):
            state = ledger.nodes.get(name)
            for each, count in zip(tallies, counts(state.tenants() if state else []), strict=True):
                each.set_count(name, count)
            if done % _NODES_AT_ONCE == 0:
                yield
                if namespaces != ledger.catalog.namespaces_revision:  # all must be counted anew
                    return
        for each in tallies:
            each.position = max(each.position or 0, position)  # a verb may have gone further meanwhile


def _count_matches(counts: Tally, tasks: list[Task]) -> list[int]:
    return [sum(map(counts.matches, tasks))]


class _ByLabels:
    """Judges pods once if they differ only in labels that no selector names."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        selectors = (selector for each in tallies for selector in _selectors_of(each.counted))
        self._keys = {requirement.key for selector in selectors for requirement in selector.requirements}
        self._tallies = tallies
        self._matching: dict[Hashable, list[int]] = {}

    def counts(self, tasks: list[Task]) -> list[int]:
        counts, keys = [0] * len(self._tallies), self._keys
        for task in tasks:
            pod = task.pod
            alike = (
                pod.namespace,
                pod.terminating,
                task.is_pod,
                *[each for each in pod.labels if each[0] in keys],
            )
            if (matching := self._matching.get(alike)) is None:
                matching = [at for at, each in enumerate(self._tallies) if each.matches(task)]
                self._matching[alike] = matching
            for at in matching:
                counts[at] += 1
        return counts


def changes_to(
    counts: Tally, added: Iterable[Task], removed: Iterable[Task], base: Mapping[str, int]
) -> dict[str, int]:
    """By domain, on top of `base`."""
    changes = dict(base)
    for tasks, change in ((added, 1), (removed, -1)):
        for task in tasks:
            if (domain := counts.domain_of(task)) is not None:
                tally(changes, domain, change)
    return changes
