"""Grove's PodGang. A scaled-out replica has a PodGang of its own, whose pods Grove gates until their turn."""

from app.model.kin import Kin, Seat
from app.model.selector import Requirement, Selector
from app.model.shared import Json
from app.model.topology import Level, SubgroupPolicy, Togetherness
from app.workloads.fields import field, listed, mapping, named, number
from app.workloads.outline import Outline, OwnerKind, Role

_GANG, _CLIQUE = "grove.io/podgang", "grove.io/podclique"


def _describe(obj: Json) -> Outline:
    spec, roles, policies, grouped = mapping(obj, "spec"), [], [], list[str]()
    if field(spec, "topologyConstraintGroupConfigs"):
        for name, config in named(spec, "topologyConstraintGroupConfigs"):
            if _levels(config):
                grouped += (cliques := list(map(str, listed(config, "podGroupNames"))))
                policies.append(_policy(name, cliques, config))
    in_a_group = set(grouped)
    for name, clique in named(spec, "podgroups"):
        least = number(clique, "minReplicas", 0)
        roles.append(Role(name, None, max(len(listed(clique, "podReferences")), least), least=least))
        if _levels(clique):
            policies.append(_policy(name, [name], clique)._replace(is_inner=name in in_a_group))
    overlaps = len(in_a_group) < len(grouped)
    return Outline(
        tuple(roles),
        topology=_levels(spec),
        subgroups=tuple(policies),
        refusal="a clique is in more than one of its topologyConstraintGroupConfigs" if overlaps else "",
    )


def _levels(parent: Json) -> tuple[Togetherness, ...]:
    pack = mapping(parent, "topologyConstraint", "packConstraint")
    keys = (key for key in ("required", "preferred") if pack.get(key))
    return tuple(Togetherness(Level(str(pack[key])), key == "required") for key in keys)


def _policy(name: str, cliques: list[str], parent: Json) -> SubgroupPolicy:
    selector = Selector((Requirement(_CLIQUE, "In", tuple(cliques)),))
    return SubgroupPolicy(name, selector, (), 1, 0, _levels(parent))


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    labels = metadata["labels"]
    return Kin(kind.resource, labels[_GANG], seat=Seat(labels[_CLIQUE])) if _CLIQUE in labels else None


POD_GANG = OwnerKind("scheduler.grove.io/v1alpha1", "PodGang", _GANG, _kin, _describe)
