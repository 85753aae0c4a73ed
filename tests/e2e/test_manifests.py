"""The shipped manifests, applied with kubectl to a real API server, and the programs run as they say."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import urllib3
import yaml

from app.lab.errors import ApiError
from app.lab.lab import Lab
from app.lab.objects import (
    a_pod,
    aliyun_node,
    hami_node,
    number_node,
    share_node,
    vgpu_node,
    whole_node,
    whole_pod,
)
from app.lab.process import LOOPBACK, Process, free_port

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


SECOND = shipped("second-scheduler/scheduler.yaml", "Deployment")["spec"]["template"]["spec"]
IN_DEFAULT = shipped("in-default-scheduler/server.yaml", "DaemonSet")["spec"]["template"]["spec"]
CONFIG = shipped("second-scheduler/scheduler.yaml", "ConfigMap")["data"]["config.yaml"]


def scheduler_config(*flags):
    command = [sys.executable, "-m", "app", "scheduler-config", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def apply(lab, folder):
    kubectl = [
        lab.programs / "kubectl",
        f"--kubeconfig={lab.kubeconfig}",
        f"--cache-dir={lab.folder / 'kubectl'}",
    ]
    subprocess.run([*kubectl, "apply", "--warnings-as-errors", "-f", MANIFESTS / folder], check=True)


def try_to_create(lab, spec, namespace):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "berth"}, "spec": spec}
    return lab.cluster.request("POST", f"{lab.cluster.path('Pod', namespace)}?dryRun=All", pod)


def start_berth_as_in(lab, spec, kubeconfig):
    """With the container's own arguments, but for the ports."""
    container, port = spec["containers"][0], free_port()
    command, *flags = container["args"]
    assert command == "serve"
    assert f"--probe-port={container['ports'][0]['containerPort']}" in flags
    berth = lab.start_berth(*flags, f"--probe-host={LOOPBACK}", f"--probe-port={port}", kubeconfig=kubeconfig)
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
        apply(lab, "second-scheduler")
        kubeconfig = lab.control_plane.service_account_kubeconfig(NAMESPACE, SECOND["serviceAccountName"])
        berth = start_berth_as_in(lab, SECOND, kubeconfig)
        with shipped_scheduler(lab, berth, kubeconfig):
            yield lab


def test_the_embedded_configuration_is_the_commands_output():
    assert scheduler_config() == CONFIG


def test_berth_has_the_same_rights_in_both_deployments():
    for kind in ("ClusterRole", "ClusterRoleBinding", "ServiceAccount"):
        assert shipped("second-scheduler/rbac.yaml", kind) == shipped("in-default-scheduler/rbac.yaml", kind)


def test_no_container_can_write_to_its_root():
    for container in SECOND["containers"] + IN_DEFAULT["containers"]:
        assert container["securityContext"]["readOnlyRootFilesystem"]


def test_restricted_pod_security_accepts_all_but_the_hosts_network(second):
    try_to_create(second, SECOND, NAMESPACE)
    try_to_create(second, IN_DEFAULT | {"hostNetwork": False}, NAMESPACE)
    with pytest.raises(ApiError, match="violates PodSecurity"):
        try_to_create(second, IN_DEFAULT, NAMESPACE)


def test_each_example_runs_on_the_node_of_its_dialect(second):
    assert {file.stem for file in (MANIFESTS / "examples").iterdir()} == EXAMPLES.keys()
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
        apply(lab, "in-default-scheduler")
        try_to_create(lab, IN_DEFAULT, NAMESPACE)
        kubeconfig = lab.control_plane.service_account_kubeconfig(NAMESPACE, IN_DEFAULT["serviceAccountName"])
        berth = start_berth_as_in(lab, IN_DEFAULT, kubeconfig)
        lab.start_scheduler(yaml.safe_load(scheduler_config("--in-default-scheduler", f"--url={berth.url}")))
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
