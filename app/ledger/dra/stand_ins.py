"""A device is used while an allocation names it. If no bound pod accounts for that, a stand-in claims it."""

from collections.abc import Mapping

from app.dra.demand import DeviceDemand, Want
from app.dra.resource_claims import FINALIZER, ResourceClaim
from app.ledger.records import Shape, Task
from app.model.membership import read_membership
from app.model.pod import Pod
from app.model.quantity import NOTHING
from app.model.shared import shared

_NEVER_A_VICTIM = 2**31


def outlasts_its_pods(resource_claim: ResourceClaim) -> bool:
    """Whether its devices would stay taken if every pod that uses it went."""
    reserved_for = resource_claim.reserved_for
    return FINALIZER not in resource_claim.finalizers or not all(each.is_pod for each in reserved_for)


def is_being_freed(resource_claim: ResourceClaim, tasks: Mapping[str, Task]) -> bool:
    """kube-controller-manager frees it a moment after its last pod has gone."""
    pods = [each.uid for each in resource_claim.reserved_for] or [resource_claim.owner] * bool(
        resource_claim.owner
    )
    has_ended = bool(pods or resource_claim.is_deleted) and not any(uid in tasks for uid in pods)
    return has_ended and not outlasts_its_pods(resource_claim)


def stand_in(resource_claim: ResourceClaim, node: str, freed_since: float | None, *, pays: bool) -> Task:
    """One that is being freed is terminating, so that a preemptor waits for it as for its victim."""
    assert resource_claim.given
    pod = Pod(
        uid=resource_claim.uid,
        namespace=resource_claim.namespace,
        name=f"resourceclaim/{resource_claim.name}",
        scheduler="",
        phase="Running",
        terminating=freed_since is not None,
        deleted_at=freed_since or 0.0,
        priority=_NEVER_A_VICTIM,
        created=0.0,
        started=0.0,
        waiting=None,
        member=read_membership({}, {}),
        labels=(),
    )
    shape = Shape(NOTHING, dra=shared(DeviceDemand((Want(resource_claim.spec, pays=pays),))))
    return Task(pod, shared(shape), node, devices=(resource_claim.given,))
