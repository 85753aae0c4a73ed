"""Where a pod goes: the best node among those that fit, and the best cards there."""

from collections.abc import Collection, Iterator

import numpy as np

from app.devices.cards import Allocation
from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.ledger.room import Room
from app.model.quantity import CPU, MEMORY
from app.model.strategy import Strategy
from app.policy import fleet as column
from app.policy.cards import ORDERS, choose_cards
from app.policy.fit import judge, misfit
from app.policy.fleet import Fleet, Floats
from app.policy.settings import PolicySettings
from app.policy.verdicts import Verdicts

_LONG_QUEUE = 2  # pods that await one node's plugin
_SECOND_CHOICE = 1e6  # outweighs any difference in packing


class Placer:
    def __init__(self, ledger: Ledger, settings: PolicySettings) -> None:
        self._ledger = ledger
        self._settings = settings
        self._fleet = Fleet(ledger)
        self.verdicts = Verdicts(ledger)

    def ranked(self, task: Task, names: Collection[str]) -> Iterator[tuple[str, float]]:
        """The nodes that fit, best first, each with its cost. Lazy: most callers want only the first."""
        fleet = self._fleet
        fleet.catch_up()
        rows = fleet.rows(names)
        costs = self._costs(task.shape, fleet.columns[:, rows])
        for at in np.lexsort((rows, costs)):
            name = fleet.names[rows[at]]
            if judge(task.shape, self._ledger.books.get(name), task.uid) is None:
                yield name, float(costs[at])

    def best(self, task: Task, names: Collection[str]) -> Task | None:
        for name, _ in self.ranked(task, names):
            return self.place(task, self._ledger.books[name].room_without({task.uid}))
        return None

    def place(self, task: Task, room: Room) -> Task | None:
        """The task on that room's node, with its cards; None if it does not fit."""
        if misfit(task.shape, room):
            return None
        inventory, name = room.offer.inventory, room.offer.node.name
        ask = inventory and task.shape.wish.ask_in(inventory.dialect)
        if not ask or not inventory or inventory.kubelet_picks:
            return task.on(name, None)
        order = ORDERS[task.shape.card_policy or self._settings.card_policy]
        grants = choose_cards(ask, inventory, room.use, order)
        return task.on(name, Allocation(inventory.dialect, grants)) if grants else None

    def _costs(self, shape: Shape, nodes: Floats) -> Floats:
        def left(idle: int, total: int, asked: float) -> Floats:
            return np.asarray((nodes[idle] - asked) / np.maximum(nodes[total], 1))

        costs = left(column.CPU_IDLE, column.CPU_ALL, shape.request.get(CPU, 0))
        costs += left(column.MEMORY_IDLE, column.MEMORY_ALL, shape.request.get(MEMORY, 0))
        if shape.wish.asks:
            whole_cards = sum(need.cards for need in shape.wish.asks[0].needs if need.whole)
            costs = left(column.CARDS_IDLE, column.CARDS_ALL, whole_cards) + costs / 1000
        if (shape.node_policy or self._settings.node_policy) is Strategy.SPREAD:
            costs = -costs
        if shape.wish.asks:
            costs += _SECOND_CHOICE * (nodes[column.QUEUED] >= _LONG_QUEUE)
        return costs
