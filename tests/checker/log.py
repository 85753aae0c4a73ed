"""What happened in a history. The properties read only this. Each entry prints as a line of the trace."""

from math import inf
from typing import NamedTuple

from tests.checker.state import State


class Place(NamedTuple):
    pod: str
    node: str
    cards: tuple = ()
    devices: tuple = ()

    def __str__(self):
        devices = "".join(f" +{grant.device}" for grant in self.devices)
        return f"{self.pod} on {'+'.join(self.cards) or self.node}{devices}"


class Plan(NamedTuple):
    """What Berth says that it has promised to a workload."""

    phase: str  # quota, reserved, evicting or ready
    pods: tuple
    places: tuple
    quota: dict  # held beside the places
    deadline: float

    def __str__(self):
        places = ", ".join(map(str, self.places)) or ", ".join(self.pods)
        return f"{self.phase} [{places}]" + (f" with quota {self.quota}" if self.quota else "")


class Holds(NamedTuple):
    plans: tuple = ()
    room: tuple = ()  # a Place for each hold that is not tentative
    tentative: tuple = ()
    unplanned_quota: tuple = ()  # the keys under which quota is held for no plan
    kept: tuple = ()  # the Place of each member that has gone, where room is kept for its replacement


class Explanation(NamedTuple):
    schedulable: bool
    fits: tuple
    summary: str


class Note(NamedTuple):
    """Only for the trace and the coverage counts."""

    kind: str
    text: str

    def __str__(self):
        return f"{self.kind}: {self.text}"


class Changed(NamedTuple):
    """Something that Berth neither did nor could foresee."""

    what: str

    def __str__(self):
        return f"* {self.what}"


class FirstTried(NamedTuple):
    """Berth evicts for a pod only once kube-scheduler has tried it, so this is when its work is new."""

    pod: str
    replaces: str

    def __str__(self):
        return ""


class Filtered(NamedTuple):
    pod: str
    offered: tuple
    passed: tuple
    explanation: Explanation
    barred: tuple  # the nodes that a rule between pods closes to it

    def __str__(self):
        return ""


class BindRefused(NamedTuple):
    pod: str
    node: str
    why: str
    straight_after_filter: bool

    def __str__(self):
        return f"bind refuses {self.pod} on {self.node}: {self.why}"


class Allocated(NamedTuple):
    resource_claim: str
    node: str
    grants: tuple
    before: State

    def __str__(self):
        return f"{self.resource_claim} is given {', '.join(grant.device for grant in self.grants)}"


class LeftOver(NamedTuple):
    """Berth deletes a ResourceClaim that was made for a limit."""

    resource_claim: str
    before: State

    def __str__(self):
        return f"{self.resource_claim} is left over, and deleted"


class Admitted(NamedTuple):
    """Pods whose gates Berth asks to have lifted, in one step and for the first time."""

    pods: tuple
    before: State
    earlier: State | None  # before the first event or verb that came in a pause of that step

    def __str__(self):
        return f"LET THROUGH {', '.join(self.pods)}"


class ExplainedAtGate(NamedTuple):
    """At rest."""

    pod: str
    explanation: Explanation

    def __str__(self):
        return ""


class Bound(NamedTuple):
    """Bindings that were written together."""

    pods: tuple
    before: State
    plans: tuple

    def __str__(self):
        places = (f"{Place(p.name, p.node, p.cards)}{' (backfill)' * p.backfills}" for p in self.pods)
        return f"BOUND {', '.join(places)}"


class Evicted(NamedTuple):
    by: str  # Berth or kube-scheduler
    preemptors: tuple  # none when a short gang is ended
    victims: tuple
    before: State
    holds: Holds
    kept: tuple = ()  # a running pod for each place that is kept for a replacement
    graces: tuple = ()  # the seconds that Berth gave each victim
    is_interrupted: bool = False  # an event or a verb came during a pause of the search
    is_stale: bool = False  # anything at all has changed since the search began
    as_overdue: tuple = ()  # the victims that Berth says are evicted for that
    reserving: frozenset = frozenset()  # the jobs that were seen with a reservation since the last step

    def __str__(self):
        purpose = ", ".join(map(str, self.preemptors)) or "being a short gang"
        victims = (f"{name}{' (overdue)' * (name in self.as_overdue)}" for name in self.victims)
        return f"EVICTED by {self.by}: {', '.join(victims)}, for {purpose}"


class RolesApart(NamedTuple):
    """Berth has begun to take each role of an ordered JobSet for a gang of its own."""

    group: str
    before: State

    def __str__(self):
        return f"the roles of {self.group} start one after the other"


class Held(NamedTuple):
    """After Berth has done all that it had to do at one moment."""

    holds: Holds
    state: State

    def __str__(self):
        return f"plans: {'; '.join(map(str, self.holds.plans)) or 'none'}" + "".join(
            f"; kept for the next {place}" for place in self.holds.kept
        )


class Rest(NamedTuple):
    """No pod has started or left, and Berth has not stirred, for longer than any back-off."""

    state: State
    samples: tuple  # Holds, at two moments of the rest
    summaries: dict  # what explain says of the first pod of each waiting workload, if anybody looks

    def __str__(self):
        waiting = [pod.name for pod in self.state.pods.values() if not pod.node]
        return f"at rest; waiting: {', '.join(waiting) or 'nobody'}"


class Restless(NamedTuple):
    why: str

    def __str__(self):
        return f"never at rest: {self.why}"


class Drained(NamedTuple):
    """Pods have kept ending, and for a long time none of those in `waiting` has started."""

    state: State
    waiting: tuple
    newcomers: bool | str  # of the queue default, and of priority 0. They evict, unless they are "meek"

    def __str__(self):
        return f"drained; still waiting: {', '.join(self.waiting) or 'nobody'}"


class Crashed(NamedTuple):
    traceback: str

    def __str__(self):
        return self.traceback


class Log(list):
    """Pairs of a time, in seconds from the start, and an entry."""

    def of(self, *kinds):
        return [(at, entry) for at, entry in self if isinstance(entry, kinds)]

    def trace(self, until=inf):
        lines, plans = [], str(Held(Holds(), None))
        for at, entry in self:
            text = str(entry)
            if isinstance(entry, Held):
                text, plans = "" if text == plans else text, text
            if text and at <= until:
                lines.append(f"{at:8.2f}  {text}")
        return lines
