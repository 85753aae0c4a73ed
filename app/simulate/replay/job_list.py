"""Reads a plain list of jobs: a row for each."""

from collections.abc import Sequence

from app.model.documents import BadDocument
from app.simulate.replay.cells import MOST_GPUS, Decimals, read_pods, read_priority
from app.simulate.replay.history import Job
from app.simulate.replay.recorded import Listed
from app.simulate.sheet import Row, Sheet

REQUIRED = ("submit", "duration", "gpus", "queue")


def read_job_list(sheet: Sheet, *, has_site: bool) -> Listed:
    """The columns that are about nodes mean nothing without a real site, so they may then hold anything."""
    about_nodes = ("cpu", "pool", "pods")
    optional = ("limit", "priority", *(about_nodes if has_site else ()))
    rows = list(sheet.rows(REQUIRED, optional, names="queue"))
    decimals, jobs, notes = Decimals(rows), [], []
    for row in rows:
        submit, duration = decimals.seconds(row, "submit"), decimals.seconds(row, "duration")
        job = Job(submit, duration, read_gpus(row), read_team(row), decimals.limit(row), read_priority(row))
        if has_site:
            job = job._replace(cpu=decimals.cpu(row), pool=row.cells.get("pool", ""), pods=read_pods(row))
        jobs.append(job)
    if not has_site and (unused := [name for name in about_nodes if any(r.cells.get(name) for r in rows)]):
        notes.append(ignored_without_a_site(unused))
    try:
        jobs = [_with_start(job, row, decimals) for job, row in zip(jobs, rows, strict=True)]
    except BadDocument as error:  # the replay does not need it, and a file may mean something else by it
        notes.append(f"the column start is ignored: {error}")
    return Listed([(row.where, job) for row, job in zip(rows, jobs, strict=True)], notes)


def ignored_without_a_site(columns: Sequence[str]) -> str:
    return f"without --cluster, these are ignored: {', '.join(columns)}"


def read_team(row: Row) -> str:
    if not row.cells["queue"]:
        raise BadDocument(f"{row.where}: queue is empty")
    return row.cells["queue"]


def read_gpus(row: Row) -> int:
    if not (gpus := row.number("gpus", MOST_GPUS)):
        raise BadDocument(f"{row.where}: gpus is 0, but must be at least 1")
    return gpus


def _with_start(job: Job, row: Row, decimals: Decimals) -> Job:
    if not row.cells.get("start"):
        return job
    if (start := decimals.seconds(row, "start")) < job.submit:
        raise BadDocument(f"{row.where}: start is before submit")
    return job._replace(real_delay=start - job.submit)
