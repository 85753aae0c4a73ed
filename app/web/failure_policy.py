"""Keeps evictions from using up a Job's `backoffLimit`: one reclaim of eight pods would fail it for good."""

import orjson

from app.model.documents import BadDocument
from app.model.scalars import go_bool
from app.model.shared import Json

IGNORE_DISRUPTIONS = "kube-berth.io/ignore-disruptions"
REPLACEMENT_CHANGED = (
    "Berth gave this Job a podFailurePolicy, so that evictions do not use up its backoffLimit. That needs "
    f'podReplacementPolicy: Failed. The annotation {IGNORE_DISRUPTIONS}: "false" opts out'
)

_POLICY = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
}
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def may_have_policy(job: Json) -> bool:
    """Whether the API server would accept it, and the Job's author has said nothing against it."""
    spec = job["spec"]
    if spec.get("podFailurePolicy") is not None or spec["template"]["spec"].get("restartPolicy") != "Never":
        return False
    if 0 in (spec.get("backoffLimit"), spec.get("backoffLimitPerIndex")):  # no pod may run twice
        return False
    if spec.get("managedBy", _JOB_CONTROLLER) != _JOB_CONTROLLER:  # its pods may run in another cluster
        return False
    if _opts_out(job) or _opts_out(spec["template"]):
        return False
    return not (_replaces_early(job) and _wrote_replacement_policy(job))


def with_policy(job: Json) -> Json:
    """The annotation tells it from a policy of the author's own."""
    metadata = (job.get("metadata") or {}) | {"annotations": _notes(job) | {IGNORE_DISRUPTIONS: "true"}}
    spec = job["spec"] | {"podFailurePolicy": _POLICY, "podReplacementPolicy": "Failed"}
    return job | {"metadata": metadata, "spec": spec}


def with_policy_kept(job: Json, old: Json) -> Json:
    """The field cannot change, so without this the Job's own manifest could no longer replace it."""
    stored = (old["spec"].get("podFailurePolicy") or {}).get("rules") or ()
    # Kubernetes 1.29 writes the fields that a rule lacks as null.
    rules = [{key: value for key, value in rule.items() if value is not None} for rule in stored]
    was_given = rules == _POLICY["rules"] and IGNORE_DISRUPTIONS in _notes(old)
    return with_policy(job) if was_given and may_have_policy(job) else job


def may_overrule_its_author(job: Json) -> bool:
    return _replaces_early(job) and _wrote_replacement_policy(job) is None


def _replaces_early(job: Json) -> bool:
    """The API server refuses this beside a podFailurePolicy. It is also the default."""
    return bool(job["spec"].get("podReplacementPolicy") == "TerminatingOrFailed")


def _wrote_replacement_policy(job: Json) -> bool | None:
    """None if nothing tells. Defaults come before admission, and only an apply records what was written."""
    managers = (job.get("metadata") or {}).get("managedFields") or ()
    if applied := [entry.get("fieldsV1") or {} for entry in managers if entry.get("operation") == "Apply"]:
        return any("f:podReplacementPolicy" in fields.get("f:spec", ()) for fields in applied)
    try:
        return "podReplacementPolicy" in orjson.loads(_notes(job)[_LAST_APPLIED])["spec"]
    except (KeyError, TypeError, ValueError):
        return None


def _opts_out(obj: Json) -> bool:
    wanted = go_bool(_notes(obj).get(IGNORE_DISRUPTIONS, "true"))
    if wanted is None:
        raise BadDocument(f'the annotation {IGNORE_DISRUPTIONS} must be "true" or "false"')
    return not wanted


def _notes(obj: Json) -> Json:
    return (obj.get("metadata") or {}).get("annotations") or {}
