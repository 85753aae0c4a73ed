"""The gang that a pod is in by its owner: its name, its minimum, and the members that come later."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from app.model.decoding import UNREADABLE
from app.model.group import Group
from app.model.kin import GANG, Kin, Seat
from app.model.membership import GroupKey
from app.model.shared import Json
from app.workloads.outline import MOST_PODS, Outline, Place, Role
from app.workloads.table import BY_RESOURCE

_MOST_TEXT = 8 * 2**20  # of the manifests of one gang, each of which takes time to make and to read
MISPLACED = (
    f"{GANG} belongs on its pod template, as an annotation, and does not reach the pods from elsewhere"
)


class Late(NamedTuple):
    """Members that their controller makes only after others are bound or ready."""

    seat: Seat
    number: int
    stage: int  # 1 or more. A stage comes only after all lower ones
    manifest: Json | None  # None is like an existing pod of the same replica
    has_leaders_spec: bool = False  # the manifest is needed only for its labels


class _Gang(NamedTuple):
    name: str
    outline: Outline
    roles: list[Role]


def needs_owner(kin: Kin) -> bool:
    """Whether the pod should wait a moment for its owner to be seen."""
    return kin.must_be_gang if BY_RESOURCE[kin.kind].is_opt_in else not kin.size


def gang_key(namespace: str, kin: Kin, outline: Outline | None, *, apart: bool = False) -> GroupKey | None:
    """None for a pod that starts alone. With `apart`, each stage is a gang of its own."""
    if BY_RESOURCE[kin.kind].is_opt_in and not kin.must_be_gang:
        return None
    if (gang := _gang_of(kin, outline, apart)) is None:
        return None
    if sum(role.pods for role in gang.roles) < 2 and not (kin.must_be_gang or gang.outline.refusal):
        return None
    return GroupKey(kin.kind, namespace, gang.name, kin.run or gang.outline.uid)


def group_of(key: GroupKey, kin: Kin, outline: Outline | None, *, apart: bool = False) -> Group:
    """For a key that `gang_key` gave."""
    if (gang := _gang_of(kin, outline, apart)) is None:
        return Group(key, "", problem="its owner cannot be read")
    outline, roles = gang.outline, gang.roles
    by_role = sorted((role.name, role.minimum) for role in roles if role.name and role.minimum)
    stated = min(outline.minimum, sum(role.pods for role in roles))
    wished_apart = any(role.wish not in ("", "true") for role in roles)
    return Group(
        key,
        outline.uid,
        outline.created,
        max(sum(role.minimum for role in roles), stated, 1),
        tuple(by_role),
        topology=outline.topology,
        subgroups=outline.subgroups,
        problem=outline.refusal or (MISPLACED if wished_apart else ""),
        ended_by_role=tuple((role.name, role.ended) for role in roles if role.ended),
    )


def was_wished_a_gang(outline: Outline, role_name: str) -> bool:
    """For a pod that is in none. Starting it alone would drop what its owner's metadata asks for."""
    role = outline.role(role_name)
    return role is not None and role.size > 1 and role.wish not in ("", "false")


def late_members(namespace: str, kin: Kin, outline: Outline | None, *, apart: bool = False) -> Sequence[Late]:
    """All of them, whether or not they exist yet. Empty for a gang that is too large to imagine."""
    if (gang := _gang_of(kin, outline, apart)) is None:
        return ()
    roles = [role for role in gang.roles if role.minimum and (role.stage or role.is_leader_first)]
    if sum(role.pods for role in roles) > MOST_PODS:
        return ()
    members, text = [], 0
    try:
        for role in roles:
            text_each = len(str(role.template))
            for late in _late_in(namespace, kin, role):
                if (text := text + text_each) > _MOST_TEXT:
                    return ()
                members.append(late)
    except UNREADABLE:  # the API server would refuse these pods too
        return ()
    return members


def _late_in(namespace: str, kin: Kin, role: Role) -> Iterator[Late]:
    leaders = int(role.is_leader_first)
    for replica in role.replicas:
        if role.template is None:
            yield Late(Seat(role.name, str(replica)), role.size, 2 * role.stage, None)
            continue
        first = Place(namespace, kin, role, replica, role.first_index)
        leaders_part = None if role.stage else _made(first)[0].part
        if leaders and role.stage:
            yield from _by_seat(first, 1, 2 * role.stage)
        others = first._replace(ordinal=first.ordinal + leaders)
        for late in _by_seat(others, role.size - leaders, 2 * role.stage + leaders):
            # The leader shows what admission will add to the template, so it is the better likeness.
            yield late._replace(manifest=None) if late.seat.part == leaders_part else late


def _by_seat(first: Place, number: int, stage: int) -> Iterator[Late]:
    """Each seat is one run of ordinals."""
    ordinals = range(first.ordinal, first.ordinal + number)
    while ordinals:
        seat, manifest = _made(first._replace(ordinal=ordinals[0]))
        length = bisect(ordinals, False, lo=1, key=partial(_is_past, first, seat))
        yield Late(seat, length, stage, manifest, first.role.has_leaders_spec)
        ordinals = ordinals[length:]


def _is_past(first: Place, seat: Seat, ordinal: int) -> bool:
    return _made(first._replace(ordinal=ordinal))[0] != seat


def _made(place: Place) -> tuple[Seat, Json]:
    kind = BY_RESOURCE[place.kin.kind]
    pod = kind.pod(place)
    pod["metadata"] |= {"namespace": place.namespace, "name": f"{place.kin.owner}-{place.role.name}"}
    kin = kind.kin(kind, pod["metadata"])
    return kin.seat if kin else Seat(place.role.name), pod


def _gang_of(kin: Kin, outline: Outline | None, apart: bool) -> _Gang | None:
    if outline and (outline.problem or (kin.uid and kin.uid != outline.uid)):
        outline = None  # it cannot be read, or is another object of the same name
    name = kin.owner
    if stated := BY_RESOURCE[kin.kind].stated:
        outline, name = stated(kin, outline), _joined(name, kin.seat.replica)
        apart = False  # a leader is of no use without its workers
    if outline is None:
        return None
    own = outline.role(kin.seat.role)
    if own is None:
        return None
    if own.gang is None:
        return _Gang(_joined(name, own.name), outline, [own]) if kin.must_be_gang else None
    roles = [role for role in outline.roles if role.gang == own.gang]
    if apart and any(role.stage for role in roles):
        roles = [role._replace(stage=0) for role in roles if role.stage == own.stage]
        first = next((role for role in roles if role.pods), own)
        return _Gang(_joined(name, first.name), outline, roles)
    return _Gang(_joined(name, own.gang), outline, roles)


def _joined(name: str, suffix: str) -> str:
    return f"{name}-{suffix}" if suffix else name
