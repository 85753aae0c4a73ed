"""Label selectors, in their object form and as kubectl spells them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from app.model.scalars import go_int
from app.model.shared import Json


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                actual, bound = go_int(value), go_int("".join(self.values[:1]))
                if actual is None or bound is None:
                    return False
                return actual > bound if self.operator == "Gt" else actual < bound
        return True  # a rule that we do not understand is left to the scheduler

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator}" + (f" ({', '.join(self.values)})" if self.values else "")


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.met_by(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements))


def read_selector(labels: Json | None = None, expressions: list[Json] | None = None) -> Selector:
    exact = (Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))
    general = (Requirement(e["key"], e["operator"], tuple(e.get("values") or ())) for e in expressions or ())
    requirements = (*exact, *general)
    # A CRD without a schema lets anything through.
    if not all(isinstance(part, str) for each in requirements for part in (*each[:2], *each.values)):
        raise ValueError("a selector's keys, operators and values must be text")
    return Selector(requirements)


def read_label_selector(given: Json | None) -> Selector | None:
    """An absent one selects nothing, and an empty one everything."""
    return None if given is None else read_selector(given.get("matchLabels"), given.get("matchExpressions"))


_KEY = r"[A-Za-z0-9][\w./-]*"
_TERM = re.compile(
    rf"(?P<absent>!)?\s*(?P<key>{_KEY})"
    r"(?:\s*(?P<sign>==|=|!=|>|<)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> Selector:
    terms = re.split(r",(?![^(]*\))", text) if text.strip() else []
    return Selector(tuple(_parse_term(term.strip()) for term in terms))


def _parse_term(term: str) -> Requirement:
    match = _TERM.fullmatch(term)
    operator = match and (match["sign"] or match["set"])
    if match is None or (operator and match["absent"]):
        raise ValueError(f"{term!r} is not a selector such as pool=gpu, zone in (a,b) or !spot")
    if not operator:
        return Requirement(match["key"], "DoesNotExist" if match["absent"] else "Exists")
    values = (match["value"] or match["values"] or "").split(",")
    return Requirement(match["key"], _OPERATORS[operator], tuple(value.strip() for value in values))
