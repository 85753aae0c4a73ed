"""Whether a whole job could start: where, at whose cost, and else the one thing that stops it."""

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from app.ledger.records import Task
from app.model.owners import belongs_to, kind_named
from app.planner.scheduler import Prospect, Scheduler, Search, Stop
from app.report.absent_members import refused_pods_hint, unknown_owner_hint
from app.report.explain import Explanation, without_forecast
from app.report.gangs import diagnose, request_of
from app.report.gate import why_gated
from app.report.line import WouldEvict, limit_in_numbers
from app.report.start import StartTimes, forecast_for, told, with_forecast
from app.report.topology import describe
from app.report.words import count, shortened, some
from app.workloads.table import OWNER_KINDS

_PODS_AT_ONCE, _MOST_PAGED = 2000, 200
_MAKES = {"trainjob": "jobset"}  # of the same name, and suspended with it


class Placement(TypedDict):
    pod: str
    node: str
    cards: list[str]
    bound: bool


class WorkloadAnswer(TypedDict):
    kind: str
    name: str  # with its namespace
    pods: int
    schedulable: bool  # all of them are bound, or could start now with nobody's eviction
    summary: str
    placed: int  # those that are bound or would start, if need be after `evicts`
    placements: list[Placement]  # the same; in a paged answer only the first
    evicts: list[WouldEvict]
    start: StartTimes | None  # of the first pod that cannot start now, or else of all


class Skipped(TypedDict):
    """A document of a file that makes no pods."""

    kind: str
    name: str
    why: str


class JobExplanation(Explanation):
    """`summary`, `schedulable` and `evicts` are of the first workload, and the rest of one pod of it."""

    workloads: NotRequired[list[WorkloadAnswer]]  # left out for a file of one pod
    skipped: NotRequired[list[Skipped]]


def pods_of(scheduler: Scheduler, namespace: str, kind: str, name: str) -> Search[list[Task]]:
    """Those that wait or run, the oldest first."""
    found, tasks = [], list(scheduler.ledger.tasks.values())
    for at in range(0, len(tasks), _PODS_AT_ONCE):
        near = (task for task in tasks[at : at + _PODS_AT_ONCE] if task.pod.namespace == namespace)
        found += [task for task in near if not task.pod.terminating and belongs_to(task.pod, kind, name)]
        yield
    return sorted(found, key=lambda task: (task.pod.created, len(task.pod.name), task.pod.name))


def suspended(scheduler: Scheduler, namespace: str, kind: str, name: str) -> WorkloadAnswer | None:
    """For an owner that has no pods because it is suspended."""
    for known in (each for each in OWNER_KINDS if kind_named(each.name) == _MAKES.get(kind, kind)):
        outline = scheduler.ledger.owners.outline(known.resource, namespace, name)
        if outline is None or not outline.is_suspended:
            continue
        if queue := outline.kueue_queue:
            summary = (
                f"It is suspended, and has no pods until Kueue admits it from LocalQueue {shortened(queue)}. "
                f"Its Workload says what it waits for: kubectl describe workloads -n {namespace}"
            )
        else:
            summary = "It is suspended, and has no pods until `suspend` in its spec is set to false."
        return without_pods(kind, f"{namespace}/{name}", summary)
    return None


def unreadable(kind: str, name: str, problem: str) -> WorkloadAnswer:
    return without_pods(kind, name, f"It cannot be read: {problem}.")


def without_pods(kind: str, name: str, summary: str) -> WorkloadAnswer:
    return WorkloadAnswer(
        kind=kind,
        name=name,
        pods=0,
        schedulable=False,
        summary=summary,
        placed=0,
        placements=[],
        evicts=[],
        start=None,
    )


def explain_job(
    scheduler: Scheduler, kind: str, name: str, tasks: Sequence[Task], limit: int | None, offset: int = 0
) -> Search[tuple[WorkloadAnswer, Explanation]]:
    """With the explanation of the pod that says most: the first that would not start."""
    bound, waiting = [t for t in tasks if t.node], [t for t in tasks if not t.node]
    barred = next((task for task in waiting if _is_out_of_our_hands(scheduler, task)), None)
    prospect = Prospect([], [], [], None) if barred else (yield from scheduler.ask.prospect(waiting))
    starting = {task.uid for task in prospect.placed}
    failed = prospect.stop and prospect.stop.failure.task
    stuck = next((task for task in (failed, *waiting) if task and task.uid not in starting), None)
    one = yield from without_forecast(scheduler, barred or stuck or (waiting or bound)[0], limit, offset)
    answer = WorkloadAnswer(
        kind=kind,
        name=name,
        pods=len(tasks),
        schedulable=len(starting) == len(waiting) and not (prospect.victims or prospect.waits_for),
        summary="",
        placed=len(bound) + len(starting),
        placements=[
            _placement(task, is_bound=task.uid not in starting) for task in (*bound, *prospect.placed)
        ],
        evicts=[
            *(WouldEvict(pod=v.task.pod.key, node=v.task.node, why=v.why) for v in prospect.victims),
            *(WouldEvict(pod=t.pod.key, node=t.node, why="it is leaving") for t in prospect.waits_for),
        ],
        start=None,
    )
    can_start = not stuck
    if len(tasks) == 1 and not (waiting and waiting[0].pod.member.group and prospect.stop):
        answer["schedulable"], answer["summary"], answer["evicts"] = (
            one["schedulable"],
            one["summary"],
            one["evicts"],
        )
        can_start = one["schedulable"] or bool(one["evicts"])
    else:
        why = _why_barred(scheduler, barred) if barred else _why_stopped(scheduler, prospect, one)
        is_real = waiting and waiting[0].uid in scheduler.ledger.tasks
        hint = refused_pods_hint(scheduler.ledger, scheduler.ledger.jobs.of(waiting[0])) if is_real else ""
        unknown = unknown_owner_hint(scheduler.ledger, waiting[0].pod) if is_real else ""
        answer["summary"] = " ".join(filter(None, (_outcome(answer, len(bound)), why, hint, unknown)))
    if waiting:
        first = barred or stuck or waiting[0]
        pods = [first, *(task for task in waiting if task is not first)]
        forecast = yield from forecast_for(scheduler, pods, can_start=can_start, evicts=answer["evicts"])
        when = told(scheduler, forecast, "its next pod" if stuck and answer["placed"] else "it")
        answer["start"], one["start"], one["forecast"] = when["start"], when["start"], when["forecast"]
        answer["summary"] = with_forecast(answer["summary"], when, is_schedulable=answer["schedulable"])
    if limit is not None:
        del answer["placements"][_MOST_PAGED:]
    return answer, one


def _is_out_of_our_hands(scheduler: Scheduler, task: Task) -> bool:
    if task.uid not in scheduler.ledger.tasks:
        return False
    return bool(task.pod.waiting and task.pod.waiting.gated) or not scheduler.ledger.jobs.is_ours(task)


def _why_barred(scheduler: Scheduler, task: Task) -> str:
    if task.pod.waiting and task.pod.waiting.gated:
        return f"kube-scheduler does not consider {task.pod.key} yet: {why_gated(scheduler, task)}."
    return f"{task.pod.key} waits for scheduler {task.pod.scheduler}, which Berth does not serve."


def _placement(task: Task, *, is_bound: bool) -> Placement:
    return {"pod": task.pod.key, "node": task.node, "cards": task.cards, "bound": is_bound}


def _outcome(answer: WorkloadAnswer, bound: int) -> str:
    total, placed = answer["pods"], answer["placements"][bound:]
    if bound == total:
        return f"All {count(total, 'pod')} are bound, on {_nodes(answer['placements'])}."
    lead = f"{bound} of {total} pods are bound. " if bound else ""
    waiting = count(total - bound, "waiting pod" if bound else "pod")
    if not placed:
        return (
            f"{lead}None of its {waiting} can start now."
            if total - bound > 1
            else f"{lead}Its {waiting} cannot start now."
        )
    how_many = (
        f"{len(placed)} of its {waiting}"
        if len(placed) < total - bound
        else f"{'All' if len(placed) > 1 else 'Its'} {waiting}"
    )
    if not (victims := [victim["pod"] for victim in answer["evicts"]]):
        return f"{lead}{how_many} can start now, on {_nodes(placed)}."
    is_leaving = all(victim["why"] == "it is leaving" for victim in answer["evicts"])
    cost = (
        f"once {some(victims)} {'has' if len(victims) == 1 else 'have'} left"
        if is_leaving
        else f"by evicting {some(victims)}"
    )
    return f"{lead}{how_many} can start on {_nodes(placed)}, {cost}."


def _nodes(placements: Sequence[Placement]) -> str:
    return some(list(dict.fromkeys(placement["node"] for placement in placements)))


def _why_stopped(scheduler: Scheduler, prospect: Prospect, one: Explanation) -> str:
    if prospect.stop is None:
        return ""
    (workload, failure), job = prospect.stop, prospect.stop.workload.job
    task = failure.task or (workload.root.pods or job.in_order)[0]
    if task.shape.flaw:
        return f"No node can run {task.pod.key}: {task.shape.flaw}."
    if workload.is_gang and not (failure.refusal and failure.task):
        return f"Gang {job.name}: {diagnose(scheduler, job, failure).message}."
    if refusal := failure.refusal:
        numbers = limit_in_numbers(scheduler, task, refusal)
        return f"What stops it: {refusal.text}{numbers}."
    if failure.shortages:
        return f"What stops it: {describe(scheduler.ledger, failure.shortages)}."
    return _lack_of_room(prospect.stop, task, one)


def _lack_of_room(stop: Stop, task: Task, one: Explanation) -> str:
    if not (one["schedulable"] or one["evicts"]):
        return f"About {task.pod.key}: {one['summary']}"
    beside = (
        f"where there is room, {stop.failure.rule.text}"
        if stop.failure.rule
        else "no room is left beside the others"
    )
    return f"The next needs {request_of(task)}: {beside}."
