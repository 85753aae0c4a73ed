"""Filter and prioritize: a pod with a plan is steered to its node, and others are judged beside it."""

from collections.abc import Sequence
from itertools import chain, islice

from app.ledger.records import Task
from app.placement.constraints import unjudged
from app.placement.refusal import Reason, Refusal
from app.placement.verdicts import FilterResult, refuse_all
from app.planner.actions.keep_domain import keep_domain
from app.planner.context import Context
from app.planner.extender.group_cycle import domain_offered, tries_another_domain
from app.planner.extender.guesses import end_guesses_that_skew
from app.planner.extender.samples import Samples
from app.planner.extender.wakes import Wakes
from app.planner.plans.mending import move_members, swap_members
from app.planner.plans.plan import End, Ending, Phase, Plan
from app.planner.plans.review import recheck, review
from app.planner.policy.filling import whole_job
from app.planner.refusals import live, overruns, past_plans, refusal_everywhere
from app.planner.search.draft import Draft
from app.planner.search.pauses import finish
from app.planner.search.place import place
from app.planner.search.workload import single

# The winner must lead by more than the scheduler's own resource scores can make up.
_SCORES = (10, 2, 1)
_ELSEWHERE = Refusal(Reason.PLANNED_ELSEWHERE)


class Filtering:
    def __init__(self, context: Context, wakes: Wakes, samples: Samples) -> None:
        self._context, self._ledger, self._wakes, self._samples = context, context.ledger, wakes, samples

    def filter(self, task: Task, names: Sequence[str]) -> FilterResult:
        context, known = self._context, live(self._context, task)
        if self._ledger.is_binding(task):  # its bind has outlasted the scheduler's call, and goes on
            node = self._ledger.tasks[task.uid].node
            return FilterResult([node], {}, {}) if node in names else refuse_all(names, _ELSEWHERE)
        plan = self._ready_plan(known) if known else None
        if not (refusal := refusal_everywhere(context, task)) and known and plan:
            if steered := self._steer(plan, known, names):
                return steered
            refusal = refusal_everywhere(context, task)
        if refusal:
            if task.shape.flaw and task.uid in self._ledger.pending:
                self._wakes.told(task)
            return refuse_all(names, refusal)
        result, placed = self._judge_past_plans(task, names, context.settings.shortlist)
        if known and len(result.passed) == 1:  # prioritize will not be called
            self._expect(known, result.passed[0], placed)
        return result

    def filter_sample(self, task: Task, names: Sequence[str]) -> FilterResult | None:
        """The same for an offer that says nothing against the nodes that it lacks. None is a miss."""
        result = self._answer_sample(task, names)
        if result is None or result.passed or self._context.feedback.needs_its_words(task):
            return result
        return self._refuse_on_all_nodes(task)

    def _refuse_on_all_nodes(self, task: Task) -> FilterResult:
        """The scheduler tries a pod again whenever its message changes, and that counts nodes by reason.

        Each sample would give other counts, without end. Our verdicts replace its own, and do not vary.
        """
        names = [name for name, state in self._ledger.nodes.items() if state.offer]
        if refusal := refusal_everywhere(self._context, task):
            return refuse_all(names, refusal)
        fitting, failed, hopeless = self._judge(task, names)
        rest = _ELSEWHERE if task.uid in self._ledger.holds else Refusal(Reason.PASSED_OVER)
        return FilterResult([], failed, hopeless | refuse_all(fitting, rest).hopeless)

    def _answer_sample(self, task: Task, names: Sequence[str]) -> FilterResult | None:
        context, known = self._context, live(self._context, task)
        if self._ledger.is_binding(task) and self._ledger.tasks[task.uid].node not in names:
            return None
        plan = self._ready_plan(known) if known else None
        if not known or refusal_everywhere(context, task):
            return self.filter(task, names)
        if plan is None:
            return self._choose_from_sample(known, names)
        held = plan.holds[task.uid].task.node
        if held in names or tries_another_domain(known, names, self._ledger):
            return self.filter(task, names)
        if known.shape.rules.has_preferences and not plan.has_evicted:
            # A nomination would keep the scheduler from scoring the soft rules that only it knows.
            passed = self._judge(known, names).passed
            if liked := self._samples.liked_as_well(known, held, passed):
                context.plans.expect(plan, known, offered=True)
                return FilterResult(liked, {}, {})
        if self._samples.send_back(plan, known):
            return None
        return self.filter(task, names)

    def _choose_from_sample(self, task: Task, names: Sequence[str]) -> FilterResult | None:
        context = self._context
        result, placed = self._judge_past_plans(task, names, context.settings.shortlist or 1)
        if better := self._samples.better_place(task, names, result.passed):
            if (plan := self._hold(task, better.node, better)) and self._samples.send_back(plan, task):
                return None
            if plan:  # the scheduler has refused that node, so the planner is to look for another
                context.feedback.avoid(task, [better.node], context.now + context.settings.turn_timeout)
                context.plans.end(plan, Ending(End.NO_ROOM))
        if len(result.passed) == 1:
            self._expect(task, result.passed[0], placed)
        return result

    def prioritize(self, task: Task, names: Sequence[str], *, holds: bool) -> list[tuple[str, int]]:
        context, hold = self._context, self._ledger.holds.get(task.uid)
        if hold and hold.task.node in names:
            return [(hold.task.node, _SCORES[0])]
        ranked = context.placer.ranked(task, set(names))
        if best := self._in_its_domain(task, names):
            ranked = chain([best], filter(best.__ne__, ranked))
        scores = [(name, score) for score, name in zip(_SCORES, ranked, strict=False)]
        if (
            scores
            and holds
            and not hold
            and (known := live(context, task))
            and not refusal_everywhere(context, known)
        ):
            self._expect(known, scores[0][0])
        return scores

    def _in_its_domain(self, task: Task, names: Sequence[str]) -> str | None:
        """For a pod that starts by itself, but belongs with others."""
        context, job = self._context, self._ledger.jobs.of(task)
        if not (job.has_topology or task.pod.rules.affinity) or job.gathers(task):
            return None
        draft = finish(place(context, context.draft(task.uid), single(job, task), among=set(names)))
        return draft.placed[task.uid].node if isinstance(draft, Draft) and task.uid in draft.placed else None

    def _ready_plan(self, task: Task) -> Plan | None:
        """Reviewed once more, so that bind will accept what filter passes."""
        context, hold = self._context, self._ledger.holds.get(task.uid)
        if hold is None or (plan := context.plans.get(hold.plan)) is None or plan.phase is not Phase.READY:
            return None
        recheck(context, plan, task)
        review(context, plan)
        return plan if task.uid in plan.holds else None

    def _judge_past_plans(
        self, task: Task, names: Sequence[str], shortlist: int
    ) -> tuple[FilterResult, Task | None]:
        """If only room that a plan must lend or give up will do, also its place there."""
        result, placed = self._judge(task, names, shortlist), None
        if not result.passed and end_guesses_that_skew(self._context, task, names):
            result = self._judge(task, names, shortlist)
        if not result.passed and (placed := past_plans(self._context, task, set(names))):
            result.failed.pop(placed.node, None)
            result.hopeless.pop(placed.node, None)
            result.passed.append(placed.node)
        return result, placed

    def _judge(self, task: Task, names: Sequence[str], shortlist: int = 0) -> FilterResult:
        context, over = self._context, overruns(self._context, task)
        neighbours = context.placer.neighbours(task)
        is_choosy = task.shape.rules.has_preferences or task.pod.member.topology
        shortlist = 0 if is_choosy or over or neighbours else shortlist
        if shortlist and (best := list(islice(context.placer.ranked(task, set(names)), shortlist))):
            return FilterResult(best, {}, {})
        result = context.placer.verdicts.sort(task.shape, names)
        if not (over or neighbours):
            return result
        within, choice = FilterResult([], result.failed, result.hopeless), context.first_domain(task)
        for name in result.passed:
            refusal = (neighbours.refusal(name) if neighbours else None) or (over.on(name) if over else None)
            refusal = refusal or (choice.refusal(name) if choice else None)
            within.add(name, refusal, refusal.message if refusal else "")
        return within

    def _steer(self, plan: Plan, task: Task, names: Sequence[str]) -> FilterResult | None:
        """None if the plan has ended, or no longer has this pod."""
        context = self._context
        if plan.holds[task.uid].task.node not in names:
            if task.pod.waiting and list(names) == [task.pod.waiting.nominated]:
                return FilterResult([], {names[0]: _ELSEWHERE.message}, {})  # it offers the others next
            if tries_another_domain(task, names, self._ledger):
                if task.uid not in plan.binds.offered:  # this cycle may be past the pod's own domain
                    self._wakes.wake_later(task.uid)
                return refuse_all(names, _ELSEWHERE)
            if not self._find_another_node(plan, task, names):
                return refuse_all(names, _ELSEWHERE) if context.plans.get(plan.key) else None
            if task.uid not in plan.holds:  # the gang now starts with another of its members
                return None
        context.plans.expect(plan, task, offered=True)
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
            swap_members(context, plan, task, offered) or move_members(context, plan, [task.uid], offered)
        ):
            return True
        is_costly = plan.workload.is_gang or plan.has_evicted
        # With no other node for this pod, the next Job would begin in the room that its own Job lacks.
        is_needed = whole_job(context, task) and not any(context.placer.ranked(task, offered))
        if (is_costly or is_needed) and context.plans.miss(plan, task):
            self._wakes.wake_later(task.uid)
            return False
        fitting = context.placer.verdicts.of(task.shape).passing if unjudged(task, self._ledger) else set()
        if (domain := domain_offered(task, names, self._ledger)) is not None:
            fitting = {name for name in domain if name in fitting}
        until = context.now + context.settings.turn_timeout
        context.feedback.avoid(task, {held, *fitting} - offered, until + context.settings.backoff * is_costly)
        kind = End.LAPSED if plan.workload.is_gang else End.NO_ROOM
        context.plans.end(plan, Ending(kind, f"kube-scheduler does not offer {held} to {task.pod.key}"))
        return False

    def _expect(self, task: Task, node: str, placed: Task | None = None) -> None:
        if plan := self._hold(task, node, placed):
            self._context.plans.expect(plan, task, offered=True)

    def _hold(self, task: Task, node: str, placed: Task | None) -> Plan | None:
        context, draft = self._context, self._context.draft()
        job = self._ledger.jobs.of(task)
        context.placer.scores.learn()  # its cards are chosen here
        if context.plans.of(job, task.uid) or not (placed := placed or draft.fit(task, node)):
            return None
        draft.place(placed)
        if plan := context.plans.propose(draft, single(job, task), Phase.READY, tentative=True):
            finish(keep_domain(context, plan.workload))
        return plan
