"""The decisions behind the verbs. Synchronous: nothing changes between a check and its claim."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice

from app.ledger.holds import Hold, HoldKind
from app.ledger.jobs import Job
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.placement.fit import barred, unfit_to_bind
from app.placement.placer import Placer
from app.placement.refusal import Reason, Refusal
from app.placement.verdicts import FilterResult
from app.policy.batch.parts import Parts
from app.policy.batch.planner import Planner
from app.policy.batch.preemption import Preemption
from app.policy.batch.reservations import Reservations
from app.policy.batch.rounds import Rounds
from app.policy.batch.seating import refuse_all
from app.policy.settings import PolicySettings

# The winner must lead by more than the scheduler's own resource scores can make up.
_SCORES = (10, 2, 1)


class Engine:
    def __init__(self, settings: PolicySettings) -> None:
        self.settings = settings
        self.ledger = Ledger(settings.scheduler_names)
        self.placer = Placer(self.ledger, settings)
        self.parts = Parts(self.ledger, self.placer, settings)
        reservations = Reservations(self.parts)
        self.planner = Planner(self.parts, reservations)
        self.preemption = Preemption(self.parts)
        self.rounds = Rounds(self.parts, self.planner, self.preemption, reservations)

    def live(self, task: Task) -> Task | None:
        """The cluster's own record of this pod, if it is really pending. Only such a pod gets a hold."""
        known = self.ledger.tasks.get(task.uid)
        return known if known and known.pending and known.asks_as(task) else None

    def gate(self, task: Task, now: float) -> Refusal | None:
        """What keeps the pod off every node, before any is looked at."""
        jobs, parts = self.ledger.jobs, self.parts
        if task.shape.flaw:
            return Refusal(Reason.FLAWED_POD, task.shape.flaw)
        if task.pod.scheduler and not jobs.is_ours(task):
            return Refusal(Reason.OTHER_SCHEDULER, task.pod.scheduler) if task.pod.member.group else None
        job, hold = jobs.of(task), self.ledger.holds.get(task.uid)
        if refusal := parts.admission.refusal(job, now):
            return refusal
        if hold and hold.kind is HoldKind.PREEMPTOR:
            return Refusal(Reason.VICTIMS_LEAVING)
        if hold and not hold.kind.is_pledge and hold.kind is not HoldKind.TENTATIVE:
            return None
        over = list(parts.seating.over_limits(task).values())
        if over and all(over) and not hold:
            return over[0]
        if job.is_forming:
            enough = len(job.pending) >= job.missing
            return Refusal(Reason.GANG_WAITING if enough else Reason.GANG_INCOMPLETE, job.name)
        return Refusal(Reason.RESERVED) if hold and hold.kind is HoldKind.RESERVATION else None

    def filter(self, task: Task, names: Sequence[str], now: float) -> FilterResult:
        if live := self.live(task):
            self.parts.attempts.offered(live, names)
            if (hold := self.ledger.holds.get(live.uid)) and hold.kind is HoldKind.TENTATIVE:
                self.ledger.release(live.uid)
        self.planner.plan_if_due(now)
        if not (refusal := self.gate(task, now)) and live and live.uid in self.ledger.holds:
            if steered := self._steer(live, names, now):
                return steered
            refusal = self.gate(task, now)
        if refusal:
            return refuse_all(names, refusal)
        verdicts = self._sort(task, names)
        if live and len(verdicts.passed) == 1:  # prioritize will not be called
            self._expect(live, verdicts.passed[0], now)
        return verdicts

    def prioritize(self, task: Task, names: Sequence[str], now: float | None) -> list[tuple[str, int]]:
        """Without `now`, nothing is held."""
        hold = self.ledger.holds.get(task.uid)
        if hold and hold.task.node in names:
            return [(hold.task.node, _SCORES[0])]
        ranked = self.placer.ranked(task, set(names))
        scores = [(name, score) for score, name in zip(_SCORES, ranked, strict=False)]
        if scores and now is not None and not hold and (live := self.live(task)) and not self.gate(live, now):
            self._expect(live, scores[0][0], now)
        return scores

    def check(self, task: Task, node: str, now: float) -> Task | Refusal:
        """The pod on that node, if bind may put it there."""
        ledger, parts = self.ledger, self.parts
        state = ledger.nodes.get(node)
        if state is None or state.offer is None:
            return Refusal(Reason.UNKNOWN_NODE)
        if refusal := unfit_to_bind(task.shape, state, state.offer):
            return refusal
        placed = parts.seating.on(task, state, for_real=True)
        renewal = ledger.is_binding(task)  # it was admitted when its claim was made
        if isinstance(placed, Refusal) or renewal:
            return placed
        if not ledger.jobs.is_ours(task):
            return self.gate(task, now) or placed
        job = ledger.jobs.of(task)
        if refusal := parts.admission.refusal(job, now):
            return refusal
        if parts.admission.is_over_group_cap(job):
            return Refusal(Reason.GROUP_CAP, job.queue)
        queue = ledger.catalog.queues[job.queue]
        if not parts.limits.apply_to(queue, task):
            return placed
        return parts.limits.refusal(queue, task, parts.usage.charge(placed), holds=False) or placed

    def claim(self, task: Task, node: str, now: float) -> Task | Refusal:
        """Checks the fit again and, in the same step, claims. Also renews a claim that we assumed."""
        placed = self.check(task, node, now)
        if isinstance(placed, Task):
            self.ledger.assume(placed)
        else:
            self.ledger.release(task.uid)  # or filter would steer it here again
        return placed

    def gang_of(self, task: Task) -> Job | None:
        """The gang whose barrier this pod must pass."""
        job = task.pod.member.group and self.ledger.jobs.by_key.get(task.pod.member.group)
        return job if job and job.is_forming and task.uid in job.pending else None

    def arrive(self, task: Task, node: str, now: float) -> Refusal | None:
        """A member's bind has come. Its hold follows it, should the scheduler have preferred another node."""
        self.planner.plan_if_due(now)
        hold = self.ledger.holds.get(task.uid)
        if hold is None or hold.kind is not HoldKind.GANG:
            return self.gate(task, now) or Refusal(Reason.HELD)
        placed = self.check(task, node, now)
        if isinstance(placed, Refusal):
            self.ledger.release(task.uid)
            return placed
        if not placed.takes_the_same_as(hold.task):
            self.ledger.release(task.uid)
            self.ledger.hold(Hold(placed, HoldKind.GANG, hold.deadline))
        self.ledger.holds[task.uid].arrived = True
        return None

    def open_barrier(self, job: Job, now: float) -> None:
        """Claims for all who have arrived, or for none. A member that no longer fits loses its hold."""
        holds = [hold for hold in job.holds.values() if hold.arrived]
        if job.lacks(hold.task for hold in holds)[0]:
            return
        refusals = set()
        for hold in holds:
            task, node = job.pending[hold.task.uid], hold.task.node
            outcome = barred(task.shape, self.ledger.nodes[node]) or self.claim(task, node, now)
            if isinstance(outcome, Refusal):
                refusals.add(task.uid)
        for hold in holds if refusals else ():
            self.ledger.forget(hold.task.uid)
            self.ledger.release(hold.task.uid)
            if hold.task.uid not in refusals:
                self.ledger.hold(hold)

    def preempt(
        self, task: Task, proposed: Mapping[str, Collection[str]], now: float, *, dry_run: bool
    ) -> dict[str, list[str]]:
        if self.gate(task, now):  # gang members too: the planner evicts for the whole gang
            return {}
        answers = {node: self.preemption.amend(task, node, victims) for node, victims in proposed.items()}
        chosen = {node: victims for node, victims in answers.items() if victims}
        if chosen and not dry_run and (live := self.live(task)):
            self.parts.attempts.preempting(live)
            self.preemption.no_evictions.start(live.uid, now + self.settings.turn_timeout)
        return chosen

    def drop_holds(self) -> None:
        for key in list(self.parts.pledges.open):
            self.parts.pledges.end(key)
        for uid in list(self.ledger.holds):
            self.ledger.release(uid)
        while self.preemption.orders:
            self.preemption.abandon(self.preemption.orders.pop())

    def _sort(self, task: Task, names: Sequence[str]) -> FilterResult:
        seating = self.parts.seating
        over = seating.over_limits(task)
        shortlist = 0 if task.shape.rules.has_preferences or over else self.settings.shortlist
        if shortlist and (best := list(islice(self.placer.ranked(task, set(names)), shortlist))):
            return FilterResult(best, {}, {})
        verdicts = self.placer.verdicts.sort(task.shape, names)
        if not verdicts.passed:
            for placed in seating.borrowed(task):
                if verdicts.failed.pop(placed.node, None):
                    verdicts.passed.append(placed.node)
                    break
        return seating.within_limits(verdicts, over) if over else verdicts

    def _steer(self, task: Task, names: Sequence[str], now: float) -> FilterResult | None:
        """Sends a pod to the node that the planner holds for it. None if it has lost its hold."""
        ledger, attempts = self.ledger, self.parts.attempts
        hold = ledger.holds[task.uid]
        elsewhere = Refusal(Reason.PLANNED_ELSEWHERE)
        state = ledger.nodes[hold.task.node]
        attempts.start_clock(task.uid, now)
        if state.name not in names and task.pod.waiting and list(names) == [task.pod.waiting.nominated]:
            return FilterResult([], {names[0]: elsewhere.message}, {})  # the scheduler offers the others next
        spoiled = barred(task.shape, state) or isinstance(self.parts.seating.on(task, state), Refusal)
        if spoiled or state.name not in names:
            ledger.release(task.uid)
            if not spoiled:
                fitting = self.placer.verdicts.of(task.shape).passing if task.shape.rules.unjudged else ()
                attempts.avoid(task, {state.name, *fitting}.difference(names), now)
            placed = self.parts.seating.find(task, among=set(names)) if hold.kind is HoldKind.GANG else None
            if placed is None:
                return None
            ledger.hold(Hold(placed, hold.kind, hold.deadline))
            state = ledger.nodes[placed.node]
        free = self._sort(task, names).passed if task.shape.rules.has_preferences else []
        passed = list(dict.fromkeys([state.name, *free]))
        refused = {} if self.settings.shortlist else dict.fromkeys(names, elsewhere.message)
        for name in passed:
            refused.pop(name, None)
        return FilterResult(passed, {}, refused)

    def _expect(self, task: Task, node: str, now: float) -> None:
        if isinstance(placed := self.parts.seating.on(task, self.ledger.nodes[node]), Task):
            self.ledger.hold(Hold(placed, HoldKind.TENTATIVE, now + self.settings.turn_timeout))
