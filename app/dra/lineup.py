"""One node's devices, as selectors see them. Nodes that look alike to a selector share one evaluation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

from app.dra.questions import Seen
from app.dra.slices import Device

Names = frozenset[str] | None  # of the attributes that are read; None stands for all

_STRING = r"""(?:"([^"\\]*)"|'([^'\\]*)')"""
_ONE_VALUE = re.compile(
    rf"\bdevice\.(?:driver\b|allowMultipleAllocations\b|(?:attributes|capacity)\[{_STRING}\]"
    rf"(?:\.\??(\w+)\b(?!\s*\()|\[{_STRING}\]))"
)


@lru_cache(maxsize=512)
def names_read(text: str) -> Names:
    """With and without their domains. None unless it plainly reads single values."""
    if re.search(r"\bdevice\b", _ONE_VALUE.sub("", text)):
        return None
    read = ((a or b, c or d or e) for a, b, c, d, e in _ONE_VALUE.findall(text))
    return frozenset(each for domain, name in read if name for each in (name, f"{domain}/{name}"))


def digest(value: object) -> int:
    """A short key that stands for a long value."""
    return int.from_bytes(blake2b(ascii(value).encode(), digest_size=14).digest())


class Lineup:
    __slots__ = ("_digests", "_rest", "devices", "node", "serial")

    def __init__(self, node: str, devices: Sequence[Device], serial: int) -> None:
        self.node, self.devices, self.serial = node, devices, serial
        self._rest = digest([(each.id.driver, each.is_shared, each.capacity) for each in devices])
        self._digests = {name: 0 for each in devices for name in each.attributes}  # 0 until it is read

    def look(self, names: Names) -> int:
        """Equal for lineups whose devices differ only in other attributes than these."""
        look = self._rest
        for name in self._digests if names is None else self._digests.keys() & names:
            if not self._digests[name]:
                values = [tuple(each.attributes.get(name, ())) for each in self.devices]
                self._digests[name] = digest((name, values))
            look ^= self._digests[name]
        return look

    def seen(self, names: Names) -> list[Seen]:
        return [
            Seen(
                device.id.driver,
                device.is_shared,
                tuple([(name, *each) for name, each in device.attributes.items() if _is_in(name, names)]),
                tuple([(name, each.value) for name, each in device.capacity.items()]),
            )
            for device in self.devices
        ]


def _is_in(name: str, names: Names) -> bool:
    return names is None or name in names
