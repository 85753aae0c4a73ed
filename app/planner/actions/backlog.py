"""Each queue's waiting jobs, kept so that thousands of like jobs cost as much as one."""

from collections.abc import Hashable
from typing import NamedTuple

from sortedcontainers import SortedList

from app.ledger.job import Job, JobKey
from app.model.pod_rules import NO_POD_RULES
from app.planner.actions.turns import Line, Row
from app.planner.policy.order import JobRank, Order
from app.planner.search.signature import traits
from app.planner.view import View


class _Filed(NamedTuple):
    queue: str
    row: Hashable  # None for a job that is in no row
    entry: tuple[JobRank, Job] | None


class Backlog:
    def __init__(self, view: View) -> None:
        self._view, self._ledger = view, view.ledger
        self._rows: dict[str, dict[Hashable, Row]] = {}
        self._others: dict[str, dict[JobKey, Job]] = {}
        self._filed: dict[JobKey, _Filed] = {}
        self._tree: object = None

    def line(self, order: Order, queue: str) -> Line:
        self.catch_up()
        planned = (plan.workload.job for plan in self._view.plans.waiting.values())
        others = [*self._others.get(queue, {}).values(), *(job for job in planned if job.queue == queue)]
        return Line(order, others, self._rows.get(queue, {}).values())

    def broken_gangs(self, queue: str) -> list[Job]:
        self.catch_up()
        return [job for job in self._others.get(queue, {}).values() if job.is_broken]

    def catch_up(self) -> None:
        jobs = self._ledger.jobs
        changed = jobs.refiled
        if self._tree is not self._ledger.catalog.tree:  # the order depends on the queues' settings
            self._tree = self._ledger.catalog.tree
            changed |= dict.fromkeys(self._filed)
        if not changed:
            return
        self._view.usage.catch_up()
        order = Order(self._view)
        for key in changed:
            self._remove(key)
            if (job := jobs.by_key.get(key)) and job.pending:
                self._add(order, job)
        jobs.refiled = {}  # only now, so that an error loses no job

    def _add(self, order: Order, job: Job) -> None:
        if (row := self._row_for(job)) is None:
            self._others.setdefault(job.queue, {})[job.key] = job
            self._filed[job.key] = _Filed(job.queue, None, None)
        else:
            entry = (order.of_job(job)._replace(past_use=0), job)
            self._rows.setdefault(job.queue, {}).setdefault(row, SortedList()).add(entry)
            self._filed[job.key] = _Filed(job.queue, row, entry)

    def _remove(self, key: JobKey) -> None:
        if key not in self._filed:
            return
        queue, row, entry = self._filed.pop(key)
        if entry is None:
            del self._others[queue][key]
            if not self._others[queue]:
                del self._others[queue]
            return
        self._rows[queue][row].remove(entry)
        if not self._rows[queue][row]:
            del self._rows[queue][row]
        if not self._rows[queue]:
            del self._rows[queue]

    def _row_for(self, job: Job) -> Hashable:
        """Only a lone pod whose job holds and runs nothing has a row. Others are tried one by one."""
        if job.is_group or len(job.pending) > 1 or job.holds or job.key in self._view.usage.by_job:
            return None
        (task,) = job.pending.values()
        pod = task.pod
        if pod.rules is not NO_POD_RULES or pod.member.topology or task.shape.unjudged:
            return None
        if pod.waiting and pod.waiting.nominated:
            return None
        # Past use changes while they wait, but alike for all of one namespace.
        by_past_use = self._ledger.catalog.tree.inherited(job.queue).usage_half_life
        return job.priority, traits(task), pod.namespace if by_past_use else None
