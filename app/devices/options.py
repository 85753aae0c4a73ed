"""One dialect's share of `--dialect-option`. A value that makes no sense is a ValueError that names it."""

import re
from collections.abc import Mapping

from app.model.scalars import go_int

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


class Options:
    def __init__(self, dialect: str, given: Mapping[str, str]) -> None:
        self._dialect, self._given = dialect, given

    def number(self, option: str, default: int = 0) -> int:
        number = go_int(self._text(option, str(default)))
        if number is None or number < 0:
            raise self._wrong(option, "a whole number")
        return number

    def choice(self, option: str, *choices: str) -> str:
        """The first is the default."""
        if (text := self._text(option, choices[0])) not in choices:
            raise self._wrong(option, f"one of {', '.join(choices)}")
        return text

    def object_name(self, option: str) -> str:
        if (text := self._text(option, "")) and not _OBJECT_NAME.fullmatch(text):
            raise self._wrong(option, "the name of a Kubernetes object")
        return text

    def _text(self, option: str, default: str) -> str:
        return self._given.get(f"{self._dialect}.{option}", default)

    def _wrong(self, option: str, expected: str) -> ValueError:
        given = self._text(option, "")
        return ValueError(f"the option {self._dialect}.{option} must be {expected}, not {given!r}")
