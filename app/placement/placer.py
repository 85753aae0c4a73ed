"""Where a pod goes: the best node among those that fit, and the best cards there."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from math import inf

import numpy as np
from cachetools import LRUCache

from app.devices.cards import Allocation
from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.model.strategy import Strategy
from app.placement.any_node import AnyNode
from app.placement.cards import choose_cards, plain_order, still_free
from app.placement.constraints import constraints_of, node_groups_of
from app.placement.dra import choose_devices, most_pods
from app.placement.fit import judge, misfit
from app.placement.geometries import Waiting
from app.placement.lasting_room import LastingRoom
from app.placement.neighbours import Neighbours, neighbours_of
from app.placement.node_rules import node_rules
from app.placement.packing.fleet import Array
from app.placement.packing.scores import Scores
from app.placement.replicas import Replicas
from app.placement.tallies import Tallies
from app.placement.verdicts import Verdicts

_MOST_RELUCTANCE = 6
_NOT_PREFERRED = 1e6  # outweighs packing, but not a soft taint
_FEW_NODES = 16  # for so few, NumPy takes longer to start than Python to finish
_BEFORE_SORTING = 6  # nearly every caller stops within the first few


class Placer:
    def __init__(self, ledger: Ledger, node_policy: Strategy, card_policy: Strategy) -> None:
        self._ledger, self._node_policy, self._card_policy = ledger, node_policy, card_policy
        self.scores = Scores(ledger, node_policy)
        self.verdicts = Verdicts(ledger)
        self.tallies = Tallies(ledger)
        self.fits_now = AnyNode(ledger, ledger.changes, lambda state: state.room).fits
        self.fits_beside_claims = AnyNode(ledger, ledger.changes, lambda state: state.claimed).fits
        self.fits_ever = AnyNode(ledger, ledger.offers, lambda state: state.empty).fits
        self.could_ever_take = LastingRoom(ledger, self.places_in).could_take
        self._replicas = Replicas(ledger)
        self._places: dict[Shape, float] = {}
        self._places_at = -1
        self._reluctance: LRUCache[object, Array] = LRUCache(64)

    def node_policy(self, shape: Shape) -> Strategy:
        return shape.node_policy or self._node_policy

    def spreads(self, shape: Shape) -> bool:
        return self.node_policy(shape) is Strategy.SPREAD

    def crowded_node(self, task: Task) -> str | None:
        """The node on which the pod would gather its whole service, unless `binpack` asks for that."""
        if self.node_policy(task.shape) is Strategy.BINPACK:
            return None
        return self._replicas.sole_node(task)

    def neighbours(self, task: Task) -> Neighbours | None:
        """Among the claims and holds. None if no rule ties the pod to others."""
        constraints = constraints_of(task, self._ledger)
        return neighbours_of(task, constraints, self.tallies, self._ledger) if constraints else None

    def prepare(self, task: Task) -> Iterator[None]:
        """Does in small steps what judging this pod on every node would do in one, if that is much."""
        yield from self.verdicts.prepare(task.shape)
        yield from self.tallies.prepare([each.counted for each in constraints_of(task, self._ledger)])

    def reluctance(self, task: Task) -> Array | None:
        """By place in the fleet, if its queue's node groups or its own affinity prefer some nodes to others.

        The queue's word goes first. Every value is below `_MOST_RELUCTANCE`.
        """
        groups, rules = node_groups_of(task, self._ledger), task.shape.rules
        if groups and not (groups.preferred or groups.avoided):
            groups = None
        if not (groups or rules.preferred):
            return None

        def reluctance_for(name: str) -> float:
            state = self._ledger.nodes.get(name)
            if state is None or state.offer is None:
                return 0
            node = state.offer.node
            return (2 * groups.reluctance(node) if groups else 0) + node_rules(task.shape).unmet_preference(
                node
            )

        fleet = self.scores.fleet
        key = (groups, rules.preferred, self._ledger.levels.revision, fleet.layout)
        if key not in self._reluctance:
            self._reluctance[key] = np.array([reluctance_for(name) for name in fleet.names], float)
        return self._reluctance[key]

    def reluctance_with_taints(self, task: Task) -> Array | None:
        """The same, with soft taints, which outweigh all else."""
        fleet, states, rules = self.scores.fleet, self._ledger.nodes, node_rules(task.shape)
        by_labels = self.reluctance(task)
        tainted = [n for n in fleet.softly_tainted if rules.discouraged_by(states[n].empty.offer.node)]
        if not tainted:
            return by_labels
        by_place = np.zeros(len(fleet.names)) if by_labels is None else by_labels.copy()
        by_place[[fleet.places[name] for name in tainted]] += _MOST_RELUCTANCE
        return by_place

    def places(self, shape: Shape) -> float:
        """How many such pods the free room could take. It can be too high, but never too low."""
        if self._places_at != self._ledger.changes.position:
            self._places_at, self._places = self._ledger.changes.position, {}
        if shape not in self._places:  # in a full cluster, one gang after another asks about the same gaps
            passing = self.verdicts.of(shape).passing if self.fits_now(shape) else ()
            if len(passing) > _FEW_NODES:
                self._places[shape] = float(self.scores.places(shape).sum())
            else:
                self._places[shape] = sum(
                    _by_totals(shape, self._ledger.nodes[name].room) for name in passing
                )
        return self._places[shape]

    def places_in(self, shape: Shape, room: Room) -> float:
        """The same for one room, which need not be any node's present one."""
        return 0 if misfit(shape, room) else max(self.scores.places_in(shape, room), 1)

    def costs(self, task: Task) -> Array:
        """By place in the fleet, for a pod that starts by itself. Lower is better."""
        costs = self.scores.costs_for_one(task.shape)
        if (reluctance := self.reluctance(task)) is not None:
            costs = costs + _NOT_PREFERRED * reluctance
        if crowded := self.crowded_node(task):
            costs = self._behind_its_equals(crowded, task, costs)
        return costs

    def ranked(self, task: Task, among: Container[str] | None = None) -> Iterator[str]:
        """The nodes that fit, best first."""
        costs, states, fleet = self.costs(task), self._ledger.nodes, self.scores.fleet
        if isinstance(among, set) and 2 * len(among) <= len(costs):  # spares a walk past the others
            places = sorted([fleet.places[name] for name in among if name in fleet.places])
            order: Iterator[int] = map(places.__getitem__, _cheapest_first(costs[places]))
        else:
            order = _cheapest_first(costs)
        for place in order:
            name = fleet.names[place]
            if (among is None or name in among) and judge(task.shape, states.get(name), task.uid) is None:
                yield name

    def best(self, task: Task, among: Container[str] | None = None) -> Task | None:
        for name in self.ranked(task, among):
            return self.place(task, self._ledger.nodes[name].room_without({task.uid}))
        return None

    def place(
        self,
        task: Task,
        room: Room,
        earlier: Task | None = None,
        has_place: Callable[[str], bool] | None = None,
    ) -> Task | None:
        """The task on that room's node, with its cards; None if it does not fit. `earlier` cards are kept."""
        if misfit(task.shape, room):
            return None
        has_place = has_place or self._ledger.holds.__contains__
        placed = self._with_cards(task, room, earlier.allocation if earlier else None, has_place)
        if placed and task.shape.limits:
            placed = replace(placed, as_served=task.served_on(room.offer))
        if not (placed and placed.taken.dra):
            return placed
        spread = (task.shape.card_policy or self._card_policy) is Strategy.SPREAD
        devices = choose_devices(placed, room, earlier, spread=spread)
        return None if devices is None else replace(placed, devices=devices)

    def _behind_its_equals(self, name: str, task: Task, costs: Array) -> Array:
        """The costs with that node after all that the pod likes as well, however they pack."""
        if (at := self.scores.fleet.places.get(name)) is None or costs[at] == np.inf:
            return costs
        rivals = costs < np.inf
        if (reluctance := self.reluctance_with_taints(task)) is not None:
            rivals &= reluctance <= reluctance[at]
        costs = costs.copy()
        costs[at] = costs[rivals].max() + 1
        return costs

    def _with_cards(
        self, task: Task, room: Room, earlier: Allocation | None, has_place: Callable[[str], bool]
    ) -> Task | None:
        shape = task.shape.on(room.offer)
        inventory, name = room.offer.inventory, room.offer.node.name
        ask = inventory and shape.wish.ask_in(inventory.dialect)
        if not ask or not inventory or inventory.kubelet_picks:
            return task.on(name, None)
        if (
            earlier
            and earlier.dialect == ask.dialect
            and still_free(earlier.grants, ask, inventory, room.use)
        ):
            return task.on(name, Allocation(earlier.dialect, earlier.grants))
        strategy = shape.card_policy or self._card_policy
        fill = strategy is Strategy.FILL and not all(need.whole for need in ask.needs)
        order = self.scores.card_order(shape, room, inventory) if fill else plain_order(strategy)
        waiting = Waiting(self._ledger, task, ask.dialect, has_place)
        grants = choose_cards(ask, inventory, room.use, order, waiting)
        return task.on(name, Allocation(inventory.dialect, grants)) if grants else None


def _by_totals(shape: Shape, room: Room) -> float:
    shape = shape.on(room.offer)
    checked = ((name, amount) for name, amount in shape.request.items() if name not in room.offer.unchecked)
    most = min((room.idle[name] // amount for name, amount in checked), default=inf)
    return min(most, most_pods(shape.dra, room)) if shape.dra else most


def _cheapest_first(costs: Array) -> Iterator[int]:
    left = costs.copy()
    for _ in range(min(_BEFORE_SORTING, len(left))):
        if left[place := int(left.argmin())] == np.inf:
            return
        left[place] = np.inf
        yield place
    yield from np.argsort(left, kind="stable")[: np.isfinite(left).sum()].tolist()
