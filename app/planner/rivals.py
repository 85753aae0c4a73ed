"""Whether another queue's waiting pods could take room that a pod needs."""

from app.ledger.records import Shape
from app.model.quantity import PODS
from app.placement.refusal import Reason
from app.planner.refusals import refusal_everywhere
from app.planner.search.pauses import Search
from app.planner.view import View
from app.quota.charges import is_device

PoolResources = set[tuple[str, str]]

_WAITS_FOR_ROOM = (Reason.GANG_WAITING, Reason.RESERVED, Reason.VICTIMS_LEAVING)


def contested(view: View, shape: Shape, queue: str) -> PoolResources:
    """Every pod takes some CPU, so beside devices such a resource counts only where it is contended."""
    asked, shares = _asked(view, shape, queue), view.shares.fair_shares()
    if not any(is_device(name) for _, name in asked):
        return {(pool, name) for pool, name in asked if name != PODS} or asked
    return {
        (pool, name) for pool, name in asked if is_device(name) or shares.due(queue, pool, name).is_contended
    }


def competes(view: View, queue: str, wanted: PoolResources) -> Search[bool]:
    startable = view.waiting.startable(queue)
    if not any(name in startable.get(pool, ()) for pool, name in wanted):
        return False
    tried = set()
    for job in list(view.ledger.jobs.lines[queue].jobs.values()):
        for shape, task in {task.shape: task for task in job.pending.values()}.items():
            if (alike := (shape, job.key if job.is_group else job.priority)) in tried:
                continue
            tried.add(alike)
            if wanted & _asked(view, shape, queue):
                refusal = refusal_everywhere(view, task)
                if refusal is None or refusal.reason in _WAITS_FOR_ROOM:
                    return True
        yield
    return False


def _asked(view: View, shape: Shape, queue: str) -> PoolResources:
    pools = view.pools.for_shape(shape, queue)
    return {(pool, name) for pool in pools for name in view.usage.wanted(shape)}
