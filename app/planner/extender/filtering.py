"""Filter and prioritize: a pod with a plan is steered to its node, and others are judged beside it."""

from collections.abc import Sequence
from itertools import chain, islice

from app.ledger.records import Task
from app.placement.constraints import unjudged
from app.placement.refusal import Reason, Refusal
from app.placement.verdicts import FilterResult, refuse_all
from app.planner.actions.free_room import free_room
from app.planner.context import Context
from app.planner.extender.wakes import Wakes
from app.planner.plans.review import move, recheck, review, swap
from app.planner.plans.store import Ending, Phase, Plan
from app.planner.policy.precedence import giving_way, may_lend
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.pauses import finish
from app.planner.search.place import place
from app.planner.search.workload import single
from app.quota.limits import Overruns
from app.quota.used import NO_DEMAND

# The winner must lead by more than the scheduler's own resource scores can make up.
_SCORES = (10, 2, 1)
_ELSEWHERE = Refusal(Reason.PLANNED_ELSEWHERE)


def live(context: Context, task: Task) -> Task | None:
    """The cluster's own record of this pod, if it is really pending. Only such a pod gets a hold."""
    known = context.ledger.tasks.get(task.uid)
    return known if known and known.pending and known.asks_as(task) else None


def is_ours(context: Context, task: Task) -> bool:
    """A manifest that names no scheduler is judged as ours."""
    return context.ledger.jobs.is_ours(task) or not task.pod.scheduler


def gate(context: Context, task: Task) -> Refusal | None:
    """What keeps the pod off every node, before any is looked at."""
    if task.shape.flaw:
        return Refusal(Reason.FLAWED_POD, task.shape.flaw)
    if not is_ours(context, task):
        return Refusal(Reason.OTHER_SCHEDULER, task.pod.scheduler) if task.pod.member.group else None
    job = context.ledger.jobs.of(task)
    if refusal := context.admission.forbidden(job):
        return refusal
    if context.late_groups.waits(task):
        return Refusal(Reason.AWAITS_GROUP)
    if (setback := context.backoffs.current(task.uid, job.key)) and setback.denied:
        return Refusal(Reason.BINDING_DENIED, setback.reason)
    plan = context.plans.of(job, task.uid)
    if plan and not plan.phase.collects and task.uid in plan.holds:
        return Refusal(Reason.VICTIMS_LEAVING) if plan.phase is Phase.EVICTING else None
    if not (plan and plan.holds) and (refusal := _over_limits(context, task)):
        return refusal
    if job.gathers(task):
        enough = len(job.pending) >= job.missing
        return Refusal(Reason.GANG_WAITING if enough else Reason.GANG_INCOMPLETE, job.name)
    return Refusal(Reason.RESERVED) if plan else None


def overruns(context: Context, task: Task, draft: Draft | None = None) -> Overruns | None:
    """The limits that one pod meets."""
    if not is_ours(context, task):
        return None
    job = context.ledger.jobs.of(task)
    if draft is None:
        draft = context.draft()
        if hold := context.ledger.holds.get(task.uid):
            draft.remove(hold.task)
    if refusal := context.admission.must_wait(job, draft.quota_holds()):
        return Overruns(context.usage, {(None, None): refusal})
    return context.overruns(draft, job, task, NO_DEMAND, draft)


def _over_limits(context: Context, task: Task) -> Refusal | None:
    """On every node, and even past the plans that it outranks or may borrow from."""
    over = overruns(context, task)
    if over and over.everywhere and context.ledger.quota_holds:
        workload = context.workload_of(context.ledger.jobs.of(task), task)
        reserved = (plan for plan in context.plans.collecting() if plan.holds)
        lenders = [plan for plan in reserved if may_lend(context, plan.workload.job, workload)]
        lifted = (plan.key for plan in (*giving_way(context, workload), *lenders))
        over = overruns(context, task, context.draft(workload.key, *lifted))
    return over.everywhere if over else None


def past_plans(context: Context, task: Task, among: Among) -> Task | None:
    """A place in room that waiting plans hold, but must give up or may lend."""
    job = context.ledger.jobs.of(task)
    if (
        not context.ledger.quota_holds
        or job.gathers(task)
        or not context.placer.fits_beside_claims(task.shape)
    ):
        return None
    draft = finish(free_room(context, single(job, task), among)) if is_ours(context, task) else None
    return draft.placed.get(task.uid) if isinstance(draft, Draft) else None


class Filtering:
    def __init__(self, context: Context, wakes: Wakes) -> None:
        self._context, self._ledger, self._wakes = context, context.ledger, wakes

    def filter(self, task: Task, names: Sequence[str]) -> FilterResult:
        context, known = self._context, live(self._context, task)
        plan = self._ready_plan(known) if known else None
        if not (refusal := gate(context, task)) and known and plan:
            if steered := self._steer(plan, known, names):
                return steered
            refusal = gate(context, task)
        if refusal:
            return refuse_all(names, refusal)
        result, placed = self._judge(task, names), None
        if not result.passed and (placed := past_plans(context, task, set(names))):
            result.failed.pop(placed.node, None)
            result.hopeless.pop(placed.node, None)
            result.passed.append(placed.node)
        if known and len(result.passed) == 1:  # prioritize will not be called
            self._expect(known, result.passed[0], placed)
        return result

    def prioritize(self, task: Task, names: Sequence[str], *, holds: bool) -> list[tuple[str, int]]:
        context, hold = self._context, self._ledger.holds.get(task.uid)
        if hold and hold.task.node in names:
            return [(hold.task.node, _SCORES[0])]
        ranked = context.placer.ranked(task, set(names))
        if best := self._in_its_domain(task, names):
            ranked = chain([best], filter(best.__ne__, ranked))
        scores = [(name, score) for score, name in zip(_SCORES, ranked, strict=False)]
        if scores and holds and not hold and (known := live(context, task)) and not gate(context, known):
            self._expect(known, scores[0][0])
        return scores

    def _in_its_domain(self, task: Task, names: Sequence[str]) -> str | None:
        """For a pod that starts by itself, but belongs with others."""
        context, job = self._context, self._ledger.jobs.of(task)
        if not job.has_topology or job.gathers(task):
            return None
        draft = finish(place(context, context.draft(task.uid), single(job, task), among=set(names)))
        return draft.placed[task.uid].node if isinstance(draft, Draft) and task.uid in draft.placed else None

    def _ready_plan(self, task: Task) -> Plan | None:
        """Reviewed once more, so that bind will accept what filter passes."""
        context, hold = self._context, self._ledger.holds.get(task.uid)
        if hold is None or (plan := context.plans.get(hold.plan)) is None or plan.phase is not Phase.READY:
            return None
        recheck(context, plan, task)
        if ending := review(context, plan):
            context.end(plan, ending)
        return plan if task.uid in plan.holds else None

    def _judge(self, task: Task, names: Sequence[str]) -> FilterResult:
        context, over = self._context, overruns(self._context, task)
        neighbours = context.placer.neighbours(task)
        is_choosy = task.shape.rules.has_preferences or task.pod.member.topology
        shortlist = 0 if is_choosy or over or neighbours else context.settings.shortlist
        if shortlist and (best := list(islice(context.placer.ranked(task, set(names)), shortlist))):
            return FilterResult(best, {}, {})
        result = context.placer.verdicts.sort(task.shape, names)
        if not (over or neighbours):
            return result
        within = FilterResult([], result.failed, result.hopeless)
        for name in result.passed:
            refusal = (neighbours.refusal(name) if neighbours else None) or (over.on(name) if over else None)
            within.add(name, refusal, refusal.message if refusal else "")
        return within

    def _steer(self, plan: Plan, task: Task, names: Sequence[str]) -> FilterResult | None:
        """None if the plan has ended."""
        context = self._context
        if plan.holds[task.uid].task.node not in names:
            if task.pod.waiting and list(names) == [task.pod.waiting.nominated]:
                return FilterResult([], {names[0]: _ELSEWHERE.message}, {})  # it offers the others next
            if not self._find_another_node(plan, task, names):
                return refuse_all(names, _ELSEWHERE) if context.plans.get(plan.key) else None
        context.plans.expect(plan, task, context.now, offered=True)
        free = self._judge(task, names).passed if task.shape.rules.has_preferences else []
        passed = list(dict.fromkeys([plan.holds[task.uid].task.node, *free]))
        refused = {} if context.settings.shortlist else dict.fromkeys(names, _ELSEWHERE.message)
        for name in passed:
            refused.pop(name, None)
        return FilterResult(passed, {}, refused)

    def _find_another_node(self, plan: Plan, task: Task, names: Sequence[str]) -> bool:
        """The scheduler knows something about the held node that we do not, or its cache lags behind ours."""
        context, offered, held = self._context, set(names), plan.holds[task.uid].task.node
        if plan.workload.is_gang and (
            swap(context, plan, task, offered) or move(context, plan, [task.uid], offered)
        ):
            return True
        is_dear = plan.workload.is_gang or plan.cost_pods
        if is_dear and task.uid not in plan.missed:
            plan.missed.add(task.uid)
            self._wakes.wake_later(task.uid)
            return False
        fitting = context.placer.verdicts.of(task.shape).passing if unjudged(task, self._ledger) else set()
        until = context.now + context.settings.turn_timeout
        context.feedback.avoid(task, {held, *fitting} - offered, until + context.settings.backoff * is_dear)
        context.end(
            plan, Ending(f"kube-scheduler does not offer {held} to {task.pod.key}", plan.workload.is_gang)
        )
        return False

    def _expect(self, task: Task, node: str, placed: Task | None = None) -> None:
        context, draft = self._context, self._context.draft()
        job = self._ledger.jobs.of(task)
        context.placer.scores.learn()  # its cards are chosen here
        if context.plans.of(job, task.uid) or not (placed := placed or draft.fit(task, node)):
            return
        draft.place(placed)
        if plan := context.plans.commit(draft, single(job, task), Phase.READY, context.now, tentative=True):
            context.plans.expect(plan, task, context.now, offered=True)
