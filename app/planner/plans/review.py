"""The one place where a plan is judged again, after whatever has changed under it."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import islice
from math import inf

from app.ledger.holds import Hold, HoldKind
from app.ledger.records import Task
from app.placement.constraints import constraints_of
from app.placement.fit import barred, misfit
from app.placement.refusal import Reason
from app.planner.context import Context
from app.planner.plans.store import Ending, Phase, Plan
from app.planner.search.arrange import Among
from app.planner.search.draft import Draft
from app.planner.search.node_victims import cheapest_victims, price
from app.planner.search.pauses import finish
from app.planner.search.place import place
from app.planner.search.rules import Patience, Rule
from app.planner.search.victims import out_of_reach
from app.planner.search.workload import is_whole, workload_key
from app.quota.limits import over_quota
from app.quota.used import Granted

_NODES_AT_ONCE = 32
_MOST_SWAPS = 16

TIME_IS_UP = Ending("its time is up")


def review(context: Context, plan: Plan, changed_pods: Collection[str] = ()) -> Ending | None:
    """Why the plan must end, if it must. One that can be mended is, or is stalled for the next round.

    It looks at only so many of `plan.unchecked`, and is called again for the rest.
    """
    job, key = plan.workload.job, plan.key
    if refusal := context.admission.forbidden(job):
        return Ending(refusal.text)
    waiting = (
        job.pending.get(key)
        if isinstance(key, str)
        else next(filter(job.gathers, job.pending.values()), None)
    )
    if waiting is None or workload_key(job, waiting) != key:
        return Ending("it no longer waits")
    if plan.workload.is_gang and (len(job.pending) < job.missing or _has_too_many(plan)):
        return Ending("its members have changed")
    changed = [job.pending[uid] for uid in changed_pods if uid in job.pending]
    blocked = [task.uid for task in changed if context.feedback.is_blocked(task)]
    for task in changed:  # kube-scheduler may have refused it for a pod that is on another node
        recheck(context, plan, task)
    nodes = list(islice(plan.unchecked, _NODES_AT_ONCE))
    for node in nodes:
        del plan.unchecked[node]
    if plan.phase is Phase.READY:
        return _review_ready(context, plan, nodes, blocked)
    if changed_pods and not context.workload_of(job, waiting).root.is_complete:
        return Ending("its members have changed")
    if (
        changed_pods
        and plan.phase.collects
        and not any(t.uid in job.pending for t in plan.workload.root.pods)
    ):
        return Ending("all its members have been replaced")
    if blocked and not plan.workload.is_gang:
        return Ending("kube-scheduler refuses it for something other than room")
    if ending := _why_stalled(context, plan, nodes, blocked):
        context.plans.stall(plan, ending)
    return None


def recheck(context: Context, plan: Plan, task: Task) -> None:
    """At the next review, if its place depends on other nodes too."""
    if task.uid in plan.holds and constraints_of(task, context.ledger):
        plan.unchecked[plan.holds[task.uid].task.node] = None


def _has_too_many(plan: Plan) -> bool:
    job = plan.workload.job
    return (
        not all(job.gathers(hold.task) for hold in plan.holds.values())
        if job.policies
        else len(plan.holds) > job.missing
    )


def _has_too_few(plan: Plan) -> bool:
    job = plan.workload.job
    if plan.workload.is_gang and job.policies:
        return not is_whole(job, plan.placements.values())
    return len(plan.holds) < max(job.missing, 1)


def move(context: Context, plan: Plan, uids: Iterable[str], among: Among = None) -> bool:
    """Places these pods of a ready plan anew, and any that it lacks, with the others fixed."""
    job = plan.workload.job
    draft = context.draft()
    for uid in uids:
        draft.remove(plan.holds[uid].task)
    workload = context.gang_of(job) if plan.workload.is_gang else plan.workload
    if not isinstance(moved := finish(place(context, draft, workload, among=among)), Draft):
        return False
    if _shuts_out_a_fellow(context, plan, moved):
        return False
    return bool(context.plans.commit(moved, workload, Phase.READY, context.now, tentative=plan.tentative))


def _shuts_out_a_fellow(context: Context, plan: Plan, moved: Draft) -> bool:
    """A member that stays may have a spread which the one that moves does not share."""

    def is_refused(draft: Draft, task: Task) -> bool:
        return bool((near := draft.neighbours(task)) and near.refusal(task.node))

    staying = (hold.task for uid, hold in plan.holds.items() if uid not in moved.removed)
    shared = {(), *(task.pod.rules.spread for task in moved.placed.values())}
    others = (task for task in staying if task.pod.rules.spread not in shared)
    return any(is_refused(moved, task) and not is_refused(context.draft(), task) for task in others)


def swap(context: Context, plan: Plan, task: Task, offered: Container[str]) -> bool:
    """Trades places with a member that has not come yet. A spread allows each node only in its turn."""
    pending, held = plan.workload.job.pending, plan.holds[task.uid].task
    others = (hold.task for uid, hold in plan.holds.items() if uid not in plan.offered and uid in pending)
    others = (other for other in others if other.node in offered and other.shape == task.shape)
    for other in islice(others, _MOST_SWAPS) if task.pod.rules.spread else ():
        draft = context.draft()
        draft.remove(held)
        draft.remove(other)
        for member, place_of in ((task, other), (pending[other.uid], held)):
            if member.shape.dra is None:
                draft.place(member.on(place_of.node, place_of.allocation))
            elif placed := draft.fit_room(member, place_of.node):  # an allocation names its ResourceClaim
                draft.place(placed)
        is_sound = len(draft.placed) == 2 and not draft.breaking_rules(draft.placed.values())
        if is_sound and context.plans.commit(draft, plan.workload, Phase.READY, context.now):
            return True
    return False


def _review_ready(
    context: Context, plan: Plan, nodes: Sequence[str], blocked: Sequence[str]
) -> Ending | None:
    job = plan.workload.job
    if context.now >= plan.deadline:
        reason = (
            "its members were not all bound in time" if plan.workload.is_gang else "it was not bound in time"
        )
        return Ending(reason, backs_off=not plan.tentative)
    lost = [uid for uid in blocked if uid in plan.holds]
    lost += [hold.task.uid for hold in _holds_on(context, plan, nodes) if not _still_fits(context, hold)]
    is_broken = lost or _has_too_few(plan)
    if is_broken and not (plan.workload.is_gang and move(context, plan, dict.fromkeys(lost))):
        return Ending("a member has lost its place")
    granted = Granted(context.usage, job.queue, plan.demand)
    refusal = over_quota(granted, context.queue(job), plan.demand) or context.admission.refusal_at_bind(job)
    return Ending(refusal.text) if refusal else None


def _still_fits(context: Context, hold: Hold) -> bool:
    """Holds that wait were laid on top of this one."""
    state = context.ledger.nodes[hold.task.node]
    weaker = {uid for uid, other in context.ledger.holds_in_room(state).items() if other.kind.waits}
    shape = hold.task.shape
    if barred(shape, state) or misfit(shape, state.room_without({hold.task.uid, *weaker})):
        return False
    if not constraints_of(hold.task, context.ledger):
        return True
    # Its neighbours may allow it with the waiting plans' pods, or without them.
    drafts = (context.draft(*lifted) for lifted in ((), context.plans.waiting))
    return any(not ((near := draft.neighbours(hold.task)) and near.refusal(state.name)) for draft in drafts)


def _why_stalled(context: Context, plan: Plan, nodes: Sequence[str], blocked: Sequence[str]) -> Ending | None:
    ledger, ending = context.ledger, None
    for node in nodes:
        if not count_wait(context, plan, node):
            ending = Ending("its room will not come free")
    if plan.phase is Phase.EVICTING:
        if stuck := [ledger.tasks[uid] for uid in ledger.stuck if uid in plan.victims]:
            if not (plan.stalled and plan.stalled.backs_off):
                context.backoffs.victims_got_stuck(plan.key, stuck)
            for uid in plan.holds:  # its victims were not at fault, nor its choice of them
                context.backoffs.may_not_evict.cancel(uid)
            return Ending(f"its victim {stuck[0].pod.key} did not finish terminating", True)
        if not any(uid in ledger.leaving for uid in plan.victims) and not _awaits_devices(context, plan):
            ending = Ending("its victims have gone, but it cannot start")
    elif refusal := out_of_reach(context, plan.workload, plan.demand):
        ending = Ending(refusal.text)
    if blocked or (plan.phase is not Phase.QUOTA and _has_too_few(plan)):
        ending = Ending("a member has lost its place")
    return ending or (TIME_IS_UP if context.now >= plan.deadline else None)


def _awaits_devices(context: Context, plan: Plan) -> bool:
    """A ResourceClaim outlasts its pod, and then becomes the victim. A new search might move the plan."""
    ledger = context.ledger
    leaving = (ledger.tasks[uid] for uid in ledger.leaving)
    if freeing := {task.uid: None for task in leaving if task.devices and task.node in plan.waits}:
        plan.victims = freeing
    return bool(freeing)


class _Leaving(Rule):
    """The rule of a plan that waits for its victims, and for nobody else."""

    def __init__(self, context: Context) -> None:
        self._ledger = context.ledger

    def nodes(self) -> Iterator[str]:
        return iter(())

    def may_take(self, task: Task) -> bool:
        return task.uid in self._ledger.leaving

    def rank(self, task: Task) -> float:
        return 0

    def in_full(self, draft: Draft, victims: Sequence[Task]) -> list[Task] | None:
        return list(victims)


def wait_on(
    context: Context, plan: Plan, task: Task, node: str, *, beside_all: bool = False
) -> tuple[Draft, list[Task]] | None:
    """Who must leave the node before this pod of the plan fits, and a draft that has room once they have.

    On a node that it holds already, plans that came later do not count.
    """
    state, draft = context.ledger.nodes.get(node), context.draft()
    # A node's rest is short, and must not cost a plan what it has collected there.
    if state is None or ((bar := barred(task.shape, state)) and bar.reason is not Reason.RESTING):
        return None
    for uid, hold in context.ledger.holds_in_room(state).items():
        other = context.plans.get(hold.plan)
        behind = hold.kind.waits and other and _place_in_line(other) > _place_in_line(plan)
        if uid == task.uid or (behind and not beside_all):
            draft.remove(hold.task)
    rule: Rule = _Leaving(context) if plan.phase is Phase.EVICTING else Patience(context, plan.workload)
    victims = cheapest_victims(draft, task, node, rule)
    return None if victims is None else (draft, victims)


def weigh(context: Context, plan: Plan, awaited: Collection[Task]) -> tuple[float, int]:
    cost = price(awaited, Patience(context, plan.workload))
    return cost.highest_priority, int(cost.pods)


def _place_in_line(plan: Plan) -> tuple[bool, int]:
    return plan.phase.collects, plan.serial


def count_wait(context: Context, plan: Plan, node: str) -> bool:
    """Notes what the plan waits for on that node. False if waiting will not help."""
    before, worst = plan.waits.pop(node, None), None
    for task in {(h.task.shape, *h.task.seats): h.task for h in _holds_on(context, plan, [node])}.values():
        if (found := wait_on(context, plan, task, node)) is None:
            plan.waits[node] = (inf, 0)
            return False
        if found[1]:
            plan.waits_nearby |= any(other.node != node for other in found[1])
            worst = max(worst or (-inf, 0), weigh(context, plan, found[1]))
    if worst:
        plan.waits[node] = worst
    if before and (worst is None or worst[1] < before[1]):
        plan.progressed.add(node)
    return True


def _holds_on(context: Context, plan: Plan, nodes: Iterable[str]) -> list[Hold]:
    states = filter(None, map(context.ledger.nodes.get, nodes))
    holds = (hold for state in states for hold in state.holds.values())
    return [hold for hold in holds if hold.plan == plan.key and hold.kind is not HoldKind.TENTATIVE]
