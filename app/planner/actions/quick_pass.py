"""The pass that comes before filter's answer: it reviews plans, and gives out free room."""

from collections.abc import Iterator

from app.planner.actions.allocate import Allocate
from app.planner.actions.defragment import hand_over
from app.planner.actions.reserve import Reserve
from app.planner.actions.warm_up import WarmUp
from app.planner.context import Context
from app.planner.plans.review import recheck, review
from app.planner.search.pauses import Search


class QuickPass:
    def __init__(self, context: Context, allocate: Allocate, reserve: Reserve, warm_up: WarmUp) -> None:
        self._context, self._ledger = context, context.ledger
        self._reserve, self._warm_up = reserve, warm_up
        self._allocate = allocate
        self._running: Iterator[None] | None = None
        self._changes_at = self._freed_at = self._catalog_at = 0
        self._rules_at: object = None

    @property
    def is_due(self) -> bool:
        return bool(self._running or self._allocate.is_due or self._has_reviews)

    @property
    def _has_reviews(self) -> bool:
        ledger, plans = self._ledger, self._context.plans
        changed = (self._changes_at, self._catalog_at) != (ledger.changes.position, ledger.catalog.revision)
        return bool(plans.suspect) or (changed and bool(ledger.holds or plans.waiting))

    def run(self) -> Iterator[None]:
        """To the end of the pass that is under way, or else of a new one. Several callers may take turns."""
        if self._running is None and self.is_due:
            self._running = self._pass()
        running = self._running
        while running is not None and self._running is running:
            self._running = None  # should it fail
            if next(running, self) is not self:
                self._running = running
                yield

    def run_before_commit(self) -> Iterator[None]:
        """What has come free during a paused search goes by the fair order, and not to that search."""
        if self._running:
            yield from self.run()
        if self._freed_at != self._ledger.freed.position:  # on any node: its quota is free too
            yield from self.run()

    def _pass(self) -> Search[None]:
        ledger = self._ledger
        freed, self._freed_at = ledger.freed.since(self._freed_at), ledger.freed.position
        if self._warm_up.is_due:
            yield from self._warm_up.run()
        self._context.placeholders.follow(self._context.now)
        hand_over(self._context)
        yield from self._review()
        yield from self._reserve.follow(list(ledger.nodes if freed is None else freed))
        if self._allocate.is_due:
            yield from self._allocate.run()

    def _review(self) -> Search[None]:
        context, ledger, plans = self._context, self._ledger, self._context.plans
        changed, self._changes_at = ledger.changes.since(self._changes_at), ledger.changes.position
        suspect, plans.suspect = plans.suspect, {}
        for name in (ledger.nodes if changed is None else changed) if ledger.holds else ():
            for hold in state.holds.values() if (state := ledger.nodes.get(name)) else ():
                if (plan := plans.get(hold.plan)) and not plan.tentative:
                    plan.unchecked[name] = None
                    suspect.setdefault(plan.key, {})
        for job in ledger.jobs.dirty.values():
            if job.holds and job.is_gathering and (job.policies or not plans.get(job.key)):
                suspect |= {uid: {} for uid in job.holds}  # its pods may now have to go together
        everything = self._catalog_at != ledger.catalog.revision or changed is None
        self._catalog_at = ledger.catalog.revision
        lost_nodes = changed is None or any(not ((s := ledger.nodes.get(n)) and s.offer) for n in changed)
        for plan in plans if everything or lost_nodes else list(plans.waiting.values()):
            suspect.setdefault(plan.key, {})
        # These can put a hold against its rules, though nothing on its node has changed.
        rules = (ledger.levels.revision, ledger.catalog.namespaces_revision, ledger.catalog.tree)
        for plan in [plan for plan in plans if not plan.tentative] if rules != self._rules_at else ():
            for hold in plan.holds.values():
                recheck(context, plan, hold.task)
            suspect.setdefault(plan.key, {})
        self._rules_at = rules
        for key, pods in suspect.items():
            while plan := plans.get(key):
                if ending := review(context, plan, pods):
                    context.end(plan, ending)
                yield
                pods = {}
                if not plan.unchecked:
                    break
