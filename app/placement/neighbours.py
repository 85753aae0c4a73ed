"""Whether the pods in and around a node allow one more. The verdicts are kube-scheduler's."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from app.ledger.holds import HoldKind
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.placement.constraints import Constraint
from app.placement.refusal import Reason, Refusal
from app.placement.tallies import Fellows, Spreading, Tallies, Tally, changes_to

_HELD = (Reason.SPREAD_HELD, Reason.AFFINITY_HELD)
APART = (Reason.HOST_PORT, Reason.ANTI_AFFINITY, Reason.REPELLED, *_HELD)
CLOSED_NODE = (Reason.NODE_GROUP, Reason.MAINTENANCE)  # these depend on no other pod
OURS_ALONE = (Reason.OTHER_DOMAIN, *CLOSED_NODE)  # kube-scheduler knows nothing of these


class Limit(NamedTuple):
    """How many of some pods the node's domain may have."""

    constraint: Constraint
    tally: Tally
    changes: Mapping[str, int]  # to the tally, by domain
    least: int = 0
    most: float = inf

    def count(self, domain: str) -> int:
        return self.tally.by_domain.get(domain, 0) + self.changes.get(domain, 0)

    @property
    def total(self) -> int:
        return sum(self.tally.by_domain.values()) + sum(self.changes.values())

    @property
    def is_spread(self) -> bool:
        return isinstance(self.constraint.counted, Spreading)

    def refusal(self, node: str) -> Refusal | None:
        counted, refusal, _ = self.constraint
        if (domain := self.tally.division.domain_of.get(node)) is None:
            if isinstance(counted, Fellows):
                return Refusal(Reason.NO_LABEL, counted.level.label) if counted.level.label else _NO_TIER
            if refusal.reason in (*CLOSED_NODE, Reason.FLAWED_POD):
                return refusal
            return None if refusal.reason in APART else Refusal(Reason.NO_LABEL, refusal.subject)
        if self.least <= (count := self.count(domain)) <= self.most:
            return None
        # A set that is split already, since labels changed, goes on wherever its pods run.
        is_split = isinstance(counted, Fellows) and count > 0
        return None if is_split and any(t.pod.waiting is None for t in self.tally.within(domain)) else refusal


_NO_TIER = Refusal(Reason.NO_TIER)


class Neighbours:
    """One pod's constraints, as they stand until the next change."""

    def __init__(self, limits: Sequence[Limit]) -> None:
        # The first of a set of pods that want each other's company may go anywhere.
        company = [limit for limit in limits if limit.constraint.refusal.reason is Reason.POD_AFFINITY]
        is_first = all(limit.constraint.counts_itself and limit.total <= 0 for limit in company)
        self.is_first = is_first and bool(company)
        self.limits = [_with_range(limit, is_first) for limit in limits]

    def refusal(self, node: str, only: Container[Reason] | None = None) -> Refusal | None:
        for limit in self.limits:
            if (only is None or limit.constraint.refusal.reason in only) and (refusal := limit.refusal(node)):
                return refusal
        return None

    def without(self, tasks: Sequence[Task]) -> "Neighbours":
        return Neighbours([_without(limit, tasks) for limit in self.limits]) if tasks else self

    def broken(self, node: str) -> Iterator[tuple[Limit, str | None]]:
        """With the node's domain."""
        for limit in self.limits:
            if limit.refusal(node):
                yield limit, limit.tally.division.domain_of.get(node)


def neighbours_of(
    task: Task,
    constraints: Sequence[Constraint],
    tallies: Tallies,
    ledger: Ledger,
    gone: Container[str] = (),
    changes: Callable[[Tally], Mapping[str, int]] = lambda _: {},
) -> Neighbours:
    """`changes` has taken out the pods that are `gone`. The pod's own hold never counts."""
    own, limits = ledger.holds.get(task.uid), []
    plan = own.plan if own else task.pod.member.group
    itself = [
        t for t in (own.task if own else ledger.tasks.get(task.uid),) if t and t.node and t.uid not in gone
    ]
    for constraint, counts in zip(constraints, tallies.of_all([c.counted for c in constraints]), strict=True):
        absent = itself
        if (reason := constraint.refusal.reason) in (Reason.POD_AFFINITY, Reason.SKEW):
            # Lone pods of one kind keep each other company. Any other pod waits until its company is bound.
            is_kin = reason is Reason.SKEW or (constraint.counts_itself and not task.pod.member.group)
            unsure = _held_for_others(ledger, counts, plan, reserved_only=is_kin)
            absent = [*itself, *(held for held in unsure if held.uid not in gone)]
        elif reason in _HELD and own and own.kind is not HoldKind.RESERVATION:
            # Whoever was planned near its hold has counted it. Else the two would displace each other.
            domain = counts.division.domain_of.get(own.task.node)
            absent = [t for t in counts.within(domain) if t.uid not in gone] if domain is not None else []
        limit = Limit(constraint, counts, changes(counts))
        limits.append(_without(limit, absent))
        if reason is Reason.SKEW and task.pod.member.group:
            # A held pod may never come, so a gang's spread must also hold without it.
            held = [
                t for t in _held_for_others(ledger, counts, plan, reserved_only=False) if t.uid not in gone
            ]
            if any(map(counts.matches, held)):
                limits.append(_without(limit, [*itself, *held]))
    return Neighbours(limits)


def _held_for_others(ledger: Ledger, counts: Tally, own: object, *, reserved_only: bool) -> Iterator[Task]:
    """A reserved pod may be long in coming, and may come elsewhere, so no pod can rely on it."""
    plans = ledger.quota_holds if reserved_only else ledger.holds_by_plan
    if len(counts.nodes) < len(plans):  # either has all that the tally counts
        places = (ledger.nodes[name].holds for name in counts.nodes)
    else:
        places = (ledger.holds_by_plan.get(plan, {}) for plan in plans if plan != own)
    for hold in (hold for holds in places for hold in holds.values()):
        if hold.plan != own and (hold.kind is HoldKind.RESERVATION or not reserved_only):
            yield hold.task


def _without(limit: Limit, tasks: Sequence[Task]) -> Limit:
    return limit._replace(changes=changes_to(limit.tally, (), tasks, limit.changes)) if tasks else limit


def _with_range(limit: Limit, is_first: bool) -> Limit:
    counted, refusal, counts_itself = limit.constraint
    if isinstance(counted, Spreading):
        return limit._replace(most=_emptiest(limit, counted) + counted.spread.max_skew - counts_itself)
    if refusal.reason in APART:
        return limit._replace(least=-(2**31), most=0)
    if refusal.reason in CLOSED_NODE:
        return limit
    return limit._replace(least=limit.total if isinstance(counted, Fellows) else int(not is_first))


def _emptiest(limit: Limit, counted: Spreading) -> int:
    domains = limit.tally.division.domains
    if len(domains) < counted.spread.min_domains or len(limit.tally.by_domain) + len(limit.changes) < len(
        domains
    ):
        return 0
    return min(map(limit.count, domains))
