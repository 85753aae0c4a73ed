"""The preempt verb. kube-scheduler goes by node totals, and knows nothing of cards, queues or gangs."""

from collections.abc import Collection, Mapping

from app.ledger.records import Task
from app.placement.constraints import unjudged
from app.placement.refusal import names_unjudged_rule
from app.planner.context import Context
from app.planner.eviction import by_eviction, starting_point, would_lose_the_room
from app.planner.extender.group_cycle import domains_tried
from app.planner.plans.plan import End, Ending, Phase
from app.planner.plans.retries import NO_NEW_PLAN
from app.planner.policy.preemption import Preemption
from app.planner.refusals import live, overruns, refusal_everywhere
from app.planner.search.draft import Draft
from app.planner.search.node_victims import cheapest_victims
from app.planner.search.pauses import Search
from app.planner.search.sparing import give_back
from app.planner.search.victims import make_room
from app.planner.search.workload import Workload, single


def answer(
    context: Context, task: Task, proposed: Mapping[str, Collection[str]], *, dry_run: bool
) -> Search[dict[str, list[str]]]:
    """The victims by node. For a pod that really waits it is one node, whose room is then held.

    The scheduler tries again as soon as one victim has gone, and would otherwise empty a second node.
    """
    job, known = context.ledger.jobs.of(task), None if dry_run else live(context, task)
    workload = single(job, known or task)
    if known:
        context.feedback.proposed(known, proposed)
    if refusal_everywhere(context, task) or job.gathers(task):
        return {}  # for a gang, the planner evicts for all members at once
    if domains_tried(task, context.ledger):
        return {}  # the scheduler may have looked at only one, and the planner compares them all
    if known and not overruns(context, known):
        _avoid_free_room(context, known)
    if known and context.plans.get(known.uid):
        return {}
    start = starting_point(context, workload)
    if known and context.ledger.leaving:
        waiting = yield from make_room(context, start, workload, Preemption(context, workload, evicts=False))
        if isinstance(waiting, Draft) and not waiting.victims and _hold(context, waiting, workload):
            return {}
    rule = _rule(context, workload)
    options: dict[str, Draft] = {}
    for node, uids in proposed.items():
        if not (uids or context.settings.evictions):
            continue  # all of its victims would be our own
        if draft := (yield from _amend(context, start, workload, rule, node, uids)):
            options[node] = draft
        yield
    if known and options:
        node = min(options, key=lambda node: (rule.price(options[node].victims.values()), node))
        if (yield from _would_do_better(context, workload, options[node])):
            return {}  # the next round evicts for it
        if (yield from would_lose_the_room(context, workload, options[node])):
            return {}
        victims = _listed(options[node], node, proposed[node], rule)
        return {node: victims} if _hold(context, options[node], workload) and victims else {}
    listed = {node: _listed(draft, node, proposed[node], rule) for node, draft in options.items()}
    return {node: victims for node, victims in listed.items() if victims}  # no victims would be an error


def _rule(context: Context, workload: Workload) -> Preemption:
    return Preemption(context, workload, evicts=workload.root.pods[0].pod.member.preempts, by_scheduler=True)


def _would_do_better(context: Context, workload: Workload, theirs: Draft) -> Search[bool]:
    """The scheduler knows nothing of harm, of what other queues have borrowed, or of maxGracePeriod."""
    ledger, job, (task,) = context.ledger, workload.job, workload.root.pods
    has_failed = context.retries.last(NO_NEW_PLAN, workload.key, job.key)
    if has_failed or not ledger.jobs.is_ours(task) or unjudged(task, ledger):
        return False
    rule = Preemption.of(context, workload)
    ours = yield from by_eviction(context, workload, rule)
    if not isinstance(ours, Draft):
        return False
    is_cheaper = rule.price(ours.victims.values())[:2] < rule.price(theirs.victims.values())[:2]
    return is_cheaper or any(ledger.grace_of(victim) < victim.pod.grace for victim in theirs.to_evict())


def _avoid_free_room(context: Context, task: Task) -> None:
    """The scheduler has just refused the pod everywhere. Where we see room, a rule of its own must be why."""
    plan, condition = context.plans.get(task.uid), task.pod.waiting and task.pod.waiting.refusal
    has_such_a_rule = (
        unjudged(task, context.ledger) or names_unjudged_rule(condition) or context.ledger.doubted_nodes
    )
    if plan and not (plan.phase is Phase.READY and has_such_a_rule):
        return  # or its cache lags, and the pod's turn will come
    held = [placed.node for placed in plan.placements.values()] if plan else []
    if held or context.placer.fits_now(task.shape):
        near, roomy = context.placer.neighbours(task), context.placer.verdicts.of(task.shape).passing
        allowed = (node for node in roomy if not (near and near.refusal(node)))
        refused = [*held, *(node for node in allowed if not context.would_strand(task, node))]
        if refused:
            context.feedback.avoid(task, refused, context.now + context.settings.stuck_after)
    if plan:
        context.plans.end(plan, Ending(End.NO_ROOM, "kube-scheduler refuses the node that was held for it"))


def _amend(
    context: Context, start: Draft, workload: Workload, rule: Preemption, node: str, proposed: Collection[str]
) -> Search[Draft | None]:
    """Its victims on one node, with more if the cards need it. None drops the node."""
    ledger, (task,) = context.ledger, workload.root.pods
    state = ledger.nodes.get(node)
    # To the scheduler, a pod whose bind is open is on its node already.
    if (
        state is None
        or state.offer is None
        or context.would_strand(task, node)
        or any(uid in ledger.pending or uid in ledger.stuck for uid in proposed)
    ):
        return None
    draft = start.fork()
    for uid, claim in state.claims.items():
        if uid in ledger.leaving and rule.counts_as_gone(claim):
            draft.remove(claim)
    theirs = [
        state.claims[uid]
        for uid in dict.fromkeys(proposed)
        if uid in state.claims and uid not in ledger.leaving
    ]
    if not all(map(rule.may_take, theirs)) or len(rule.in_full(draft, theirs) or ()) != len(theirs):
        return None
    for victim in theirs:
        draft.take(victim)
    more = cheapest_victims(draft, task, node, rule)
    if more is None or any(victim.node != node for victim in more):
        return None
    for victim in more:
        draft.take(victim)
    if (placed := draft.fit(task, node)) is None:
        return None
    draft.place(placed)
    # Unless we count otherwise than the scheduler, its victims may be for a rule that we cannot judge.
    counts_otherwise = more or any(uid in ledger.leaving for uid in state.claims)
    if counts_otherwise and not unjudged(task, ledger):
        draft = yield from give_back(context, draft, workload, rule, among={node})
    return draft


def _listed(draft: Draft, node: str, proposed: Collection[str], rule: Preemption) -> list[str]:
    """By falling priority, since the scheduler ranks a node by its first victim."""
    claims = state.claims if (state := draft.ledger.nodes.get(node)) else {}
    leaving = [
        claims[uid] for uid in dict.fromkeys(proposed) if uid in claims and uid in draft.ledger.leaving
    ]
    return [task.uid for task in sorted([*draft.to_evict(), *leaving], key=lambda task: -task.pod.priority)]


def _hold(context: Context, draft: Draft, workload: Workload) -> bool:
    (task,) = workload.root.pods
    victims = [victim.uid for victim in draft.to_evict()]
    if not context.ledger.jobs.is_ours(task):
        return True
    if not (draft.refresh() and _rule(context, workload).permits(draft)):
        return False
    if (plan := context.plans.propose(draft, workload, Phase.EVICTING)) is None:
        return False
    context.feedback.preempting(task)
    if victims:
        context.plans.leave_to_scheduler(plan, victims)
    return True
