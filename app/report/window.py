"""The part of a long list that was asked for."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from typing_extensions import TypedDict

T = TypeVar("T")


class Listing(TypedDict):
    total: int  # whatever the search
    matched: int
    offset: int
    limit: int
    items: Sequence[object]


class Window(NamedTuple):
    words: tuple[str, ...]  # in lower case; a match has them all
    offset: int
    limit: int

    def matches(self, *texts: str) -> bool:
        if not self.words:
            return True
        text = " ".join(texts).lower()
        return all(word in text for word in self.words)

    def cut(self, matched: Sequence[T]) -> Sequence[T]:
        start = self._start(len(matched))
        return matched[start : start + self.limit]

    def listing(self, total: int, matched: int, items: Sequence[object]) -> Listing:
        start = self._start(matched)
        return {"total": total, "matched": matched, "offset": start, "limit": self.limit, "items": items}

    def _start(self, matched: int) -> int:
        """A list may have shrunk since its reader turned the page, who then gets the last one."""
        return self.offset if self.offset < matched else max(matched - 1, 0) // self.limit * self.limit
