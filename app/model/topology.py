"""Where a job wants its pods kept together: by our annotations, Kueue's, or Volcano's PodGroup."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from app.model.replica_topology import (
    KUEUE_WORKLOAD,
    REPLICA_KEYS,
    SLICE_KEYS,
    Part,
    exclusive_parts,
    read_slices,
    slices_of,
)
from app.model.selector import Requirement, Selector, read_label_selector
from app.model.shared import Json, shared

REQUIRED = "kube-berth.io/required-topology"
PREFERRED = "kube-berth.io/preferred-topology"
SUBGROUP = "kube-berth.io/subgroup"
SUBGROUP_TOPOLOGY = "kube-berth.io/subgroup-topology"
HOSTNAME = "kubernetes.io/hostname"

_KUEUE_REQUIRED = "kueue.x-k8s.io/podset-required-topology"
_KUEUE_PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"
_KEYS = REPLICA_KEYS | {REQUIRED, PREFERRED, SUBGROUP_TOPOLOGY, _KUEUE_REQUIRED, _KUEUE_PREFERRED}
# These name a template, whose pods may have several controllers.
_TEMPLATE_LABELS = (
    "kueue.x-k8s.io/podset",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "training.kubeflow.org/replica-type",
    "ray.io/group",
)


class Level(NamedTuple):
    """A node label's key, or a tier of HyperNodes by its name or number."""

    label: str = ""
    tier_name: str = ""
    tier: int = 0

    def __str__(self) -> str:
        return self.label or self.tier_name or f"tier {self.tier}"


class Togetherness(NamedTuple):
    level: Level
    required: bool


class PodTopology(NamedTuple):
    """What one pod's annotations ask for, for each set of pods that it is in."""

    gang: tuple[Togetherness, ...] = ()
    template: tuple[Togetherness, ...] = ()
    template_name: str = ""
    subgroup: tuple[Togetherness, ...] = ()
    by_controller: bool = True  # no label names its template
    parts: tuple[Part, ...] = ()


class SubgroupPolicy(NamedTuple):
    name: str
    selector: Selector
    keys: tuple[str, ...]
    size: int
    minimum: int  # of whole subgroups
    topology: tuple[Togetherness, ...]
    is_inner: bool = False  # it lies within another policy's subgroup, and has only a topology

    def values_of(self, labels: Mapping[str, str]) -> tuple[str, ...] | None:
        """Pods with equal values form a subgroup. None for a pod that the policy does not cover."""
        return tuple(labels[key] for key in self.keys) if self.selector.matches(labels) else None


def read_pod_topology(notes: Json, labels: Json, spec: Json, role: str) -> PodTopology | None:
    if _KEYS.isdisjoint(notes):
        return None
    pinned = spec.get("nodeSelector") or {}
    placed_by_kueue = KUEUE_WORKLOAD in notes and HOSTNAME in pinned

    def asked(required: str, preferred: str = "") -> tuple[Togetherness, ...]:
        keys = (key for key in (required, preferred) if key in notes)
        return tuple(Togetherness(Level(str(notes[key]).strip() or '""'), key == required) for key in keys)

    template = tuple(
        wish
        for wish in asked(_KUEUE_REQUIRED, _KUEUE_PREFERRED)
        if not (placed_by_kueue or wish.level.label in pinned)
    )
    names = dict.fromkeys(filter(None, (role, *map(labels.get, _TEMPLATE_LABELS)))) if template else ()
    slices = (part for part in slices_of(notes, labels) if not (placed_by_kueue or part.label in pinned))
    return shared(
        PodTopology(
            asked(REQUIRED, PREFERRED),
            template,
            "/".join(names),
            asked(SUBGROUP_TOPOLOGY),
            not any(map(labels.get, _TEMPLATE_LABELS)),
            (*exclusive_parts(notes, labels), *slices),
        )
    )


def topology_flaw(notes: Json, labels: Iterable[tuple[str, str]], *, is_alone: bool) -> str:
    if SUBGROUP_TOPOLOGY in notes and SUBGROUP not in dict(labels):
        return f"the annotation {SUBGROUP_TOPOLOGY} needs the label {SUBGROUP}"
    if SUBGROUP_TOPOLOGY in notes and is_alone:
        return f"the annotation {SUBGROUP_TOPOLOGY} needs a gang or a controller"
    return "" if KUEUE_WORKLOAD in notes else _slice_flaw(notes, labels, is_alone=is_alone)


def _slice_flaw(notes: Json, labels: Iterable[tuple[str, str]], *, is_alone: bool) -> str:
    """Kueue itself judges the slices of the pods that it has admitted."""
    if SLICE_KEYS.isdisjoint(notes):
        return ""
    try:
        read_slices(notes, dict(labels))
    except ValueError as error:
        return str(error)
    return "Kueue's slice annotations need a gang or a controller" if is_alone else ""


def read_network_topology(given: Json | None) -> tuple[Togetherness, ...]:
    if not given:
        return ()
    mode, tier, name = (given.get(key) for key in ("mode", "highestTierAllowed", "highestTierName"))
    if mode not in (None, "", "hard", "soft"):
        raise ValueError(f"networkTopology.mode must be hard or soft, not {str(mode)[:40]!r}")
    if name and tier is not None:
        raise ValueError("networkTopology has both highestTierAllowed and highestTierName")
    level = Level(tier_name=str(name)) if name else Level(tier=whole_number(given, "highestTierAllowed", 1))
    return (Togetherness(level, mode != "soft"),)


def read_subgroup_policy(given: Json) -> SubgroupPolicy:
    keys = tuple(map(str, given.get("matchLabelKeys") or ()))
    selector = read_label_selector(given.get("labelSelector")) or Selector()
    return SubgroupPolicy(
        str(given.get("name") or "subgroup"),
        Selector((*selector.requirements, *(Requirement(key, "Exists") for key in keys))),
        keys,
        max(whole_number(given, "subGroupSize"), 1),
        whole_number(given, "minSubGroups"),
        read_network_topology(given.get("networkTopology")),
    )


def whole_number(fields: Json, name: str, default: int = 0) -> int:
    value = default if fields.get(name) is None else fields[name]
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"{name} must be a whole number, not {str(value)[:40]!r}")
    return value
