"""What one node offers, and who has claimed or holds it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from app.ledger.holds import Hold
from app.ledger.records import Offer, Task
from app.ledger.room import Room


class FarTenants(NamedTuple):
    """Those whose DRA devices other nodes can reach too. One record serves all nodes."""

    claims: dict[str, Task]
    holds: dict[str, Task]


class NodeState:
    """Claims may come before the node's offer and outlive it. Rooms exist only while there is an offer."""

    __slots__ = (
        "_claimed",
        "_empty",
        "_room",
        "claims",
        "far",
        "holds",
        "name",
        "offer",
        "rests_after",
        "unserved",
    )

    def __init__(self, name: str, offer: Offer | None = None, far: FarTenants | None = None) -> None:
        self.name, self.far = name, far
        self.offer = offer
        self.claims: dict[str, Task] = {}
        self.holds: dict[str, Hold] = {}
        self.unserved: Task | None = None  # a pod that has waited too long for the device plugin
        self.rests_after = ""  # the pod whose devices the kubelet has just failed
        self._empty: Room | None = None
        self._claimed: Room | None = None
        self._room: Room | None = None

    @property
    def empty(self) -> Room:
        if self._empty is None or self._empty.offer is not self.offer:
            if self.offer is None:
                raise LookupError(f"node {self.name} has no offer")
            self._empty = Room.empty(self.offer)
        return self._empty

    @property
    def claimed(self) -> Room:
        """What the claims leave."""
        if self._claimed is None:
            room = self.empty.plus(self.claims.values()) if self.claims else self.empty
            self._claimed = room.beside(self.elsewhere(holds=False))
        return self._claimed

    @property
    def room(self) -> Room:
        """What the claims and the holds leave."""
        if self._room is None:
            held = [hold.task for hold in self.holds.values()]
            self._room = (self.claimed.plus(held) if held else self.claimed).beside(self.elsewhere())
        return self._room

    def room_without(self, uids: Collection[str]) -> Room:
        if elsewhere := self.elsewhere():
            near = self.empty.plus(task for task in self.tenants() if task.uid not in uids)
            return near.beside([task for task in elsewhere if task.uid not in uids])
        if not self.claims.keys().isdisjoint(uids):
            base = self.empty.plus(task for uid, task in self.claims.items() if uid not in uids)
        elif self.holds.keys().isdisjoint(uids):
            return self.room
        else:
            base = self.claimed
        held = [hold.task for uid, hold in self.holds.items() if uid not in uids]
        return base.plus(held) if held else base

    def elsewhere(self, *, holds: bool = True) -> list[Task]:
        """The tenants of other nodes that may take devices from this one."""
        if not (self.offer and self.offer.stock and self.far):
            return []
        far = (*(self.far.holds.values() if holds else ()), *self.far.claims.values())
        return [task for task in far if task.node != self.name]

    def tenants(self) -> list[Task]:
        """Every claim and hold."""
        return [*self.claims.values(), *(hold.task for hold in self.holds.values())]

    def awaiting(self) -> Iterator[Task]:
        """The pods that this node's plugin has yet to serve."""
        dialect = self.offer and self.offer.inventory and self.offer.inventory.dialect
        for task in self.claims.values():
            allocation = task.allocation
            if allocation and allocation.awaiting_since is not None and allocation.dialect == dialect:
                yield task

    def put_claim(self, task: Task) -> None:
        old = self.claims.get(task.uid)
        self.claims[task.uid] = task
        if old is None:
            self._claimed, self._room = self._claimed and self._claimed.plus([task]), None
        elif not old.takes_the_same_as(task):
            self.forget_rooms()

    def drop_claim(self, uid: str) -> None:
        del self.claims[uid]
        self.forget_rooms()

    def put_hold(self, hold: Hold) -> None:
        self.holds[hold.task.uid] = hold
        self._room = self._room and self._room.plus([hold.task])

    def drop_hold(self, uid: str) -> None:
        del self.holds[uid]
        self._room = None

    def forget_rooms(self) -> None:
        self._claimed = self._room = None
