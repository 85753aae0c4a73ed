"""The `uuid,kind,memory,cores:` lists of the vGPU family of plugins, one segment per container."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from app.devices.cards import Grant
from app.model.scalars import go_int

_SEPARATORS = str.maketrans(",:;", "   ")  # a model's name may hold them


class Entry(NamedTuple):
    device: str
    memory: int
    cores: int

    @property
    def card(self) -> str:
        return self.device.partition("[")[0]  # a MIG instance is `uuid[position]`


class DeviceList(NamedTuple):
    segments: list[list[Entry]]
    intact: bool  # no entry had to be skipped


def decode(text: str) -> DeviceList:
    parsed = [[_entry(piece) for piece in segment.split(":") if piece] for segment in text.split(";")]
    segments = [[entry for entry in segment if entry] for segment in parsed]
    return DeviceList(segments, intact=segments == parsed)


def encode_segments(
    grants: Iterable[Grant], containers: int, kind_of: Callable[[str], str] = lambda card: "NVIDIA"
) -> list[str]:
    """Containers that ask for nothing get an empty segment: plugins go by position."""
    segments = [""] * containers
    for grant in grants:
        device = f"{grant.card}[{grant.placement}]" if grant.placement.geometry else grant.card
        kind = kind_of(grant.card).translate(_SEPARATORS)
        segments[grant.container] += f"{device},{kind},{grant.memory},{grant.cores}:"
    return segments


def comma_list(text: str | None) -> tuple[str, ...]:
    return tuple(item for piece in (text or "").split(",") if (item := piece.strip()))


def _entry(text: str) -> Entry | None:
    fields = text.split(",")
    if len(fields) < 4:
        return None
    memory, cores = go_int(fields[2]), go_int(fields[3])
    if memory is None or cores is None or memory < 0 or cores < 0:
        return None
    return Entry(fields[0], memory, cores)
