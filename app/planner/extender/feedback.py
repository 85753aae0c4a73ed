"""What kube-scheduler has told us about each waiting pod, by its calls and by the pod's condition."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from app.ledger.job import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.records import STOCK_LIMITS, Shape, Task
from app.placement.constraints import is_blind, lacks_namespaces, meets_the_unknown, unjudged
from app.placement.refusal import (
    SIGNATURE,
    lacks_resources,
    names_features,
    names_rule_between_pods,
    names_unjudged_rule,
    names_volume_limit,
    waits_for_room,
)
from app.planner.extender.doubted_nodes import BeyondDoubt, Tainted, effects_passed
from app.planner.extender.group_cycle import domain_offered, was_refused_with_its_group
from app.planner.timers import Timers

_FOR_THE_UNKNOWN = 3600  # seconds; it is then likelier a rule than a cache that lags, and a rule lasts


class NodeSet:
    """One bit for each node. As names, a large cluster's would take most of a MiB for each pod."""

    __slots__ = ("_bits", "_numbers")

    def __init__(self, numbers: dict[str, int], names: Iterable[str]) -> None:
        present = np.zeros(len(numbers) + 1, bool)
        present[[numbers.get(name, -1) for name in names]] = True
        self._numbers, self._bits = numbers, np.packbits(present[:-1], bitorder="little").tobytes()

    def __contains__(self, name: object) -> bool:
        byte, bit = divmod(self._numbers.get(str(name), 8 * len(self._bits)), 8)
        return byte < len(self._bits) and bool(self._bits[byte] >> bit & 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeSet) and self._numbers is other._numbers and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(self._bits)


@dataclass(frozen=True, slots=True)
class _Either:
    first: Container[str]
    second: Container[str]

    def __contains__(self, name: object) -> bool:
        return name in self.first or name in self.second


@dataclass(frozen=True, slots=True)
class _ByPlugins:
    """The nodes on which DRA serves none of a pod's limits, so that Berth judges them in full."""

    ledger: Ledger = field(compare=False)
    shape: Shape

    def __contains__(self, name: object) -> bool:
        state = self.ledger.nodes.get(str(name))
        return bool(state and state.offer and self.shape.on(state.offer) is self.shape)


class Feedback:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.refused: set[JobKey] = set()  # waiting jobs of which some pod was refused
        self.to_ask: dict[str, None] = {}  # pods to wake, only to see which nodes they are offered
        self._asked: set[str] = set()
        self.avoiding: Timers[str] = Timers()
        self._avoided: dict[str, NodeSet] = {}
        # Only where there is something that we cannot judge: the nodes in its last filter and preempt calls.
        self._offers: dict[str, NodeSet] = {}
        self._proposals: dict[str, NodeSet] = {}
        self._outdated: set[str] = set()  # the pod has reached filter since its condition was written
        self._preempting: set[str] = set()
        self._has_met_a_rule: set[str] = set()  # which we do not judge; a later condition may not name it
        self.beyond_condition: dict[str, None] = {}  # pods whose calls have said more than their condition
        self._soft_effects: frozenset[str] = frozenset()  # unknown ones, which have not kept a pod off a node
        self._numbers: dict[str, int] = {}
        self._numbered_at = -1
        ledger.indexes.append(self)
        ledger.job_indexes.append(self)

    def task_changed(self, old: Task | None, new: Task | None) -> None:
        if new and new.pending and (waiting := new.pod.waiting):
            if waiting.refusal is not None or (waiting.nominated and not waiting.nominated_by_us):
                self.refused.add(job_key(new))
            if old and old.pod.waiting and old.pod.waiting.refusal != waiting.refusal:
                self._outdated.discard(new.uid)
            if _names_a_rare_rule(new):
                self._has_met_a_rule.add(new.uid)
            if old and old.shape.volumes != new.shape.volumes:
                self._forget_offers(new.uid)
            self._compare_with_condition(new)
        elif old and not old.node:
            self._avoided.pop(old.uid, None)
            self._forget_offers(old.uid)
            self._outdated.discard(old.uid)
            self._preempting.discard(old.uid)
            self._has_met_a_rule.discard(old.uid)
            self.beyond_condition.pop(old.uid, None)
            if self.refused and not ((job := self._ledger.jobs.by_key.get(job_key(old))) and job.pending):
                self.refused.discard(job_key(old))

    def offered(self, task: Task, names: Collection[str], *, is_sample: bool = False) -> None:
        if self.is_blocked(task):
            self._outdated.add(task.uid)
            self._compare_with_condition(task)
            self._ledger.jobs.touch(task)
        if (avoided := self._avoided.get(task.uid)) and any(name in avoided for name in names):
            self._avoided[task.uid] = self._node_set(n for n in self._numbers.keys() - names if n in avoided)
            self._ledger.jobs.touch(task)
        nominated_only = len(names) == 1 and task.pod.waiting and task.pod.waiting.nominated in names
        has_doubts = self.is_unjudged(task) or self._ledger.doubted_nodes
        if has_doubts and is_sample:
            self._add_sample(task, names)
        elif has_doubts and not (nominated_only and task.uid in self._offers):
            self._offers[task.uid] = self._node_set([*names, *self._offered_elsewhere(task, names)])
        self._learn_effects(task, names)

    def proposed(self, task: Task, victims_by_node: Mapping[str, Collection[str]]) -> None:
        """The scheduler has found that all its rules hold on these nodes, once those victims have gone.

        That vouches for a full node, unless a rule may hold only because of who those victims are.
        """
        ledger = self._ledger
        self._learn_effects(task, victims_by_node)
        if not (unjudged(task, ledger) or ledger.doubted_nodes or _needs_more_features(task)):
            return
        if is_blind(task, ledger):
            return

        def frees_a_volume(uids: Collection[str]) -> bool:
            victims = filter(None, map(ledger.tasks.get, uids))
            return any(ledger.volumes.may_wait_for(task, victim) for victim in victims)

        nodes = self._node_set(node for node, uids in victims_by_node.items() if not frees_a_volume(uids))
        if self._proposals.get(task.uid) != nodes:
            self._proposals[task.uid] = nodes
            ledger.jobs.touch(task)

    def preempting(self, task: Task) -> None:
        self._preempting.add(task.uid)
        self._compare_with_condition(task)
        self.refused.add(job_key(task))
        self._ledger.jobs.touch(task)

    def has_preempted(self, uid: str) -> bool:
        return uid in self._preempting

    def ask_for_offers(self, tasks: Iterable[Task]) -> None:
        for uid in (task.uid for task in tasks if task.uid not in self._asked):
            self._asked.add(uid)
            self.to_ask[uid] = None

    def lapsed(self, uid: str) -> None:
        """It did not come for its room, so its condition counts again."""
        self._outdated.discard(uid)

    def avoid(self, task: Task, nodes: Iterable[str], until: float) -> None:
        """The scheduler knows something about these nodes that we do not. Offering one ends that at once."""
        if meets_the_unknown(task, self._ledger):
            until += _FOR_THE_UNKNOWN
        known = self._avoided.get(task.uid)
        earlier = [name for name in self._numbers if name in known] if known else []
        self._avoided[task.uid] = self._node_set([*earlier, *nodes])
        self.avoiding.start(task.uid, until)

    def expire(self, now: float) -> bool:
        """Whether some pod may now be planned where it could not be before."""
        ended = self.avoiding.expire(now)
        for uid in ended:
            self._avoided.pop(uid, None)
        return bool(ended)

    def is_unschedulable(self, task: Task) -> bool:
        """It was refused for room, for other pods, or by us, and may not be tried again unless woken."""
        if (waiting := task.pod.waiting) is None:
            return False
        if task.pod.is_expected:
            return True
        preempting = task.uid in self._preempting or (waiting.nominated and not waiting.nominated_by_us)
        for_others = names_rule_between_pods(waiting.refusal) and not lacks_namespaces(task, self._ledger)
        with_its_group = was_refused_with_its_group(task, self._ledger)
        return waits_for_room(waiting.refusal) or bool(preempting) or for_others or with_its_group

    def lacks_affinity(self, task: Task) -> bool:
        """The scheduler has refused it for its pod affinity, and not asked us."""
        refusal = (task.pod.waiting and task.pod.waiting.refusal) or ""
        return bool(task.pod.rules.affinity) and "pod affinity" in refusal and SIGNATURE not in refusal

    def is_blocked(self, task: Task) -> bool:
        """The scheduler refuses it for something that room will not mend."""
        refusal = task.pod.waiting and task.pod.waiting.refusal
        return bool(refusal) and task.uid not in self._outdated and not self.is_unschedulable(task)

    def avoided(self, task: Task) -> Container[str]:
        """The nodes on which nothing is planned for it, since the scheduler seems to refuse them."""
        avoided, doubted = self._avoided.get(task.uid, ()), self._ledger.doubted_nodes
        return (
            _Either(avoided, Tainted(doubted, task.shape.rules, self._soft_effects)) if doubted else avoided
        )

    def is_unseen(self, task: Task) -> bool:
        """It has rules that we cannot judge, and was refused before we could see which nodes they leave."""
        if not self.is_unjudged(task) or task.uid in self._offers or _lacks_room(task):
            return False
        # Beside what we do not know, a search on all nodes would have explain name victims on a guess.
        return not meets_the_unknown(task, self._ledger)

    def usable(self, task: Task) -> Container[str] | None:
        """The nodes on which pods may be evicted for it: those that the scheduler has vouched for.

        None means all. That is so if we judge every rule ourselves, and for a pod that `is_unseen`, whose
        search ends in asking for offers and evicts nobody.
        """
        is_unjudged, doubted = self.is_unjudged(task), self._ledger.doubted_nodes
        if not (is_unjudged or doubted) or self.is_unseen(task):
            return None
        vouched = _Either(self._offers.get(task.uid, ()), self._proposals.get(task.uid, ()))
        if is_unjudged and not (doubted or self.is_unjudged(task, but=STOCK_LIMITS)):
            return _Either(vouched, _ByPlugins(self._ledger, task.shape))
        return vouched if is_unjudged else BeyondDoubt(doubted, task.shape.rules, vouched)

    def likely(self, task: Task) -> Container[str] | None:
        """The nodes worth reserving for it. A wrong guess costs no pod, and never guessing would starve it.

        The scheduler checks no volume on a full node. So full nodes count too, unless it has found a conflict
        on some other node, which may well hold for them as well.
        """
        refusal = _refusal(task)
        has_conflict = names_unjudged_rule(refusal) or (
            names_rule_between_pods(refusal) and is_blind(task, self._ledger)
        )
        is_open = not self.is_unjudged(task) or (_lacks_room(task) and not has_conflict)
        return None if is_open else self.usable(task)

    def is_unjudged(self, task: Task, but: str = "") -> bool:
        """A node's limit on attached volumes is rarely reached, so it counts once the scheduler names it."""
        if unjudged(task, self._ledger) not in ((), (but,)):
            return True
        return task.uid in self._has_met_a_rule or _names_a_rare_rule(task)

    def needs_its_words(self, task: Task) -> bool:
        """Whether the scheduler's first refusal is yet to come, and could name such a rule."""
        return _refusal(task) is None and bool(task.pod.volume_claims or task.shape.rules.may_need_a_feature)

    def _learn_effects(self, task: Task, passed: Iterable[str]) -> None:
        doubted = self._ledger.doubted_nodes
        if doubted and (new := effects_passed(doubted, task.shape.rules, passed) - self._soft_effects):
            self._soft_effects |= new
            self._ledger.openings += 1
            self._ledger.jobs.touch(task)

    def _add_sample(self, task: Task, names: Collection[str]) -> None:
        """Samples add up. A pod that waits is asked about again for as long as they show new nodes."""
        earlier = self._offers.get(task.uid, ())
        self._offers[task.uid] = self._node_set([*names, *filter(earlier.__contains__, self._numbers)])
        if self._offers[task.uid] != earlier:
            self._ledger.jobs.touch(task)
            if task.uid not in self._ledger.holds:
                self.to_ask[task.uid] = None

    def _offered_elsewhere(self, task: Task, names: Collection[str]) -> list[str]:
        """An offer of one domain leaves those of the others standing."""
        earlier, domain = self._offers.get(task.uid), domain_offered(task, names, self._ledger)
        if earlier is None or domain is None:
            return []
        return [name for name in self._numbers if name in earlier and name not in domain]

    def _compare_with_condition(self, task: Task) -> None:
        if task.uid in self._outdated or (
            task.uid in self._preempting and not waits_for_room(_refusal(task))
        ):
            self.beyond_condition[task.uid] = None
        else:
            self.beyond_condition.pop(task.uid, None)

    def _forget_offers(self, uid: str) -> None:
        self._offers.pop(uid, None)
        self._proposals.pop(uid, None)
        self._asked.discard(uid)

    def _node_set(self, names: Iterable[str]) -> NodeSet:
        ledger = self._ledger
        if self._numbered_at != ledger.offers.position:
            self._numbered_at = ledger.offers.position
            if len(self._numbers) > 2 * len(ledger.nodes) + 64:  # older sets keep the old numbers
                self._numbers = {}
            for name in ledger.nodes:
                self._numbers.setdefault(name, len(self._numbers))
        return NodeSet(self._numbers, names)


def _refusal(task: Task) -> str | None:
    return task.pod.waiting.refusal if task.pod.waiting else None


def _names_a_rare_rule(task: Task) -> bool:
    return names_volume_limit(_refusal(task)) or _needs_more_features(task)


def _needs_more_features(task: Task) -> bool:
    """A later release may ask kubelets to declare a feature for a field that we know."""
    return names_features(_refusal(task)) and not task.shape.rules.features


def _lacks_room(task: Task) -> bool:
    return lacks_resources(_refusal(task))
