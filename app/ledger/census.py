"""Indexes for the rules between pods, so that judging one need not look at every pod."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache

from cachetools import LRUCache

from app.ledger.counts import tally, tally_in
from app.ledger.holds import Hold
from app.ledger.records import Task
from app.model.pod import Pod
from app.model.pod_rules import NO_POD_RULES, Term
from app.model.rule_limits import why_too_large
from app.model.selector import Requirement

Namespaces = Mapping[str, Mapping[str, str]]  # their labels

_MOST_KEYS = 16  # label keys that are indexed at once
_MOST_REPELLED = 256  # kinds of pods


class Terms:
    """The distinct terms of some pods, filed under a label that any pod must have to be selected."""

    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        self._by_label: dict[tuple[str, str] | None, dict[Term, int]] = {}
        self.keys: dict[str, int] = {}  # the label keys that they read
        self.revision = 0  # counts the terms that are new, or gone

    def __bool__(self) -> bool:
        return bool(self._by_label)

    def count(self, terms: Iterable[Term], change: int) -> None:
        for term in terms:
            needed = exact_requirement(term)
            for label in (
                [(needed.key, value) for value in dict.fromkeys(needed.values)] if needed else [None]
            ):
                filed = self._by_label.setdefault(label, {})
                before = len(filed)
                tally(filed, term, change)
                self.revision += len(filed) != before
                if not filed:
                    del self._by_label[label]
            if term.selector:
                for requirement in term.selector.requirements:
                    tally(self.keys, requirement.key, change)

    def selecting(self, pod: Pod) -> Iterator[Term]:
        labels = dict(pod.labels)
        for label in (None, *pod.labels):
            for term in self._by_label.get(label, ()):
                if term.selects(pod.namespace, labels, self._namespaces):
                    yield term


class Census:
    def __init__(self, tasks: Mapping[str, Task], namespaces: Namespaces) -> None:
        self._tasks = tasks
        self.repelling = Terms(namespaces)  # anti-affinity, of every pod
        self.may_repel = Terms(namespaces)  # anti-affinity that Berth cannot judge, of bound pods
        self.awaiting = Terms(namespaces)  # affinity and spread, of pods that have no node
        self.spreading = Terms(namespaces)  # spread alone, of the same
        self.firsts = Terms(namespaces)  # affinity, of held pods that must be the first of their kind
        self.movable = 0  # pods that say so themselves
        self._by_mark: dict[Hashable, dict[str, int]] = {}
        self._by_label: dict[str, dict[str, dict[str, int]]] = {}  # only for keys that some rule has used
        self._namespaces = namespaces
        self._repelled: LRUCache[Hashable, dict[str, frozenset[Term]]] = LRUCache(_MOST_REPELLED)
        self._repelled_at = 0

    @property
    def binds_others(self) -> bool:
        """Whether a pod that has no rules of its own may meet another's."""
        return bool(self.repelling or self.may_repel or self.spreading or self.firsts)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        for task, change in ((old, -1), (new, 1)):
            if task is None:
                continue
            self.movable += change * bool(task.pod.member.movable)
            # A waiting pod whose rules are too large is refused, so they will never bind anybody.
            if (rules := task.pod.rules) is not NO_POD_RULES and (task.node or not why_too_large(rules)):
                self.repelling.count(rules.anti_affinity, change)
                if task.node:
                    self.may_repel.count(rules.unjudged, change)
                else:
                    self.awaiting.count((*rules.affinity, *(s.term for s in rules.spread)), change)
                    self.spreading.count((spread.term for spread in rules.spread), change)
            if task.node and (rules is not NO_POD_RULES or self._by_label or task.pod.member.topology):
                self._count_claim(task, change)

    def count_hold(self, hold: Hold, change: int) -> None:
        if hold.is_first:
            self.firsts.count(hold.task.pod.rules.affinity, change)

    def repelled_by(self, pod: Pod) -> Mapping[str, frozenset[Term]]:
        """By their topology key, the terms of others' anti-affinity that can be told to select it."""
        if self._repelled_at != self.repelling.revision:
            self._repelled_at = self.repelling.revision
            self._repelled.clear()
        read, namespace = self.repelling.keys, self._namespaces.get(pod.namespace, {})
        labels = tuple(label for label in pod.labels if label[0] in read)
        if (
            alike := (pod.namespace, labels, bool(self._namespaces), *namespace.items())
        ) not in self._repelled:
            by_key: dict[str, list[Term]] = {}
            for term in self.repelling.selecting(pod):
                if self._namespaces or not term.needs_namespace_labels:
                    by_key.setdefault(term.key, []).append(term)
            self._repelled[alike] = {key: frozenset(terms) for key, terms in by_key.items()}
        return self._repelled[alike]

    def nodes_marked(self, mark: Hashable) -> Iterable[str]:
        """Those with a claim that has this anti-affinity term, this host port's number, or this owner."""
        return self._by_mark.get(mark, ())

    def nodes_selected(self, term: Term) -> Iterable[str] | None:
        """All on which it selects a claim, and perhaps more. None if any node may have one."""
        if (needed := exact_requirement(term)) is None:
            return None if term.selector else ()
        by_value = self._by_label.pop(needed.key) if needed.key in self._by_label else self._index(needed.key)
        self._by_label[needed.key] = by_value  # last, as the most recently used
        if len(self._by_label) > _MOST_KEYS:
            del self._by_label[next(iter(self._by_label))]
        return [node for value in needed.values for node in by_value.get(value, ())]

    def _index(self, wanted: str) -> dict[str, dict[str, int]]:
        by_value: dict[str, dict[str, int]] = {}
        for task in self._tasks.values():
            for key, value in task.pod.labels:
                if key == wanted and task.node:
                    tally(by_value.setdefault(value, {}), task.node, 1)
        return by_value

    def _count_claim(self, task: Task, change: int) -> None:
        pod = task.pod
        marks: list[Hashable] = [*pod.rules.anti_affinity, *(port.number for port in pod.rules.ports)]
        if pod.member.topology and not pod.member.group:
            marks.append(pod.member.owner)
        for mark in marks:
            tally_in(self._by_mark, mark, task.node, change)
        for key, value in pod.labels if self._by_label else ():
            if key in self._by_label:
                tally_in(self._by_label[key], value, task.node, change)


@lru_cache(maxsize=4096)
def exact_requirement(term: Term) -> Requirement | None:
    requirements = term.selector.requirements if term.selector else ()
    return next((requirement for requirement in requirements if requirement.operator == "In"), None)
