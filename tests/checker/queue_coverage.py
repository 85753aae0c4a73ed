"""What really happened in a history, of the queue tree, pools, and jobs that are shielded, yield or move."""

from tests.checker.grounds import borrows, must_yield, new_place
from tests.checker.log import Bound, Changed, Evicted, Note


def queue_features(entry):
    match entry:
        case Bound((pod, *_), state):
            tree = state.tree
            queue, has_children = tree.queue(pod.queue), tree.leaf(pod.queue) != pod.queue
            is_orphan = queue.parent not in ("", "root") and not tree.parents.get(pod.queue)
            return {
                "a start under a parent": tree.parents.get(pod.queue),
                "a start of a parent's own pod": has_children,
                "a start under a missing parent": is_orphan and queue.parent not in state.queues,
                "a start in a cycle of queues": is_orphan and queue.parent in state.queues,
                "a start in a Volcano Queue": queue.is_volcanos,
                "a start in Volcano's root": queue.is_cluster,
                "a start under a queue's affinity": tree.inherited(pod.queue, "node_groups"),
                "a start in a namespace's queue": pod.queue != (pod.named_queue or "default"),
                "tenant: a start beside its queue's outsider": any(
                    other.is_outsider and other.queue == pod.queue for other in state.pods.values()
                ),
                "a start in a pool with settings": state.pool_of(pod) in queue.pools,
                "a non-preemptable pod starts in a tree": pod.preemptable is False
                and tree.parents.get(pod.queue),
            }
        case Evicted(_, (_, *_), names, state):
            found = (_evicted_for(entry, state.pods[name]) for name in names)
            return {name: True for each in found for name, occurred in each.items() if occurred}
        case Changed(what):
            return {
                "a queue is deleted": what.startswith("delete_queue"),
                "tenant: running pods are edited": what.startswith("edit_pods"),
                "tenant: a PodGroup is edited": what.startswith("edit_group"),
                "tenant: a leaving pod is hastened": what.endswith("is hastened"),
                "tenant: an odd object": what.startswith("post_odd"),
                "a node changes its pool or group": what.startswith("move_node"),
            }
        case Note("refused", text):
            return {
                "a refusal for a pool's limit": " in pool " in text,
                "tenant: a refusal for confinement": "confined" in text,
                "tenant: a refusal for maxPriority": "maxPriority" in text,
            }
    return {}


def _evicted_for(eviction, victim):
    state, tree = eviction.before, eviction.before.tree
    taker = state.pods[eviction.preemptors[0].pod]
    is_moved, yields = new_place(eviction, victim), must_yield(state, victim, taker)
    is_reclaimed = victim.queue != taker.queue and not (is_moved or borrows(state, victim))
    return {
        "a move": is_moved,
        "a yield": yields
        and not is_moved
        and (victim.queue, victim.priority) == (taker.queue, taker.priority),
        "an eviction after minRuntime": tree.inherited(victim.queue, "min_runtime"),
        "a reclaim across the tree": is_reclaimed and len(tree.apart(victim.queue, taker.queue)) > 1,
        "a reclaim under one parent": is_reclaimed
        and tree.contains(tree.upward(victim.queue)[-1], taker.queue),
        "a reclaim among pools": is_reclaimed and len({node.pool for node in state.nodes.values()}) > 1,
        "a reclaim of a higher priority": is_reclaimed and victim.priority > taker.priority,
        "a reclaim by a queue with deserved": is_reclaimed and tree.queue(taker.queue).overall.deserved,
    }
