"""What a pod's time limit means for it, in words."""

from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.ledger.time_limits import ends_at
from app.model.duration import spell_duration
from app.model.scalars import write_time

_LONGEST_NOTICE = 600


def within_notice(ledger: Ledger, now: float) -> list[Task]:
    """The bound pods that are within their notice: ten minutes, or half of a short limit."""
    ending = [ledger.tasks[uid] for _, uid in ledger.time_limits.ending(now, now + _LONGEST_NOTICE)]
    return [task for task in ending if ends_at(task) - now <= task.pod.member.time_limit / 2]


def about_its_limit(ledger: Ledger, task: Task, now: float) -> str:
    """Whole sentences, or nothing for a pod that has none."""
    is_ours = ledger.jobs.is_judged_as_ours(task)
    if not (is_ours and (limit := ledger.jobs.limit_of(task))) or task.pod.terminating:
        return ""
    its_limit, deadline = f"Its time limit of {spell_duration(limit)}", task.pod.member.deadline
    if not ledger.time_limits.enforced(task):
        return f"{its_limit} counts for nothing, since Berth may not evict it; activeDeadlineSeconds would."
    if not task.node or task.pod.waiting:
        if ledger.time_limits.was_ended(task):
            return f"{its_limit} earns it no earlier start, since its job has been evicted for being overdue."
        return f"{its_limit} runs from its bind."
    end = write_time(ends_at(task))
    if deadline == limit:
        return f"{its_limit} ends at about {end}, when the kubelet stops it."
    if ends_at(task) <= now:
        return f"{its_limit} ended at {end}. It is overdue, and may be evicted for a job that waits."
    return f"{its_limit} ends at {end}. From then on it may be evicted for a job that waits."
