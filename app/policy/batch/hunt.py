"""The search, across nodes, for the cheapest victims that let a pod or a whole gang start."""

from collections.abc import Iterator, Sequence

from app.ledger.ledger import Ledger
from app.ledger.node_state import NodeState
from app.ledger.records import Shape, Task
from app.ledger.usage import Usage
from app.placement.fit import barred
from app.placement.placer import Placer
from app.placement.refusal import Reason
from app.policy.batch.attempts import Attempts
from app.policy.batch.limits import Limits
from app.policy.batch.protection import Protection
from app.policy.batch.victims import Price, cheapest_victims, price

_ENOUGH_OPTIONS = 100  # as in kube-scheduler; nodes with the lowest priorities are tried first


class Hunt:
    def __init__(
        self, ledger: Ledger, usage: Usage, placer: Placer, attempts: Attempts, terms: Protection
    ) -> None:
        self._ledger, self._usage, self._placer, self._attempts = ledger, usage, placer, attempts
        self.terms = terms
        self.nodes_tried = 0
        self._options: dict[Shape, dict[str, tuple[Price, list[Task]] | None]] = {}
        self._grounds = list(dict.fromkeys(self._nodes_with_prey()))

    @property
    def is_futile(self) -> bool:
        return not self._grounds

    def seat(self, task: Task) -> Task | None:
        """A place that will be free once the victims, which are added to `terms.taken`, have gone."""
        options, terms = self._options.setdefault(task.shape, {}), self.terms
        while found := self._cheapest(task, options):
            name, victims = found
            # Earlier members' victims may have used up a budget, or a gang's elastic members.
            if (full := terms.in_full(victims)) is None or len(full) != len(victims):
                options[name] = self._option(task, self._ledger.nodes[name])
                continue
            terms.taken |= {victim.uid: victim for victim in victims}
            for known in self._options.values():
                for node in {name, *(victim.node for victim in victims)}:
                    known.pop(node, None)
            state = self._ledger.nodes[name]
            return self._placer.place(task, state.room_without(self._gone(task, state)))
        return None

    def free_quota(self, limits: Limits, seated: Sequence[Task]) -> bool:
        """Takes further victims from the job's own queue, until its capability has room too."""
        terms, ledger = self.terms, self._ledger
        queue = ledger.catalog.queues[terms.job.queue]
        spare: list[Task] | None = None
        while refusal := limits.overdraft(queue, seated, terms.taken.values(), patient=True):
            if refusal.reason is Reason.TOO_FIRM:
                return False
            if spare is None:
                claims = (claim for name in self._grounds for claim in self._candidates(ledger.nodes[name]))
                spare = sorted(claims, key=lambda claim: price([claim], terms))
            anybody = refusal.reason is Reason.GUARANTEED
            useful = (
                terms.in_full([claim])
                for claim in spare
                if claim.uid not in terms.taken
                and (anybody or ledger.jobs.queue_of(claim) == queue.name)
                and refusal.resource in self._usage.charge(claim)
            )
            if not (victims := next(filter(None, useful), None)):
                return False
            terms.taken |= {victim.uid: victim for victim in victims}
        return True

    def _cheapest(
        self, task: Task, options: dict[str, tuple[Price, list[Task]] | None]
    ) -> tuple[str, list[Task]] | None:
        sheet, usable = self._placer.verdicts.of(task.shape), self._attempts.known_usable(task)
        avoided = self._attempts.avoided(task)
        found: list[tuple[Price, str, list[Task]]] = []
        for name in self._grounds:
            if name in sheet.hopeless or name in avoided or (usable is not None and name not in usable):
                continue
            if name not in options:
                options[name] = self._option(task, self._ledger.nodes[name])
            if option := options[name]:
                found.append((option[0], name, option[1]))
                if len(found) == _ENOUGH_OPTIONS:
                    break
        return min(found, key=lambda option: option[:2])[1:] if found else None

    def _option(self, task: Task, state: NodeState) -> tuple[Price, list[Task]] | None:
        self.nodes_tried += 1
        if barred(task.shape, state):
            return None
        victims = cheapest_victims(
            task.shape, state, self._candidates(state), self._gone(task, state), self.terms
        )
        return None if victims is None else (price(victims, self.terms), victims)

    def _candidates(self, state: NodeState) -> list[Task]:
        everyone = (*state.claims.values(), *(hold.task for hold in state.holds.values()))
        staying = (t for t in everyone if t.uid not in self.terms.taken and not self._ledger.is_leaving(t))
        return list(filter(self.terms.may_take, staying))

    def _gone(self, task: Task, state: NodeState) -> set[str]:
        leaving = (uid for uid, claim in state.claims.items() if self._ledger.is_leaving(claim))
        return {task.uid, *self.terms.taken, *leaving}

    def _nodes_with_prey(self) -> Iterator[str]:
        terms, job, ledger = self.terms, self.terms.job, self._ledger
        yield from (hold.task.node for hold in ledger.holds.values() if terms.may_take(hold.task))
        if not terms.evicts:
            return
        queues = [job.queue, *filter(terms.is_reclaimable, sorted(terms.debtors))]
        tiers = (
            (priority, tier.nodes)
            for queue in queues
            for priority, tier in self._usage.accounts[queue].tiers.items()
            if priority < job.priority + (queue != job.queue)
        )
        for _, nodes in sorted(tiers, key=lambda tier: tier[0]):
            yield from (name for name in nodes if ledger.nodes[name].offer)
        yield from (name for name in terms.lent_nodes if name in ledger.nodes and ledger.nodes[name].offer)
