"""What keeps a pod from being evicted for another, each by the word that explain must use for it."""

from math import inf

from tests.checker.amounts import in_pool, total
from tests.checker.run_times import since_start
from tests.checker.state import KUEUE_ADMITTED


def own_protections(state, victims, pod):
    """Those that hold whatever the ground, for these victims of one job."""
    victim = victims[0]
    min_runtime = state.tree.inherited(victim.queue, "min_runtime") or 0
    found = {
        "preemptionPolicy": not pod.preempts,
        "scheduler": victim.is_outsider,
        "preemptable": victim.preemptable is False,
        "PodDisruptionBudget": len(victims) > state.budgets.get(victim.job, inf),
        "minRuntime": any(since_start(state, each) < min_runtime for each in victims),
    }
    return {word for word, holds in found.items() if holds}


def queue_protections(state, victim, pod):
    """Those that hold against another queue's reclaim."""
    tree = state.tree
    ours, theirs = tree.apart(pod.queue, victim.queue), tree.apart(victim.queue, pod.queue)
    takes_any = any(tree.queue(branch).any_priority for branch in (*ours, pod.queue))
    found = {
        "priority": victim.priority > pod.priority and not takes_any,
        "Kueue": all(KUEUE_ADMITTED in each.labels for each in (pod, victim))
        and not any(_is_promised_anything(tree.queue(branch)) for branch in (*ours, pod.queue)),
        "reclaimable": any(
            not queue.reclaimable or (queue.is_volcanos and not state.reclaims_from_volcano)
            for queue in map(tree.queue, (*theirs, victim.queue))
        ),
    }
    return {word for word, holds in found.items() if holds}


def _is_promised_anything(queue):
    return any(each.deserved or each.guarantee for each in (queue.overall, *queue.pools.values()))


def takes_below_guarantee(state, victims, victim, pod):
    """Whether the victim's queue, or an ancestor that the two do not share, is left with less than that."""
    tree, gone = state.tree, {each.name for each in victims}
    for pool in (None, *filter(None, [state.pool_of(victim)])):
        staying = [each for each in in_pool(state, pool).without(gone).pods.values() if each.runs]
        for branch in tree.apart(victim.queue, pod.queue):
            left = total(each for each in staying if tree.contains(branch, each.queue))
            if any(left[name] < tree.guarantee(branch, pool)[name] for name in victim.charge):
                return True
    return False
