"""Finds what a later Kubernetes has added to an object, by a table of what Berth knows.

A table maps each field to what is known below it. It stands for one object, or for a list of them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class AnyKey:
    """A map whose keys are names that people choose."""

    values: "Known"


# None accepts anything, and a set has the values of an enumeration.
Known: TypeAlias = "Mapping[str, Known] | AnyKey | frozenset[str] | None"


def plain(*fields: str) -> dict[str, Known]:
    """Fields below which there is nothing to check."""
    return dict.fromkeys(fields)


def one_of(*values: str) -> frozenset[str]:
    return frozenset(values)


def first_unknown(given: object, known: Known) -> str:
    """A field's name, or `field: value` for a value that is not known. Empty if all is known."""
    return min(_unknown(given, known, ""), default="")[:100]


def _unknown(given: object, known: Known, field: str) -> Iterator[str]:
    if isinstance(given, list):
        for each in given:
            yield from _unknown(each, known, field)
    elif isinstance(known, frozenset):
        if given and str(given) not in known:
            yield f"{field}: {given}"
    elif known is not None and isinstance(given, dict):
        for name, value in given.items():
            if isinstance(known, AnyKey):
                yield from _unknown(value, known.values, name)
            elif name not in known:
                yield from () if value in (None, []) else (name,)
            elif known[name] is not None:
                yield from _unknown(value, known[name], name)


_REQUIREMENT = plain("key", "values") | {
    "operator": one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
}
NODE_SELECTOR: Known = {"nodeSelectorTerms": {"matchExpressions": _REQUIREMENT, "matchFields": _REQUIREMENT}}
