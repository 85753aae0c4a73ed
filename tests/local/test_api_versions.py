"""Berth reads each kind in the newest version that it knows, also while the cluster is upgraded under it."""

import json

import pytest

from app.lab.dra_cluster import a_taint_rule
from app.lab.dra_objects import DEVICE_CLASS, RESOURCE_CLAIM, SLICE, TEMPLATE, driver_classes
from app.lab.waiting import wait_until
from tests.e2e.forked_berth import ForkedBerth
from tests.lab.native_objects import a_workload
from tests.local.api_server import ApiServer
from tests.local.commands import call_berth
from tests.unit.dra_world import asking, node

DRA_KINDS = {DEVICE_CLASS, RESOURCE_CLAIM, SLICE, TEMPLATE}
ALPHA, BETA, STABLE, UNKNOWN = (
    f"resource.k8s.io/{version}/DeviceTaintRule" for version in ("v1alpha3", "v1beta2", "v1", "v2")
)
TAINTED = "1 tainted repair:NoExecute"


def one_tainted_card(kind):
    return [*driver_classes(), *node("n", cards=1), a_taint_rule(kind, device="gpu-0"), *asking("p")]


@pytest.fixture
def api():
    with ApiServer() as api:
        api.served |= DRA_KINDS
        yield api
        api.shutdown()


def saved(folder, objects, name="saved.json"):
    (folder / name).write_text(json.dumps(objects))
    return folder / name


def answer(*arguments, status=0):
    return json.loads(call_berth(*arguments, "--json", status=status).stdout)


@pytest.mark.parametrize("kind", [ALPHA, BETA, STABLE])
@pytest.mark.parametrize("source", ["--snapshot", "--kubeconfig"])
def test_the_command_line_reads_taint_rules_in_every_version(tmp_path, api, kind, source):
    objects = one_tainted_card(kind)
    api.served.add(kind)
    api.add(*objects)
    path = saved(tmp_path, objects) if source == "--snapshot" else api.kubeconfig(tmp_path)
    assert TAINTED in answer("explain", "default/p", source, path)["summary"]

    file = saved(tmp_path, [a_taint_rule(kind, "another"), *asking("new")], "file.json")
    assert TAINTED in call_berth("explain", "-f", file, source, path).stdout


def test_in_a_snapshot_an_unknown_version_is_named_and_not_passed_over(tmp_path):
    templates = a_workload("templates", workers=2) | {"apiVersion": "scheduling.k8s.io/v1beta1"}
    path = saved(tmp_path, [*one_tainted_card(UNKNOWN), templates])
    assert answer("explain", "default/p", "--snapshot", path)["schedulable"] is False
    findings = answer("doctor", "--snapshot", path)["findings"]
    (message,) = (found["message"] for found in findings if found["check"] == "unreadable")
    assert "DeviceTaintRule repair" in message
    assert "does not know the version resource.k8s.io/v2" in message


def test_doctor_names_a_kind_that_is_served_only_in_an_unknown_version(tmp_path, api):
    api.served |= {"scheduling.k8s.io/v1/PodGroup", "scheduling.k8s.io/v1/Workload", UNKNOWN, STABLE}
    api.refused["deployments|daemonsets|leases|admissionregistration|/batch/|/apps/"] = 403
    findings = answer("doctor", "--kubeconfig", api.kubeconfig(tmp_path))["findings"]
    (message,) = (f["message"] for f in findings if (f["check"], f["level"]) == ("version", "warning"))
    assert "podgroups.scheduling.k8s.io: the cluster serves scheduling.k8s.io/v1," in message


def test_doctor_does_not_vouch_for_versions_that_discovery_would_not_tell(tmp_path, api):
    api.refused["deployments|daemonsets|leases|admissionregistration|/batch/|/apps/"] = 403
    api.refused[r"/apis/resource.k8s.io/v1(\?|$)"] = 503
    report = answer("doctor", "--kubeconfig", api.kubeconfig(tmp_path))
    assert "the versions of the kinds" not in report["checked"]
    assert any("no answer for deviceclasses.resource.k8s.io" in f["message"] for f in report["findings"])


def test_a_taint_rule_holds_while_its_versions_come_and_go(tmp_path, api):
    def serve(*kinds):
        api.served = (api.served - {ALPHA, BETA, STABLE}) | set(kinds)
        api.requests.clear()

    def is_tainted():
        return TAINTED in berth.explain("p")["summary"]

    def holds_until(request):
        def has_come():
            assert berth.explain("p")["schedulable"] is False
            return api.count(request)

        wait_until(has_come, request)

    api.add(*one_tainted_card(ALPHA))
    berth = ForkedBerth(api.kubeconfig(tmp_path), tmp_path / "berth.log", ["--stale-after=3"])
    berth.start()
    try:
        assert berth.explain("p")["schedulable"] is True
        serve(ALPHA)
        wait_until(is_tainted, "the kind to appear")
        serve(ALPHA, BETA)
        holds_until("/v1beta2/devicetaintrules.*watch")

        # Each request reaches an API server that lacks its version.
        api.refused["/devicetaintrules"] = 404
        serve(STABLE)
        wait_until(lambda: api.count("/v1alpha3/devicetaintrules") >= 2, "Berth to try all versions again")
        assert berth.explain("p")["schedulable"] is False
        api.refused.clear()
        wait_until(is_tainted, "the newest version to be read")
        holds_until("/v1/devicetaintrules.*watch")

        serve()
        wait_until(lambda: berth.explain("p")["schedulable"], "the rule to go with its kind")
    finally:
        berth.kill()
