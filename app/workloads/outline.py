"""What an owner says of the pods that it makes, in the same terms for every kind."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from sys import intern
from typing import NamedTuple

from app.model.decoding import UNREADABLE
from app.model.documents import BadDocument
from app.model.kin import GANG, Kin
from app.model.membership import read_membership
from app.model.scalars import read_time
from app.model.shared import Json, shared
from app.model.time_limit import read_time_limit, time_limit_flaw
from app.model.topology import SubgroupPolicy, Togetherness
from app.workloads.fields import controller_of, field, mapping

MOST_PODS = 10_000  # that are imagined, for one gang or one posted file

_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"


class Role(NamedTuple):
    """The pods of one template."""

    name: str
    template: Json | None
    size: int  # of each replica: the pods that run at once
    replicas: range = range(1)  # such as the Jobs of a JobSet's role
    least: int | None = None  # how many of all its pods the gang needs. None is all
    ended: int = 0  # how many of them have ended for good, and are left out of that
    gang: str | None = ""  # roles with the same value start together. With None, each pod starts alone
    stage: int = 0  # its pods are made only once those of its gang's lower stages are bound or ready
    is_leader_first: bool = False  # in each replica, the other pods are made only once the first is bound
    first_index: int = 0
    has_leaders_spec: bool = False  # its template is also that of its replica's leader
    after: frozenset[str] = frozenset()  # the roles that have ended by the time it is made
    wish: str = ""  # the value of the gang annotation, if that is on its owner in place of its template

    @property
    def pods(self) -> int:
        return self.size * len(self.replicas)

    @property
    def minimum(self) -> int:
        return self.pods if self.least is None else min(self.least, self.pods)


class Outline(NamedTuple):
    roles: tuple[Role, ...] = ()
    uid: str = ""
    created: float = 0
    is_suspended: bool = False
    kueue_queue: str = ""  # the LocalQueue that it names
    time_limit: float = 0  # that it states itself, for pods that state none
    time_limit_flaw: str = ""
    runs_whole: bool = False  # a Job all of whose pods are meant to run at once
    minimum: int = 0  # of the whole gang, where that is more than its roles need
    topology: tuple[Togetherness, ...] = ()
    subgroups: tuple[SubgroupPolicy, ...] = ()
    refusal: str = ""  # what it asks for that cannot be honoured, so that its gang must wait
    problem: str = ""  # why it cannot be read

    def role(self, name: str) -> Role | None:
        return next((role for role in self.roles if role.name == name), None)

    @property
    def at_once(self) -> int:
        """How many pods are meant to run at once now."""
        return sum(role.minimum for role in self.roles)


class Place(NamedTuple):
    """Which of its owner's pods one is."""

    namespace: str
    kin: Kin  # that names the owner and its run
    role: Role
    replica: int
    ordinal: int  # within its replica


def _no_pods(place: Place) -> Json:
    raise BadDocument("it holds no pod template")


class OwnerKind(NamedTuple):
    version: str  # as in apiVersion
    name: str
    label: str  # that its pods carry, with the owner's name
    kin: Callable[["OwnerKind", Json], Kin | None]  # from a pod's metadata
    describe: Callable[[Json], Outline] | None = (
        None  # with every template. None for a kind that is not watched
    )
    pod: Callable[[Place], Json] = _no_pods  # as the operator would make it
    # For a kind whose pods state the size: the outline of that pod's gang, even if the owner is unknown.
    stated: Callable[[Kin, Outline | None], Outline | None] | None = None
    older: tuple[str, ...] = ()  # other values of apiVersion, that a cluster may serve instead
    is_opt_in: bool = False  # its pods are a gang only if they say so

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    def uid_in(self, metadata: Json) -> str:
        """Of a pod's controller, if that is of this kind."""
        owner = controller_of(metadata)
        return str(owner.get("uid") or "") if owner.get("kind") == self.name else ""

    @property
    def resource(self) -> str:
        return intern(f"{self.plural}.{self.version.partition('/')[0]}")

    def read(self, obj: Json) -> Outline:
        """What is kept of a watched object. Templates are needed only where some pods come late."""
        try:
            outline = self.outline(obj)
        except UNREADABLE as error:
            return Outline(uid=str(field(obj, "metadata", "uid") or ""), problem=str(error))
        if any(role.stage or role.is_leader_first for role in outline.roles):
            return outline
        return outline._replace(roles=tuple(map(_lean, outline.roles)))

    def outline(self, obj: Json) -> Outline:
        metadata, spec = mapping(obj, "metadata"), mapping(obj, "spec")
        # A job that is resumed gets a new startTime, and has not been waiting while it was suspended.
        since = metadata.get("creationTimestamp"), field(obj, "status", "startTime")
        outline = self.describe(obj) if self.describe else Outline()
        notes, labels = mapping(metadata, "annotations"), mapping(metadata, "labels")
        return outline._replace(
            roles=tuple(with_wish(role, metadata) for role in outline.roles),
            uid=str(metadata.get("uid") or ""),
            created=max(read_time(str(each)) or 0 for each in since),
            is_suspended=True in (spec.get("suspend"), field(spec.get("runPolicy"), "suspend")),
            kueue_queue=shared(str(labels.get(_KUEUE_QUEUE) or "")),
            time_limit=read_time_limit(notes, labels, {}),
            time_limit_flaw=time_limit_flaw({"annotations": notes, "labels": labels}, {}),
        )


def with_wish(role: Role, metadata: Json) -> Role:
    """Notes a wish for a gang, or for none, in the metadata of an object that does not pass it on to pods."""
    wish = (mapping(metadata, "labels") | mapping(metadata, "annotations")).get(GANG)
    if wish is None or role.wish or GANG in mapping(role.template, "metadata", "annotations"):
        return role
    return role._replace(wish=str(wish).lower()[:8] or "empty")


def _lean(role: Role) -> Role:
    return shared(role._replace(template=None))  # type: ignore[type-var]  # only a template has no hash


class Wait(NamedTuple):
    """A role's pods are made only once another role is ready, or complete."""

    role: str
    until_complete: bool = False


def into_gangs(roles: Iterable[Role], waits: Mapping[str, Sequence[Wait]] = {}) -> tuple[Role, ...]:
    """Gives each role its gang and its stage. A role can wait only for those before it.

    A gang must never wait for a pod that cannot join it. So roles are one gang only if they go to the same
    scheduler, and if they wait for the same things outside the gang.
    """
    done: dict[str, Role] = {}
    sides: dict[str, Hashable] = {}
    outside: dict[str, frozenset[str]] = {}
    gangs: dict[Hashable, str] = {}
    for role in roles:
        if role.name in done:
            raise BadDocument(f"two of its roles are called {role.name[:63]}")
        side = sides[role.name] = _side_of(role)
        own = [wait for wait in waits.get(role.name, ()) if wait.role in done]
        awaited = frozenset(wait.role for wait in own if wait.until_complete or sides[wait.role] != side)
        awaited = outside[role.name] = awaited.union(*(outside[wait.role] for wait in own))
        gang = None if side is None else gangs.setdefault((side, awaited), role.name if gangs else "")
        before = (done[wait.role] for wait in own)
        stages = (each.stage + bool(each.pods) for each in before if gang is not None and each.gang == gang)
        ended = frozenset(wait.role for wait in own if wait.until_complete)
        ended = ended.union(*(done[wait.role].after for wait in own))
        done[role.name] = role._replace(gang=gang, stage=max(stages, default=0), after=ended)
    return tuple(done.values())


def _side_of(role: Role) -> Hashable:
    """None for a role whose pods start alone."""
    metadata, spec = mapping(role.template, "metadata"), mapping(role.template, "spec")
    wish, declared = str(mapping(metadata, "annotations").get(GANG)).lower(), None  # YAML may give a boolean
    with suppress(*UNREADABLE):  # the pod's own reader will name the fault
        declared = read_membership(metadata, spec).group
    if not declared and (wish == "false" or (role.gang is None and wish != "true")):
        return None
    return str(spec.get("schedulerName") or "default-scheduler"), declared
