"""What one tenant could make arbitrarily long: evaluating its selectors, and resolving its pods again.

It is done in small steps, for which namespaces take turns. A user is a pod's UID, or another name that
keeps selectors in use.
"""

from collections.abc import Callable, Collection, Iterable

from app.dra.selectors import Batch, Selector, Selectors
from app.ledger.dra.turns import Turns

_MISSED = "missed/"  # begins the name of a user that catches up on the nodes that a selector has missed


class Chores:
    def __init__(
        self, selectors: Selectors, resolve: Callable[[str], None], rejudge: Callable[[Iterable[str]], None]
    ) -> None:
        self._selectors, self._resolve, self._rejudge = selectors, resolve, rejudge
        self.turns = Turns()
        self.on_new: Callable[[], None] = lambda: None
        self.on_done: Callable[[str], None] = lambda _: None
        self._parked: dict[str, dict[str, None]] = {}  # users, by an owner that has too much in use
        selectors.on_miss, selectors.on_flaw = self._missed, self._flawed

    def use(self, user: str, owner: str, texts: Collection[str]) -> None:
        self._selectors.use(user, owner, texts)
        if any(each.swept_to is None for each in self._behind(user)) and user not in self._parked.get(
            owner, ()
        ):
            self.add(user, owner)
        for relieved in [each for each in self._parked if not self._selectors.is_full(each)]:
            for each in self._parked.pop(relieved):
                self.add(each, relieved)

    def add(self, user: str, owner: str) -> None:
        """In its turn, its selectors are brought up to date. If it is a pod, it is then resolved again."""
        self.turns.add(owner, user)
        self.on_new()

    def drop(self, user: str, owner: str) -> None:
        self.turns.discard(owner, user)
        self._parked.get(owner, {}).pop(user, None)
        self.use(user, owner, ())

    def is_behind(self, user: str) -> bool:
        return bool(self._behind(user))

    def step(self, owner: str, user: str) -> Batch | None:
        """For the user whose turn it is. The answer to a batch must be recorded before the next step."""
        behind = self._behind(user)
        if user.startswith(_MISSED):
            (selector,) = self._selectors.used_by(user)
            if not behind:
                missed, selector.missed = selector.missed, {}
                self.drop(user, owner)
                self._rejudge(missed)
                return None
        elif self._selectors.is_full(owner) and any(each.swept_to is None for each in behind):
            self._parked.setdefault(owner, {})[user] = None
            behind = []
        if not behind:
            self.turns.discard(owner, user)
            self._resolve(user)
            self.on_done(user)
            return None
        if batch := self._selectors.advance(behind[0]):
            self.turns.alternate(owner)
        return batch

    def _behind(self, user: str) -> list[Selector]:
        """Those that have never been tried, or else those that some nodes are new to."""
        used = self._selectors.used_by(user)
        if any(each.flaw for each in used):  # one is enough to refuse its pod
            return []
        behind = list(filter(self._selectors.is_behind, used))
        return [each for each in behind if each.swept_to is None] or behind

    def _missed(self, selector: Selector) -> None:
        """Each of its owners may see to it, so that none depends on another's turn."""
        for owner in dict.fromkeys(selector.users.values()) or [selector.owner]:
            self._selectors.use(user := f"{_MISSED}{owner}/{selector.text}", owner, [selector.text])
            self.add(user, owner)

    def _flawed(self, selector: Selector) -> None:
        for user, owner in selector.users.items():
            self.add(user, owner)
