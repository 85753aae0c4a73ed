"""Explanations lead with the cause."""

import pytest

from app.builders.batch_objects import a_gang, a_job, a_queue
from app.builders.objects import (
    GPU,
    a_node,
    a_pod,
    hami_pod,
    number_node,
    number_pod,
    running_vgpu_pod,
    vgpu_node,
    vgpu_pod,
    whole_node,
    whole_pod,
)
from app.cli.tables import print_explanation
from app.lab.dra_objects import HAMI, a_request, hami_slice
from app.model.pod import GATE
from app.planner.scheduler import finish
from app.report import shortfall
from app.report.explain import explain
from tests.lab.mig_objects import hami_mig_node
from tests.unit.dra_world import H100, DraWorld, asking, node
from tests.unit.racks import groups
from tests.unit.world import World

UNRELATED = [number_node(f"other-{at}") for at in range(3)]
TAINT = [{"key": "dedicated", "effect": "NoSchedule"}]
MODEL = "nvidia.com/gpu.product"
GATED = {"schedulingGates": [{"name": GATE}]}
SLICE = "nvidia.com/mig-1g.5gb"


def tenant(node, cards, name=None):
    return whole_pod(name or f"on-{node}", cards=cards, node=node, running=True)


def commonest(world, pod):
    return world.scheduler.placer.verdicts.of(world.task(pod).shape).commonest_refusal()


def test_pages_add_up_to_the_whole_answer_and_look_up_only_their_own_holders(monkeypatch):
    world = World(*(whole_node(f"n{at}", cards=16) for at in range(4)), *UNRELATED)
    world.add(*(tenant(f"n{at}", 1, f"t{at}-{k}") for at in range(4) for k in range(15 - at)))
    whole = world.explain(pod := whole_pod("p", cards=8))
    asked, holders = set(), shortfall._holders
    monkeypatch.setattr(shortfall, "_holders", lambda *given: asked.add(given[1].name) or holders(*given))

    page = finish(explain(world.scheduler, world.task(pod), 2, 1))
    assert [each["name"] for each in whole["nodes"]][:5] == ["n3", "n2", "n1", "n0", "other-0"]
    assert [each["message"] for each in page["nodes"]] == [each["message"] for each in whole["nodes"][1:3]]
    assert (page["nodeCount"], page["summary"], asked) == (7, whole["summary"], {"n1", "n2", "n3"})
    (cut,), (full,) = page["nodes"][0]["shortfalls"], whole["nodes"][1]["shortfalls"]
    assert (cut["holders"], cut["holderCount"], len(full["holders"])) == (full["holders"][:10], 13, 13)


TOO_LARGE = {
    "whole GPUs": (
        [whole_node("a", cards=4), whole_node("b"), tenant("b", 1), whole_pod("p", cards=16)],
        f"node that could serve it: it asks for 16 {GPU}, and the largest, b, has 8",
    ),
    "behind a taint and a gate": (
        [whole_node("a", taints=TAINT), whole_pod("p", cards=16, **GATED)],
        f"node that could serve it: it asks for 16 {GPU}, and the largest, a, has 8",
    ),
    "among those that it selects": (
        [
            whole_node("a", cards=4, labels={MODEL: "l4"}),
            whole_node("b"),
            whole_pod("p", cards=8, nodeSelector={MODEL: "l4"}),
        ],
        f"node that it selects: it asks for 8 {GPU}, and the largest, a, has 4",
    ),
    "CPUs, which only nodes without GPUs have": (
        [whole_node("a", cpu=8), tenant("a", 8), a_pod("p", {GPU: 1, "cpu": 32})],
        "node that could serve it: it asks for 32 cpu, and the largest, a, has 8",
    ),
    "a card's memory": (
        [vgpu_node("a"), running_vgpu_pod("t", node="a", card=0, memory=100), vgpu_pod("p", memory=40_000)],
        "card that could serve it: it asks for 40000 units of a card's memory, "
        "and the largest, on a, has 16000",
    ),
    "shared cards": (
        [vgpu_node("a"), vgpu_pod("p", cards=3, memory=100)],
        "node that could serve it: it asks for 3 cards, and the largest, a, has 2",
    ),
    "a MIG instance": (
        [hami_mig_node("a"), hami_pod("p", memory=90_000)],
        "card that could serve it: it asks for 90000 MiB of a card's memory, "
        "and the largest, on a, has 40192",
    ),
    "DRA devices": (
        [*node("a"), *asking("t", a_request()), *asking("p", a_request(count=5))],
        "node that could serve it: it asks for 5 devices of class gpu.nvidia.com, and the largest, a, has 4",
    ),
    "a DRA device's capacity": (
        [
            a_node("a"),
            hami_slice("a", 2),
            *asking("p", a_request(of=HAMI, capacity={"requests": {"cores": "200"}})),
        ],
        "device that could serve it: it asks for 200 of a device's cores, and the largest, on a, has 100",
    ),
}


@pytest.mark.parametrize(("objects", "said"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_pod_that_is_too_large_is_told_so_first_and_nobody_is_blamed(objects, said):
    world = DraWorld(*UNRELATED, *objects).run()
    found = world.explain("p")
    assert found["summary"].startswith(f"No node can run the pod: it is larger than any {said}.")
    assert commonest(world, "p") == f"it is larger than any {said}"
    assert [name for each in found["nodes"] for s in each["shortfalls"] for name in s["holders"]] == []


def test_a_gang_of_pods_that_are_too_large_says_so_until_a_larger_node_comes():
    world = World(*UNRELATED, whole_node("a"), *a_gang("g", 2, cards=16)).run()
    assert groups(world)["g"]["message"].endswith("the largest, a, has 8")
    assert commonest(world.add(whole_node("a", cards=12)), "g-0").endswith("the largest, a, has 12")


def test_the_one_node_that_is_large_enough_is_not_outvoted():
    small = [whole_node(f"small-{at}", cards=2) for at in range(2)]
    world = World(*UNRELATED, *small, whole_node("z", unschedulable=True), whole_pod("p", cards=8))
    assert commonest(world, "p") == "the node is cordoned"
    assert world.explain("p")["summary"].startswith(
        "The pod fits on none of 6 nodes: the node is cordoned (1 node). Uncordon z. "
        f"Other nodes would not do even if empty: the node has too little {GPU} in all (2 nodes). Berth"
    )


def test_cordoned_nodes_without_gpus_do_not_outvote_a_tainted_one_with_them():
    cordoned = [a_node(f"cpu-{at}", unschedulable=True) for at in range(3)]
    world = World(*cordoned, whole_node("z", taints=TAINT), whole_pod("p"))
    assert "taint" in commonest(world, "p")
    assert "On z: dedicated" in world.explain("p")["summary"]


def test_an_unhealthy_card_is_not_called_too_small():
    world = World(vgpu_node("a", cards=1, card_memory=80_000, unhealthy=[0]), vgpu_node("b"))
    assert "larger than" not in world.explain(vgpu_pod("p", memory=40_000))["summary"]


def test_a_reserved_gang_knows_its_own_holds_and_no_idle_amount_is_negative():
    world = World(*map(whole_node, "abc"), tenant("a", 4), tenant("b", 4), *a_gang("g", 3, cards=8))
    world.run().run(1000).add(whole_pod("outsider", cards=8))
    (waits, *_) = (uid for uid, hold in world.ledger.holds.items() if hold.task.node == "a")
    found = world.explain(waits)
    assert "the room is held for other members of its own gang (1 node)" in found["summary"]
    assert "its own gang's reservation hold" in str(found["nodes"])
    assert "pods that are ahead" not in found["summary"] + str([each["message"] for each in found["nodes"]])
    assert sorted(s["idle"] for each in found["nodes"] for s in each["shortfalls"]) == [0, 0, 4]
    assert "the room is held for pods that are ahead" in world.explain("outsider")["summary"]


def test_a_reserved_gangs_status_blames_no_holds_on_other_nodes():
    world = World(*map(whole_node, "ab"), tenant("a", 4), *a_gang("g", 2, cards=8))
    world.add(number_node("x"), number_pod("t", node="x", running=True), number_pod("big", cards=8))
    world.run().run(1000)
    assert {"g-0", "g-1", "big"} <= world.ledger.holds.keys()
    assert "no room is left beside the others" in groups(world)["g"]["message"]


@pytest.mark.parametrize(
    ("queue", "pods", "ahead"),
    [
        pytest.param({}, a_job("r", 1, queue="rival"), ["rival"], id="the same GPUs"),
        pytest.param({"closed": True}, a_job("r", 1, queue="rival"), [], id="closed"),
        pytest.param({"capability": {GPU: 0}}, a_job("r", 1, queue="rival"), [], id="at its capability"),
        pytest.param({}, a_job("r", 1, number_pod, queue="rival"), [], id="another resource"),
        pytest.param({}, a_job("r", 1, queue="rival", nodeSelector={MODEL: "l4"}), [], id="another pool"),
        pytest.param({}, a_job("r", 1, queue="rival", cards=16), [], id="too large"),
        pytest.param({}, a_gang("r", 2, queue="rival")[:1], [], id="half a gang"),
    ],
)
def test_only_queues_that_compete_are_served_first(queue, pods, ahead):
    models = [whole_node(model, labels={MODEL: model}) for model in ("h100", "l4")]
    world = World(*UNRELATED, *models, tenant("h100", 8), tenant("l4", 8))
    world.add(a_queue("own"), a_queue("rival", priority=9, **queue), *pods)
    found = world.add(*a_job("p", 1, queue="own", nodeSelector={MODEL: "h100"})).explain("p-0")
    assert (found["line"]["queuesAhead"], "served first" in found["summary"]) == (ahead, bool(ahead))


def test_a_waiting_members_table_does_not_say_yes(capsys):
    found = World(whole_node("n", cards=3), *a_gang("g", 4)).run().explain("g-0")
    print_explanation(found, True)
    row = " ".join(capsys.readouterr().out.splitlines()[-1].split())
    assert row == "n not yet its gang cannot start yet; by itself it would fit"
    assert (found["nodes"][0]["fits"], "ResourceQuota" in found["summary"]) == (True, False)


@pytest.mark.parametrize("gates", [{}, GATED], ids=["pending", "gated"])
@pytest.mark.parametrize(("made", "is_ordered"), [(1, True), (2, False)])
def test_a_stateful_set_with_two_waiting_pods_is_not_ordered(gates, made, is_ordered):
    members = a_gang("g", 3, **gates)[:made]
    for pod in members:
        pod["metadata"]["ownerReferences"][0]["kind"] = "StatefulSet"
    summary = World(whole_node("n"), *members).run().explain("g-0")["summary"]
    assert ("OrderedReady" in summary, "ResourceQuota" in summary) == (is_ordered, True)


def test_a_gated_pod_hears_its_queues_limit_first_and_once():
    world = World(whole_node("n"), a_queue("q", capability={GPU: 1}), *a_job("p", 2, queue="q", **GATED))
    summary = world.run().explain("p-1")["summary"]
    assert summary.startswith("The pod is gated: over capability: queue q may use 1")
    assert summary.count("over capability") == 1


def test_a_selector_that_matches_no_device_is_named():
    summary = DraWorld(*UNRELATED, *node("z"), *asking("p", a_request("gpu", H100))).explain("p")["summary"]
    assert (
        "4 nodes: the pod's selectors match none of the node's devices (1 node). "
        "Correct its device selectors, or add a node that has such devices. On z: request"
    ) in summary


def test_a_mig_profile_that_no_node_has_is_answered_with_those_on_offer():
    mixed = whole_node("n", resources={SLICE: 7})
    summary = World(mixed).explain(whole_pod("p", resource="nvidia.com/mig-3g.20gb"))["summary"]
    assert summary == (
        f"No node serves nvidia.com/mig-3g.20gb; GPUs are on offer as {GPU}, {SLICE}. "
        "Ask for a resource that the nodes offer, or check their device plugin or DRA driver. "
        "Berth cannot say when it will start: no node could take it now, even if nothing else ran."
    )


def test_a_pod_is_not_called_too_large_for_a_node_that_has_only_lost_a_card():
    node = whole_node("n")
    node["status"]["allocatable"] = node["status"]["allocatable"] | {GPU: "7"}
    said = World(node).explain(whole_pod("p", cards=8))["summary"]
    assert (f"some {GPU} is unhealthy" in said, "larger than any" in said) == (True, False), said
