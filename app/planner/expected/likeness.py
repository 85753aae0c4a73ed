"""What a member that does not exist yet will be like, from its owner's template and from a real member."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from app.ledger.ledger import Ledger
from app.ledger.records import Shape, Task
from app.model.decoding import UNREADABLE
from app.model.kin import Seat
from app.model.membership import GroupKey
from app.model.pod import Pod, Waiting
from app.model.rules import Toleration, read_rules
from app.model.shared import Json, shared
from app.model.topology import HOSTNAME
from app.placement.pins import without
from app.workloads.fields import mapping
from app.workloads.table import BY_RESOURCE


def read_template(ledger: Ledger, namespace: str, manifest: Json) -> Task:
    """With the defaults that Berth's own webhook would add."""
    if ledger.catalog.is_managed(namespace):
        manifest, labels = deepcopy(manifest), manifest["metadata"].get("labels") or {}
        with suppress(*UNREADABLE):  # the reader then names the fault
            ledger.reader.devices.apply_defaults(
                manifest["spec"], labels, ledger.catalog.namespaces[namespace]
            )
    return ledger.reader.task(manifest)


def shape_as_admitted(ledger: Ledger, template: Task, real: Task) -> Shape:
    """Admission often adds tolerations, without which a template would seem to fit no node with GPUs."""
    shape = template.shape
    for_devices = (Toleration(name, "Exists", "", "NoSchedule") for name in shape.request if "/" in name)
    tolerations = (*shape.rules.tolerations, *_added_tolerations(ledger, real), *for_devices)
    return shared(replace(shape, rules=replace(shape.rules, tolerations=tuple(dict.fromkeys(tolerations)))))


def _added_tolerations(ledger: Ledger, real: Task) -> list[Toleration]:
    """Those that were written in its own template are for its role alone."""
    kin, written = real.pod.member.kin, tuple[Toleration, ...]()
    outline = ledger.owners.of(real.pod.namespace, kin)[0] if kin else None
    if kin and outline and (role := outline.role(kin.seat.role)):
        with suppress(*UNREADABLE):
            written = read_rules(mapping(role.template, "spec")).tolerations
    return [each for each in shape_of(real).rules.tolerations if each not in written]


def shape_of(member: Task) -> Shape:
    """As it was before its bind, but for the host that Kueue may have chosen for this one pod."""
    shape = member.asked or member.shape
    hosts = [each for each in shape.rules.selector.requirements if each.key == HOSTNAME]
    return shared(without(shape, hosts)) if member.pod.member.by_kueue else shape


def expected_pod(key: GroupKey, seat: Seat, like: Pod, real: Pod) -> Pod:
    """Its standing is that of a real member, which the API server has admitted and a template has not."""
    kin, waiting = like.member.kin, real.waiting or Waiting(admitted=real.started)
    member = like.member._replace(
        group=key,
        kin=kin and kin._replace(seat=seat),
        role=seat.role if key.api in BY_RESOURCE else like.member.role,
        queue=real.member.queue,
        min_member=real.member.min_member,
        preempts=real.member.preempts,
        critical=real.member.critical,
        backfill="",
        bound_as=None,
    )
    return replace(
        like,
        uid="",
        name="-".join(filter(None, (key.name, seat.role, seat.replica, seat.part))),
        scheduler=real.scheduler,
        priority=real.priority,
        created=real.created + 1,  # so that a real member comes first in its job's order
        started=real.created,
        phase="Pending",
        is_ready=False,
        end=None,
        waiting=Waiting(gates=waiting.gates, admitted=waiting.admitted),
        member=shared(member),
        labels=tuple((_operators_labels(real) | dict(like.labels)).items()),
        resource_claims=like.claims_of_a_copy("expected"),
        is_expected=True,
    )


def _operators_labels(pod: Pod) -> dict[str, str]:
    """Others' rules may name one that the table of kinds cannot know, such as a JobSet's priority."""
    if pod.member.kin is None:
        return {}
    domain = BY_RESOURCE[pod.member.kin.kind].label.partition("/")[0]
    return {key: value for key, value in pod.labels if key.startswith(f"{domain}/")}
