"""Snapshots and manifests, as people really save them."""

import json

import pytest
import yaml

from app.builders.objects import vgpu_pod, whole_node, whole_pod
from app.ledger.snapshot import load_snapshot
from app.model.documents import BadDocument, read_documents
from tests.e2e.programs import run_berth
from tests.local.commands import call_berth
from tests.unit.world import World

FORMS = {
    "a list": lambda items: json.dumps({"kind": "List", "items": items}, indent=2),
    "YAML": lambda items: yaml.safe_dump({"kind": "List", "items": items}),
    "several documents": lambda items: "# saved by hand\n---\n" + yaml.safe_dump_all(items) + "---\n",
    "two outputs in one file": lambda items: "\n".join(
        json.dumps({"kind": "List", "items": part}) for part in (items[:2], items[2:])
    ),
}


def loaded(data):
    world = World()
    load_snapshot(read_documents(data), world.ledger, world.reader)
    return world


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(served, objects, form, newline, encoding):
    world = loaded(FORMS[form](objects).replace("\n", newline).encode(encoding))
    assert [world.report(name) for name in world.nodes] == served.get("/api/nodes")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it holds no nodes, nor any other object"),
        (b"kind: Node\nname: caf\xe9\n", "line 2 is not UTF-8"),
        (b"NAME   STATUS\ngpu-1  Ready", "must be an object"),
        (b'{"kind": "List", "items": [{"kind": "Node"', "not JSON"),
        (b"kind: Node\nmetadata: {}", "no metadata.name"),
        (b"kind: Pod\nmetadata: {name: p}\nspec: 5", "Pod p cannot be read"),
        (b"kind: Pod\nmetadata: {name: p}\nspec: {priority: high}", "Pod p cannot be read.*'high'"),
        (
            b"kind: Pod\nmetadata:\n  name: p\n  creationTimestamp: 2026-03-04 05:06:07+00:00",
            "Pod p cannot be read: its creationTimestamp '2026-03-04 05:06:07.00:00' is not like",
        ),
    ],
)
def test_a_bad_snapshot_names_the_cause(data, cause):
    with pytest.raises(BadDocument, match=cause):
        loaded(data)


@pytest.mark.parametrize("priority", ["1000", 1000.0])
def test_a_priority_that_an_editor_has_respelt_is_the_same_number(priority):
    pods = whole_pod("low", cards=8, node="n", running=True), whole_pod("p", priority=priority)
    (victim,) = loaded(json.dumps([whole_node("n"), *pods]).encode()).explain("default/p")["evicts"]
    assert victim["why"].endswith("has the higher priority 1000")


def test_a_snapshot_answers_dry_runs_and_binds_nothing(served):
    assert served.filter(vgpu_pod("p", memory=4_000))["NodeNames"] == ["gpu-1"]
    assert "snapshot" in served.post("/bind", {"PodName": "waits", "Node": "gpu-1"})["Error"]


POD = vgpu_pod("web", memory=8_000)
TEMPLATE = {"template": {"spec": POD["spec"]}}
SERVICE = {"kind": "Service", "metadata": {"name": "web"}}


@pytest.mark.parametrize(
    "documents",
    [
        [{"kind": "Deployment", "metadata": {"name": "web"}, "spec": TEMPLATE}, SERVICE],
        [{"kind": "CronJob", "metadata": {"name": "web"}, "spec": {"jobTemplate": {"spec": TEMPLATE}}}],
        [{"kind": "List", "items": [POD]}],
    ],
)
def test_a_workload_is_explained_as_its_pod(served, documents):
    body = yaml.safe_dump_all(documents).replace("\n", "\r\n").encode("utf-16")
    assert served.send("POST", "/api/explain", body).json() == served.explain(POD)


def test_a_manifest_without_a_workload_is_refused(served):
    assert (
        "only Service web"
        in served.send("POST", "/api/explain", yaml.safe_dump(SERVICE).encode()).json()["Error"]
    )


def test_tables_show_bars_and_keep_cluster_text_as_text(served):
    assert "████████░░ 12000/16000" in call_berth("nodes", "--url", served.url).stdout
    shown = run_berth("queues", "--url", served.url).stdout
    assert ("[bold]\\x1b[2J" in shown, "\x1b" in shown) == (True, False)


def test_a_manifest_can_be_piped_in(served):
    assert "default/hog" in run_berth("explain", "-f", "-", "--url", served.url, input=json.dumps(POD)).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["nodes", "--snapshot", "missing.json"], 1, "missing.json: No such file"),
        (["nodes"], 1, "--kubeconfig"),
        (["serve", "--host", "0.0.0.0"], 2, "--allow-remote"),
        (["serve", "--follow-lease", "berth"], 2, "NAMESPACE/NAME"),
        (["scheduler-config", "--url", "https://127.0.0.1:1"], 2, "--tls-ca"),
    ],
)
def test_a_mistake_gets_a_plain_message(arguments, status, cause):
    assert cause in call_berth(*arguments, status=status).stderr


def test_an_explanation_is_paged_and_a_bad_page_is_refused(served):
    whole = served.explain(POD)
    assert served.post("/api/explain?limit=1&offset=1", POD) == whole | {"nodes": whole["nodes"][1:2]}
    assert served.get("/api/explain/default/waits?limit=0")["nodeCount"] == len(whole["nodes"])
    refused = served.send("POST", "/api/explain?limit=-1", json.dumps(POD).encode())
    assert refused.json()["Error"].startswith("limit: ")
