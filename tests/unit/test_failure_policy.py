"""Which Jobs the webhook gives the podFailurePolicy that ignores disruptions."""

import base64
import json

import pytest

from app.builders.objects import GPU, HAMI_MEMORY, a_container, a_pod
from app.devices.registry import Devices
from app.web.admission import review
from app.web.failure_policy import IGNORE_DISRUPTIONS, with_policy
from app.web.mutation import Mutation

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
OPT_OUT = {IGNORE_DISRUPTIONS: "false"}
OWN_POLICY = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}]}


def a_job(metadata=None, pod=None, **spec):
    """With the API server's defaults."""
    pod = {"limits": {GPU: 1, "cpu": 1}, "scheduler": "default-scheduler", "restartPolicy": "Never"} | (
        pod or {}
    )
    template = {key: a_pod("", **pod)[key] for key in ("metadata", "spec")}
    defaults = {"backoffLimit": 6, "podReplacementPolicy": "TerminatingOrFailed", "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata or {}, "spec": defaults | spec}


def managed(operation, *fields):
    return {
        "managedFields": [{"operation": operation, "fieldsV1": {"f:spec": {f"f:{f}": {} for f in fields}}}]
    }


def applied(**spec):
    return {"annotations": {LAST_APPLIED: json.dumps({"spec": spec})}}


def answer(job, read_only=False, **request):
    data = json.dumps({"request": {"uid": "u", "object": job, **request}}).encode()
    response = review(data, Mutation(("berth",), Devices(), read_only), {}).as_review()["response"]
    assert response["allowed"]
    patch = json.loads(base64.b64decode(response.get("patch", "")) or "[]")
    return {step["path"]: step["value"] for step in patch}, response.get("warnings", [])


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(a_job(), id="whole GPUs"),
        pytest.param(a_job(pod={"limits": {HAMI_MEMORY: 4000}}), id="a part of a card"),
        pytest.param(a_job(pod={"limits": {}, "resourceClaims": [{"name": "gpu"}]}), id="a ResourceClaim"),
        pytest.param(
            a_job(pod={"limits": {}, "initContainers": [a_container("init", {GPU: 1})]}),
            id="an init container",
        ),
        pytest.param(a_job(pod={"scheduler": "berth"}), id="pods that name Berth"),
        pytest.param(a_job(backoffLimitPerIndex=1), id="a limit for each index"),
        pytest.param(a_job(managedBy="kubernetes.io/job-controller"), id="the usual controller, by name"),
        pytest.param(a_job(managed("Update", "podReplacementPolicy")), id="a create owns the defaults too"),
        pytest.param(a_job(managed("Apply", "template")), id="an apply owns only what it wrote"),
        pytest.param(a_job(applied(parallelism=2)), id="kubectl apply"),
        pytest.param(a_job({"annotations": {LAST_APPLIED: "["}}), id="a spoilt record of kubectl's"),
    ],
)
def test_a_job_with_devices_gets_the_policy_and_the_replacement_that_it_needs(job):
    patch, _ = answer(job)
    (rule,) = patch["/spec/podFailurePolicy"]["rules"]
    assert rule == {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    assert patch["/spec/podReplacementPolicy"] == "Failed"
    assert not any(path.startswith("/spec/template") for path in patch)
    assert answer(with_policy(job)) == ({}, [])


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(a_job(pod={"limits": {"cpu": 1}}), id="no devices"),
        pytest.param(a_job(pod={"limits": {GPU: 0}}), id="none of a device"),
        pytest.param(a_job(podFailurePolicy=OWN_POLICY), id="a policy of its own"),
        pytest.param(a_job(podFailurePolicy={"rules": []}), id="even an empty one"),
        pytest.param(a_job(pod={"restartPolicy": "OnFailure"}), id="the API server would refuse it"),
        pytest.param(a_job(backoffLimit=0), id="no retries"),
        pytest.param(a_job(backoffLimitPerIndex=0), id="no retries of an index"),
        pytest.param(a_job({"annotations": OPT_OUT}), id="it opts out"),
        pytest.param(a_job(pod={"annotations": OPT_OUT}), id="its template opts out"),
        pytest.param(a_job(pod={"scheduler": "another"}), id="another scheduler's"),
        pytest.param(a_job(managedBy="kueue.x-k8s.io/multikueue"), id="another controller's"),
        pytest.param(a_job({"namespace": "kube-system"}), id="kube-system"),
        pytest.param(a_job(managed("Apply", "podReplacementPolicy")), id="it asks for early replacement"),
        pytest.param(a_job(applied(podReplacementPolicy="TerminatingOrFailed")), id="so did kubectl apply"),
        pytest.param(a_job() | {"apiVersion": "batch.volcano.sh/v1alpha1"}, id="Volcano's Job"),
    ],
)
def test_other_jobs_stay_as_they_are(job):
    assert answer(job) == ({}, [])


def test_a_berth_that_only_looks_changes_no_job():
    assert answer(a_job(), read_only=True) == ({}, [])


def test_whoever_may_have_asked_for_early_replacement_is_told():
    (warning,) = answer(a_job())[1]
    assert warning.endswith(f'{IGNORE_DISRUPTIONS}: "false" opts out')
    for job in (a_job(applied()), a_job(managed("Apply")), a_job(podReplacementPolicy="Failed")):
        patch, warnings = answer(job)
        assert "/spec/podFailurePolicy" in patch
        assert warnings == []


def test_an_update_keeps_only_a_policy_that_berth_gave():
    job, given = a_job(), with_policy(a_job())
    assert "/spec/podFailurePolicy" in answer(job, operation="UPDATE", oldObject=given)[0]
    rule = given["spec"]["podFailurePolicy"]["rules"][0] | {"onExitCodes": None}
    as_in_1_29 = given | {"spec": given["spec"] | {"podFailurePolicy": {"rules": [rule]}}}
    assert "/spec/podFailurePolicy" in answer(job, operation="UPDATE", oldObject=as_in_1_29)[0]
    for old in (job, given | {"metadata": {}}):
        assert answer(job, operation="UPDATE", oldObject=old) == ({}, [])


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (a_job({"annotations": {IGNORE_DISRUPTIONS: "no"}}), 'must be "true" or "false"'),
        (a_job(pod={"limits": {GPU: "many"}}), "spec.template.spec.containers"),
        (a_job() | {"spec": {}}, "not a Job as the API server writes one"),
    ],
)
def test_a_job_that_cannot_be_read_is_allowed_with_the_cause(job, cause):
    patch, (warning,) = answer(job)
    assert patch == {}
    assert warning.startswith("Berth left this Job unchanged: ")
    assert cause in warning
