"""What the chart renders from its values and the cluster's version."""

import re
import subprocess
import tarfile
from functools import partial
from pathlib import Path

import pytest
import yaml

from app import __version__
from app.builders import objects as lab
from app.builders.batch_objects import MIN_MEMBER, a_job, in_gang
from app.devices.hami_vendors import ASCEND
from app.devices.registry import Devices, DeviceSettings
from app.kube.scheduler_profile import scheduler_profile
from app.lab.operator_objects import a_job_set, a_leader_worker_set, a_role, pods_of
from app.lab.vendor_objects import amd_node, amd_pod, ascend_node, ascend_pod, hygon_node, hygon_pod
from app.model.kin import GANG
from app.model.membership import BACKFILL, read_membership
from app.model.pod import ADMITTED, NOMINATED
from app.model.replica_topology import LWS_SUBGROUP, LWS_SUBGROUP_EXCLUSIVE, SLICE_LEVEL, SLICE_SIZE
from app.workloads.table import read_kin
from tests.e2e import released
from tests.lab import framework_objects as frameworks
from tests.lab.manifests import helm
from tests.lab.mig_objects import quartered_node
from tests.local.commands import call_berth
from tests.unit.world import World

ROOT = Path(__file__).parents[2]
CHART = ROOT / "manifests" / "chart"
STOCK = "registry.k8s.io/kube-scheduler"


@pytest.fixture
def render(tmp_path):
    def render(version="1.34.3", chart=CHART, kinds=(), **values):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
        flags = ["--namespace=ns", f"--kube-version={version}", f"--values={tmp_path / 'values.yaml'}"]
        flags += [f"--api-versions={kind}" for kind in kinds]
        documents = filter(None, yaml.load_all(helm("template", "berth", chart, *flags), yaml.CSafeLoader))
        return {(document["kind"], document["metadata"]["name"]): document for document in documents}

    return render


@pytest.fixture(params=released.VERSIONS)
def with_reused_values(tmp_path, request):
    """The chart as `--reuse-values` has it: the released defaults in place of its own."""
    chart = tmp_path / "chart"
    with tarfile.open(helm("package", CHART, f"--destination={tmp_path}").split()[-1]) as package:
        package.extractall(chart, filter="data")
    (chart / "berth" / "values.yaml").write_text(released.chart_file(request.param, "values.yaml"))
    return chart / "berth"


def containers(rendered):
    return rendered["Deployment", "berth"]["spec"]["template"]["spec"]["containers"]


def scheduler_config(rendered):
    return yaml.safe_load(rendered["ConfigMap", "berth-scheduler"]["data"]["config.yaml"])


@pytest.mark.parametrize(
    ("version", "values", "image", "probe"),
    [
        ("v1.33.2-gke.100", {}, f"{STOCK}:v1.33.2", "/readyz"),
        ("v1.30.4+k3s1", {}, f"{STOCK}:v1.30.4", "/healthz"),
        ("v1.31.7-eks-4096722", {"repository": "mirror:5000/s"}, "mirror:5000/s:v1.31.7", "/readyz"),
        ("v1.35.0-rc.1", {}, f"{STOCK}:v1.35.0-rc.1", "/readyz"),
        ("v1.29.1", {"image": f"{STOCK}:v1.34.3"}, f"{STOCK}:v1.34.3", "/readyz"),
        (
            "v1.31.0",
            {"image": "mirror:5000/s:v1.30.2@sha256:1"},
            "mirror:5000/s:v1.30.2@sha256:1",
            "/healthz",
        ),
        ("v1.32.0", {"image": "mirror/s:ours"}, "mirror/s:ours", "/readyz"),
    ],
)
def test_the_scheduler_follows_the_cluster_and_its_probe_the_scheduler(render, version, values, image, probe):
    scheduler = containers(render(version, scheduler=values))[1]
    assert (scheduler["image"], scheduler["readinessProbe"]["httpGet"]["path"]) == (image, probe)


# What Helm lists of a cluster that serves 1.32, and of later ones.
OF_1_32 = ("v1/Pod",)
OF_1_33 = (*OF_1_32, "networking.k8s.io/v1/ServiceCIDR")
OF_1_34 = (*OF_1_33, "resource.k8s.io/v1/ResourceClaim")
OF_1_36 = (*OF_1_34, "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy")
OF_1_37 = (*OF_1_36, "resource.k8s.io/v1/DeviceTaintRule")


@pytest.mark.parametrize(
    ("version", "settings", "emulated"),
    [
        pytest.param("1.37.1", {"kinds": OF_1_37}, None, id="a cluster that emulates nothing"),
        pytest.param("1.35.1", {"kinds": OF_1_34}, None, id="a release that added no kind"),
        pytest.param("1.30.1", {"kinds": OF_1_32}, None, id="a release that cannot emulate"),
        pytest.param("1.34.3", {"kinds": OF_1_34[::2]}, None, id="an earlier kind is turned off"),
        pytest.param("1.37.1", {"kinds": OF_1_36}, "1.36", id="one release back"),
        pytest.param("1.36.1", {"kinds": OF_1_33}, "1.33", id="back past a release that added no kind"),
        pytest.param("1.37.1", {"kinds": OF_1_32}, "1.35", id="no further back than a binary can go"),
        pytest.param("1.35.1", {"kinds": OF_1_34, "emulatedVersion": "1.34"}, "1.34", id="the value wins"),
        pytest.param("1.34.3", {"emulatedVersion": "v1.34"}, None, id="the value is the binary's"),
        pytest.param("1.33.1", {"scheduler": {"image": "s:v1.34.3"}}, "1.33", id="a newer image"),
        pytest.param("1.30.1", {"scheduler": {"image": "s:v1.32.0"}}, None, id="nothing emulates 1.30"),
        pytest.param(
            "1.34.3", {"kinds": OF_1_33, "scheduler": {"image": "s:v1.33.0"}}, None, id="an image that suits"
        ),
    ],
)
def test_the_scheduler_emulates_the_release_that_the_cluster_serves(render, version, settings, emulated):
    flags = containers(render(version, **settings))[1]["args"][1:]
    assert flags == ([f"--emulated-version={emulated}"] if emulated else [])


@pytest.mark.parametrize(
    ("version", "values", "printed_for", "has_the_point"),
    [
        ("1.33.0", {}, "1.33", False),
        ("1.34.3", {"emulatedVersion": "1.33"}, "1.33", False),
        ("1.36.3", {}, "1.36", False),
        ("1.37.0", {}, "v1.37.0-gke.1", True),
        ("1.37.0", {"scheduler": {"image": "s:v1.36.3"}}, "1.36", False),
    ],
)
def test_the_chart_and_the_command_suit_each_release(render, version, values, printed_for, has_the_point):
    printed = yaml.safe_load(call_berth("scheduler-config", "--kubernetes-version", printed_for).stdout)
    printed["leaderElection"]["resourceNamespace"] = "ns"
    assert scheduler_config(render(version, **values)) == printed
    assert ("podGroupPostFilter" in printed["profiles"][0]["plugins"]) == has_the_point
    assert (printed["extenders"][0]["bindVerb"] == "bind") == (printed_for == "1.33")


@pytest.mark.parametrize("version", ["37", "2.0", "1.x", "1.37x", "latest"])
def test_the_command_refuses_what_is_no_version(version):
    refused = call_berth("scheduler-config", "--kubernetes-version", version, status=2)
    assert f"must look like 1.37 or v1.37.2, not '{version}'" in refused.stderr


def test_gates_and_flags_reach_the_scheduler_and_not_berth(render):
    values = {"featureGates": {"B": False, "A": True, "Dropped": None}, "extraArgs": ["--v", 4]}
    berth, scheduler = containers(render(scheduler=values))
    assert scheduler["args"][1:] == ["--feature-gates=A=true", "--feature-gates=B=false", "--v", "4"]
    assert berth == containers(render())[0]


@pytest.mark.parametrize(
    ("values", "namespace"),
    [
        ({}, "ns"),
        ({"mode": "in-default-scheduler"}, "kube-system"),
        ({"mode": "read-only"}, None),
        ({"flowSchema": {"enabled": False}}, None),
    ],
)
def test_the_flow_schema_is_for_the_lease_that_berth_follows(render, values, namespace):
    schema = render(**values).get(("FlowSchema", "berth-lease"))
    assert (schema and schema["spec"]["rules"][0]["resourceRules"][0]["namespaces"][0]) == namespace


def test_reused_values_get_the_same_defaults_and_lose_only_a_scheduler_that_cannot_run(
    render, with_reused_values
):
    settings = {
        "version": "v1.33.2-gke.100",
        "admission": {"enabled": True, "certManager": {"enabled": True}},
    }
    assert render(chart=with_reused_values, **settings) == render(**settings)
    chosen = render("1.33.2", with_reused_values, scheduler={"image": "mirror/s:v1.33.0"})
    assert containers(chosen)[1]["image"] == "mirror/s:v1.33.0"


@pytest.mark.parametrize(
    ("with_reused_values", "verb"),
    [("0.1.0", "bind"), ("0.2.0", "bind?dra=berth")],
    indirect=["with_reused_values"],
)
def test_reused_values_keep_the_allocator_that_their_release_had(render, with_reused_values, verb):
    assert scheduler_config(render(chart=with_reused_values))["extenders"][0]["bindVerb"] == verb


@pytest.mark.parametrize(
    ("values", "percentage", "verb"),
    [
        ({}, 1, "filter?dra=berth&nodes=sample"),
        ({"scheduler": {"allNodes": True}}, 100, "filter?dra=berth"),
        ({"scheduler": {"allNodes": True, "stockDra": True}}, 100, "filter"),
        ({"image": "example.com/kube-berth:0.1.0"}, 100, "filter?dra=berth"),
    ],
)
def test_berth_is_told_exactly_when_the_scheduler_samples(render, values, percentage, verb):
    config = scheduler_config(render(**values))
    assert (config["percentageOfNodesToScore"], config["extenders"][0]["filterVerb"]) == (percentage, verb)


def test_the_image_follows_the_chart_unless_one_was_chosen(render, with_reused_values):
    def image(**settings):
        return containers(render(**settings))[0]["image"]

    assert image() == image(chart=with_reused_values) == f"kube-berth:{__version__}"
    assert image(image="kube-berth:0.1.0") == "kube-berth:0.1.0"
    assert image(chart=with_reused_values, image="ours/kube-berth:0.1.0") == "ours/kube-berth:0.1.0"


def test_renamed_resources_reach_the_scheduler_from_the_value_and_from_the_flag(render):
    renamed = {
        "nvidia.com/gpumem": "a.io/memory",
        "nvidia.com/gpu": "a.io/gpu",
        "nvidia.com/gpucores": "a.io/cores",
        "volcano.sh/vgpu-cores": "b.io/cores",
    }
    first, second, third, fourth = (f"{usual}={yours}" for usual, yours in renamed.items())
    rendered = render(
        renamedResources={"nvidia.com/gpumem": "a.io/memory"},
        extraArgs=[f"--rename-resource={second}, {third}", "--stuck-after", 30, "--rename-resource", fourth],
        scheduler={"extraIgnoredResources": ["a.io/cores"]},
    )
    expected = scheduler_profile("http://127.0.0.1:8888", devices=Devices(DeviceSettings(renamed=renamed)))
    assert scheduler_config(rendered)["profiles"] == expected["profiles"]
    assert f"--rename-resource={first}" in containers(rendered)[0]["args"]


def test_pool_labels_keep_their_order(render):
    args = containers(render(poolLabels=["b.io/model", "a.io/model"]))[0]["args"]
    assert [arg for arg in args if "pool" in arg] == ["--pool-label=b.io/model", "--pool-label=a.io/model"]


@pytest.mark.parametrize(
    ("resources", "limit"),
    [
        ({}, "2048Mi"),
        ({"requests": {"memory": "2.5Gi"}}, "4096Mi"),
        ({"requests": {"memory": 4 * 2**30}}, "5632Mi"),
        ({"limits": {"memory": "1Gi"}}, "1Gi"),
    ],
)
def test_the_memory_limit_stays_above_the_request_unless_it_is_given(render, resources, limit):
    assert containers(render(resources=resources))[0]["resources"]["limits"] == {"memory": limit}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"mode": "read-only", "admission": {"enabled": True}}, "read-only mode"),
        ({"admission": {"enable": True}}, "'enable'"),
        ({"admission": {"port": 8889}}, "/admission/port"),
        ({"admission": {"enabled": True, "port": 443}}, "1024 or above"),
        ({"emulatedVersion": "1.35"}, "cannot emulate"),
        ({"emulatedVersion": "1.30"}, "cannot emulate"),
        ({"emulatedVersion": "1.33.2"}, "/emulatedVersion"),
        ({"scheduler": {"featureGates": {"A": "yes"}}}, "/scheduler/featureGates/A"),
        ({"scheduler": {"extraArgs": ["--emulated-version", "1.33"]}}, "set emulatedVersion instead"),
        ({"scheduler": {"extraArgs": ["--config=/mine"]}}, "cannot have --config=/mine"),
        ({"replicas": "two"}, "/replicas"),
        ({"extraArgs": ["--rename-resource=nvidia.com/gpu"]}, "USUAL=YOURS"),
    ],
)
def test_bad_values_are_refused_by_name(render, capfd, values, cause):
    with pytest.raises(subprocess.CalledProcessError):
        render(**values)
    assert cause in capfd.readouterr().err


def test_a_name_that_is_given_twice_gets_one_profile(render):
    profiles = scheduler_config(render(scheduler={"extraNames": ["berth", "volcano"]}))["profiles"]
    assert [profile["schedulerName"] for profile in profiles] == ["berth", "volcano"]


def test_cert_managers_certificate_is_the_one_that_is_mounted_and_trusted(render):
    issuer = {"kind": "ClusterIssuer", "name": "ours"}
    rendered = render(
        admission={"enabled": True, "certManager": {"enabled": True, "issuerRef": issuer}},
        networkPolicy={"from": [{"podSelector": {}}]},
    )
    certificate = rendered["Certificate", "berth-admission"]["spec"]
    assert (certificate["issuerRef"], certificate["dnsNames"]) == (issuer, ["berth-admission.ns.svc"])
    volumes = rendered["Deployment", "berth"]["spec"]["template"]["spec"]["volumes"]
    assert volumes[1]["secret"] == {"secretName": certificate["secretName"]}
    webhook = rendered["MutatingWebhookConfiguration", "berth-admission"]
    assert webhook["metadata"]["annotations"] == {"cert-manager.io/inject-ca-from": "ns/berth-admission"}
    assert "caBundle" not in webhook["webhooks"][0]["clientConfig"]
    assert not {"Secret", "Issuer"} & {kind for kind, _ in rendered}
    port = containers(rendered)[0]["ports"][1]["containerPort"]
    assert {"ports": [{"port": port}]} in rendered["NetworkPolicy", "berth"]["spec"]["ingress"]


def test_monitoring_scrapes_the_probe_port_and_has_the_shipped_alerts(render):
    on = {"enabled": True, "labels": {"release": "prometheus"}}
    alerts = yaml.safe_load((ROOT / "manifests" / "monitoring" / "alerts.yaml").read_text())
    rendered = render(podMonitor=on, prometheusRule=on)
    assert rendered["PrometheusRule", "berth"]["spec"] == alerts
    monitor = rendered["PodMonitor", "berth"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"] == rendered["Deployment", "berth"]["spec"]["selector"]
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == containers(rendered)[0]["ports"][0]["name"]

    (group,) = render(mode="read-only", prometheusRule=on)["PrometheusRule", "berth"]["spec"]["groups"]
    assert group["rules"] == [
        rule for rule in alerts["groups"][0]["rules"] if "berth_acting" not in rule["expr"]
    ]


def policy_variables(rendered):
    policy = rendered["ValidatingAdmissionPolicy", "berth-tenants"]
    return {variable["name"]: variable["expression"] for variable in policy["spec"]["variables"]}


@pytest.mark.parametrize(
    ("version", "admission", "is_shipped"),
    [
        ("1.30.0", {"enabled": True}, True),
        ("1.30.2-gke.100", {"enabled": True}, True),
        ("1.29.9", {"enabled": True}, False),
        ("1.34.3", {"enabled": True, "policy": False}, False),
        ("1.34.3", {"enabled": False}, False),
    ],
)
def test_the_policy_comes_with_admission_wherever_it_is_served(render, version, admission, is_shipped):
    assert (
        ("ValidatingAdmissionPolicyBinding", "berth-tenants") in render(version, admission=admission)
    ) == is_shipped


def test_the_policy_comes_with_reused_values_and_knows_every_served_name(render, with_reused_values):
    extra = ["--scheduler-name", "a", "--scheduler-name=b, c"]
    rendered = render(chart=with_reused_values, admission={"enabled": True}, extraArgs=extra)
    assert policy_variables(rendered)["isServed"].endswith('["berth","a","b","c"]')


def test_the_policy_guards_every_key_that_a_bind_writes(render):
    kinds = [
        (lab.share_node, lab.share_pod),
        (lab.vgpu_node, lab.vgpu_pod),
        (quartered_node, partial(lab.hami_pod, memory=4000)),
        (lab.aliyun_node, lab.aliyun_pod),
        (amd_node, amd_pod),
        (hygon_node, hygon_pod),
        *((partial(ascend_node, chip=c.word), partial(ascend_pod, chip=c.word)) for c in ASCEND),
    ]
    written = {ADMITTED, NOMINATED, BACKFILL}
    for node, pod in kinds:
        world = World(node("n"), in_gang(pod("p", activeDeadlineSeconds=60), "g", 1)).run()
        written |= world.pods["p"]["metadata"]["annotations"].keys() - {MIN_MEMBER}
    assert set(yaml.safe_load(policy_variables(render(admission={"enabled": True}))["records"])) == written


def pods_of_every_kind():
    pod, node = lab.whole_pod("any"), lab.whole_node("n", labels={"rack": "a"})
    sliced = lab.whole_pod("any", annotations={SLICE_LEVEL: "rack", SLICE_SIZE: "1"})
    subgroups = lab.whole_pod("any", labels={LWS_SUBGROUP: "0"}, annotations={LWS_SUBGROUP_EXCLUSIVE: "rack"})
    yield from (pod, *a_job("j", 1, annotations={GANG: "true"}))
    yield frameworks.in_kueue_group(
        lab.whole_pod("any", annotations=sliced["metadata"]["annotations"]), "g", 2
    )
    yield from pods_of(a_job_set("j", a_role("work", sliced), exclusive="rack"))
    yield from pods_of(a_leader_worker_set("j", subgroups, exclusive="rack"), bound={"j-0": node})
    for build in (frameworks.a_ray_cluster, frameworks.a_training_job, frameworks.an_mpi_job):
        yield from build("j", sliced, 1).pods
    yield from frameworks.a_pod_gang("j", pod, {"work": 1}).pods


def standing_of(metadata):
    return read_membership(metadata, {}, read_kin(metadata, {}))


def test_the_policy_guards_every_key_that_a_standing_is_read_from(render):
    """Each key in the readers' source, and on the operators' pods, is tried, so that none is forgotten."""
    variables = policy_variables(render(admission={"enabled": True}))
    guarded = {key for name in ("records", "standing") for key in yaml.safe_load(variables[name])}
    files = [file for layer in ("model", "workloads") for file in (ROOT / "app" / layer).glob("*.py")]
    keys = set(re.findall(r'"([a-z0-9.-]+\.[a-z]+/[a-z0-9.-]+)"', "".join(map(Path.read_text, files))))
    read = set()
    for metadata in (pod["metadata"] for pod in pods_of_every_kind()):
        before = standing_of(metadata)
        for part in ("annotations", "labels"):
            for key in keys | metadata[part].keys():
                edited = metadata | {part: metadata[part] | {key: "7"}}
                if before.as_when_bound(standing_of(edited)) != before:
                    read.add(key)
    assert len(read) > 30
    assert sorted(read - guarded) == []
