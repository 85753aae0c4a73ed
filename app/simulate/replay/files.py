"""Puts a history together from the replay's files, and writes the log."""

import csv
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from app.model.documents import BadDocument
from app.model.queue import OURS, Queue
from app.planner.scheduler import Start
from app.report.words import count, some
from app.simulate.replay import berth_csv, job_list, sacct
from app.simulate.replay.history import History, Job, Run, Site
from app.simulate.replay.layout import Layouts
from app.simulate.replay.recorded import Listed
from app.simulate.replay.site_file import deserved_gpus
from app.simulate.sheet import Sheet, read_rows

_MOST_CAUSES = 5
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def read_history(
    jobs: Path, queues: Path | None, site: Site | None = None, *, skip_impossible: bool = False
) -> History:
    """It takes `queues`, a `site`, or both."""
    listed = _read_jobs(Sheet(jobs), site)
    if not listed.jobs:
        raise BadDocument("; ".join([f"{jobs} lists no job", *listed.notes]))
    with_jobs = {job.team for _, job in listed.jobs}
    teams = _read_teams(queues, with_jobs) if queues else {}
    lay_out: Callable[[Job], Job | str] = partial(_in_eights, teams, sum(teams.values()), queues)
    if site:
        site, teams = _with_teams(site, teams, with_jobs)
        lay_out = Layouts(site).of
    possible, impossible = [], dict[str, list[str]]()
    for where, job in listed.jobs:
        if isinstance(found := lay_out(job), str):
            impossible.setdefault(found, []).append(f"{where} ({job.name[:80]})" if job.name else where)
        else:
            possible.append(found)
    if impossible:
        causes, total = _causes(impossible), count(len(listed.jobs) - len(possible), "job")
        if not (skip_impossible and possible):
            advice = "; --skip-impossible replays the others" if possible else ""
            raise BadDocument("\n".join([*causes, f"{total} could never start{advice}"]))
        listed.notes.extend([f"{total} left out that could never start:", *causes])
    return History(possible, teams, site, tuple(listed.notes))


def write_log(
    runs: Iterable[Run], jobs: Sequence[Job], file: Path, forecasts: Mapping[Run, Start] | None = None
) -> None:
    has_names, with_forecasts = any(job.name for job in jobs), forecasts is not None
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(
            ["job", "start", "end", "nodes", *["name"] * has_names, *["expected", "latest"] * with_forecasts]
        )
        for run in runs:
            nodes = " ".join(f"{node}:{gpus}" for node, gpus in run.nodes)
            texts = [nodes, jobs[run.job].name] if has_names else [nodes]
            texts = ["'" * text.startswith(_FORMULA) + text for text in texts]
            forecast = (
                map(_seconds, forecasts[run]) if forecasts and run in forecasts else ["", ""] * with_forecasts
            )
            writer.writerow([run.job, _seconds(run.start), _seconds(run.end), *texts, *forecast])


def _seconds(time: float) -> str:
    return f"{time:.6f}".rstrip("0").rstrip(".")


def _read_jobs(sheet: Sheet, site: Site | None) -> Listed:
    """The header tells the format."""
    names = sheet.header(job_list.REQUIRED).names
    if set(berth_csv.MARKS) <= set(names):
        listed = berth_csv.read_berth_csv(sheet)
    elif _is_from_slurm(sheet, names):
        listed = sacct.read_sacct(sheet)
        listed = _partitions_as_pools(listed, site) if site else listed
    else:
        return job_list.read_job_list(sheet, has_site=site is not None)
    if site or not listed.jobs:
        return listed
    jobs = [(where, job._replace(cpu=0, pool="", pods=0)) for where, job in listed.jobs]
    return Listed(jobs, [*listed.notes, job_list.ignored_without_a_site(("cpu", "pool", "pods"))])


def _is_from_slurm(sheet: Sheet, names: Sequence[str]) -> bool:
    """Also if it lacks its header or was not made parsable, so that the message can say what to run."""
    if {"duration", "gpus"} & set(names):
        return False
    words = re.findall(r"\w+", "".join(sheet.lines[:20]).lower())
    return "|" in sheet.lines[0] or not set(sacct.MARKS).isdisjoint(words)


def _partitions_as_pools(listed: Listed, site: Site) -> Listed:
    """A partition need not be a kind of node, so it binds a job only if a pool has its name."""
    others = {job.pool for _, job in listed.jobs} - {"", *(machine.pool for machine in site.machines)}
    jobs = [(where, job._replace(pool="") if job.pool in others else job) for where, job in listed.jobs]
    note = f"jobs may run in any pool if none is named as their partition is: {some(sorted(others))}"
    return Listed(jobs, [*listed.notes, note] if others else listed.notes)


def _read_teams(file: Path, with_jobs: Container[str]) -> dict[str, int]:
    teams: dict[str, int] = {}
    for row in read_rows(file, ("queue", "gpus"), names="queue"):
        if row.cells["queue"] not in with_jobs:
            if row.cells["queue"].startswith("#"):  # a comment after all
                continue
            row.refuse_totals(row.cells["queue"])
        if (team := job_list.read_team(row)) in teams:
            raise BadDocument(f"{row.where}: the queue {team[:80]!r} is listed twice")
        teams[team] = job_list.read_gpus(row)
    if not teams:
        raise BadDocument(f"{file} lists no queue")
    return teams


def _with_teams(
    site: Site, teams: Mapping[str, int], with_jobs: Container[str]
) -> tuple[Site, dict[str, int]]:
    """A team that has no Queue there gets one. Also returns the GPUs that each team would have alone."""
    queues = dict(site.queues)
    for team, gpus in teams.items():
        if not (team in queues and queues[team].api):
            queues[team] = Queue(team, OURS, weight=gpus)
    alone = {team: deserved_gpus(queues[team], site) for team in sorted(queues) if team in with_jobs}
    return site._replace(queues=queues), {**alone, **teams}


def _in_eights(teams: Container[str], gpus: int, file: Path | None, job: Job) -> Job | str:
    """The job, or why it could never start on the teams' GPUs."""
    if job.team not in teams:
        return f"the queue {job.team[:80]!r} is not in {file}"
    if job.gpus > gpus:
        return f"a job of {job.gpus} GPUs could never fit; all queues together have {gpus}"
    return job


def _causes(impossible: Mapping[str, Sequence[str]]) -> list[str]:
    lines = [
        f"{first}{f', and {len(others):,} more' if others else ''}: {cause}"
        for cause, (first, *others) in impossible.items()
    ]
    if len(lines) > _MOST_CAUSES:
        lines[_MOST_CAUSES:] = [f"and {count(len(lines) - _MOST_CAUSES, 'other cause')}"]
    return lines
