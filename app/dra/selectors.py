"""What is known of each selector: which of a node's devices it accepts, or why it cannot be run.

By default an unknown verdict is fetched from the sandbox at once. A server cannot wait for tenants' code,
so it sets `is_deferred`, and an unknown verdict is then only noted as missed. The selectors of
DeviceClasses and DeviceTaintRules are the operator's, and never deferred: what a node offers depends on them.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from cachetools import LRUCache

from app.dra.lineup import Lineup, Names, names_read
from app.dra.questions import Answer, Question, Seen
from app.dra.sandbox import own_sandbox
from app.dra.slices import Device

_DEVICES_IN_A_QUESTION = 128
_NODES_IN_A_STEP = 256
# A selector weighs one for each verdict, which takes about 100 bytes, and at least so much for its text.
_LEAST_WEIGHT, _MOST_UNUSED = 250, 250_000
_MOST_FOR_AN_OWNER = 500_000


class Verdicts(NamedTuple):
    """On one lineup, as masks with a bit for each device."""

    accepted: int
    failed: int = 0
    error: str = ""


class Selector:
    def __init__(self, text: str) -> None:
        self.text, self.names = text, names_read(text)
        self.flaw = ""
        self.is_compiled = False
        self.verdicts: dict[int, Verdicts] = {}  # by look
        self.swept_to: int | None = None  # it has verdicts on all lineups up to this serial
        self.sweep: Iterator[Batch | None] | None = None  # that is under way
        self.missed: dict[str, None] = {}  # nodes that were judged without its verdicts
        self.last_miss = 0  # what `Selectors.misses` was when the last of those was judged
        self.users: dict[str, str] = {}  # with the owner of each
        self.owner = ""  # whose allowance its verdicts count against while it has users


class Batch:
    """Lineups, by their looks, that make one question."""

    def __init__(self, selector: Selector, lineups: dict[int, Lineup]) -> None:
        self.selector = selector
        places: dict[Seen, int] = {}
        self._places = {
            look: [places.setdefault(device, len(places)) for device in lineup.seen(selector.names)]
            for look, lineup in lineups.items()
        }
        self.question = Question(selector.text, tuple(places))

    def verdicts(self, answer: Answer) -> Iterator[tuple[int, Verdicts]]:
        alike: dict[Verdicts, Verdicts] = {}
        for look, places in self._places.items():
            said = list(enumerate(answer.verdicts[place] for place in places))
            errors = {at: each for at, each in said if isinstance(each, str)}
            accepted = sum(1 << at for at, each in said if each is True)
            found = Verdicts(accepted, sum(1 << at for at in errors), next(iter(errors.values()), ""))
            yield look, alike.setdefault(found, found)


class Selectors:
    """A selector is kept while it has users, and among a bounded number of others afterwards."""

    def __init__(self) -> None:
        self.is_deferred = False
        self.misses = 0  # what was worked out while this changed must not be remembered
        self.trusted: Collection[str] = ()
        self.on_miss: Callable[[Selector], None] = lambda _: None
        self.on_flaw: Callable[[Selector], None] = lambda _: None
        self._lineups: dict[str, Lineup] = {}  # by node, in the order of their serials
        self._serial = 0
        self._used: dict[str, Selector] = {}
        self._unused = LRUCache[str, Selector](_MOST_UNUSED, _weight)
        self._by_user: dict[str, tuple[Selector, ...]] = {}
        self._held = Counter[str]()  # verdicts, by owner

    def line_up(self, node: str, devices: Sequence[Device]) -> Lineup:
        self.forget_node(node)
        self._serial += 1
        return self._lineups.setdefault(node, Lineup(node, devices, self._serial))

    def forget_node(self, node: str) -> None:
        self._lineups.pop(node, None)

    # What is known.

    def flaw_of(self, text: str) -> str | None:
        """Empty for a sound selector, and None for one that has yet to be tried."""
        if self._is_deferred(text):
            known = self._used.get(text) or self._unused.get(text)
            return known.flaw if known and (known.flaw or known.swept_to is not None) else None
        selector = self._get(text)
        if text not in self.trusted:
            while self.is_behind(selector):
                if batch := self.advance(selector):
                    self.ask(batch)
        elif not (selector.is_compiled or selector.flaw):
            self.ask(Batch(selector, {}))
        return selector.flaw

    def accepted(self, texts: Sequence[str], lineup: Lineup) -> tuple[int, str]:
        """A mask, and the first error. A selector has no say on a device that an earlier one rejects."""
        left, error = (1 << len(lineup.devices)) - 1, ""
        for text in texts:
            if left:
                verdicts = self._verdicts(self._get(text), lineup)
                error = error or (verdicts.error if verdicts.failed & left else "")
                left &= verdicts.accepted
        return left, error

    def said(self, readings: Mapping[Names, Sequence[str]], lineup: Lineup) -> Hashable:
        """Equal for lineups on which all those selectors agree. It evaluates nothing."""
        said: list[Verdicts | int] = []
        for names, texts in readings.items():
            look = lineup.look(names)
            said += [self._used[t].verdicts.get(look, look) if t in self._used else look for t in texts]
        return tuple(said)

    def has_missed(self, texts: Collection[str]) -> bool:
        """Whether some node that was judged without their verdicts has yet to be judged again."""
        return any(self._get(text).missed for text in texts)

    def last_miss(self, texts: Collection[str]) -> int:
        return max((self._get(text).last_miss for text in texts), default=0)

    def _verdicts(self, selector: Selector, lineup: Lineup) -> Verdicts:
        look = lineup.look(selector.names)
        if look not in selector.verdicts and not selector.flaw:
            if self._is_deferred(selector.text):
                if not selector.missed:
                    self.on_miss(selector)
                selector.missed[lineup.node] = None
                self.misses += 1
                selector.last_miss = self.misses
                return Verdicts(0)
            self.ask(Batch(selector, {look: lineup}))
        return Verdicts(0, -1, f"it {selector.flaw}") if selector.flaw else selector.verdicts[look]

    def _is_deferred(self, text: str) -> bool:
        return self.is_deferred and text not in self.trusted

    def _get(self, text: str) -> Selector:
        if (selector := self._used.get(text) or self._unused.get(text)) is None:
            selector = self._unused[text] = Selector(text)
        return selector

    # Who needs them.

    def use(self, user: str, owner: str, texts: Collection[str]) -> None:
        """In place of those that it used before."""
        before = self._by_user.pop(user, ())
        if texts:
            self._by_user[user] = tuple(self._keep(text, user, owner) for text in texts)
        for selector in before:
            if selector.text not in texts:
                self._release(selector, user)

    def used_by(self, user: str) -> tuple[Selector, ...]:
        return self._by_user.get(user, ())

    def is_full(self, owner: str) -> bool:
        """Whether its selectors take so much memory that no new one is evaluated."""
        return self._held[owner] > _MOST_FOR_AN_OWNER

    def _keep(self, text: str, user: str, owner: str) -> Selector:
        selector = self._get(text)
        if not selector.users:
            self._used[text], selector.owner = self._unused.pop(text), owner
            self._count(selector, len(selector.verdicts))
        selector.users[user] = owner
        return selector

    def _release(self, selector: Selector, user: str) -> None:
        if len(selector.users) == 1:
            self._count(selector, -len(selector.verdicts))
            selector.sweep = None
            self._unused[selector.text] = self._used.pop(selector.text)
        del selector.users[user]

    def _count(self, selector: Selector, verdicts: int) -> None:
        self._held[selector.owner] += verdicts
        if not self._held[selector.owner]:
            del self._held[selector.owner]

    # Evaluation.

    def is_behind(self, selector: Selector) -> bool:
        """Whether some node may be new to it."""
        return not selector.flaw and selector.text not in self.trusted and selector.swept_to != self._serial

    def advance(self, selector: Selector) -> Batch | None:
        """A small step. If it returns a batch, the answer to that must be recorded before the next."""
        selector.sweep = selector.sweep or self._sweep(selector)
        return next(selector.sweep, None)

    def _sweep(self, selector: Selector) -> Iterator[Batch | None]:
        since, until = selector.swept_to or 0, self._serial
        new = list(takewhile(lambda each: each.serial > since, reversed(self._lineups.values())))
        unknown: dict[int, Lineup] = {}
        for count, lineup in enumerate(new, 1):
            if (look := lineup.look(selector.names)) not in selector.verdicts and look not in unknown:
                unknown[look] = lineup
                if sum(len(each.devices) for each in unknown.values()) >= _DEVICES_IN_A_QUESTION:
                    yield Batch(selector, unknown)
                    unknown = {}
            if count % _NODES_IN_A_STEP == 0:
                yield None
        if unknown or not selector.is_compiled:
            yield Batch(selector, unknown)
        selector.swept_to, selector.sweep = until, None

    def ask(self, batch: Batch) -> None:
        self.record(batch, own_sandbox().ask(batch.question))

    def record(self, batch: Batch, answer: Answer) -> None:
        selector = batch.selector
        before = len(selector.verdicts)
        if answer.flaw:
            selector.flaw, selector.verdicts, selector.sweep = answer.flaw, {}, None
            self.on_flaw(selector)
        elif not selector.flaw:
            if before > 2 * len(self._lineups) + _NODES_IN_A_STEP:  # most are on devices that have gone
                present = {lineup.look(selector.names) for lineup in self._lineups.values()}
                selector.verdicts = {look: v for look, v in selector.verdicts.items() if look in present}
            selector.is_compiled = True
            selector.verdicts.update(batch.verdicts(answer))
        if selector.users:
            self._count(selector, len(selector.verdicts) - before)
        elif self._unused.get(selector.text) is selector:
            self._unused[selector.text] = selector  # to be weighed again


def _weight(selector: Selector) -> int:
    return min(_LEAST_WEIGHT + len(selector.verdicts), _MOST_UNUSED)
