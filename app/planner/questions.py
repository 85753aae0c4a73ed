"""What reports ask of the planner. The answers come from the calls that decide, and nothing is committed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from app.ledger.job import Job, JobKey
from app.ledger.records import Task
from app.model.pod import GATE
from app.placement.refusal import Reason, Refusal
from app.planner.actions.defragment import Move, find_moves
from app.planner.actions.free_room import free_room
from app.planner.actions.preempt import propose, to_evict
from app.planner.actions.round import Round
from app.planner.context import Context
from app.planner.extender.filtering import gate, overruns, past_plans
from app.planner.gate.keeper import Gatekeeper
from app.planner.gate.walk import Kept
from app.planner.plans.backoffs import Setback
from app.planner.plans.store import Phase, Plan
from app.planner.policy.no_reclaim import why_no_reclaim
from app.planner.policy.order import in_order, rank_of_queue
from app.planner.policy.preemption import Preemption
from app.planner.prospects import Prospect, prospect
from app.planner.rivals import competes, contested
from app.planner.search.draft import Draft
from app.planner.search.failure import Failure
from app.planner.search.pauses import Search
from app.planner.search.rules import Victim
from app.planner.search.workload import gang
from app.quota.admission import NOBODY, Ahead, is_running
from app.quota.charges import Amounts, add, is_device
from app.quota.split import Due
from app.quota.usage import CLAIMED, EVERYTHING


class QueueUse(NamedTuple):
    """In the units of `quota.charges`."""

    claimed: Amounts
    committed: Amounts  # with all that is held
    waiting: Amounts


class Questions:
    def __init__(self, context: Context, round_: Round, gatekeeper: Gatekeeper) -> None:
        self._gatekeeper = gatekeeper
        self._context, self._ledger, self._round = context, context.ledger, round_

    # About a pod.

    def gate(self, task: Task) -> Refusal | None:
        return gate(self._context, task)

    def limits(self, task: Task) -> "NodeLimits":
        return NodeLimits(self._context, task)

    def plan_of(self, job: Job, uid: str = "") -> Plan | None:
        return self._context.plans.of(job, uid)

    def setback(self, job: Job, uid: str = "") -> tuple[Setback | None, bool]:
        """How its last plan ended, if not with a start, and whether it is still backing off."""
        backoffs = self._context.backoffs
        return backoffs.last(uid, job.key), bool(backoffs.current(uid, job.key))

    def leaving_for(self, job: Job, uid: str) -> list[Task]:
        plan = self.plan_of(job, uid)
        uids = plan.victims if plan and plan.phase is Phase.EVICTING else ()
        return [self._ledger.tasks[uid] for uid in uids if uid in self._ledger.tasks]

    def would_evict(self, task: Task) -> Search[list[Victim]]:
        context, job = self._context, self._ledger.jobs.of(task)
        plan, workload = self.plan_of(job, task.uid), context.workload_of(job, task)
        is_member = task.uid in job.pending or not workload.is_gang
        if (
            task.shape.flaw
            or (plan and plan.phase is Phase.READY)
            or not (is_member and workload.root.is_complete)
        ):
            return []
        rule = Preemption.of(context, workload)
        outcome = yield from propose(context, workload, rule)
        return list(map(rule.victim, to_evict(outcome))) if isinstance(outcome, Draft) else []

    def would_move(self, task: Task) -> Search[list[Move]]:
        """The fewest moves that would let it start, whether or not those pods are movable."""
        context, job = self._context, self._ledger.jobs.of(task)
        workload = context.workload_of(job, task)
        if (
            task.shape.flaw
            or not workload.root.is_complete
            or (workload.is_gang and task.uid not in job.pending)
        ):
            return []
        for any_pod in (False, True):
            if found := (yield from find_moves(context, workload, any_pod=any_pod)):
                return found[1]
        return []

    def why_no_reclaim(self, task: Task) -> str:
        """For a pod that would evict nobody. Empty if no other queue has anything of use to it."""
        job = self._ledger.jobs.of(task)
        workload = self._context.workload_of(job, task)
        return (
            why_no_reclaim(self._context, workload)
            if workload.root.is_complete and not self.not_admitted(job)
            else ""
        )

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
        known = self._context.remembered()
        if (key := ("gated", self._gatekeeper.arrivals)) not in known:
            known[key] = Counter(map(self._ledger.jobs.queue_of, self.gated()))
        return Counter(known[key])

    # About a job.

    def prospect(self, tasks: Sequence[Task]) -> Search[Prospect]:
        """For all of its pods that wait."""
        return prospect(self._context, tasks)

    def not_admitted(self, job: Job) -> Refusal | None:
        return self._context.admission.forbidden(job) or self._context.admission.must_wait(job, ())

    def admissions(self, groups: Iterable[Job], now: float) -> Iterator[tuple[Job, Refusal | None]]:
        """For the groups of one queue, in order: whether their controllers may make their pods."""
        admission, ahead = self._context.admission, NOBODY
        for job in groups:
            refusal = None
            if job.status.phase != "Inqueue":
                refusal = admission.forbidden(job) or admission.must_wait_beside(job, ahead)
                # A job that has waited too long needs pods before room can be collected for it.
                overdue = job.group and now - job.group.created >= self._context.settings.reserve_after
                if overdue and refusal and refusal.reason is Reason.MIN_RESOURCES:
                    refusal = admission.forbidden(job)
            if not (refusal or is_running(job) or job.finished):
                ahead = Ahead(
                    add(dict(ahead.amounts), admission.minimum_of(job)), ahead.groups + (not job.pending)
                )
            yield job, refusal

    def has_enough_pods(self, job: Job) -> bool:
        """For the gang, or for a further subgroup."""
        return gang(job, job.in_order).root.is_complete

    def blocked_members(self, job: Job) -> list[Task]:
        """Those that kube-scheduler refuses for something other than room, if the gang cannot do without."""
        gang = self._context.gang_of(job).root
        return (
            []
            if gang.pods and gang.is_complete
            else list(filter(self._context.feedback.is_blocked, job.in_order))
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
        outcome = yield from free_room(self._context, self._context.workload_of(job, first))
        return outcome if isinstance(outcome, Failure) else None

    def line(self, queue: str) -> list[Job]:
        line = self._ledger.jobs.lines.get(queue)
        return in_order(self._context, line.jobs.values() if line else ())

    # About queues.

    def queues_ahead(self, task: Task) -> Search[list[str]]:
        """Those that are served before the pod's queue, and could start something in room that it needs."""
        context, queue = self._context, self._ledger.jobs.queue_of(task)
        own, ranks = rank_of_queue(context, queue), []
        wanted = contested(context, task.shape, queue)
        for name in [name for name in self._ledger.jobs.lines if name != queue]:
            yield
            if (yield from competes(context, name, wanted)) and (rank := rank_of_queue(context, name)) < own:
                ranks.append((rank, name))
        return [name for _, name in sorted(ranks)]

    @property
    def pools(self) -> list[str]:
        self._context.usage.catch_up()
        return self._context.usage.pool_names

    def pool_of(self, node: str) -> str | None:
        return self._context.usage.pool_of(node)

    def capacity(self, pool: str | None = None) -> Amounts:
        self._context.usage.catch_up()
        return self._context.usage.books(pool).capacity

    def offered(self, pool: str | None) -> Collection[str]:
        """The resources that some node has, even if it takes no pods now."""
        self._context.usage.catch_up()
        return self._context.usage.books(pool).offered

    def due(self, queue: str, pool: str) -> dict[str, Due]:
        """By resource, for the queue with all below it."""
        shares = self._context.shares.fair_shares()
        dues = {name: shares.due(queue, pool, name) for name in sorted(self.capacity(pool))}
        return {name: due for name, due in dues.items() if due.entitlement or due.share}

    def claimed(self, queue: str, pool: str | None) -> Amounts:
        """By the queue's own pods."""
        self._context.usage.catch_up()
        return self._context.usage.account(queue, pool).used.total(CLAIMED)

    def use(self, queue: str, pool: str | None = None) -> QueueUse:
        """Of the queue with all below it."""
        context, members = self._context, self._ledger.catalog.tree.members(queue)
        context.usage.catch_up()
        use = QueueUse({}, {}, {})
        for name in members:
            add(use.claimed, self.claimed(name, pool))
            add(use.committed, context.usage.account(name, pool).used.total(EVERYTHING))
            add(
                use.waiting,
                context.waiting.in_all(name)
                if pool is None
                else context.waiting.startable(name).by_pool.get(pool, {}),
            )
        for hold in self._ledger.quota_holds.values():
            add(use.committed, hold.amounts if hold.queue in members and hold.pool == pool else {})
        return use

    def running_groups(self, queue: str) -> int:
        return self._context.admission.running_groups(queue)

    def judged_by(self, queue: str, pool: str, amounts: Amounts) -> list[str]:
        """Those of these resources in which the queue's quota is counted."""
        settings = self._ledger.catalog.tree.queue(queue)
        allotments = (settings.allotment(None), settings.allotment(pool))
        deserved = [name for each in allotments for name in each.deserved]
        if not (any(map(is_device, deserved)) and any(map(is_device, amounts))):
            return list(amounts)
        named = {name for each in allotments for name in (*each.deserved, *each.guarantee, *each.capability)}
        return [name for name in amounts if name in named]

    def entitlement(self, queue: str, pool: str) -> Amounts:
        """What the queue is entitled to, or would be if it had work in the pool."""
        tree, known = self._ledger.catalog.tree, self._context.remembered()
        settings, dues = tree.queue(queue), self.due(queue, pool)
        # Each idle queue costs a division of the pool, so siblings that have only a weight share one.
        is_plain = not (queue in tree.children or settings.pools or any(settings.allotment(None)[1:]))
        alike = (tree.parents.get(queue), settings.weight) if is_plain else queue
        found = {}
        for name in self.capacity(pool):
            if name in dues and dues[name].share > dues[name].guarantee:
                found[name] = dues[name].entitlement
                continue
            key = ("entitlement", alike, pool, name)
            if key not in known:
                known[key] = (
                    self._context.shares.if_asked(queue, {name: 1}).due(queue, pool, name).entitlement
                )
            found[name] = known[key]
        return found


class NodeLimits:
    """What filter adds to a pod's verdict on a node: its queue's limits, and room that plans give up."""

    def __init__(self, context: Context, task: Task) -> None:
        self._over = overruns(context, task)
        hold = context.ledger.holds.get(task.uid)
        self.granted = hold.task if hold and not hold.kind.waits else past_plans(context, task, None)

    def on(self, node: str) -> Refusal | None:
        return self._over.on(node) if self._over else None
