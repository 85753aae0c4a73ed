"""The pods of one posted workload, each in the gang that the planner would give it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count, product

from app.ledger.records import Task
from app.model.documents import BadDocument
from app.model.group import Group, read_group
from app.model.kin import GANG, Kin
from app.model.membership import VOLCANO, Membership, read_membership
from app.model.native_group import read_pod_group
from app.model.shared import Json
from app.web.manifests import Pod
from app.web.parts import checked
from app.workloads.documents import pod_from
from app.workloads.fields import kind_of, marked, name_of
from app.workloads.gangs import gang_key, group_of
from app.workloads.made import Made
from app.workloads.outline import Place, Role
from app.workloads.table import read_kin

_TASK_SPEC = "volcano.sh/task-spec"
_OPT_OUT = f'It is a gang by its kind; with the annotation {GANG}: "false", its pods would start one by one.'
_IN_TURN = " If its ordered roles could never fit together, Berth starts them in turn."
_MOST_MARKS = 1_000_000  # each pod gets its own copy of them
_serials = count()


class PostedPods:
    def __init__(self, obj: Json, made: Made, namespace: str, read: Callable[[Json], Task]) -> None:
        """`read` is slow, so like pods are read once, and copied."""
        self._obj, self._made, self._namespace, self._read = obj, made, namespace, read
        self._tasks: dict[Hashable, Task] = {}
        uid, roles = f"posted-{next(_serials)}", made.outline.roles
        self._outline = made.outline._replace(uid=uid)
        resource, size = made.kind.resource if made.kind else "", sum(role.size for role in roles)
        self._kin = Kin(resource, name_of(obj), f"{uid}/0", size=size, uid=uid)
        if not roles:
            raise BadDocument("it has no pod template")
        self.roles = [role for role in roles if role.pods] or _at_least_one(roles)
        self._is_one = sum(role.pods for role in self.roles) == 1
        self.advice = ""  # for a gang that cannot start
        self.groups = {group.key: group for group in _declared_by(made, namespace, self._kin.owner)}

    def of(self, role: Role) -> Iterator[Task]:
        role = role._replace(template=(template := self._template_of(role)))
        marks = sum(len(template["metadata"].get(key, ())) for key in ("labels", "annotations"))
        if marks * role.pods > _MOST_MARKS:
            raise BadDocument(f"its pods come to more than {_MOST_MARKS:,} labels and annotations")
        # A rule that takes values from the pod's own labels differs from replica to replica.
        has_own_rules = "matchlabelkeys" in str(template).lower()
        for replica, at in product(role.replicas, range(role.size)):
            place = Place(self._namespace, self._kin, role, replica, role.first_index + at)
            manifest = self._made.pod(place)
            metadata, spec = manifest["metadata"], manifest["spec"]
            member = read_membership(metadata, spec, read_kin(metadata, spec))
            is_special = has_own_rules or spec is not template["spec"]  # its operator has added an affinity
            likeness = (role.name, (replica, member.kin and member.kin.seat) if is_special else None)
            if likeness not in self._tasks:
                self._tasks[likeness] = self._read(manifest)
            yield _copy(self._tasks[likeness], self._name_at(place), metadata, self._in_gang(member))

    def _template_of(self, role: Role) -> Json:
        """Checked and tidied, with what any controller adds."""
        pod, kind = checked(Pod, pod_from(role.template or {}, self._obj)).root, self._made.kind
        metadata = pod.setdefault("metadata", {})
        metadata["namespace"] = metadata.get("namespace") or self._namespace
        metadata["ownerReferences"] = [
            {
                "apiVersion": kind.version if kind else "",
                "kind": kind.name if kind else kind_of(self._obj),
                "name": self._kin.owner,
                "uid": self._kin.uid,
                "controller": True,
            }
        ]
        pod["spec"].pop("schedulingGates", None)
        pod["spec"].pop("nodeName", None)
        if self._made.native_group is not None:
            pod["spec"]["schedulingGroup"] = {"podGroupName": self._kin.owner}
        notes = {}
        if role.name and _TASK_SPEC not in metadata.get("annotations", ()):
            notes[_TASK_SPEC] = role.name
        if self._made.group is not None:
            notes["scheduling.k8s.io/group-name"] = self._kin.owner
        return marked(pod, notes=notes)

    def _in_gang(self, member: Membership) -> Membership:
        """Without its kin, or an owner of the same name in the cluster would be taken for its own."""
        kin, member = member.kin, member._replace(kin=None)
        if kin and kin.seat.replica:
            member = member._replace(owner=f"{member.owner}/{kin.seat.role}-{kin.seat.replica}")
        if kin is None or member.group:
            return member
        outline = self._outline if kin.kind == self._kin.kind else None
        if (key := gang_key(self._namespace, kin, outline)) is None:
            return member
        if key not in self.groups:
            self.groups[key] = group_of(key, kin, outline)
            if not kin.must_be_gang:
                has_stages = gang_key(self._namespace, kin, outline, apart=True) != key
                self.advice = _OPT_OUT + _IN_TURN * has_stages
        return member._replace(group=key, role=kin.seat.role)

    def _name_at(self, place: Place) -> str:
        """What follows its template's name."""
        role = place.role
        replica = str(place.replica) if len(role.replicas) > 1 else ""
        return "" if self._is_one else "-".join(filter(None, (role.name, replica, str(place.ordinal))))


def _at_least_one(roles: Sequence[Role]) -> list[Role]:
    """What is scaled to 0 is judged as one replica, or else as one pod."""
    one_each = [role._replace(replicas=range(1)) for role in roles if role.size]
    return one_each or [roles[0]._replace(size=1, replicas=range(1))]


def _declared_by(made: Made, namespace: str, name: str) -> Iterator[Group]:
    metadata = {"namespace": namespace, "name": name}
    if made.group is not None:
        yield read_group(VOLCANO, {"metadata": metadata, "spec": made.group})
    if made.native_group is not None:
        yield read_pod_group({"metadata": metadata, "spec": made.native_group})


def _copy(task: Task, suffix: str, metadata: Json, member: Membership) -> Task:
    pod, labels = task.pod, tuple((metadata.get("labels") or {}).items())
    name = f"{pod.name}-{suffix}" if suffix else pod.name
    refs = pod.resource_claims and tuple(
        ref if ref.is_named else ref._replace(key=f"{ref.key}/{name}") for ref in pod.resource_claims
    )
    # Its PriorityClass was looked up only for the pod that was read.
    member = member._replace(preempts=pod.member.preempts)
    return replace(task, pod=replace(pod, name=name, member=member, labels=labels, resource_claims=refs))
