"""The sets within a job whose pods belong together: the whole gang, a template, a replica or a subgroup."""

from collections import Counter
from collections.abc import Container, Iterable
from operator import attrgetter
from typing import NamedTuple

from app.model.group import Group
from app.model.pod import Pod
from app.model.replica_topology import Depth
from app.model.topology import SUBGROUP, Level, SubgroupPolicy, Togetherness


class SetKey(NamedTuple):
    depth: int  # wider sets come first
    name: str
    owner: str = ""  # a template's controller
    policy: SubgroupPolicy | None = None  # of a subgroup that must start whole
    labels: tuple[tuple[str, str], ...] = ()  # that all its pods have


WHOLE_GANG = SetKey(Depth.GANG, "")
AFFINE = Depth.AFFINE


def template_of(pod: Pod) -> SetKey | None:
    topology = pod.member.topology
    if not (topology and topology.template):
        return None
    return SetKey(
        Depth.TEMPLATE,
        topology.template_name or "template",
        pod.member.owner if topology.by_controller else "",
    )


def volcano_subgroup_of(pod: Pod, group: Group | None, *, inner: bool = False) -> SetKey | None:
    for policy in group.subgroups if group else ():
        if policy.is_inner == inner and (values := policy.values_of(dict(pod.labels))) is not None:
            return SetKey(
                Depth.INNER_POLICY if inner else Depth.POLICY,
                "/".join((policy.name, *values)),
                policy=policy,
                labels=tuple(zip(policy.keys, values, strict=True)),
            )
    return None


def subgroup_of(pod: Pod) -> SetKey | None:
    return next(
        (
            SetKey(Depth.SUBGROUP, value, labels=((key, value),))
            for key, value in pod.labels
            if key == SUBGROUP
        ),
        None,
    )


def parts_of(pod: Pod) -> dict[SetKey, tuple[Togetherness, ...]]:
    parts = pod.member.topology.parts if pod.member.topology else ()
    return {
        SetKey(part.depth, part.name): (Togetherness(Level(part.label), required=True),) for part in parts
    }


def sets_of(pod: Pod, group: Group | None) -> list[SetKey]:
    """The widest first."""
    keys = [WHOLE_GANG, template_of(pod), subgroup_of(pod)]
    if group and group.subgroups:
        keys += volcano_subgroup_of(pod, group), volcano_subgroup_of(pod, group, inner=True)
    if pod.member.topology:
        keys += parts_of(pod)
    return sorted(filter(None, keys), key=attrgetter("depth"))


def is_in(key: SetKey, pod: Pod, group: Group | None) -> bool:
    """As `key in sets_of(...)`, which is too slow to ask for every subgroup and member."""
    for label in key.labels:
        if label not in pod.labels:
            return False
    return key is WHOLE_GANG or key in sets_of(pod, group)


def asked_by(pod: Pod) -> dict[SetKey, tuple[Togetherness, ...]]:
    """What its annotations ask for each of its sets."""
    if (asked := pod.member.topology) is None:
        return {}
    wishes = (
        (WHOLE_GANG, asked.gang),
        (template_of(pod), asked.template),
        (subgroup_of(pod), asked.subgroup),
    )
    return {key: levels for key, levels in wishes if key and levels} | parts_of(pod)


def is_bound_by(key: SetKey, pod: Pod, wishes: Container[Togetherness]) -> bool:
    """Outside a gang, a level binds only those of a controller's pods that ask for it."""
    return bool(pod.member.group) or any(wish in wishes for wish in asked_by(pod).get(key, ()))


def size_of(subgroup: SetKey) -> int:
    return subgroup.policy.size if subgroup.policy else 1


def lacking_subgroups(
    policies: Iterable[SubgroupPolicy], members: Counter[SetKey]
) -> Counter[SubgroupPolicy]:
    """How many more whole subgroups each policy needs, given how many members each subgroup has."""
    whole = Counter(key.policy for key, count in members.items() if count >= size_of(key))
    return +Counter({policy: policy.minimum - whole[policy] for policy in policies})
