"""Each of doctor's findings has the fix that fits its cause."""

import pytest

from app.builders.batch_objects import PREEMPTABLE, a_job, a_queue
from app.builders.objects import GPU, a_pod, card_uuid, hami_node, vgpu_node, whole_node, whole_pod
from app.report.causes import in_words
from app.report.findings import findings
from tests.unit.timed import HOUR, job
from tests.unit.world import World

REPAIR = {"key": "repair", "effect": "NoSchedule"}
ONLY_HALF = f"the queues deserve 16 {GPU}, and only 8 of the cluster's 16 can be shared: y "


def found(world, check):
    return [each for each in findings(world.scheduler) if each and each["check"] == check]


def with_status(node, **status):
    return node | {"status": node["status"] | status}


def ready(status):
    return with_status(whole_node("y"), conditions=[{"type": "Ready", "status": status}])


def with_gpus_left(number):
    node = whole_node("y")
    return with_status(node, allocatable=node["status"]["allocatable"] | {GPU: str(number)})


def adding_up(*objects):
    return World(whole_node("x"), *(a_queue(name, deserved={GPU: 8}) for name in "ab"), *objects)


@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize(
    ("node", "message", "fix"),
    [
        (whole_node("y", unschedulable=True), f"{ONLY_HALF}is cordoned", "Uncordon y."),
        (ready("False"), f"{ONLY_HALF}is NotReady", "Repair or replace y."),
        (ready("Unknown"), f"{ONLY_HALF}is NotReady", "Repair or replace y."),
        (whole_node("y", taints=[REPAIR]), f"{ONLY_HALF}has the taint repair:NoSchedule", "Remove the taint"),
        (with_gpus_left(7), "the cluster has 15: y has lost devices", "Repair the devices"),
        (with_gpus_left(0), "the cluster has 8: y has lost devices", "Repair the devices"),
    ],
    ids=["a cordon", "not ready", "unreachable", "a taint", "a dead card", "no plugin"],
)
def test_quotas_that_add_up_blame_the_node_that_is_out(node, message, fix, is_busy):
    pods = a_job("p", is_busy, cards=8, queue="a", node="y", running=True)
    (finding,) = found(adding_up(node, *pods), "queues")
    assert (message in finding["message"], finding["fix"].startswith(fix)) == (True, True), finding


def test_a_node_that_has_gone_is_named_while_its_pods_show_it():
    (finding,) = found(adding_up(*a_job("p", 1, cards=8, queue="a", node="y", running=True)), "queues")
    assert finding["message"].endswith("the cluster has 8: y has gone")
    assert finding["fix"].startswith("Bring back or replace y.")
    assert "If a node has been lost, replace it." in found(adding_up(), "queues")[0]["fix"]


def test_a_taint_that_pods_tolerate_takes_nothing_away():
    tolerant = whole_pod("p", tolerations=[{"key": "repair", "operator": "Exists"}])
    assert found(adding_up(whole_node("y", taints=[REPAIR]), tolerant), "queues") == []


@pytest.mark.parametrize(
    ("objects", "message", "fix"),
    [
        ([a_queue("q", deserved={"nvidia.com/gpus": 1})], f"(is it {GPU}?)", "Correct the resource's name"),
        ([a_queue("q", deserved={"google.com/tpu": 1})], "no node offers", "Check that nodes with it"),
        ([a_queue("q", parent="top")], "parent top does not exist", "or create Queue top"),
        ([a_queue("vision"), *a_job("p", 1, queue="visoin")], "(is it vision?)", "correct its name"),
        ([a_queue("q", minRuntime="2d")], "q: spec.minRuntime: '2d' has", "Correct that field"),
        (
            [a_queue("q", defaultTimeLimit="8h", maxTimeLimit="1h"), a_queue("child", parent="q")],
            "q: its defaultTimeLimit of 8h is above its maxTimeLimit, so pods that state no limit get 1h",
            "shorter defaultTimeLimit",
        ),
    ],
)
def test_a_queues_mistake_has_its_own_fix(objects, message, fix):
    (finding,) = found(World(whole_node("n"), *objects), "queues")
    assert (message in finding["message"], fix in finding["fix"]) == (True, True), finding


def test_a_pool_label_that_no_node_has_is_named():
    (finding,) = found(World(whole_node("n"), pool_labels=("pol",)), "queues")
    assert finding["message"] == "no node has the label pol, so all are in one pool"


@pytest.mark.parametrize(
    ("objects", "check", "fix"),
    [
        ([vgpu_node("n", unhealthy=[0])], "card", "Repair the card"),
        ([hami_node("n", annotations={"hami.io/device-cordon": card_uuid("n", 0)})], "card", "device-cordon"),
        ([whole_node("n", cpu=1), a_pod("p", {"cpu": 2}, node="n")], "deficit", "the node has shrunk"),
        ([whole_node("n", cards=1), whole_pod("p", cards=2, node="n")], "deficit", "the node's devices"),
    ],
)
def test_one_check_has_a_fix_for_each_cause(objects, check, fix):
    (finding,) = found(World(*objects), check)
    assert fix in finding["fix"]


@pytest.mark.parametrize(
    ("lender", "borrower", "fix"),
    [
        ({"reclaimable": False}, {}, "Make Queue b reclaimable"),
        ({}, {"annotations": {PREEMPTABLE: "false"}}, "without the annotation"),
        ({}, {"priority": 9}, "Set reclaimAnyPriority on Queue a"),
    ],
)
def test_what_protects_a_borrower_names_its_fix(lender, borrower, fix):
    queues = a_queue("a", deserved={GPU: 8}), a_queue("b", deserved={GPU: 0}, **lender)
    running = a_job("x", 1, cards=8, queue="b", node="n", running=True, **borrower)
    world = World(whole_node("n"), *queues, *running, *a_job("p", 1, cards=8, queue="a")).run()
    (finding,) = found(world, "reclaim")
    assert fix in finding["fix"]
    assert world.explain("p-0")["fix"] == finding["fix"]


def test_a_job_that_was_ended_as_overdue_is_not_told_to_lift_a_protection():
    queues = a_queue("a", deserved={GPU: 8}), a_queue("b", deserved={GPU: 0})
    world = World(whole_node("n"), *queues, *job("long", 8, "1h", queue="a")).run()
    world.add(*job("next", 8, queue="b")).run().run(100).run(HOUR)
    assert world.evicted == ["long-0"]
    again = job("long", 8, "1h", queue="a")[0]
    again["metadata"]["name"] = "long-1"
    told = world.add(again).run().explain("long-1")
    assert "is what this job was evicted for" in told["noReclaim"]
    assert "The job was overdue, so give it a longer time limit." in told["fix"]
    assert [each["fix"] for each in found(world, "reclaim")] == [told["fix"]]


def test_an_unreadable_time_limit_blames_no_node():
    world = World(whole_node("n"), *job("p", 8, "2d")).run()
    assert "Correct that in the manifest of the pod or its job" in in_words(
        world.scheduler, world.task("p-0")
    )
    assert "'2d' has the unknown unit" in world.explain("p-0")["forecast"]
