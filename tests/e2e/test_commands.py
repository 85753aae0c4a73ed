"""The commands for people, against a real cluster."""

import asyncio
import json
import socket
import threading

import pytest
from aiohttp import web

from app.builders.batch_objects import a_queue
from app.builders.objects import (
    GPU,
    a_node,
    a_pod,
    running_vgpu_pod,
    vgpu_node,
    vgpu_pod,
    whole_node,
    whole_pod,
)
from app.lab.process import LOOPBACK, free_port
from tests.certificates import Certificates
from tests.e2e.programs import kubectl, run_berth


@pytest.fixture
def busy(stage):
    stage.add(
        vgpu_node("gpu-1", cards=1),
        a_queue("team"),
        running_vgpu_pod("hog", node="gpu-1", card=0, memory=12_000),
    )
    stage.refuse(vgpu_pod("waits", memory=8_000))
    return stage


def test_every_source_gives_the_same_answer(busy, berth, tmp_path):
    sources = [["--url", berth.url], ["--kubeconfig", busy.lab.kubeconfig]]
    for form in ("json", "yaml"):
        (tmp_path / form).write_bytes(kubectl(busy.lab, "get", "nodes,pods", "-A", "-o", form))
        sources.append(["--snapshot", tmp_path / form])
    for source in sources:
        # Each source has imports of its own, which only a new interpreter shows to be complete.
        answer = run_berth("explain", "waits", "-o", "json", *source, afresh=True)
        assert json.loads(answer.stdout) == berth.explain("waits")
    assert "12000/16000" in run_berth("nodes", *sources[1]).stdout
    assert "team" in run_berth("queues", *sources[1]).stdout


@pytest.fixture
def forwarding_kubelet(berth, tmp_path):
    """The kubelet's side of a port-forward to the Berth under test: its port, and the paths asked for."""
    asked = []

    async def forward(request):
        asked.append(request.path)
        stream = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await stream.prepare(request)
        for channel in (b"\0", b"\1"):
            await stream.send_bytes(channel + int(request.query["port"]).to_bytes(2, "little"))
        reader, writer = await asyncio.open_connection(LOOPBACK, berth.port)
        writer.write((await stream.receive_bytes())[1:])
        while data := await reader.read(100):
            await stream.send_bytes(b"\0" + data)
        return stream

    application, loop = web.Application(), asyncio.new_event_loop()
    application.router.add_route("*", "/portForward/{rest:.*}", forward)
    runner, port = web.AppRunner(application, shutdown_timeout=0.1), free_port()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(
        web.TCPSite(runner, LOOPBACK, port, ssl_context=Certificates(tmp_path).server_context()).start()
    )
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield port, asked
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def install_on_a_kubelet_at(stage, port):
    node = a_node("control", taints=[{"key": "control", "effect": "NoSchedule"}])
    node["status"] |= {
        "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    stage.add(node)
    stage.run(
        a_pod("berth-1", namespace="berth-system", node="control", labels={"app.kubernetes.io/name": "berth"})
    )


def test_an_installed_berth_is_reached_through_the_kubeconfig(busy, forwarding_kubelet):
    port, asked = forwarding_kubelet
    install_on_a_kubelet_at(busy, port)
    result = run_berth("explain", "default/waits", "--kubeconfig", busy.lab.kubeconfig)
    assert ("default/hog" in result.stdout, result.stderr) == (True, "")
    assert [path.startswith("/portForward/berth-system/berth-1") for path in asked] == [True, True]


def test_when_it_cannot_be_reached_the_cluster_is_read_directly(busy):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        install_on_a_kubelet_at(busy, closed.getsockname()[1])
        result = run_berth("explain", "waits", "--kubeconfig", busy.lab.kubeconfig)
    assert "default/hog" in result.stdout
    assert "reading the cluster directly" in result.stderr


@pytest.mark.overbooks
@pytest.mark.serve("--handover-timeout=1")
def test_doctor_names_each_fault_and_its_fix(stage, cluster, berth, kubelets):
    kubelets.pause("stuck")
    stage.add(
        whole_node("short", cards=1),
        whole_pod("big", cards=2, node="short", running=True),
        vgpu_node("stuck"),
        vgpu_pod("unserved"),
    )
    cluster.wait_bound("unserved")
    stage.add(a_node("mute", resources={"volcano.sh/vgpu-number": 10}))
    stage.run(
        a_pod("berth-1", namespace="berth-system", node="short", labels={"app.kubernetes.io/name": "berth"})
    )
    berth.wait_for(lambda: berth.node("stuck")["problems"], "the hand-over to be stuck")

    report = run_berth(
        "doctor", "-o", "json", "--url", berth.url, "--kubeconfig", stage.lab.kubeconfig, status=1
    )
    errors = {
        found["check"]: found for found in json.loads(report.stdout)["findings"] if found["level"] == "error"
    }
    assert errors.keys() == {"deficit", "stuck", "plugin", "rbac"}
    assert f"{GPU}: 2 in use, 1 allocatable" in errors["deficit"]["message"]
    assert "berth-system:default may not list nodes" in errors["rbac"]["message"]
    assert all(found["fix"] for found in errors.values())
    warnings = [
        found["message"] for found in json.loads(report.stdout)["findings"] if found["level"] == "warning"
    ]
    assert any(
        "list persistentvolumeclaims" in text and "evicts for such a pod only" in text for text in warnings
    )
