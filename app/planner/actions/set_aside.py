"""Takes jobs whose planning has raised out of the planner's sight, and brings them back after a back-off."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from app.ledger.job import Job
from app.planner.context import Context
from app.planner.plans.plan import End, Ending
from app.planner.plans.retries import Retry
from app.planner.policy.order import current_order
from app.planner.search.signature import signature

T = TypeVar("T")


def follow_faults(context: Context) -> None:
    ledger, faults, retries = context.ledger, context.faults, context.retries
    back = [key for key in ledger.jobs.set_aside if not retries.current((Retry.FAULT,), key)]
    if not (faults.new or back):
        return
    new, faults.new = faults.new, {}
    for plan in context.plans:
        if plan.workload.job.key in new:
            context.plans.end(plan, Ending(End.FAULT, "planning it failed"))
    for key in back:
        ledger.jobs.put_aside(key, False)
        if job := ledger.jobs.by_key.get(key):
            for task in job.pending.values():
                context.feedback.task_changed(None, task)
    for key, error in new.items():
        retries.back_off(Retry.FAULT, key, context.now, error)
        ledger.jobs.put_aside(key, True)
    # The pass that raised may have passed over other jobs and plans.
    ledger.openings += 1
    ledger.catalog.revision += 1


def contained(context: Context, work: Iterator[T]) -> Iterator[T | None]:
    """For work on all jobs at once, such as summing their demand. An error that no job repeats is raised."""
    try:
        yield from work
    except Exception:
        before = context.faults.count
        # The order rests on every job's demand, so it is asked only if each job's own part is sound.
        yield from _try_each_job(context, partial(_ask_about, context))
        if context.faults.count == before:
            yield from _try_each_job(context, current_order(context).of_job)
        if context.faults.count == before:
            raise


def _try_each_job(context: Context, ask: Callable[[Job], object]) -> Iterator[None]:
    for job in [job for line in context.ledger.jobs.lines.values() for job in line.jobs.values()]:
        with context.faults.blaming(job):
            ask(job)
        yield


def _ask_about(context: Context, job: Job) -> None:
    """What the passes ask about every waiting job, before they turn to any one."""
    context.admission.forbidden(job)
    for shape in job.shapes:
        context.placer.fits_beside_claims(shape)
        context.placer.fits_ever(shape)
        context.placer.places(shape)
        context.pools.for_shape(shape, job.queue)
        context.usage.wanted(shape)
    for task in job.in_order[:1]:
        signature(context, context.workload_of(job, task))
