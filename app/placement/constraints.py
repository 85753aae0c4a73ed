"""The rules that tie a pod to others: its own, others' anti-affinity, and those of its job and queue.

They depend on labels and on what runs nearby, so they stay out of the caches by shape.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from app.ledger.job import Job, job_key
from app.ledger.ledger import Ledger
from app.ledger.pod_sets import SetKey, asked_by, sets_of
from app.ledger.records import Task
from app.model.pod_rules import NO_POD_RULES
from app.model.queue import NodeGroups
from app.model.rule_limits import why_too_large
from app.model.topology import Togetherness
from app.placement.held_rules import HeldAsFirst, HeldToSpread
from app.placement.refusal import Reason, Refusal
from app.placement.tallies import (
    Counted,
    Fellows,
    InNodeGroups,
    Nowhere,
    OnPorts,
    OutsideWindows,
    Repelling,
    Selected,
    Spreading,
)

NEIGHBOURS = "neighbours' anti-affinity"


class Constraint(NamedTuple):
    counted: Counted
    refusal: Refusal
    counts_itself: bool


def constraints_of(task: Task, ledger: Ledger) -> tuple[Constraint, ...]:
    """Equal for pods that the rules treat alike."""
    pod = task.pod
    has_others = (
        ledger.census.binds_others or ledger.catalog.tree.anywhere.node_groups or ledger.windows.by_node
    )
    if pod.rules is NO_POD_RULES and not (has_others or _has_topology(task, ledger)):
        return ()
    if flaw := flaw_in_rules(task):
        return (Constraint(Nowhere(), Refusal(Reason.FLAWED_POD, flaw), False),)
    found = (*_closed_nodes(task, ledger), *_levels(task, ledger), *_between_pods(task, ledger))
    return tuple(
        Constraint(counted, refusal, _counts_itself(counted, task, ledger)) for counted, refusal in found
    )


def flaw_in_rules(task: Task) -> str:
    return "" if task.pod.rules is NO_POD_RULES else why_too_large(task.pod.rules)


def kind_of_pod(task: Task, ledger: Ledger) -> Hashable:
    """The same for pods that fit alike."""
    return task.shape, constraints_of(task, ledger)


def unjudged(task: Task, ledger: Ledger) -> tuple[str, ...]:
    """The hard rules that only kube-scheduler can check."""
    found = task.shape.unjudged
    if lacks_namespaces(task, ledger):
        found += ("namespace selectors",)
    return (*found, NEIGHBOURS) if may_be_repelled(task, ledger) else found


def is_blind(task: Task, ledger: Ledger) -> bool:
    """Whether it has a rule that Berth cannot judge, and that may depend on which other pods run."""
    return lacks_namespaces(task, ledger) or meets_the_unknown(task, ledger)


def meets_the_unknown(task: Task, ledger: Ledger) -> bool:
    """Whether a field or an operator that Berth does not know may close any node to it."""
    return bool(task.shape.rules.unknown) or may_be_repelled(task, ledger)


def may_be_repelled(task: Task, ledger: Ledger) -> bool:
    terms = ledger.census.may_repel
    return bool(terms) and any(terms.selecting(task.pod))


def lacks_namespaces(task: Task, ledger: Ledger) -> bool:
    """Its rules choose namespaces by label, and we may not read those."""
    rules = task.pod.rules
    return rules is not NO_POD_RULES and not ledger.catalog.namespaces and rules.needs_namespace_labels


def wishes_for(job: Job, key: SetKey, task: Task) -> list[Togetherness]:
    """Its group's, and its own: a pod that was only posted is not among its group's."""
    shared = job.topology_of(key) if job.is_group else ()
    return list(dict.fromkeys((*shared, *asked_by(task.pod).get(key, ()))))


def node_groups_of(task: Task, ledger: Ledger) -> NodeGroups | None:
    tree = ledger.catalog.tree
    is_queued = tree.anywhere.node_groups and ledger.jobs.is_judged_as_ours(task)
    return tree.inherited(ledger.jobs.queue_of(task)).node_groups if is_queued else None


def _closed_nodes(task: Task, ledger: Ledger) -> Iterator[tuple[Counted, Refusal]]:
    if (groups := node_groups_of(task, ledger)) and (groups.required or groups.forbidden):
        yield InNodeGroups(groups), Refusal(Reason.NODE_GROUP)
    is_ours = ledger.jobs.is_judged_as_ours(task)
    if is_ours and ledger.windows.by_node and (last := ledger.windows.last_in_the_way(task)) is not None:
        yield OutsideWindows(last), Refusal(Reason.MAINTENANCE)


def _has_topology(task: Task, ledger: Ledger) -> bool:
    member = task.pod.member
    return bool(member.topology or (member.group and ledger.jobs.of(task).has_topology))


def _levels(task: Task, ledger: Ledger) -> Iterator[tuple[Counted, Refusal]]:
    pod, member = task.pod, task.pod.member
    if not _has_topology(task, ledger):
        return
    job = ledger.jobs.of(task)
    for key in sets_of(pod, job.group):
        for level, required in wishes_for(job, key, task):
            if required:
                fellows = Fellows(member.group or member.owner or pod.uid, job.group, key, level)
                yield fellows, Refusal(Reason.OTHER_DOMAIN, ledger.levels.of(level).name)


def _between_pods(task: Task, ledger: Ledger) -> Iterator[tuple[Counted, Refusal]]:
    """In the order of kube-scheduler's own checks."""
    rules, knows_namespaces = task.pod.rules, bool(ledger.catalog.namespaces)
    if rules.ports:
        yield OnPorts(rules.ports), Refusal(Reason.HOST_PORT)
    keys = tuple(spread.term.key for spread in rules.spread)
    for spread in rules.spread:
        yield Spreading(spread, keys, task.shape.rules), Refusal(Reason.SKEW, spread.term.key)
    if knows_namespaces or not any(term.needs_namespace_labels for term in rules.affinity):
        for key in dict.fromkeys(term.key for term in rules.affinity):
            yield Selected(rules.affinity, key), Refusal(Reason.POD_AFFINITY, key)
    for term in rules.anti_affinity:
        if knows_namespaces or not term.needs_namespace_labels:
            yield Selected((term,), term.key), Refusal(Reason.ANTI_AFFINITY, term.key)
    if ledger.census.repelling:
        for key, terms in ledger.census.repelled_by(task.pod).items():
            if key in ledger.levels.label_keys:  # any pod can name a new key, and each would cost a division
                yield Repelling(terms, key), Refusal(Reason.REPELLED, key)
    if ledger.census.spreading:
        for term in ledger.census.spreading.selecting(task.pod):
            if all(spread.term != term for spread in rules.spread):
                yield HeldToSpread(term, task.pod.member.group), Refusal(Reason.SPREAD_HELD, term.key)
    if ledger.census.firsts:
        for term in ledger.census.firsts.selecting(task.pod):
            yield HeldAsFirst(term, job_key(task)), Refusal(Reason.AFFINITY_HELD)


def _counts_itself(counted: Counted, task: Task, ledger: Ledger) -> bool:
    if isinstance(counted, Spreading):  # an empty selector counts the pod itself, and no other
        return counted.spread.term.selects(task.pod.namespace, dict(task.pod.labels), {})
    return counted.matches(task.pod, ledger)
