"""The sets of nodes that a pod set tries, level by level: the preferred first, and then the tightest."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from math import inf
from typing import NamedTuple

from app.ledger.job import Job
from app.ledger.levels import EACH_NODE, Division
from app.ledger.pod_sets import AFFINE, WHOLE_GANG, SetKey
from app.ledger.records import Task
from app.model.topology import Level
from app.placement.constraints import wishes_for
from app.placement.neighbours import APART
from app.placement.refusal import Reason
from app.planner.search.arrange import Finder
from app.planner.search.draft import Draft
from app.planner.search.survey import Nodes, Survey

_MOST_UNASKED = 3  # domains of a level that only the operator has named
_REPELS = (Reason.ANTI_AFFINITY, Reason.REPELLED)
_DIGITS = 9  # so that equal means do not differ by rounding


class Domain(NamedTuple):
    name: str
    nodes: Nodes
    room: float = inf  # for the set's largest kind of pod
    is_too_small: bool = False  # even if emptied, it could not also take the set's pods that come later


class Request(NamedTuple):
    """One set of pods, and the nodes that its parent has left it."""

    job: Job
    key: SetKey
    wanted: Sequence[Task]  # the largest first
    members: Sequence[Task]  # all of its pods that have no place
    missing: int  # at least
    within: Nodes


class Domains:
    """Good for one draft. With a `finder`, a domain that is full may yet do."""

    def __init__(
        self, draft: Draft, survey: Survey, request: Request, *, is_gang: bool, finder: Finder | None
    ) -> None:
        self._draft, self._survey, self._request, self._finder = draft, survey, request, finder
        self._levels, self._lead = draft.ledger.levels, request.wanted[0]
        wishes = wishes_for(request.job, request.key, self._lead)
        self.required = [wish.level for wish in wishes if wish.required]
        asked = [*(wish.level for wish in wishes if not wish.required), *self._by_affinity()]
        self._preferred = [level for level in asked if self._levels.of(level).domains]
        unasked = (
            self._levels.ladder if (is_gang or wishes) and not draft.placer.spreads(self._lead.shape) else []
        )
        if unasked and draft.placer.crowded_node(self._lead):  # the tightest domain may be that very node
            unasked = [level for level in unasked if is_gang and self._levels.of(level).width > 1]
        widest = self._levels.of(*self.required).width if self.required else inf
        widths = {level: self._levels.of(level).width for level in (*self._preferred, *unasked)}
        self._soft = sorted((level for level in widths if 0 < widths[level] < widest), key=widths.__getitem__)
        self._room: Mapping[str, float] | None = None

    @property
    def is_anchored(self) -> bool:
        return bool(self._survey.own_nodes(self._request.key))

    @property
    def narrowest(self) -> Division | None:
        """Within a wider domain, its pods still keep to few of these."""
        return self._levels.of(self._soft[0]) if self._soft else None

    def steps(self) -> Iterator[Iterator[Domain]]:
        """For each level from the narrowest, the domains that may do, best first."""
        # A narrow domain must not tie the set to a required one in which its later pods have no room.
        full_size, is_elastic = self._full_size, bool(self.required) and self._full_size > self._needed
        roomy = is_elastic and any(
            d.room >= full_size for d in self._candidates(self._levels.of(*self.required))
        )
        for level in self._soft:
            width = self._levels.of(level).width
            wider = [other for other in self._preferred if self._levels.of(other).width > width]
            division = self._levels.of(level, *wider, *self.required)
            if level in self._preferred:
                domains = self._likely(division)
            else:
                best = self._roomy(self._candidates(division), few_nodes=not self._is_asked)
                if self._reluctance_by_node:
                    # The operator's level must not keep the pods from nodes that they prefer.
                    best = [domain for domain in best if self._reluctance(domain) <= self._least_reluctance]
                domains = iter(best[:_MOST_UNASKED])
            yield (domain for domain in domains if domain.room >= full_size or not roomy)
        if self.required:
            yield self._likely(self._levels.of(*self.required))
        else:
            yield iter([Domain("", self._request.within)])

    def nearest(self) -> list[Domain]:
        """The required domains that `steps` has left out, the roomiest first.

        One in which no node could ever take the pod, such as a rack of another model, does not come near.
        """
        candidates = self._candidates(self._levels.of(*self.required))
        hopeless = self._draft.placer.verdicts.of(self._lead.shape).hopeless
        suitable = [d for d in candidates if d.room or any(name not in hopeless for name in d.nodes or ())]
        lacking = [domain for domain in suitable or candidates if domain.room < self._needed]
        return sorted(lacking, key=lambda domain: -domain.room)

    @property
    def _is_asked(self) -> bool:
        return bool(self.required or self._preferred)

    @property
    def _needed(self) -> int:
        """Of pods like the largest, even if every other member finds a place."""
        return self._request.missing - sum(task.shape != self._lead.shape for task in self._request.members)

    @property
    def _full_size(self) -> int:
        return max(sum(task.shape == self._lead.shape for task in self._request.members), self._needed)

    def _likely(self, division: Division) -> Iterator[Domain]:
        candidates, needed = self._candidates(division), self._needed
        yield from self._roomy(candidates, few_nodes=False)
        if self._finder is None:
            return
        # Only so many are compared, so those with the cheapest victims take turns with the roomiest.
        full, promise = [domain for domain in candidates if domain.room < needed], self._finder.promise
        orders = (
            sorted(full, key=lambda domain: -domain.room),
            sorted(full, key=lambda d: promise(d.nodes or ())),
        )
        too_small = []
        for domain in {domain.name: domain for pair in zip(*orders, strict=True) for domain in pair}.values():
            if (places := self._survey.emptied(self._lead, domain.nodes or ())) >= self._full_size:
                yield domain
            elif places >= needed:
                too_small.append(domain._replace(is_too_small=True))
        yield from too_small

    def _roomy(self, candidates: Sequence[Domain], *, few_nodes: bool) -> list[Domain]:
        """The preferred first, and of those the tightest, so that whole ones stay free.

        But above all, the pods that are yet to start should fit too: now, or else once others have ended.
        """
        shape, request, needed, room = self._lead.shape, self._request, self._needed, self._free()
        wanted, full_size = sum(task.shape == shape for task in request.wanted), self._full_size
        must_wait = not request.job.is_gang and all(domain.room < full_size for domain in candidates)

        def rank(domain: Domain) -> tuple[float, ...]:
            counts = sorted((room.get(name, 0) for name in domain.nodes or ()), reverse=True)
            nodes = bisect_left(list(accumulate(counts)), wanted)
            lacking = max(full_size - domain.room, 0)
            is_too_small = must_wait and self._survey.emptied(self._lead, domain.nodes or ()) < full_size
            return (
                is_too_small,
                lacking,
                self._reluctance(domain),
                nodes if few_nodes else 0,
                domain.room,
                nodes,
            )

        return sorted((domain for domain in candidates if domain.room >= needed), key=rank)

    def _reluctance(self, domain: Domain) -> float:
        """The mean over the best places that the wanted pods could have there, and not over all its nodes."""
        by_node, room = self._reluctance_by_node, self._free()
        if not by_node:
            return 0
        names = room if domain.nodes is None else [name for name in domain.nodes if name in room]
        wanted = sum(task.shape == self._lead.shape for task in self._request.wanted)
        placed = total = 0.0
        for name in sorted(names, key=by_node.__getitem__):
            count = min(room[name], wanted - placed)
            placed += count
            total += count * by_node[name]
        return round(total / placed, _DIGITS) if placed else 0

    @cached_property
    def _reluctance_by_node(self) -> Mapping[str, float]:
        """Empty if no node is preferred to another."""
        names = self._free()
        reluctance = self._survey.reluctance(self._lead, names)
        if reluctance is None or not reluctance.any():
            return {}
        return dict(zip(names, reluctance.tolist(), strict=True))

    @cached_property
    def _least_reluctance(self) -> float:
        """What the set could have by keeping to its required levels alone."""
        if not self.required:
            return self._reluctance(Domain("", self._request.within))
        best = self._roomy(self._candidates(self._levels.of(*self.required)), few_nodes=False)
        return self._reluctance(best[0]) if best else inf

    def _candidates(self, division: Division) -> list[Domain]:
        """Where the set has pods already, only their domains."""
        within, domain_of, room = self._request.within, division.domain_of, self._free()
        own = [domain_of[name] for name in self._survey.own_nodes(self._request.key) if name in domain_of]
        reached = (
            division.domains if within is None else (domain_of[name] for name in within if name in domain_of)
        )
        found = []
        for name in dict.fromkeys(own or reached):
            nodes = division.domains[name]
            nodes = nodes if within is None else {node: None for node in nodes if node in within}
            found.append(Domain(name, nodes, sum([room.get(node, 0) for node in nodes])))
        return found

    def _free(self) -> Mapping[str, float]:
        if self._room is None:
            room = self._survey.free(self._draft, self._lead, self._request.within)
            # Exclusive topology closes whole domains, and trying each of them would be slow.
            if self._lead.pod.rules.anti_affinity and (neighbours := self._draft.neighbours(self._lead)):
                room = {name: count for name, count in room.items() if not neighbours.refusal(name, _REPELS)}
            self._room = room
            if self._is_one_a_node():
                self._room = {name: min(count, 1) for name, count in room.items()}
        return self._room

    def _is_one_a_node(self) -> bool:
        neighbours, shape = self._draft.neighbours(self._lead), self._lead.shape
        alike = [task for task in self._request.members if task.shape == shape]
        return any(
            limit.constraint.refusal.reason in APART
            and len(limit.tally.division.domain_of) == len(self._levels.of(EACH_NODE).domain_of)
            and limit.constraint.counts_itself
            and all(task.pod.rules == self._lead.pod.rules and limit.tally.matches(task) for task in alike)
            for limit in (neighbours.limits if neighbours else ())
        )

    def _by_affinity(self) -> list[Level]:
        """Members that need each other's company are bound to wherever the first of them goes."""
        wanted, namespaces = self._request.wanted, self._draft.ledger.catalog.namespaces
        together = wanted if self._request.job.is_gang else self._request.members
        if len(together) < 2 or self._request.key.depth not in (WHOLE_GANG.depth, AFFINE):
            return []
        return [
            Level(term.key)
            for term in dict.fromkeys(term for task in wanted for term in task.pod.rules.affinity)
            if any(term.selects(task.pod.namespace, dict(task.pod.labels), namespaces) for task in wanted)
        ]
