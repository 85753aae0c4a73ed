"""Settings of a queue that cannot do what their author meant."""

from collections.abc import Iterator
from difflib import get_close_matches

from app.ledger.queue_tree import CLUSTER
from app.model.queue import Queue
from app.planner.scheduler import Scheduler
from app.quota.charges import UNIT


def queue_problems(scheduler: Scheduler, queue: Queue) -> Iterator[str]:
    yield from filter(None, (queue.problem, scheduler.ledger.catalog.tree.problems.get(queue.name)))
    yield from (f"Berth does not honour {field}" for field in queue.unhonoured)
    for pool in (None, *queue.pools):
        if pool is not None and pool not in scheduler.ask.pools:
            yield f"no node is in pool {pool}{_hint(pool, scheduler.ask.pools)}"
        else:
            where = "" if pool is None else f" in pool {pool}"
            yield from (problem + where for problem in _in_pool(scheduler, queue, pool))


def _in_pool(scheduler: Scheduler, queue: Queue, pool: str | None) -> Iterator[str]:
    tree, given, offered = scheduler.ledger.catalog.tree, queue.allotment(pool), scheduler.ask.offered(pool)
    for name in dict.fromkeys((*given.capability, *given.guarantee, *given.deserved)):
        if name not in offered:
            yield f"no node offers {name}{_hint(name, sorted(offered))}"
    for field, amounts in (("guarantee", given.guarantee), ("deserved amount", given.deserved)):
        for name, amount in amounts.items():
            if amount > given.capability.get(name, amount):
                yield f"the {field} of {name} is above the capability"
    capacity = scheduler.ask.capacity(pool)
    for name in filter(offered.__contains__, given.guarantee):
        if UNIT * sum(
            tree.guarantee(top, pool).get(name, 0) for top in tree.guaranteed[CLUSTER]
        ) > capacity.get(name, 0):
            yield f"the queues are guaranteed more {name} than the cluster has"
    for name in filter(offered.__contains__, given.deserved) if tree.parents[queue.name] == CLUSTER else ():
        if UNIT * _deserved_below(scheduler, CLUSTER, pool, name) > capacity.get(name, 0):
            yield f"the queues deserve more {name} than the cluster has"
    children = tree.children.get(queue.name, ())
    for name in dict.fromkeys((*given.capability, *given.guarantee, *given.deserved)) if children else ():
        guaranteed = sum(tree.guarantee(child, pool).get(name, 0) for child in children)
        promised = max(guaranteed, _deserved_below(scheduler, queue.name, pool, name))
        if guaranteed > given.guarantee.get(name, guaranteed):
            yield f"its children are guaranteed more {name} than it is"
        elif promised > min(given.deserved.get(name, promised), given.capability.get(name, promised)):
            yield f"its children are promised more {name} than it has"


def _deserved_below(scheduler: Scheduler, parent: str, pool: str | None, resource: str) -> int:
    tree, total = scheduler.ledger.catalog.tree, 0
    for child in map(tree.queue, tree.children.get(parent, ())):
        in_pools = sum(each.deserved.get(resource, 0) for each in child.pools.values()) if pool is None else 0
        total += max(child.allotment(pool).deserved.get(resource, 0), in_pools)
    return total


def _hint(name: str, known: list[str]) -> str:
    return "".join(f" (is it {close}?)" for close in get_close_matches(name, known, 1, 0.8))
