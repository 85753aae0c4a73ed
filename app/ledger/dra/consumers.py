"""Whom a pod's ResourceClaim is reserved for: the pod itself, or the PodGroup that shares it out."""

from dataclasses import replace

from app.dra.resource_claims import Consumer, ResourceClaim
from app.ledger.jobs import Jobs
from app.model.group import Group
from app.model.membership import NATIVE
from app.model.pod import ClaimRef, Pod


def with_shared_claims(posted: Pod, group: Group | None) -> Pod:
    """A pod that does not exist yet, as it will be once its PodGroup's ResourceClaims have been made."""
    if not (group and group.shared_claims and posted.resource_claims):
        return posted

    def shared(ref: ClaimRef) -> ClaimRef:
        for entry in group.shared_claims:
            if not ref.is_named and ref.template == entry.template and entry.name in ref.key.split("/")[2:]:
                return ClaimRef(f"{group.key}/{entry.name}", entry.template)
        return ref

    return replace(posted, resource_claims=tuple(map(shared, posted.resource_claims)))


def was_made_for(pod: Pod, resource_claim: ResourceClaim) -> bool:
    return resource_claim.owner == pod.uid or _was_made_for_its_group(pod, resource_claim)


def consumer_for(pod: Pod, resource_claim: ResourceClaim, jobs: Jobs) -> Consumer:
    job = jobs.by_key.get(pod.member.native_group) if pod.member.native_group else None
    if job is None or (group := job.group) is None:
        return Consumer(pod.uid, pod.name)
    is_named = any(shared.resource_claim == resource_claim.name for shared in group.shared_claims)
    if is_named or _was_made_for_its_group(pod, resource_claim):
        return Consumer(group.uid, group.key.name, "podgroups", NATIVE)
    return Consumer(pod.uid, pod.name)


def is_reserved_for(pod: Pod, resource_claim: ResourceClaim, jobs: Jobs) -> bool:
    uids = (pod.uid, consumer_for(pod, resource_claim, jobs).uid)
    return any(consumer.uid in uids for consumer in resource_claim.reserved_for)


def _was_made_for_its_group(pod: Pod, resource_claim: ResourceClaim) -> bool:
    """By name, as the kubelet judges it."""
    return (NATIVE, pod.namespace, resource_claim.pod_group, "") == pod.member.native_group
