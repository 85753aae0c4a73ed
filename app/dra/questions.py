"""What passes between Berth and the process that runs selectors."""

from typing import NamedTuple

Value = str | int | bool


class Seen(NamedTuple):
    """What a selector can read of one device."""

    driver: str
    is_shared: bool
    attributes: tuple[tuple[str, str, Value | tuple[Value, ...]], ...]  # name, kind and value
    capacity: tuple[tuple[str, int], ...]  # in thousandths


class Question(NamedTuple):
    text: str
    devices: tuple[Seen, ...]


class Answer(NamedTuple):
    verdicts: list[bool | str]  # a string is the error on that device
    flaw: str = ""  # why there are no verdicts; it follows the words "a selector"
