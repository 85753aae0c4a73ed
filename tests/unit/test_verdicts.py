"""An explanation opens with the cause and what to do, in people's units, and lists the nodes that matter."""

import asyncio
import re

import pytest

from app.builders.batch_objects import a_gang, a_job, a_queue
from app.builders.objects import (
    GPU,
    a_node,
    a_pod,
    aliyun_node,
    aliyun_pod,
    hami_node,
    hami_pod,
    vgpu_node,
    vgpu_pod,
    whole_node,
)
from app.lab.dra_objects import dra_pod
from app.model.pod import GATE
from app.model.quantity import spoken, told_apart
from app.report.causes import in_words
from tests.unit.dra_world import DraWorld, node
from tests.unit.jobs_and_services import a_service
from tests.unit.racks import HARD, RACK, noted, racks
from tests.unit.test_jobs import OfTheWorld, ask, made, routes, template
from tests.unit.timed import HOUR, job, with_window
from tests.unit.world import World

TAINT = [{"key": "dedicated", "value": "infra", "effect": "NoSchedule"}]
DISK_PRESSURE = [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]
MODEL = "model"
NO_GPUS = f"not enough idle {GPU}"


def large(name, cards=8, cpu=96, memory="900Gi", **pod):
    return a_pod(name, {GPU: cards, "cpu": cpu, "memory": memory}, **pod)


def cluster(size, **more):
    """With amounts as odd as a kubelet's, beside nodes that have no GPUs."""
    with_gpus = (whole_node(f"n{at}", cpu="111500m", memory="1056467412Ki", **more) for at in range(size))
    return World(*with_gpus, a_node("cpu-0"), a_node("cpu-1"))


def shared(llm, vision, **of_vision):
    queues = a_queue("llm", deserved={GPU: llm}), a_queue("vision", deserved={GPU: vision}, **of_vision)
    running = *a_job("l", 1, large, queue="llm"), *a_job("v", 1, large, queue="vision")
    return cluster(2).add(*queues, *running).run().add(*a_job("p", 1, large, queue="llm"))


def capped(*pods):
    return cluster(3).add(a_queue("q", capability={GPU: 8}), *a_job("x", 1, large, queue="q"), *pods)


def refused_by_the_scheduler(world):
    world.refuse("p-0", "0/3 nodes are available: 1 node(s) were unschedulable.")
    return world


SITUATIONS = {
    "beyond its entitlement": (
        lambda: shared(8, 8),
        f"It cannot reclaim: queue llm would have 16 {GPU}, and is entitled to 8.",
        f"Wait for running pods to end, or let queue llm deserve more {GPU}.",
        ["n0", "n1"],
    ),
    "a protected borrower": (
        lambda: shared(16, 0, reclaimable=False),
        "It cannot reclaim: queue vision is not reclaimable.",
        "Make Queue vision reclaimable",
        ["n0", "n1"],
    ),
    "its queue's limit": (
        lambda: capped(*a_job("p", 1, large, queue="q")),
        f"over capability: queue q may use 8 {GPU}, and this needs 8 (8 in use).",
        "Wait for pods of queue q to end, or raise its capability.",
        [],
    ),
    "a gang above its queue's limit": (
        lambda: capped(*a_gang("p", 2, large, queue="q")),
        "over capability",
        "Ask for less, or raise the capability of queue q.",
        [],
    ),
    "at the gate": (
        lambda: capped(*a_job("p", 1, large, queue="q", schedulingGates=[{"name": GATE}])),
        "The pod is gated: over capability",
        "Wait for pods of queue q to end",
        [],
    ),
    "a misspelt queue": (
        lambda: cluster(1).add(a_queue("vision"), *a_job("p", 1, large, queue="visoin")),
        "there is no queue visoin",
        "Create Queue visoin, or name one that exists, such as vision.",
        [],
    ),
    "a gang that lacks one node": (
        lambda: cluster(2).add(large("x", 1, node="n1", running=True), *a_gang("p", 2, large)),
        "1 of 2 members fit",
        "Wait for running pods to end",
        ["n1"],
    ),
    "a gang that is larger than any rack": (
        lambda: World(*racks(a=2, b=2), *noted(a_gang("p", 3, cards=8))),
        "rack a has room for 2 of 3",
        "Make the gang smaller, require a wider level, or add nodes.",
        [],
    ),
    "a taint": (
        lambda: cluster(2, taints=TAINT).add(large("p-0")),
        "the node has a taint that the pod does not tolerate (2 nodes)",
        "Give it a toleration for dedicated=infra:NoSchedule, or remove that taint from n0, n1.",
        ["n0", "n1"],
    ),
    "a sick node": (
        lambda: cluster(1, taints=DISK_PRESSURE).add(large("p-0")),
        "taint",
        "Repair n0: Kubernetes has set the taint node.kubernetes.io/disk-pressure:NoSchedule.",
        ["n0"],
    ),
    "a cordon": (
        lambda: refused_by_the_scheduler(cluster(1, unschedulable=True).add(large("p-0"))),
        "the node is cordoned (1 node)",
        "Uncordon n0.",
        ["n0"],
    ),
    "odd memory": (
        lambda: cluster(1).add(large("p-0", memory="2T")),
        "it asks for 1.82Ti memory, and the largest, n0, has 1007.53Gi.",
        "Ask for less, or add a larger node.",
        ["n0"],
    ),
    "a window": (
        lambda: World(with_window("n", HOUR, 4 * HOUR), *job("p", 8, "2h")),
        "maintenance window",
        "Wait until the window is over",
        ["n"],
    ),
    "a service": (
        lambda: World(whole_node("n"), *a_service("web", 1, cards=4)).run().add(*job("p", 8)),
        "services, which never end: default/web-0",
        "Scale those services down, or add nodes.",
        ["n"],
    ),
    "DRA devices": (
        lambda: DraWorld(*node("n"), *a_job("x", 4, dra_pod)).run().add(dra_pod("p-0")),
        "the devices that would do are taken",
        "Wait for running pods to end",
        ["n"],
    ),
}


def as_text(world, path):
    OfTheWorld.world = world
    return asyncio.run(routes().send("GET", f"/api/explain{path}", b""))[1].decode()


@pytest.mark.parametrize(("make", "cause", "fix", "nodes"), SITUATIONS.values(), ids=SITUATIONS)
def test_the_cause_and_its_fix_come_first(make, cause, fix, nodes):
    world = make().run()
    found = ask(world, "/default/p-0?relevant=true")
    assert cause in " ".join(found["verdict"])
    assert found["fix"].startswith(fix)
    assert found["summary"].startswith(" ".join([*found["verdict"], found["fix"]]))
    assert ([each["name"] for each in found["nodes"]], found["relevantNodeCount"]) == (nodes, len(nodes))

    text = as_text(world, "/default/p-0?format=text")
    assert f"What to do: {found['fix']}" in text.splitlines()[:4]
    assert not re.search(r"\d{4}m\b|\dKi\b|\d{7}|\.\d{3}", text), text
    assert "kube-scheduler" not in text


def beside_a_borrower(size, **borrowed):
    """A rack gang of a queue that deserves all, while another queue fills two racks of two nodes."""
    queues = a_queue("prod", deserved={GPU: 32}), a_queue("batch", deserved={GPU: 0})
    world = World(*racks(a=2, b=2), *queues, *a_job("x", 4, cards=8, queue="batch", **borrowed)).run()
    return world.add(*noted(a_gang("p", size, cards=8, queue="prod"))).run()


def test_a_gang_that_can_never_fit_is_told_nothing_about_reclaim():
    world = beside_a_borrower(3)
    found = world.explain("p-0")
    assert found["noReclaim"] is None
    assert found["fix"] == "Make the gang smaller, require a wider level, or add nodes."
    assert "reclaim" not in in_words(world.scheduler, world.task("p-0"))


@pytest.mark.parametrize("path", ["/default/p-0", "/default/podgroup/p"])
def test_a_rack_gang_that_cannot_reclaim_gets_the_fix_for_that_first(path):
    found = ask(beside_a_borrower(2, priority=10), path)
    assert found["verdict"][-1].endswith("has a higher priority, and reclaimAnyPriority is off.")
    first, _, second = found["fix"].partition(" Or make room")
    assert ("reclaimAnyPriority" in first, second) == (True, " in one domain, or require a wider level.")


def with_models(*models, **more):
    return [
        whole_node(f"n{at}", labels={MODEL: model, RACK: f"r{at}"}, **more) for at, model in enumerate(models)
    ]


def test_an_entitlement_that_other_pools_have_used_up_says_so():
    queues = a_queue("q", deserved={GPU: 8}), a_queue("other", deserved={GPU: 8})
    running = *a_job("x", 1, cards=8, queue="q", node="n0"), *a_job("y", 1, cards=8, queue="other", node="n1")
    waiting = a_job("p", 1, cards=4, queue="q", nodeSelector={MODEL: "H100"})
    world = World(*with_models("A100", "H100"), *queues, *running, *waiting, pool_labels=(MODEL,)).run()
    assert world.explain("p-0")["noReclaim"] == (
        f"in pool H100, queue q would have 4 {GPU}, and is entitled to 0 here "
        "(it deserves 8 in all pools, and has 8 in the others)"
    )


def test_a_rack_that_the_gang_does_not_select_is_no_near_miss():
    gang = noted(a_gang("p", 2, cards=8, nodeSelector={MODEL: "H100"}))
    world = World(
        *with_models("A100", "H100", "H100"), large("x", cpu=1, memory="1Gi", node="n2"), *gang
    ).run()
    assert ": rack r1 has room for 1 of 2, rack r2 has room for 0 of 2. " in world.explain("p-0")["summary"]


def requiring(key, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]
    return {"affinity": {"nodeAffinity": {HARD: {"nodeSelectorTerms": terms}}}}


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        (
            {"nodeSelector": {MODEL: "B200"}},
            "nodeSelector: no node has model=B200. That label's values are A100, H100.",
        ),
        (
            requiring(MODEL, "B200", "B300"),
            "node affinity: no node has model In (B200, B300). That label's values are A100, H100.",
        ),
        ({"nodeSelector": {MODEL: "H100", "team": "llm"}}, "nodeSelector, or label n1."),
        ({"nodeSelector": {MODEL: "H100", RACK: "r0"}}, "nodeSelector, or add a node that matches it."),
    ],
    ids=["an unknown value", "by affinity", "a label that nodes lack", "values that no one node has"],
)
def test_no_fix_overwrites_a_nodes_label(rule, fix):
    world = World(*with_models("A100", "H100"))
    assert world.explain(a_pod("p", {GPU: 1}, **rule))["fix"] == f"Correct its {fix}"


@pytest.mark.parametrize(
    ("node", "pod", "fix"),
    [
        (vgpu_node("n"), vgpu_pod("p", memory="4Gi"), "with no suffix: 4096, if the plugin counts in MiB"),
        (hami_node("n"), hami_pod("p", memory="500Mi"), "in MiB, with no suffix: 500."),
        (aliyun_node("n", card_memory=16), aliyun_pod("p", memory="4Gi"), "in GiB, with no suffix: 4."),
        (hami_node("n"), hami_pod("p", memory=20_000), "Ask for less"),
    ],
    ids=["vGPU", "HAMi", "Aliyun", "only too much"],
)
def test_card_memory_in_bytes_is_told_what_to_write(node, pod, fix):
    assert fix in World(node).explain(pod)["fix"]


@pytest.mark.parametrize(
    ("node", "build", "unit"), [(hami_node, hami_pod, "MiB"), (vgpu_node, vgpu_pod, "units")]
)
def test_card_memory_has_the_unit_that_is_known(node, build, unit):
    world = World(node("n"), *a_job("x", 2, build, memory=12_000)).run()
    busy, small = (world.explain(build("p", memory=size))["nodes"][0]["brief"] for size in (5000, 20_000))
    assert f"memory 5000 {unit} wanted, 4000 idle, 1000 short" in busy
    assert f"memory 20000 {unit} wanted, 16000 in all" in small


def test_nodes_with_one_verdict_are_counted_once():
    world = World(*with_models(*["A100"] * 30), a_pod("p", {GPU: 1}, nodeSelector={MODEL: "B200"}))
    *_, row, more = as_text(world, "/default/p?format=text").splitlines()
    assert row.startswith("n0, n1, n2  the node does not match")
    assert more == "and 27 more nodes; relevant=false lists all 30"


def test_a_reservation_is_no_obstacle():
    found = shared(8, 8).run().run(100).explain("p-0")
    assert found["verdict"][0] == f"The pod fits on none of 4 nodes: {NO_GPUS} (2 nodes)."
    assert "Meanwhile, room that comes free is reserved for it." in found["details"]


@pytest.mark.parametrize("path", ["/default/p-0", "/default/job/p"])
def test_a_gated_pods_flaw_is_told_once_and_its_gates_too(path):
    gates = [{"name": GATE}, {"name": "example.com/other"}]
    world = DraWorld(*node("n"), *a_job("p", 2, dra_pod, template="absent", schedulingGates=gates)).run()
    summary = ask(world, path)["summary"]
    assert summary.count("there is no ResourceClaimTemplate default/absent") == 1, summary
    assert f"it waits at the gate {GATE}; it also has the scheduling gates example.com/other." in summary


def test_a_job_is_told_why_it_cannot_reclaim():
    world = shared(16, 0, reclaimable=False).delete("p-0").add(*a_gang("g", 1, large, queue="llm")).run()
    (answer,) = ask(world, "/default/podgroup/g")["workloads"]
    assert answer["verdict"][-1] == "It cannot reclaim: queue vision is not reclaimable."


def test_a_posted_job_is_told_what_keeps_its_pods_off_the_nodes():
    answer = ask(
        cluster(1, unschedulable=True), "", made("Job", parallelism=2, template=template(large("p")))
    )
    assert answer["verdict"][0] == "None of its 2 pods can start now. About default/w-0:"
    assert answer["fix"] == "Uncordon n0."


def test_a_pod_that_others_give_way_to_needs_nothing_done():
    found = cluster(1).add(large("low")).run().explain(large("p", priority=9))
    assert (found["verdict"][-1], found["fix"]) == ("To start, it evicts default/low.", None)


def test_text_has_a_few_nodes_and_says_how_to_get_all():
    world = cluster(7).add(*a_job("x", 7, large)).run().add(large("p")).run()
    *_, last_row, more = as_text(world, "/default/p?format=text").splitlines()
    assert re.fullmatch(
        f"n4 +{GPU}: 8 wanted, 0 idle, 8 short, held by .*; also too little cpu, memory", last_row
    )
    assert more == "and 2 more nodes; relevant=false lists all 9"
    every_node = as_text(world, "/default/p?format=text&relevant=false")
    assert ("cpu-1" in every_node, "cpu: 96 wanted, 15.5 idle, 80.5 short" in every_node) == (True, True)


def test_text_from_the_cluster_cannot_act_on_a_terminal():
    world = cluster(1).add(*a_job("p", 1, large, queue="q\x1b[2J\nx")).run()
    assert "there is no queue q\\x1b[2J\\nx" in as_text(world, "/default/p-0?format=text")


@pytest.mark.parametrize(
    ("resource", "amount", "said"),
    [
        ("cpu", 298_666, "298.67"),
        ("cpu", 500, "500m"),
        ("memory", 200 * 10**9, "186.26Gi"),
        (GPU, 64 / 3, "21.33"),
    ],
)
def test_amounts_are_rounded(resource, amount, said):
    assert spoken(resource, amount) == said


def test_rounding_hides_no_difference():
    assert told_apart("memory", 64 * 2**30, 64 * 2**30 - 2**20) == ("64Gi", "65535Mi")
