"""Keeps explain from giving a verdict that rests on device selectors which have yet to be evaluated.

A server does not wait for a selector. Until it has been evaluated on a node, it matches no device there.
That is safe for scheduling, which tries again, but a person would take it for the answer.
"""

from collections.abc import Sequence
from typing import TypeVar

from app.dra.demand import BEING_EVALUATED
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.planner.scheduler import Search
from app.report.account import Account, account

T = TypeVar("T")


def with_its_gang(ledger: Ledger, task: Task) -> list[Task]:
    """The pods whose selectors decide whether this one can start."""
    job = ledger.jobs.of(task)
    return [task, *job.pending.values()] if not task.node and job.gathers(task) else [task]


def selectors_of(tasks: Sequence[Task]) -> list[str]:
    demands = dict.fromkeys(task.shape.dra for task in tasks if not task.node)
    return list(dict.fromkeys(text for demand in demands if demand for text in demand.selectors))


def if_evaluated(ledger: Ledger, tasks: Sequence[Task], search: Search[T]) -> Search[T | None]:
    """What the search finds, or None if it may have lacked a verdict of those pods' selectors."""
    selectors, texts = ledger.dra.selectors, selectors_of(tasks)
    if any(task.shape.flaw == BEING_EVALUATED for task in tasks) or selectors.has_missed(texts):
        return None
    misses = selectors.misses
    found = yield from search
    return None if selectors.last_miss(texts) > misses else found


def still_evaluating() -> Account:
    verdict = "Its device selectors are still being evaluated, so Berth cannot say yet whether it can start."
    return account([verdict], "Ask again in a moment.")
