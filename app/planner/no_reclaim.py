"""Why a workload takes nothing from other queues, in words."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from app.ledger.records import Task
from app.model.quantity import told_apart
from app.placement.fit import could_ever_fit
from app.planner.dead_ends import never_fits
from app.planner.policy.balance import Ground, Part, parts_of
from app.planner.policy.disruption import may_evict
from app.planner.policy.preemption import Preemption
from app.planner.policy.protection import Protection, by_budget, make_reclaimable
from app.planner.search.workload import Workload
from app.planner.view import View
from app.quota.charges import UNIT, is_device, spell

_MOST_NAMED = 3
_WAIT = "Wait for running pods to end"
_MOST_PODS = 500  # of one borrower


class NoReclaim(NamedTuple):
    why: str = ""  # empty if no other queue has anything of use to it
    fix: str = ""  # empty if only the end of running pods would help
    is_protected: bool = False  # it is within its entitlement, and something of the borrower's keeps it out


def why_no_reclaim(view: View, workload: Workload) -> NoReclaim:
    """For a workload whose search for victims has failed."""
    if never_fits(view, workload.job):
        return NoReclaim()  # no victim would help, and it adds nothing to its queue's entitlement
    rule, own = Preemption(view, workload, evicts=True), workload.job.queue
    reasons, fix, is_protected = [], "", False
    for pool in rule.claimant.pools:
        accounts = sorted(view.usage.in_pool(pool).accounts.items())
        others = [q for q, account in accounts if q != own and any(account.used)]
        if others:
            found = _InPool(view, workload, rule, pool).why(others)
            reasons.append((f"in pool {pool}, " if len(view.usage.pool_names) > 1 else "") + found.why)
            fix = found.fix if found.is_protected and not is_protected else fix or found.fix
            is_protected |= found.is_protected
    if reasons and not may_evict(view, workload.job):
        return _why_it_evicts_nobody(view, workload)
    return NoReclaim("; ".join(reasons[:_MOST_NAMED]), fix, is_protected)


def _why_it_evicts_nobody(view: View, workload: Workload) -> NoReclaim:
    group, unknown = workload.job.group, workload.root.pods[0].shape.rules.unknown
    if not view.settings.evictions:
        return NoReclaim("Berth runs with --no-evictions", f"{_WAIT}, or start Berth without that flag.")
    if group and group.unknown:
        unknown = f"its group's {group.unknown[0]}"
    if unknown:
        return NoReclaim(f"Berth does not know {unknown}", f"{_WAIT}, or do without that field.")
    return NoReclaim("its preemptionPolicy is Never", f"{_WAIT}, or give it a priority class that preempts.")


class _InPool:
    def __init__(self, view: View, workload: Workload, rule: Preemption, pool: str) -> None:
        self._view, self._workload, self._rule, self._pool = view, workload, rule, pool
        self._tree, self._claimant = view.ledger.catalog.tree, rule.claimant
        self._gains = [Part(workload.job.queue, pool, rule.claimant.wanted)]
        self._after = rule.claimant.now.after(self._gains)

    def why(self, others: list[str]) -> NoReclaim:
        path = self._tree.path(self._workload.job.queue)
        if not self._claimant.own_grounds(self._pool):
            return self._beyond_entitlement(path[-1]) or NoReclaim()
        spare = {queue: self._claimant.spare(queue, self._pool) for queue in others}
        borrowers = [q for q in others if any(n > 0 for g, n in spare[q].items() if g is not Ground.YIELD)]
        protections = [found for queue in borrowers for found in self._protections(queue)]
        reasons = [*protections, *filter(None, map(self._deserves, others))]
        if beyond := next(filter(None, map(self._beyond_entitlement, reversed(path))), None):
            reasons.insert(0, beyond)
        if borrowers and not reasons:
            reasons = [
                NoReclaim(f"what queue {queue} has borrowed would not let it start")
                for queue in borrowers[:_MOST_NAMED]
            ]
        if not reasons:
            return NoReclaim("no other queue is above its entitlement")
        why = ", and ".join(reason.why for reason in reasons[: 2 * _MOST_NAMED])
        shield = next((found for found in protections if found.is_protected), None)
        if shield and not self._beyond_entitlement(path[-1]):
            return NoReclaim(why, shield.fix, is_protected=True)
        return NoReclaim(why, reasons[0].fix)

    def _beyond_entitlement(self, branch: str) -> NoReclaim | None:
        after, pool, queue = self._after, self._pool, branch.rstrip("/")
        for name in sorted(after.judged_by(branch, pool, self._claimant.wanted), key=is_device, reverse=True):
            use, entitled = after.use(branch, pool, name), after.shares.due(branch, pool, name).entitlement
            if use > entitled and not after.is_entitled(branch, pool, name):
                has, may_have = told_apart(name, use / UNIT, entitled / UNIT)
                return NoReclaim(
                    f"queue {queue} would have {has} {name}, and is entitled to {may_have}"
                    + self._spent_elsewhere(branch, name),
                    f"{_WAIT}, or let queue {queue} deserve more {name}.",
                )
        return None

    def _spent_elsewhere(self, branch: str, name: str) -> str:
        """A `deserved` that names no pool counts over all, so what is left of it here may be far less."""
        now, pool = self._claimant.now, self._pool
        due = now.shares.due(branch, pool, name)
        elsewhere = now.use(branch, None, name) - now.use(branch, pool, name)
        deserved = self._tree.queue(branch).deserved.get(name)
        if due.names_pool or not (deserved and elsewhere):
            return ""
        in_all = spell(name, deserved * UNIT)
        return f" here (it deserves {in_all} in all pools, and has {spell(name, elsewhere)} in the others)"

    def _deserves(self, queue: str) -> NoReclaim | None:
        """For a queue above its entitlement, if it or an ancestor deserves more than that."""
        now, pool = self._claimant.now, self._pool
        for branch in reversed(self._tree.apart(self._workload.job.queue, queue)[1]):
            for name in now.judged_by(branch, pool, self._claimant.wanted):
                due = now.shares.due(branch, pool, name)
                where = pool if due.names_pool else None
                here, use = (now.use(branch, p, name) + now.stranded(branch, p, name) for p in (pool, where))
                if due.entitlement < min(here, due.deserved - (use - here)):
                    how = "is within" if use <= due.deserved else "keeps"
                    return NoReclaim(
                        f"queue {branch.rstrip('/')} {how} its deserved {spell(name, due.deserved)} {name}",
                        f"{_WAIT}. The queues deserve more than there is: `berth doctor` says why.",
                    )
        return None

    def _protections(self, queue: str) -> list[NoReclaim]:
        """Each thing that protects some of the borrower's pods, with the first such pod."""
        if kept_by := self._claimant.kept_by(queue):
            fix = make_reclaimable(kept_by)
            if self._tree.queue(kept_by).reclaimable:  # so it is only for being Volcano's
                fix = "Start Berth with --reclaim-from-volcano-queues, or cap that queue with a capability."
            return [NoReclaim(f"queue {kept_by} is not reclaimable", fix, is_protected=True)]
        first: dict[Protection | None, Task] = {}
        for task in islice(self._pods_of(queue), _MOST_PODS):
            first.setdefault(self._protection(queue, task), task)
        return [
            NoReclaim(f"pod {task.pod.key} of queue {queue} {found.why}", found.fix, not found.is_meant)
            for found, task in first.items()
            if found
        ]

    def _protection(self, queue: str, task: Task) -> Protection | None:
        view, disruption = self._view, self._rule.disruption
        if found := self._rule.protection(task):
            return found
        gang = disruption.gang_of(task)
        going = disruption.with_their_gangs(view.draft(), [task])
        if going is None:
            if not gang:
                return None
            for member in gang.placed.values():
                if found := self._rule.protection(member):
                    return found._replace(why=f"would take {member.pod.key} along, which {found.why}")
            return None
        for budget in view.ledger.catalog.budgets_of(task.pod):
            if budget.charges(task.pod):
                return by_budget(budget.name, f"{budget.allowed} to be evicted")
        lost = parts_of(view, queue, going)
        after = self._after.after([], lost)
        for branch in self._tree.apart(self._workload.job.queue, queue)[1]:
            if not all(after.keeps_guarantee(branch, part) for part in lost):
                name = branch.rstrip("/")
                fix = f"Lower the guarantee of Queue {name}, or run its work in smaller jobs."
                return Protection(f"is needed for the guarantee of queue {name}", fix)
        return None

    def _pods_of(self, queue: str) -> Iterator[Task]:
        """Those on nodes that the workload could use, or all if the two queues share a capability."""
        view, shapes = self._view, {task.shape for task in self._workload.root.pods}
        ours = self._tree.lineage(self._workload.job.queue)
        above_both = (q for q in self._tree.lineage(queue) if q in ours)
        is_shared = any(q.allotment(pool).capability for q in above_both for pool in (None, self._pool))
        for node in sorted(
            {node for tier in view.usage.account(queue, None).tiers.values() for node in tier.nodes}
        ):
            state = view.ledger.nodes[node]
            is_of_use = is_shared or any(could_ever_fit(shape, state) for shape in shapes)
            if is_of_use and view.usage.pool_of(node) == self._pool:
                for uid, task in state.claims.items():
                    if view.usage.queue_of(task) == queue and uid not in view.ledger.leaving:
                        yield task
