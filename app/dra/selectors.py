"""Which devices a CEL selector accepts. Devices that are alike in all that it reads share one evaluation."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache

from cachetools import LRUCache

from app.dra.slices import Device

_MOST_VERDICTS = 200_000
_STRING = r"""(?:"([^"\\]*)"|'([^'\\]*)')"""
_ONE_VALUE = re.compile(
    rf"\bdevice\.(?:driver\b|allowMultipleAllocations\b|(?:attributes|capacity)\[{_STRING}\]"
    rf"(?:\.\??(\w+)\b(?!\s*\()|\[{_STRING}\]))"
)

_verdicts: LRUCache[Hashable, bool | str] = LRUCache(_MOST_VERDICTS)


class _Selector:
    def __init__(self, text: str) -> None:
        from app.dra.cel import compile_selector

        self._text, self._evaluate, self._names = text, compile_selector(text), _names_read(text)

    def verdict(self, device: Device) -> bool | str:
        seen: Hashable = device.attributes
        if self._names is not None:
            seen = tuple([device.attributes.get(name) for name in self._names])
        key = (self._text, device.id.driver, device.is_shared, device.capacity, seen)
        if (verdict := _verdicts.get(key)) is None:
            verdict = _verdicts[key] = self._evaluate(device)
        return verdict


def _names_read(text: str) -> list[str] | None:
    """With and without their domains. None unless it plainly reads single values."""
    if re.search(r"\bdevice\b", _ONE_VALUE.sub("", text)):
        return None
    read = ((a or b, c or d or e) for a, b, c, d, e in _ONE_VALUE.findall(text))
    return [each for domain, name in read if name for each in (name, f"{domain}/{name}")]


@lru_cache(maxsize=1024)
def _compiled(text: str) -> _Selector | str:
    try:
        return _Selector(text)
    except ValueError as error:
        return str(error)


def flaw_in(selectors: Iterable[str]) -> str:
    """Why one of them cannot be compiled."""
    return next((found for found in map(_compiled, selectors) if isinstance(found, str)), "")


def accepts(selectors: Iterable[str], device: Device) -> bool | str:
    """The first that does not accept it decides. A string is that one's error."""
    for selector in map(_compiled, selectors):
        verdict = selector if isinstance(selector, str) else selector.verdict(device)
        if verdict is not True:
            return verdict
    return True
