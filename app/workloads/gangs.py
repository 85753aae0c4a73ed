"""The gang that a pod is in by its owner: its name, its minimum, and the members that come later."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.model.group import Group
from app.model.kin import Kin, Seat
from app.model.membership import GroupKey
from app.model.shared import Json
from app.workloads.outline import MOST_PODS, Outline, Place, Role
from app.workloads.table import BY_RESOURCE, JOB


class Late(NamedTuple):
    """Members that their controller makes only after others are bound or ready."""

    seat: Seat
    number: int
    stage: int  # 1 or more. A stage comes only after all lower ones
    manifest: Json | None  # None is like an existing pod of the same replica


class _Gang(NamedTuple):
    name: str
    outline: Outline
    roles: list[Role]


def needs_owner(kin: Kin) -> bool:
    """Whether the pod should wait a moment for its owner to be seen."""
    return kin.must_be_gang if kin.kind == JOB.resource else not kin.size


def gang_key(namespace: str, kin: Kin, outline: Outline | None, *, apart: bool = False) -> GroupKey | None:
    """None for a pod that starts alone. With `apart`, each stage is a gang of its own."""
    if kin.kind == JOB.resource and not kin.must_be_gang:
        return None
    if (gang := _gang_of(kin, outline, apart)) is None:
        return None
    if sum(role.pods for role in gang.roles) < 2 and not kin.must_be_gang:
        return None
    return GroupKey(kin.kind, namespace, gang.name, kin.run or gang.outline.uid)


def group_of(key: GroupKey, kin: Kin, outline: Outline | None, *, apart: bool = False) -> Group:
    """For a key that `gang_key` gave."""
    if (gang := _gang_of(kin, outline, apart)) is None:
        return Group(key, "", problem="its owner cannot be read")
    outline, roles = gang.outline, gang.roles
    by_role = sorted((role.name, role.minimum) for role in roles if role.name and role.minimum)
    stated = min(outline.minimum, sum(role.pods for role in roles))
    return Group(
        key,
        outline.uid,
        outline.created,
        max(sum(role.minimum for role in roles), stated, 1),
        tuple(by_role),
        topology=outline.topology,
        subgroups=outline.subgroups,
        problem=outline.refusal,
    )


def late_members(namespace: str, kin: Kin, outline: Outline | None, *, apart: bool = False) -> Sequence[Late]:
    """All of them, whether or not they exist yet. None for a gang that is too large to imagine."""
    if (gang := _gang_of(kin, outline, apart)) is None:
        return ()
    roles = [role for role in gang.roles if role.minimum and (role.stage or role.is_leader_first)]
    if sum(role.pods for role in roles) > MOST_PODS:
        return ()
    return [late for role in roles for late in _late_in(namespace, kin, role)]


def _late_in(namespace: str, kin: Kin, role: Role) -> Iterator[Late]:
    make, leaders = BY_RESOURCE[kin.kind].pod, int(role.is_leader_first)
    for replica in role.replicas:
        for is_leader, first, number, stage in (
            (True, 0, leaders, 2 * role.stage),
            (False, leaders, role.size - leaders, 2 * role.stage + leaders),
        ):
            if number and stage:
                place = Place(namespace, kin, role, replica, role.first_index + first)
                manifest = make(place) if role.template and role.stage else None
                if manifest:
                    manifest["metadata"] |= {"namespace": namespace, "name": f"{kin.owner}-{role.name}"}
                yield Late(Seat(role.name, str(replica), is_leader), number, stage, manifest)


def _gang_of(kin: Kin, outline: Outline | None, apart: bool) -> _Gang | None:
    if outline and (outline.problem or (kin.uid and kin.uid != outline.uid)):
        outline = None  # it cannot be read, or is another object of the same name
    name = kin.owner
    if stated := BY_RESOURCE[kin.kind].stated:
        outline, name = stated(kin, outline), _joined(name, kin.seat.replica)
        apart = False  # a leader is of no use without its workers
    if outline is None:
        return None
    own = next((role for role in outline.roles if role.name == kin.seat.role), None)
    if own is None or own.gang is None:
        return None
    roles = [role for role in outline.roles if role.gang == own.gang]
    if apart and any(role.stage for role in roles):
        roles = [role._replace(stage=0) for role in roles if role.stage == own.stage]
        return _Gang(_joined(name, roles[0].name), outline, roles)
    return _Gang(_joined(name, own.gang), outline, roles)


def _joined(name: str, suffix: str) -> str:
    return f"{name}-{suffix}" if suffix else name
