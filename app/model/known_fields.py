"""Finds what a later Kubernetes has added to an object, by a table of what Berth knows.

A table maps each field to what is known below it. It stands for one object, or for a list of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class AnyKey:
    """A map whose keys are names that people choose."""

    values: "Known"


# None accepts anything, and a set has the values of an enumeration.
Known: TypeAlias = "Mapping[str, Known] | AnyKey | frozenset[str] | None"

_LONGEST_NAME = 100


def plain(*fields: str) -> dict[str, Known]:
    """Fields below which there is nothing to check."""
    return dict.fromkeys(fields)


def words(fields: str) -> dict[str, Known]:
    """The same, for a long row of names."""
    return plain(*fields.split())


def one_of(*values: str) -> frozenset[str]:
    return frozenset(values)


def first_unknown(given: object, known: Known) -> str:
    """A field's name, or `field: value` for a value that is not known. Empty if all is known."""
    return min((path[-1] for path in _unknown(given, known)), default="")[:_LONGEST_NAME]


def unknown_paths(given: object, known: Known, root: str = "") -> tuple[str, ...]:
    """All that is not known, such as `spec.tolerations.operator: Near`, where `root` is `spec`."""
    if not (found := _unknown(given, known)):
        return ()
    paths = {".".join(name[:_LONGEST_NAME] for name in (root, *path) if name) for path in found}
    return tuple(sorted(paths))


def _unknown(given: object, known: Known) -> list[tuple[str, ...]]:
    """Every waiting pod comes through here, so a path is only built for what is found."""
    found: list[tuple[str, ...]] = []
    for each in given if isinstance(given, list) else (given,):
        if not isinstance(each, dict):
            continue
        table = dict.fromkeys(each, known.values) if isinstance(known, AnyKey) else known
        if not isinstance(table, dict):
            continue
        for name, value in each.items():
            if name not in table:
                if value not in (None, []):
                    found.append((str(name),))
            elif (below := table[name]) is None:
                continue
            elif isinstance(below, frozenset):
                for word in value if isinstance(value, list) else (value,):
                    if word and str(word) not in below:
                        found.append((f"{name}: {word}",))
            elif value and (deeper := _unknown(value, below)):
                found += [(str(name), *path) for path in deeper]
    return found


_REQUIREMENT = plain("key", "values") | {
    "operator": one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
}
NODE_SELECTOR: Known = {"nodeSelectorTerms": {"matchExpressions": _REQUIREMENT, "matchFields": _REQUIREMENT}}
LABEL_SELECTOR: Known = plain("matchLabels") | {
    "matchExpressions": plain("key", "values") | {"operator": one_of("In", "NotIn", "Exists", "DoesNotExist")}
}
