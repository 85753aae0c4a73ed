"""Where a pod stands among those that wait, and what it would take to start it."""

from typing_extensions import TypedDict

from app.ledger.charges import MILLI, spell
from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal
from app.policy.batch.pledges import ticket
from app.policy.engine import Engine

_MOST_NAMED = 10


class Place(TypedDict):
    queue: str
    position: int  # among the queue's waiting jobs, from 1
    ahead: list[str]  # the nearest of those jobs
    queuesAhead: list[str]


class WouldEvict(TypedDict):
    pod: str
    node: str
    why: str


def place_in_line(engine: Engine, task: Task) -> Place | None:
    ledger, order = engine.ledger, engine.parts.order
    job = ledger.jobs.of(task)
    if job.queue not in ledger.catalog.queues:
        return None
    line = order.jobs(job.queue)
    ahead = (
        line[: line.index(job)]
        if job in line
        else [other for other in line if other.priority >= job.priority]
    )
    dues = engine.parts.shares.dues()
    ranks = {
        name: order.of_queue(name, dues) for name in {job.queue, *ledger.jobs.lines} & dues.by_queue.keys()
    }
    return {
        "queue": job.queue,
        "position": len(ahead) + 1,
        "ahead": [other.name for other in ahead[-_MOST_NAMED:]],
        "queuesAhead": [
            name for name in sorted(ranks, key=lambda n: (ranks[n], n)) if ranks[name] < ranks[job.queue]
        ],
    }


def would_evict(engine: Engine, task: Task, now: float) -> list[WouldEvict]:
    """Those who are leaving for it already, or else those whom it would choose now."""
    ledger = engine.ledger
    job = ledger.jobs.of(task)
    pledge = engine.parts.pledges.open.get(ticket(job, task))
    if pledge and (leaving := [ledger.tasks[uid] for uid in pledge.victims if uid in ledger.tasks]):
        return [{"pod": victim.pod.key, "node": victim.node, "why": "it is leaving"} for victim in leaving]
    unready = job.is_forming and not (task.uid in job.pending and engine.parts.gangs.could_complete(job))
    if (
        unready
        or task.shape.flaw
        or (task.uid in ledger.holds and not pledge)
        or engine.parts.admission.refusal(job, now)
    ):
        return []
    proposal = engine.preemption.propose(job, task, engine.preemption.balance())
    return [
        {"pod": v.task.pod.key, "node": v.task.node, "why": v.why}
        for v in (proposal.victims if proposal else ())
    ]


def limit_in_numbers(engine: Engine, task: Task, refusal: Refusal) -> str:
    """What the message for the scheduler must leave out, because it changes."""
    name = engine.ledger.jobs.queue_of(task)
    if refusal.reason is Reason.GROUP_CAP:
        cap = engine.ledger.catalog.queues[name].most_groups
        return f" ({engine.parts.admission.running_groups(name)} running, of at most {cap})"
    if refusal.reason is Reason.OVER_CAPABILITY:
        account, resource = engine.parts.usage.accounts[name], refusal.resource
        used = account.claimed.get(resource, 0) + account.held.get(resource, 0)
        return f" ({spell(resource, used)} in use)"
    if refusal.reason is Reason.GUARANTEED:
        others = (
            q for q in engine.ledger.catalog.guaranteed if q.name != name and refusal.resource in q.guarantee
        )
        amounts = (
            f"{q.name}: {spell(refusal.resource, MILLI * q.guarantee[refusal.resource])}" for q in others
        )
        return f" ({', '.join(amounts)})"
    return ""
