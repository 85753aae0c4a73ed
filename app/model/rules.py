"""The rules by which a pod chooses nodes, as far as they can be judged from the node alone."""

from dataclasses import dataclass
from typing import NamedTuple

from app.model.node import Node, Taint
from app.model.selector import Selector, read_selector
from app.model.shared import Json, shared

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def covers(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.value == taint.value if self.operator == "Equal" else True


class AffinityTerm(NamedTuple):
    labels: Selector
    fields: Selector

    def matches(self, node: Node) -> bool:
        if not self.labels.requirements and not self.fields.requirements:
            return False
        return self.labels.matches(node.labels) and self.fields.matches({"metadata.name": node.name})

    def __str__(self) -> str:
        return ", ".join(filter(None, (str(self.labels), str(self.fields))))


class Preference(NamedTuple):
    weight: int
    term: AffinityTerm


@dataclass(frozen=True, slots=True)
class Rules:
    selector: Selector = Selector()  # noqa: RUF009 (frozen)
    affinity: tuple[AffinityTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    preferred: tuple[Preference, ...] = ()  # node affinity
    has_preferences: bool = False  # those, or soft rules between pods, which only the scheduler scores

    def barred_by_cordon(self, node: Node) -> bool:
        return node.cordoned and not self._tolerates(_CORDON)

    def untolerated(self, node: Node) -> Taint | None:
        hard = (taint for taint in node.taints if taint.effect in ("NoSchedule", "NoExecute"))
        return next((taint for taint in hard if not self._tolerates(taint)), None)

    def discouraged_by(self, node: Node) -> bool:
        return any(taint.effect == "PreferNoSchedule" and not self._tolerates(taint) for taint in node.taints)

    def unmet_preference(self, node: Node) -> float:
        """The part of the preferred terms' weight that the node does not earn, from 0 to 1."""
        unmet = sum(weight for weight, term in self.preferred if not term.matches(node))
        return unmet / sum(weight for weight, _ in self.preferred) if unmet else 0

    def affinity_allows(self, node: Node) -> bool:
        return self.affinity is None or any(term.matches(node) for term in self.affinity)

    def _tolerates(self, taint: Taint) -> bool:
        return any(toleration.covers(taint) for toleration in self.tolerations)


NO_RULES = Rules()
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def read_rules(spec: Json) -> Rules:
    affinity = {kind: rule or {} for kind, rule in (spec.get("affinity") or {}).items()}
    spread = {rule.get("whenUnsatisfiable") for rule in spec.get("topologySpreadConstraints") or ()}
    required = affinity.get("nodeAffinity", {}).get(_REQUIRED)
    return shared(
        Rules(
            selector=read_selector(spec.get("nodeSelector")),
            affinity=tuple(map(read_affinity_term, required.get("nodeSelectorTerms") or ()))
            if required
            else None,
            tolerations=tuple(map(read_toleration, spec.get("tolerations") or ())),
            preferred=_read_preferences(affinity.get("nodeAffinity", {}).get(_PREFERRED) or []),
            has_preferences="ScheduleAnyway" in spread or any(r.get(_PREFERRED) for r in affinity.values()),
        )
    )


def _read_preferences(given: list[Json]) -> tuple[Preference, ...]:
    found = (Preference(p.get("weight") or 0, read_affinity_term(p.get("preference") or {})) for p in given)
    return tuple(preference for preference in found if preference.weight > 0)


def read_affinity_term(term: Json) -> AffinityTerm:
    return AffinityTerm(
        read_selector(expressions=term.get("matchExpressions")),
        read_selector(expressions=term.get("matchFields")),
    )


def read_toleration(rule: Json) -> Toleration:
    return Toleration(
        rule.get("key") or "",
        rule.get("operator") or "Equal",
        rule.get("value") or "",
        rule.get("effect") or "",
    )
