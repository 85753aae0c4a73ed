"""Why a pod can or cannot start, from the ledger alone: it need never have reached filter."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil

from typing_extensions import TypedDict

from app.ledger.records import Task
from app.placement.refusal import SIGNATURE, Reason
from app.placement.relevance import Cause, Relevance, too_large
from app.planner.scheduler import Scheduler, Search
from app.report import unjudged
from app.report.absent_members import refused_pods_hint, unknown_owner_hint
from app.report.expected import held_for_future_members, yet_to_be_made
from app.report.gangs import diagnose
from app.report.gate import why_gated
from app.report.group_problems import group_problems
from app.report.inferred import title_of
from app.report.line import (
    Place,
    WouldEvict,
    WouldMove,
    limit_in_numbers,
    place_in_line,
    would_evict,
    would_move,
)
from app.report.pins import pin_of_pod
from app.report.preparation import awaited_device
from app.report.shortfall import FITS, Closeness, Examiner, Shortfall
from app.report.start import Told, forecast_for, told, with_forecast
from app.report.time_limits import about_its_limit
from app.report.words import count, ordinal, some

_MOST_HOLDERS = 10  # of one shortfall, in a paged answer
_NEVER = "No node can run the pod: "


class NodeVerdict(TypedDict):
    name: str
    fits: bool
    reason: str | None
    resolvable: bool  # removing pods could help
    refusal: str | None  # as kube-scheduler hears it
    message: str
    shortfalls: list[Shortfall]


class Explanation(Told):
    pod: str
    schedulable: bool
    summary: str
    nodes: list[NodeVerdict]
    nodeCount: int  # listed or not
    evicts: list[WouldEvict]
    moves: list[WouldMove]  # the fewest that would gather scattered room for it
    noReclaim: str | None  # why it takes nothing from other queues
    line: Place | None


def _standings(scheduler: Scheduler, task: Task, examiner: Examiner) -> Search[list[Closeness]]:
    """Closest first. A bound pod needs none."""
    standings = []
    for name in () if task.node else [name for name, state in scheduler.ledger.nodes.items() if state.offer]:
        standings.append(examiner.standing(name))
        yield
    return sorted(standings)


def _node_verdict(scheduler: Scheduler, examiner: Examiner, name: str, *, is_paged: bool) -> NodeVerdict:
    refusal, text, shortfalls = examiner.detail(scheduler.ledger.nodes.get(name))
    if is_paged:
        for shortfall in shortfalls:
            del shortfall["holders"][_MOST_HOLDERS:]
    return {
        "name": name,
        "fits": refusal is None,
        "reason": refusal.reason.code if refusal else None,
        "resolvable": refusal is not None and refusal.resolvable,
        "refusal": refusal.text if refusal else None,
        "message": text,
        "shortfalls": shortfalls,
    }


def explain(
    scheduler: Scheduler, task: Task, limit: int | None = None, offset: int = 0
) -> Search[Explanation]:
    """`limit` and `offset` page the nodes. The summary is always about all of them."""
    found = yield from without_forecast(scheduler, task, limit, offset)
    if not scheduler.ledger.tasks.get(task.uid, task).node:
        can_start = found["schedulable"] or bool(found["evicts"])
        forecast = yield from forecast_for(scheduler, [task], can_start=can_start, evicts=found["evicts"])
        when = told(scheduler, forecast)
        found["start"], found["forecast"] = when["start"], when["forecast"]
        found["summary"] = with_forecast(found["summary"], when, is_schedulable=found["schedulable"])
    return found


def without_forecast(scheduler: Scheduler, task: Task, limit: int | None, offset: int) -> Search[Explanation]:
    if task.node:  # its shape says what it has, and is no question to put to other nodes
        return _of_a_bound_pod(scheduler, task)
    examiner, nodes = Examiner(scheduler, task), []
    standings = yield from _standings(scheduler, task, examiner)
    for standing in standings[offset:][:limit]:
        yield
        nodes.append(_node_verdict(scheduler, examiner, standing.node, is_paged=limit is not None))
    task = scheduler.ledger.tasks.get(task.uid, task)  # it may have moved on while the nodes were judged
    if task.node:
        return _of_a_bound_pod(scheduler, task)
    job, remarks = scheduler.ledger.jobs.of(task), _about_its_group(scheduler, task)
    found = summary_only(task.pod.key, "")
    found["nodes"], found["nodeCount"] = nodes, len(standings)
    fitting = [standing.node for standing in standings if not standing.is_refused]
    stopped, gate = yield from _gate(scheduler, task)
    found["schedulable"] = bool(fitting) and not stopped
    if not found["schedulable"] and scheduler.ledger.jobs.is_judged_as_ours(task):
        found["evicts"] = yield from would_evict(scheduler, task)
        if not found["evicts"]:
            found["moves"] = yield from would_move(scheduler, task)
            found["noReclaim"] = scheduler.ask.why_no_reclaim(task).why or None
            remarks += yield from _services(scheduler, task)
        remarks += unjudged.about_its_group(scheduler, task)
        found["line"] = yield from place_in_line(scheduler, task)
    remarks = [remark for remark in remarks if remark.partition(": ")[2].removesuffix(".") not in gate]
    if not found["schedulable"] and (wait := scheduler.ask.next_search(task)):
        remarks.insert(0, f"Berth looks for victims again in {ceil(wait)} s.")
    backoff = scheduler.ask.backoff(job, task.uid)
    if backoff and backoff.reason not in gate:
        remarks.insert(0, f"Its last attempt failed: {backoff.reason}.")
    if stopped:
        but = "its gang cannot start yet" if job.gathers(task) else "the pod cannot start yet"
        for node in (node for node in nodes if node["fits"]):
            node["message"] = f"{but}; by itself it would fit{node['message'].removeprefix(FITS)}"
    gate = " ".join(filter(None, [gate, refused_pods_hint(scheduler.ledger, job) if stopped else ""]))
    if fitting and stopped:
        sentences = [
            gate,
            f"By itself the pod would fit on {len(fitting)} of {count(len(standings), 'node')}.",
        ]
        sentences += _prospects(found)
    elif fitting:
        sentences = [gate, *_where_it_fits(scheduler, task, fitting, len(standings))]
    elif not task.pod.terminating and (never := _why_never(scheduler, task, standings)):
        # No wait mends this, so it comes first, and the pod's place in line is beside the point.
        sentences = [never, "" if never.removeprefix(_NEVER) in gate else gate]
    else:
        sentences = [gate, *_why_nowhere(scheduler, examiner, standings, gate)]
        held = (each.node for each in standings if each.cause and each.cause.text == Reason.HELD.value)
        sentences += held_for_future_members(scheduler, held, but=job)
        sentences += ["" if stopped else pin_of_pod(scheduler, task), *_prospects(found)]
        if doubts := unjudged.about_the_pod(scheduler, task):
            sentences += [*doubts, "Berth evicts for it only on nodes that kube-scheduler has vouched for."]
        full = (each.node for each in standings if each.relevance is Relevance.FULL)
        sentences += unjudged.about_nodes(scheduler, task, full)
    remarks.append(unknown_owner_hint(scheduler.ledger, task.pod))
    remarks.append(about_its_limit(scheduler.ledger, task, scheduler.now))
    found["summary"] = " ".join(filter(None, [*sentences, *remarks, _other_scheduler(scheduler, task)]))
    return found


def _of_a_bound_pod(scheduler: Scheduler, task: Task) -> Explanation:
    sentences = [_where_it_is(scheduler, task), *_about_its_group(scheduler, task)]
    if (job := scheduler.ledger.jobs.of(task)).expected:
        sentences.append(f"{title_of(job)}: {yet_to_be_made(scheduler, job)}.")
    sentences.append(about_its_limit(scheduler.ledger, task, scheduler.now))
    return summary_only(task.pod.key, " ".join(filter(None, sentences)))


def _about_its_group(scheduler: Scheduler, task: Task) -> list[str]:
    problems = group_problems(scheduler, scheduler.ledger.jobs.of(task))
    return [f"Its group: {problem.text}." for problem in problems]


def summary_only(pod: str, summary: str, *, schedulable: bool = True) -> Explanation:
    return {
        "pod": pod,
        "schedulable": schedulable,
        "summary": summary,
        "nodes": [],
        "nodeCount": 0,
        "evicts": [],
        "moves": [],
        "noReclaim": None,
        "line": None,
        "start": None,
        "forecast": None,
    }


def _prospects(found: Explanation) -> Iterator[str]:
    if victims := [victim["pod"] for victim in found["evicts"]]:
        yield f"To start, it evicts {some(victims)}."
    if moves := found["moves"]:
        yield f"Enough is idle, but scattered. It could start by moving {some(list(map(_move, moves)))}."
    if found["noReclaim"]:
        yield f"It cannot reclaim: {found['noReclaim']}."
    if (line := found["line"]) and (line["ahead"] or line["queuesAhead"]):
        behind = f", behind {some(line['ahead'], 3)}" if line["ahead"] else ""
        yield f"Its job is {ordinal(line['position'])} in queue {line['queue']}{behind}."
        if line["queuesAhead"]:
            yield f"These queues are served first: {some(line['queuesAhead'])}."


def _services(scheduler: Scheduler, task: Task) -> Search[list[str]]:
    names = [service.pod.key for service in (yield from scheduler.ask.services_in_the_way(task))]
    if not names:
        return []
    why = "it needs the room or quota of services, which never end"
    return [f"Nothing is reserved for it, since {why}: {some(names)}."]


def _move(move: WouldMove) -> str:
    return f"{move['pod']} from {move['node']} to {move['to']}" + (
        "" if move["movable"] else " (not movable)"
    )


def _where_it_is(scheduler: Scheduler, task: Task) -> str:
    cards = f", on card {some(task.cards, 8)}" if task.cards else ""
    if scheduler.ledger.unconfirmed(task.uid):
        awaited = awaited_device(scheduler.ledger, task)
        waits = f" It waits for a driver: {awaited}." if awaited else ""
        return f"The pod is being bound to {task.node}{cards}.{waits}"
    waits = " The device plugin has not served it yet." if task.awaits_plugin else ""
    return f"The pod is bound to {task.node}{cards}.{waits}"


def _gate(scheduler: Scheduler, task: Task) -> Search[tuple[bool, str]]:
    """Whether something stops the pod before any node is considered, and what."""
    if task.pod.terminating:
        return True, "The pod is being deleted."
    if task.pod.waiting and task.pod.waiting.gated:
        yield from scheduler.ask.look_at_gate()
        return True, f"The pod is gated: {why_gated(scheduler, task)}."
    refusal, job = scheduler.ask.refusal(task), scheduler.ledger.jobs.of(task)
    if refusal is None or refusal.reason in (Reason.FLAWED_POD, Reason.OTHER_SCHEDULER):
        return False, ""
    if refusal.reason in (Reason.GANG_WAITING, Reason.GANG_INCOMPLETE):
        reason, message = diagnose(scheduler, job, (yield from scheduler.ask.failure(job)))
        if not reason and job.holds and job.is_forming:
            return True, f"{title_of(job)}: {message}. This pod is beyond its minimum, and comes after them."
        if not (reason or job.is_forming):
            return True, f"{title_of(job)}: this pod's subgroup starts whole, and not yet."
        return bool(reason), f"{title_of(job)}: {message}."
    return True, f"The pod cannot start: {refusal.text}{limit_in_numbers(scheduler, task, refusal)}."


def _where_it_fits(scheduler: Scheduler, task: Task, fitting: list[str], total: int) -> list[str]:
    hold = scheduler.ledger.holds.get(task.uid)
    sentences = [f"The pod fits on {len(fitting)} of {count(total, 'node')}."]
    best = hold.task if hold else scheduler.placer.best(task, set(fitting))
    if best := best or scheduler.ask.limits(task).granted:
        cards = f", card {some(best.cards, 8)}" if best.cards else ""
        lead = f"A {hold.kind} hold keeps room for it on" if hold else "The best place is"
        sentences.append(f"{lead} {best.node}{cards}.")
    if awaited := awaited_device(scheduler.ledger, task):
        sentences.append(f"It waits for a driver: {awaited}.")
    sentences += [*unjudged.about_the_pod(scheduler, task), *unjudged.about_nodes(scheduler, task, fitting)]
    condition = task.pod.waiting and task.pod.waiting.refusal
    if condition and SIGNATURE not in condition:
        sentences.append(f"kube-scheduler last said: {condition}")
    return sentences


def _why_never(scheduler: Scheduler, task: Task, nodes: Sequence[Closeness]) -> str:
    """What is wrong with the request itself, for a pod that fits nowhere."""
    if why := task.shape.flaw or too_large({node.node: node.cause for node in nodes if node.cause}):
        return f"{_NEVER}{why}."
    return _on_offer(scheduler, task) if nodes and nodes[0].relevance is Relevance.UNRELATED else ""


def _why_nowhere(
    scheduler: Scheduler, examiner: Examiner, nodes: Sequence[Closeness], said: str
) -> list[str]:
    if not nodes:
        return ["Berth sees no nodes."]
    closest = nodes[0]
    least = max(closest.relevance, Relevance.BARRED)
    matter = [node.cause for node in nodes if node.cause and node.relevance <= least]
    others = [node.cause for node in nodes if node.cause and node.relevance > least]
    sentences = [f"The pod fits on none of {count(len(nodes), 'node')}: {_tally(matter, 5)}."]
    refusal, message, shortfalls = examiner.detail(scheduler.ledger.nodes.get(closest.node))
    if refusal and shortfalls and not refusal.resolvable:
        message = message.removeprefix(f"{refusal.text}: ")
    if closest.cause and message != closest.cause.text:
        sentences.append(f"On {closest.node}: {message.removeprefix(f'{closest.cause.text}: ')}.")
    elif all(cause.text in said for cause in matter):
        return []  # such as its queue's limit, which holds on every node
    if others:
        sentences.append(f"The rest would not do even if empty: {_tally(others, 3)}.")
    return sentences


def _tally(causes: Sequence[Cause], most: int) -> str:
    counts = Counter((cause.relevance, cause.text) for cause in causes)
    ranked = sorted(counts.items(), key=lambda item: (item[0][0], -item[1]))
    listed = [f"{text} ({count(number, 'node')})" for (_, text), number in ranked[:most]]
    left = sum(number for _, number in ranked[most:])
    return "; ".join(listed) + (f"; other reasons ({count(left, 'node')})" if left else "")


def _on_offer(scheduler: Scheduler, task: Task) -> str:
    """For a pod that asks for GPUs by a name that no node knows."""
    wish = task.shape.wish
    offers = [state.empty.offer for state in scheduler.ledger.managed()]
    inventories = [offer.inventory for offer in offers if offer.inventory and offer.inventory.live]
    offered = {inventory.resource for inventory in inventories}
    offered |= {each.resource for inventory in inventories for each in inventory.counted}  # MIG profiles
    served = any(
        (ask := wish.ask_in(i.dialect))
        and ask.mode == i.mode
        and not {i.resource, *(each.resource for each in i.counted)}.isdisjoint(wish.resources)
        for i in inventories
    )
    served = served or any(task.shape.on(offer).wish != wish for offer in offers)
    known = {name for offer in offers for name in (*offer.node.allocatable, *offer.unchecked, *offer.served)}
    unknown = [name for name in task.shape.request if "/" in name and name not in known]
    wanted = wish.resources if wish.resources and not served else unknown
    if not wanted or not offered:
        return ""
    return f"No node serves {' with '.join(wanted)}; GPUs are on offer as {', '.join(sorted(offered))}."


def _other_scheduler(scheduler: Scheduler, task: Task) -> str:
    name = task.pod.scheduler
    if task.uid not in scheduler.ledger.tasks or name in scheduler.settings.scheduler_names:
        return ""
    return (
        f"Its scheduler is {name}, but Berth serves {', '.join(sorted(scheduler.settings.scheduler_names))}."
    )
