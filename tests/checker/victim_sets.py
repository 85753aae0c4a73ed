"""Tries every set of victims that the promises certainly permit, or would but for a protection."""

from itertools import product

from tests.checker.amounts import in_pool, total
from tests.checker.borrowing import Standings, as_they_go, wanted_resources
from tests.checker.dra_charges import charged_beside
from tests.checker.gangs import is_broken_up, subgroup_is_short
from tests.checker.limits import limit_beyond_eviction, yet_to_take
from tests.checker.protections import own_protections, queue_protections, takes_below_guarantee
from tests.checker.state import UNREACHABLE
from tests.checker.time_limits import is_overdue, once_victims_left, surely_could_end
from tests.checker.whole_jobs import chooses_domain
from tests.checker.workloads import could_place


def is_plain(state):
    """Whether each of DRA's devices has one node and one user. Else the words do not say who borrows."""
    claims = [name for pod in state.pods.values() for name in pod.resource_claims]
    found = (device for devices in state.slices.values() for device in devices)
    return len(claims) == len(set(claims)) and all(
        d.node and d.may_be_given and not (d.memory or d.taints or d.groups) for d in found
    )


class VictimSets:
    """For `pods` to start together, beside the `plans` of others that they may not pass."""

    def __init__(self, state, pods, plans):
        self.state, self._pods, self._pod, self._plans = once_victims_left(state), pods, pods[0], plans
        self._standings = Standings(state, self._pod.queue, plans)
        self._wanted, self._placed = wanted_resources(pods), {}

    def that_would_do(self, *, from_own_queue, protected=False, is_worth=bool, gone=frozenset()):
        """Yields each set, and where the pods would then be. None has a job to spare.

        With `protected`, protections do not count. Whatever `is_worth` refuses, it must refuse with more
        victims too. The pods in `gone` leave anyway.
        """
        if limit_beyond_eviction(self.state, self._pods, self._plans):
            return
        for pool in sorted({node.pool for node in self.state.nodes.values()}):
            jobs = self._choices(pool, from_own_queue, protected)
            yield from self._search(pool, [], jobs, protected, is_worth, gone)

    def protections(self, victims):
        state, pod, words = self.state, self._pod, set()
        for job in dict.fromkeys(victim.job for victim in victims):
            words |= own_protections(state, [victim for victim in victims if victim.job == job], pod)
        for victim in (reclaimed := self._reclaimed(victims)):
            words |= queue_protections(state, victim, pod)
            if takes_below_guarantee(state, reclaimed, victim, pod):
                words.add("guarantee")
        if not self._holds_to_the_last(victims, self._standings.surely_beyond_deserved):
            words.add("deserved")
        return words

    def _search(self, pool, chosen, jobs, protected, is_worth, gone):
        if placed := self._place(pool, chosen, gone):
            without_one_job = ([v for v in chosen if v.job != job] for job in {v.job for v in chosen})
            if not any(self._place(pool, fewer, gone) for fewer in without_one_job):
                yield chosen, placed
            return
        for at, choices in enumerate(jobs):
            rest = {pod.name: pod for later in jobs[at:] for choice in later for pod in choice}
            if not self._fits(pool, gone | {pod.name for pod in chosen} | rest.keys()):
                return
            for victims in ([*chosen, *choice] for choice in choices):
                if is_worth(victims) and self._may_go(victims, protected):
                    yield from self._search(pool, victims, jobs[at + 1 :], protected, is_worth, gone)

    def _place(self, pool, victims, gone):
        placed = self._fits(pool, gone | {pod.name for pod in victims})
        placed = placed and charged_beside(self.state, placed)  # by the devices that it would really get
        queues = {victim.queue for victim in self._reclaimed(victims)}
        branches = {branch for queue in queues for branch in self.state.tree.apart(self._pod.queue, queue)}
        if not placed:
            return None
        # A group is within its entitlement only with all of its minResources.
        rest = placed[0]._replace(
            request=yet_to_take(self.state, self._pod) - total(placed), resource_claims=(), dra_cards=0
        )
        whole = [*placed, rest] if rest.request else placed
        if chooses_domain(self.state, self._pod) and any(victim.is_service for victim in victims):
            whole = whole * self._pod.at_once  # the service's room is for all of the Job
        return placed if self._standings.surely_within(whole, sorted(branches)) else None

    def _fits(self, pool, gone):
        if (key := (pool, frozenset(gone))) not in self._placed:
            self._placed[key] = could_place(self.state.without(gone), self._pods, self._plans, pool)
        return self._placed[key]

    def _may_go(self, victims, protected):
        is_borrowed = self._holds_to_the_last(victims, self._standings.surely_above)
        return is_borrowed and (protected or not self.protections(victims))

    def _holds_to_the_last(self, victims, test):
        """Of every branch that loses pods, whichever of its victims is taken to be the last."""
        reclaimed, tree = self._reclaimed(victims), self.state.tree
        return all(
            test(branch, reclaimed, last, self._wanted)
            for together in as_they_go(reclaimed)
            for last in ([together] if self._goes_whole(together) else [[pod] for pod in together])
            for branch in tree.apart(last[0].queue, self._pod.queue)
        )

    def _goes_whole(self, members):
        """Whether it is a gang, or a subgroup, that could lose none of these alone."""
        return not any(self._leaves_none_short([member]) for member in members)

    def _reclaimed(self, victims):
        return [victim for victim in victims if victim.queue != self._pod.queue and not victim.is_filler]

    def _choices(self, pool, from_own_queue, protected):
        """For each job, the lists of its pods that could go. Pods that are alike are not told apart."""
        jobs = {}
        for victim in in_pool(self.state, pool).pods.values():
            if victim.runs and self._is_candidate(victim, from_own_queue):
                looks = victim.node, victim.cards, victim.devices, str((victim.request, victim.labels))
                jobs.setdefault(victim.job, {}).setdefault(looks, []).append(victim)
        found = []
        for kinds in jobs.values():
            counts = product(*(range(len(alike) + 1) for alike in kinds.values()))
            lists = (
                [p for alike, n in zip(kinds.values(), ns, strict=True) for p in alike[:n]] for ns in counts
            )
            found.append(
                [v for v in lists if v and self._leaves_none_short(v) and self._may_go(v, protected)]
            )
        return list(filter(None, found))

    def _is_candidate(self, victim, from_own_queue):
        state = self.state
        fellows = [other for other in state.pods.values() if other.job == victim.job and other.takes_room]
        # Berth gives up on a job whose pods do not leave.
        if any(state.is_stuck(p) or p.node not in state.nodes or _is_lost(state, p) for p in fellows):
            return False
        return self._has_ground(victim, from_own_queue)

    def _has_ground(self, victim, from_own_queue):
        state, pod = self.state, self._pod
        if victim.is_filler:
            return victim.priority < pod.priority
        if victim.queue == pod.queue:
            return from_own_queue and (victim.priority < pod.priority or self._is_due(victim))
        return victim.queue in state.queues and (pod.job, victim.job) not in state.evicted_for

    def _is_due(self, victim):
        return is_overdue(self.state, victim) and surely_could_end(self.state, victim, self._pod)

    def _leaves_none_short(self, victims):
        after = self.state.without({victim.name for victim in victims})
        return not any(is_broken_up(after, victim) or subgroup_is_short(after, victim) for victim in victims)


class OverdueSets(VictimSets):
    """Of overdue pods alone, which nothing that their queue deserves protects."""

    def __init__(self, state, pods, plans, *, has_reserved):
        super().__init__(state, pods, plans)
        self._has_reserved = has_reserved

    def _has_ground(self, victim, from_own_queue):
        return (self._has_reserved or victim.queue == self._pod.queue) and self._is_due(victim)

    def _reclaimed(self, victims):
        return []


def _is_lost(state, pod):
    return UNREACHABLE in state.nodes[pod.node].taints
