"""Whether a whole job could start: where, at whose cost, and else the one thing that stops it."""

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from app.ledger.records import Task
from app.model.owners import belongs_to, kind_named
from app.planner.scheduler import Prospect, Scheduler, Search
from app.report.absent_members import refused_pods_hint, unknown_owner_hint
from app.report.account import Account, account, add_details, put_first, retell
from app.report.explain import Explanation, in_words_only, without_forecast
from app.report.fixes import fix_for, hand_over
from app.report.gangs import request_of, stopping
from app.report.gate import fix_for_gate, why_gated
from app.report.line import WouldEvict, limit_in_numbers, victim_rows
from app.report.members import loss_of
from app.report.node_survey import NodePage
from app.report.obstacles import Obstacle, of_its_gang
from app.report.start import StartTimes, add_forecast, forecast_for, told
from app.report.topology import describe
from app.report.unevaluated import if_evaluated, still_evaluating
from app.report.words import count, shortened, some
from app.workloads.table import OWNER_KINDS

_PODS_AT_ONCE, _MOST_PAGED = 2000, 200
_MAKES = {"trainjob": "jobset"}  # of the same name, and suspended with it


class Placement(TypedDict):
    pod: str
    node: str
    cards: list[str]
    bound: bool


class WorkloadAnswer(Account):
    kind: str
    name: str  # with its namespace
    pods: int
    schedulable: bool  # all of them are bound, or could start now with nobody's eviction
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
    """The words, `schedulable` and `evicts` are of the first workload, and the rest of one pod of it."""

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
            why = (
                f"It is suspended, and has no pods until Kueue admits it from LocalQueue {shortened(queue)}."
            )
            fix = f"See what its Workload waits for: `kubectl describe workloads -n {namespace}`."
        else:
            why, fix = "It is suspended, and has no pods.", "Set `suspend` in its spec to false."
        return without_pods(kind, f"{namespace}/{name}", account([why], fix))
    return None


def unreadable(kind: str, name: str, problem: str) -> WorkloadAnswer:
    return without_pods(kind, name, account([f"It cannot be read: {problem}."]))


def without_pods(kind: str, name: str, words: Account) -> WorkloadAnswer:
    return WorkloadAnswer(
        kind=kind,
        name=name,
        pods=0,
        schedulable=False,
        **words,
        placed=0,
        placements=[],
        evicts=[],
        start=None,
    )


def explain_job(
    scheduler: Scheduler, kind: str, name: str, tasks: Sequence[Task], page: NodePage
) -> Search[tuple[WorkloadAnswer, Explanation]]:
    """With the explanation of the pod that says most: the first that would not start."""
    search = _explain_job(scheduler, kind, name, tasks, page)
    if found := (yield from if_evaluated(scheduler.ledger, tasks, search)):
        return found
    answer = without_pods(kind, name, still_evaluating())
    bound = [_placement(task, is_bound=True) for task in tasks if task.node]
    answer["pods"], answer["placed"] = len(tasks), len(bound)
    answer["placements"] = bound if page.limit is None else bound[:_MOST_PAGED]
    waiting = next(task for task in tasks if not task.node)
    return answer, in_words_only(waiting.pod.key, still_evaluating(), schedulable=False)


def _explain_job(
    scheduler: Scheduler, kind: str, name: str, tasks: Sequence[Task], page: NodePage
) -> Search[tuple[WorkloadAnswer, Explanation]]:
    bound, waiting = [t for t in tasks if t.node], [t for t in tasks if not t.node]
    barred = next((task for task in waiting if _is_out_of_our_hands(scheduler, task)), None)
    prospect = Prospect([], [], [], None) if barred else (yield from scheduler.ask.prospect(waiting))
    starting = {task.uid for task in prospect.placed}
    failed = prospect.stop and prospect.stop.failure.task
    stuck = next((task for task in (failed, *waiting) if task and task.uid not in starting), None)
    is_lone = len(tasks) == 1 and not (waiting and waiting[0].pod.member.group and prospect.stop)
    shown = barred or stuck or (waiting or bound)[0]
    if barred:
        yield from scheduler.ask.look_at_gate()
    obstacle = _why_barred(scheduler, barred) if barred else _why_stopped(scheduler, prospect)
    one = yield from without_forecast(scheduler, shown, page, None if is_lone else obstacle)
    answer = WorkloadAnswer(
        kind=kind,
        name=name,
        pods=len(tasks),
        schedulable=len(starting) == len(waiting) and not (prospect.victims or prospect.waits_for),
        **account([]),
        placed=len(bound) + len(starting),
        placements=[
            _placement(task, is_bound=task.uid not in starting) for task in (*bound, *prospect.placed)
        ],
        evicts=victim_rows(prospect.victims, prospect.waits_for),
        start=None,
    )
    can_start = not stuck
    loss = loss_of(scheduler.ledger, tasks)
    if loss and not waiting:
        rest = f"{count(len(bound), 'pod')} still bound, on {_nodes(answer['placements'])}."
        retell(answer, account([loss.text], loss.fix, [f"It has {rest}"]))
    elif is_lone:
        answer["schedulable"], answer["evicts"] = one["schedulable"], one["evicts"]
        can_start = one["schedulable"] or bool(one["evicts"])
        retell(answer, one)
    elif barred or prospect.stop:
        retell(answer, one)
        put_first(answer, _outcome(answer, len(bound)) + ("" if obstacle else f" About {shown.pod.key}:"))
    else:
        retell(answer, account([_outcome(answer, len(bound))]))
        add_details(answer, *_hints(scheduler, waiting))
    if loss and waiting:
        add_details(answer, loss.text)
    if waiting:
        first = barred or stuck or waiting[0]
        pods = [first, *(task for task in waiting if task is not first)]
        forecast = yield from forecast_for(scheduler, pods, can_start=can_start, evicts=answer["evicts"])
        when = told(scheduler, forecast, "its next pod" if stuck and answer["placed"] else "it")
        answer["start"], one["start"], one["forecast"] = when["start"], when["start"], when["forecast"]
        add_forecast(answer, when, is_schedulable=answer["schedulable"])
    if page.limit is not None:
        del answer["placements"][_MOST_PAGED:]
    return answer, one


def _is_out_of_our_hands(scheduler: Scheduler, task: Task) -> bool:
    if task.uid not in scheduler.ledger.tasks:
        return False
    return bool(task.pod.waiting and task.pod.waiting.gated) or not scheduler.ledger.jobs.is_ours(task)


def _hints(scheduler: Scheduler, waiting: Sequence[Task]) -> list[str]:
    ledger = scheduler.ledger
    if not (waiting and waiting[0].uid in ledger.tasks):
        return []
    return [refused_pods_hint(ledger, ledger.jobs.of(waiting[0])), unknown_owner_hint(ledger, waiting[0].pod)]


def _why_barred(scheduler: Scheduler, task: Task) -> Obstacle:
    if task.pod.waiting and task.pod.waiting.gated:
        text = f"kube-scheduler does not consider {task.pod.key} yet: {why_gated(scheduler, task)}."
        return Obstacle(text, fix_for_gate(scheduler, task), details=tuple(_hints(scheduler, [task])))
    text = f"{task.pod.key} waits for scheduler {task.pod.scheduler}, which Berth does not serve."
    return Obstacle(text, hand_over(scheduler.settings.scheduler_names))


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


def _why_stopped(scheduler: Scheduler, prospect: Prospect) -> Obstacle | None:
    """None if the pod that would not start says it all by itself."""
    if prospect.stop is None:
        return None
    (workload, failure), ledger = prospect.stop, scheduler.ledger
    task = failure.task or (workload.root.pods or workload.job.in_order)[0]
    if workload.is_gang and not (failure.refusal and failure.task):
        return of_its_gang(scheduler, workload.job, task, failure)._replace(stops=True)
    refusal = stopping(failure)
    fix = fix_for(ledger, task, refusal) if refusal else ""
    if refusal := failure.refusal:
        text = f"What stops it: {refusal.text}{limit_in_numbers(scheduler, task, refusal)}."
        return Obstacle(text, fix, details=tuple(_hints(scheduler, [task])))
    if failure.shortages:
        return Obstacle(f"What stops it: {describe(ledger, failure.shortages)}.", fix, lacks_room=True)
    placer = scheduler.placer
    if not (placer.fits_now(task.shape) or (prospect.victims and placer.fits_ever(task.shape))):
        return None
    beside = (
        f"where there is room, {failure.rule.text}" if failure.rule else "no room is left beside the others"
    )
    return Obstacle(f"The next needs {request_of(task)}: {beside}.", fix, lacks_room=True)
