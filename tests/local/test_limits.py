"""What the port refuses, and what it must still take."""

import json
import socket
from http.client import HTTPConnection

import pytest

from app.builders.objects import vgpu_node, vgpu_pod
from app.lab.process import LOOPBACK
from app.lab.waiting import wait_until
from tests.bench.large_cluster import resident_mib


def get(served, **headers):
    connection = HTTPConnection(LOOPBACK, served.port)
    connection.request(
        "GET", "/api/nodes", headers={key.replace("_", "-"): value for key, value in headers.items()}
    )
    return connection.getresponse().status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9999", "Origin": "http://localhost:9999"}, 200),
        ({"Host": "[::1]:8888"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Mode": "no-cors"}, 403),
    ],
)
def test_a_web_page_cannot_use_the_loopback_port(served, headers, status):
    assert get(served, **headers) == status


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(served):
    with socket.create_connection((LOOPBACK, served.port)) as connection:
        connection.sendall(b"POST /filter HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_so_is_one_that_does_not_announce_its_size(served):
    connection = HTTPConnection(LOOPBACK, served.port)
    connection.request("POST", "/api/explain", (b" " * 2**20 for _ in range(3)))
    assert b"larger than 2 MiB" in connection.getresponse().read()


BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join([f'*{a}'] * 10)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


def test_bodies_that_would_swell_are_refused_under_a_cap_on_memory(serve_snapshot, objects):
    berth = serve_snapshot(objects)
    berth.start_afresh()  # a fork does not count the libraries that it has yet to touch
    for path, body, cause in [
        ("/filter", b"[" + b"[]," * 20_000_000 + b"[]]", "larger than 2 MiB"),
        ("/filter", b"[" + b'[""],' * 10_000_000 + b"[]]", "8,000,000 values"),
        ("/filter", b"{" + b",".join(b'"%x":0' % key for key in range(7_900_000)) + b"}", "50,000 keys"),
        ("/filter", b'{"' + b'\\"' * 2**22 + b'": 0}', "larger than 2 MiB"),
        ("/api/explain", b"{} " * 600_000, "100,000 values"),
        ("/api/explain", b"---\n" * 400_000, "100,000 values"),
        ("/api/explain", b"a: &a " + b"x" * 2**20 + b"\nb:\n" + b"- *a\n" * 50_000, "100,000 values"),
        ("/api/explain", b"%TAG !a! b\n" * 100_000, "directives"),
        ("/api/explain", b"[" * 1000 + b"]" * 1000, "nested more than"),
        ("/api/explain", b"a: " + b"[" * 500_000, "100,000 values"),
        ("/bind", b" " * 20_000, "larger than 16 KiB"),
        ("/filter", b'{"Pod": ' + b"[" * 300 + b"]" * 300 + b"}", "nested more than"),
        ("/api/explain", b"a: " + b"[" * 90_000, "nest"),  # libyaml may meet its own limit first
        ("/api/explain", b"a: " + b"[" * 300 + b"]" * 300, "nested more than"),
        ("/api/explain", BOMB.encode(), "aliases"),
        ("/api/explain", b"a: &a [*a]", "nested more than"),
        (
            "/filter",
            json.dumps({"Pod": vgpu_pod("p"), "NodeNames": ["n"] * 50_001}).encode(),
            "at most 50000",
        ),
    ]:
        assert cause in berth.send("POST", path, body).json()["Error"]
    assert resident_mib(berth, peak=True) < 400


def pod_with(**spec):
    return {"spec": {"containers": [{}], **spec}}


def node_with(count=1, **parts):
    return {"Pod": pod_with(), "Nodes": {"items": [{"metadata": {"name": "n"}, **parts}] * count}}


def victims(nodes, each):
    proposal = {"Pods": [{"UID": "u"}] * each}
    return {"Pod": pod_with(), "NodeNameToMetaVictims": dict.fromkeys(range(nodes), proposal)}


def keys(count):
    return dict.fromkeys(range(count), 1)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/filter", lambda: {"Pod": pod_with(containers=[{}] * 1_000_000)}, "larger than 2 MiB"),
        (
            "/filter",
            lambda: {"Pod": pod_with(containers=[{}] * 60_000)},
            "Pod holds more than 100,000 values",
        ),
        ("/api/explain", lambda: pod_with(tolerations=[{}] * 400_000), "100,000 values"),
        ("/api/explain", lambda: pod_with(tolerations=[{}] * 4_000), "too much to judge on every node"),
        ("/prioritize", lambda: node_with(status={"capacity": keys(400_000)}), "larger than 2 MiB"),
        ("/filter", lambda: node_with(metadata={"labels": keys(2_000_000)}), "larger than 2 MiB"),
        ("/filter", lambda: node_with(metadata={"labels": keys(20_000)}), "items[0] holds more than 20,000"),
        ("/filter", lambda: node_with(metadata={"name": "n" * 254}), "253 characters"),
        ("/filter", lambda: node_with(spec={"taints": [{}] * 101}), "100 taints"),
        ("/filter", lambda: node_with(41, status={"capacity": keys(10_000)}), "400,000 quantities"),
        ("/filter", lambda: node_with(49, metadata={"name": "n", "labels": {"a": "b" * 2**20}}), "48 MiB"),
        ("/filter", lambda: node_with(50_001), "50,000 items"),
        ("/preempt", lambda: victims(nodes=2, each=75_001), "150,000 victims"),
        ("/preempt", lambda: {"Pod": pod_with(), "NodeNameToMetaVictims": keys(50_001)}, "50,000 nodes"),
    ],
)
def test_a_body_that_is_small_but_crowded_is_refused(served, path, body, cause):
    assert cause in served.send("POST", path, json.dumps(body()).encode()).json()["Error"]


def test_a_large_body_may_have_its_keys_in_any_case(served):
    nodes = [vgpu_node(f"n{number}", cards=8) for number in range(3000)]
    assert (
        served.post("/filter", {"pod": vgpu_pod("p"), "NODES": {"Items": nodes}})["Nodes"]["items"] == nodes
    )


def test_a_pod_of_the_cluster_is_judged_however_many_rules_it_has(serve_snapshot, objects):
    pod = vgpu_pod("picky", memory=1_000, tolerations=[{"key": f"k{n}"} for n in range(4_000)])
    pod["metadata"]["uid"] = "picky"
    assert serve_snapshot([*objects, pod]).filter(pod, ["gpu-1"])["NodeNames"] == ["gpu-1"]


def test_replies_that_nobody_reads_do_not_pile_up(served):
    nodes = [vgpu_node(f"n{number}") | {"padding": "x" * 2**20} for number in range(3)]
    refused = vgpu_pod("p", annotations={"scheduling.volcano.sh/queue-name": "q" * 2_000})
    loud = json.dumps({"Pod": refused, "NodeNames": [f"n{number}" for number in range(35_000)]})
    unread = [HTTPConnection(LOOPBACK, served.port) for _ in range(2)]
    for connection in unread:
        connection.request("POST", "/filter", loud)
    replies = [connection.getresponse() for connection in unread]

    large = json.dumps({"Pod": vgpu_pod("p"), "Nodes": {"items": nodes}}).encode()
    assert "wait to be read" in served.send("POST", "/filter", large).json()["Error"]
    assert served.filter(vgpu_pod("p", memory=4_000))["NodeNames"] == ["gpu-1"]
    assert [len(json.load(reply)["FailedAndUnresolvableNodes"]) for reply in replies] == [35_000] * 2
    wait_until(lambda: served.send("POST", "/filter", large).status == 200, "large replies to be sent again")


def test_five_thousand_whole_nodes_are_within_the_limits(served):
    images = [
        {"names": [f"example/image-{n}@sha256:{'0' * 64}", f"example/image-{n}:v1"], "sizeBytes": 1}
        for n in range(50)
    ]
    nodes = [vgpu_node(f"n{number}", cards=8) for number in range(5000)]
    for node in nodes:
        node["status"]["images"] = images
    assert (
        served.post("/filter", {"Pod": vgpu_pod("p"), "Nodes": {"items": nodes}})["Nodes"]["items"] == nodes
    )
