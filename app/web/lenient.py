"""The base of every request model: forgiving about spelling, and bounded in the work that it does."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel

_MOST_ITEMS = 400_000  # of lists, and quantities: each takes many times as long to check as to parse
_MOST_FIELDS = 2_000_000  # 400 for each of 5,000 nodes


class TooMuch(Exception):
    """No ValueError, which pydantic would note and then carry on."""


class Budget:
    """For one body. Parts that the models ignore cost nothing."""

    def __init__(self) -> None:
        self._items = self._fields = 0

    def charge(self, values: Iterable[object]) -> None:
        for value in values:
            if isinstance(value, list):
                self._items += len(value)
            elif isinstance(value, dict):
                self._fields += len(value)
        if self._items > _MOST_ITEMS:
            raise TooMuch(f"the body holds more than {_MOST_ITEMS:,} list items and quantities")
        if self._fields > _MOST_FIELDS:
            raise TooMuch(f"the body holds more than {_MOST_FIELDS:,} labels and other fields")


class Lenient(BaseModel):
    """Matches keys as Go does, whatever their case, and takes null for a missing field."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        spelling = _spelling(cls)
        known = {
            name: value
            for key, value in given.items()
            if value is not None and (name := spelling.get(str(key).lower()))
        }
        if isinstance(info.context, Budget):
            info.context.charge(known.values())
        return known


def charged_as_items(given: object, info: ValidationInfo) -> object:
    if isinstance(given, dict) and isinstance(info.context, Budget):
        info.context.charge([list(given)])
    return given


@cache
def _spelling(model: type[BaseModel]) -> dict[str, str]:
    return {field.alias.lower(): field.alias for field in model.model_fields.values() if field.alias}
