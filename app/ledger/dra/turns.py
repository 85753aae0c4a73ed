"""A waiting line in which each owner gets the same time, however much it asks for."""

from collections import OrderedDict


class Turns:
    def __init__(self) -> None:
        self._lines: dict[str, OrderedDict[str, None]] = {}  # by owner
        self._spent: dict[str, float] = {}
        self._is_newests_turn: dict[str, bool] = {}
        self._floor = 0.0  # what the latest to be served had spent; a newcomer starts there

    def __bool__(self) -> bool:
        return bool(self._lines)

    def has(self, owner: str, user: str) -> bool:
        return user in self._lines.get(owner, ())

    def add(self, owner: str, user: str) -> None:
        if owner not in self._lines:
            self._lines[owner], self._spent[owner] = OrderedDict(), self._floor
            self._is_newests_turn[owner] = False
        self._lines[owner][user] = None

    def discard(self, owner: str, user: str) -> None:
        if self.has(owner, user):
            del self._lines[owner][user]
            if not self._lines[owner]:
                del self._lines[owner], self._spent[owner], self._is_newests_turn[owner]

    def next(self) -> tuple[str, str]:
        """An owner's oldest and newest user alternate, so that neither waits behind all the others."""
        owner = min(self._spent, key=self._spent.__getitem__)
        self._floor, line = self._spent[owner], self._lines[owner]
        return owner, next(reversed(line) if self._is_newests_turn[owner] else iter(line))

    def charge(self, owner: str, seconds: float) -> None:
        if owner in self._spent:
            self._spent[owner] += seconds

    def alternate(self, owner: str) -> None:
        self._is_newests_turn[owner] = not self._is_newests_turn[owner]
