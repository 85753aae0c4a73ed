"""Who is within its entitlement, and who borrows. Each answer is either certain or only possible."""

from fractions import Fraction

from tests.checker.amounts import charged, held_by, held_pods, plans_of, still_waiting, total
from tests.checker.counting import (
    compared_in,
    counted,
    devices,
    is_device,
    is_of_a_card,
    with_stranded,
    written_deserved,
)
from tests.checker.mig import with_cards
from tests.checker.shares import Shares
from tests.checker.tree import ROOT


class Standings:
    """Of all branches at one moment, while a pod of the queue `claimant` wants room."""

    def __init__(self, state, claimant, plans=()):
        self.state, self.tree, self._claimant = state, state.tree, claimant
        self._plans, self._shares = list(still_waiting(state, plans)), {}

    def shares(self, pool, resource):
        if (pool, resource) not in self._shares:
            busy = [self.tree.leaf(self._claimant)]
            self._shares[pool, resource] = Shares(self.state, pool, resource, busy)
        return self._shares[pool, resource]

    def surely_within(self, placed, branches):
        """Whether the claimant's pods, which are placed in one pool, keep these branches entitled."""
        state, pool = self.state, self.state.pool_of(placed[0])
        for branch in branches:
            others = [p for p in plans_of(state, branch, self._plans) if placed[0].name not in p.pods]
            pods = [*charged(state, branch), *held_pods(state, others)]
            taken = with_stranded(state, [*placed, *(p for p in pods if state.pool_of(p) in (pool, None))])
            taken += held_by(state, [plan._replace(places=()) for plan in others])
            names = counted(self.state, branch, pool, placed)[1]
            if any(taken[name] > self.shares(pool, name).least(branch) for name in names):
                return False
        return True

    def surely_above(self, branch, victims, last, wanted):
        """In a resource that is `wanted`, once the branch's victims but for the `last` have gone."""
        pool = self.state.pool_of(last[0])
        taken = self._surely_taken(branch, victims, last)
        names = counted(self.state, branch, pool, last)[0] & wanted
        if devices(last) and devices([pod for pod in self.state.pods.values() if pod.waits]):
            names = set(filter(is_of_a_card, names))  # where devices may be short, they alone decide
        return any(taken[name] > self.shares(pool, name).most(branch) for name in names)

    def surely_beyond_deserved(self, branch, victims, last, wanted):
        written = written_deserved(self.tree.queue(branch), self.state.pool_of(last[0]))
        taken = self._surely_taken(branch, victims, last)
        return all(taken[name] > amount for name, amount in written.items() if name in wanted)

    def maybe_above(self, branch, victims, last):
        state = self.state
        for pool in {state.pool_of(pod) for pod in last}:
            if pool is None:
                return True  # its node is gone
            taken = self._maybe_taken(branch, pool, victims, last)
            names = counted(self.state, branch, pool, last)[1]
            if not any(map(is_device, names)) or names != counted(self.state, branch, pool, last)[0]:
                names |= compared_in(state, taken)
            elif not self._names_devices(branch, pool):
                names |= compared_in(state, taken)  # a queue with weights alone borrows by any resource
            if any(taken[name] > self.shares(pool, name).least(branch) for name in names):
                return True
        return False

    def within_deserved(self, branch, victims, last):
        """For certain, and by a deserved that names the devices of the victim that goes `last`."""
        queue, asked = self.tree.queue(branch), with_cards(total(last))
        for pool in {self.state.pool_of(pod) for pod in last}:
            written = written_deserved(queue, pool)
            if pool is None or not any(is_device(name) and asked[name] for name in written):
                return False
            for name in written:
                where = pool if name in queue.allotment(pool).deserved else None
                if self._maybe_taken(branch, where, victims, last)[name] > self.safe(branch, pool, name):
                    return False
        return True

    def _names_devices(self, branch, pool):
        line = (self.tree.queue(each) for each in self.tree.upward(branch))
        return any(is_device(name) for queue in line for name in written_deserved(queue, pool))

    def safe(self, branch, pool, name):
        """Its written deserved. Children that are promised more than their parent's share that."""

        def written(each):
            return written_deserved(self.tree.queue(each), pool).get(name)

        def promised(each):
            return sum(map(promised, self.tree.children(each))) if written(each) is None else written(each)

        above = self.tree.upward(branch)
        above = above[above.index(branch) + 1 :]
        parent = next((each for each in above if written(each) is not None), ROOT)
        if parent == ROOT or not (asked := sum(map(promised, self.tree.children(parent)))):
            return written(branch)
        return written(branch) * min(Fraction(self.safe(parent, pool, name), asked), 1)

    def _surely_taken(self, branch, victims, last):
        state, pool = self.state, self.state.pool_of(last[0])
        gone = {pod.name for pod in victims} - {pod.name for pod in last}
        pods = [
            p for p in charged(state, branch) if p.runs and p.name not in gone and state.pool_of(p) == pool
        ]
        written, asked = written_deserved(self.tree.queue(branch), pool), with_cards(total(last))
        names_devices = any(is_device(name) and asked[name] for name in written)
        return with_stranded(state, pods, last if names_devices else ())

    def _maybe_taken(self, branch, pool, victims, last):
        """Neither a pod that is leaving nor a reservation makes a queue a borrower."""
        state = self.state
        gone = {pod.name for pod in victims} - {pod.name for pod in last}
        given = [plan for plan in plans_of(state, branch, self._plans) if plan.phase in ("ready", "evicting")]
        # A ResourceClaim that several pods share is paid for while any of them is left.
        pods = [
            pod
            for pod in charged(state, branch)
            if (pod.name not in gone and not state.is_leaving(pod)) or self._shares_a_claim(pod)
        ]
        pods += held_pods(state, given)
        return with_stranded(
            state, [pod for pod in pods if pool is None or state.pool_of(pod) in (pool, None)]
        )

    def _shares_a_claim(self, pod):
        others = (other for other in self.state.pods.values() if other.name != pod.name)
        return pod.resource_claims and any({*pod.resource_claims} & {*p.resource_claims} for p in others)


def wanted_resources(pods):
    """What a queue must have borrowed to be in the way of these pods: devices, if they ask for any."""
    asked = set(with_cards(total(pods)))
    return set(filter(is_of_a_card, asked)) or asked


def as_they_go(pods):
    """The victims, in the lists that go at once: the members of a group, or one pod."""
    together = {}
    for pod in pods:
        together.setdefault(pod.group or pod.name, []).append(pod)
    return list(together.values())
