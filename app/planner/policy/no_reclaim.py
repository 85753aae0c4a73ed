"""Why a workload takes nothing from other queues, in words."""

from app.planner.context import Context
from app.planner.policy.precedence import may_evict
from app.planner.policy.preemption import Preemption
from app.planner.policy.reclaim import RECLAIM, Reclaim
from app.planner.search.workload import Workload
from app.quota.charges import is_device, spell

_MOST_NAMED = 3


def why_no_reclaim(context: Context, workload: Workload) -> str:
    """For one whose search for victims has failed. Empty if no other queue has anything of use to it."""
    own, rule = workload.job.queue, Preemption.of(context, workload)
    reclaim, reasons = rule.reclaim, []
    resources = list(filter(is_device, reclaim.wanted)) or list(reclaim.wanted)
    for pool in reclaim.pools:
        accounts = context.usage.books(pool).accounts
        others = [
            q
            for q in sorted(accounts)
            if q != own and any(name in used for used in accounts[q].used for name in resources)
        ]
        if others:
            where = f"in pool {pool}, " if len(context.usage.pool_names) > 1 else ""
            reasons.append(where + _in_pool(context, workload, rule, pool, others))
    if reasons and not may_evict(context, workload.job):
        return (
            "its preemptionPolicy is Never"
            if context.settings.evictions
            else "Berth runs with --no-evictions"
        )
    return "; ".join(reasons[:_MOST_NAMED])


def _in_pool(context: Context, workload: Workload, rule: Preemption, pool: str, others: list[str]) -> str:
    rights = {
        queue: right
        for queue in others
        if (right := rule.reclaim.right(queue, pool)) and right.grounds & RECLAIM
    }
    if not rights:
        return (
            _beyond_entitlement(context, workload, rule.reclaim, pool)
            or "no other queue is above its entitlement"
        )
    reasons = []
    for queue, right in list(rights.items())[:_MOST_NAMED]:
        tiers = context.usage.accounts[queue].tiers
        if not right.is_reclaimable:
            reasons.append(f"queue {right.kept_by} is not reclaimable")
        elif not right.any_priority and min(tiers, default=0) > workload.job.priority:
            reasons.append(f"the pods of queue {queue} have a higher priority, and reclaimAnyPriority is off")
        elif _is_shielded(context, rule, queue):
            reasons.append(f"the pods of queue {queue} are within their minRuntime")
        else:
            reasons.append(f"the pods that queue {queue} may lose would not let it start")
    return ", and ".join(reasons)


def _is_shielded(context: Context, rule: Preemption, queue: str) -> bool:
    ledger, tiers = context.ledger, context.usage.accounts[queue].tiers
    if not (least := ledger.catalog.tree.inherited(queue).min_runtime):
        return False
    claims = (
        task for tier in tiers.values() for node in tier.nodes for task in ledger.nodes[node].claims.values()
    )
    own = (task for task in claims if context.usage.queue_of(task) == queue)
    return all(rule.disruption.started(task) + least > context.now for task in own)


def _beyond_entitlement(context: Context, workload: Workload, reclaim: Reclaim, pool: str) -> str:
    for branch in reversed(context.ledger.catalog.tree.path(workload.job.queue)):
        use = context.shares.with_more(branch, pool, reclaim.wanted)
        for name in sorted(use, key=is_device, reverse=True):
            due = reclaim.shares.due(branch, pool, name)
            if use[name] > due.entitlement and (due.is_contended or is_device(name)):
                has, due_to_it = spell(name, use[name]), spell(name, due.entitlement)
                return f"queue {branch.rstrip('/')} would have {has} {name}, and is entitled to {due_to_it}"
    return ""
