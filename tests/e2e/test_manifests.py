"""The shipped manifests, applied with kubectl to a real API server, and the programs run as they say."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import urllib3
import yaml

from app.lab.errors import ApiError
from app.lab.lab import Lab
from app.lab.manifests import helm
from app.lab.objects import (
    a_pod,
    aliyun_node,
    hami_node,
    number_node,
    running_vgpu_pod,
    share_node,
    vgpu_node,
    vgpu_pod,
    whole_node,
    whole_pod,
)
from app.lab.process import LOOPBACK, Process, free_port
from app.lab.waiting import wait_until
from tests.e2e.programs import kubectl, run_berth

MANIFESTS = Path(__file__).parents[2] / "manifests"
NAMESPACE = "berth-system"
EXAMPLES = {
    "whole-gpu": whole_node("whole"),
    "hami": hami_node("hami", cards=1),
    "aliyun": aliyun_node("aliyun", card_memory=15),
    "volcano-gpu-number": number_node("number"),
    "volcano-gpu-memory": share_node("share"),
    "volcano-vgpu": vgpu_node("vgpu"),
}


def shipped(file, kind):
    return next(item for item in yaml.safe_load_all((MANIFESTS / file).read_text()) if item["kind"] == kind)


SECOND = shipped("second-scheduler.yaml", "Deployment")["spec"]["template"]["spec"]
READ_ONLY = shipped("read-only.yaml", "Deployment")["spec"]["template"]["spec"]
IN_DEFAULT = shipped("in-default-scheduler.yaml", "DaemonSet")["spec"]["template"]["spec"]
CONFIG = shipped("second-scheduler.yaml", "ConfigMap")["data"]["config.yaml"]


def apply(lab, path):
    kubectl(lab, "apply", "--warnings-as-errors", "-f", MANIFESTS / path)


def try_to_create(lab, spec, namespace):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "berth"}, "spec": spec}
    return lab.cluster.request("POST", f"{lab.cluster.path('Pod', namespace)}?dryRun=All", pod)


def start_berth_as_in(lab, spec, kubeconfig, *more):
    """With the container's own arguments, but for the ports."""
    container, port = spec["containers"][0], free_port()
    command, *flags = container["args"]
    assert command == "serve"
    assert f"--probe-port={container['ports'][0]['containerPort']}" in flags
    berth = lab.start_berth(
        *flags, *more, f"--probe-host={LOOPBACK}", f"--probe-port={port}", kubeconfig=kubeconfig
    )
    for probe in ("livenessProbe", "readinessProbe"):
        url = f"http://{LOOPBACK}:{port}{container[probe]['httpGet']['path']}"
        assert urllib3.request("GET", url).status == 200
    return berth


@contextmanager
def shipped_scheduler(lab, berth, kubeconfig):
    """Unlike the lab's own, this one takes its Lease and opens its health port."""
    container, port = SECOND["containers"][1], free_port()
    config = yaml.safe_load(CONFIG.replace("http://127.0.0.1:8888", berth.url))
    config["clientConnection"]["kubeconfig"] = str(kubeconfig)
    (lab.folder / "config.yaml").write_text(yaml.safe_dump(config))
    flags = [
        flag.replace(container["volumeMounts"][0]["mountPath"], str(lab.folder)) for flag in container["args"]
    ]
    flags += [f"--bind-address={LOOPBACK}", f"--secure-port={port}", f"--cert-dir={lab.folder}"]
    flags += [f"--authentication-kubeconfig={kubeconfig}", f"--authorization-kubeconfig={kubeconfig}"]
    scheduler = Process([lab.programs / container["command"][0], *flags], lab.folder / "shipped.log")
    scheduler.spawn()
    try:
        scheduler.wait_for(lambda: lab.cluster.find("Lease", f"{NAMESPACE}/berth"), "its Lease")
        with urllib3.PoolManager(ca_certs=str(lab.folder / "kube-scheduler.crt")) as pool:
            url = f"https://{LOOPBACK}:{port}{container['livenessProbe']['httpGet']['path']}"
            scheduler.wait_for(lambda: pool.request("GET", url).status == 200, "its probe")
        yield scheduler
    finally:
        scheduler.kill()


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("second")) as lab:
        apply(lab, "second-scheduler.yaml")
        apply(lab, "queue-crd.yaml")
        kubeconfig = lab.control_plane.service_account_kubeconfig(NAMESPACE, SECOND["serviceAccountName"])
        berth = start_berth_as_in(lab, SECOND, kubeconfig)
        with shipped_scheduler(lab, berth, kubeconfig):
            yield lab


def test_no_container_can_write_to_its_root():
    for container in SECOND["containers"] + IN_DEFAULT["containers"]:
        assert container["securityContext"]["readOnlyRootFilesystem"]


def test_restricted_pod_security_accepts_all_but_the_hosts_network(second):
    try_to_create(second, SECOND, NAMESPACE)
    try_to_create(second, IN_DEFAULT | {"hostNetwork": False}, NAMESPACE)
    with pytest.raises(ApiError, match="violates PodSecurity"):
        try_to_create(second, IN_DEFAULT, NAMESPACE)


def test_each_example_runs_on_the_node_of_its_dialect(second):
    assert {file.stem for file in (MANIFESTS / "examples").glob("*.yaml")} == EXAMPLES.keys()
    apply(second, "examples")
    for pod, node in EXAMPLES.items():  # one at a time: the first example would run on HAMi's node too
        second.cluster.create(node)
        assert second.cluster.wait_running(pod)["spec"]["nodeName"] == node["metadata"]["name"]


def test_packing_beats_the_stock_scores_and_a_preferred_affinity_beats_packing(second):
    cluster = second.cluster
    cluster.create_all(whole_node(name, resource="amd.com/gpu") for name in ("busy", "empty"))
    cluster.create(a_pod("first", {"amd.com/gpu": 4, "cpu": 32, "memory": "128Gi"}, node="busy"))
    cluster.wait_running("first")

    cluster.create(
        whole_pod("packed", resource="amd.com/gpu", annotations={"kube-berth.io/node-policy": "binpack"})
    )
    assert cluster.wait_bound("packed") == "busy"

    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["empty"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    cluster.create(whole_pod("choosy", resource="amd.com/gpu", affinity={"nodeAffinity": preferred}))
    assert cluster.wait_bound("choosy") == "empty"


def test_in_the_default_scheduler_only_gpu_pods_depend_on_berth(tmp_path):
    with Lab(tmp_path) as lab:
        apply(lab, "in-default-scheduler.yaml")
        try_to_create(lab, IN_DEFAULT, NAMESPACE)
        kubeconfig = lab.control_plane.service_account_kubeconfig(NAMESPACE, IN_DEFAULT["serviceAccountName"])
        berth = start_berth_as_in(lab, IN_DEFAULT, kubeconfig, "--identity=control-1")
        config = yaml.safe_load(
            run_berth("scheduler-config", "--in-default-scheduler", f"--url={berth.url}").stdout
        )
        lab.start_scheduler(config | {"leaderElection": {"leaderElect": True}}, host_name="control-1")
        lab.cluster.create(vgpu_node("vgpu"))
        example = shipped("examples/volcano-vgpu.yaml", "Pod")
        del example["spec"]["schedulerName"]
        lab.cluster.create(example)
        lab.cluster.wait_running("volcano-vgpu")
        assert lab.kubelets.devices_of("volcano-vgpu")

        berth.stop()
        lab.cluster.create(example | {"metadata": {"name": "waits"}})
        lab.cluster.create(a_pod("web", {"cpu": 1}, scheduler="default-scheduler"))
        lab.cluster.wait_running("web")
        assert berth.url in lab.cluster.wait_refused("waits")


def test_doctor_finds_nothing_to_mend_in_the_shipped_installation(second):
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": SECOND}
    pod["metadata"] = {
        "name": "berth-1",
        "namespace": NAMESPACE,
        "labels": {"app.kubernetes.io/name": "berth"},
    }
    second.cluster.create(pod)
    report = json.loads(run_berth("doctor", "-o", "json", "--kubeconfig", second.kubeconfig).stdout)
    assert {"RBAC", "the scheduler's configuration"} <= set(report["checked"])
    assert [found for found in report["findings"] if found["level"] != "note"] == []


def test_the_chart_installs_read_only_and_that_berth_explains_but_writes_nothing(tmp_path):
    with Lab(tmp_path) as lab:
        settings = ["--namespace", NAMESPACE, "--create-namespace", "--set=mode=read-only"]
        helm("install", "berth", MANIFESTS / "chart", f"--kubeconfig={lab.kubeconfig}", *settings)
        berth = start_berth_as_in(
            lab, READ_ONLY, lab.control_plane.service_account_kubeconfig(NAMESPACE, "berth")
        )
        lab.cluster.create_all(
            [vgpu_node("gpu-1", cards=1), running_vgpu_pod("low", node="gpu-1", card=0, memory=9_000)]
        )
        theirs = lab.cluster.create(vgpu_pod("theirs", memory=4_000, scheduler="volcano"))
        wait_until(
            lambda: berth.status("/api/explain/default/theirs") == 200 and berth.nodes(), "Berth to see them"
        )

        assert berth.explain("theirs")["schedulable"] is True
        assert berth.filter(theirs, ["gpu-1"])["NodeNames"] == ["gpu-1"]
        assert "--read-only" in berth.bind(theirs, "gpu-1")
        assert (berth.node("gpu-1")["holds"], "warning" in berth.log()) == ([], False)
