"""The rules by which a pod chooses nodes, as far as they can be judged from the node alone."""

from dataclasses import dataclass
from typing import NamedTuple

from app.model.declared_features import may_need_a_feature, needed_features
from app.model.known_fields import NODE_SELECTOR, first_unknown, unknown_paths
from app.model.known_pod import POD_SPEC, PREFERRED, REQUIRED, TOLERATION
from app.model.node import Node, Taint
from app.model.scalars import canonical_int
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
        if self.operator in ("Gt", "Lt"):
            actual, bound = canonical_int(taint.value), canonical_int(self.value)
            if actual is None or bound is None:
                return False
            return actual > bound if self.operator == "Gt" else actual < bound
        return self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)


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
    features: tuple[str, ...] = ()  # which the node must declare
    may_need_a_feature: bool = False  # one more, in some releases
    unknown: str = ""  # something in the pod's spec that Berth does not know, and that may close nodes to it

    def doubt_about(self, node: Node) -> str:
        """What the node has that Berth does not know, and that may close it to the pod."""
        taints = self.unknown_taints(node)
        return f"the effect of the taint {taints[0]}" if taints else node.unknown

    def unknown_taints(self, node: Node) -> list[Taint]:
        """Those that it does not tolerate, and whose effect Berth does not know."""
        return [taint for taint in node.taints if not (taint.is_known or self._tolerates(taint))]

    def undeclared(self, node: Node) -> list[str]:
        return [feature for feature in self.features if feature not in node.features]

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


def read_rules(spec: Json) -> Rules:
    """A rule with a part that Berth does not know closes no node here. It is left to kube-scheduler."""
    affinity = {kind: rule or {} for kind, rule in (spec.get("affinity") or {}).items()}
    required = affinity.get("nodeAffinity", {}).get(REQUIRED)
    tolerations = spec.get("tolerations") or ()
    spread = spec.get("topologySpreadConstraints") or ()
    hard_spread = [rule for rule in spread if rule.get("whenUnsatisfiable") != "ScheduleAnyway"]
    hard = spec | {"topologySpreadConstraints": hard_spread} if spread else spec
    unknown = min(unknown_paths(hard, POD_SPEC, "spec"), default="")
    if unknown and first_unknown(required, NODE_SELECTOR):
        required = None
    prefers = any(rule.get(PREFERRED) for rule in affinity.values() if isinstance(rule, dict))
    return shared(
        Rules(
            selector=read_selector(spec.get("nodeSelector")),
            affinity=tuple(map(read_affinity_term, required.get("nodeSelectorTerms") or ()))
            if required
            else None,
            tolerations=tuple(map(_at_its_widest if unknown else read_toleration, tolerations)),
            preferred=_read_preferences(affinity.get("nodeAffinity", {}).get(PREFERRED) or []),
            has_preferences=prefers or len(hard_spread) < len(spread),
            features=needed_features(spec),
            may_need_a_feature=may_need_a_feature(spec),
            unknown=unknown,
        )
    )


def _at_its_widest(rule: Json) -> Toleration:
    toleration = read_toleration(rule)
    return toleration._replace(operator="Exists") if first_unknown(rule, TOLERATION) else toleration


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
