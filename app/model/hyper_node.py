"""Volcano's HyperNode: a set of nodes, or of HyperNodes of lower tiers."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import re2

from app.model.decoding import problem_in
from app.model.known_fields import LABEL_SELECTOR, Known, first_unknown, words
from app.model.selector import Selector, read_label_selector
from app.model.shared import Json
from app.model.topology import whole_number

_QUIET = re2.Options()
_QUIET.log_errors = False
_SELECTOR: Known = {"exactMatch": words("name"), "regexMatch": words("pattern"), "labelMatch": LABEL_SELECTOR}


class Member(NamedTuple):
    is_node: bool
    name: str = ""
    pattern: str = ""  # in RE2's syntax, which never backtracks
    labels: Selector | None = None

    def among(self, candidates: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
        """The names that it selects. `candidates` are labels by name."""
        if self.labels is not None:
            yield from (name for name, labels in candidates.items() if self.labels.matches(labels))
        elif self.pattern:
            yield from filter(re2.compile(self.pattern, _QUIET).search, candidates)
        elif self.name in candidates:
            yield self.name


class HyperNode(NamedTuple):
    name: str
    tier: int = 0
    tier_name: str = ""
    members: tuple[Member, ...] = ()
    problem: str = ""


def read_hyper_node(obj: Json) -> HyperNode:
    name = obj["metadata"]["name"]
    try:
        spec = obj.get("spec") or {}
        members = tuple(map(_read_member, spec.get("members") or ()))
        tier, tier_name = whole_number(spec, "tier"), str(spec.get("tierName") or "")
        return HyperNode(name, tier, tier_name, members, problem_in(obj))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        return HyperNode(name, problem=str(error))


def _read_member(given: Json) -> Member:
    kind, selector = given.get("type"), given.get("selector") or {}
    if kind not in ("Node", "HyperNode"):
        raise ValueError(f"a member's type must be Node or HyperNode, not {str(kind)[:40]!r}")
    if unknown := first_unknown(selector, _SELECTOR):  # no scheduler would correct a wrong guess
        raise ValueError(f"Berth does not know {unknown} in a member's selector")
    name = str((selector.get("exactMatch") or {}).get("name") or "")
    pattern = str((selector.get("regexMatch") or {}).get("pattern") or "")
    labels = read_label_selector(selector.get("labelMatch"))
    if [bool(name), bool(pattern), labels is not None].count(True) != 1:
        raise ValueError("a member needs one of exactMatch, regexMatch and labelMatch")
    if labels is not None and kind != "Node":
        raise ValueError("labelMatch selects only nodes")
    try:
        re2.compile(pattern, _QUIET)
    except re2.error:
        raise ValueError(f"{pattern[:40]!r} is not a regular expression") from None
    return Member(kind == "Node", name, pattern, labels)
