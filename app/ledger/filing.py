from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

H = TypeVar("H", bound=Hashable)


class Filing(Generic[H]):
    """Keys, each under a few headings."""

    def __init__(self) -> None:
        self._keys: dict[H, dict[str, None]] = {}
        self._headings: dict[str, tuple[H, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def get(self, heading: H) -> Iterable[str]:
        return self._keys.get(heading, ())

    def file(self, key: str, headings: Collection[H]) -> None:
        """In place of those that it had."""
        for heading in self._headings.pop(key, ()):
            del self._keys[heading][key]
            if not self._keys[heading]:
                del self._keys[heading]
        if headings:
            self._headings[key] = tuple(headings)
        for heading in headings:
            self._keys.setdefault(heading, {})[key] = None
