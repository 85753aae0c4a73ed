"""Roles that are made in turn are one gang only if they could ever run together.

An ordered JobSet does not say whether its first role will still run beside the next. If the whole could never
fit, each role becomes a gang of its own, which is all that the stock scheduler could start.
"""

from app.planner.context import Context
from app.planner.search.victims import out_of_reach
from app.planner.search.workload import Workload
from app.quota.charges import is_device


def set_roles_apart(context: Context, workload: Workload) -> None:
    job = workload.job
    if not job.expected or job.placed:
        return
    demand, capacity = context.least_demand(workload), context.usage.capacity
    is_too_large = any(is_device(name) and n > capacity.get(name, 0) for name, n in demand.amounts.items())
    fits_nowhere = not all(shape.flaw or context.placer.fits_ever(shape) for shape in job.shapes)
    if is_too_large or fits_nowhere or out_of_reach(context, workload, demand):
        context.ledger.owners.set_roles_apart(job)
