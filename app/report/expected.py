"""Members that their controller has yet to make. They have room held, but are no pods."""

from collections.abc import Iterable

from app.ledger.job import Job
from app.ledger.records import Task
from app.model.scalars import write_time
from app.planner.scheduler import Scheduler
from app.report.words import count

_MOST_NAMED = 3


def existing(tasks: Iterable[Task]) -> list[Task]:
    return [task for task in tasks if not task.pod.is_expected]


def name_of(task: Task) -> str:
    return f"a future member of gang {task.pod.member.group}" if task.pod.is_expected else task.pod.key


def deadline_of(scheduler: Scheduler, job: Job) -> str | None:
    """None until a leader is bound, and when no member is expected."""
    until = scheduler.ask.expected_until(job) if job.expected else None
    return None if until is None else write_time(until)


def yet_to_be_made(scheduler: Scheduler, job: Job) -> str:
    """For a gang that can only wait for its controller."""
    exist = job.counted.total() + len(job.pending) - job.expected
    text = f"{exist} of {job.minimum} members exist, and {_are(job.expected)} yet to be made"
    if job.holds and (until := deadline_of(scheduler, job)):
        return f"{text}; room is held for them until {until}"
    return text


def made_later(job: Job) -> str:
    """A clause to append to why a gang has no room."""
    return f"; {_are(job.expected)} yet to be made, and must have room too" if job.expected else ""


def held_for_future_members(scheduler: Scheduler, nodes: Iterable[str], but: Job) -> list[str]:
    """A sentence for each of the first gangs on these nodes."""
    ledger = scheduler.ledger
    holds = (hold for state in filter(None, map(ledger.nodes.get, nodes)) for hold in state.holds.values())
    jobs = dict.fromkeys(ledger.jobs.of(hold.task) for hold in holds if hold.task.pod.is_expected)
    sentences = []
    for job in [job for job in jobs if job is not but][:_MOST_NAMED]:
        until = f", until {deadline}" if (deadline := deadline_of(scheduler, job)) else ""
        sentences.append(f"Room is held for members of gang {job.name} that are yet to be made{until}.")
    return sentences


def _are(members: int) -> str:
    return f"{count(members, 'member')} {'is' if members == 1 else 'are'}"
