"""What reports ask of the planner. The answers come from the calls that decide, and nothing is committed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from app.ledger.job import Job, JobKey
from app.ledger.records import Task
from app.model.membership import GroupKey
from app.model.pod import GATE
from app.placement.refusal import Reason, Refusal
from app.planner.actions.round import Round
from app.planner.dead_ends import Stranded, never_fits, stranded
from app.planner.effects import Victim
from app.planner.eviction import by_eviction
from app.planner.forecast.forecasts import Forecasts
from app.planner.free_room import free_room
from app.planner.gate.keeper import Gatekeeper
from app.planner.gate.walk import Kept
from app.planner.moves import Move, Moving, find_moves, has_movable_pods
from app.planner.no_reclaim import NoReclaim, why_no_reclaim
from app.planner.plans.plan import Phase, Plan
from app.planner.plans.retries import NO_NEW_PLAN, Backoff, Retry
from app.planner.policy.order import current_order
from app.planner.policy.passing import giving_way
from app.planner.policy.preemption import Preemption
from app.planner.policy.reservation import AwaitAnyEnd, AwaitEnd
from app.planner.prospects import Prospect, prospect
from app.planner.refusals import overruns, past_plans, refusal_everywhere
from app.planner.rivals import competes, contested
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.signature import signature
from app.planner.search.victims import make_room
from app.planner.search.workload import Workload, gang
from app.planner.short_evictions import MOST_IN_A_ROW
from app.planner.view import View
from app.quota.admission import NOBODY, is_running
from app.quota.charges import Amounts, add, named_devices
from app.quota.split import Due
from app.quota.usage import CLAIMED, EVERYTHING

_PUT_OFF = (*NO_NEW_PLAN, Retry.EVICT, Retry.SEARCH)


class QueueUse(NamedTuple):
    """In the units of `quota.charges`."""

    claimed: Amounts
    committed: Amounts  # with all that is held
    waiting: Amounts


class Questions:
    def __init__(self, view: View, round_: Round, gatekeeper: Gatekeeper) -> None:
        self._gatekeeper = gatekeeper
        self._view, self._ledger, self._round = view, view.ledger, round_
        self.forecasts = Forecasts(view, gatekeeper.gated)

    # About a pod.

    def refusal(self, task: Task) -> Refusal | None:
        return refusal_everywhere(self._view, task)

    def is_refused(self, task: Task) -> bool:
        """Whether kube-scheduler has tried the pod, and it waits for room."""
        return self._view.feedback.is_unschedulable(task)

    def is_blocked(self, task: Task) -> bool:
        """Whether kube-scheduler refuses it for something that room will not mend."""
        return self._view.feedback.is_blocked(task)

    def is_unjudged(self, task: Task) -> bool:
        """Whether it has a rule that Berth cannot judge, or kube-scheduler has named one."""
        return self._view.feedback.is_unjudged(task)

    def limits(self, task: Task) -> "NodeLimits":
        return NodeLimits(self._view, task)

    def kept_from(self, task: Task, resource: str) -> list[tuple[Job, float | None]]:
        """The groups whose minResources it must leave alone. Those that have started have a deadline."""
        view, job = self._view, self._ledger.jobs.of(task)
        workload = view.workload_of(job, task)
        passed = [each.job for each in giving_way(view, workload)] if workload.root.pods else []
        collecting = ((plan.job, plan.quota, None) for plan in view.plans.collecting() if plan.holds)
        started = ((each.job, each.hold.amounts, each.until) for each in view.remainders.all())
        return [
            (other, until)
            for other, amounts, until in (*started, *collecting)
            if resource in amounts and other is not job and other not in passed
        ]

    def plan_of(self, job: Job, uid: str = "") -> Plan | None:
        return self._view.plans.of(job, uid)

    def backoff(self, job: Job, uid: str = "") -> Backoff | None:
        """How its last plan ended, if not with a start. The wait may be over."""
        return self._view.retries.last(NO_NEW_PLAN, uid, job.key)

    def next_search(self, task: Task) -> float | None:
        """In how many seconds Berth will look for victims for it again, if that is put off."""
        view, job = self._view, self._ledger.jobs.of(task)
        workload = view.workload_of(job, task)
        if not workload.root.pods:
            return None
        search = ("preempt", signature(view, workload))
        waits = (view.retries.current((kind,), workload.key, job.key, search) for kind in _PUT_OFF)
        return max((wait.until - view.now for wait in waits if wait), default=None)

    def leaving_for(self, job: Job, uid: str) -> list[Task]:
        plan = self.plan_of(job, uid)
        uids = plan.eviction.victims if plan and plan.phase is Phase.EVICTING else ()
        return [self._ledger.tasks[uid] for uid in uids if uid in self._ledger.tasks]

    def would_evict(self, task: Task) -> Search[list[Victim]]:
        view, job = self._view, self._ledger.jobs.of(task)
        plan, workload = self.plan_of(job, task.uid), view.workload_of(job, task)
        is_member = task.uid in job.pending or not workload.is_gang
        if (
            task.shape.flaw
            or (plan and plan.phase is Phase.READY)
            or not (is_member and workload.root.is_complete)
        ):
            return []
        rule = Preemption.of(view, workload)
        outcome = yield from by_eviction(view, workload, rule)
        return (rule.verdict(outcome) if isinstance(outcome, Draft) else None) or []

    def would_move(self, task: Task) -> Search[list[Move]]:
        """The fewest moves that would let it start, whether or not those pods are movable."""
        view, job = self._view, self._ledger.jobs.of(task)
        workload = view.workload_of(job, task)
        if (
            task.shape.flaw
            or not workload.root.is_complete
            or (workload.is_gang and task.uid not in job.pending)
        ):
            return []
        for any_pod in (False, True) if has_movable_pods(view) else (True,):
            if found := (yield from find_moves(view, workload, Moving(view, workload, any_pod=any_pod))):
                return found[1]
        return []

    def why_no_reclaim(self, task: Task) -> NoReclaim:
        """For a pod that would evict nobody."""
        workload = self._admitted_workload(task)
        return why_no_reclaim(self._view, workload) if workload else NoReclaim()

    def services_in_the_way(self, task: Task) -> Search[list[Task]]:
        """The services that would have to end for the pod to start, if no other pods' end would do."""
        view, workload = self._view, self._admitted_workload(task)
        if workload is None or not view.usage.services or view.plans.get(workload.key):
            return []
        start = view.draft(*(plan.key for plan in view.plans.collecting()))
        rule = AwaitEnd(view, workload)
        if isinstance((yield from make_room(view, start, workload, rule)), Draft):
            return []
        outcome = yield from make_room(view, start, workload, AwaitAnyEnd(view, workload))
        return list(filter(rule.stays, outcome.victims.values())) if isinstance(outcome, Draft) else []

    def _admitted_workload(self, task: Task) -> Workload | None:
        """For a Job that may begin nowhere, all of it, since its first pod alone would explain nothing."""
        job, choice = self._ledger.jobs.of(task), self._view.first_domain(task)
        is_kept_out = choice and all(map(choice.refusal, self._ledger.nodes))
        workload = choice.workload if choice and is_kept_out else self._view.workload_of(job, task)
        is_complete = workload.root.pods and workload.root.is_complete
        return workload if is_complete and not self.not_admitted(job) else None

    def look(self) -> Search[None]:
        """Before a list of what waits: brings the gate's verdicts and the forecasts up to date."""
        yield from self.look_at_gate()
        yield from self.forecasts.look()

    # About the gate.

    def look_at_gate(self) -> Search[None]:
        """Before `at_gate`, where the answer must be current."""
        return self._gatekeeper.look()

    def at_gate(self, task: Task) -> tuple[Kept | None, str]:
        """Why the pod stays there, and why lifting its gate has failed."""
        return self._gatekeeper.verdict_on(task)

    def gated(self, key: JobKey | None = None) -> list[Task]:
        """The pods of that job, or of all, that have our gate."""
        by_job = self._gatekeeper.gated
        tasks = (t for pods in ([by_job.get(key, {})] if key else by_job.values()) for t in pods.values())
        return [task for task in tasks if task.pod.waiting and GATE in task.pod.waiting.gates]

    def gated_by_queue(self) -> Counter[str]:
        known = self._view.remembered()
        if (key := ("gated", self._gatekeeper.arrivals)) not in known:
            known[key] = Counter(map(self._ledger.jobs.queue_of, self.gated()))
        return Counter(known[key])

    # About a job.

    def prospect(self, tasks: Sequence[Task]) -> Search[Prospect]:
        """For all of its pods that wait."""
        return prospect(self._view, tasks)

    def not_admitted(self, job: Job) -> Refusal | None:
        return self._view.admission.forbidden(job) or self._view.admission.must_wait(job, ())

    def admissions(self, groups: Iterable[Job], now: float) -> Iterator[tuple[Job, Refusal | None]]:
        """For the groups of one queue, in order: whether their controllers may make their pods."""
        admission, ahead = self._view.admission, NOBODY
        # A group that waits for new nodes needs pods for an autoscaler to see. It holds up only its like.
        with_oversize = NOBODY
        for job in groups:
            refusal, is_oversize = None, admission.cluster_too_small(job)
            if job.status.phase != "Inqueue" and is_oversize:
                refusal = admission.closed_to(job) or admission.must_wait_beside(
                    job, with_oversize, may_grow=True
                )
            elif job.status.phase != "Inqueue":
                refusal = admission.forbidden(job) or admission.must_wait_beside(job, ahead)
                # A job that has waited too long needs pods before room can be collected for it.
                overdue = job.group and now - job.group.created >= self._view.settings.reserve_after
                if overdue and refusal and refusal.reason is Reason.MIN_RESOURCES:
                    refusal = admission.forbidden(job)
            if not (refusal or is_running(job) or job.finished):
                with_oversize = admission.with_group(with_oversize, job)
                ahead = ahead if is_oversize else admission.with_group(ahead, job)
            yield job, refusal

    def blaming(self, job: Job) -> AbstractContextManager[None]:
        """For a report on all jobs, which one job's error must not end."""
        return self._view.faults.blaming(job)

    def faults(self) -> Iterator[tuple[Job, str]]:
        """The jobs that are set aside, each with its error."""
        jobs = self._ledger.jobs
        for key in list(jobs.set_aside):
            kept = jobs.by_key.get(key) or next(map(jobs.of, self.gated(key)), None)
            if kept and (last := self._view.retries.last((Retry.FAULT,), key)):
                yield kept, last.reason

    def expected_until(self, job: Job) -> float | None:
        return self._view.expected.until.end_of(job.key) if isinstance(job.key, GroupKey) else None

    def stranded(self, job: Job) -> Stranded | None:
        return stranded(self._view, job)

    def never_fits(self, job: Job) -> bool:
        return never_fits(self._view, job)

    def is_past_eviction(self, job: Job) -> bool:
        """Whether it has been evicted for being short as often as it is going to be."""
        return self._view.short_evictions.of(job) >= MOST_IN_A_ROW

    def has_enough_pods(self, job: Job) -> bool:
        """For the gang, or for a further subgroup."""
        return gang(job, job.in_order).root.is_complete

    def blocked_members(self, job: Job) -> list[Task]:
        """Those that kube-scheduler refuses for something other than room, if the gang cannot do without."""
        gang = self._view.gang_of(job).root
        return (
            []
            if gang.pods and gang.is_complete
            else list(filter(self._view.feedback.is_blocked, job.in_order))
        )

    @property
    def diagnoses(self) -> int:
        """Counts the changes of any job's last failure, and of who is kept at the gate."""
        return self._round.diagnoses + self._gatekeeper.changes

    def last_failure(self, job: Job) -> Failure | None:
        return self._round.failures.get(job.key)

    def failure(self, job: Job) -> Search[Failure | None]:
        """Why its next workload cannot start in free room."""
        if not job.pending:
            return None
        first = next(filter(job.gathers, job.in_order), job.in_order[0])
        outcome = yield from free_room(self._view, self._view.workload_of(job, first))
        return outcome if isinstance(outcome, Failure) else None

    def line(self, queue: str) -> list[Job]:
        line = self._ledger.jobs.lines.get(queue)
        return sorted(line.jobs.values(), key=current_order(self._view).of_job) if line else []

    # About queues.

    def queues_ahead(self, task: Task) -> Search[list[str]]:
        """Those that are served before the pod's queue, and could start something in room that it needs."""
        view, queue = self._view, self._ledger.jobs.queue_of(task)
        own, ranks = current_order(view).of_queue(queue), []
        wanted = contested(view, task.shape, queue)
        for name in [name for name in self._ledger.jobs.lines if name != queue]:
            yield
            if (yield from competes(view, name, wanted)) and (
                rank := current_order(view).of_queue(name)
            ) < own:
                ranks.append((rank, name))
        return [name for _, name in sorted(ranks)]

    @property
    def pools(self) -> list[str]:
        self._view.usage.catch_up()
        return self._view.usage.pool_names

    def pool_of(self, node: str) -> str | None:
        return self._view.usage.pool_of(node)

    def capacity(self, pool: str | None = None) -> Amounts:
        self._view.usage.catch_up()
        return self._view.usage.in_pool(pool).capacity

    def offered(self, pool: str | None) -> Collection[str]:
        """The resources that some node has, even if it takes no pods now."""
        self._view.usage.catch_up()
        return self._view.usage.in_pool(pool).offered

    def due(self, queue: str, pool: str) -> dict[str, Due]:
        """By resource, for the queue with all below it."""
        shares = self._view.shares.fair_shares()
        dues = {name: shares.due(queue, pool, name) for name in sorted(self.capacity(pool))}
        return {name: due for name, due in dues.items() if due.entitlement or due.share}

    def claimed(self, queue: str, pool: str | None) -> Amounts:
        """By the queue's own pods."""
        self._view.usage.catch_up()
        return self._view.usage.account(queue, pool).used.total(CLAIMED)

    def use(self, queue: str, pool: str | None = None) -> QueueUse:
        """Of the queue with all below it."""
        view, members = self._view, self._ledger.catalog.tree.members(queue)
        view.usage.catch_up()
        use = QueueUse({}, {}, {})
        for name in members:
            add(use.claimed, self.claimed(name, pool))
            add(use.committed, view.usage.account(name, pool).used.total(EVERYTHING))
            add(
                use.waiting,
                view.waiting.in_all(name) if pool is None else view.waiting.startable(name).get(pool, {}),
            )
        for hold in self._ledger.quota_holds.values():
            add(use.committed, hold.amounts if hold.queue in members and hold.pool == pool else {})
        return use

    def running_groups(self, queue: str) -> int:
        return self._view.admission.running_groups(queue)

    def judged_by(self, queue: str, pool: str, amounts: Amounts) -> list[str]:
        """Those of these resources in which the queue's quota is counted."""
        named = named_devices(self._ledger.catalog.tree.named(queue), amounts)
        return named or list(self._view.usage.dra.once_each(amounts))

    def entitlement(self, queue: str, pool: str) -> Amounts:
        """What the queue is entitled to, or would be if it had work in the pool."""
        tree, known = self._ledger.catalog.tree, self._view.remembered()
        settings, dues = tree.queue(queue), self.due(queue, pool)
        # Each idle queue costs a division of the pool, so siblings that are alike share one.
        is_plain = not (settings.pools or any(settings.allotment(None)[1:]))
        is_idle = queue not in self._ledger.jobs.lines and not self._view.shares.lasting(queue, None)
        is_like_others = queue not in tree.children and (is_plain or is_idle)
        alike = (
            (tree.parents.get(queue), settings.allotment(None), settings.pools) if is_like_others else queue
        )
        found = {}
        for name in self.capacity(pool):
            if name in dues and dues[name].share > dues[name].guarantee:
                found[name] = dues[name].entitlement
                continue
            key = ("entitlement", alike, pool, name)
            if key not in known:
                known[key] = self._view.shares.if_asked(queue, {name: 1}).due(queue, pool, name).entitlement
            found[name] = known[key]
        return found


class NodeLimits:
    """What filter adds to a pod's verdict on a node: its queue's and Job's limits, and room given up."""

    def __init__(self, view: View, task: Task) -> None:
        self._over, self._choice = overruns(view, task), view.first_domain(task)
        hold = view.ledger.holds.get(task.uid)
        self.granted = hold.task if hold and not hold.kind.waits else past_plans(view, task, None)

    def on(self, node: str) -> Refusal | None:
        over = self._over.on(node) if self._over else None
        return over or (self._choice.refusal(node) if self._choice else None)
