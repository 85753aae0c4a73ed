"""Kubernetes' Job, which is a gang only if its pods say so."""

from app.model.kin import GANG, Kin
from app.model.membership import GROUP_LABEL
from app.model.replica_topology import COMPLETION_INDEX, JOB_NAME
from app.model.shared import Json
from app.workloads.fields import controller_of, field, mapping, marked, number, template_at
from app.workloads.outline import Outline, OwnerKind, Place, Role


def _describe(obj: Json) -> Outline:
    spec, status = mapping(obj, "spec"), mapping(obj, "status")
    role, is_indexed = role_of("", spec, "NonIndexed"), spec.get("completionMode") == "Indexed"
    # The last pods of a Job must not wait for others that have ended for good.
    if ended := (status.get("succeeded") or 0) + _count(status.get("failedIndexes") or ""):
        left = number(spec, "completions", ended + (status.get("active") or 0)) - ended
        role = role._replace(least=max(left, 0), ended=ended)
    return Outline((role._replace(gang=""),), runs_whole=is_indexed and role.gang is not None)


def role_of(name: str, spec: Json, default_mode: str) -> Role:
    """Its gang is None if the pods take turns, as in a sweep, or share out a queue of work."""
    parallelism, template = number(spec, "parallelism"), template_at(spec)
    completions = number(spec, "completions", parallelism)
    is_indexed = (field(spec, "completionMode") or default_mode) == "Indexed"
    is_work_queue = not is_indexed and parallelism > 1 and field(spec, "completions") is None
    return Role(
        name,
        marked(template, notes={COMPLETION_INDEX: "0"}) if is_indexed else template,
        min(parallelism, completions),
        gang=None if completions > parallelism or is_work_queue else "",
    )


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    says_so = (metadata.get("annotations") or {}).get(GANG) == "true"
    if not (says_so or GROUP_LABEL in (metadata.get("labels") or ())):
        return None
    owner = controller_of(metadata)
    if (owner.get("kind"), owner.get("apiVersion")) != (kind.name, kind.version):
        return None
    uid = owner.get("uid") or ""
    return Kin(kind.resource, owner.get("name") or "", uid, uid=uid, must_be_gang=says_so)


def _pod(place: Place) -> Json:
    return pod_of_job(place, place.kin.owner)


def pod_of_job(place: Place, job: str) -> Json:
    template = place.role.template or {}
    is_indexed = COMPLETION_INDEX in mapping(template, "metadata", "annotations")
    index = {COMPLETION_INDEX: str(place.ordinal)} if is_indexed else {}
    return marked(template, {"job-name": job, JOB_NAME: job, **index}, index)


def _count(indexes: str) -> int:
    """Of a text such as `1,3-5`."""
    runs = (run.split("-") for run in indexes.split(",") if run)
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in runs)


JOB = OwnerKind("batch/v1", "Job", JOB_NAME, _kin, _describe, _pod, is_opt_in=True)
