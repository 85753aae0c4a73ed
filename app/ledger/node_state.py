"""What one node offers, and who has claimed or holds it."""

from collections.abc import Collection, Iterator

from app.ledger.holds import Hold
from app.ledger.records import Offer, Task
from app.ledger.room import Room


class NodeState:
    """Claims may come before the node's offer and outlive it. Rooms exist only while there is an offer."""

    __slots__ = ("_claimed", "_empty", "_room", "claims", "holds", "name", "offer", "unserved")

    def __init__(self, name: str, offer: Offer | None = None) -> None:
        self.name = name
        self.offer = offer
        self.claims: dict[str, Task] = {}
        self.holds: dict[str, Hold] = {}
        self.unserved: Task | None = None  # a pod that has waited too long for the device plugin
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
            self._claimed = self.empty.plus(self.claims.values()) if self.claims else self.empty
        return self._claimed

    @property
    def room(self) -> Room:
        """What the claims and the holds leave."""
        if self._room is None:
            held = [hold.task for hold in self.holds.values()]
            self._room = self.claimed.plus(held) if held else self.claimed
        return self._room

    def room_without(self, uids: Collection[str]) -> Room:
        if not self.claims.keys().isdisjoint(uids):
            base = self.empty.plus(task for uid, task in self.claims.items() if uid not in uids)
        elif self.holds.keys().isdisjoint(uids):
            return self.room
        else:
            base = self.claimed
        held = [hold.task for uid, hold in self.holds.items() if uid not in uids]
        return base.plus(held) if held else base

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
