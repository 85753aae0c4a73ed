"""The page's lists of jobs, pods, gangs and queues. Only the rows that are shown are worked out in full."""

from collections import defaultdict
from collections.abc import Iterable

from app.ledger.job import JobKey, job_key
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.planner.scheduler import Scheduler, Search
from app.report.expected import existing
from app.report.gangs import diagnose
from app.report.groups import group_report, group_statuses
from app.report.overview import pending_pod
from app.report.queues import queue_reports
from app.report.quotas import with_quota
from app.report.start import told
from app.report.window import Listing, Window
from app.report.words import shortened

_MOST_DOMAINS = 6


class Line(Listing):
    pods: int
    gated: int  # of those
    since: float | None  # when the oldest was made


def waiting_line(scheduler: Scheduler, window: Window, *, search: bool) -> Search[Line]:
    """A row to a job: the first of every queue, then the second, and last those that have no place yet."""
    ledger, pending = scheduler.ledger, list(scheduler.ledger.pending.values())
    jobs, matched = set[JobKey](), defaultdict[JobKey, list[Task]](list)
    gated, since = 0, None
    yield from scheduler.ask.look()
    for task in pending:
        yield
        jobs.add(key := job_key(task))
        gated += _is_gated(task)
        since = min(filter(None, (since, task.pod.created)), default=None)
        if not window.words or window.matches(*_names(scheduler, task)):
            matched[key].append(task)
    places: dict[JobKey, int] = {}
    for queue in [name for name in ledger.jobs.lines if name in ledger.catalog.queues]:
        yield
        places |= {job.key: at for at, job in enumerate(scheduler.ask.line(queue), 1)}
    order = sorted(matched, key=lambda key: (places.get(key, len(jobs) + 1), matched[key][0].pod.created))
    rows = []
    for key in window.cut(order):
        yield
        rows.append((yield from _waiting_job(scheduler, matched[key], places.get(key), search)))
    listing = window.listing(len(jobs), len(order), rows)
    return {**listing, "pods": len(pending), "gated": gated, "since": since}


def _waiting_job(
    scheduler: Scheduler, tasks: list[Task], place: int | None, search: bool
) -> Search[dict[str, object]]:
    first = min(tasks, key=lambda task: (_is_gated(task), task.pod.created, task.pod.name))
    job, row = scheduler.ledger.jobs.of(first), pending_pod(scheduler, first)
    if job.is_group and job.is_forming and first.uid in job.pending:  # that one member fits says little
        failure = (yield from scheduler.ask.failure(job)) if search else scheduler.ask.last_failure(job)
        row["reason"] = diagnose(scheduler, job, failure)[1] or row["reason"]
    return {
        **row,
        **told(scheduler, scheduler.ask.forecasts.at_hand(first)),
        "reason": shortened(row["reason"]),
        "gang": first.pod.member.group.name if first.pod.member.group else None,
        "place": place,
        "pods": len(tasks),
        "gated": sum(map(_is_gated, tasks)),
        "priority": first.pod.priority,
        "since": first.pod.created or None,
    }


def bound_pods(scheduler: Scheduler, window: Window) -> Search[Listing]:
    total, matched = 0, []
    for task in list(scheduler.ledger.tasks.values()):
        yield
        if task.node and task.is_pod:
            total += 1
            if window.matches(*_names(scheduler, task), task.node):
                matched.append(task)
    return window.listing(total, len(matched), _pod_rows(window.cut(matched)))


def members(scheduler: Scheduler, window: Window, namespace: str, name: str) -> Listing:
    """Of a gang, those that wait first."""
    tasks = [
        task
        for key, job in scheduler.ledger.jobs.by_key.items()
        if isinstance(key, GroupKey) and (key.namespace, key.name) == (namespace, name)
        for part in (job.pending, job.others, job.placed, job.finished)
        for task in existing(part.values())
    ]
    matched = [task for task in tasks if window.matches(task.pod.key, task.node)]
    return window.listing(len(tasks), len(matched), _pod_rows(window.cut(matched)))


def gangs(scheduler: Scheduler, window: Window, now: float, *, search: bool) -> Search[Listing]:
    """Those with pods that wait come first."""
    total, matched = 0, []
    yield from scheduler.ask.look()
    for job, status in group_statuses(scheduler, now, search=search):
        yield
        total += 1
        if window.matches(job.name, job.queue):
            matched.append((job, status))
    matched.sort(key=lambda found: (not (found[0].pending or found[0].others), found[0].name))
    rows = []
    for found in window.cut(matched):
        yield
        report = group_report(scheduler, *found)
        domains = report["domains"]
        rows.append({**report, "domains": domains[:_MOST_DOMAINS], "domainCount": len(domains)})
    return window.listing(total, len(matched), rows)


def queue_tree(scheduler: Scheduler, window: Window) -> Search[Listing]:
    """Each queue after its parent. A search that finds a parent finds all below it."""
    total, matched = 0, []
    for report in queue_reports(scheduler):
        yield
        total += 1
        path = [report["name"]]
        while parent := scheduler.ledger.catalog.tree.parents.get(path[0]):
            path.insert(0, parent)
        if window.matches(*path):
            matched.append((path, report))
    matched.sort(key=lambda found: found[0])
    rows = []
    for path, report in window.cut(matched):
        yield
        rows.append({**with_quota(scheduler, report), "path": path})
    return window.listing(total, len(matched), rows)


def _names(scheduler: Scheduler, task: Task) -> tuple[str, str, str]:
    group = task.pod.member.group
    return task.pod.key, scheduler.ledger.jobs.queue_of(task), group.name if group else ""


def _is_gated(task: Task) -> bool:
    return bool(task.pod.waiting and task.pod.waiting.gated)


def _pod_rows(tasks: Iterable[Task]) -> list[dict[str, object]]:
    return [
        {
            "pod": task.pod.key,
            "node": task.node,
            "phase": "Terminating"
            if task.pod.terminating
            else "Gated"
            if _is_gated(task)
            else task.pod.phase,
            "cards": len(task.cards),
        }
        for task in tasks
    ]
