"""The webhook, as a real API server calls it."""

import base64
import contextlib
import json
import shutil
import ssl
import subprocess
from functools import cache
from pathlib import Path
from uuid import uuid4

import pytest
import urllib3
import yaml

from app.builders.batch_objects import QUEUE_NAME, a_queue, in_gang
from app.builders.objects import GPU, HAMI_MEMORY, a_container, a_pod, hami_node, whole_node
from app.lab.process import LOOPBACK, free_port
from app.lab.waiting import wait_until
from app.model.pod import GATE
from tests.certificates import Certificates
from tests.e2e.forked_berth import ForkedBerth
from tests.e2e.programs import kubectl, run_berth
from tests.e2e.workloads import JOB, an_indexed_job
from tests.lab.manifests import helm

CONFIGURATION = "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration"
MANAGED = {"kube-berth.io/managed": "true"}
DEFAULT = "default-scheduler"
OURS, KUEUES = {"name": GATE}, {"name": "kueue.x-k8s.io/admission"}


@cache
def charts_webhook():
    chart = Path(__file__).parents[2] / "manifests" / "chart"
    only = "--show-only=templates/admission.yaml"
    rendered = helm(
        "template", "berth", chart, "--namespace=berth-system", "--set=admission.enabled=true", only
    )
    *_, configuration = yaml.safe_load_all(rendered)
    return configuration["webhooks"][0]


class Webhook:
    """A standby Berth, with its certificate laid out as in a Secret's volume."""

    def __init__(self, lab, folder, *flags, kubeconfig=None):
        self.folder, self.port = folder, free_port()
        self.first, self.second = Certificates(folder, "first"), Certificates(folder, "second")
        self.mount(self.first)
        for name in ("tls.crt", "tls.key"):
            (folder / name).symlink_to(f"..data/{name}")
        self.berth = lab.add_berth(
            f"--probe-host={LOOPBACK}",
            f"--admission-port={self.port}",
            f"--admission-cert={folder / 'tls.crt'}",
            f"--admission-key={folder / 'tls.key'}",
            "--follow-lease=berth-system/nobody",
            *flags,
            kubeconfig=kubeconfig,
            kind=ForkedBerth,
        )

    def mount(self, pair):
        version = self.folder / f"..{uuid4()}"
        version.mkdir()
        shutil.copy(pair.certificate, version / "tls.crt")
        shutil.copy(pair.key, version / "tls.key")
        (self.folder / "..next").symlink_to(version.name)
        (self.folder / "..next").replace(self.folder / "..data")

    def entry(self, trusted=None):
        authority = (trusted or self.first).certificate.read_bytes()
        return charts_webhook() | {
            "name": f"port-{self.port}.kube-berth.io",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{self.port}/mutate",
                "caBundle": base64.b64encode(authority).decode(),
            },
            "timeoutSeconds": 10,
        }

    def presents(self, pair):
        return ssl.get_server_certificate((LOOPBACK, self.port), timeout=10) == pair.certificate.read_text()

    def status(self, method, path, **request):
        with urllib3.PoolManager(ca_certs=str(self.first.certificate), retries=False) as pool:
            return pool.request(method, f"https://{LOOPBACK}:{self.port}{path}", **request).status


@pytest.fixture(scope="module")
def standby(shared_stage, tmp_path_factory):
    shared_stage.ensure_namespace("handed", labels=MANAGED)
    shared_stage.ensure_namespace("no-hami", labels=MANAGED | {"hami.io/webhook": "ignore"})
    webhook = Webhook(shared_stage.lab, tmp_path_factory.mktemp("secret"), "--scheduler-name=berth,another")
    webhook.berth.start()
    yield webhook
    webhook.berth.kill()
    for name in ("handed", "no-hami"):  # or doctor, in a later test, would miss their webhook
        shared_stage.ensure_namespace(name, labels=dict.fromkeys(MANAGED))


@pytest.fixture
def webhook(standby, cluster):
    standby.mount(standby.first)
    register(cluster, standby.entry())
    wait_until(lambda: is_taken(cluster), "the webhook to be called")
    yield standby
    unregister(cluster)
    assert "Traceback" not in standby.berth.log(10_000)


def register(cluster, *entries):
    unregister(cluster)
    version, _, kind = CONFIGURATION.rpartition("/")
    cluster.create({"apiVersion": version, "kind": kind, "metadata": {"name": "berth"}, "webhooks": entries})


def unregister(cluster):
    cluster.delete(CONFIGURATION, "berth")
    wait_until(lambda: not is_taken(cluster), "the webhook to be forgotten")


def plain_pod(name="p", limits=None, **pod):
    return a_pod(name, limits, **{"namespace": "handed", "scheduler": ""} | pod)


def dry_run(cluster, pod):
    return cluster.request("POST", f"{cluster.path('Pod', pod['metadata']['namespace'])}?dryRun=All", pod)[
        "spec"
    ]


def is_taken(cluster):
    return dry_run(cluster, plain_pod("probe"))["schedulerName"] == "berth"


def test_a_manifest_for_hami_runs_unedited(stage, cluster, webhook):
    assert not webhook.berth.get("/api/status")["acting"]
    stage.add(hami_node("gpu-1"))
    limits = {HAMI_MEMORY: 4000, "nvidia.com/priority": 1}
    pod = plain_pod("p", limits, initContainers=[a_container("init", limits)], schedulingGates=[KUEUES])
    spec = cluster.create(pod)["spec"]
    assert (spec["schedulerName"], spec["schedulingGates"]) == ("berth", [KUEUES, OURS])
    for container in (*spec["initContainers"], *spec["containers"]):
        assert container["resources"]["limits"][GPU] == container["resources"]["requests"][GPU] == "1"
        assert container["env"] == [{"name": "CUDA_TASK_PRIORITY", "value": "1"}]
    lift = {"spec": {"schedulingGates": [KUEUES | {"$patch": "delete"}]}}  # Berth lifts its own
    cluster.request(
        "PATCH", f"{cluster.path('Pod', 'handed')}/p", lift, "application/strategic-merge-patch+json"
    )
    assert cluster.wait_running("handed/p")["spec"]["nodeName"] == "gpu-1"


def test_whom_it_leaves_alone(cluster, webhook):
    daemon = plain_pod()
    daemon["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    ]
    own = plain_pod(labels={"app.kubernetes.io/name": "berth"})
    for pod in (daemon, own, plain_pod(node="n"), plain_pod(namespace="default")):
        spec = dry_run(cluster, pod)
        assert (spec["schedulerName"], spec.get("schedulingGates")) == (DEFAULT, None)
    spec = dry_run(cluster, plain_pod("p", {HAMI_MEMORY: 4000}, namespace="no-hami"))
    assert spec["schedulingGates"] == [OURS]
    assert GPU not in spec["containers"][0]["resources"]["limits"]
    assert cluster.items("Pod") == []


def a_gpu_job(name, size=1, queue="", **spec):
    pod = plain_pod(
        name, {GPU: 1, "cpu": 1, "memory": "1Gi"}, annotations={QUEUE_NAME: queue} if queue else {}
    )
    job = an_indexed_job(in_gang(pod, name, size), size)
    job["metadata"]["namespace"] = "handed"
    job["spec"] |= spec
    return job


@pytest.fixture
def submit(stage, webhook):
    """Hands a manifest to kubectl, and returns all that it printed."""
    yield lambda job, *verb: kubectl(
        stage.lab, *verb, "-f-", input=json.dumps(job), text=True, stderr=subprocess.STDOUT
    )
    stage.cluster.delete_all(JOB, "handed")


def test_one_reclaim_of_a_gang_of_eight_does_not_fail_its_job(stage, cluster, submit, controllers):
    controllers("job")
    stage.add(whole_node("x"), whole_node("y"), a_queue("owner", deserved={GPU: 16}), a_queue("borrower"))
    submit(a_gpu_job("kept", 8, "borrower"), "create")
    opted_out = a_gpu_job("lost", 8, "borrower")
    opted_out["metadata"]["annotations"] = {"kube-berth.io/ignore-disruptions": "false"}
    submit(opted_out, "create")
    stage.wait_placed(running=16, refused=0)

    for name in ("a", "b"):
        cluster.create(a_pod(name, {GPU: 8, "cpu": 1, "memory": "1Gi"}, annotations={QUEUE_NAME: "owner"}))
    stage.wait_jobs(a=1, b=1)  # so the controller has counted the victims, and let go of them

    def outcome(name):
        status = cluster.get(JOB, f"handed/{name}")["status"]
        return status.get("failed", 0), "Failed" in [each["type"] for each in status.get("conditions", ())]

    wait_until(lambda: outcome("lost") == (8, True), "the Job without the policy to fail")
    assert outcome("kept") == (0, False)


@pytest.mark.parametrize("verb", [["apply"], ["apply", "--server-side"]], ids=" ".join)
def test_an_applied_job_can_be_applied_again_and_keeps_what_it_asks_for(cluster, submit, verb):
    for parallelism in (2, 2, 1):
        assert "Warning" not in submit(a_gpu_job("plain", 2, parallelism=parallelism), *verb)
        spec = cluster.get(JOB, "handed/plain")["spec"]
        assert (spec["podFailurePolicy"]["rules"][0]["action"], spec["parallelism"]) == (
            "Ignore",
            parallelism,
        )
    submit(a_gpu_job("early", podReplacementPolicy="TerminatingOrFailed"), *verb)
    spec = cluster.get(JOB, "handed/early")["spec"]
    assert (spec.get("podFailurePolicy"), spec["podReplacementPolicy"]) == (None, "TerminatingOrFailed")


def test_a_created_job_is_told_of_its_policy_and_can_be_replaced_by_its_manifest(cluster, submit):
    # Without a selector of its own, no Job can be replaced.
    job = a_gpu_job("own", manualSelector=True, selector={"matchLabels": {"run": "1"}})
    job["spec"]["template"]["metadata"]["labels"]["run"] = "1"
    assert "Warning: Berth gave this Job a podFailurePolicy" in submit(job, "create")
    before = cluster.get(JOB, "handed/own")["spec"]
    submit(job, "replace")
    assert cluster.get(JOB, "handed/own")["spec"] == before


def test_a_pod_that_is_too_much_to_read_is_created_with_a_warning(stage, cluster, webhook):
    pod = plain_pod(annotations={"list": "," * 110_000})
    said = kubectl(stage.lab, "create", "-f-", input=json.dumps(pod), text=True, stderr=subprocess.STDOUT)
    assert "Warning: Berth left this pod unchanged: request holds more than 100,000 values" in said
    assert cluster.get("Pod", "handed/p")["spec"]["schedulerName"] == DEFAULT
    assert b'reviews_total{outcome="unreadable"} 1.0' in webhook.berth.send("GET", "/metrics").data


def test_reinvocation_and_a_replica_that_is_not_synced_and_then_gone(stage, cluster, webhook, tmp_path):
    cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "none", "namespace": "handed"}}
    )
    no_rights = stage.lab.control_plane.service_account_kubeconfig("handed", "none")
    blind = Webhook(stage.lab, tmp_path, "--dialect-option=hami.overwrite-env=true", kubeconfig=no_rights)

    def unchanged():
        metrics = webhook.berth.send("GET", "/metrics").data.decode()
        return float(metrics.partition('reviews_total{outcome="unchanged"} ')[2].split()[0])

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(blind.berth.kill)
        blind.berth.start(until="/healthz")
        register(cluster, webhook.entry(), blind.entry())
        wait_until(lambda: is_taken(cluster), "the webhooks to be called")
        before = unchanged()
        spec = dry_run(cluster, plain_pod())
        assert unchanged() == before + 1  # called again, after the second one's change
        assert spec["schedulingGates"] == [OURS]
        assert spec["containers"][0]["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "none"}]
        assert blind.berth.status("/readyz") == 503

        register(cluster, blind.entry())
        wait_until(lambda: is_taken(cluster), "the webhook to be called")
    spec = cluster.create(plain_pod())["spec"]
    assert (spec["schedulerName"], spec.get("schedulingGates")) == (DEFAULT, None)


def test_a_rotated_certificate_is_served_once_it_is_whole(cluster, webhook):
    certificate, key = webhook.folder / "tls.crt", webhook.folder / "tls.key"
    for spoil in (
        lambda: certificate.write_bytes(webhook.second.certificate.read_bytes()),
        lambda: key.write_bytes(webhook.second.key.read_bytes()[:100]),
        (webhook.folder / "..data").unlink,
    ):
        spoil()
        assert webhook.presents(webhook.first)
        assert webhook.presents(webhook.first)
    assert webhook.berth.log().count("keeping the last admission certificate") == 3
    webhook.mount(webhook.second)
    assert webhook.presents(webhook.second)
    register(cluster, webhook.entry(trusted=webhook.second))
    wait_until(lambda: is_taken(cluster), "the API server to accept the new certificate")


def test_its_port_serves_nothing_else_and_the_main_port_answers_too(webhook):
    for path in ("/bind", "/filter", "/api/nodes", "/metrics", "/healthz", "/docs", "/openapi.json", "/"):
        assert (webhook.status("GET", path), webhook.status("POST", path)) == (404, 404)
    assert webhook.status("POST", "/mutate", headers={"Content-Length": str(3 * 2**20)}) == 413
    by_hand = webhook.berth.post("/mutate", {"request": {"object": a_pod("p")}})["response"]
    assert json.loads(base64.b64decode(by_hand["patch"])) == [
        {"op": "add", "path": "/spec/schedulingGates", "value": [OURS]}
    ]


def test_flags_that_cannot_work_are_refused(shared_stage, tmp_path):
    one, other = Certificates(tmp_path, "one"), Certificates(tmp_path, "other")
    # Only the context that is named leads to the cluster.
    config = yaml.safe_load(shared_stage.lab.kubeconfig.read_text())
    (kubeconfig := tmp_path / "config").write_text(json.dumps(config | {"current-context": "gone"}))
    serve = ["serve", f"--kubeconfig={kubeconfig}", f"--context={config['current-context']}"]
    serve += [f"--port={free_port()}", f"--probe-host={LOOPBACK}", f"--admission-port={free_port()}"]
    assert "go together" in run_berth(*serve, status=2).stderr
    mismatched = run_berth(
        *serve, f"--admission-cert={one.certificate}", f"--admission-key={other.key}", status=1
    )
    assert "not a certificate and its key" in mismatched.stderr
