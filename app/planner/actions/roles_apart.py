"""Roles that are made in turn are one gang only if they could ever run together.

An ordered JobSet does not say whether its first role will still run beside the next. If the whole could never
fit, each role becomes a gang of its own, which is all that the stock scheduler could start.
"""

from app.ledger.job import Job
from app.planner.context import Context
from app.planner.dead_ends import never_fits


def set_roles_apart(context: Context, job: Job) -> None:
    if job.expected and never_fits(context, job):
        context.ledger.owners.set_roles_apart(job)
