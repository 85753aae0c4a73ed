"""Why a pod can or cannot start, from the ledger alone: it need never have reached filter."""

from math import ceil
from typing import NamedTuple

from app.ledger.records import Task
from app.placement.refusal import SIGNATURE, Reason
from app.placement.relevance import Relevance
from app.planner.scheduler import Scheduler, Search
from app.report import unjudged
from app.report.absent_members import unknown_owner_hint
from app.report.account import Account, account, add_details, retell
from app.report.expected import held_for_future_members, yet_to_be_made
from app.report.fixes import WAIT_FOR_ROOM, either, hand_over
from app.report.group_problems import group_problems
from app.report.inferred import title_of
from app.report.line import Place, WouldEvict, WouldMove, place_in_line, would_evict, would_move
from app.report.node_survey import NEVER, NodePage, NodeSurvey, NodeVerdict
from app.report.obstacles import Obstacle, obstacle_of
from app.report.pins import pin_of_pod
from app.report.preparation import awaited_device
from app.report.start import Told, add_forecast, forecast_for, told
from app.report.time_limits import about_its_limit
from app.report.unevaluated import if_evaluated, still_evaluating, with_its_gang
from app.report.words import count, ordinal, some

_NOT_ITS_TURN = "The pod waits for the room that is reserved for it."


class Explanation(Account, Told):
    pod: str
    schedulable: bool
    nodes: list[NodeVerdict]
    nodeCount: int  # listed or not
    relevantNodeCount: int  # those whose verdicts help to understand the wait
    evicts: list[WouldEvict]
    moves: list[WouldMove]  # the fewest that would gather scattered room for it
    noReclaim: str | None  # why it takes nothing from other queues
    line: Place | None


class _Outlook(NamedTuple):
    """For a pod that cannot start: whether other pods would give way to it, and what would help if not."""

    verdict: str = ""
    fix: str = ""
    details: tuple[str, ...] = ()
    evicts: bool = False


def explain(
    scheduler: Scheduler, task: Task, limit: int | None = None, offset: int = 0, only_relevant: bool = False
) -> Search[Explanation]:
    search = _with_forecast(scheduler, task, NodePage(limit, offset, only_relevant))
    found = yield from if_evaluated(scheduler.ledger, with_its_gang(scheduler.ledger, task), search)
    return found or in_words_only(task.pod.key, still_evaluating(), schedulable=False)


def _with_forecast(scheduler: Scheduler, task: Task, page: NodePage) -> Search[Explanation]:
    found = yield from without_forecast(scheduler, task, page)
    if not scheduler.ledger.tasks.get(task.uid, task).node:
        can_start = found["schedulable"] or bool(found["evicts"])
        forecast = yield from forecast_for(scheduler, [task], can_start=can_start, evicts=found["evicts"])
        when = told(scheduler, forecast)
        found["start"], found["forecast"] = when["start"], when["forecast"]
        add_forecast(found, when, is_schedulable=found["schedulable"])
    return found


def without_forecast(
    scheduler: Scheduler, task: Task, page: NodePage, of_its_job: Obstacle | None = None
) -> Search[Explanation]:
    """`of_its_job` is what stops the pod beside its job's other pods, for an answer about all of them.

    The search for that has tried evictions already.
    """
    ledger = scheduler.ledger
    if task.node:  # its shape says what it has, and is no question to put to other nodes
        return _of_a_bound_pod(scheduler, task)
    survey = NodeSurvey(scheduler, task)
    yield from survey.judge()
    task = ledger.tasks.get(task.uid, task)  # it may have moved on while the nodes were judged
    if task.node:
        return _of_a_bound_pod(scheduler, task)
    obstacle = of_its_job or (yield from obstacle_of(scheduler, task))
    found = in_words_only(task.pod.key, account([]), schedulable=bool(survey.fitting) and not obstacle.stops)
    if found["schedulable"]:
        retell(found, _of_a_pod_that_fits(scheduler, task, survey, obstacle))
    else:
        outlook = yield from _outlook(scheduler, task, found, may_evict=of_its_job is None)
        retell(found, _of_a_waiting_pod(scheduler, task, survey, obstacle, outlook))
    add_details(found, *_remarks(scheduler, task, found))

    is_about_nodes = obstacle.lacks_room or not (obstacle.stops or survey.fitting)
    relevant = survey.nearest if is_about_nodes and not (task.shape.flaw or found["evicts"]) else []
    who = "its gang" if ledger.jobs.of(task).gathers(task) else "the pod"
    not_yet = f"{who} cannot start yet" if obstacle.stops else ""
    found["nodes"] = yield from survey.verdicts(
        relevant if page.only_relevant else survey.nodes, page, not_yet
    )
    found["nodeCount"], found["relevantNodeCount"] = len(survey.nodes), len(relevant)
    return found


def in_words_only(pod: str, words: Account, *, schedulable: bool = True) -> Explanation:
    return {
        "pod": pod,
        "schedulable": schedulable,
        **words,
        "nodes": [],
        "nodeCount": 0,
        "relevantNodeCount": 0,
        "evicts": [],
        "moves": [],
        "noReclaim": None,
        "line": None,
        "start": None,
        "forecast": None,
    }


def _of_a_bound_pod(scheduler: Scheduler, task: Task) -> Explanation:
    job = scheduler.ledger.jobs.of(task)
    problems = list(group_problems(scheduler, job))
    details = [f"Its group: {problem.text}." for problem in problems[1:]]
    if job.expected:
        details.append(f"{title_of(job)}: {yet_to_be_made(scheduler, job)}.")
    details.append(about_its_limit(scheduler.ledger, task, scheduler.now))
    verdict = [_where_it_is(scheduler, task), *(f"Its group: {problem.text}." for problem in problems[:1])]
    return in_words_only(task.pod.key, account(verdict, problems[0].fix if problems else "", details))


def _where_it_is(scheduler: Scheduler, task: Task) -> str:
    cards = f", on card {some(task.cards, 8)}" if task.cards else ""
    if scheduler.ledger.unconfirmed(task.uid):
        awaited = awaited_device(scheduler.ledger, task)
        waits = f" It waits for a driver: {awaited}." if awaited else ""
        return f"The pod is being bound to {task.node}{cards}.{waits}"
    waits = " The device plugin has not served it yet." if task.awaits_plugin else ""
    return f"The pod is bound to {task.node}{cards}.{waits}"


def _of_a_pod_that_fits(scheduler: Scheduler, task: Task, survey: NodeSurvey, obstacle: Obstacle) -> Account:
    hold, where = scheduler.ledger.holds.get(task.uid), ""
    best = hold.task if hold else scheduler.placer.best(task, set(survey.fitting))
    if best := best or scheduler.ask.limits(task).granted:
        cards = f", card {some(best.cards, 8)}" if best.cards else ""
        lead = f"A {hold.kind} hold keeps room for it on" if hold else "The best place is"
        where = f" {lead} {best.node}{cards}."
    verdict = [obstacle.text, f"The pod fits on {_of_all(survey)}.{where}"]
    fix, condition = "", task.pod.waiting and task.pod.waiting.refusal
    if awaited := awaited_device(scheduler.ledger, task):
        verdict.append(f"It waits for a driver: {awaited}.")
        fix = "If this lasts, read the DRA driver's log."
    if condition and SIGNATURE not in condition:
        verdict.append(f"kube-scheduler last said: {condition}")
        fix = fix or "Mend what kube-scheduler names, if that is still so. It tries again by itself."
    if other := _other_scheduler(scheduler, task):
        verdict.insert(0, other)
        fix = hand_over(scheduler.settings.scheduler_names)
    doubts = unjudged.about_the_pod(scheduler, task)
    return account(verdict, fix, [*doubts, *unjudged.about_nodes(scheduler, task, survey.fitting)])


def _of_a_waiting_pod(
    scheduler: Scheduler, task: Task, survey: NodeSurvey, obstacle: Obstacle, outlook: _Outlook
) -> Account:
    if not (survey.fitting or task.pod.terminating) and (never := survey.why_never()):
        # No wait mends this, so it comes first, and the pod's place in line is beside the point.
        why, fix = never
        cause = why.removeprefix(NEVER).removesuffix(".")
        rest = obstacle.text.replace(f"{cause}, so ", "")  # what follows, such as a wait at the gate, is news
        return account([why], fix, [] if cause in rest else [rest, *obstacle.details])

    by_itself = f"By itself the pod would fit on {_of_all(survey)}." if survey.fitting else ""
    doubts = [] if survey.fitting else _doubts(scheduler, task, survey)
    if obstacle.stops and not obstacle.lacks_room:
        # The nodes are beside the point, unless they would stop the pod too.
        has_room = survey.fitting or any(each.refusal and each.refusal.queue for each in survey.nearest)
        nodes = by_itself if has_room or outlook.evicts else survey.why_nowhere()
        details = [*obstacle.details, nodes, *doubts, *outlook.details]
        closest = [] if has_room else [survey.about_the_closest()]
        if outlook.evicts and not (task.pod.waiting and task.pod.waiting.gated):
            return account([obstacle.text, outlook.verdict], "", details, closest)
        return account([obstacle.text], obstacle.fix, [outlook.verdict, *details], closest)

    job, pin = scheduler.ledger.jobs.of(task), "" if obstacle.text else pin_of_pod(scheduler, task)
    cause = obstacle.text or (_NOT_ITS_TURN if survey.fitting else survey.why_nowhere())
    details = [
        *obstacle.details,
        by_itself or survey.about_the_rest(),
        *held_for_future_members(scheduler, survey.refusing_with(Reason.HELD.value), but=job),
        *doubts,
        *outlook.details,
    ]
    of_nodes = [survey.why_nowhere() if obstacle.text and not by_itself else "", survey.about_the_closest()]
    fix = "" if outlook.evicts else _how_to_get_room(survey, obstacle, outlook)
    return account([cause, pin, outlook.verdict], fix, details, of_nodes)


def _how_to_get_room(survey: NodeSurvey, obstacle: Obstacle, outlook: _Outlook) -> str:
    if not survey.nodes:
        return "Add nodes, or check Berth's --node-selector."
    full = survey.at(Relevance.FULL)
    if not (full or survey.fitting):
        return survey.fix(survey.nearest)
    fix = either(outlook.fix, obstacle.fix) or survey.fix(full) or WAIT_FOR_ROOM
    return either(fix, survey.fix(survey.at(Relevance.BARRED)))


def _outlook(scheduler: Scheduler, task: Task, found: Explanation, *, may_evict: bool) -> Search[_Outlook]:
    """It also fills in the same facts as fields of `found`."""
    if not scheduler.ledger.jobs.is_judged_as_ours(task):
        return _Outlook()
    found["evicts"] = (yield from would_evict(scheduler, task)) if may_evict else []
    found["line"] = yield from place_in_line(scheduler, task)
    details = [*unjudged.about_its_group(scheduler, task), *_about_the_line(found["line"])]
    if victims := [victim["pod"] for victim in found["evicts"]]:
        return _Outlook(f"To start, it evicts {some(victims)}.", details=tuple(details), evicts=True)

    causes = []  # each with its fix, the most telling first
    found["moves"] = yield from would_move(scheduler, task)
    no_reclaim = scheduler.ask.why_no_reclaim(task)
    found["noReclaim"] = no_reclaim.why or None
    if moves := some(list(map(_move, found["moves"]))):
        text = f"Enough is idle, but scattered. It could start by moving {moves}."
        causes.append((text, "Restart the pods that would move, or wait for running pods to end."))
    if no_reclaim.why:
        cause = (f"It cannot reclaim: {no_reclaim.why}.", no_reclaim.fix or WAIT_FOR_ROOM)
        causes.insert(0 if no_reclaim.is_protected else len(causes), cause)
    if services := [each.pod.key for each in (yield from scheduler.ask.services_in_the_way(task))]:
        why = f"it needs the room or quota of services, which never end: {some(services)}"
        cause = (f"Nothing is reserved for it, since {why}.", "Scale those services down, or add nodes.")
        causes.insert(len(causes) if no_reclaim.is_protected or moves else 0, cause)
    (verdict, fix), *others = causes or [("", "")]
    return _Outlook(verdict, fix, (*(text for text, _ in others), *details))


def _about_the_line(line: Place | None) -> list[str]:
    if not (line and (line["ahead"] or line["queuesAhead"])):
        return []
    behind = f", behind {some(line['ahead'], 3)}" if line["ahead"] else ""
    first = f"These queues are served first: {some(line['queuesAhead'])}." if line["queuesAhead"] else ""
    return [f"Its job is {ordinal(line['position'])} in queue {line['queue']}{behind}.", first]


def _move(move: WouldMove) -> str:
    return f"{move['pod']} from {move['node']} to {move['to']}" + " (not movable)" * (not move["movable"])


def _doubts(scheduler: Scheduler, task: Task, survey: NodeSurvey) -> list[str]:
    if doubts := unjudged.about_the_pod(scheduler, task):
        doubts.append("Berth evicts for it only on nodes that kube-scheduler has vouched for.")
    full = (each.node for each in survey.at(Relevance.FULL))
    return [*doubts, *unjudged.about_nodes(scheduler, task, full)]


def _remarks(scheduler: Scheduler, task: Task, found: Explanation) -> list[str]:
    """What is worth knowing whatever the cause, unless it has been said."""
    job, said, remarks = scheduler.ledger.jobs.of(task), found["summary"], []
    if (backoff := scheduler.ask.backoff(job, task.uid)) and backoff.reason not in said:
        remarks.append(f"Its last attempt failed: {backoff.reason}.")
    if not found["schedulable"] and (wait := scheduler.ask.next_search(task)):
        remarks.append(f"Berth looks for victims again in {ceil(wait)} s.")
    remarks += [
        f"Its group: {each.text}." for each in group_problems(scheduler, job) if each.text not in said
    ]
    remarks += [
        unknown_owner_hint(scheduler.ledger, task.pod),
        about_its_limit(scheduler.ledger, task, scheduler.now),
        _other_scheduler(scheduler, task),
    ]
    return [remark for remark in remarks if remark not in said]


def _of_all(survey: NodeSurvey) -> str:
    return f"{len(survey.fitting)} of {count(len(survey.nodes), 'node')}"


def _other_scheduler(scheduler: Scheduler, task: Task) -> str:
    name, served = task.pod.scheduler, scheduler.settings.scheduler_names
    if task.uid not in scheduler.ledger.tasks or name in served:
        return ""
    return f"Its scheduler is {name}, but Berth serves {', '.join(sorted(served))}."
