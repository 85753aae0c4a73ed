"""Pods and nodes as people type them: keys in any case, numbers for quantities, most fields left out.

The schema is Kubernetes's own. It only checks and tidies, and drops no field, not even one that it does not
know. Meaning is given to the result by the same reader that the cache uses.
"""

from functools import partial
from typing import Annotated

from pydantic import ConfigDict, GetPydanticSchema, RootModel
from pydantic_core import CoreSchema
from pydantic_core import core_schema as core

from app.kube.schema import fields_of
from app.model.quantity import thousandths
from app.model.shared import Json
from app.web.lenient import respelled, spelling_of

# What the generated models do not say.
_QUANTITIES = {"limits", "requests", "overhead", "capacity", "allocatable", "allocatedResources"}
_REQUIRED = {
    "V1Pod": ("spec",),
    "V1PodSpec": ("containers",),
    "V1Node": ("metadata",),
    "V1NodeSelectorRequirement": ("key", "operator"),
}


def _quantity(value: object) -> str:
    if thousandths(value) < 0:
        raise ValueError("a quantity cannot be negative")
    return str(value)


def _text(value: object) -> object:
    """YAML reads an unquoted true as a boolean, and nothing as null."""
    return str(value).lower() if isinstance(value, bool) else "" if value is None else value


_TEXT = core.no_info_before_validator_function(_text, core.str_schema(coerce_numbers_to_str=True))
_QUANTITY = core.no_info_plain_validator_function(
    _quantity, json_schema_input_schema=core.union_schema([core.str_schema(), core.float_schema()])
)
_SCALARS = {"str": _TEXT, "datetime": _TEXT, "int": core.int_schema(), "bool": core.bool_schema()}


def _schema(kind: str) -> CoreSchema:
    if kind.startswith("list["):
        return core.list_schema(_schema(kind[len("list[") : -1]), fail_fast=True)
    if kind.startswith("dict(str, "):
        return core.dict_schema(_TEXT, _schema(kind[len("dict(str, ") : -1]), fail_fast=True)
    if kind.islower():
        return _SCALARS.get(kind, core.any_schema())
    fields = {
        key: core.typed_dict_field(_field(key, of_field), required=key in _REQUIRED.get(kind, ()))
        for key, of_field in fields_of(kind)
    }
    tidy = partial(respelled, spelling_of(fields))
    return core.no_info_before_validator_function(
        tidy, core.typed_dict_schema(fields, extra_behavior="allow"), ref=kind
    )


def _field(key: str, kind: str) -> CoreSchema:
    if key in _QUANTITIES and kind.startswith("dict"):
        return core.dict_schema(_TEXT, _QUANTITY, fail_fast=True)
    if key == "containers":
        return core.list_schema(_schema("V1Container"), min_length=1, fail_fast=True)
    return core.int_schema(ge=-(2**31), lt=2**31) if key == "priority" else _schema(kind)


def _as_in_kubernetes(model: str) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: _schema(model))


class _Deferred(RootModel[Json]):
    """Built on first use, so that a command that posts nothing need not load the generated models."""

    model_config = ConfigDict(defer_build=True)


class Pod(_Deferred):
    """A v1 Pod. Explain also takes whole workloads, and the verbs take one for its pod."""

    root: Annotated[Json, _as_in_kubernetes("V1Pod")]


class Node(_Deferred):
    """A v1 Node. Only its name counts once Berth's own watch has seen it."""

    root: Annotated[Json, _as_in_kubernetes("V1Node")]
