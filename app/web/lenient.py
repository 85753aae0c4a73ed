"""Keys are matched as Go matches them, whatever their case, and null stands for a missing field."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel


def spelling_of(keys: Iterable[str]) -> dict[str, str]:
    return {key.lower(): key for key in keys}


def respelled(spelling: Mapping[str, str], given: Any) -> Any:
    """Keys that `spelling` does not know are kept as they are."""
    if not isinstance(given, dict):
        return given
    return {
        spelling.get(str(key).lower(), str(key)): value for key, value in given.items() if value is not None
    }


class Lenient(BaseModel):
    """The base of every request model."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        return respelled(_spelling(cls), given)


@cache
def _spelling(model: type[BaseModel]) -> dict[str, str]:
    return spelling_of(field.alias for field in model.model_fields.values() if field.alias)
