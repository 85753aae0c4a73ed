"""Why a pod can or cannot start, from the ledger alone: it need never have reached filter."""

from collections import Counter
from collections.abc import Iterator, Sequence

from typing_extensions import TypedDict

from app.ledger.records import Task
from app.placement.constraints import unjudged
from app.placement.refusal import SIGNATURE, Reason
from app.planner.scheduler import Scheduler, Search
from app.report.gangs import diagnose
from app.report.groups import group_problems
from app.report.line import (
    Place,
    WouldEvict,
    WouldMove,
    limit_in_numbers,
    place_in_line,
    would_evict,
    would_move,
)
from app.report.shortfall import Examiner, Shortfall
from app.report.words import count, ordinal, some


class NodeVerdict(TypedDict):
    name: str
    fits: bool
    reason: str | None
    resolvable: bool  # removing pods could help
    refusal: str | None  # as kube-scheduler hears it
    message: str
    shortfalls: list[Shortfall]


class Explanation(TypedDict):
    pod: str
    schedulable: bool
    summary: str
    nodes: list[NodeVerdict]
    evicts: list[WouldEvict]
    moves: list[WouldMove]  # the fewest that would gather scattered room for it
    noReclaim: str | None  # why it takes nothing from other queues
    line: Place | None


def _node_verdicts(scheduler: Scheduler, task: Task) -> Iterator[NodeVerdict]:
    """A bound pod needs none."""
    examiner, states = Examiner(scheduler, task), scheduler.ledger.nodes
    for name in () if task.node else sorted(name for name, state in states.items() if state.offer):
        refusal, text, shortfalls = examiner.detail(states.get(name))
        yield {
            "name": name,
            "fits": refusal is None,
            "reason": refusal.reason.code if refusal else None,
            "resolvable": refusal is not None and refusal.resolvable,
            "refusal": refusal.text if refusal else None,
            "message": text,
            "shortfalls": shortfalls,
        }


def explain(scheduler: Scheduler, task: Task) -> Search[Explanation]:
    nodes = []
    for verdict in _node_verdicts(scheduler, task):
        nodes.append(verdict)
        yield
    task = scheduler.ledger.tasks.get(task.uid, task)  # it may have moved on while the nodes were judged
    job = scheduler.ledger.jobs.of(task)
    remarks = [f"Its group: {problem}." for problem in group_problems(scheduler, job)]
    found: Explanation = {
        "pod": task.pod.key,
        "schedulable": True,
        "summary": "",
        "nodes": [],
        "evicts": [],
        "moves": [],
        "noReclaim": None,
        "line": None,
    }
    if task.node:
        found["summary"] = " ".join([_where_it_is(scheduler, task), *remarks])
        return found
    found["nodes"] = nodes = sorted(nodes, key=_closest_first)
    fitting = [node["name"] for node in nodes if node["fits"]]
    stopped, gate = yield from _gate(scheduler, task)
    found["schedulable"] = bool(fitting) and not stopped
    if not found["schedulable"] and (scheduler.ledger.jobs.is_ours(task) or not task.pod.scheduler):
        found["evicts"] = yield from would_evict(scheduler, task)
        if not found["evicts"]:
            found["moves"] = yield from would_move(scheduler, task)
            found["noReclaim"] = scheduler.ask.why_no_reclaim(task) or None
        found["line"] = place_in_line(scheduler, task)
    remarks = [remark for remark in remarks if remark.partition(": ")[2] not in gate]
    setback, _ = scheduler.ask.setback(job, task.uid)
    if setback and setback.reason not in gate:
        remarks.insert(0, f"Its last attempt failed: {setback.reason}.")
    room = (
        _where_it_fits(scheduler, task, fitting, len(nodes))
        if fitting
        else _why_nowhere(scheduler, task, nodes)
    )
    sentences = [gate, *(room[:1] if stopped and fitting else room), *_prospects(found), *remarks]
    found["summary"] = " ".join(filter(None, [*sentences, _other_scheduler(scheduler, task)]))
    return found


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


def _move(move: WouldMove) -> str:
    return f"{move['pod']} from {move['node']} to {move['to']}" + (
        "" if move["movable"] else " (not movable)"
    )


def _closest_first(node: NodeVerdict) -> tuple[bool, bool, float, str]:
    missing = (s["short"] / max(s["wanted"], 1) for s in node["shortfalls"])
    return (not node["fits"], not node["resolvable"], min(missing, default=float("inf")), node["name"])


def _where_it_is(scheduler: Scheduler, task: Task) -> str:
    cards = f", on card {some(task.cards, 8)}" if task.cards else ""
    if scheduler.ledger.unconfirmed(task.uid):
        return f"The pod is being bound to {task.node}{cards}."
    waits = " The device plugin has not served it yet." if task.awaits_plugin else ""
    return f"The pod is bound to {task.node}{cards}.{waits}"


def _gate(scheduler: Scheduler, task: Task) -> Search[tuple[bool, str]]:
    """Whether something stops the pod before any node is considered, and what."""
    if task.pod.terminating:
        return True, "The pod is being deleted."
    if task.pod.waiting and task.pod.waiting.gated:
        return True, "The pod has scheduling gates, so kube-scheduler does not consider it yet."
    refusal, job = scheduler.ask.gate(task), scheduler.ledger.jobs.of(task)
    if refusal is None or refusal.reason in (Reason.FLAWED_POD, Reason.OTHER_SCHEDULER):
        return False, ""
    if refusal.reason in (Reason.GANG_WAITING, Reason.GANG_INCOMPLETE):
        reason, message = diagnose(scheduler, job, (yield from scheduler.ask.failure(job)))
        if not reason and job.holds and job.is_forming:
            return True, f"Gang {job.name}: {message}. This pod is beyond its minimum, and comes after them."
        if not (reason or job.is_forming):
            return True, f"Gang {job.name}: this pod's subgroup starts whole, and not yet."
        return bool(reason), f"Gang {job.name}: {message}."
    return True, f"The pod cannot start: {refusal.text}{limit_in_numbers(scheduler, task, refusal)}."


def _where_it_fits(scheduler: Scheduler, task: Task, fitting: list[str], total: int) -> list[str]:
    hold = scheduler.ledger.holds.get(task.uid)
    sentences = [f"The pod fits on {len(fitting)} of {count(total, 'node')}."]
    best = hold.task if hold else scheduler.placer.best(task, set(fitting))
    if best := best or scheduler.ask.limits(task).granted:
        cards = f", card {some(best.cards, 8)}" if best.cards else ""
        lead = f"A {hold.kind} hold keeps room for it on" if hold else "The best place is"
        sentences.append(f"{lead} {best.node}{cards}.")
    if rules := unjudged(task, scheduler.ledger):
        sentences.append(f"Only kube-scheduler can check its {', '.join(rules)}.")
    condition = task.pod.waiting and task.pod.waiting.refusal
    if condition and SIGNATURE not in condition:
        sentences.append(f"kube-scheduler last said: {condition}")
    return sentences


def _why_nowhere(scheduler: Scheduler, task: Task, nodes: Sequence[NodeVerdict]) -> list[str]:
    if task.shape.flaw:
        return [f"No node can run the pod: {task.shape.flaw}."]
    if not nodes:
        return ["Berth sees no nodes."]
    reasons = Counter(node["refusal"] for node in nodes)
    listed = "; ".join(f"{text} ({count(number, 'node')})" for text, number in reasons.most_common(5))
    sentences = [f"The pod fits on none of {count(len(nodes), 'node')}: {listed}."]
    if (closest := nodes[0])["message"] != closest["refusal"]:
        facts = closest["message"].removeprefix(f"{closest['refusal']}: ")
        sentences.append(f"On {closest['name']}: {facts}.")
    return [*sentences, _on_offer(scheduler, task)]


def _on_offer(scheduler: Scheduler, task: Task) -> str:
    """For a pod that asks for GPUs by a name that no node knows."""
    wish = task.shape.wish
    offers = [state.empty.offer for state in scheduler.ledger.managed()]
    inventories = [offer.inventory for offer in offers if offer.inventory and offer.inventory.live]
    offered = {inventory.resource for inventory in inventories}
    served = any(
        (ask := wish.ask_in(i.dialect)) and ask.mode == i.mode and i.resource in wish.resources
        for i in inventories
    )
    known = {name for offer in offers for name in (*offer.node.allocatable, *offer.unchecked)}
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
